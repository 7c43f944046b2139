"""The cells of a table, which may be tens of millions."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

# Its line in the file, and a cell for each column.
Row = tuple[int, Sequence[str]]
BATCH = 2_000
# No cell has it, since `from_cell` takes unprintable characters out.
SEPARATOR = "\0"


class Grid:
    """Each batch of rows is kept as one text for each column, until that column is asked for.

    Columns that only hold remarks then take little more memory than they do in the file.
    """

    def __init__(
        self, rows: Iterable[Row], tidy: Callable[[Sequence[str]], Iterable[str]] = iter
    ) -> None:
        """`tidy` is given some cells of one column."""
        self.lines: list[int] = []
        self._batches: list[list[str]] = []
        self._columns: dict[int, list[str]] = {}
        remaining = iter(rows)
        while batch := list(itertools.islice(remaining, BATCH)):
            lines, cells = zip(*batch, strict=True)
            self.lines += lines
            self._batches.append([SEPARATOR.join(tidy(own)) for own in zip(*cells, strict=True)])

    def column(self, index: int) -> list[str]:
        if index not in self._columns:
            column = self._columns[index] = []
            for batch in self._batches:
                # Equal cells share one text.
                cells, shared = batch[index].split(SEPARATOR), dict[str, str]()
                column += map(shared.setdefault, cells, cells)
        return self._columns[index]

    def rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        cells = itertools.chain.from_iterable(map(_rows_of, self._batches))
        return zip(self.lines, cells, strict=True)

    def rows_from_the_end(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        cells = (row for batch in reversed(self._batches) for row in reversed(_rows_of(batch)))
        return zip(reversed(self.lines), cells, strict=True)


def are_all_different(columns: Sequence[Sequence[object]]) -> bool:
    """Whether no two rows of these columns are equal."""
    import numpy as np  # slow to import

    # Their hashes nearly always show it, in a fraction of the time and the memory.
    hashes = np.sort(np.fromiter(map(hash, zip(*columns, strict=True)), np.int64))
    if (hashes[1:] != hashes[:-1]).all():
        return True
    return len(set(zip(*columns, strict=True))) == len(hashes)


def _rows_of(batch: Sequence[str]) -> list[tuple[str, ...]]:
    return list(zip(*(text.split(SEPARATOR) for text in batch), strict=True))
