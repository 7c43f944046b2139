"""Reports of many workloads, points, cases or variants."""

import itertools
import random
import sys

import pytest

from tests.helpers import write
from tests.simulation import commands
from vbench_plugins.reports import charts, html

SHAPES = {
    "workloads": lambda n: ((v, f"w{k},,1") for v in range(3) for k in range(n)),
    "cases": lambda n: ((v, f"w,c{k},1") for v in range(3) for k in range(n)),
    "points": lambda n: ((v, f"w,,{k + 1}") for v in range(3) for k in range(n)),
    "points that the baseline lacks": lambda n: (
        (v, f"w,,{k + 1 + bool(v) * n // 2}") for v in range(3) for k in range(n)
    ),
    "variants and points": lambda n: ((v, f"w,,{k + 1}") for v in range(n // 8) for k in range(32)),
}


def csv_of(folder, series, level=lambda variant, place: 100):
    dice = random.Random(0)
    rows = (
        f"v{variant},{i},{place},iops,{dice.gauss(level(variant, place), 1):.2f}\n"
        for (variant, place), i in itertools.product(series, range(4))
    )
    return write(
        folder, "variant,iteration,workload,case,bs,metric,value\n" + "".join(rows), "s.csv"
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_the_work_grows_no_faster_than_the_file(tmp_path, monkeypatch, shape):
    """It counts calls, since times would depend on the machine."""
    monkeypatch.setattr(charts, "render", lambda *_: b"<svg/>")

    def calls(size):
        path, counter = csv_of(tmp_path, SHAPES[shape](size)), itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            commands.run("report", path)
        finally:
            sys.setprofile(None)
        return next(counter)

    calls(16)  # which imports what it needs
    assert calls(320) < 4.4 * calls(80)


def test_a_page_keeps_the_charts_of_the_largest_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "MOST_CHARTS", 2)

    def level(variant, place):
        return 150 if variant and place.startswith("w2") else 100

    path = csv_of(tmp_path, SHAPES["workloads"](4), level)
    commands.run("report", path, "--format", "html,svg")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<figure") == page.count('aria-label="Chart of IOPS in w2') == 2
    assert "This section has 2 of its 8 charts" in page and page.count("IOPS in w3") >= 2
    assert len(list(tmp_path.glob("charts/*.svg"))) == 8


def test_a_curve_of_many_points_names_only_some(tmp_path):
    commands.run("report", csv_of(tmp_path, SHAPES["points"](200)), "--format", "svg")
    (chart,) = tmp_path.glob("charts/*by-bs.svg")
    assert ">191<" in chart.read_text() and chart.read_text().count("<text") < 40
