"""Runs a campaign at the terminal, and turns its outcome into text and an exit status."""

from pathlib import Path

from vbench.campaign.reproducing import reproducing_campaign
from vbench.campaign.running import Campaign, new_campaign, resumed_campaign
from vbench.campaign.stored_run import StoredRun
from vbench.cli import background, options
from vbench.cli.run_options import RunOptions
from vbench.cli.views import terminal
from vbench.cli.views.advice import extension_advice
from vbench.cli.views.progress import ProgressLine
from vbench.model.plugins.report import Report
from vbench.model.units import counted
from vbench.results.directory import RunDirectory, default_destination
from vbench.testbed.own_reboot import OwnReboot


def start(study: str, given: RunOptions) -> int:
    campaign = new_campaign(given.request(study), given.out, given.seed, terminal.say)
    return _begin(campaign, given)


def reproduce(source: Path, given: RunOptions) -> int:
    request = given.request()
    with reproducing_campaign(source, request, given.out, given.seed, terminal.say) as campaign:
        return _begin(campaign, given)


def _begin(campaign: Campaign, given: RunOptions) -> int:
    if given.detach:
        campaign.out = given.out or default_destination(campaign.scenario.name)
        campaign.check(terminal.say)
        background.leave(campaign.out)
    return _carry_out(campaign, given.keep_on_failure)


def resume(path: Path, iterations: int | None, given: RunOptions) -> int:
    campaign = resumed_campaign(path, iterations, given.request(), terminal.say)
    if campaign is None:
        return _status(StoredRun(path, RunDirectory(path).read()))
    if given.detach:
        background.leave(path)
    return _carry_out(campaign, given.keep_on_failure)


def _carry_out(campaign: Campaign, keep_on_failure: bool) -> int:
    progress = ProgressLine()
    try:
        outcome = campaign.run(progress, keep_on_failure)
    finally:
        progress.clear()
    if isinstance(outcome.failure, OwnReboot):
        terminal.say(outcome.failure.message)
        return outcome.failure.exit_status
    stored = outcome.stored
    if stored:
        if stored.record.windows or stored.info.search:
            reports = campaign.scenario.registry.all(Report).values()
            terminal.show(one.closing_text(stored.record, stored.summary) for one in reports)
        kept = "Results are"
        if outcome.failure:
            # With those of a search that are no part of its results.
            count = len(RunDirectory(outcome.path).read_windows())
            kept = f"{counted(count, 'finished window')} {'is' if count == 1 else 'are'} kept"
        terminal.say(f"\n{kept} in {outcome.path}; open report.html")
    if outcome.failure:
        terminal.say(f"`vbench resume {outcome.path}` runs what is missing.")
        raise outcome.failure
    assert stored
    if advice := extension_advice(stored.record, stored.summary, outcome.path):
        terminal.say(advice)
    if stored.info.status == "incomplete":
        terminal.say("Windows that never gave a figure were not tried in every iteration.")
    if stored.record.lost_windows() and stored.info.can_be_extended:
        terminal.say(f"`vbench resume {outcome.path}` measures the failed windows again.")
    return _status(stored) or (options.INTERRUPTED if outcome.was_interrupted else 0)


def _status(stored: StoredRun) -> int:
    # A shard's few iterations decide nothing. The merged report does.
    if stored.summary.failed_gates and not stored.info.shard:
        return options.GATE_FAILED
    return 0 if stored.is_whole else 1
