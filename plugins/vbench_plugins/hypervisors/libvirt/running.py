"""A running domain, and what QEMU itself says about it."""

import contextlib
import json
import re
import time
from typing import Any

from vbench.api import AGENT_CHANNEL, GuestSpec, Knob, RunningGuest, VbenchError
from vbench_plugins.hypervisors.libvirt.budget import BudgetGroup
from vbench_plugins.hypervisors.libvirt.daemon import Daemon, virsh
from vbench_plugins.hypervisors.libvirt.domain import Identity
from vbench_plugins.hypervisors.libvirt.lifecycle import Lifecycle
from vbench_plugins.hypervisors.libvirt.qemu_log import last_complaint, why_stopped
from vbench_plugins.hypervisors.libvirt.xml import Element, parse
from vbench_plugins.hypervisors.qemu import throttling
from vbench_plugins.hypervisors.qemu.devices import Devices, answer_from_devices
from vbench_plugins.hypervisors.qemu.levels import LEVELS
from vbench_plugins.hypervisors.qemu.process import answer_from_process, command_line, vhost_helpers
from vbench_plugins.hypervisors.qemu.threads import KVM_STATISTICS, thread_pattern

# QEMU's last words are enough, and a device that keeps complaining can fill gigabytes.
LOG_END = 1 << 20
BALLOON_PATIENCE = 10.0


