"""The copy of a user's VM keeps off the CPUs to which running VMs are pinned."""

from dataclasses import replace

import pytest

from tests.definitions import SLOW, WELL_SET_UP, WELL_SET_UP_ON_PROXMOX, XEON, audit, edited, read
from tests.helpers import builtin_plugins, machine, plan, trial, write
from vbench.api import ExportContext, Exporter, InputError, Origin, RuleContext
from vbench.audit import subject as subjects
from vbench.audit.copying import remedies_at, shape_at
from vbench.audit.drafting import BASELINE, draft
from vbench.audit.relocation import relocate
from vbench.scenario.site import Site

HOST = replace(XEON, isolated=True)
UNBOUND = edited(WELL_SET_UP, "<numatune><memory mode='strict' nodeset='0'/></numatune>", "")
SCATTERED = edited(WELL_SET_UP, "cpuset='50'", "cpuset='30'")


def pinned_to(cpus):
    return replace(
        read(SLOW), vcpus=len(cpus), pins={f"vcpu:{n}": (c,) for n, c in enumerate(cpus)}
    )


def copied(folder, text, running):
    """The subject, the draft and its plan."""
    registry = builtin_plugins()
    subject = subjects.find(str(write(folder, text, "vm")), None, registry)
    place = relocate(subject.vm, HOST, running)
    context = RuleContext(place.vm, HOST, running)
    found = remedies_at(place, list(audit(text).values()), context, registry)
    scenario = draft(subject, shape_at(place, HOST, "hv", registry), found, registry)
    made = plan(scenario, facts=HOST, site=Site().with_tuning())
    made.refuse_obstacles()
    return subject, scenario, made


def baseline_of(made):
    return trial(made, BASELINE).guests["vm-0"]


@pytest.mark.parametrize("text", [WELL_SET_UP, WELL_SET_UP_ON_PROXMOX, UNBOUND, SCATTERED, SLOW])
def test_no_thread_of_any_variant_can_reach_a_running_vm_s_cores(tmp_path, text):
    running = [read(text), pinned_to([6, 7, 24])]
    taken = {cpu % 48 for vm in running for cpus in vm.pins.values() for cpu in cpus}
    _, _, made = copied(tmp_path, text, running)
    assert {t.variant for t in made.trials} == {
        t.variant for t in copied(tmp_path, text, [])[2].trials
    }
    for one in made.trials:
        pins = one.guests["vm-0"].pins
        assert "all" in pins
        assert taken.isdisjoint(cpu % 48 for cpus in pins.values() for cpu in cpus), one.variant


def test_the_copy_s_cores_lie_as_the_vm_s_do(tmp_path):
    _, text, made = copied(tmp_path, WELL_SET_UP, [read(WELL_SET_UP)])
    guest = baseline_of(made)
    assert [guest.pins[f"vcpu:{n}"] for n in range(4)] == [(6,), (54,), (7,), (55,)]
    assert (guest.pins["emulator"], guest.pins["iothread"]) == ((5, 53), (8,))
    assert guest.ram.bound_to == (0,) and "It has the cores of CPU 5-8,53-56" in text


def test_a_vm_that_is_stopped_lends_its_own_cores(tmp_path):
    assert baseline_of(copied(tmp_path, WELL_SET_UP, [])[2]).pins == read(WELL_SET_UP).pins
    pins = dict(baseline_of(copied(tmp_path, WELL_SET_UP, [pinned_to([9])])[2]).pins)
    assert {9, 57}.isdisjoint(pins.pop("all")) and pins == read(WELL_SET_UP).pins


@pytest.mark.parametrize(("own", "copy"), [(0, 1), (1, 0)])
def test_memory_stays_as_near_or_as_far_when_the_copy_changes_node(own, copy):
    vm = replace(pinned_to(range(20)), host_nodes=(own,))
    moved = relocate(vm, XEON, [vm]).vm
    assert [cpus[0] for cpus in moved.vcpu_cpus()] == list(range(24, 44))
    assert moved.host_nodes == (copy,)


def test_cores_that_share_no_cache_get_twins_that_share_none():
    vm = pinned_to([1, 2, 9])
    moved = relocate(vm, machine(l3s=4), [vm, pinned_to(range(3, 8))]).vm
    assert [cpus[0] // 8 for cpus in moved.vcpu_cpus()] == [1, 1, 2]


def test_without_like_cores_the_pins_are_left_out():
    vm = pinned_to(range(40))
    place = relocate(vm, XEON, [vm])
    shape = shape_at(place, XEON, "hv", builtin_plugins())
    assert shape.tunings["pin"] == {"rest": "40-47,88-95"}
    assert shape.left_out[-1].startswith("its pins, since running VMs are pinned to CPU 0-39")


def test_a_host_with_no_free_core_is_refused():
    vm = pinned_to(range(48))
    with pytest.raises(InputError, match="pinned to every core"):
        relocate(vm, XEON, [vm])


def exported(folder, text, variant, running):
    """The variant's copy, and the user's VM as the export leaves it."""
    subject, _, made = copied(folder, text, running)
    origin = Origin("libvirt", text, subject.vm, "vm-0")
    context = ExportContext(trial(made, variant), trial(made, BASELINE), made.facts, None, origin)
    files = builtin_plugins().get(Exporter, "libvirt").export(context).files
    return trial(made, variant).guests["vm-0"], read(files["good.xml"])


def test_an_export_moves_the_vm_only_if_the_variant_moved_its_copy(tmp_path):
    text = edited(WELL_SET_UP, "io='native' iothread='1'", "io='threads' iothread='1'")
    _, vm = exported(tmp_path, text, "fix-aio-threads", [read(text)])
    assert (vm.pins, vm.host_nodes) == (read(text).pins, (0,))
    # The copy is on the other node, where the remedy changes only its memory's binding.
    running = [read(UNBOUND), pinned_to(range(5, 24))]
    copy, vm = exported(tmp_path, UNBOUND, "fix-unbound-memory", running)
    assert (vm.pins, vm.host_nodes) == (copy.pins, (1,))
