"""report.md."""

import re
from collections.abc import Iterator, Mapping, Sequence

from vbench.api import FLAGS, Report, Run, Summary
from vbench_plugins.reports.blocks import (
    Block,
    Code,
    Fold,
    Heading,
    Items,
    Prose,
    Table,
    TableCell,
    Text,
)
from vbench_plugins.reports.outline import outline, subtitle


def _plain(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+>=]", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace("\n", "<br>")


def _cell(cell: str | TableCell) -> str:
    if isinstance(cell, str):
        return _plain(cell)
    return _plain(cell.text) if cell.tone == "plain" else f"**{_plain(cell.text)}**"


def _paragraphs(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading(text):
                yield f"### {_plain(text)}"
            case Text(text):
                yield _plain(text)
            case Prose(text):
                yield text.strip()
            case Code(text):
                yield "\n".join(f"    {line}" for line in text.splitlines())
            case Items(items):
                yield "\n".join(f"- {_plain(item)}" for item in items)
            case Fold(title, inner):
                yield f"### {_plain(title)}"
                yield from _paragraphs(inner)
            case Table(header, rows, numeric):
                columns = block.columns()
                lines = [[_cell(row[n]) for n in columns] for row in (header, *rows)]
                lines.insert(1, ["--:" if n in numeric else "---" for n in columns])
                yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Markdown(Report):
    """The report's text and tables, for a pull request or a wiki."""

    name = "markdown"

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        parts = [f"# {_plain(run.info.title)}", subtitle(run)]
        parts += [f"> **{flag.capitalize()}.** {FLAGS.get(flag, '')}" for flag in run.info.flags]
        for section in outline(run, summary):
            parts += [f"## {section.title}", *_paragraphs(section.blocks)]
        return {"report.md": "\n\n".join(parts).encode() + b"\n"}
