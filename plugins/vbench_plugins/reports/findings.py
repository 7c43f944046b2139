"""The sections of a report that say what was found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from vbench.api import (
    AGGREGATE,
    ClaimResult,
    Comparison,
    Estimate,
    Evidence,
    Normalisation,
    Run,
    Series,
    Summary,
    describe_point,
    format_change,
    format_interval,
    format_value,
    grouped,
    is_cost,
    result_rows,
)
from vbench_plugins.reports import charts, figures, wording
from vbench_plugins.reports.blocks import (
    Block,
    Chart,
    Fold,
    Heading,
    Items,
    Table,
    TableCell,
    Text,
    matrix,
)
from vbench_plugins.reports.wording import TONES, in_words, is_of_power, quantity

# Beyond this many panels or rows, a chart says less than its table.
MAX_PANELS, MAX_CHART_ROWS = 12, 150
NOT_TESTED = "not tested"
# The metrics that stand beside a headline, with their columns' headings.
BESIDE = {"iops": "IOPS", "latency_p99": "p99"}


def can_be_settled(comparison: Comparison) -> bool:
    return bool(comparison.needed_iterations) and not comparison.remedy


def verdict(comparison: Comparison) -> TableCell:
    text = comparison.conclusion
    if can_be_settled(comparison):
        text += f"\nneeds {comparison.needed_iterations} iterations"
    if comparison.outliers:
        text += f"\nleaves out {comparison.left_out}"
    return TableCell(text, TONES.get(comparison.verdict, "plain"))


def _claim_text(claim: ClaimResult) -> str:
    text = claim.text or claim.id
    return f"{text} (gate)" if claim.gate else text


def _claim_row(claim: ClaimResult) -> list[str | TableCell]:
    verdict = f"{claim.verdict}\n{claim.reason}" if claim.reason else claim.verdict
    return [
        _claim_text(claim),
        TableCell(verdict, TONES.get(claim.verdict, "plain")),
        "" if claim.paper is None else wording.figure(claim, claim.paper),
        "\n".join(wording.measured(claim, one) for one in claim.evidence),
        wording.bounds(claim),
    ]


def _shifted(one: Evidence, offset: float) -> Evidence:
    low, high = (None if end is None else end - offset for end in (one.low, one.high))
    return replace(one, value=one.value - offset, low=low, high=high)


def claims(run: Run, summary: Summary) -> Iterator[Block]:
    if not summary.claims:
        return
    if tested := [claim for claim in summary.claims if claim.verdict != NOT_TESTED]:
        titles = ["claim", "verdict", "the paper", "this run", "needs"]
        yield Table(titles, [_claim_row(claim) for claim in tested], (2, 3))
    # A ratio is drawn as the change that it amounts to.
    offsets = {"change": 0, "ratio": 1}
    beside = [
        (c.id, c.paper - offsets[c.kind], [_shifted(one, offsets[c.kind]) for one in c.evidence])
        for c in tested
        if c.paper is not None and c.kind in offsets
    ]
    if beside:
        yield Chart("This run beside the paper", partial(charts.beside_the_paper, beside))
    if untested := [claim for claim in summary.claims if claim.verdict == NOT_TESTED]:
        rows: list[list[str | TableCell]] = [
            [_claim_text(claim), claim.reason] for claim in untested
        ]
        title = f"{len(untested)} of {len(summary.claims)} claims were not tested"
        yield Fold(title, [Table(["claim", "what it lacked"], rows)])
    if source := run.info.scenario.get("source"):
        keys = ("CPU", "topology", "memory", "guests")
        here = (
            f"{role}: " + "; ".join(host[k] for k in keys if k in host)
            for role, host in run.info.hosts.items()
        )
        yield Table(
            ["", "hardware"],
            [[source["title"], source.get("hardware", "")], ["This run", "\n".join(here)]],
        )
        assumed = source.get("assumed")
        if assumed:
            yield Fold(
                "What the paper leaves unsaid",
                [Items([assumed] if isinstance(assumed, str) else assumed)],
            )


def _against(comparison: Comparison | None, is_baseline: bool = False) -> list[str | TableCell]:
    if comparison is None:
        return ["baseline" if is_baseline else "", "", ""]
    change = "" if comparison.change is None else format_change(comparison.change)
    return [verdict(comparison), change, format_interval(comparison.low, comparison.high)]


def comparison_table(
    estimates: Sequence[Estimate],
    comparisons: Sequence[Comparison],
    baseline: str,
    beside: Sequence[Estimate] = (),
) -> Table:
    """`beside` has the figures of other metrics to show in each row."""
    others = {(e.metric, e.variant, describe_point(e.params)): e for e in beside}
    rows: list[list[str | TableCell]] = []
    for row in result_rows(estimates, comparisons, baseline):
        said, *change = _against(row.comparison, row.is_baseline)
        point = describe_point(row.params)
        found = (others.get((metric, row.variant, point)) for metric in BESIDE)
        more = [format_value(e.value, e.unit) if e else "" for e in found]
        rows.append([point, row.variant, said, row.figure, *change, *more, str(row.n)])
    header = ["", "variant", "verdict", "value", "change", "95% interval", *BESIDE.values(), "n"]
    return Table(header, rows, range(3, len(header)), has_headings=True)


def compared(summary: Summary) -> dict[str, tuple[list[Estimate], list[Comparison]]]:
    changes = grouped(summary.comparisons, lambda one: one.title)
    levels = grouped(
        (e for e in summary.estimates if e.machine == AGGREGATE or e.title in changes),
        lambda one: one.title,
    )
    return {name: (estimates, changes.get(name, [])) for name, estimates in levels.items()}


def _subject(one: Series) -> tuple[str, str, str]:
    return one.workload, one.case, one.machine


def _by_subject(summary: Summary) -> dict[tuple[str, str, str], Summary]:
    """The summary in parts, so that a chart needn't search the figures of every workload."""
    comparisons, steps = grouped(summary.comparisons, _subject), grouped(summary.steps, _subject)
    best = grouped(summary.best, _subject)
    return {
        subject: replace(
            summary,
            estimates=estimates,
            comparisons=comparisons.get(subject, ()),
            steps=steps.get(subject, ()),
            best=best.get(subject, ()),
        )
        for subject, estimates in grouped(summary.estimates, _subject).items()
    }


