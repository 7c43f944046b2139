"""The section that opens a report: the answer, to be read at a glance."""

from collections import Counter
from collections.abc import Iterator

from vbench.api import Answer, Run, Summary
from vbench_plugins.reports.blocks import Block, Code, Heading, Items, Lead, Table, TableCell, Text
from vbench_plugins.reports.findings import can_be_settled
from vbench_plugins.reports.wording import ANSWER_COLUMNS, capitalised, in_words, own_tunings, tone


def answer(run: Run, summary: Summary) -> Iterator[Block]:
    info = run.info
    if not summary.estimates and not info.search:
        yield Lead("This run has no valid measurement.")
    if verdict := info.search.get("verdict"):
        yield Lead(verdict)
    headings = {e.title: in_words(e, summary) for e in summary.estimates}
    for one in sorted(summary.answers, key=lambda one: not one.is_recommendation):
        name, comma, rest = one.title.partition(", against ")
        title = headings.get(name, capitalised(name)) + comma + rest
        yield Heading("The recommendation" if one.is_recommendation else title)
        yield from _blocks(one)
    headline = (c for c in summary.comparisons if c.family == "headline")
    needed = [c.needed_iterations or 0 for c in headline if can_be_settled(c)]
    if needed and info.can_be_extended:
        yield Text("To add those iterations, run this in the run's directory:")
        yield Code(f"vbench resume . --iterations {max(needed)}")
    notes = [note for note in info.notes if note != verdict]
    yield from map(Text, [*own_tunings(info), *run.software(), *_remarks(run, summary), *notes])


def _blocks(one: Answer) -> Iterator[Block]:
    if not one.rows:
        yield Items(one.lines)
        return
    rows: list[list[str | TableCell]] = [
        [
            *(r.point, r.variant, TableCell(r.verdict, tone(r.verdict))),
            *(r.change, r.interval, r.cost, r.energy),
        ]
        for r in one.rows
    ]
    yield Lead(one.lines[0])
    yield Table(ANSWER_COLUMNS, rows, (3, 4, 5, 6), has_headings=True)
    if one.lines[1:]:
        yield Items(one.lines[1:])


def _remarks(run: Run, summary: Summary) -> Iterator[str]:
    if tally := Counter(claim.verdict for claim in summary.claims):
        yield "Claims: " + ", ".join(f"{n} {word}" for word, n in tally.items()) + "."
    if killed := sum(window.killed for window in run.windows):
        yield f"In {killed} of {len(run.windows)} windows a guest was killed for want of memory."
    if invalid := sum(not window.valid for window in run.windows) - killed:
        outcome = "" if run.lost_windows() or run.info.seeks_capacity else ", and were repeated"
        yield f"{invalid} of {len(run.windows)} windows were invalid{outcome}."
    if run.info.status not in ("done", "imported"):
        yield f"The run's status is {run.info.status}. {run.info.error}"
