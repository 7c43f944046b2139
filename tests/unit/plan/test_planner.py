from collections import Counter

import pytest

from tests.helpers import MINIMAL, machine, plan, trial
from vbench.engine.schedule import RecordedWindows, Schedule
from vbench.model.errors import InputError
from vbench.model.results.run import WindowRecord
from vbench.scenario.site import Site, SiteHost


def test_the_full_scale_is_the_papers_protocol():
    made = plan("proxmox-qd1", "full")
    untuned = trial(made, "untuned")
    guest, workload = untuned.guests["vm-0"], untuned.windows[0].workloads[0]
    assert (guest.vcpus, guest.memory, len(untuned.windows)) == (4, 8 << 30, 7)
    assert (workload.warmup, workload.measure) == (300, 600)
    assert "shortened" not in made.flags


def test_pins_stay_behind_one_cache_and_off_the_first_core():
    pins = trial(plan("proxmox-qd1", "full"), "pinned").guests["vm-0"].pins
    assert pins == {"iothread": (2, 18), **{f"vcpu:{n}": (3 + n,) for n in range(4)}}


def test_reserved_cpus_move_the_set_to_a_cache_with_room():
    made = plan("proxmox-qd1", "full", site=Site(default=SiteHost(reserve="0-2")))
    assert made.cpu_sets["hv"]["io.irq"] == [8, 24]


def test_a_set_that_does_not_fit_is_refused_with_the_numbers():
    made = plan("proxmox-qd1", "full", facts=machine(cores=4))
    with pytest.raises(InputError, match=r"needs 6 cores within one L3 cache.* has 4 free"):
        made.refuse_obstacles()


def test_what_is_unavailable_can_be_skipped():
    made = plan("proxmox-qd1", "full", ["run.unavailable=skip"], facts=machine(cores=4))
    variants = {variant.name: variant for variant in made.variants}
    assert "needs 6 cores" in variants["pinned"].skipped
    assert "pinned" not in {t.variant for t in made.trials}
    assert variants["bare-metal"].lacks
    assert "partial" in made.flags


def test_bare_metal_reads_the_guests_own_blocks():
    made = plan("proxmox-qd1")
    assert len(made.backings()) == 1
    assert trial(made, "bare-metal").backings()[0].size == 64 << 20


def test_flags():
    assert plan("proxmox-qd1", facts=machine(accelerated=False)).flags[:2] == [
        "emulated",
        "shortened",
    ]
    assert plan(MINIMAL, sets=["run.measure=1s"]).flags == ["shortened"]
    assert "partial" in plan("proxmox-qd1", "full", only=["untuned"]).flags


def test_two_tunings_may_not_disagree():
    text = MINIMAL + '[tune.iothread]\naio = "native"\n[tune.b]\nuse = "iothread"\naio = "threads"'
    with pytest.raises(InputError, match=r"`iothread` and `b` set the same thing"):
        plan(text)


def test_a_variant_that_changes_nothing_is_flagged():
    made = plan(MINIMAL + '[variants.a]\n[variants.b]\nset."guests.vm.vcpus" = 1')
    assert "Changes nothing" in made.variants[1].notes[0]


def test_guests_that_do_not_fit_in_memory_are_refused():
    made = plan(MINIMAL, sets=["guests.vm.count=8"], facts=machine(memory=1 << 30))
    with pytest.raises(InputError, match=r"need 2\.75 GiB of memory, and 1 GiB"):
        made.refuse_obstacles()


def test_a_scenarios_own_files_run_on_a_host_only_with_a_grant(tmp_path):
    (tmp_path / "fio").write_text("#!/bin/sh\n")
    text = MINIMAL + 'on = "hv"\n[images.guest]\nfiles."/usr/bin/fio" = "fio"'
    with pytest.raises(InputError, match="needs the grant `tune`"):
        plan(text, folder=tmp_path).refuse_obstacles()
    assert not plan(text, folder=tmp_path, site=Site(default=SiteHost(tune=True))).obstacles


def drain(schedule, history, is_valid=True):
    order = []
    while step := schedule.next(history):
        window = step.windows[0]
        order.append((step.iteration, step.trial.variant, window.point["bs"]))
        record = (step.trial.variant, step.iteration, window.name, window.point, is_valid)
        history.add(WindowRecord(*record, samples=[{}] * is_valid))
    return order


def test_the_schedule_is_shuffled_repeatable_and_resumable():
    trials, history = plan("proxmox-qd1").trials, RecordedWindows()
    order = drain(Schedule(trials, 4, seed=1), history)
    assert len(order) == len(set(order)) == 4 * 2 * len(trials)
    assert len({tuple(v for i, v, _ in order if i == n) for n in range(1, 5)}) > 1
    assert order != drain(Schedule(trials, 4, seed=2), RecordedWindows())
    assert drain(Schedule(trials, 4, seed=1), RecordedWindows(history.records[:11])) == order[11:]


def test_what_never_works_is_tried_three_times():
    schedule, history = Schedule(plan("proxmox-qd1").trials, 9, seed=1), RecordedWindows()
    tries = Counter(tuple(window) for _, *window in drain(schedule, history, is_valid=False))
    assert set(tries.values()) == {3} and not schedule.outcome(history)
