"""A whole run, which ends with restored hosts and a complete record, however it ends."""

import dataclasses
import logging
import math
import time
from collections.abc import Mapping

from vbench.engine.events import Listener
from vbench.engine.hosts.disk_state import DiskState
from vbench.engine.hosts.preflight import refuse_changed_hosts
from vbench.engine.hosts.provision import Provisioner
from vbench.engine.interrupts import Interrupts
from vbench.engine.schedule import RecordedWindows, ScheduledTrial
from vbench.engine.study import Study
from vbench.engine.trial import Trial, Workbench, now
from vbench.engine.window.profiling import PROFILE
from vbench.image.cache import Image
from vbench.model.errors import VbenchError
from vbench.model.results.run import RunInfo, WindowRecord
from vbench.model.results.summary import Combination
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import describe_point
from vbench.model.units import format_duration
from vbench.registry import Registry
from vbench.results.directory import RunDirectory
from vbench.results.resolved import write_trials
from vbench.testbed.backends import Backends
from vbench.testbed.own_reboot import OwnReboot
from vbench.testbed.testbed import Testbed

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        study: Study,
        testbed: Testbed,
        registry: Registry,
        directory: RunDirectory,
        info: RunInfo,
        listener: Listener,
        keep_on_failure: bool = False,
        earlier_windows: int | None = None,
    ) -> None:
        plan = study.plan
        self._study = study
        self._info = info
        self._recorded = RecordedWindows(directory.read_windows(), earlier_windows)
        self._bench = Workbench(
            testbed,
            registry,
            directory,
            listener,
            plan.facts,
            plan.flags,
            keep_on_failure,
            self._record,
            DiskState(testbed.disks, Backends(testbed, registry, listener.doing)),
        )
        self._provisioner = Provisioner(plan, testbed, registry)
        self._began = self._charged = time.monotonic()
        self._planned = 0.0

    def run(self, images: Mapping[str, Image], interrupts: Interrupts) -> BaseException | None:
        """Returns what cut the run short, if anything did, once the hosts are restored."""
        failure: BaseException | None = None
        try:
            try:
                self._save(status="running", error="", finished="")
                self._provision(images)
                self._run_trials()
                if self._info.request.get("profile"):
                    self._profile()
            finally:
                interrupts.shield()
        except (Exception, KeyboardInterrupt) as error:
            log.debug("The run was cut short.", exc_info=True)
            failure = error
        try:
            self._bench.listener.doing("restoring")
            self._bench.testbed.close()
        except VbenchError as error:
            if failure:
                self._bench.listener.say(f"Stopped: {_describe(failure)}")
            failure = error
        try:
            self._finish(failure)
        except OSError as error:
            failure = failure or error
        return failure

    def _provision(self, images: Mapping[str, Image]) -> None:
        testbed = self._bench.testbed
        if first := self._study.next(self._recorded):
            self._provisioner.require_own_boot(first.trial)  # before any disk is filled in vain
        self._provisioner.start(images)
        hosts = {role: testbed.environment(role) for role in testbed.hosts}
        refuse_changed_hosts(self._info.hosts, hosts)
        self._save(hosts=hosts)
        self._save_trials()

    def _save_trials(self) -> None:
        write_trials(self._bench.directory.path, self._study.results(), self._study.plan.facts)

    def _run_trials(self) -> None:
        self._began, self._planned = time.monotonic(), self._study.left(self._recorded)[1]
        self._report_progress()
        while step := self._study.next(self._recorded):
            if step.trial.actions:
                # An action may leave its guests changed. The study gives the other windows again.
                step = dataclasses.replace(step, windows=step.windows[:1])
            self._tell_of_leavers(step)
            self._provisioner.ready_for(step.trial)
            Trial(step, self._bench).run()
            if step.trial.cooldown and self._study.next(self._recorded):
                self._bench.listener.doing(
                    f"cooling down for {format_duration(step.trial.cooldown)}"
                )
                time.sleep(step.trial.cooldown)

    def _tell_of_leavers(self, step: ScheduledTrial) -> None:
        def name_of(one: Combination) -> str:
            return f"{one.variant} {describe_point(one.params)}".strip()

        gone = set(map(name_of, self._recorded.settled.get(self._recorded.latest, ())))
        for name in map(name_of, step.settled):
            if name not in gone:
                self._bench.listener.say(f"{name} leaves the run, as its comparisons are settled.")

    def _profile(self) -> None:
        """Each variant's first window once more. None of it goes into the record of windows."""
        windows: list[WindowRecord] = []
        bench = dataclasses.replace(self._bench, record=windows.append)
        firsts: dict[str, TrialSpec] = {}
        for trial in self._study.results():
            firsts.setdefault(trial.variant, trial.without_actions())
        for variant, trial in firsts.items():
            # Noted at once, as the run may stop for a reboot and must not try again for ever.
            lack = f"{variant} has no profile: "
            has_failed = any(note.startswith(lack) for note in self._info.notes)
            if trial.guests and not has_failed and not bench.directory.has_profile(variant):
                self._provisioner.ready_for(trial)
                windows.clear()
                Trial(ScheduledTrial(0, trial, trial.windows[:1], PROFILE), bench).run()
                notes = [lack + window.reason for window in windows if not window.valid]
                self._save(notes=[*self._info.notes, *notes])

    def _record(self, record: WindowRecord) -> None:
        before, self._charged = self._charged, time.monotonic()
        record = dataclasses.replace(record, seconds=self._charged - before)
        self._bench.directory.append(record)
        self._recorded.add(record)
        if not set(record.flags) <= set(self._info.flags):
            self._save(flags=list(dict.fromkeys([*self._info.flags, *record.flags])))
        self._report_progress()
        self._bench.listener.recorded(record)

    def _report_progress(self) -> None:
        windows, seconds = self._study.left(self._recorded)
        # The plan's estimate, corrected by how it has fared. A minute of trust damps the start.
        pace = (time.monotonic() - self._began + 60) / (max(0.0, self._planned - seconds) + 60)
        done = len(self._recorded.records)
        spent = sum(record.seconds for record in self._recorded.records)
        left = min(seconds * pace, max(0.0, (self._study.budget or math.inf) - spent))
        self._bench.listener.progress(done, done + windows, left)

    def _finish(self, failure: BaseException | None) -> None:
        conclusion = self._study.conclusion(self._recorded)
        if failure:
            is_a_pause = isinstance(failure, KeyboardInterrupt | OwnReboot)
            status = "interrupted" if is_a_pause else "failed"
        else:
            status = "done" if conclusion.is_complete else "incomplete"
        is_partial = conclusion.is_short or not conclusion.is_complete
        # A window can raise a flag of its own. One that an extension has outgrown is dropped.
        of_windows = (flag for record in self._recorded.records for flag in record.flags)
        raised = (flag for flag in of_windows if flag != "shortened")
        flags = list(dict.fromkeys([*self._study.plan.flags, *raised]))
        if is_partial and "partial" not in flags:
            flags.append("partial")
        self._save(
            **conclusion.info,
            status=status,
            error=_describe(failure) if failure else "",
            flags=flags,
            notes=list(dict.fromkeys([*self._info.notes, *conclusion.notes])),
            finished=now(),
        )
        self._save_trials()

    def _save(self, **changes: object) -> None:
        self._info = dataclasses.replace(self._info, **changes)  # type: ignore[arg-type]
        self._bench.directory.write_info(self._info)


def _describe(failure: BaseException) -> str:
    return "interrupted" if isinstance(failure, KeyboardInterrupt) else str(failure)
