"""Images in a Ceph pool, which QEMU reaches through librbd."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field, model_validator

from vbench.api import (
    Exists,
    HostFacts,
    InputError,
    Knob,
    NetworkDisk,
    Op,
    Params,
    Resource,
    Storage,
    StorageContext,
    Volume,
    VolumeNeed,
)
from vbench_plugins.storage.named import check_room

Word = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
EVERYTHING = r"(?s).*"
# Without these, a cluster that is down keeps a command waiting for ever.
PATIENCE = ("client_mount_timeout", "rados_mon_op_timeout", "rados_osd_op_timeout")
TIMEOUT = 3600.0
# Looks where Ceph's own clients do.
PRINT_KEY = """ask() { ceph-conf --conf "$0" --name "$name" --show-config-value "$1"; }
name=$1 IFS=,
key=$(ask key) file=$(ask keyfile)
[ -z "$key" ] || { echo "$key"; exit; }
[ -z "$file" ] || exec cat "$file"
for ring in $(ask keyring); do ceph-authtool --print-key --name "$name" "$ring" && exit; done
exit 1
"""
# Ceph takes a QEMU that was killed to be using the image for another 30 s.
REMOVE = """for attempt in $(seq 20); do "$@" 2>/dev/null && exit; sleep 3; done
"$@"
"""


class RbdParams(Params):
    """The pool's name alone can stand for this table."""

    pool: Word
    """The pool, which must exist."""
    user: Word = "admin"
    """The Ceph user, without "client.". The host must have its keyring."""
    config: Annotated[str, Field(pattern=r"^/[^:=\\\x00-\x1f]+$")] = "/etc/ceph/ceph.conf"
    """The cluster's configuration on the host. QEMU must be able to read it."""

    @model_validator(mode="before")
    @classmethod
    def _from_pool(cls, value: object) -> object:
        return {"pool": value} if isinstance(value, str) else value

    @property
    def login(self) -> str:
        return self.user.removeprefix("client.")

    def command(self, program: str, *words: str) -> list[str]:
        limits = (f"--{name}=30" for name in PATIENCE)
        return [program, "--conf", self.config, "--id", self.login, *limits, *words]


class Rbd(Storage[RbdParams]):
    """A new image in a pool of Ceph, which the guest's QEMU reaches through librbd."""

    name = "rbd"
    params = RbdParams
    makes_volumes = True
    is_remote = True
    protocol = "rbd"

    def check(self, params: RbdParams, needs: Sequence[VolumeNeed], facts: HostFacts) -> None:
        super().check(params, needs, facts)
        listing = ["sh", "-c", '"$@" >/dev/null', "sh", *params.command("rbd", "ls", params.pool)]
        if error := facts.probe(Knob.command(listing, EVERYTHING), None).error:
            hint = "Check the pool, the `user` and its keyring. In Debian, rbd is in ceph-common."
            raise InputError(f"the pool {params.pool} can't be listed: {error[-300:]}", hint)
        opening = Knob.command(["sh", "-c", "qemu-img info rbd: 2>&1; true"], EVERYTHING)
        if "Unknown protocol" in (facts.probe(opening, None).value or ""):
            hint = "Install its driver. In Debian that is in qemu-block-extra."
            raise InputError("the host's QEMU has no librbd", hint)
        # Not every user may ask this.
        usage = Knob.command(params.command("ceph", "df", "--format=json"), r"(?s)\{.*\}")
        for pool in json.loads(facts.probe(usage, None).value or "{}").get("pools", ()):
            if pool["name"] == params.pool:
                check_room(f"the pool {params.pool}", pool["stats"]["max_avail"], needs)

    def prepare(self, params: RbdParams, context: StorageContext) -> str:
        host, name = context.host, f"vbench-{context.host.token}-{context.index}"
        image = f"{params.pool}/{name}"
        create = params.command("rbd", "create", f"--size={context.size}B", image)
        remove = params.command("rbd", "rm", "--no-progress", image)
        host.create(
            Resource(
                f"the Ceph image {image}",
                host.name,
                Exists.listed(name, *params.command("rbd", "ls", params.pool)),
                [Op.run(*create)],
                [Op.run("sh", "-c", REMOVE, "sh", *remove, timeout=TIMEOUT)],
                "run",
                durable=True,
            )
        )
        return image

    def attach(self, params: RbdParams, context: StorageContext, prepared: str) -> Volume:
        print_key = ["sh", "-c", PRINT_KEY, params.config, f"client.{params.login}"]
        # The key itself stays on the host. A cluster without cephx has none.
        silently = ["sh", "-c", '"$@" >/dev/null', "sh", *print_key]
        has_key = not context.host.run(*silently, check=False).status
        network = NetworkDisk(self.protocol, prepared, params.config, params.login)
        if has_key:
            network = replace(network, print_key=print_key, secret=str(uuid.uuid4()))
        return Volume(
            f"rbd:{prepared}:id={params.login}:conf={params.config}",
            f"an image of random data in the Ceph pool {params.pool}, through librbd",
            is_device=False,
            network=network,
        )
