"""junit.xml."""

import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from vbench.api import (
    Gate,
    History,
    Report,
    Run,
    Summary,
    describe_point,
    format_change,
    format_interval,
)
from vbench_plugins.reports import wording

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class JUnit(Report):
    """For CI. It has a failure where the exit status is 3, and an error where it is 1."""

    name = "junit"

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        suite = _suite(run.info.title, run.info.flags)
        if summary.gate:
            _add_gate(suite, summary.gate)
        _add_claims(suite, summary)
        _add_comparisons(suite, summary)
        _add_windows(suite, run)
        return _file(suite)

    def render_history(self, history: History) -> Mapping[str, bytes]:
        if history.gate is None:
            return {}
        suite = _suite(history.title, history.runs[-1].flags)
        _add_gate(suite, history.gate)
        return _file(suite)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return ElementTree.SubElement(
        parent, tag, {k: NOT_XML.sub("?", v) for k, v in attributes.items()}
    )


def _suite(title: str, flags: Sequence[str]) -> Element:
    suite = Element("testsuite", name=NOT_XML.sub("?", title))
    _add(_add(suite, "properties"), "property", name="flags", value=" ".join(flags))
    return suite


def _file(suite: Element) -> dict[str, bytes]:
    for count, tag in COUNTS.items():
        suite.set(count, str(len(suite.findall(f".//{tag}"))))
    root = Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return {"junit.xml": ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)}


def _add_gate(suite: Element, gate: Gate) -> None:
    for check in gate.checks:
        case = _add(suite, "testcase", classname="gate", name=check.name)
        if check.outcome == "failed":
            _add(case, "failure", message=check.reason)
        elif check.outcome == "undecided":
            _add(case, "error" if check.required else "skipped", message=check.reason)


def _add_claims(suite: Element, summary: Summary) -> None:
    for claim in summary.claims:
        case = _add(suite, "testcase", classname="claims", name=claim.id)
        figures = "; ".join(wording.measured(claim, one) for one in claim.evidence)
        message = f"{claim.verdict}: {claim.reason or figures} (needs {wording.bounds(claim)})"
        if claim.verdict != "reproduced":
            _add(case, "failure" if claim.gate else "skipped", message=message)


def _add_comparisons(suite: Element, summary: Summary) -> None:
    """A comparison only informs."""
    for c in (c for c in summary.comparisons if c.family == "headline"):
        name = f"{c.variant} against {c.baseline}: {c.title} {describe_point(c.params)}"
        case = _add(suite, "testcase", classname="comparisons", name=name.strip())
        text = c.verdict
        if c.change is not None:
            text += f": {format_change(c.change)} {format_interval(c.low, c.high)}"
        if c.conclusion != c.verdict:
            text += f" ({c.conclusion})"
        if c.outliers:
            text += f", without {c.left_out}"
        _add(case, "system-out").text = NOT_XML.sub("?", text)


def _add_windows(suite: Element, run: Run) -> None:
    lost = set(map(id, run.lost_windows()))
    for w in run.windows:
        name = f"{w.variant} {w.window} {describe_point(w.params)} #{w.iteration}"
        case = _add(suite, "testcase", classname="windows", name=name, time=f"{w.seconds:.3f}")
        if not w.valid:
            _add(case, "error" if id(w) in lost else "skipped", message=w.reason)
    if run.info.status not in ("done", "imported"):
        case = _add(suite, "testcase", classname="run", name="finishes")
        _add(case, "error", message=run.info.error or run.info.status)
