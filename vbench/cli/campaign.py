"""Takes a request through planning and running to its report and exit status."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path

from vbench.analysis.summary import summarise
from vbench.cli import options, terminal
from vbench.cli.closing import closing_text
from vbench.cli.progress import Progress
from vbench.cli.request import Request, load_plugins
from vbench.engine import continuity
from vbench.engine.interrupts import Interrupts
from vbench.engine.rehearsal import rehearse
from vbench.engine.runner import Runner, describe_run
from vbench.image.cache import Image, ImageCache
from vbench.model.plugins import Report
from vbench.model.run import FLAGS, RunInfo
from vbench.model.units import format_duration
from vbench.plan.planner import Plan, host_roles, make_plan
from vbench.registry import Registry
from vbench.results import derived
from vbench.results.directory import RunDirectory, check_destination
from vbench.scenario.loader import FULL, Scenario
from vbench.testbed.testbed import Testbed

Begin = Callable[[Plan, Mapping[str, Image]], tuple[RunDirectory, RunInfo]]


def start(request: Request, out: Path | None, seed: int | None, keep: bool) -> int:
    check_destination(out)

    def begin(plan: Plan, images: Mapping[str, Image]) -> tuple[RunDirectory, RunInfo]:
        scenario = plan.scenario
        seeds = (seed, scenario.header.run.seed, secrets.randbelow(10**6))
        chosen = next(one for one in seeds if one is not None)
        command = request.command(scenario.scale, chosen)
        info = describe_run(plan, chosen, command, request.stored(), images)
        return RunDirectory.create(out, scenario.name), info

    return _conduct(request, begin, keep, None)


def resume(path: Path, keep: bool) -> int:
    directory = RunDirectory(path)
    info = directory.read_info()
    if info.status == "done":
        terminal.say(f"{path} is complete, so there is nothing to resume.")
        return int(not all(window.valid for window in directory.read_windows()))
    terminal.say(f"Resuming `{info.command}`")
    return _conduct(Request.from_stored(info.request), lambda *_: (directory, info), keep, info)


def _conduct(request: Request, begin: Begin, keep: bool, earlier: RunInfo | None) -> int:
    registry, progress = load_plugins(request.plugins), Progress()
    scenario = request.load_scenario(registry)
    if request.lab:
        request.dry_plan(scenario, registry).refuse_obstacles()
    with (
        Interrupts().installed() as interrupts,
        ImageCache() as cache,
        request.open_site(scenario, progress.say) as (site, lab),
        Testbed(site, site.roles_for(host_roles(scenario)), progress.say) as testbed,
    ):
        testbed.owner = lab.owner if lab else None
        plan = _settle(request, scenario, registry, testbed, earlier)
        _announce(plan, progress)
        images = {name: cache.obtain(name, r, progress.say) for name, r in plan.images.items()}
        directory, info = begin(plan, images)
        runner = Runner(plan, testbed, registry, directory, info, progress, keep)
        failure = runner.run(images, interrupts)
        progress.clear()
        status = _conclude(directory, registry, progress, failure)
        return 130 if interrupts.received and not status else status


def _settle(
    request: Request,
    scenario: Scenario,
    registry: Registry,
    testbed: Testbed,
    earlier: RunInfo | None,
) -> Plan:
    """Takes the hosts, and plans until the plan holds on them as they really are."""

    def replan() -> Plan:
        return make_plan(scenario, testbed.site, testbed.facts, registry, request.only)

    plan = replan()
    # What an earlier run left behind may be the very obstacle, unless the plan itself is at fault.
    if any(obstacle.spoils_plan for obstacle in plan.obstacles):
        plan.refuse_obstacles()
    if undone := testbed.reserve(scenario.name):
        testbed.say(f"Undid what an earlier run had left: {', '.join(undone)}")
        plan = replan()
    if earlier:
        now = {role: facts.environment for role, facts in testbed.facts.items()}
        continuity.refuse_changed_hosts(earlier.hosts, now)
    plan.refuse_obstacles()
    while not rehearse(plan, testbed):
        plan = replan()
        plan.refuse_obstacles()
    if earlier:
        continuity.refuse_changed_inputs(earlier.inputs, continuity.inputs_of(plan))
    return plan


def _announce(plan: Plan, progress: Progress) -> None:
    scenario = plan.scenario
    running = sum(not variant.skipped for variant in plan.variants)
    windows = plan.iterations * sum(len(trial.windows) for trial in plan.trials)
    most = "up to " * scenario.header.run.iterations.adaptive
    progress.say(
        f"{scenario.header.title or scenario.name}, scale {scenario.scale}:"
        f" {running} variant{'s' * (running > 1)}, {most}{windows} windows,"
        f" about {format_duration(plan.seconds)}"
    )
    if scenario.scale != FULL and plan.full_seconds:
        progress.say(f"--scale full would take about {format_duration(plan.full_seconds)}")
    if "emulated" in plan.flags:
        progress.say(f"EMULATED: {FLAGS['emulated']}")
    for variant in plan.variants:
        if variant.skipped:
            progress.say(f"Skipping {variant.name}: {variant.skipped}")


def _conclude(
    directory: RunDirectory, registry: Registry, progress: Progress, failure: BaseException | None
) -> int:
    try:
        run = directory.read()
        summary = summarise(run)
        derived.write_samples(run, directory.path)
        reports = [report for report in registry.all(Report).values() if report.default]
        derived.write_reports(run, summary, reports, directory.path)
        if run.windows:
            print(closing_text(run, summary), flush=True)
        kept = f"{len(run.windows)} finished windows are kept" if failure else "Results are"
        progress.say(f"\n{kept} in {directory.path}; open report.html")
    except Exception:
        if not failure:
            raise
    if failure:
        progress.say(f"`vbench resume {directory.path}` runs what is missing.")
        raise failure
    if run.info.status == "incomplete":
        progress.say("Windows that never gave a figure were not tried in every iteration.")
    if summary.failed_gates:
        return options.GATE_FAILED
    return int(run.info.status != "done" or not all(window.valid for window in run.windows))
