"""Every built-in plugin keeps the contract that outside plugins are held to."""

import contextlib
import json
from types import SimpleNamespace

import libvirt
import pytest

from tests.helpers import ROOT, builtin_plugins, write
from tests.plugin_examples import OUTPUTS, PARAMS
from vbench.api import Completed
from vbench.testing import RecordedHost, check_plugin
from vbench_plugins.storage import pool

CPU = "/sys/devices/system/cpu"
# What a server has and the lab's host lacks.
FILES = {
    **{f"{CPU}/cpu{n}/cpuidle/state1/latency": "18" for n in range(4)},
    **{f"{CPU}/cpu{n}/cpuidle/state1/disable": "0" for n in range(4)},
    **{f"{CPU}/cpu{n}/cpufreq/scaling_governor": "powersave" for n in range(4)},
    f"{CPU}/cpu0/cpufreq/scaling_available_governors": "powersave performance",
    "/sys/module/kvm/parameters/halt_poll_ns": "200000",
    "/sys/module/kvm_amd/parameters/sev": "Y",
    "/proc/sys/kernel/sched_rt_runtime_us": "950000",
    "/sys/fs/cgroup/cgroup.subtree_control": "memory pids",
    "/sys/fs/cgroup/system.slice/memory.zswap.max": "max",
    "/sys/module/zswap/parameters/enabled": "N",
    "/sys/fs/resctrl/schemata": "L3:0=7ff",
    "/etc/tuned/active_profile": "",
    "/etc/tuned/profile_mode": "",
    "/usr/lib/tuned/virtual-host/tuned.conf": "[main]",
    "/sys/class/net/data0/device/layer2": "1",
    "/sys/class/net/data0/device/buffer_count": "64",
    "/sys/class/net/data0/device/cdev0": "",
}
ARCHITECTURES = {"qeth": "s390x"}
MIGRATING = {"hosts": {"hv": {}, "peer": {}}, "guests": {"vm": {"host": "hv"}}, "migration": {}}
OF_OTHERS = {("action", "balloon"): {"to": "200MiB"}}
SCENARIOS = {
    **dict.fromkeys(
        ("auto-converge", "bandwidth", "compression", "migration", "multifd", "post-copy"),
        MIGRATING,
    ),
    **{
        name: {"guests": {"vm": {"disks": {"test": {"size": "1GiB"}}}}}
        for name in ("http", "postgres", "valkey")
    },
    "fifo": {"guests": {"vm": {"tune": {"pin": {"vcpus": "1"}}}}},
    "qm-options": {"hosts": {"hv": {"hypervisor": "proxmox"}}},
    "reserve": {"guests": {"neighbour": {}}},
    "sev": {"guests": {"vm": {"firmware": "uefi"}}},
    "unthrottle": {"guests": {"vm": {"tune": {"pin": {"vcpus": "1"}, "fifo": {}}}}},
    "swap": {"tune": {"memory-budget": {"size": "200MiB"}}},
    "xen-dom0": {"hosts": {"hv": {"hypervisor": "xen"}}},
}


class NodeWithLvm(RecordedHost):
    def run(self, *argv, check=True):
        if argv[:2] == ("pvesm", "path"):
            return Completed(0, "/dev/pve/" + argv[2].partition(":")[2], "")
        assert argv[:2] == ("pvesm", "status")
        return Completed(0, "local-lvm lvmthin active 2097152 0 2097152 0.00%", "")

    def ask(self, question):
        return [f"local-lvm:vm-{question['owner']}-disk-0"]


@pytest.fixture(autouse=True)
def pools_of_libvirt_s_test_driver(monkeypatch):
    with contextlib.closing(libvirt.open("test:///default")) as daemon:
        connection = SimpleNamespace(session=lambda _: contextlib.nullcontext(daemon))
        monkeypatch.setattr(pool, "first_that_answers", lambda *_: connection)
        yield


def host_for(name, folder):
    recording = json.loads((ROOT / "vbench/testing/lab-host.json").read_text())
    recording |= {"accelerated": True, "architecture": ARCHITECTURES.get(name, "x86_64")}
    kind = NodeWithLvm if name == "storage" else RecordedHost
    host = kind(write(folder, json.dumps(recording), "host.json"))
    host.files |= FILES
    (folder / "npb").mkdir()
    host.site_tools = {"npb": write(folder, "", "npb/ep.C.x").parent}
    host.site_tools["uperf"] = write(folder, "", "uperf")
    host.answers["find_device"] = "/dev/nvme0n1"
    host.answers |= {"snapshot": {"seconds": 1.0}, "balloon": 1.0}
    host.answers["backup"] = {"seconds": 1.0, "bytes": 1, "unlimited": []}
    return host


@pytest.mark.parametrize(("kind", "name"), builtin_plugins().entries)
def test_it_keeps_the_contract(tmp_path, kind, name):
    def check():
        check_plugin(
            builtin_plugins().entries[kind, name].plugin,
            PARAMS[kind][name] if kind in PARAMS else OF_OTHERS.get((kind, name), {}),
            output=OUTPUTS.get(name),
            host=host_for(name, tmp_path),
            scenario=SCENARIOS.get(name),
        )

    if name in ("domain-xml", "qm-options"):
        # They can't know what a user's change is for, and the results say that it is unproven.
        with pytest.raises(AssertionError, match="adds no Observation"):
            check()
    else:
        check()
