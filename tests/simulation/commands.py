"""Gives made-up samples to vbench's own commands, as CSV files, without a new process each time."""

import contextlib
import io
import json
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import typer

from tests.helpers import builtin_plugins
from vbench import cli
from vbench.model.results.samples import Sample
from vbench.results import samples_csv


def series(variant, values, metric="iops", unit="1/s", better="higher", **point):
    """A value of None is an invalid window."""
    return [
        Sample(
            variant, i, "w", "", "all", metric, value or 0, unit, better, value is not None, point
        )
        for i, value in enumerate(values, 1)
    ]


@cache
def _program():
    return typer.main.get_command(cli.app)


def run(*arguments):
    """Any command. Returns its status and what it printed."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with (
        patch("vbench.cli.plugins.load_plugins", lambda _: builtin_plugins()),
        patch("os.fsync", lambda _: None),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        status = _program().main(list(map(str, arguments)), standalone_mode=False)
    printed = out.buffer.getvalue().decode()
    said = " ".join((printed + err.getvalue()).split())
    return SimpleNamespace(status=status or 0, stdout=printed, said=said)


@contextlib.contextmanager
def _files(runs):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.csv") for number in range(len(runs))]
        for path, samples in zip(paths, runs, strict=True):
            axes = list(dict.fromkeys(axis for sample in samples for axis in sample.params))
            path.write_bytes(samples_csv.render(samples, axes, []))
        yield paths


def report(samples):
    """With `found`, which is summary.json."""
    with _files([samples]) as (path,):
        done = run("report", path, "--format", "junit")
        done.found = json.loads((path.parent / "summary.json").read_text())
    return done


def _on_runs(command, runs, options):
    with _files(runs) as paths:
        done = run(command, *paths, "--json", *options)
    done.found = json.loads(done.stdout)
    return done


def compare(old, new, *options):
    return _on_runs("compare", [old, new], ["--fail-over", "5%", *options])


def history(runs, *options):
    return _on_runs("history", runs, options)
