"""Boots the lab's machines, and waits until they can be logged in to."""

import contextlib
import platform
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from vbench import process
from vbench.image.bundled import ARM_EMULATOR, lab_recipe
from vbench.image.cache import Image, ImageCache
from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.settings.kinds import Resource, directory
from vbench.model.settings.operations import Exists, Op, owned_by
from vbench.scenario.site import Site
from vbench.testbed.host import Host
from vbench.testbed.lab.qemu import machine_options, network_options, spare_options
from vbench.testbed.lab.site import LabHost, site_text
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.route import route_to

BOOT_TIMEOUT = 400.0


@dataclass(frozen=True)
class Lab:
    site_file: Path
    # This machine, whose agent owns the lab's VMs.
    owner: Testbed

    @property
    def site(self) -> Site:
        return Site.read(self.site_file)


@contextlib.contextmanager
def open_lab(hosts: Mapping[str, LabHost], say: Callable[[str], None]) -> Iterator[Lab]:
    if platform.machine() != "x86_64":
        raise VbenchError("the lab needs an x86-64 machine", "Use --site instead.")
    with ImageCache() as cache, Testbed(Site(), ["lab"], say) as owner:
        owner.reserve("a lab")
        local = owner.hosts["lab"]
        images = {role: _images_of(host, hosts, cache, say) for role, host in hosts.items()}
        home = Path(f"/tmp/vbench-{local.token}")
        local.create(directory("lab", str(home), "run"))
        ports = {role: local.free_port() for role in hosts}
        _write_access(home, ports)
        site_file = home / "site.toml"
        site_file.write_text('ssh_config = "ssh_config"\n' + site_text(hosts))
        say(f"Booting the lab: {', '.join(hosts)}")
        for index, (role, host) in enumerate(hosts.items()):
            argv = machine_options(role, host, *images[role], home)
            argv += network_options(index, len(hosts), ports[role], home)
            _spawn(local, role, argv + spare_options(index) * host.has_spare, home)
        made = Lab(site_file, owner)
        for role in hosts:
            _await_ssh(role, made.site, local, home)
        try:
            yield made
        finally:
            for role in hosts:
                if not local.agent.lost and not _is_running(role, local, home):
                    say(f"The lab host {role} has crashed: {_last_words(role, home)}")


def _images_of(
    host: LabHost, hosts: Mapping[str, LabHost], cache: ImageCache, say: Callable[[str], None]
) -> tuple[Image, Image]:
    """The image that the host boots, and the one that has its QEMU. All hosts get all packages."""
    packages = (package for one in hosts.values() for package in one.packages)
    recipe = lab_recipe(host.architecture, host.has_selinux).with_packages(packages)
    image = cache.obtain(recipe.name, recipe, say)
    if host.architecture == "x86_64":
        return image, image
    return image, cache.obtain("lab-emulator", ARM_EMULATOR, say)


def _write_access(home: Path, ports: Mapping[str, int]) -> None:
    """Keys for this lab alone. The hosts' is ours too, so ssh can check it from the start."""
    for name in ("host-key", "user-key"):
        process.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", home / name])
    (home / "known_hosts").write_text("lab " + (home / "host-key.pub").read_text())
    (home / "ssh_config").write_text(
        "".join(f"Host lab-{role}\n  Port {port}\n" for role, port in ports.items())
        + "Host lab-*\n  HostName 127.0.0.1\n  User root\n  HostKeyAlias lab\n"
        + "  IdentitiesOnly yes\n"
        + f"  IdentityFile {home}/user-key\n  UserKnownHostsFile {home}/known_hosts\n"
    )


def _spawn(local: Host, role: str, argv: list[str], home: Path) -> None:
    owner = f"{home.name}-{role}"
    # The other hosts would not wait for the first one's sockets.
    ready = Exists.path(
        f"{home}/wire1" if "server=on" in " ".join(argv) else f"{home}/{role}.console"
    )
    spawn = Op.spawn(argv, owner, f"{home}/{role}.log", ready)
    marker = owned_by(owner)
    name = f"the lab host {role}"
    local.create(Resource(name, "lab", Exists.process(marker), [spawn], [Op.kill(marker)], "run"))


def _is_running(role: str, local: Host, home: Path) -> bool:
    return bool(local.find_processes(owned_by(f"{home.name}-{role}")))


def _last_words(role: str, home: Path) -> str:
    files = (home / f"{role}.{kind}" for kind in ("log", "console"))
    said = "".join(file.read_text(errors="replace") for file in files if file.exists())
    cause = re.search(r"Oops.*|Kernel panic.*", said)
    return cause[0].strip() if cause else said[-300:].strip()


def _set_clock(agent: AgentClient) -> None:
    """A lab has no time server, and libvirt takes a migration's downtime from two hosts' clocks."""
    since = time.time() - time.monotonic() - agent.read_clock().offset
    script = f"import time; time.clock_settime(time.CLOCK_REALTIME, time.monotonic() + {since})"
    agent.call(calls.machine.run, argv=["python3", "-Sc", script], timeout=BOOT_TIMEOUT)


def _await_ssh(role: str, site: Site, local: Host, home: Path) -> None:
    deadline = time.monotonic() + BOOT_TIMEOUT
    while time.monotonic() < deadline and _is_running(role, local, home):
        with contextlib.suppress(ConnectionLost):
            with contextlib.closing(Link(role, route_to(role, site).argv)) as link:
                _set_clock(link.host)
            return
        time.sleep(1)
    raise VbenchError(f"the lab host {role} did not come up: {_last_words(role, home)}")
