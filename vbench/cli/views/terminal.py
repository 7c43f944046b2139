"""Plain output: data on stdout, and all else on stderr."""

import contextlib
import sys
import textwrap
from collections.abc import Iterable, Sequence

from vbench.model.errors import InputError, VbenchError
from vbench.model.printable import printable

MAX_PROBLEMS = 12
WIDTH = 100


def say(text: str) -> None:
    # A terminal that has gone must not keep a run from restoring its hosts.
    with contextlib.suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def complain(error: BaseException) -> None:
    if not isinstance(error, VbenchError):
        if isinstance(error, OSError) and error.strerror:
            say(f"error: {error.strerror}" + (f": {error.filename}" if error.filename else ""))
        else:
            say(f"error: {error}")
        return
    problems = error.problems() if isinstance(error, InputError) else [error]
    for problem in problems[:MAX_PROBLEMS]:
        say(f"error: {problem.message}" + (f"\n  {problem.hint}" if problem.hint else ""))
    if len(problems) > MAX_PROBLEMS:
        say(f"and {len(problems) - MAX_PROBLEMS} more")


def listed(lines: Sequence[str]) -> str:
    """The first few, each on a new line."""
    shown = list(lines[:MAX_PROBLEMS])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown)} more")
    return "".join(f"\n  {line}" for line in shown)


def paragraph(text: str, indent: str) -> str:
    """Wrapped, with a hanging indent. Names stay whole."""
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Iterable[Sequence[str]], right: Sequence[int] = (), indent: str = "") -> str:
    """Aligned columns. Nothing is cut or wrapped, so a pipe gets what a terminal does."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    return "\n".join(indent + line.rstrip() for line in lines)


def narrow_table(rows: Sequence[Sequence[str]], right: Sequence[int]) -> str:
    """A table of results, whose first column is a point and whose second is a name.

    If it would be too wide, each point gets a line of its own, and then each name does too.
    """
    text = table(rows, right)
    if max(map(len, text.splitlines())) <= WIDTH:
        return text
    for skipped in (1, 2):
        shifted = [column - skipped for column in right]
        header, *lines = table([row[skipped:] for row in rows], shifted, "  " * skipped).split("\n")
        if max(map(len, [header, *lines])) <= WIDTH:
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
