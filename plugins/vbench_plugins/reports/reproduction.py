"""What a reproduction found, for its report and for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from vbench.api import (
    AGGREGATE,
    Difference,
    Reproduction,
    Run,
    RunFinding,
    Summary,
    counted,
    describe_point,
    format_change,
    format_interval,
    grouped,
)
from vbench_plugins.reports.blocks import Block, Fold, Heading, Items, Lead, Table, TableCell, Text
from vbench_plugins.reports.wording import tone

KINDS = ("hardware", "software", "plugins", "parameters")
MOST_LISTED, MOST_NAMED = 12, 3
OUTCOMES = {
    "reproduced": "reproduces {}",
    "contradicted": "contradicts {}",
    "inconclusive": "is inconclusive on {}",
    "not tested": "could not test {}",
}


def sentence(findings: Sequence[Reproduction]) -> str:
    if not findings:
        return "The original settled no headline comparison, so it has no finding to reproduce."
    tally = Counter(one.verdict for one in findings)
    if len(findings) == 1:
        return f"This run {OUTCOMES[findings[0].verdict].format('the finding of the original')}."
    *first, last = (text.format(tally[v]) for v, text in OUTCOMES.items() if tally[v])
    outcomes = f"{', '.join(first)} and {last}" if first else last
    return f"Of the original's {len(findings)} findings, this run {outcomes}."


def subject(one: Reproduction) -> str:
    """Such as "qd1 read latency_mean bs=4k"."""
    words = (one.workload, one.case, one.machine, one.metric, describe_point(one.params))
    return " ".join(word for word in words if word not in ("", AGGREGATE))


def in_brief(effect: RunFinding | None) -> str:
    if effect is None or effect.change is None:
        return effect.conclusion if effect else ""
    return f"{effect.conclusion}: {format_change(effect.change)}"


def reasons(findings: Sequence[Reproduction]) -> Iterator[str]:
    """A sentence for each reason, with the findings that it is about."""
    has_several = len({subject(one) for one in findings}) > 1
    explained = (one for one in findings if one.reason)
    for (verdict, reason), alike in grouped(explained, lambda f: (f.verdict, f.reason)).items():
        names = [
            f"{one.variant} in {subject(one)}" if has_several else one.variant for one in alike
        ]
        named = ", ".join(names) if len(names) <= MOST_NAMED else counted(len(names), "finding")
        yield f"{verdict.capitalize()} for {named}: {reason}."


def by_kind(differences: Sequence[Difference]) -> dict[str, list[list[str]]]:
    return {
        kind: [[one.what, one.original, one.here] for one in differences if one.kind == kind]
        for kind in KINDS
    }


def sameness(original: Run, differences: Sequence[Difference]) -> Iterator[str]:
    unknown = [] if original.info.plugins else ["plugins"]
    same = [kind for kind, rows in by_kind(differences).items() if not rows and kind not in unknown]
    if same:
        listed = f"{', '.join(same[:-1])} and {same[-1]}" if same[1:] else same[0]
        yield f"The two runs record the same {listed}."
    if unknown:
        yield "The original did not record its plugins' versions and defaults, which may differ."


def findings(run: Run, summary: Summary) -> Iterator[Block]:
    if run.original is None:
        return
    yield Lead(sentence(summary.reproduction))
    rows: list[list[str | TableCell]] = []
    for one in summary.reproduction:
        verdict = TableCell(one.verdict, tone(one.verdict))
        effects = map(_with_interval, (one.original, one.here))
        rows.append([subject(one), one.variant, verdict, *effects])
    if rows:
        yield Table(["", "variant", "verdict", "the original", "this run"], rows, has_headings=True)
    if explanations := list(reasons(summary.reproduction)):
        yield Items(explanations)
    info = run.original.info
    flags = f" Its flags are: {', '.join(info.flags)}." if info.flags else ""
    yield Text(f"The original ran on {info.started[:10]}, at the scale {info.scale}.{flags}")


def _with_interval(effect: RunFinding | None) -> str:
    interval = format_interval(effect.low, effect.high) if effect else ""
    return in_brief(effect) + (f"\n({interval})" if interval else "")


def differences(run: Run, summary: Summary) -> Iterator[Block]:
    if run.original is None:
        return
    header = ["", "the original", "this run"]
    for kind, rows in by_kind(summary.differences).items():
        if rows:
            yield from (Heading(kind.capitalize()), Table(header, rows[:MOST_LISTED]))
        if rest := rows[MOST_LISTED:]:
            yield Fold(f"{len(rest)} more", [Table(header, rest)])
    yield from map(Text, sameness(run.original, summary.differences))
