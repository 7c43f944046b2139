"""Text in the cells of a CSV, which spreadsheets must not take for formulas."""

import functools
import re
import unicodedata

from vbench.model.printable import ESCAPE_SEQUENCE, UNPRINTABLE

FORMULA = re.compile(r"'*[=+\-@\t\r]")
INVISIBLE = re.compile(f"{ESCAPE_SEQUENCE.pattern}|(?!\\s){UNPRINTABLE.pattern}|[\u200b\ufeff]")


@functools.lru_cache(maxsize=1 << 14)
def to_cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and an apostrophe stops it."""
    is_number = re.fullmatch(r"[+-]?[\d.]+", text)
    return f"'{text}" if FORMULA.match(text) and not is_number else text


# Names recur, and this way all their rows share one string.
@functools.lru_cache(maxsize=1 << 14)
def from_cell(cell: str) -> str:
    """A CSV cell's text, without invisible characters or the apostrophe that stops a formula."""
    # macOS writes é as two characters, which look the same and must be the same name.
    cell = unicodedata.normalize("NFC", cell)
    cell = (cell if cell.isprintable() else " ".join(INVISIBLE.sub("", cell).split())).strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
