"""Placement on hosts whose cores or nodes aren't alike, and on descriptions that users bring."""

import pytest

from tests.helpers import FIXTURES, MINIMAL, described_host, plan
from vbench.model.errors import InputError
from vbench.model.facts import Core, HostFacts
from vbench.plan.cpu.placement import place_set
from vbench.scenario.site import Site
from vbench.scenario.tables.machines import CpuTable

TOPOLOGIES = FIXTURES / "topologies"
PINNED = MINIMAL + "[tune.pin]\n[tune.bind-memory]\n"
FAST, SLOW = 1, 0


def vcpus(name, *sets):
    facts = described_host(TOPOLOGIES / name)
    made = plan(PINNED, sets=["guests.vm.vcpus=4", *sets], facts=facts, site=Site().with_tuning())
    return [
        [cpu for n in range(guest.vcpus) for cpu in guest.pins[f"vcpu:{n}"]]
        for guest in made.trials[0].guests.values()
    ]


@pytest.mark.parametrize(
    ("fast", "counts", "kinds"),
    [
        (2, {"irq": 1, "thread": 1, "work": 4}, [SLOW, SLOW, SLOW]),
        (2, {"irq": 1, "work": 1}, [SLOW, SLOW]),
        (3, {"irq": 1, "work": 2}, [SLOW, FAST]),
        (6, {"irq": 1, "thread": 1, "work": 4}, [SLOW, SLOW, FAST]),
        (8, {"irq": 1, "thread": 1, "work": 4}, [FAST, FAST, FAST]),
        (2, {"irq": 1, "work": 8}, [FAST, SLOW]),
    ],
)
def test_a_part_s_cores_are_alike_and_the_largest_part_chooses_first(fast, counts, kinds):
    cores = [Core((n,), 0, 0, 0, FAST if n < fast else SLOW) for n in range(fast + 8)]
    parts = place_set(CpuTable(cores=counts), cores, HostFacts("x86_64", cores, None, True))
    assert [{core.kind for core in own} for own in parts.values()] == [{kind} for kind in kinds]
    taken = {core for own in parts.values() for core in own}
    assert len(taken) == sum(counts.values()) and cores[0] not in taken


def test_a_node_without_memory_is_taken_last():
    assert vcpus("memoryless-node.xml") == [[7, 8, 9, 10]]
    assert vcpus("memoryless-node.xml", "guests.vm.count=2") == [[7, 8, 9, 10], [1, 2, 3, 4]]
    facts = described_host(TOPOLOGIES / "memoryless-node.xml")
    (cores,) = place_set(CpuTable(cores={"work": 2}), facts.cores, facts).values()
    assert {core.node for core in cores} == {1}


def test_an_archive_of_a_live_sys_is_padded():
    assert vcpus("sysfs-padded.tar.gz") == [[4, 5, 6, 7]]


def test_other_xml_is_refused_as_what_it_is():
    with pytest.raises(InputError, match="it is lstopo's"):
        described_host(TOPOLOGIES / "lstopo.xml")
