"""What a reboot may change: which device a path names, and when the storage network is back."""

import errno
import os
import stat
import threading
from types import SimpleNamespace

import pytest

from tests.helpers import builtin_plugins
from vbench.agent.calls import devices
from vbench.agent.errors import AgentError
from vbench.model.errors import VbenchError
from vbench.model.facts import Device
from vbench.model.spec.devices import Backing
from vbench.scenario.site import Site
from vbench.scenario.site_disk import SiteDisk
from vbench.scenario.source import Source
from vbench.testbed.devices import device_fault
from vbench.testbed.disks import Disks
from vbench.testbed.readiness import Readiness
from vbench_plugins.storage.nvme_tcp import on_agent as nvme


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """A file that passes for an NVMe namespace, with the attributes of one in /sys."""
    node, block = tmp_path / "nvme0n1", tmp_path / "block"
    node.write_bytes(bytes(4096))
    attributes = {"size": "8", "queue/logical_block_size": "512", "device/serial": "S1  "}
    for name, text in {**attributes, "wwid": "eui.01"}.items():
        (block / name).parent.mkdir(parents=True, exist_ok=True)
        (block / name).write_text(text + "\n")
    monkeypatch.setattr(devices, "stat", SimpleNamespace(S_ISBLK=stat.S_ISREG))
    monkeypatch.setattr(devices.blocks, "in_sysfs", lambda number: str(block))
    monkeypatch.setattr(devices, "_users", lambda *_: "")
    return node, block


class DirectAgent:
    """Calls the agent's device code in this process."""

    def __init__(self):
        changing = threading.Lock
        self.session = SimpleNamespace(held=[], closing=threading.Event(), changing=changing)

    def call(self, handler, **arguments):
        try:
            return handler(self.session, **arguments)
        except AgentError as error:
            raise VbenchError(str(error)) from None

    submit = call

    def wait(self, result, timeout):
        return result


def test_another_namespace_of_the_same_subsystem_is_never_claimed(namespace, tmp_path):
    (node, block), agent = namespace, DirectAgent()
    text = f'[hosts.hv]\ndisks.test = {{ path = "{node}", destroy_data = true }}'
    site = Site.parse(Source.parse(tmp_path / "site", text))
    facts = SimpleNamespace(devices={}, has_selinux=False)
    host = SimpleNamespace(name="hv", token="t", agent=agent, facts=facts, create=lambda _: None)
    host.about = {"boot_id": "first"}
    disks, backing = Disks(site, {"hv": host}, {}, print), Backing("hv", "test", 4096, "a")
    trials = [SimpleNamespace(written=lambda: {backing}, formatted=set)]
    disks.attach([backing], trials, builtin_plugins())
    assert disks.descriptions["hv", "test wwid"] == "eui.01"
    assert disks.paths_on("hv") == [str(node)]
    os.close(agent.session.held.pop())
    (block / "wwid").write_text("eui.02\n")
    host.about = {"boot_id": "second"}
    with pytest.raises(VbenchError, match=r"its wwid is eui\.02, and was eui\.01"):
        disks.attach([backing], trials, builtin_plugins())
    assert not agent.session.held


def test_a_site_may_name_one_namespace_by_its_wwid():
    disk = SiteDisk(path="/dev/nvme0n1", serial="eui.01")
    assert not device_fault(disk, Device(4096, 512, "S1", "", "", "eui.01"), 4096, False)
    assert device_fault(disk, Device(4096, 512, "S1", "", "", "eui.02"), 4096, False)


@pytest.fixture
def fabrics(tmp_path, monkeypatch):
    """The errors that writing to /dev/nvme-fabrics will give, before one write succeeds."""
    errors = []

    def write(descriptor, data):
        if errors:
            number = errors.pop(0)
            raise OSError(number, os.strerror(number))

    (tmp_path / "fabrics").touch()
    monkeypatch.setattr(nvme, "FABRICS", str(tmp_path / "fabrics"))
    monkeypatch.setattr(nvme, "os", SimpleNamespace(**{**vars(os), "write": write}))
    return errors


def test_nvme_is_tried_until_the_network_is_up(fabrics):
    fabrics += [errno.ENETUNREACH, errno.ECONNREFUSED]
    nvme.connect("transport=tcp", 30)
    assert not fabrics


@pytest.mark.parametrize(("error", "timeout"), [(errno.EINVAL, 30), (errno.EHOSTUNREACH, 0)])
def test_but_not_after_a_refusal_or_for_ever(fabrics, error, timeout):
    fabrics += [error]
    with pytest.raises(AgentError, match=os.strerror(error)):
        nvme.connect("transport=tcp", timeout)


def test_a_host_is_awaited_until_it_has_what_it_had():
    state = {"addresses": ["192.0.2.1"], "carrier": "1\n", "disk": True}
    host = SimpleNamespace(
        granted=SimpleNamespace(nics={"storage": ["eth1", "absent"]}),
        agent=SimpleNamespace(call=lambda _: {"eth1": {"addresses": state["addresses"]}}),
        holds=lambda _: state["disk"],
        read_files=lambda path: {path: state["carrier"]},
    )
    readiness, before = Readiness(host, ["/dev/sdb"]), dict(state)
    state.update(addresses=[], carrier="0\n", disk=False)
    assert readiness.wait(0) == ["/dev/sdb", "the address of eth1", "the link of eth1"]
    threading.Timer(0.2, state.update, [before]).start()
    assert readiness.wait(30) == []