class Domain(RunningGuest):
    def __init__(
        self,
        lifecycle: Lifecycle,
        guest: GuestSpec,
        identity: Identity,
        definition: str,
        daemon: Daemon,
    ) -> None:
        self._host = host = lifecycle.connection.host
        self._lifecycle = lifecycle
        self.spec = guest
        self._daemon = daemon
        self.name = identity.name
        self.uuid = str(identity.uuid)
        self.console = str(identity.console)
        self.definition = definition
        self._live = parse(self.definition)
        channel = f"devices/channel/target[@name='{AGENT_CHANNEL}']/../source"
        self.channel = _attribute(self._live, channel, "path")
        pids = host.find_processes(["-uuid", self.uuid])
        if not pids:
            raise VbenchError("QEMU ended at once")
        self.pid = pids[0]
        self.helpers = vhost_helpers(host, guest, self.pid)

    def thread_pattern(self, role: str) -> str:
        return thread_pattern(role)

    def kvm_statistics_command(self) -> list[str]:
        return self.command("qemu-monitor-command", KVM_STATISTICS)

    def command(self, verb: str, *arguments: str) -> list[str]:
        return virsh(self._daemon.uri, verb, self.uuid, *arguments)

    def trouble(self) -> str:
        state = self._lifecycle.trouble(self.uuid)
        log = ""
        with contextlib.suppress(VbenchError):
            path = f"{self._daemon.qemu_logs}/{self.name}.log"
            log = self._host.run("tail", "-c", str(LOG_END), path, check=False).stdout
        clauses = [state or why_stopped(log)]
        if complaint := last_complaint(log):
            clauses.append(f'QEMU says "{complaint:.300}"')
        return "; ".join(clause for clause in clauses if clause)

    def answer(self, question: str) -> str:
        match question.split("."):
            case ["disk", name, "iothreads"]:
                return str(self._iothreads(name))
            case ["disk", name, "limits"]:
                return str(throttling.disk_limits(self._block(name)))
            case ["nic", name, "limits"]:
                tap = _attribute(self._nic(name), "target", "dev")
                return str(throttling.nic_limits(self._host, tap, self.spec.nics[name].limits))
            case ["disk", name, "requests"]:
                target = _attribute(self._disk(name), "target", "dev")
                return self._count("block", target, "rd.reqs", "wr.reqs")
            case ["nic", name, "packets"]:
                tap = _attribute(self._nic(name), "target", "dev")
                return self._count("net", tap, "rx.pkts", "tx.pkts")
            case ["nic", name, "rx-frames"]:
                tap = _attribute(self._nic(name), "target", "dev")
                return self._host.read(Knob.coalescing([tap], "rx-frames"))[0].observed
            case ["nic", name, "backend"]:
                netdev = f"host{_attribute(self._nic(name), 'alias', 'name')}"
                own = next(
                    a for a in self._arguments() if "tap" in a and re.search(rf"{netdev}\b", a)
                )
                return "vhost" if re.search(r'vhost(":true|=on)', own) else "QEMU"
            case ["cpu", "model"] if self.spec.cpu.model in LEVELS:
                level = str(self.spec.cpu.model)
                arguments = command_line(self._host, self.pid)
                given = arguments[arguments.index("-cpu") + 1]
                wanted = {"qemu64", *(f"{feature}=on" for feature in LEVELS[level])}
                return level if wanted.issubset(given.split(",")) else given
            case ["version"]:
                return "{major}.{minor}.{micro}".format(**self._ask_qemu("query-version")["qemu"])
            case ["memory", "current"]:
                return f"{self._settled_balloon() >> 20} MiB"
            case ["memory", "budget"]:
                return BudgetGroup.on(self._host.name, self._host.facts).limit_of(
                    self._host, self.pid
                )
            case ["memory", "sev"]:
                return "on" if (self._ask_qemu("query-sev") or {}).get("enabled") else "off"
        of_device = answer_from_devices(self._host, self.pid, self.spec, question)
        return of_device or answer_from_process(self._host, self.pid, question)

    def _ask_qemu(self, command: str, **arguments: str) -> Any:
        """None if QEMU's monitor answers with an error."""
        import libvirt_qemu

        query = json.dumps({"execute": command, "arguments": arguments})
        with self._lifecycle.connection.domain(self.uuid, command) as domain:
            return json.loads(libvirt_qemu.qemuMonitorCommand(domain, query, 0)).get("return")

    def _settled_balloon(self) -> int:
        """The guest fills its balloon only once it has booted, which takes a large one a while."""
        size, moved = 0, time.monotonic()
        while True:
            now = int((self._ask_qemu("query-balloon") or {}).get("actual", 0))
            if now != size:
                size, moved = now, time.monotonic()
            if size == self.spec.ram.current or time.monotonic() - moved > BALLOON_PATIENCE:
                return size
            time.sleep(0.25)

    def _count(self, group: str, device: str, *counters: str) -> str:
        """The sum of some of libvirt's statistics, such as `block.1.rd.reqs`."""
        import libvirt

        wanted = libvirt.VIR_DOMAIN_STATS_BLOCK | libvirt.VIR_DOMAIN_STATS_INTERFACE
        with self._lifecycle.connection.domain(self.uuid, "statistics") as domain:
            found = domain.connect().domainListGetStats([domain], wanted)
        # libvirt leaves out a domain that has just ended.
        figures = found[0][1] if found else {}
        for number in range(figures.get(f"{group}.count", 0)):
            keys = [f"{group}.{number}.{counter}" for counter in counters]
            if figures.get(f"{group}.{number}.name") == device and set(keys) <= figures.keys():
                return str(sum(figures[key] for key in keys))
        raise VbenchError(f"libvirt has no statistics of {device}")

    def _block(self, disk: str) -> Any:
        """What QEMU says of a disk's back end. libvirt sets its limits once QEMU has started."""
        alias = _attribute(self._disk(disk), "alias", "name")
        for block in self._ask_qemu("query-block") or ():
            if alias in block.get("qdev", "").split("/"):
                return block["inserted"]
        raise VbenchError(f"QEMU has no disk {alias}")

    def _disk(self, name: str) -> Element:
        return self._live.findall(f"devices/disk[serial='{self.spec.serial(name)}']")[0]

    def _nic(self, name: str) -> Element:
        return self._live.findall(
            f"devices/interface/mac[@address='{self.spec.nics[name].mac}']/.."
        )[0]

    def _arguments(self) -> list[str]:
        return command_line(self._host, self.pid)

    def _iothreads(self, disk: str) -> int:
        controller = Devices(self._arguments()).controller(self.spec.serial(disk))
        path = f"/machine/peripheral/{controller['id']}"
        if self._ask_qemu("qom-get", path=path, property="iothread"):
            return 1
        return len(self._ask_qemu("qom-get", path=path, property="iothread-vq-mapping") or ())


def _attribute(parent: Element, path: str, name: str) -> str:
    element = parent.find(path)
    return "" if element is None else element.get(name, "")
