"""Reads a samples CSV, from vbench or from elsewhere, as a run."""

import csv
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vbench.model.errors import InputError
from vbench.model.run import FLAGS, Run, RunInfo, VariantInfo
from vbench.model.samples import AGGREGATE, COLUMNS, KNOWN, Sample
from vbench.results.numbers import decimal_mark, read_number
from vbench.results.samples_csv import FORMULA
from vbench.textfile import read_text

REQUIRED = ("variant", "iteration", "metric", "value")
MAX_SIZE, MAX_PREAMBLE = 512 << 20, 50
# As spreadsheets of several languages spell them.
TRUTH = dict.fromkeys(("", "true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), True)
TRUTH |= dict.fromkeys(("false", "0", "no", "falsch", "faux", "falso", "onwaar"), False)
UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\u200b\ufeff]")
WHOLE = re.compile(r"(\d{1,9})([.,]0{1,2})?")
METRICS = {metric.name: metric for metric in KNOWN}
# Its line, and a cell for each column. A million dictionaries would take a gigabyte.
Row = tuple[int, tuple[str, ...]]


def read_csv(path: Path) -> Run:
    lines = read_text(path, MAX_SIZE).split("\n")
    start, delimiter, header = _find_header(lines, path)
    rows, notes = list(_rows(lines, start, delimiter, header, path)), list[str]()
    del lines
    at = {name: index for index, name in enumerate(header)}
    # A row of units below the header, and totals or remarks at the foot.
    while rows and not any(
        re.match(r"[+-]?\d[^/]*$", rows[0][1][at[c]]) for c in ("iteration", "value")
    ):
        notes.append(f"Line {rows.pop(0)[0]} holds no figure, and was left out.")
    while rows and not rows[-1][1][at["metric"]]:
        notes.append(f"Line {rows.pop()[0]} names no metric, and was left out.")
    if not rows:
        raise InputError(f"{path}: there are no samples below the header")
    mark = decimal_mark((row[at["value"]] for _, row in rows), delimiter)
    if mark is None:
        number, value = next((n, row[at["value"]]) for n, row in rows if "," in row[at["value"]])
        message = f"{path}:{number}: the comma in {value} could mark decimals or thousands"
        raise InputError(
            message, "Save the file without separators between thousands, and with a decimal point."
        )
    extra = [name for name in header if name and name not in COLUMNS]
    samples = [
        _sample(dict(zip(header, row, strict=True)), extra, mark, path, n) for n, row in rows
    ]
    flags = {row[at["flags"]] for _, row in rows} if "flags" in at else set()
    numbers = [number for number, _ in rows]
    del rows
    axes = _axes(samples, extra)
    notes += [
        f"The column {name} tells no samples apart, and was left out."
        for name in extra
        if name not in axes
    ]
    if axes != extra:
        samples = [
            replace(s, params={a: s.params[a] for a in axes if a in s.params}) for s in samples
        ]
    _refuse_clashes(samples, numbers, path)
    variants = list(dict.fromkeys(sample.variant for sample in samples))
    for column in ("variant", "workload", "metric"):
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(getattr(sample, column) for sample in samples):
            if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
                notes.append(f"`{first}` and `{name}` count as two {column}s. Is one a slip?")
    marked = set(re.findall(r"\w+", " ".join(flags).lower()))
    info = RunInfo(
        title="Imported samples",
        baseline=variants[0],
        variants=[VariantInfo(name) for name in variants],
        status="imported",
        flags=[flag for flag in FLAGS if flag in marked],
        axes={a: list(dict.fromkeys(s.params[a] for s in samples if a in s.params)) for a in axes},
        notes=notes,
    )
    return Run(info, (), samples)


def _find_header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """It may lie below a title, and it shows the delimiter."""
    nearest: set[str] = set()
    for index, line in enumerate(lines[:MAX_PREAMBLE]):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [n.lower() if n.lower() in COLUMNS else n for n in map(_text, cells)]
            nearest = max(nearest, set(REQUIRED) & set(names), key=len)
            if len(nearest) < len(REQUIRED):
                continue
            for name in (name for name in names if name and names.count(name) > 1):
                raise InputError(
                    f"{path}:{index + 1}: two columns are called {name}", "Remove one."
                )
            return index, delimiter, names
    missing = ", ".join(name for name in REQUIRED if name not in nearest)
    raise InputError(f"{path}: no column for {missing}", f"The header needs {', '.join(REQUIRED)}.")


# Names recur, and this way all their rows share one string.
@functools.lru_cache(maxsize=1 << 14)
def _text(cell: str) -> str:
    """Takes off the apostrophe that keeps a spreadsheet from running a name as a formula."""
    cell = (cell if cell.isprintable() else " ".join(UNPRINTABLE.sub("", cell).split())).strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _rows(
    lines: Sequence[str], start: int, delimiter: str, header: list[str], path: Path
) -> Iterator[Row]:
    body, blank = (f"{line}\n" for line in lines[start + 1 :]), ("",) * len(header)
    iteration = header.index("iteration")
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            number, texts = start + 1 + reader.line_num, tuple(map(_text, cells))
            if any(texts[len(header) :]):
                hint = "If its numbers have decimal commas, save it with semicolons."
                raise InputError(f"{path}:{number}: more cells than the header has columns", hint)
            row = (texts + blank)[: len(header)]
            if any(texts) and row[iteration].lower() != "iteration":
                yield number, row
    except csv.Error as error:
        raise InputError(f"{path}:{start + 1 + reader.line_num}: {error}") from None


def _sample(row: dict[str, str], extra: Sequence[str], mark: str, path: Path, line: int) -> Sample:
    def refuse(column: str, wanted: str) -> InputError:
        return InputError(
            f"{path}:{line}: {column} is `{row[column]:.40}`", f"It must be {wanted}."
        )

    value, iteration = read_number(row["value"], mark), WHOLE.fullmatch(row["iteration"])
    valid, better = TRUTH.get(row.get("valid", "").lower()), row.get("better", "").lower()
    if valid is None:
        raise refuse("valid", "true or false")
    if value is None and valid:
        raise refuse("value", f"a number, here with `{mark}` before the decimals")
    if not iteration:
        raise refuse("iteration", "a whole number")
    if better not in ("", "higher", "lower"):
        raise refuse("better", "higher or lower")
    for column in ("variant", "metric"):
        if not row[column]:
            raise refuse(column, "a name")
    known = METRICS.get(row["metric"])
    return Sample(
        variant=row["variant"],
        iteration=int(iteration[1]),
        workload=row.get("workload", ""),
        case=row.get("case", ""),
        machine=row.get("machine") or AGGREGATE,
        metric=row["metric"],
        value=value or 0.0,
        unit=row.get("unit", ""),
        better=better or (known.better if known else ""),
        valid=valid,
        params={name: row[name] for name in extra if row[name]},
    )


def _identity(s: Sample, axes: Sequence[str]) -> tuple[object, ...]:
    return s.variant, s.iteration, s.workload, s.case, s.machine, s.metric, *map(s.params.get, axes)


def _axes(samples: Sequence[Sample], extra: Sequence[str]) -> list[str]:
    """A column of remarks or times is no axis: as one, it would leave nothing to pair."""
    labels = {name: len({sample.params.get(name) for sample in samples}) for name in extra}
    axes = list(extra)
    for name in sorted(extra, key=lambda name: -labels[name]):
        without = [axis for axis in axes if axis != name]
        if labels[name] > 1 and len({_identity(s, without) for s in samples}) == len(samples):
            axes = without
    return axes


def _refuse_clashes(samples: Sequence[Sample], numbers: Sequence[int], path: Path) -> None:
    seen: dict[object, int] = {}
    units: dict[tuple[str, str], str] = {}
    for sample, number in zip(samples, numbers, strict=True):
        first = seen.setdefault((*_identity(sample, ()), *sample.params.items()), number)
        if first != number:
            hint = "Number the iterations apart, or add a column that says how they differ."
            raise InputError(f"{path}:{number}: the same sample as on line {first}", hint)
        unit = units.setdefault((sample.workload, sample.metric), sample.unit)
        if unit != sample.unit:
            message = f"{path}:{number}: the unit is `{sample.unit}` here, and `{unit}` above"
            raise InputError(message, "Convert them to one unit.")
