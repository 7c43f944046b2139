"""What `vbench doctor` looks at, and how it tells it."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence

from vbench import process
from vbench.campaign.request import Request
from vbench.cli.plugins import load_plugins
from vbench.cli.views import terminal
from vbench.engine.interrupts import Interrupts
from vbench.image import mkosi, user_namespaces
from vbench.image.cache import ImageCache
from vbench.image.recipe import Recipe
from vbench.model.errors import VbenchError
from vbench.model.plugins.check import Check, Finding
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.settings.operations import Exists
from vbench.model.text_layout import paragraph, text_table
from vbench.plan.planner import machines_for, make_plan
from vbench.registry import Registry
from vbench.scenario.loader import FULL, Scenario, bundled_scenarios
from vbench.scenario.source import Source
from vbench.testbed.facts.core_latency import core_latency
from vbench.testbed.facts.filesystems import filesystem_of
from vbench.testbed.host import Host
from vbench.testbed.testbed import Testbed
from vbench.testbed.workspace import SCRATCH


def examine(request: Request, latency: bool, brief: bool) -> int:
    """Returns 1 if something is missing that every run needs."""
    registry = load_plugins(request.plugins)
    show = _show_briefly if brief else _show
    findings = show("This machine, as the controller", list(_controller()))
    with (
        Interrupts().installed(),
        request.open_site(registry, None, terminal.say) as (site, _),
        Testbed(site, list(site.hosts) or ["hv"], terminal.say) as testbed,
    ):
        for role, host in testbed.hosts.items():
            if host.scratch:
                title = f"Running guest {role} ({host.about['hostname']})"
                findings += show(title, list(_guest_findings(host, host.scratch)))
                continue
            checks = registry.all(Check).values()
            found = [finding for check in checks for finding in check.examine(host)]
            found += [*_site_findings(host, registry), *_storage_findings(host, registry)]
            findings += show(f"Host {role} ({host.about['hostname']})", found)
        if not brief:
            rows = _scenarios(request, testbed, registry)
            print(f"Scenarios\n{text_table(rows, indent='  ')}\n")
        if latency and not brief:
            try:
                _latencies(testbed)
            except VbenchError as error:
                print(f"Core-to-core latency was not measured: {error.message}")
    return int(any(finding.level == "missing" for finding in findings))


def _show(title: str, findings: list[Finding]) -> list[Finding]:
    rows = []
    for finding in findings:
        rows.append([finding.level, finding.topic, finding.text])
        rows += [["", "", finding.advice]] if finding.advice else []
    print(f"{title}\n{text_table(rows, indent='  ')}\n", flush=True)
    return findings


def _show_briefly(title: str, findings: list[Finding]) -> list[Finding]:
    topics = dict.fromkeys(one.topic for one in findings if one.level == "ok")
    lines = [f"ok: {', '.join(topics)}"] if topics else []
    for one in (one for one in findings if one.level != "ok"):
        lines.append(f"{one.level}: {one.topic}: {one.text}. {one.advice}")
    print("\n".join([title, *(paragraph(line, "  ") for line in lines)]), flush=True)
    return findings


def _controller() -> Iterator[Finding]:
    try:
        yield Finding("ok", "mkosi", mkosi.availability())
    except VbenchError as error:
        yield Finding("missing", "mkosi", error.message, error.hint)
    for program, package, purpose in (
        ("mke2fs", "e2fsprogs", "building images"),
        ("ssh", "openssh-client", "--site and --lab"),
    ):
        if path := shutil.which(program, path=process.search_path()):
            yield Finding("ok", program, path)
        else:
            advice = f"apt-get install {package}"
            yield Finding(
                "missing" if program == "mke2fs" else "warn",
                program,
                f"needed for {purpose}",
                advice,
            )
    try:
        user_namespaces.require()
    except VbenchError as error:
        yield Finding("missing", "user namespaces", "needed for building images", error.hint)


def _guest_findings(guest: Host, scratch: str) -> Iterator[Finding]:
    if not guest.facts.privileged:
        advice = "Log in as root, or set `sudo = true` in the site."
        yield Finding("missing", "root", "needed to mount vbench's tools", advice)
    folders = (disk.dir for disk in guest.granted.disks.values() if disk.dir)
    for folder in dict.fromkeys((scratch, *folders)):
        if guest.holds(Exists.path(folder)):
            yield Finding("ok", "directory", f"{folder} ({filesystem_of(guest, folder).name})")
        else:
            yield Finding("missing", "directory", f"there is no {folder}", "Make it.")


def _site_findings(host: Host, registry: Registry) -> Iterator[Finding]:
    facts = host.facts
    for name, nics in host.granted.nics.items():
        for nic in nics:
            topic = f"nics.{name}"
            if nic not in (facts.nics or {}):
                yield Finding("missing", topic, f"there is no {nic}", "Check the name in the site.")
            elif set(facts.ports([nic])) & set(facts.control_nics):
                text = f"{nic} carries the control connection, so its coalescing can't be changed"
                yield Finding("warn", topic, text, "Reach the host by another interface.")
    yield from _scratch_findings(host, registry)
    if containers := host.about.get("containers"):
        advice = "They share the host's CPUs and settings. Stop them for a quiet measurement."
        yield Finding("warn", "containers", ", ".join(containers), advice)


def _storage_findings(host: Host, registry: Registry) -> Iterator[Finding]:
    for name, disk in host.granted.disks.items():
        if storage := disk.storage(registry):
            plugin, params = storage
            try:
                plugin.check(params, [], host.facts)
            except VbenchError as error:
                yield Finding("missing", f"disks.{name}", error.message, error.hint)


def _scratch_findings(host: Host, registry: Registry) -> Iterator[Finding]:
    required = [plugin.storage(host.facts) for plugin in registry.all(Hypervisor).values()]
    named = [disk.dir for disk in host.granted.disks.values() if disk.dir]
    for folder in dict.fromkeys([SCRATCH, *filter(None, required), *named]):
        if why := filesystem_of(host, folder).in_memory:
            text = f"test disks in {folder} would be read from RAM, since {why}"
            advice = "Unless ~/.cache is on storage, name some with a site's `dir` or `path`."
            yield Finding("warn", "scratch", text, advice)


def _scenarios(request: Request, testbed: Testbed, registry: Registry) -> Iterator[Sequence[str]]:
    for name, path in bundled_scenarios().items():
        source = Source.read(path)
        standard = [name for name in source.data.get("scales", ()) if name == "standard"]
        for scale in dict.fromkeys((source.data.get("default_scale", FULL), *standard, FULL)):
            try:
                scenario = Scenario(source, registry, scale)
                if testbed.site.hosts:
                    machines_for(scenario, testbed.site)
                    plan = make_plan(scenario, testbed.site, testbed.facts, registry)
                else:
                    plan = request.dry_plan(scenario, terminal.say)
                plan.refuse_obstacles()
            except VbenchError as error:
                cause = error.message.partition("\n")[0].replace(f"{path.parent}/", "")
                yield [name, scale, f"refused: {cause}"]
                continue
            skipped = [variant.name for variant in plan.variants if variant.skipped]
            yield [name, scale, "runs" + (f", without {', '.join(skipped)}" if skipped else "")]


def _latencies(testbed: Testbed) -> None:
    testbed.reserve("vbench doctor")
    with contextlib.ExitStack() as stack:
        cache = stack.enter_context(ImageCache())
        for role, host in testbed.hosts.items():
            if host.scratch:
                continue
            recipe = Recipe("guest", architecture=host.facts.architecture)
            cpus, times = core_latency(host, cache.obtain(recipe.name, recipe, terminal.say))
            rows = [["CPU", *map(str, cpus[:-1])]]
            for row in cpus[1:]:
                cells = (times.get((row, column)) for column in cpus[:-1])
                rows.append(
                    [
                        str(row),
                        *("" if t is None else f"{t:.0f}" if t > 0 else "busy" for t in cells),
                    ]
                )
            emulated = " (emulated)" if testbed.site.emulated else ""
            print(f"Core-to-core latency on {role}{emulated}, one way, in ns")
            print(text_table(rows, right=range(len(cpus)), indent="  ") + "\n")
