"""Loads plugins. One that is broken is named, and stops nothing else."""

import hashlib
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

from vbench import __version__
from vbench.hookspecs import KINDS
from vbench.model.errors import InputError, choose_from
from vbench.model.plugins.action import Action
from vbench.model.plugins.base import Plugin
from vbench.model.plugins.monitor import Monitor
from vbench.model.results.experiment import OWN_PACKAGE, UsedPlugin
from vbench.model.results.samples import ACTION_METRICS
from vbench.textfile import read_text

# The origin of vbench's own plugins, which is the name of their entry point.
BUILT_IN = "builtin"
T = TypeVar("T", bound=Plugin[Any])


@dataclass(frozen=True)
class Entry:
    kind: str
    plugin: Plugin[Any]
    origin: str
    # The Python package that it came from, and that package's version.
    package: str
    version: str

    def as_used(self, is_required: bool) -> UsedPlugin:
        code = "" if self.origin == BUILT_IN else _digest_of_code(self.plugin)
        return UsedPlugin(
            self.kind, self.plugin.name, self.package, self.version, code, is_required
        )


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
            if point.name == BUILT_IN or not point.dist:
                registry.add(point.name, point.load, OWN_PACKAGE, __version__)
            else:
                registry.add(point.name, point.load, point.dist.name, point.dist.version)
        for path in paths:
            if not path.exists():
                raise InputError(f"--plugin {path}: no such file", "Name a .py file or a package.")
            modules, package, version = _modules_at(path)
            for module in modules:
                registry.add(str(module), partial(_import_path, module), package, version)
        if say:
            for problem in registry.problems:
                say(f"warning: {problem}")
        return registry

    def add(
        self, origin: str, load: Callable[[], object], package: str = "", version: str = ""
    ) -> None:
        try:
            module = load()
            self._manager.register(module, name=origin)
            found = self._collect(module, origin)
        except (Exception, SystemExit) as error:
            self.problems.append(f"plugin {origin} was not loaded: {type(error).__name__}: {error}")
            return
        for kind, plugin in found:
            self._enter(Entry(kind, plugin, origin, package or origin, version))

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

    def _collect(self, module: object, origin: str) -> list[tuple[str, Plugin[Any]]]:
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
                    found.append((kind.__name__.lower(), plugin))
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
        return [metric.name for metric in (*metrics, *ACTION_METRICS)]

    def get(self, kind: Callable[..., T], name: str) -> T:
        label = kind.__name__.lower()
        if (label, name) not in self.entries:
            message = f"there is no {label} plugin `{name}`"
            raise InputError(message, choose_from(name, self.all(kind)))
        plugin: T = self.entries[label, name].plugin  # type: ignore[assignment]
        return plugin


def _digest_of_code(plugin: Plugin[Any]) -> str:
    """Of the module that defines it, or of the whole package if it is in one."""
    top = sys.modules.get(type(plugin).__module__.partition(".")[0])
    files = [path for root in getattr(top, "__path__", ()) for path in Path(root).rglob("*.py")]
    files = sorted(files) or [Path(getattr(top, "__file__", None) or "")]
    contents = b"".join(file.read_bytes() for file in files if file.is_file())
    return hashlib.sha256(contents).hexdigest()[:12]


def _modules_at(path: Path) -> tuple[list[Path], str, str]:
    """A file or a package; or those that a project's pyproject.toml names as its plugins.

    With them come the name and the version of the whole.
    """
    project = path / "pyproject.toml"
    if not project.is_file() or (path / "__init__.py").exists():
        return [path], path.resolve().name, ""
    try:
        about = tomli.loads(read_text(project))["project"]
        points = about["entry-points"]["vbench"]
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
    return modules, str(about.get("name", path.resolve().name)), str(about.get("version", ""))


def _import_path(path: Path) -> object:
    name = f"vbench_plugin_{path.resolve().stem}"
    file = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(name, file)
    if not file.exists() or spec is None or spec.loader is None:
        raise ImportError("it is neither a .py file nor a package")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
