"""report.md."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from vbench.api import FLAGS, Report, Run, Summary
from vbench_plugins.reports.blocks import (
    Block,
    Code,
    Fold,
    Heading,
    Items,
    Lead,
    Prose,
    Table,
    TableCell,
    Text,
)
from vbench_plugins.reports.outline import outline, subtitle
from vbench_plugins.reports.wording import QUOTED, has_backquotes


def _plain(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+>=]", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace("\n", "<br>")


def _with_code(text: str) -> str:
    """What is in backquotes stays code. In a table, a bar would end its cell even there."""
    parts = QUOTED.split(text)
    return "".join(
        f"`{part}`" if n % 2 and "|" not in part else _plain(f"`{part}`" if n % 2 else part)
        for n, part in enumerate(parts)
    )


def _paragraphs(blocks: Sequence[Block], words: Callable[[str], str]) -> Iterator[str]:
    def cell(one: str | TableCell) -> str:
        if isinstance(one, str):
            return words(one)
        return words(one.text) if one.tone == "plain" else f"**{words(one.text)}**"

    for block in blocks:
        match block:
            case Heading(text):
                yield f"### {_plain(text)}"
            case Text(text) | Lead(text):
                yield words(text)
            case Prose(text):
                yield text.strip()
            case Code(text):
                # Indented, it would be a part of any list before it.
                fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
                yield f"{fence}\n{text}\n{fence}"
            case Items(items):
                yield "\n".join(f"- {words(item)}" for item in items)
            case Fold(title, inner):
                yield f"### {_plain(title)}"
                yield from _paragraphs(inner, words)
            case Table(header, rows, numeric):
                columns = block.columns()
                lines = [[cell(row[n]) for n in columns] for row in (header, *rows)]
                lines.insert(1, ["--:" if n in numeric else "---" for n in columns])
                yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Markdown(Report):
    """The report's text and tables, for a pull request or a wiki."""

    name = "markdown"

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        parts = [f"# {_plain(run.info.title)}", subtitle(run)]
        parts += [f"> **{flag.capitalize()}.** {FLAGS.get(flag, '')}" for flag in run.info.flags]
        words = _plain if has_backquotes(run) else _with_code
        for section in outline(run, summary):
            parts += [f"## {section.title}", *_paragraphs(section.blocks, words)]
        return {"report.md": "\n\n".join(parts).encode() + b"\n"}
