"""libvirt with QEMU."""

from collections.abc import Sequence

from vbench.api import (
    Activity,
    Definition,
    Driver,
    GuestFiles,
    GuestSpec,
    HostAccess,
    HostFacts,
    Hypervisor,
    MigrationSpec,
    Observation,
    Value,
)
from vbench_plugins.hypervisors.libvirt import definitions, domain, finding, watching
from vbench_plugins.hypervisors.libvirt.budget import lacking_budget
from vbench_plugins.hypervisors.libvirt.capabilities import from_capabilities
from vbench_plugins.hypervisors.libvirt.daemon import (
    SYSTEM_IMAGES,
    WITHOUT_CGROUPS,
    may_have_cgroups,
    will_use_system,
)
from vbench_plugins.hypervisors.libvirt.disk_options import XML_OPTIONS
from vbench_plugins.hypervisors.libvirt.driver import LibvirtDriver
from vbench_plugins.hypervisors.libvirt.migration.options import unmigratable
from vbench_plugins.hypervisors.libvirt.pasted import domains_in
from vbench_plugins.hypervisors.libvirt.platform import (
    PLATFORMS,
    lacking_platform,
    with_current_machine,
)
from vbench_plugins.hypervisors.libvirt.versions import too_new
from vbench_plugins.hypervisors.qemu.aio import room_for_aio
from vbench_plugins.hypervisors.qemu.limits import refused_by_qemu
from vbench_plugins.hypervisors.qemu.throttling import cpu_proofs


class Libvirt(Hypervisor):
    """QEMU through the system's libvirt, or a private daemon; KVM where the CPU has it."""

    name = "libvirt"
    suffix = ".xml"
    applies = frozenset(
        {
            *("firmware", "machine", "emulator", "arch", "login", "devices", "native"),
            *("pins", "fifo_priority", "cpu.model", "cpu.features", "cpu.cache", "cpu.topology"),
            *("ram.nodes", "ram.bound_to", "ram.page_size", "ram.hugetlbfs"),
            *("ram.locked", "ram.mergeable", "ram.balloon", "ram.sev"),
            *("ram.current", "ram.reports_free_pages", "ram.budget"),
            *(f"disks.{name}" for name in ("bus", "format", "queues", "iothreads", *XML_OPTIONS)),
            *("cpu_limits", "disks.limits", "nics.limits"),
            *("nics.attach", "nics.port_type", "nics.model"),
            *("nics.queues", "nics.vhost", "nics.rx_frames"),
        }
    )
    protocols = frozenset({"rbd"})

    def unsupported(self, guest: GuestSpec, facts: HostFacts) -> Sequence[str]:
        facts = facts.for_guest(guest)
        lacking = {
            f"guests on {facts.architecture}": facts.architecture not in PLATFORMS,
            "UEFI other than on x86 and aarch64": guest.firmware == "uefi"
            and facts.architecture not in ("x86_64", "aarch64"),
            "NUMA nodes in an s390x guest": facts.architecture == "s390x" and bool(guest.ram.nodes),
            "kernel arguments for your own image": bool(guest.login and guest.kernel_args),
            "your own image other than on x86": bool(guest.login)
            and facts.architecture != "x86_64",
            "rx-batch other than on a bridge": any(
                nic.rx_frames and nic.attach != "tap" for nic in guest.nics.values()
            ),
            f"a limit on CPU time {WITHOUT_CGROUPS}": bool(guest.cpu_limits)
            and not may_have_cgroups(facts),
            f"the host's PCI devices in an emulated {guest.arch} guest": bool(guest.arch)
            and guest.has_host_devices,
            "options for Proxmox's qm": "proxmox" in guest.native,
        }
        asked = [what for what, is_asked in lacking.items() if is_asked]
        return [
            *asked,
            *refused_by_qemu(guest, facts),
            *lacking_budget(guest, facts),
            *too_new(guest, facts),
            *lacking_platform(guest, facts),
        ]

    def storage(self, facts: HostFacts) -> str | None:
        return SYSTEM_IMAGES if will_use_system(facts) else None

    def observations(self, guest: GuestSpec, facts: HostFacts) -> Sequence[Observation]:
        return cpu_proofs(guest.name, guest.cpu_limits)

    def complete(self, guest: GuestSpec, facts: HostFacts) -> GuestSpec:
        return with_current_machine(guest, facts.for_guest(guest))

    def raised_limits(self, guests: Sequence[GuestSpec], facts: HostFacts) -> Sequence[Value]:
        return list(room_for_aio(guests, facts))

    def unmigratable(
        self, guest: GuestSpec, spec: MigrationSpec, facts: HostFacts
    ) -> Sequence[str]:
        return list(unmigratable(guest, spec, facts))

    def read_host(self, text: str) -> HostFacts | None:
        return from_capabilities(text)

    def is_definition(self, text: str) -> bool:
        return bool(domains_in(text))

    def definitions_in(self, text: str) -> Sequence[str]:
        return domains_in(text)

    def read_definition(self, text: str) -> Definition:
        return definitions.read(text)

    def find_definition(self, host: HostAccess, name: str, is_for_editing: bool) -> str | None:
        return finding.find(host, name, is_for_editing)

    def running_definitions(self, host: HostAccess) -> Sequence[str]:
        return finding.running(host)

    def watch(self, host: HostAccess, name: str, seconds: float) -> Activity:
        return watching.watch(host, name, seconds)

    def render(self, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> str:
        return domain.render(guest, files, facts, domain.Identity(f"vbench-{guest.name}"))

    def connect(self, host: HostAccess) -> Driver:
        return LibvirtDriver(host)
