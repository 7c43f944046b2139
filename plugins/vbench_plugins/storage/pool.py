"""Volumes in one of libvirt's storage pools."""

from collections.abc import Sequence

from lxml import etree

from vbench.api import (
    BackendCaveats,
    Exists,
    HostAccess,
    HostFacts,
    InputError,
    Knob,
    Op,
    Resource,
    Storage,
    StorageContext,
    Unavailable,
    VbenchError,
    Volume,
    VolumeNeed,
    choose_from,
)
from vbench_plugins.backends.zfs import USUAL_CAVEATS
from vbench_plugins.hypervisors.libvirt.connection import Connection, first_that_answers
from vbench_plugins.hypervisors.libvirt.daemon import SYSTEM, SYSTEM_SOCKETS, virsh
from vbench_plugins.hypervisors.libvirt.lifecycle import APPEARS_WITHIN
from vbench_plugins.hypervisors.libvirt.xml import Element, add, parse
from vbench_plugins.storage.named import NamedParams, check_room, uncache_zvol

FILE_POOLS = ("dir", "fs", "netfs")
DEVICE_POOLS = ("logical", "zfs")
# A filesystem's signature that stayed in the freed space would make the next lvcreate ask a
# question, and so fail under libvirt.
WIPE = 'wipefs --all "$("$@")"'


class LibvirtPool(Storage[NamedParams]):
    """A new volume in a storage pool of the system's libvirt: a directory, LVM or ZFS."""

    name = "pool"
    params = NamedParams
    makes_volumes = True

    def check(self, params: NamedParams, needs: Sequence[VolumeNeed], facts: HostFacts) -> None:
        if not facts.privileged:
            raise InputError("a libvirt pool needs root", "Run as root, or set `sudo = true`.")
        listing = facts.probe(Knob.command(virsh(SYSTEM, "pool-list", "--name"), r"(?s).*"), None)
        if not listing.known:
            return
        if listing.error:
            hint = "Pools belong to the system's libvirt. Start it, with its storage driver."
            raise InputError(f"libvirt lists no pools: {listing.error}", hint)
        active = [line.strip() for line in (listing.value or "").splitlines() if line.strip()]
        if params.name not in active:
            hint = f"{choose_from(params.name, active)} `virsh pool-start` starts one."
            raise InputError(f"libvirt has no active pool `{params.name}`", hint.strip())
        pool = _probed(params, facts)
        kind = pool.get("type")
        if kind not in (*FILE_POOLS, *DEVICE_POOLS):
            hint = f"Use one of the types {', '.join(FILE_POOLS + DEVICE_POOLS)}, or give a `path`."
            raise InputError(f"vbench makes no volumes in a pool of the type {kind}", hint)
        check_room(f"the pool {params.name}", int(pool.findtext("available", "0")), needs)
        if kind in DEVICE_POOLS and any(need.format != "raw" for need in needs):
            raise Unavailable(f"a pool of the type {kind} has only raw volumes", "Use raw.")

    def caveats(self, params: NamedParams, facts: HostFacts) -> BackendCaveats:
        return USUAL_CAVEATS if _probed(params, facts).get("type") == "zfs" else BackendCaveats()

    def prepare(self, params: NamedParams, context: StorageContext) -> str:
        host, connection = context.host, _connect(context.host)
        with connection.session(f"the pool {params.name}") as daemon:
            kind = parse(daemon.storagePoolLookupByName(params.name).XMLDesc()).get("type")
        name = f"vbench-{host.token}-{context.index}"
        if kind in FILE_POOLS:
            name += f".{context.format}"

        def about(command: str) -> list[str]:
            return virsh(SYSTEM, command, "--pool", params.name, name)

        remove = [Op.run(*about("vol-delete"))]
        if kind == "logical":
            remove.insert(0, Op.run("sh", "-c", WIPE, "sh", *about("vol-path")))
        # The listing fails while the pool is inactive, and the undo then stays owed.
        exists = Exists.listed(name, *virsh(SYSTEM, "vol-list", params.name))
        title = f"the volume {name} in the pool {params.name}"
        resource = Resource(title, host.name, exists, [], remove, "run", durable=True)
        with (
            host.making(resource, APPEARS_WITHIN),
            connection.session(f"creating {title}") as daemon,
        ):
            pool = daemon.storagePoolLookupByName(params.name)
            pool.createXML(_definition(name, context, is_file=kind in FILE_POOLS))
        return name

    def attach(self, params: NamedParams, context: StorageContext, prepared: str) -> Volume:
        with _connect(context.host).session(f"finding {prepared}") as daemon:
            pool = daemon.storagePoolLookupByName(params.name)
            kind = parse(pool.XMLDesc()).get("type")
            path = pool.storageVolLookupByName(prepared).path()
        if kind == "zfs":
            uncache_zvol(path, context)
        return Volume(
            path,
            f"a volume of random data in the libvirt pool {params.name} ({kind})",
            is_device=kind in DEVICE_POOLS,
        )


def _probed(params: NamedParams, facts: HostFacts) -> Element:
    dump = Knob.command(virsh(SYSTEM, "pool-dumpxml", params.name), r"(?s).+")
    return parse(facts.probe(dump, None).value or "<pool/>")


def _connect(host: HostAccess) -> Connection:
    connection = first_that_answers(host, SYSTEM, SYSTEM_SOCKETS)
    if connection is None:
        raise VbenchError(f"the system's libvirt doesn't answer on {host.name}", "Start it.")
    return connection


def _definition(name: str, context: StorageContext, is_file: bool) -> str:
    volume = etree.Element("volume")
    add(volume, "name", name)
    add(volume, "capacity", context.size, unit="bytes")
    # A file is about to be filled. A logical volume with less would be made as a snapshot.
    add(volume, "allocation", 0 if is_file else context.size, unit="bytes")
    if is_file:
        target = add(volume, "target")
        add(target, "format", type=context.format)
        if context.format == "qcow2":
            add(target, "compat", "1.1")  # as qemu-img makes them; libvirt's default is 0.10
    return etree.tostring(volume, encoding="unicode")
