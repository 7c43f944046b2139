"""Loads the plugins for a command, and warns of those that are broken."""

from collections.abc import Sequence
from pathlib import Path

from vbench.cli.views import terminal
from vbench.model.errors import InputError
from vbench.model.plugins.report import Report
from vbench.registry import Registry


def load_plugins(paths: Sequence[Path] | None) -> Registry:
    return Registry.load(paths or (), terminal.say)


def chosen_reports(formats: Sequence[str] | None, registry: Registry) -> list[Report]:
    """Those that --format names. JSON is always written, and is no plugin."""
    names = [name.strip().lower() for text in formats or () for name in text.split(",")]
    if not names:
        return [report for report in registry.all(Report).values() if report.default]
    reports = [registry.get(Report, "markdown" if n == "md" else n) for n in names if n != "json"]
    for report in reports:
        if report.history_only:
            raise InputError(f"{report.name} is only for histories", "Use `vbench history --out`.")
    return reports