def results(run: Run, summary: Summary) -> Iterator[Block]:
    steps, folded = grouped(summary.steps, lambda one: one.title), list[Block]()
    parts = _by_subject(summary)
    for name, (estimates, changes) in compared(summary).items():
        first = estimates[0]
        part = parts[_subject(first)]
        heading = in_words(first, summary)
        if first.metric != summary.headlines[first.workload]:
            if not is_cost(first.unit) and not is_of_power(first.unit):
                folded += [Heading(heading), comparison_table(estimates, changes, summary.baseline)]
            continue
        yield Heading(heading)
        interest = max((abs(c.change or 0) for c in changes if c.significant), default=0.0)
        for block in figures.in_absolute_units(estimates, run, part):
            yield replace(block, interest=interest) if isinstance(block, Chart) else block
        if changes:
            yield Heading(f"{heading}, against {changes[0].baseline}")
        sized = [c for c in changes if c.change is not None]
        if len(changes) <= MAX_CHART_ROWS:
            for page in charts.in_pages(grouped(sized, lambda c: describe_point(c.params))):
                draw = partial(charts.changes, page, sized, quantity(first))
                yield Chart(f"{heading} as changes", draw, interest)
        beside = [e for e in part.estimates if e.metric != first.metric]
        yield comparison_table(estimates, changes, summary.baseline, beside)
        if name in steps:
            rows: list[list[str | TableCell]] = [
                [describe_point(c.params), c.variant, *_against(c), c.baseline] for c in steps[name]
            ]
            yield Heading("Each rung against the one before")
            header = ["", "rung", "verdict", "change", "95% interval", "against"]
            yield Table(header, rows, (3, 4), has_headings=True)
    if folded:
        yield Fold("The other metrics", folded)


def normalised(run: Run, summary: Summary) -> Iterator[Block]:
    if summary.normalised:
        anchor = run.info.scenario["report"]["relative_to"]
        variant = anchor.get("variant", run.info.baseline)
        yield from _multiples(
            Normalisation(variant, anchor.get("at", {}), summary.normalised), summary
        )
    for further in summary.also_normalised:
        if further.estimates:
            yield from _multiples(further, summary)


def _multiples(normalisation: Normalisation, summary: Summary) -> Iterator[Block]:
    name = f"{normalisation.variant} {describe_point(normalisation.params)}".strip()
    yield Text(f"As multiples of {name}, with 95% intervals that each stand alone.")
    for estimates in grouped(normalisation.estimates, lambda one: one.title).values():
        heading = in_words(estimates[0], summary)
        variants = list(dict.fromkeys(e.variant for e in estimates))
        rows = []
        for point, alike in grouped(estimates, lambda e: describe_point(e.params)).items():
            cells = {
                e.variant: f"{e.value:.3g}" + (f"\n{e.low:.3g} to {e.high:.3g}" if e.low else "")
                for e in alike
            }
            rows.append([point, *(cells.get(variant, "") for variant in variants)])
        yield Heading(heading)
        yield Chart(f"{heading} normalised", partial(charts.multiples, estimates, name))
        yield from matrix(["", *variants], rows, 1)


def guests(run: Run, summary: Summary) -> Iterator[Block]:
    """For runs with groups of guests, or with pairs of them."""
    iterations = max((estimate.n for estimate in summary.estimates), default=0)
    if "topology" not in run.info.scenario and all(s.n <= iterations for s in summary.spreads):
        return
    yield Text(
        "Every guest's result in every iteration, pooled."
        " The leading figure of each row is marked, which is no test."
    )
    for spreads in grouped(summary.spreads, lambda one: one.title).values():
        first, name = spreads[0], in_words(spreads[0], summary)
        variants = list(dict.fromkeys(spread.variant for spread in spreads))
        rows: list[list[str | TableCell]] = []
        for statistic in ("mean", "p50", "p90", "p95", "p99"):
            for point, alike in grouped(spreads, lambda s: describe_point(s.params)).items():
                values = {spread.variant: spread.statistics[statistic] for spread in alike}
                lead = (max if first.better == "higher" else min)(values.values())
                cells = {
                    v: TableCell(format_value(x, first.unit), "good" if x == lead else "plain")
                    for v, x in values.items()
                }
                rows.append([statistic, point, *(cells.get(variant, "") for variant in variants)])
        tables = matrix(["", "", *variants], rows, 2)
        is_headline = first.metric == summary.headlines[first.workload]
        blocks: list[Block] = [Heading(name), *tables] if is_headline else [Fold(name, tables)]
        yield from blocks
    leaders = [
        [
            in_words(b, summary),
            describe_point(b.params),
            b.variant,
            format_value(b.value, b.unit),
            ", ".join(b.tied),
        ]
        for b in summary.best
    ]
    if leaders:
        yield Heading("The best variant for each metric")
        yield Table(["metric", "", "leads", "aggregate", "can't be told from"], leaders, (3,))
