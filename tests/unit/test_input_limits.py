"""Input past a limit is refused at once, and damaged input never gets past a clear error."""

import contextlib
import math
import os
import re
import resource
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import (
    FIXTURES,
    MINIMAL,
    ROOT,
    builtin_plugins,
    described_host,
    plan,
    vbench,
    write,
)
from vbench.agent.rpc import wire
from vbench.analysis.summary import summarise
from vbench.engine.window.collecting import read_output
from vbench.model import units
from vbench.model.errors import InputError, ToolError
from vbench.model.plugins.workload import Workload
from vbench.scenario.site import Site
from vbench_plugins.importers.csv import read_csv
from vbench_plugins.workloads.fio import jobfile
from vbench_plugins.workloads.uperf import profiles

AXIS = '[sweep.{0}]\nkey = "guests.vm.{0}"\nvalues = {1}\n'
TOO_MUCH = {
    "larger than 1 MiB": "# " + "x" * (2 << 20),
    "nest more than 32": "a = " + "[" * 100_000 + "]" * 100_000,
    "more than 32 parts": MINIMAL + '[variants.a]\nset."' + "a." * 200_000 + 'a" = 1',
    "less than or equal to 2000": MINIMAL.replace(
        "[guests.vm]", "[guests.vm]\ncount = 1_000_000_000"
    ),
    "topology.vms": '[topology]\nuse = "nfv"\nvms = 2_000_000_000\n[workloads.fio]\n',
    "1 to 10000": "[run]\niterations = 10_000_000\n" + MINIMAL,
    "1,000,000 points": MINIMAL
    + AXIS.format("vcpus", list(range(1, 1001)))
    + AXIS.format("count", list(range(1, 1001))),
    "10,000,000 trials": "[run]\niterations = 10_000\n"
    + MINIMAL
    + AXIS.format("vcpus", list(range(1, 1001))),
    "over 100,000 guests": MINIMAL + AXIS.format("count", list(range(1000, 2000))),
    "more than 200 variants": MINIMAL
    + "[variants.v0]\n"
    + "".join(f'[variants.v{n + 1}]\nextends = "v{n}"\n' for n in range(3000)),
    "unknown key": "".join(f"key{n} = 1\n" for n in range(20_000)),
}


