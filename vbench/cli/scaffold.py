"""Writes a new plugin's package from the templates."""

import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from vbench.hookspecs import KINDS
from vbench.model.errors import InputError, choose_from
from vbench.registry import Registry

EXAMPLES = {
    "storage": "vbench run example.toml --site site.toml",
    "backend": "vbench run example.toml --lab",
    "rule": "vbench audit example.conf",
    "importer": "vbench report example.times --out report",
}


def write_package(kind: str, given: str) -> Path:
    hooks = {own.__name__.lower(): hook for hook, own in KINDS.items()}
    kind, folder = kind.lower(), Path(given)
    if kind not in hooks:
        raise InputError(f"there is no kind of plugin `{kind}`", choose_from(kind, hooks))
    name = folder.name.lower().replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 40:
        raise InputError(
            f"`{folder.name}` can't name a plugin", "Use letters, digits and -, as in acme-nic."
        )
    if (kind, name) in Registry.load().entries:
        raise InputError(f"there is a {kind} `{name}` already", "Choose another name.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in the way", "Choose another name, or move it.")
    module = f"vbench_{kind}_{name.replace('-', '_')}"
    words = {"name": name, "kind": kind, "module": module, "hook": hooks[kind]}
    # The ending keeps it clear of the names that the package imports.
    words["Class"] = name.title().replace("-", "") + kind.title()
    words["example"] = EXAMPLES.get(kind, "vbench run example.toml")
    templates = resources.files(__package__).joinpath("templates")
    template = templates.joinpath(f"{kind}.txt").read_text()
    _, *pieces = re.split(r"^--- (\S+)\n", template, flags=re.MULTILINE)
    parts = dict(zip(pieces[::2], pieces[1::2], strict=True))
    parts["code"] += "\n\n@hookimpl\ndef @@hook():\n    return [@@Class()]\n"
    # Any other part is called by its file's name.
    paths = {
        "code": f"{module}/__init__.py",
        "test": f"tests/test_{module}.py",
        "scenario": "example.toml",
    }
    files = {paths.get(part, part): text for part, text in parts.items()}
    files["pyproject.toml"] = templates.joinpath("pyproject.txt").read_text()
    files["README.md"] = templates.joinpath("readme.txt").read_text()
    for path, text in files.items():
        file = folder / _filled(path, words)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(_filled(text, words))
    return folder


def _filled(template: str, words: Mapping[str, str]) -> str:
    return re.sub(r"@@([A-Za-z]+)", lambda word: words[word[1]], template)
