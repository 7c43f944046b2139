"""A cell's hosts, guests and disks, before any tuning."""

from collections.abc import Mapping
from dataclasses import replace

from vbench.model.errors import InputError, Key, choose_from
from vbench.model.facts import HostFacts
from vbench.model.spec.devices import Backing, DiskSpec
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.options import with_options
from vbench.model.spec.trial import HostSpec, TrialSpec
from vbench.plan.machines.images import Images
from vbench.scenario.loader import Cell, Scenario
from vbench.scenario.tables.devices import HostDisk
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.machines import GuestTable, HostTable
from vbench.scenario.tables.run import MAX_GUESTS

DEFAULT_HOST = "hv"
# What QEMU itself takes, beside a guest's memory.
GUEST_OVERHEAD = 96 << 20

ONE_HOST = {DEFAULT_HOST: HostTable()}


def hosts_of(file: ScenarioFile) -> Mapping[str, HostTable]:
    return file.hosts or ONE_HOST


def groups_of(file: ScenarioFile) -> dict[str, GuestTable]:
    return {name: table for name, table in file.guests.items() if table.enabled}


def host_named(name: str | None, file: ScenarioFile, key: Key) -> str:
    hosts = hosts_of(file)
    if name is None and len(hosts) == 1:
        return next(iter(hosts))
    if name is None or name not in hosts:
        problem = f"there is no host `{name}`" if name else "there are several hosts, so name one"
        raise InputError(problem, choose_from(name or "", hosts), key)
    return name


def lay_out(cell: Cell, images: Images, facts: Mapping[str, HostFacts]) -> TrialSpec:
    file = cell.file
    hosts = {}
    for name, host in hosts_of(file).items():
        image = images.use(host.image, file, ("hosts", name), facts[name].architecture)
        hosts[name] = HostSpec(name, facts[name].hypervisor, image)
    groups = groups_of(file)
    if sum(table.count for table in groups.values()) > MAX_GUESTS:
        raise InputError(f"more than {MAX_GUESTS} guests", "Lower `count`.", ("guests",))
    guests: dict[str, GuestSpec] = {}
    for group, table in groups.items():
        # For each architecture that its members have.
        labels: dict[str, str] = {}
        for guest in _members(group, table, file):
            if {group, guest.name} & hosts.keys() or guest.name in groups or group == "all":
                message = "that name is taken by a host, another group or the aggregate"
                raise InputError(message, "Rename the group.", ("guests", group))
            native = facts[guest.host].architecture
            own = table.arch or native
            if own not in labels:
                labels[own] = images.use(table.image, file, ("guests", group), own)
            guests[guest.name] = replace(
                guest,
                image=labels[own],
                login=images.logins.get(labels[own]),
                arch=None if own == native else own,
            )
    return TrialSpec(cell.variant, cell.point, hosts, guests)


def notes_on_emulation(trial: TrialSpec, facts: Mapping[str, HostFacts]) -> list[str]:
    notes = (
        f"{guest.group} is {guest.arch} and {guest.host} is {facts[guest.host].architecture},"
        f" so {guest.group} is emulated."
        for guest in trial.guests.values()
        if guest.arch
    )
    return list(dict.fromkeys(notes))


def _members(group: str, table: GuestTable, file: ScenarioFile) -> list[GuestSpec]:
    key = ("guests", group, "host")
    hosts = [host_named(name, file, key) for name in table.host or (None,)]
    if len(hosts) not in (1, table.count):
        message = f"{len(hosts)} hosts for {table.count} guests"
        raise InputError(message, "Name one host, or one for each member.", key)
    members = []
    for index in range(table.count):
        name, host = f"{group}-{index}", hosts[index % len(hosts)]
        disks = {}
        for disk, own in table.disks.items():
            backing = _backing(host, name, disk, own)
            disks[disk] = with_options(DiskSpec(backing, mount=own.mount, keep=own.keep), own)
        size = (table.vcpus, table.memory, table.boot_timeout)
        guest = GuestSpec(
            name, group, index, host, table.image, *size, disks, forwards=table.forward
        )
        members.append(replace(guest, firmware=table.firmware, machine=table.machine))
    return members


def host_disks(scenario: Scenario, cell: Cell, host: str) -> dict[str, Backing]:
    """The host's own disks and its guests', even unset ones: bare metal tests the same extent."""
    disks: dict[str, Backing] = {}
    for group, table in scenario.before_unset(cell).file.guests.items():
        if table.host and host not in table.host:
            continue
        member = f"{group}-{table.host.index(host) if table.host else 0}"
        for name, spec in ((name, spec) for name, spec in table.disks.items() if not spec.mount):
            disks.setdefault(name, _backing(host, member, name, spec))
    return disks | own_disks(cell.file, host)


def own_disks(file: ScenarioFile, host: str) -> dict[str, Backing]:
    tables = hosts_of(file)[host].disks
    return {name: _backing(host, host, name, table) for name, table in tables.items()}


def _backing(host: str, owner: str, name: str, table: HostDisk) -> Backing:
    backing = Backing(host, table.source or name, table.size, f"{owner}.{name}")
    if not table.backend:
        return backing
    options = tuple(sorted((table.backend.model_extra or {}).items()))
    return replace(backing, backend=table.backend.use or "", backend_options=options)


def machines_named(name: str, trial: TrialSpec, key: Key) -> list[str]:
    """A group's members, a single guest, or a host."""
    if name in trial.hosts or name in trial.guests:
        return [name]
    members = trial.members(name)
    if not members:
        valid = {*trial.hosts, *trial.groups()}
        message = f"the variant `{trial.variant}` has no guest group or host `{name}`"
        raise InputError(message, choose_from(name, valid), key)
    return members


def refuse_strays(scenario: Scenario, file: ScenarioFile) -> None:
    """A misspelt name in a dotted key would otherwise add a guest, a host or an image."""
    used = {value for table in file.workloads.values() for value in table.machines()}
    used |= {name for table in file.guests.values() for name in (*table.host, table.image)}
    for action in file.actions().values():
        used |= {value for value in vars(action).values() if isinstance(value, str)}
    used |= {DEFAULT_HOST, "guest", *(table.extends for table in file.images.values())}
    if len(file.guests) == 1:
        used |= set(file.guests)
    for section in ("guests", "hosts", "images"):
        for name in getattr(file, section):
            if name not in used and not scenario.declares(section, name):
                declared = [n for n in getattr(file, section) if scenario.declares(section, n)]
                message = f"the file has no `{section}.{name}`, and nothing uses it"
                raise InputError(message, choose_from(name, declared), (section, name))
