"""The names that plugins and programs may rely on, read from the source, and their reference."""

import functools
import itertools
import pkgutil
from collections.abc import Iterator
from pathlib import Path

import griffe

from tools.api_sections import KIND_SECTIONS, SHARED_SECTIONS
from vbench.model.grouping import grouped
from vbench.model.spec.options import options_of

MODULES = ("vbench.api", "vbench.testing", "vbench.campaign", "vbench.agent.api")


@functools.cache
def _package() -> griffe.Object | griffe.Alias:
    return griffe.load("vbench", search_paths=[Path(__file__).parents[1]])


def exported(module: str) -> Iterator[griffe.Object]:
    """Each name of the module's `__all__`, or else each that it imports, where it is defined."""
    found = _package()[module.removeprefix("vbench.")]
    for name in found.exports or found.imports:
        member = found[str(name)]
        yield member.final_target if member.is_alias else member


def members(thing: griffe.Object) -> Iterator[griffe.Function | griffe.Attribute]:
    """A class's own public methods, properties and fields."""
    for name, member in thing.members.items():
        if isinstance(member, griffe.Function | griffe.Attribute) and not name.startswith("_"):
            yield member


def description(thing: griffe.Object) -> str:
    """Its docstring, or for a field its declaration or the comment above it."""
    if thing.docstring:
        return thing.docstring.value
    if isinstance(thing, griffe.Attribute) and str(thing.value).startswith("option("):
        owner = pkgutil.resolve_name(thing.path.rpartition(".")[0])
        if declared := options_of(owner)[thing.name].description:
            return declared
    above = reversed(thing.module.lines[: (thing.lineno or 1) - 1])
    comment = itertools.takewhile(lambda line: line.startswith("# "), map(str.strip, above))
    return " ".join(line.removeprefix("# ") for line in reversed(list(comment)))


def _declaration(thing: griffe.Object) -> str:
    if isinstance(thing, griffe.Function):
        return thing.signature(return_type=True).replace("(self, ", "(").replace("(self)", "()")
    if isinstance(thing, griffe.Class):
        bases = f"({', '.join(map(str, thing.bases))})" if thing.bases else ""
        return f"class {thing.name}{bases}"
    assert isinstance(thing, griffe.Attribute)
    return f"{thing.name}: {thing.annotation}" if thing.annotation else thing.name


def _entry(thing: griffe.Object) -> Iterator[str]:
    yield f"### {thing.name}\n"
    if not thing.is_attribute:
        yield f"`{_declaration(thing)}`\n"
    yield f"{description(thing)}\n"
    if not isinstance(thing, griffe.Class):
        return
    maker = thing.members.get("__init__")
    if isinstance(maker, griffe.Function) and "dataclass" not in thing.labels:
        call = _declaration(maker).replace("__init__", thing.name).removesuffix(" -> None")
        yield f"- `{call}`"
    for member in members(thing):
        text = " ".join(description(member).split())
        if "abstractmethod" in member.labels:
            text = f"A plugin must have this. {text}"
        yield f"- `{_declaration(member)}` {text}".rstrip()
    yield ""


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-').replace('.', '')})"


def _by_kind() -> Iterator[str]:
    by_module = grouped(
        exported("vbench.api"),
        lambda thing: thing.module.path.removeprefix("vbench.").removeprefix("model."),
    )
    for section in (SHARED_SECTIONS[0], *KIND_SECTIONS, *SHARED_SECTIONS[1:]):
        yield f"## {section.title}\n\n{section.text}\n"
        if section.also:
            yield f"Its author also needs {', '.join(map(_link, section.also))}.\n"
        for module in section.modules:
            for thing in sorted(by_module.pop(module), key=_place):
                yield from _entry(thing)
    assert not by_module, f"tools/api_sections.py has no section for {', '.join(by_module)}"


def _place(thing: griffe.Object) -> tuple[bool, bool, int]:
    """The plugin's own class first, then the other classes and functions, and constants last."""
    bases = map(str, thing.bases) if isinstance(thing, griffe.Class) else ()
    is_plugin = any(base.startswith("Plugin") for base in bases)
    return not is_plugin, thing.is_attribute, thing.lineno or 0


def reference() -> Iterator[str]:
    kinds, shared = ([_link(one.title) for one in own] for own in (KIND_SECTIONS, SHARED_SECTIONS))
    yield "A plugin imports only from `vbench.api`. Start with the section for its kind.\n"
    yield f"- The kinds of plugin are {', '.join(kinds)}."
    yield f"- They share {', '.join(shared)}."
    yield f"- The other modules are {', '.join(map(_link, MODULES[1:]))}.\n"
    yield from _by_kind()
    for module in MODULES[1:]:
        docstring = _package()[module.removeprefix("vbench.")].docstring.value
        yield f"## {module}\n\n{docstring}\n"
        for thing in sorted(exported(module), key=lambda one: one.name.lower()):
            yield from _entry(thing)
