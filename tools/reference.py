"""Writes the pages of docs/reference that come from the code. A test fails when they are stale."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tools import public_api
from vbench.cli import app
from vbench.hookspecs import KINDS
from vbench.model.units import format_size
from vbench.registry import Registry
from vbench.scenario.site import SiteFile
from vbench.scenario.tables.file import file_model

FOLDER = Path(__file__).parents[1] / "docs/reference"
STAMP = "<!-- Made from the code by `make docs`. -->"
MOST_WRITTEN_WORDS = 32_000


def written_words(docs: Path) -> int:
    """As `wc -w` counts them, in every page that isn't made from the code."""
    texts = (page.read_text() for page in docs.rglob("*.md"))
    return sum(len(text.split()) for text in texts if not text.startswith(STAMP))


def _cell(text: str) -> str:
    return " ".join(text.replace("|", "\\|").replace("<", "&lt;").split())


def _paragraphs(docstring: str | None) -> str:
    return inspect.cleandoc(docstring or "").replace("<", "&lt;")


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _parts(inner)


def _default(info: FieldInfo) -> str:
    value = info.default
    if info.is_required():
        return "required"
    if value is None or isinstance(value, BaseModel) or value in ((), [], {}, ""):
        return ""
    is_size = "parse_size" in repr(info.metadata)
    return f"`{format_size(value) if is_size else json.dumps(value).removesuffix('.0')}`"


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, info in model.model_fields.items():
        key, parts = prefix + (info.alias or name), list(_parts(info.annotation))
        choices = [
            json.dumps(c) for part in parts if get_origin(part) is Literal for c in get_args(part)
        ]
        text = info.description or ""
        if len(choices) > 1:
            # Sorted, since typing's cache may give a Literal the order of an equal one.
            text += f" One of {', '.join(sorted(choices))}."
        if text:
            yield f"| `{key}` | {_default(info)} | {_cell(text)} |"
        for inner in (p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)):
            joints: dict[Any, str] = {dict: ".NAME.", list: "[]."}
            yield from _rows(inner, key + joints.get(get_origin(info.annotation), "."))


def _table(model: type[BaseModel]) -> list[str]:
    rows = list(_rows(model))
    return ["| Key | Default | Meaning |", "|---|---|---|", *rows, ""] if rows else []


def _plugins() -> Iterator[str]:
    entries = [entry for entry in Registry.load().entries.values() if entry.origin == "builtin"]
    for hook, kind in KINDS.items():
        yield f"## {hook.removeprefix('vbench_').title()}\n"
        for plugin in sorted(
            (e.plugin for e in entries if isinstance(e.plugin, kind)), key=lambda p: p.name
        ):
            yield f"### {plugin.name}\n\n{_paragraphs(type(plugin).__doc__)}\n"
            yield from _table(plugin.params)


def _commands(group: Any, prefix: str) -> Iterator[str]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix} {name}")
            continue
        yield f"## {prefix} {name}\n\n{_paragraphs(command.help)}\n"
        if command.params:
            yield from ["| Argument | Meaning |", "|---|---|"]
        for one in command.params:
            is_option = one.param_type_name == "option"
            words = (
                [" / ".join(one.opts + one.secondary_opts), one.metavar]
                if is_option
                else [one.metavar or one.name.upper()]
            )
            yield f"| `{_cell(' '.join(filter(None, words)))}` | {_cell(one.help or '')} |"
        yield ""


def pages() -> dict[str, str]:
    parts = {
        "scenario": ("Every key of a scenario", _table(file_model(Registry.load()))),
        "site": ("Every key of a site", _table(SiteFile)),
        "plugins": ("The built-in plugins and their parameters", list(_plugins())),
        "api": ("The Python API", list(public_api.reference())),
        "commands": ("Every command", list(_commands(typer.main.get_command(app), "vbench"))),
    }
    made = {}
    for name, (title, lines) in parts.items():
        text = "\n".join([STAMP, f"# {title}\n", *lines]).rstrip() + "\n"
        made[f"{name}.md"] = re.sub(r"\n{3,}", "\n\n", text)
    return made


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
