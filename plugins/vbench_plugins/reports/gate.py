"""The section of a report on what the gate of `vbench compare` or `vbench history` decided."""

from collections.abc import Iterator

from vbench.api import Gate
from vbench_plugins.reports.blocks import Block, Table, TableCell, Text


def blocks(gate: Gate | None) -> Iterator[Block]:
    if gate is None:
        return
    yield Text(gate.sentence)
    rows: list[list[str | TableCell]] = [
        [
            check.name,
            TableCell(check.outcome, "bad" if check.outcome == "failed" else "plain"),
            check.reason,
        ]
        for check in gate.checks
        if check.outcome != "passed"
    ]
    if rows:
        yield Table(["", "outcome", "why"], rows)
