"""Groups that the site fills with guests that are running already.

vbench reaches such a guest as it does a host, and runs its image's tools there in the same way. So
each member becomes one of the trial's hosts, and the hosts that the site lacks drop out of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.model.errors import Key, Unavailable
from vbench.model.spec.devices import NicSpec
from vbench.model.spec.leaves import leaves
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import counted
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.scenario.site import Site
from vbench.scenario.tables.devices import HostDisk
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.machines import GuestTable, HostTable

# The keys of a group, and of its disks, that still have an effect.
FREE_KEYS = ("enabled", "count", "fit", "image", "boot_timeout", "tune")
FREE_DISK_KEYS = ("size", "source", "from", "precondition")
# The name of the NIC and the network by which ssh reaches a guest.
CONTROL = "ssh"


def members_of(group: str, table: GuestTable, site: Site) -> Sequence[str]:
    """Without a `count`, all of the site's."""
    machines = site.guests[group]
    return machines[: table.count] if "count" in table.model_fields_set else machines


def adopt(resolution: Resolution) -> None:
    """Rewrites the cell. Raises `Unavailable` if its trial can't be had with these guests."""
    file, site = resolution.cell.file, resolution.site
    groups = {name: t for name, t in layout.groups_of(file).items() if name in site.guests}
    absent = [role for role in layout.hosts_of(file) if role not in resolution.facts]
    if not groups and not absent:
        return
    _check_hosts(file, groups, absent)
    networks = _networks(file, groups)
    if keys := _fixed_keys_that_vary(resolution, [*groups], networks, absent):
        hint = "Change that by hand between two runs, and use `vbench compare`."
        raise Unavailable(f"vbench can't change {', '.join(keys)} of running guests", hint)
    hosts = {role: t for role, t in layout.hosts_of(file).items() if role not in absent}
    for group, table in groups.items():
        _check_group(group, table, site)
        disks = {
            name: HostDisk.model_construct(size=disk.size, source=disk.source)
            for name, disk in table.disks.items()
        }
        own = HostTable.model_construct(image=table.image, disks=disks)
        hosts |= dict.fromkeys(members_of(group, table, site), own)
    changes = {
        "hosts": hosts,
        "guests": {name: t for name, t in file.guests.items() if name not in site.guests},
        "networks": {name: t for name, t in file.networks.items() if name not in networks},
        "cpus": {name: t for name, t in file.cpus.items() if t.host not in absent},
    }
    resolution.cell = replace(resolution.cell, file=file.model_copy(update=changes))
    resolution.before_adopting = file


def _check_hosts(file: ScenarioFile, groups: dict[str, GuestTable], absent: Sequence[str]) -> None:
    used = {name for t in file.workloads.values() if t.enabled for name in t.machines()}
    for name, table in layout.groups_of(file).items():
        if name not in groups:
            used.update(table.host or layout.hosts_of(file))
    if not layout.groups_of(file):
        used.update(layout.hosts_of(file))
    if missing := [role for role in absent if role in used]:
        hint = f"Add [hosts.{missing[0]}] to the site, with `ssh` unless it is this machine."
        raise Unavailable(f"the site has no host {' or '.join(missing)}", hint)


def _networks(file: ScenarioFile, groups: dict[str, GuestTable]) -> set[str]:
    """Those that the running guests are on, which vbench therefore doesn't build."""
    theirs: set[str] = set()
    ours: set[str] = set()
    for name, table in layout.groups_of(file).items():
        joined = {network for nic in table.nics.values() for network in nic.network}
        (theirs if name in groups else ours).update(joined)
    if mixed := sorted(theirs & ours):
        message = f"the network `{mixed[0]}` would join running guests to vbench's own"
        raise Unavailable(message, "Have the site fill all of its groups, or none.")
    return theirs


def _check_group(group: str, table: GuestTable, site: Site) -> None:
    listed = len(site.guests[group])
    if table.count > listed and "count" not in table.fit:
        message = f"`{group}` has {counted(table.count, 'guest')}, and the site lists {listed}"
        raise Unavailable(message, f"List more, or use --set guests.{group}.count={listed}.")
    for name, disk in table.disks.items():
        for key in (key for key in ("mount", "backend") if getattr(disk, key)):
            message = f"the disk `{name}` has a `{key}`, and vbench formats nothing"
            raise Unavailable(f"{message} in running guests", f"Leave `{key}` out.")


def _fixed_keys_that_vary(
    resolution: Resolution, groups: Sequence[str], networks: set[str], absent: Sequence[str]
) -> list[str]:
    """The results would be labelled with a value that the guests never had."""

    def is_fixed(path: Key) -> bool:
        match path:
            case ("guests", group, "disks", _, key, *_):
                return group in groups and key not in FREE_DISK_KEYS
            case ("guests", group, key, *_):
                return group in groups and key not in FREE_KEYS
            case ("hosts", role, key, *_):
                return role in absent and key != "tune"
            case ("networks", network, *_):
                return network in networks
        return False

    scenario, cell = resolution.scenario, resolution.cell
    own, first = (
        dict(leaves(one.file.model_dump(include={"guests", "hosts", "networks"}), ""))
        for one in (scenario.cells(cell.variant)[0], scenario.cells(scenario.baseline)[0])
    )
    paths: list[Key] = [
        tuple(key.split(".")) for key in own if first.get(key, own[key]) != own[key]
    ]
    paths += [edit.path for edit in scenario.swept_edits(cell)]
    return [".".join(map(str, path)) for path in dict.fromkeys(paths) if is_fixed(path)]


def name_members(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    """Gives the hosts that are running guests their groups and their addresses."""
    file, site = resolution.before_adopting, resolution.site
    if file is None:
        return trial
    hosts = dict(trial.hosts)
    for group, table in layout.groups_of(file).items():
        if group not in site.guests:
            continue
        for index, name in enumerate(members_of(group, table, site)):
            if not resolution.facts[name].privileged:
                hint = "Log in as root, or set `sudo = true` in the site."
                problem = Unavailable(f"running tools in {name} needs root", hint)
                resolution.refuse(problem, ("guests", group), spoils_plan=False)
            nics = dict(_nics(name, index, table, resolution))
            hosts[name] = replace(hosts[name], group=group, nics=nics)
        trial = trial.with_note(
            f"The guests of `{group}` were running already. Their size and devices are their own,"
            " and what they cost their hosts is not measured."
        )
    return replace(trial, hosts=hosts)


def _nics(
    machine: str, index: int, table: GuestTable, resolution: Resolution
) -> Iterator[tuple[str, NicSpec]]:
    facts, named = resolution.facts[machine], resolution.site.host(machine).nics
    networks = {name: nic.network[index % len(nic.network)] for name, nic in table.nics.items()}
    for name, network in (networks or dict.fromkeys(named or [CONTROL], CONTROL)).items():
        if facts.nics is None:  # a machine that is only described
            yield name, NicSpec(network, "", "", "0.0.0.0", 0)
            continue
        choices = resolution.nics(name, machine) if name in named else facts.control_nics
        nic = next((facts.nics[one] for one in choices if facts.nics[one].addresses), None)
        if nic:
            yield name, NicSpec(network, "", nic.mac, nic.addresses[0], int(nic.details["mtu"]))
