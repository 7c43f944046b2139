"""vbench import."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from vbench.cli import options, terminal

MAX_SIZE = 64 << 20


def import_output(
    tool: Annotated[str, typer.Argument(help="A workload plugin, such as fio.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="One for each iteration.")],
    variant: Annotated[str, typer.Option(help="The variant that they belong to.")] = "imported",
    plugins: options.Plugins = None,
) -> None:
    """Print samples.csv for a tool's output that was made elsewhere."""
    from vbench.cli.request import load_plugins
    from vbench.engine.verdict import read_output, sample_row
    from vbench.model.errors import InputError, InputErrors, ToolError
    from vbench.model.plugins import Workload
    from vbench.model.samples import AGGREGATE, Sample
    from vbench.results import samples_csv
    from vbench.textfile import read_text

    workload: Workload[Any] = load_plugins(plugins).get(Workload, tool)
    samples, faults = [], []
    for iteration, path in enumerate(files, 1):
        try:
            result = read_output(workload, read_text(path, MAX_SIZE), None)
        except ToolError as error:
            faults.append(InputError(f"{path}: {error.message}", error.hint))
            continue
        for note in result.notes:
            terminal.say(f"{path}: {note}")
        parts = {AGGREGATE: result, **result.parts}.items()
        rows = (sample_row(tool, name, one) for name, part in parts for one in part.measurements)
        samples += [Sample(variant, iteration, **row, valid=True, params={}) for row in rows]
    if faults:
        raise InputErrors(faults)
    sys.stdout.buffer.write(samples_csv.render(samples, (), ()))
