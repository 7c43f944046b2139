"""Takes a request through planning and running to its report and exit status."""

import secrets
from pathlib import Path

from vbench.analysis.summary import summarise
from vbench.cli.closing import closing_text
from vbench.cli.progress import Progress
from vbench.cli.request import Request, load_plugins
from vbench.engine.interrupts import Interrupts
from vbench.engine.runner import Runner, describe_run
from vbench.image.cache import ImageCache
from vbench.model.plugins import Report
from vbench.model.run import FLAGS
from vbench.model.units import format_duration
from vbench.plan.planner import Plan, host_roles, make_plan
from vbench.registry import Registry
from vbench.results import derived
from vbench.results.directory import RunDirectory, check_destination
from vbench.scenario.loader import FULL
from vbench.testbed.testbed import Testbed


def start(request: Request, out: Path | None, seed: int | None) -> int:
    scenario, site = request.load_scenario(), request.load_site()
    registry, progress = load_plugins(request.plugins), Progress()
    check_destination(out)
    seed = next(
        s for s in (seed, scenario.header.run.seed, secrets.randbelow(10**6)) if s is not None
    )
    with (
        Interrupts().installed() as interrupts,
        ImageCache() as cache,
        Testbed(site, host_roles(scenario), progress.say) as testbed,
    ):
        plan = make_plan(scenario, site, testbed.facts, registry, request.only)
        plan.refuse_obstacles()
        for leftover in testbed.reserve(scenario.name):
            progress.say(f"Undid what an earlier run had left on {leftover}")
        _announce(plan, progress)
        images = {name: cache.obtain(name, r, progress.say) for name, r in plan.images.items()}
        directory = RunDirectory.create(out, scenario.name)
        info = describe_run(plan, seed, request.command(scenario.scale, seed), images)
        failure = Runner(plan, testbed, registry, directory, info, progress).run(images, interrupts)
        progress.clear()
        status = _conclude(directory, registry, progress, failure)
        return 130 if interrupts.received and not status else status


def _announce(plan: Plan, progress: Progress) -> None:
    scenario = plan.scenario
    running = sum(not variant.skipped for variant in plan.variants)
    windows = plan.iterations * sum(len(trial.windows) for trial in plan.trials)
    progress.say(
        f"{scenario.header.title or scenario.name}, scale {scenario.scale}: {running} variants,"
        f" {windows} windows, about {format_duration(plan.seconds)}"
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
        raise failure
    if run.info.status == "incomplete":
        progress.say("Windows that never gave a figure were not tried in every iteration.")
    return int(run.info.status != "done" or not all(window.valid for window in run.windows))
