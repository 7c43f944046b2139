"""Takes a request through planning and running to its reports."""

import contextlib
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vbench import debug_log
from vbench.campaign.description import describe_run
from vbench.campaign.listeners import Recorder
from vbench.campaign.own_reboots import check_own_reboots
from vbench.campaign.request import Request
from vbench.campaign.resumed import inputs, stored_request
from vbench.campaign.resumed.as_begun import RunAsBegun
from vbench.campaign.resumed.extension import extended
from vbench.campaign.resumed.images import images_for
from vbench.campaign.stored_run import StoredRun
from vbench.engine.events import Listener
from vbench.engine.hosts.preflight import refuse_changed_hosts, try_settings
from vbench.engine.interrupts import Interrupts
from vbench.engine.runner import Runner
from vbench.engine.study import Study
from vbench.engine.window import profiling
from vbench.image.cache import Image, ImageCache
from vbench.model.errors import InputError, Unavailable
from vbench.model.facts import HostFacts
from vbench.model.results.run import FLAGS, Run, RunInfo
from vbench.plan.planner import Plan, machines_for, make_plan
from vbench.registry import Registry
from vbench.results import derived
from vbench.results.copies import Copies
from vbench.results.directory import DEBUG_LOG, INFO, RunDirectory, check_destination
from vbench.results.progress import refuse_if_running
from vbench.results.reading import read_directory
from vbench.results.stored import damaged
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.studies.catalogue import STUDIES, StudyInputs
from vbench.testbed.own_reboot import Handover, OwnReboot, hand_over, handover_for
from vbench.testbed.testbed import Testbed


@dataclass(frozen=True)
class RunOutcome:
    path: Path
    # None if the run has stopped for a reboot, or has failed and what it left can't be read.
    stored: StoredRun | None
    # What cut the run short. The hosts are restored, unless this says that they aren't.
    failure: BaseException | None
    # Whether a signal arrived, even one that came too late to cut anything short.
    was_interrupted: bool


def new_campaign(
    request: Request, out: Path | None, seed: int | None, say: Callable[[str], None]
) -> "Campaign":
    check_destination(out)
    scenario = request.load_scenario(Registry.load(request.plugins, say))
    request.check_shard(scenario, seed)
    seeds = (seed, scenario.header.run.seed, secrets.randbelow(10**6))
    return Campaign(request, scenario, next(one for one in seeds if one is not None), out)


def resumed_campaign(
    path: Path, iterations: int | None, given: Request, say: Callable[[str], None]
) -> "Campaign | None":
    """None if the run is complete, and has no failed window to measure again.

    `given` has the site, the plugins, the grants and the paths that the user names now.
    """
    directory = RunDirectory(path)
    # Reading all of it refuses a damaged record before a window is added to it.
    lost = directory.read().lost_windows()
    info = directory.read_info()
    if info.status == "done" and iterations is None and not (lost and info.can_be_extended):
        more = " To add iterations, give --iterations." if info.can_be_extended else ""
        say(f"{path} is complete, so there is nothing to resume.{more}")
        return None
    if "scenario" not in info.request:
        hint = "Resume each shard, and merge them again. To check a packed run, reproduce it."
        raise InputError(f"{path} is a merger of shards, or was packed", hint)
    if info.seed is None:
        raise damaged(path / INFO, ("seed",), "it is null, and the run's order depends on it")
    refuse_if_running(path)
    seed, windows = info.seed, directory.read_windows()
    if info.study not in STUDIES:
        raise damaged(path / INFO, ("request", "study"), f"there is no study `{info.study}`")
    request = stored_request.request_for(directory, info, given)
    say(f"Resuming `{request.command(info.scale, seed)}`")
    registry = Registry.load(request.plugins, say)
    scenario = stored_request.scenario_of(directory, info, request, registry, say)
    as_begun = RunAsBegun.of(directory, info, windows)
    if iterations is not None:
        info = extended(info, windows, iterations)
    return Campaign(request, scenario, seed, path, info, as_begun)


