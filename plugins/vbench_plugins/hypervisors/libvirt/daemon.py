"""Finds the system's libvirt, or starts a daemon that only this run uses."""

import uuid
from dataclasses import dataclass

from vbench.api import (
    Exists,
    HostAccess,
    HostFacts,
    Knob,
    Op,
    Operation,
    Resource,
    VbenchError,
    directory,
    owned_by,
)
from vbench_plugins.hypervisors.libvirt.connection import (
    Connection,
    first_that_answers,
    load_binding,
)

SYSTEM = "qemu:///system"
SYSTEM_SOCKETS = ("/run/libvirt/virtqemud-sock", "/run/libvirt/libvirt-sock")
SYSTEM_LOGS = "/var/log/libvirt/qemu"
SYSTEM_IMAGES = "/var/lib/libvirt/images"
INSTALL = (
    "On Debian: apt-get install --no-remove qemu-system-x86 libvirt-daemon"
    " libvirt-daemon-driver-qemu libvirt-clients. On a Proxmox VE node, install none of those,"
    ' and use hypervisor = "proxmox".'
)
WITHOUT_CGROUPS = (
    "without the system's libvirt, which takes root, and a site that names the host if the"
    " scenario has a network"
)
QEMU_CONF = 'security_driver = "none"\nstdio_handler = "file"\nnamespaces = []\n'
# As root, QEMU and libvirt agree on whether /dev/kvm can be opened; else libvirt probes in a loop.
ROOT_CONF = 'user = "+0"\ngroup = "+0"\ndynamic_ownership = 0\ncgroup_controllers = []\n'
# Debian's daemon looks this account up before it reads its configuration.
ACCOUNT = "libvirt-qemu"


@dataclass(frozen=True)
class Daemon:
    connection: Connection
    # For virsh on the host.
    uri: str
    # Where consoles are logged.
    logs: str
    # Where libvirt keeps what each domain's QEMU prints.
    qemu_logs: str
    # The system's QEMU is confined, and may open only files in libvirt's own directories.
    storage: str | None = None

    @property
    def is_private(self) -> bool:
        return self.uri != SYSTEM


def virsh(uri: str, *arguments: str) -> list[str]:
    """For what the host must do by itself, such as an undo that is in its journal."""
    return ["virsh", "--quiet", "--keepalive-interval=0", "--connect", uri, *arguments]


def will_use_system(facts: HostFacts) -> bool:
    """For planning: whether `find_or_start` will find the system's daemon."""
    sockets = (Knob.command(["ls", path]) for path in SYSTEM_SOCKETS)
    is_allowed = facts.privileged and not facts.isolated
    return is_allowed and any(facts.probe(one, None).value for one in sockets)


def may_have_cgroups(facts: HostFacts) -> bool:
    """A private daemon leaves the host's cgroups alone. A host that can't be asked may do."""
    is_known = facts.probe(Knob.command(["ls", SYSTEM_SOCKETS[0]]), None).known
    return will_use_system(facts) or not is_known


def find_or_start(host: HostAccess) -> Daemon:
    load_binding()
    if not host.which("virsh"):
        raise VbenchError(f"{host.name}: libvirt's virsh is not installed", INSTALL)
    # An ordinary user can reach neither the system's image directory nor its guests' channels.
    # A role in a namespace needs its guests in there too.
    allowed = host.facts.privileged and not host.facts.isolated
    if allowed and (connection := first_that_answers(host, SYSTEM, SYSTEM_SOCKETS)):
        return Daemon(connection, SYSTEM, SYSTEM_LOGS, SYSTEM_LOGS, SYSTEM_IMAGES)
    program = host.which("libvirtd") or host.which("virtqemud")
    if not program:
        raise VbenchError(f"{host.name}: libvirt's daemon is not installed", INSTALL)
    return _start(host, program)


