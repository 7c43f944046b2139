"""One CSV of all nights, for vbench history."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.helpers import FIXTURES, vbench, write
from vbench.analysis.across_runs.history import digest, history_of
from vbench.analysis.across_runs.history_gate import history_gate
from vbench.api import InputError
from vbench_plugins.importers.csv import Csv, limits

ROWS, SAMPLES = (FIXTURES / f"samples/nights-{name}.csv" for name in ("rows", "samples"))
# A step of -20% on the ninth night, which is 2026-03-14.
LEVELS = [1000, 1010, 995, 1004, 990, 1008, 997, 1002, 800, 806, 795, 803, 798]
NIGHTS = [
    (datetime(2026, 3, 6, 2, tzinfo=UTC) + timedelta(days=n), level)
    for n, level in enumerate(LEVELS)
]


@pytest.fixture
def history(tmp_path):
    def read(header, rows):
        path = write(tmp_path, "\n".join([header, *rows]) + "\n", "nights.csv")
        return history_of([digest(*pair) for pair in Csv().read_history(path).items()])

    return read


def steps(found):
    return [(one.run, one.name, round(one.change, 2)) for one in found.changes]


STEP = [("2026-03-14", "imported iops", -0.2)]


@pytest.mark.parametrize(
    ("path", "night", "change"), [(SAMPLES, "2026-03-11", -0.116), (ROWS, "2026-04-10", -0.153)]
)
def test_each_date_is_a_run(path, night, change):
    found = json.loads(vbench("history", path, "--json").stdout)
    (step,) = found["changes"]
    assert (len(found["runs"]), step["run"], round(step["change"], 3)) == (16, night, change)
    assert step["environment"] == ([["commit", "a399f82", "fc6bf1e"]] if path == ROWS else [])


def test_the_gate_the_files_and_redaction(tmp_path):
    lines = ROWS.read_text().replace("commit", "host").replace("fc6bf1e", "tamarind").splitlines()
    path = write(tmp_path, "\n".join(lines[:12]), "acme.csv")
    for name, options in (("own", []), ("public", ["--redact"])):
        out = tmp_path / name
        done = vbench("history", path, "--fail-over", "5%", "--out", out, *options, status=3)
        text = done.stdout + "".join(file.read_text() for file in out.iterdir())
        assert ("tamarind" in text) == (name == "own") and "acme" not in text
        assert 'failures="1"' in (out / "junit.xml").read_text()
        # What it exports for Otava is such a CSV too.
        again = Csv().read_history(out / "otava.csv")
        assert [run.samples[0].value for run in again.values()][8:] == [18587, 15603, 15830]
    vbench("history", write(tmp_path, "\n".join(lines[:10]), "steady.csv"), "--fail-over", "5%")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y.%m.%d %H:%M:%S +0100",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y%m%d",
        "%d/%m/%Y",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%a %b %d %H:%M:%S CET %Y",
        "seconds",
        "serial",
    ],
)
def test_dates_however_they_are_spelled_and_ordered(history, spelling):
    def cell(moment):
        special = {"seconds": int(moment.timestamp()), "serial": moment.toordinal() - 693594}
        return special.get(spelling) or moment.strftime(spelling)

    assert steps(history("Date,iops", [f"{cell(t)},{x}" for t, x in reversed(NIGHTS)])) == STEP


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["01/03/2026", "02/03/2026"], ":2: 01/03/2026 could begin with the day or with the month"),
        (["13/03/2026", "03/14/2026"], ":3: date is `03/14/2026`, which is no date"),
        (["2026-02-28", "2026-02-30"], ":3: date is `2026-02-30`"),
        (["2026-02-28", "", "2026-03-02"], ":3: date is ``"),
        (["11 March", "12 March"], ":2: date is `11 March`"),
    ],
)
def test_a_date_that_is_unclear_is_refused(history, cells, words):
    with pytest.raises(InputError, match=words):
        history("date,iops", [f"{cell},5" for cell in cells])


def test_numbers_that_describe_a_run_are_no_metrics(history):
    rows = [f"{t:%F},{70 + t.day},{6.1 if x > 900 else 6.12},{x}" for t, x in NIGHTS]
    found = history("date,build,kernel,iops", rows)
    assert steps(found) == STEP and len(found.trends) == 1
    assert found.changes[0].environment == [["build", "83", "84"], ["kernel", "6.1", "6.12"]]


@pytest.mark.parametrize("minutes", [0, 20])
def test_tests_that_take_turns_are_followed_apart(history, minutes):
    rows = []
    for t, x in NIGHTS:
        rows += [f"{t},read,{x}", f"{t + timedelta(minutes=minutes)},write,{50 + t.day % 2}"]
    found = history("time,test,iops", rows)
    assert len(found.runs) == 13
    assert steps(found) == [("2026-03-14", "imported iops test=read", -0.2)]


def test_iterations_with_times_of_their_own_stay_one_run(history):
    rows = [f"{t:%F},02:{n}0,a,{n},{x + n}" for t, x in NIGHTS for n in (1, 2, 3)]
    found = history("date,time,variant,iteration,iops", rows)
    assert len(found.runs) == 13 and steps(found) == [("2026-03-14", "a iops", -0.2)]


def test_two_rows_of_a_day_are_two_runs_only_if_their_builds_differ(history):
    rows = ["2026-03-01,a,100", "2026-03-01,a,121", "2026-03-02,b,90", "2026-03-02,c,80"]
    found = history("date,commit,iops", rows)
    assert [run.name for run in found.runs] == ["2026-03-01", "2026-03-02", "2026-03-02 #2"]
    assert found.trends[0].values == pytest.approx({0: 110, 1: 90, 2: 80})


def test_a_night_without_the_headline_keeps_the_gate_from_passing(history):
    rows = [f"{t:%F},{'' if n in (0, 7) else x},{x}" for n, (t, x) in enumerate(NIGHTS[:8])]
    found = history("date,iops,latency_mean (us)", rows)
    assert [trend.metric for trend in found.trends if trend.is_headline] == ["iops"]
    assert history_gate(found, 0.05, 3, ()).outcome == "undecided"
    found = history("date,iops", [f"{t:%F},{x}" for t, x in NIGHTS[:7]] + ["2026-03-13,"])
    assert history_gate(found, 0.05, 3, ()).outcome == "undecided"


def test_a_single_run_with_dates_stays_one(history):
    rows = [f"2026-03-0{1 + n // 3},a,{n},10{n}" for n in range(6)]
    assert len(history("date,variant,iteration,iops", rows).runs) == 1


def test_files_that_overlap_are_refused(tmp_path):
    copy = write(tmp_path, ROWS.read_text(), "copy.csv")
    assert "both have the run of 2026-04-01" in vbench("history", ROWS, copy, status=2).stderr


def test_too_many_runs_are_refused(history, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 12)
    with pytest.raises(InputError, match="its 13 runs are more than 12"):
        history("date,iops", [f"{t:%F},{x}" for t, x in NIGHTS])


def test_a_report_of_it_points_to_history():
    with pytest.raises(InputError) as refusal:
        Csv().read(ROWS)
    assert "vbench history" in refusal.value.hint
