"""A disk on Ceph: its place in a domain, and the secret by which libvirt gives QEMU its key."""

import shlex

from lxml import etree

from vbench.api import AgentFailure, HostAccess, NetworkDisk, Op, Resource, VbenchError
from vbench_plugins.hypervisors.libvirt.daemon import virsh
from vbench_plugins.hypervisors.libvirt.xml import Element, add


def add_source(disk: Element, network: NetworkDisk) -> None:
    disk.set("type", "network")
    source = add(disk, "source", protocol=network.protocol, name=network.name)
    add(source, "config", file=network.config)
    if network.secret:
        add(add(source, "auth", username=network.user), "secret", type="ceph", uuid=network.secret)


def define_secret(host: HostAccess, uri: str, network: NetworkDisk) -> None:
    """libvirt keeps it only in memory, and shows it to nobody. The key never leaves the host."""
    secret = etree.Element("secret", ephemeral="yes", private="yes")
    add(secret, "uuid", network.secret)
    add(add(secret, "usage", type="ceph"), "name", f"vbench-{network.secret}")
    xml = etree.tostring(secret, encoding="unicode")
    # Through a pipe, since anyone can read a command's arguments.
    setting = shlex.join(virsh(uri, "secret-set-value", network.secret, "--file", "/dev/stdin"))
    script = f'key=$("$@") || exit\nprintf %s "$key" | {setting}'
    steps = [
        Op.run(*virsh(uri, "secret-define", "/dev/stdin"), stdin=xml),
        Op.run("sh", "-c", script, "sh", *network.print_key),
    ]
    # A daemon that doesn't answer has lost it already.
    remove = [Op.run(*virsh(uri, "secret-undefine", network.secret), accept=(0, 1))]
    try:
        host.create(Resource(f"libvirt's secret {network.secret}", host.name, None, steps, remove))
    except AgentFailure as error:
        raise VbenchError(
            "libvirt took no secret for Ceph, for which Debian needs the package"
            f" libvirt-daemon-driver-secret: {error.cause}"
        ) from None
