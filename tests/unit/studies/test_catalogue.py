"""A new study takes a class and one entry, as the architecture page says."""

import pytest

from tests.helpers import MINIMAL, write
from tests.simulated_runs import simulated_hosts
from vbench import campaign
from vbench.campaign.listeners import Lines
from vbench.campaign.request import Request
from vbench.campaign.running import new_campaign
from vbench.engine.schedule import ScheduledTrial
from vbench.engine.study import Conclusion, Study
from vbench.studies.catalogue import STUDIES


class LookThenMeasure(Study):
    """Two trials to explore, and one for the results."""

    def __init__(self, given):
        self.plan = given.planner(given.scenario)

    def next(self, recorded):
        done, (trial,) = len(recorded.records), self.plan.trials
        stage = "looking" if done < 2 else ""
        return ScheduledTrial(done + 1, trial, trial.windows, stage) if done < 3 else None

    def left(self, recorded):
        return 3 - len(recorded.records), 1.0

    def conclusion(self, recorded):
        return Conclusion(not self.next(recorded), notes=[f"It saw {len(recorded.records)}."])


@pytest.mark.usefixtures("own_cache")
def test_another_study_runs_resumes_and_reports(tmp_path, monkeypatch):
    monkeypatch.setitem(STUDIES, "look", LookThenMeasure)
    request = Request(str(write(tmp_path, MINIMAL)), study="look")
    with simulated_hosts(stop_after=1):
        assert new_campaign(request, tmp_path / "run", 1, print).run(Lines(None)).failure
    with simulated_hosts():
        run = campaign.resume(tmp_path / "run")
    assert run.is_whole and run.info.notes[-1] == "It saw 3." and not run.info.can_be_extended
    assert [window.iteration for window in run.record.windows] == [3]
    assert run.info.command.startswith("vbench look ")
