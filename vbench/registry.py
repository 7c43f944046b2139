"""Loads plugins. One that is broken is named, and stops nothing else."""

import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pluggy
import tomli

from vbench.hookspecs import KINDS
from vbench.model.errors import InputError, choose_from
from vbench.model.plugins.action import Action
from vbench.model.plugins.base import Plugin
from vbench.model.plugins.monitor import Monitor
from vbench.model.results.samples import DIP
from vbench.textfile import read_text

# The origin of vbench's own plugins, which is the name of their entry point.
BUILT_IN = "builtin"
T = TypeVar("T", bound=Plugin[Any])


@dataclass(frozen=True)
class Entry:
    kind: str
    plugin: Plugin[Any]
    origin: str


class Registry:
    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Entry] = {}
        self.problems: list[str] = []
        # The built-in plugins whose places users' plugins have taken.
        self.replaced: list[Plugin[Any]] = []
        self._manager = pluggy.PluginManager("vbench")

    @classmethod
    def load(
        cls, paths: Iterable[Path] = (), say: Callable[[str], None] | None = None
    ) -> "Registry":
        """Loads the installed plugins, vbench's own first, and then those at `paths`."""
        registry = cls()
        points = importlib.metadata.entry_points(group="vbench")
        for point in sorted(points, key=lambda p: (p.module != "vbench_plugins", p.name)):
            registry.add(point.name, point.load)
        for path in paths:
            if not path.exists():
                raise InputError(f"--plugin {path}: no such file", "Name a .py file or a package.")
            for module in _modules_at(path):
                registry.add(str(module), partial(_import_path, module))
        if say:
            for problem in registry.problems:
                say(f"warning: {problem}")
        return registry

    def add(self, origin: str, load: Callable[[], object]) -> None:
        try:
            module = load()
            self._manager.register(module, name=origin)
            found = self._collect(module, origin)
        except (Exception, SystemExit) as error:
            self.problems.append(f"plugin {origin} was not loaded: {type(error).__name__}: {error}")
            return
        for entry in found:
            self._enter(entry)

    def _enter(self, entry: Entry) -> None:
        """A user's plugin takes the place of a built-in one, and of no other."""
        key = entry.kind, entry.plugin.name
        first = self.entries.get(key)
        what = f"plugin {entry.origin}: the {entry.kind} `{entry.plugin.name}`"
        if first and first.origin != BUILT_IN:
            self.problems.append(f"{what} is ignored, because {first.origin} has one of that name")
            return
        if first:
            self.replaced.append(first.plugin)
            self.problems.append(f"{what} is used in place of the built-in one")
        self.entries[key] = entry

    def _collect(self, module: object, origin: str) -> list[Entry]:
        found = []
        for name in (name for name in dir(module) if name.startswith("vbench_")):
            function = getattr(module, name)
            if inspect.isroutine(function) and not hasattr(function, "vbench_impl"):
                self.problems.append(f"plugin {origin}: `{name}` is ignored, as it lacks @hookimpl")
        for hook in self._manager.get_hookcallers(module) or ():
            if hook.name not in KINDS:
                hint = choose_from(hook.name, KINDS)
                self.problems.append(f"plugin {origin}: there is no hook `{hook.name}`. {hint}")
                continue
            kind = KINDS[hook.name]
            # Called one by one: in a broadcast, one plugin's exception would skip the others.
            for implementation in hook.get_hookimpls():
                if implementation.plugin is not module:
                    continue
                plugins: Any = implementation.function()
                for plugin in plugins:
                    if not isinstance(plugin, kind) or not getattr(plugin, "name", ""):
                        raise TypeError(f"{hook.name} must return named {kind.__name__} objects")
                    found.append(Entry(kind.__name__.lower(), plugin, origin))
        return found

    def all(self, kind: Callable[..., T]) -> dict[str, T]:
        label = kind.__name__.lower()
        plugins: dict[str, Any] = {
            name: entry.plugin for (found, name), entry in self.entries.items() if found == label
        }
        return plugins

    def monitored(self) -> list[str]:
        """The names of all that can be measured beside a workload's own metrics."""
        monitors: dict[str, Monitor[Any]] = self.all(Monitor)
        actions: dict[str, Action[Any]] = self.all(Action)
        metrics = [metric for monitor in monitors.values() for metric in monitor.metrics]
        metrics += [metric for action in actions.values() for metric in action.metrics]
        return [metric.name for metric in (*metrics, DIP)]

    def get(self, kind: Callable[..., T], name: str) -> T:
        label = kind.__name__.lower()
        if (label, name) not in self.entries:
            message = f"there is no {label} plugin `{name}`"
            raise InputError(message, choose_from(name, self.all(kind)))
        plugin: T = self.entries[label, name].plugin  # type: ignore[assignment]
        return plugin


def _modules_at(path: Path) -> list[Path]:
    """A file or a package; or those that a project's pyproject.toml names as its plugins."""
    project = path / "pyproject.toml"
    if not project.is_file() or (path / "__init__.py").exists():
        return [path]
    try:
        points = tomli.loads(read_text(project))["project"]["entry-points"]["vbench"]
        names = [target.partition(":")[0].strip().replace(".", "/") for target in points.values()]
    except tomli.TOMLDecodeError as error:
        raise InputError(f"--plugin {path}: pyproject.toml is not valid TOML: {error}") from None
    except (KeyError, TypeError, AttributeError):
        message = f"--plugin {path}: pyproject.toml has no [project.entry-points.vbench]"
        raise InputError(message, "Add that, or name the plugin's .py file or package.") from None
    modules = []
    for name in names:
        places = (path / top / f"{name}{end}" for top in ("", "src") for end in ("", ".py"))
        if not (found := next(filter(Path.exists, places), None)):
            raise InputError(f"--plugin {path}: pyproject.toml names {name}, which isn't there")
        modules.append(found)
    return modules


def _import_path(path: Path) -> object:
    name = f"vbench_plugin_{path.resolve().stem}"
    file = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(name, file)
    if not file.exists() or spec is None or spec.loader is None:
        raise ImportError("it is neither a .py file nor a package")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
