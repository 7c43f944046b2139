"""What a report is made of, whatever its format. All text in them is plain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FIGURES = 5


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Lead:
    """The one sentence that a reader must not miss."""

    text: str


@dataclass(frozen=True)
class Prose:
    """The author's own words. Unlike any other block, it has markup."""

    markdown: str


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class TableCell:
    """`tone` is good, bad or plain."""

    text: str
    tone: str = "plain"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | TableCell]]
    # The columns that hold figures.
    numeric: Sequence[int] = ()
    # Whether the first column only groups the rows, so that a page can make headings of it.
    has_headings: bool = False

    def columns(self) -> list[int]:
        """Those that have anything in them."""
        return [n for n in range(len(self.header)) if any(row[n] for row in self.rows)]


def matrix(
    header: Sequence[str], rows: Sequence[Sequence[str | TableCell]], names: int
) -> list[Table]:
    """Figures with a column for each variant, in as many tables as it takes to fit on paper.

    The first `names` columns say what a row is, and are in each of the tables.
    """
    tables = []
    for start in range(names, len(header), MOST_FIGURES):
        part = slice(start, start + MOST_FIGURES)
        own = [[*row[:names], *row[part]] for row in rows]
        numeric = range(names, names + MOST_FIGURES)
        tables.append(Table([*header[:names], *header[part]], own, numeric))
    return tables


@dataclass(frozen=True)
class Chart:
    title: str
    draw: Callable[[], "Figure"]
    # Where a page can't have all of a section's charts, it has those with the most of this.
    interest: float = 0.0


@dataclass(frozen=True)
class Fold:
    """Detail that a reader can open."""

    title: str
    blocks: Sequence["Block"]


Block = Heading | Lead | Text | Prose | Items | Code | Table | Chart | Fold


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def charts_in(blocks: Sequence[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Fold):
            yield from charts_in(block.blocks)
