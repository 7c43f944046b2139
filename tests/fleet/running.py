"""A host of the fleet with the real agent on it, and what tests do there."""

import compileall
import contextlib
import glob
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from tests.fleet import tree
from tests.fleet.hardware import Hardware
from tests.fleet.inside.programs import PROGRAMS
from tests.helpers import builtin_plugins
from vbench.api import Check, Finding, HostFacts, TrialSpec
from vbench.engine.hosts.preflight import try_settings
from vbench.plan.context import Obstacle
from vbench.plan.planner import Plan, host_roles, make_plan
from vbench.scenario.loader import Scenario, find_scenario
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.source import Source
from vbench.testbed.enforcer import Enforcer, Proof
from vbench.testbed.host import Host
from vbench.testbed.transport.link import LOADER
from vbench.testbed.transport.route import Route
from vbench.testing.planning import registry_with

HERE = Path(__file__).parent
PYTHON = os.path.realpath(sys.executable)
UNSHARE = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--fork", "--kill-child"]
HOLDER = {"run": "fleet", "user": "tests", "pid": 1, "what": "a test", "since": "now"}
SCRIPTS = {
    # A real host's root may lift any limit.
    "sh": 'script=$2; shift 2; exec dash -c "ulimit() { :; }; $script" "$@"',
    "unshare": 'shift; exec "$@"',
    "mount": "exit 32",  # debugfs is mounted already
    "udevadm": "",
    "sleep": "",
}
# vbench's own record of who holds the host, and what a reboot rightly changes.
UNCOMPARED = ("/var/lib/vbench/", "/proc/sys/kernel/random/boot_id")
SMALL = """\
cpus.rt.cores = { irq = 1, vcpu = 2 }
guests.vm = { vcpus = 2, memory = "2GiB" }
workloads.memory = { use = "stream", array = "16MiB" }
"""


def obstacles(made: Plan) -> list[Obstacle]:
    """But for the one that a controller of the host's own architecture would not meet."""
    return [one for one in made.obstacles if "images are built for" not in one.error.message]


def _lent() -> list[str]:
    """All that a host sees of this machine, and only to read: Python, its libraries, /dev/null."""
    libraries = [f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/usr/lib64"]
    libraries += glob.glob("/usr/lib/ld-linux*")
    is_systems = sys.base_prefix == "/usr"
    python = sysconfig.get_path("stdlib") if is_systems else f"{sys.base_prefix}/lib"
    return [path for path in (PYTHON, python, *libraries, "/dev/null") if os.path.exists(path)]


def _install(root: Path) -> None:
    for path in _lent():
        place = root / path.lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        place.mkdir() if os.path.isdir(path) else place.touch()
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    shutil.copytree(HERE / "inside", root / "fleet/lib/inside")
    compileall.compile_dir(root / "fleet/lib", quiet=1)
    programs = root / "usr/bin"
    programs.mkdir(exist_ok=True)
    shutil.copy("/bin/sh", programs / "dash")
    shutil.copy("/bin/cat", programs)
    texts = {name: f"#!/bin/dash\n{script}\n" for name, script in SCRIPTS.items()}
    for name in PROGRAMS:
        texts[name] = (
            f"#!{PYTHON} -BIS\nimport sys\nsys.path.insert(0, '/fleet/lib')\n"
            f"from inside.programs import PROGRAMS\nsys.exit(PROGRAMS[{name!r}](*sys.argv[1:]))\n"
        )
    if not (root / "etc/tuned").exists():
        del texts["tuned-adm"]
    for name, text in texts.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)