@dataclass
class Campaign:
    request: Request
    scenario: Scenario
    seed: int
    # The run's directory. None: a new one in results/.
    out: Path | None
    # The record so far of a run that is being resumed.
    earlier: RunInfo | None = None
    as_begun: RunAsBegun | None = None
    # The run that it reproduces.
    original: Run | None = None

    def check(self, say: Callable[[str], None]) -> None:
        """Refuses what can be refused without taking the hosts."""
        plan = self.request.dry_plan(self.scenario, say, planner=lambda *at: self._study(*at).plan)
        plan.refuse_obstacles()

    def run(self, listener: Listener, keep_on_failure: bool = False) -> RunOutcome:
        request, scenario, events = self.request, self.scenario, Recorder(listener)
        registry = scenario.registry
        if request.lab:
            self.check(events.say)
        with (
            debug_log.recording() as log,
            Interrupts().installed() as interrupts,
            ImageCache() as cache,
            request.open_site(registry, scenario, events.say) as (site, lab),
            Testbed(site, machines_for(scenario, site), events.say) as testbed,
            contextlib.closing(events),
        ):
            testbed.owner = lab.owner if lab else None
            handover = handover_for(self.out) if self.earlier else None
            study = self._settle(testbed, handover)
            plan = study.plan
            check_own_reboots(plan, testbed, request, self.out)
            if request.profile:
                profiling.check_hosts(plan.trials, testbed)
            if not handover:
                _announce(study, events)
            if self.earlier and self.out:
                images, notes = images_for(self.earlier, plan, cache, events.say)
                notes += inputs.changed_plugins(self.earlier, registry)
                info = replace(self.earlier, notes=[*self.earlier.notes, *notes])
                directory = RunDirectory(self.out)
            else:
                copies = Copies(plan.files.found, plan.files.private)
                images = {n: cache.obtain(n, one, events.say) for n, one in plan.images.items()}
                info = replace(self._describe(plan, site, images), files=copies.records)
                directory = RunDirectory.create(self.out, scenario.name)
                copies.write(directory.folder)
                if self.original:
                    directory.write_original(self.original)
                directory.begin(info, scenario.source.text)
            events.folder = directory.path
            log.write_into(directory.folder.open_to_add(DEBUG_LOG))
            earlier = handover.earlier_windows if handover else len(directory.read_windows())
            runner = Runner(
                study, testbed, registry, directory, info, events, keep_on_failure, earlier
            )
            failure = runner.run(images, interrupts)
            if isinstance(failure, OwnReboot):
                if interrupts.received:
                    return RunOutcome(directory.path, None, KeyboardInterrupt(), True)
                place = directory.path.resolve()
                hand_over(Handover(place, failure.arguments, failure.surveys, earlier))
                return RunOutcome(directory.path, None, failure, False)
            stored = None
            try:
                stored = _write_reports(directory, registry, events.say)
            except Exception:
                if not failure:
                    raise
            return RunOutcome(directory.path, stored, failure, interrupts.received)

    def _describe(self, plan: Plan, site: Site, images: Mapping[str, Image]) -> RunInfo:
        command = self.request.command(self.scenario.scale, self.seed)
        machines = [host.ssh for host in site.hosts.values() if host.ssh]
        asked = replace(self.request, machines=machines).stored()
        info = describe_run(plan, self.seed, command, asked, images, site)
        if self.original and not self.scenario.source.text:
            # Only the original knows what its file had before the scale was applied.
            written = self.original.info
            info = replace(info, full_variants=written.full_variants, full_axes=written.full_axes)
        return info

    def _study(self, site: Site, facts: Mapping[str, HostFacts]) -> Study:
        def planner(scenario: Scenario, **options: Any) -> Plan:
            plan = make_plan(scenario, site, facts, scenario.registry, **options)
            return self.as_begun.applied_to(plan) if self.as_begun else plan

        request = self.request
        given = StudyInputs(self.scenario, planner, self.seed, request.only, request.shard)
        if self.earlier:
            given = replace(given, extended_to=self.earlier.extended_to, looks=self.earlier.looks)
        return STUDIES[request.study](given)

    def _settle(self, testbed: Testbed, handover: Handover | None) -> Study:
        """Takes the hosts, and plans until the plan holds on them as they really are."""
        if handover:
            testbed.take_over(handover.surveys)
        # What an earlier run left behind may be the very obstacle, unless the plan is at fault.
        study = None
        with contextlib.suppress(Unavailable):
            study = self._study(testbed.site, testbed.facts)
        if study and any(obstacle.spoils_plan for obstacle in study.plan.obstacles):
            study.plan.refuse_obstacles()
        if undone := testbed.reserve(self.scenario.name):
            testbed.say(f"Undid what an earlier run had left: {', '.join(undone)}")
        if undone or study is None:
            study = self._study(testbed.site, testbed.facts)
        if self.earlier:
            now = {role: facts.environment for role, facts in testbed.facts.items()}
            refuse_changed_hosts(self.earlier.hosts, now)
        study.plan.refuse_obstacles()
        while not handover and not try_settings(study.plan, testbed):
            study = self._study(testbed.site, testbed.facts)
            study.plan.refuse_obstacles()
        if self.earlier and self.as_begun:
            inputs.refuse_changed_inputs(self.earlier, self.as_begun.inputs, study.plan)
            inputs.refuse_changed_parameters(self.earlier, study.plan)
        return study


def _announce(study: Study, listener: Listener) -> None:
    plan, scenario = study.plan, study.plan.scenario
    title = scenario.header.title or scenario.name
    listener.say(f"{title}, scale {scenario.scale}: {study.extent()}")
    if "emulated" in plan.flags:
        listener.say(f"EMULATED: {FLAGS['emulated']}")
    for variant in plan.variants:
        if variant.skipped:
            listener.say(f"Skipping {variant.name}: {variant.skipped}")
    if forecast := plan.forecast_claims():
        tested = sum(not lacks for lacks in forecast.values())
        why = "; `vbench plan` says what the others lack" if tested < len(forecast) else ""
        listener.say(f"It tests {tested} of {len(forecast)} claims{why}")


def _write_reports(
    directory: RunDirectory, registry: Registry, say: Callable[[str], None]
) -> StoredRun:
    stored = StoredRun(directory.path, read_directory(directory.path))
    derived.update_reports(directory, stored.record, stored.summary, registry, say)
    return stored