def _start(host: HostAccess, program: str) -> Daemon:
    # Short, because the paths of sockets below it are limited to 107 bytes.
    home = f"/tmp/vbench-{host.token}"
    host.create(directory(host.name, home, "boot"))
    privileged = host.facts.privileged
    files = {"etc/libvirt/qemu.conf": QEMU_CONF + ROOT_CONF if privileged else QEMU_CONF}
    # Two daemons on one machine would otherwise refuse to migrate to "the same host".
    files[f"etc/libvirt/{program.rpartition('/')[2]}.conf"] = f'host_uuid = "{uuid.uuid4()}"\n'
    binds: dict[str, str] = {}
    env = {"HOME": home, "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/none"}
    # Probing what QEMU can do takes seconds, and libvirt notices when its answer is stale.
    cache = f"{host.cache}/libvirt"
    parents = ("etc", "run", "var/lib", "var/log")
    if privileged:
        binds = {f"/{parent}/libvirt": f"{home}/{parent}/libvirt" for parent in parents}
        binds["/var/cache/libvirt"] = cache
        for path, text in host.read_files("/etc/passwd", "/etc/group").items():
            if f"\n{ACCOUNT}:" not in text:
                fields = "0::/:/bin/false" if path.endswith("passwd") else ""
                files[path[1:]] = f"{text.rstrip()}\n{ACCOUNT}:x:0:{fields}\n"
                binds[path] = home + path
    else:
        places = {"CONFIG_HOME": "etc", "RUNTIME_DIR": "run", "CACHE_HOME": "var/log"}
        env |= {f"XDG_{name}": f"{home}/{place}" for name, place in places.items()}
    socket_name = "libvirt-sock" if program.endswith("libvirtd") else "virtqemud-sock"
    socket = f"{home}/run/libvirt/{socket_name}"
    mode = "system" if privileged else "session"
    uri = f"qemu+unix:///{mode}?socket={socket}"
    owner = f"libvirt-{host.token}"
    # An ordinary user's daemon logs beside its cache, so only the answers are linked in.
    answers = f"{home}/var/log/libvirt/qemu"
    pid_file = f"{home}/daemon.pid"
    pin, unpin = _start_on_one_cpu(host, pid_file)
    steps = [
        Op.mkdir(cache, 0o700, exist_ok=True),
        *(Op.mkdir(f"{home}/{parent}/libvirt", 0o700) for parent in parents),
        *([] if privileged else [Op.mkdir(answers), Op.symlink(f"{answers}/cache", cache)]),
        *(Op.write(f"{home}/{path}", text) for path, text in files.items()),
        Op.spawn(
            [*pin, program, "--pid-file", pid_file],
            owner,
            f"{home}/daemon.log",
            ready=Exists.succeeds(*virsh(uri, "uri")),
            env=env,
            binds=binds,
        ),
        *unpin,
    ]
    marker = owned_by(owner)
    name = "a private libvirt daemon"
    host.create(
        Resource(name, host.name, Exists.process(marker), steps, [Op.kill(marker, 5)], "boot")
    )
    qemu_logs = home + SYSTEM_LOGS if privileged else f"{home}{SYSTEM_LOGS}/log"
    return Daemon(Connection(host, f"qemu:///{mode}", socket), uri, home, qemu_logs)


def _start_on_one_cpu(host: HostAccess, pid_file: str) -> tuple[list[str], list[Operation]]:
    """Words for the front of the daemon's command, and steps that give it all CPUs again.

    On recent Intel CPUs, libvirt 9 keeps the number of the CPU that it started on with what it
    knows of QEMU, and probes QEMU again after a start on another. Where guests run under KVM,
    those seconds aren't worth any doubt about the CPUs that QEMU inherits.
    """
    if host.facts.accelerated:
        return [], []
    cpus = [str(cpu) for cpu in host.facts.cpus]
    widen = 'taskset --all-tasks --cpu-list --pid "$0" "$(cat "$1")"'
    # taskset gives up at a thread that has just ended.
    script = f"for attempt in 1 2 3 4 5; do {widen} && exit; done"
    unpin = Op.run("sh", "-c", script, ",".join(cpus), pid_file)
    return ["taskset", "--cpu-list", cpus[0]], [unpin]