class FleetHost:
    def __init__(self, hardware: Hardware, root: Path) -> None:
        self.hardware, self.root = hardware, root
        tree.build(hardware, root)
        _install(root)
        nics = {port.name: port.name for port in hardware.ports}
        nics |= {"data": hardware.data, "storage": hardware.data}
        grants = {"tune": True, "reboot": True, "other_guests": True}
        self.granted = SiteHost.model_validate(
            {**grants, "nics": {name.lower(): nic for name, nic in nics.items()}}
        )
        self.connect()
        if hardware.tuned is not None:
            self.host.run("systemctl", "start", "tuned")
            if not hardware.tuned:
                self.host.run("systemctl", "stop", "tuned")
        self.as_booted = self.snapshot()

    def connect(self) -> None:
        """Starts a new agent, which first undoes whatever an earlier one has left."""
        enter = [PYTHON, "-BIS", str(HERE / "enter.py"), str(self.root), LOADER, *_lent()]
        self.host = Host("hv", Route([*UNSHARE, *enter], is_local=False), "fleet", self.granted)
        self.host.reserve(HOLDER)

    @property
    def facts(self) -> HostFacts:
        return self.host.facts

    def findings(self, *names: str) -> list[Finding]:
        """What `vbench doctor` would say: every check's findings, or those of the named checks."""
        checks = builtin_plugins().all(Check)
        return [finding for name in names or checks for finding in checks[name].examine(self.host)]

    def plan(self, text, scale=None, sets=(), plugins=(), tools=None) -> Plan:
        """A scenario's text or a bundled one's name. Each further role is a twin of this host."""
        is_name = "\n" not in text
        source = Source.read(find_scenario(text)) if is_name else Source.parse(Path("s.toml"), text)
        registry = registry_with(*plugins) if plugins else builtin_plugins()
        scenario = Scenario(source, registry, scale, sets)
        facts = {role: _twin(self.facts, n) for n, role in enumerate(host_roles(scenario), 1)}
        return make_plan(scenario, Site(default=self.granted, tools=tools or {}), facts, registry)

    def preflighted(self, text, **options) -> Plan:
        """The plan as a run would have it, once each setting has been tried."""
        made = self.plan(text, **options)
        while not try_settings(made, SimpleNamespace(hosts={"hv": self.host})):
            made = self.plan(text, **options)
        return made

    def trial(self, tunings: str, **options) -> TrialSpec:
        """The preflighted trial of a small guest `vm`, with these lines under `[tune]`."""
        made = self.preflighted(f"{SMALL}[tune]\n{tunings}\n", **options)
        replace(made, obstacles=obstacles(made)).refuse_obstacles()
        return made.trials[0]

    @contextlib.contextmanager
    def tuned_for(self, trial: TrialSpec) -> Iterator[list[Proof]]:
        """Makes the trial's settings on the host, yields what they read as, and undoes them."""
        enforcer = Enforcer(SimpleNamespace(agent=lambda name: self.host.agent, guests={}))
        try:
            enforcer.apply(setting for setting in trial.settings if setting.on == "hv")
            yield enforcer.prove()
        finally:
            self.host.unwind("trial")

    def read(self, path: str) -> str:
        return (self.root / path.lstrip("/")).read_text().strip()

    def snapshot(self) -> dict[str, bytes | str]:
        """Every file's contents, every link's target, and the folders of /sys and /proc."""
        found, start = {}, len(str(self.root))
        folders = [str(self.root)]
        while folders:
            for entry in os.scandir(folders.pop()):
                path = entry.path[start:]
                if entry.is_symlink():
                    found[path] = os.readlink(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)
                    if path.startswith(("/sys/", "/proc/")):
                        found[path] = "a folder"
                elif not path.startswith(UNCOMPARED):
                    found[path] = _contents(entry.path)
        return found

    def changes(self) -> list[str]:
        """The paths that are not as they were at boot, and any journal that is still owed."""
        now = self.snapshot()
        differing = {path for path, _ in now.items() ^ self.as_booted.items()}
        return sorted(differing) + [path.name for path in self.root.glob("var/lib/*/journal-*")]


def _twin(facts: HostFacts, number: int) -> HostFacts:
    """Another machine of the same make, with addresses of its own."""
    nics = {
        name: replace(nic, addresses=[f"{a.rpartition('.')[0]}.{number}" for a in nic.addresses])
        for name, nic in facts.nics.items()
    }
    return replace(facts, machine=f"{facts.machine}-{number}", nics=nics)


def _contents(path: str) -> bytes | str:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:
        return "unreadable"
    try:
        return os.read(descriptor, 1 << 18)
    finally:
        os.close(descriptor)
