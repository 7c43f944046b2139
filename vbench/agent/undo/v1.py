"""What older journals need: the steps that plugins now bring, and better tests than theirs."""

import glob
import re
from typing import List, Optional

from vbench.agent.knobs.kind import Kind
from vbench.agent.message import Message, Spec
from vbench.agent.system.files import attribute
from vbench.agent.system.netlink import ask_netlink

PROXMOX_VMS = "/etc/pve/qemu-server"
NVME = "/sys/class/nvme"
SMC, DUMP_EIDS, ADD_EID, REMOVE_EID, EID_ENTRY = "SMC_GEN_NETLINK", 9, 10, 11, 1
EID = b"VBENCH".ljust(32)


def sharpened(test: Spec) -> Spec:
    """In place of a test whose "no" can also mean that something has gone wrong."""
    if "module" in test or test["test"] != "command":
        return test
    argv = [str(word) for word in test["argv"]]
    # virsh says "failed to get" whatever kept it from looking a name up.
    if argv[:1] == ["virsh"] and argv[-2:-1] == ["domid"] and not argv[-1].isdigit():
        column = "--uuid" if re.fullmatch(r"[0-9a-f-]{36}", argv[-1]) else "--name"
        return {"test": "listed", "name": argv[-1], "argv": [*argv[:-2], "list", "--all", column]}
    if argv[:1] == ["virsh"] and argv[-4:-2] == ["vol-path", "--pool"]:
        return {"test": "listed", "name": argv[-1], "argv": [*argv[:-4], "vol-list", argv[-2]]}
    # The folder is missing while Proxmox's cluster filesystem is down.
    if argv[:1] == ["grep"] and argv[-1].startswith(PROXMOX_VMS):
        return {"provided": {"test": "path", "path": PROXMOX_VMS}, **test}
    return test


def nvme_controllers(nqn: str, host_nqn: Optional[str] = None) -> List[str]:
    found = (path for path in glob.glob(NVME + "/nvme*") if attribute(path + "/subsysnqn") == nqn)
    return [path for path in found if host_nqn in (None, attribute(path + "/hostnqn"))]


def nvme_disconnect(nqn: str, host_nqn: str) -> None:
    for controller in nvme_controllers(nqn, host_nqn):
        with open(controller + "/delete_controller", "w") as file:
            file.write("1")


class SmcEid(Kind):
    def read(self, target: Message) -> str:
        entries = (one.get(EID_ENTRY, b"") for one in ask_netlink(SMC, DUMP_EIDS, dump=True))
        return "present" if any(entry.startswith(EID) for entry in entries) else "absent"

    def write(self, target: Message, value: str) -> None:
        ask_netlink(SMC, ADD_EID if value == "present" else REMOVE_EID, {EID_ENTRY: EID + b"\0"})
