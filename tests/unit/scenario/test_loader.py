import pytest

from tests.helpers import MINIMAL, load, plan, trial
from vbench.model.errors import InputError
from vbench.scenario.source import Source


def job(made, variant, index=0):
    return trial(made, variant).windows[index].workloads[0].tasks[0].job.files["job.fio"]


def test_guests_and_a_workload_are_enough():
    made = plan(MINIMAL)
    assert (made.iterations, made.baseline, made.flags) == (5, "default", [])
    assert list(made.trials[0].guests) == ["vm-0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "s.toml"
    path.write_bytes(('title = "5 µs"\n' + MINIMAL).replace("\n", newline).encode(encoding))
    assert Source.read(path).data == {"title": "5 µs", **load(MINIMAL).source.data}


@pytest.mark.parametrize(
    ("extra", "place", "remedy"),
    [
        ("iodepht = 2", "s.toml:7: workloads.io.iodepht", "`iodepth`"),
        ("warmpu = 2", "s.toml:7: workloads.io.warmpu", "`warmup`"),
        ('bs = "4 x"', "s.toml:7: workloads.io.bs", '"4k"'),
        ("bs = 4k", "s.toml:7: bs = 4k", "quotes"),
        ('on = "vn"', "s.toml:7: workloads.io.on", "vm"),
        ('disk = "tset"', "s.toml:7: workloads.io.disk", "`test`"),
        ("[run]\n\niteration = 3", "s.toml:9: run.iteration", "`iterations`"),
        ("[run]\niterations = 0", "s.toml:8: run.iterations", "1"),
        ('[run]\nbaseline = "x"', "s.toml:8: run.baseline", "default"),
        ("[guest.b]", "s.toml:7: guest", "`guests`"),
        ("[guests.b]\nmemory = 512", "s.toml:8: guests.b.memory", "256MiB"),
        ('[guests.vm.disks.b]\nbus = "ide"', "s.toml:", ""),
        ("[variants.a]\ntune.iothred = {}", "s.toml:8: variants.a.tune.iothred", "`iothread`"),
        (
            '[variants.a]\ntune.iothread.aio = "x"',
            "s.toml:8: variants.a.tune.iothread.aio",
            "native",
        ),
        ('[variants.a]\nextends = "b"', "s.toml:8: variants.a.extends", "a"),
        ('[variants.a]\nextends = "a"', "s.toml:8: variants.a.extends", "Remove"),
        ('[variants.a]\nunset = ["guests.mv"]', "s.toml:8: variants.a.unset", "vm"),
        (
            '[variants.a]\nset."guests.vm.vpus" = 2',
            's.toml:8: variants.a.set."guests.vm.vpus"',
            "`vcpus`",
        ),
        ('[variants.a]\nset."run.iterations" = 2', "s.toml:8", "scale"),
        ('[sweep.metric]\nkey = "guests.vm.vcpus"\nvalues = [1]', "s.toml:7: sweep.metric", "name"),
        (
            '[sweep.b]\nkey = "workloads.io.bs"\nvalues = [\n"4k",\n"x",\n]',
            "s.toml:9: sweep.b.values",
            "4k",
        ),
        ('[images.guest]\nfiles."/a" = "/etc/passwd"', "s.toml:8", "--allow-path"),
    ],
)
def test_errors_name_file_line_key_and_remedy(extra, place, remedy):
    with pytest.raises(InputError) as caught:
        plan(MINIMAL + extra)
    assert caught.value.message.startswith(place)
    assert caught.value.hint
    assert remedy in caught.value.hint


def test_every_fault_of_a_table_at_once():
    with pytest.raises(InputError) as caught:
        plan(MINIMAL + 'bs = "x"\nrw = "sideways"')
    assert len(caught.value.problems()) == 2


def test_an_error_in_a_scale_or_a_set_points_there():
    with pytest.raises(InputError, match=r's.toml:8: scales.q."guests.vm.vcpus"'):
        plan(MINIMAL + '[scales.q]\n"guests.vm.vcpus" = "many"', "q")
    with pytest.raises(InputError, match=r"^--set guests.vm.vcpu=2"):
        plan(MINIMAL, sets=["guests.vm.vcpu=2"])


def test_a_misspelt_group_adds_no_guest():
    with pytest.raises(InputError, match=r"no `guests\.vn`"):
        plan(MINIMAL, sets=["guests.vn.vcpus=2"])


def test_scale_then_variant_then_sweep_then_set():
    text = (
        MINIMAL
        + """
        [scales.q]
        "guests.vm.vcpus" = 2
        variants.b.set."guests.vm.vcpus" = 4
        [variants.a]
        [variants.b]
        set.guests.vm.vcpus = 3
        [variants.c]
        extends = "b"
        [sweep.n]
        key = "guests.vm.vcpus"
        values = [5]
        variants = ["c"]
        """
    )

    def vcpus(*arguments):
        return [t.guests["vm-0"].vcpus for t in plan(text, *arguments).trials]

    assert vcpus() == [1, 3, 5]
    assert vcpus("q") == [2, 4, 5]
    assert vcpus("q", ["guests.vm.vcpus=6"]) == [6, 6, 6]


def test_set_brings_back_nothing_that_a_variant_lacks():
    made = plan("proxmox-qd1", sets=["guests.vm.memory=300MiB", "tune.iothread.aio=threads"])
    assert not trial(made, "bare-metal").guests
    assert trial(made, "untuned").guests["vm-0"].disks["test"].aio is None
    assert trial(made, "iothread").guests["vm-0"].disks["test"].aio == "threads"


def test_setting_a_swept_key_collapses_its_axis():
    made = plan("proxmox-qd1", sets=["workloads.qd1.bs=8 KiB"])
    assert [w.point for w in trial(made, "untuned").windows] == [{"bs": "8 KiB"}]
    assert "bs=8192\n" in job(made, "untuned")


def test_axes_multiply_and_workload_axes_share_a_boot():
    made = plan(
        MINIMAL
        + """
        [workloads.other]
        use = "fio"
        [sweep.shape]
        key = ["workloads.io.bs", "workloads.io.iodepth"]
        values = [["4k", 1], ["64k", 8]]
        labels = ["small", "large"]
        [sweep.cpus]
        key = "guests.vm.vcpus"
        values = [1, 2]
        """
    )
    assert [t.point for t in made.trials] == [{"cpus": "1"}, {"cpus": "2"}]
    seen = [(w.name, w.point.get("shape")) for w in made.trials[0].windows]
    assert seen == [("io", "small"), ("io", "large"), ("other", None)]
    assert "iodepth=8\n" in job(made, "default", 1)


PARENTS = """
[variants.base]
set."guests.vm.vcpus" = 1
[variants.a]
extends = "base"
set."guests.vm.vcpus" = 2
[variants.b]
extends = "base"
tune.iothread = {}
[variants.c]
set."guests.vm.vcpus" = 3
[variants."both-1.0"]
"""


def test_parents_combine():
    guest = trial(plan(MINIMAL + PARENTS + 'extends = ["a", "b"]'), "both-1.0").guests["vm-0"]
    assert (guest.vcpus, guest.disks["test"].iothreads) == (2, True)


def test_parents_that_conflict_are_refused_until_the_child_decides():
    with pytest.raises(InputError, match=r"disagree about `guests\.vm\.vcpus`"):
        plan(MINIMAL + PARENTS + 'extends = ["a", "c"]')
    made = plan(MINIMAL + PARENTS + 'extends = ["a", "c"]\nset."guests.vm.vcpus" = 7')
    assert trial(made, "both-1.0").guests["vm-0"].vcpus == 7


def test_a_name_with_a_dot_can_be_set():
    made = plan(MINIMAL + PARENTS, sets=["variants.both-1.0.enabled=false"])
    assert [v.name for v in made.variants] == ["base", "a", "b", "c"]


def test_tunings_can_be_switched_off_and_renamed():
    made = plan(
        MINIMAL
        + """
        [guests.vm.tune.fast]
        use = "iothread"
        [variants.on]
        [variants.off]
        set."guests.vm.tune.fast.enabled" = false
        """
    )
    assert [t.guests["vm-0"].disks["test"].iothreads for t in made.trials] == [True, False]


@pytest.mark.parametrize(
    ("good", "key"), [('"8GiB"', "guests.vm.memory"), ('bs = "4k"', "workloads.qd1.bs")]
)
def test_a_bad_value_is_refused_even_where_the_scale_hides_it(good, key):
    text = load("proxmox-qd1").source.text.replace(good, good[:-1] + 'x"', 1)
    with pytest.raises(InputError, match=f"{key}: .* is not a size"):
        load(text)


def test_a_fault_of_a_whole_tuning_points_at_its_table():
    with pytest.raises(InputError, match=r"^s\.toml:8: variants\.a\.tune\.numa: nothing to set"):
        plan(MINIMAL + '[variants.a]\ntune.numa = { on = "vm" }')
