"""What a NIC's owner has set up either comes back, or is not touched."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from vbench.agent.errors import AgentError
from vbench.agent.knobs import nics

ON_A_VETH = """
import json, os
from vbench.agent.knobs.nic_setup import NicSetupKnob, setup
from vbench.agent.undo import operations
os.system("mount -t sysfs sysfs /sys; ip link add v0 numtxqueues 4 numrxqueues 4 type veth")
def state(): return [NicSetupKnob().read(target) for target in targets]
targets = [target for target in setup("v0") if target["field"] != "-g"]  # it has no rings
defaults = state()
os.system("(ethtool -L v0 rx 2 tx 3; ethtool -K v0 tx off gro on rxvlan off) >&2")
owner_s = state()
results = []
for wanted in (defaults, owner_s):
    for target, value in zip(targets, wanted):
        step = {"op": "set", "target": target, "value": value}
        operations.perform({**step, "namespace": operations.own_namespace()})
    results.append(state() == wanted)
print(json.dumps([results, *map(json.loads, owner_s)]))
"""


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ethtool"), reason="needs root, ethtool")
def test_the_real_ethtool_gives_an_interface_its_channels_and_offloads_back():
    argv = ["unshare", "--net", "--mount", sys.executable, "-c", ON_A_VETH]
    results, channels, offloads = json.loads(subprocess.check_output(argv))
    assert results == [True, True]
    assert (channels["rx"], channels["tx"], offloads["tx-checksumming"]) == ("2", "3", "off")


@pytest.mark.parametrize(
    ("queues", "is_refused"),
    [([(0, 50), (0, 50)], False), ([(1, 8), (1, 64)], False), ([(0, 50), (0, 10)], True)],
)
def test_coalescing_is_left_alone_where_the_queues_differ(
    tmp_path, monkeypatch, queues, is_refused
):
    """Each queue is given as whether it is adaptive, and its delay."""
    for number in range(len(queues)):
        (tmp_path / f"eth0/queues/rx-{number}").mkdir(parents=True)

    def ioctl(nic, words):
        assert words[:2].tolist() == [0x4B, 0x0E]
        words[130 + 10], words[130 + 1] = queues[words[2].bit_length() - 1]
        return words

    monkeypatch.setattr(nics, "NET", f"{tmp_path}/")
    monkeypatch.setattr("vbench.agent.system.nics.ethtool", ioctl)
    target = {"kind": "coalesce", "nic": "eth0", "field": "rx-usecs"}
    if is_refused:
        with pytest.raises(AgentError, match="differ in their coalescing"):
            nics.CoalesceKnob().affected(target)
    else:
        assert nics.CoalesceKnob().affected(target)[0] is target
