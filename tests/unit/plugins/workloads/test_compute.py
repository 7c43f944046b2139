"""STREAM, NPB and HPC Challenge."""

import pytest

from tests.helpers import plan, write
from vbench.model.errors import InputError, ToolError
from vbench.scenario.site import Site
from vbench_plugins.workloads.mpi import Npb
from vbench_plugins.workloads.stream import Stream

NPB = '[guests.vm]\nvcpus = 240\n[workloads.npb]\nmeasure = "completion"\nkernel = "bt"\n'


def read(plugin, path):
    return {
        (m.metric.name, m.case): m.value for m in plugin.parse(path.read_text(), None).measurements
    }


def test_stream_s_output(corpus):
    folder = corpus / "stream-output"
    for name, copy, triad in (
        ("lkp-repeated-runs", 25956.9, 28701.1),
        ("virtualclient-linux", 18514.5, 23314.0),
    ):
        found = read(Stream(), folder / f"{name}.txt")
        assert (found["bandwidth", "copy"], found["bandwidth", "triad"]) == pytest.approx(
            (copy * 1e6, triad * 1e6)
        )
    with pytest.raises(ToolError, match="no rate"):
        read(Stream(), folder / "virtualclient-missing-rows.txt")
    failed = (
        (folder / "virtualclient-linux.txt")
        .read_text()
        .replace("Solution Validates", "Failed Validation")
    )
    with pytest.raises(ToolError, match="did not validate"):
        Stream().parse(failed, None)


def test_npb_s_output(corpus):
    for name, rate in (("mpi", 3873.74e6), ("omp", 7973.99e6)):
        path = corpus / f"npb-output/virtualclient-{name}.txt"
        assert read(Npb(), path)["operations", ""] == pytest.approx(rate)
        with pytest.raises(ToolError, match="UNSUCCESSFUL"):
            Npb().parse(path.read_text().replace(" SUCCESSFUL", " UNSUCCESSFUL"), None)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "npb/fast").mkdir(parents=True)
    for name in ("bt.C.x", "cg.C.x", "ep.C.x", "lu.C.x", "fast/bt.C.225"):
        (tmp_path / "npb" / name).touch()
    site = Site.read(write(tmp_path, 'tools.npb = "npb"', "site.toml"))
    return lambda *sets: (
        plan(NPB, sets=[f"workloads.npb.{s}" for s in sets], site=site)
        .trials[0]
        .tasks()[0]
        .job.measure
    )


@pytest.mark.parametrize(
    ("kernel", "ranks"), [("bt", "225"), ("cg", "128"), ("ep", "240"), ("lu", "240")]
)
def test_each_kernel_takes_the_most_ranks_that_it_can(command, kernel, ranks):
    assert command(f"kernel={kernel}").argv[-2:] == [ranks, f"/opt/npb/{kernel}.C.x"]


def test_builds_ranks_and_openmp(command):
    assert command("build=fast").argv[-1] == "/opt/npb/fast/bt.C.225"
    assert command("parallel=openmp").env["OMP_NUM_THREADS"] == "240"
    for setting, cause in (
        ("ranks=10", "square number"),
        ("kernel=mg", "has no mg.C.x"),
        ("ranks=256", "240 CPUs"),
    ):
        with pytest.raises(InputError, match=cause):
            command(setting)


def test_mpirun_gets_the_names_that_open_mpi_4_and_5_share(command):
    argv = command("bind=package").argv
    assert argv[argv.index("btl") + 1] == "self,vader"
    assert argv[argv.index("--bind-to") + 1] == "socket:overload-allowed"
