"""Volumes on a storage of Proxmox VE."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vbench.api import (
    AgentModule,
    BackendCaveats,
    HostFacts,
    InputError,
    Knob,
    Op,
    Resource,
    Scope,
    Storage,
    StorageContext,
    Unavailable,
    VbenchError,
    Volume,
    VolumeNeed,
    choose_from,
)
from vbench_plugins.backends.zfs import USUAL_CAVEATS
from vbench_plugins.hypervisors.proxmox.node import unused_id
from vbench_plugins.storage.named import NamedParams, check_room, uncache_zvol

ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))
LIST = ["pvesm", "status", "--content", "images"]
WITH_QCOW2 = ("dir", "nfs", "cifs", "glusterfs")
# These only offer the LUNs that exist.
FIXED = ("iscsi", "iscsidirect")
# Preallocating, or zeroing what is freed, can take as long as filling.
TIMEOUT = 3600.0
# `pvesm` has no command that activates a volume.
STORAGE_CALL = (
    "use PVE::Cluster; use PVE::Storage; PVE::Cluster::cfs_update();"
    " PVE::Storage::{}(PVE::Storage::config(), [@ARGV])"
)


@dataclass(frozen=True)
class Status:
    kind: str
    is_active: bool
    free: int


@dataclass(frozen=True)
class Allocated:
    volume: str
    path: str
    kind: str


def storages(listing: str) -> dict[str, Status]:
    """From what `pvesm status` prints. Its sizes are in KiB."""
    rows = (line.split() for line in listing.splitlines())
    return {
        row[0]: Status(row[1], row[2] == "active", int(row[5]) << 10)
        for row in rows
        if len(row) > 5 and row[5].isdecimal()
    }


class ProxmoxStorage(Storage[NamedParams]):
    """A new volume on a storage of a Proxmox VE node, such as local-lvm."""

    name = "storage"
    params = NamedParams
    makes_volumes = True

    def check(self, params: NamedParams, needs: Sequence[VolumeNeed], facts: HostFacts) -> None:
        listing = facts.probe(Knob.command(LIST, r"(?s).*"), None)
        if not listing.known:
            return
        if listing.error:
            hint = "`storage` is for root on a Proxmox VE node. With libvirt, use `pool`."
            raise InputError(f"Proxmox lists no storages: {listing.error}", hint)
        known = storages(listing.value or "")
        if params.name not in known:
            message = f"the node has no storage `{params.name}` that allows disk images"
            raise InputError(message, choose_from(params.name, known))
        status = known[params.name]
        if not status.is_active:
            raise InputError(f"the storage {params.name} is not active", "See `pvesm status`.")
        if status.kind in FIXED:
            message = f"no volume can be made on a storage of the type {status.kind}"
            raise InputError(message, "Name the LVM storage on top of it, or give a `path`.")
        check_room(f"the storage {params.name}", status.free, needs)
        if status.kind not in WITH_QCOW2 and any(need.format != "raw" for need in needs):
            message = f"a storage of the type {status.kind} is only used with raw volumes"
            raise Unavailable(message, "Use raw.")

    def caveats(self, params: NamedParams, facts: HostFacts) -> BackendCaveats:
        listing = facts.probe(Knob.command(LIST, r"(?s).*"), None)
        status = storages(listing.value or "").get(params.name)
        return USUAL_CAVEATS if status and status.kind == "zfspool" else BackendCaveats()

    def prepare(self, params: NamedParams, context: StorageContext) -> Allocated:
        """Each type names its volumes in its own way. So ours is known by its owner, which is an
        id that no VM and no other volume has, and which `qm destroy` therefore never frees."""
        host, owner = context.host, unused_id()
        known = storages(host.run(*LIST, "--storage", params.name).stdout)
        if params.name not in known:
            raise VbenchError(f"{host.name} no longer has the storage {params.name}")
        ours = {"storage": params.name, "owner": owner}
        terms = [params.name, owner, "", str(context.size >> 10), "--format", context.format]
        host.create(
            Resource(
                f"the volume of the id {owner} on {params.name}",
                host.name,
                ON_AGENT.test("volumes", **ours),
                [Op.run("pvesm", "alloc", *terms, timeout=TIMEOUT)],
                [ON_AGENT.call("free", **ours, timeout=TIMEOUT)],
                "run",
                durable=True,
            )
        )
        (volume,) = host.ask(ON_AGENT.call("volumes", **ours))
        path = host.run("pvesm", "path", volume).stdout.strip()
        return Allocated(volume, path, known[params.name].kind)

    def attach(self, params: NamedParams, context: StorageContext, prepared: Allocated) -> Volume:
        _activate(prepared, context, "boot")
        if prepared.kind == "zfspool":
            uncache_zvol(prepared.path, context)
        return Volume(
            prepared.path,
            f"a volume of random data on the Proxmox storage {params.name} ({prepared.kind})",
            is_device=not _is_file(prepared.path),
            name=prepared.volume,
        )

    def reopen(self, params: NamedParams, context: StorageContext, prepared: Allocated) -> None:
        """Proxmox deactivates a VM's volumes when it stops."""
        if not _is_file(prepared.path):
            _activate(prepared, context, "trial")


def _is_file(path: str) -> bool:
    return path.startswith("/") and not path.startswith("/dev/")


def _activate(allocated: Allocated, context: StorageContext, scope: Scope) -> None:
    do, undo = (
        Op.run("perl", "-e", STORAGE_CALL.format(function), allocated.volume)
        for function in ("activate_volumes", "deactivate_volumes")
    )
    name = f"the activation of {allocated.volume}"
    context.host.create(Resource(name, context.host.name, None, [do], [undo], scope))
