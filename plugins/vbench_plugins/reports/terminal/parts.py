"""What the terminal shows alike of one run and of several."""

from collections.abc import Iterator, Sequence

from vbench.api import (
    EMULATED,
    TEXT_WIDTH,
    ClaimResult,
    Comparison,
    describe_point,
    format_change,
    format_interval,
    grouped,
    paragraph,
    printable,
    text_table,
)


def narrow_table(rows: Sequence[Sequence[str]], right: Sequence[int]) -> str:
    """A table of results, whose first column is a point and whose second is a name.

    If it would be too wide, each point gets a line of its own, and then each name does too.
    """
    text = text_table(rows, right)
    if max(map(len, text.splitlines())) <= TEXT_WIDTH:
        return text
    for skipped in (1, 2):
        shifted = [column - skipped for column in right]
        header, *lines = text_table([row[skipped:] for row in rows], shifted, "  " * skipped).split(
            "\n"
        )
        if max(map(len, [header, *lines])) <= TEXT_WIDTH:
            break
    shown, point = [header], ""
    for row, line in zip(rows[1:], lines, strict=True):
        if row[0] != point:
            point = row[0]
            shown.append(paragraph(printable(point), ""))
        if skipped == 2:
            shown.append(paragraph(printable(row[1]), "  "))
        shown.append(line)
    return "\n".join(shown)


def outlier_lines(compared: Sequence[Comparison]) -> Iterator[str]:
    for c in (c for c in compared if c.outliers):
        name = f"{c.variant} {describe_point(c.params)}".strip()
        yield paragraph(f"Left out of {name}, as far from the others: {c.left_out}", "")


def claim_lines(claims: Sequence[ClaimResult]) -> Iterator[str]:
    if claims:
        yield "\nClaims"
    groups = grouped(claims, lambda claim: (claim.verdict, _short_reason(claim)))
    for (verdict, reason), alike in groups.items():
        names = ", ".join(f"{c.id} (gate)" if c.gate else c.id for c in alike)
        yield paragraph(f"{verdict}: {names}", "  ")
        if reason:
            yield paragraph(reason, "      ")


def _short_reason(claim: ClaimResult) -> str:
    """Under emulation nothing else that a claim lacks matters. The report has the rest."""
    return EMULATED if claim.reason.startswith(EMULATED) else claim.reason


def comparison_cells(comparison: Comparison) -> list[str]:
    change = "" if comparison.change is None else format_change(comparison.change)
    return [change, format_interval(comparison.low, comparison.high), comparison.conclusion]
