"""Paragraphs and tables for a terminal."""

import textwrap
from collections.abc import Iterable, Sequence

from vbench.model.printable import printable

TEXT_WIDTH = 100
"""The columns that text for a terminal keeps within."""


def paragraph(text: str, indent: str) -> str:
    """Wrapped, with a hanging indent. Names stay whole."""
    return textwrap.fill(
        text,
        TEXT_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def text_table(rows: Iterable[Sequence[str]], right: Sequence[int] = (), indent: str = "") -> str:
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
