"""A hypervisor is given only what it says that it applies."""

import pytest

from tests.helpers import MINIMAL, builtin_plugins, plan
from vbench.api import Hypervisor, InputError
from vbench.model.spec.devices import DiskSpec
from vbench.model.spec.options import options_of
from vbench.testing.planning import registry_with


class Plain(Hypervisor):
    name = "plain"
    render = connect = None


def planned(key, applies=()):
    hypervisor = Plain()
    hypervisor.applies = frozenset(applies)
    text = MINIMAL + '[hosts.hv]\nhypervisor = "plain"\n'
    made = plan(text, sets=[key], registry=registry_with(hypervisor))
    made.refuse_obstacles()
    return made


@pytest.mark.parametrize(
    ("key", "name", "phrase"),
    [
        ("guests.vm.firmware=uefi", "firmware", "firmware = uefi"),
        ("guests.vm.machine=q35", "machine", "machine = q35"),
        ("guests.vm.disks.test.bus=virtio", "disks.bus", "bus = virtio for `test`"),
        ("guests.vm.disks.test.format=qcow2", "disks.format", "format = qcow2 for `test`"),
        ("tune.iothread={}", "disks.iothreads", "iothreads = 1 for `test`"),
        ("tune.memory.balloon=false", "ram.balloon", "ram.balloon = false"),
        ("tune.pin.vcpus=1", "pins", "a guest's `pins`"),
    ],
)
def test_what_it_does_not_list_is_refused(key, name, phrase):
    with pytest.raises(InputError, match=f"plain on hv can't provide {phrase}"):
        planned(key)
    assert planned(key, [name, "ram.mergeable"]).trials


def test_a_default_that_is_spelled_out_asks_nothing_of_it():
    assert planned("guests.vm.disks.test.cache=none").trials[0].settings == ()


def test_libvirt_applies_every_option_of_a_disk():
    applied = builtin_plugins().get(Hypervisor, "libvirt").applies
    assert {f"disks.{name}" for name in options_of(DiskSpec)} <= applied