def refused_in(*arguments):
    """The message, and the CPU time that it took, within 512 MiB of address space."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = vbench(
        *arguments,
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (512 << 20,) * 2),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done.stderr, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def refusal(*arguments):
    """It must take under 2 s. A machine that needs over 1 s just to start gets twice its start."""
    message, seconds = refused_in(*arguments)
    assert seconds < 2 or seconds < 2 * refused_in("plan", "no-such-scenario")[1]
    return message


@pytest.mark.parametrize("cause", TOO_MUCH)
def test_a_scenario_past_a_limit(tmp_path, cause):
    assert cause in refusal("plan", write(tmp_path, TOO_MUCH[cause]))


@pytest.mark.parametrize(
    "command", [("import", "fio"), ("report",), ("plan", "suse-epyc", "--host-topology")]
)
def test_a_huge_file(tmp_path, command):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.write(b"x" * 1024)
        file.truncate(8 << 30)
    assert "larger than" in refusal(*command, tmp_path / "huge.csv")


JUNK = [
    "",
    "0",
    "-1",
    "9" * 400,
    "1e999",
    "nan",
    "\0",
    "\n",
    '"',
    "[",
    "{}",
    "null",
    "=",
    ",",
    "é",
    "<",
    "$x",
    "true",
]


@st.composite
def damaged(draw, texts):
    """With a few of its words replaced, and perhaps cut short."""
    words = re.findall(r"[\w.]+|\W", draw(st.sampled_from(texts)))
    dice = draw(st.randoms(use_true_random=True))
    for _ in range(dice.randint(1, 4)):
        words[dice.randrange(len(words))] = dice.choice(JUNK + words[:20])
    return "".join(words[: dice.randrange(len(words))] if dice.random() < 0.2 else words)


def fuzz(texts, read, expected, examples=150):
    @given(damaged(texts))
    @settings(
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=int(os.environ.get("VBENCH_FUZZ", examples)),
    )
    def survives(text):
        with contextlib.suppress(expected):
            read(text)

    survives()


def texts(folder, pattern="*"):
    return [path.read_text(errors="replace")[:12_000] for path in sorted(folder.glob(pattern))]


@pytest.mark.parametrize("tool", ["fio", "qperf", "iperf3", "uperf", "netperf", "stream", "npb"])
def test_damaged_output_from_elsewhere(corpus, tool):
    fuzz(texts(corpus / f"{tool}-output"), lambda text: parsed(tool, text), ToolError)


@pytest.mark.parametrize("tool", ["fio", "uperf", "iscsi", "transfer", "hpcc"])
def test_damaged_output_of_our_own_runs(tool):
    fuzz(texts(FIXTURES, f"{tool}-*"), lambda text: parsed(tool, text), ToolError)


@pytest.mark.parametrize("tool", ["postgres", "valkey", "http", "sysbench"])
def test_damaged_output_of_applications(tool):
    fuzz(texts(FIXTURES / "tools", f"{tool}*"), lambda text: parsed(tool, text), ToolError)


def parsed(tool, text):
    result = read_output(builtin_plugins().get(Workload, tool), text, None)
    assert all(math.isfinite(one.value) for one in result.measurements)


def test_damaged_job_files_profiles_and_topologies(corpus, tmp_path):
    fuzz(
        texts(corpus / "fio-jobs"),
        lambda text: jobfile.fit(jobfile.read("a", lambda name: text)[0], 1 << 30),
        InputError,
    )
    variables = defaultdict(
        lambda: 1, dict.fromkeys(("nthreads", "conn", "nthr", "protocol", "wsize", "rsize"), 1)
    )
    fuzz(
        texts(corpus / "uperf-profiles"),
        lambda text: profiles.render(profiles.read(text, variables), "a", 1, 1, 1),
        InputError,
    )
    fuzz(
        texts(corpus / "topology/libvirt-caps", "vdsm-*"),
        lambda text: described_host(write(tmp_path, text)),
        InputError,
    )


def test_damaged_scenarios_and_sites(tmp_path):
    plain = [
        re.sub(r'(?m)^(#|text|description|    ").*\n', "", t)
        for t in texts(ROOT / "scenarios", "*.toml")
    ]
    fuzz(plain, lambda text: plan(text + "\n"), InputError, 60)
    fuzz(texts(ROOT / "scenarios/sites"), lambda text: Site.read(write(tmp_path, text)), InputError)


def test_damaged_samples(tmp_path):
    rows = "".join(f"{v},{n},iops,{100 + n}.5,4k\n" for v in "ab" for n in (1, 2, 3))
    fuzz(
        ["variant,iteration,metric,value,bs\n" + rows],
        lambda text: summarise(read_csv(write(tmp_path, text))),
        InputError,
    )


@given(st.text("0123456789.,_-e% kKMiBsµh", max_size=12))
@settings(derandomize=True, max_examples=500)
def test_any_quantity_is_read_or_refused(text):
    for parse in (
        units.parse_size,
        units.parse_duration,
        units.parse_fraction,
        units.parse_bit_rate,
        units.parse_cpu_list,
    ):
        with contextlib.suppress(ValueError):
            parse(text)


@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 30))
@settings(derandomize=True)
def test_frames_survive_being_cut_anywhere(blobs, step):
    stream, decoder = (
        b"".join(wire.encode(1, {"n": n}, blob) for n, blob in enumerate(blobs)),
        wire.Decoder(),
    )
    frames = [
        frame
        for at in range(0, len(stream), step)
        for frame in decoder.feed(stream[at : at + step])
    ]
    assert frames == [(1, {"n": n}, blob) for n, blob in enumerate(blobs)]
