"""Collects the images that a run needs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from vbench.image.own import disk_format
from vbench.image.recipe import GUESTS, Recipe
from vbench.model.errors import InputError, Key, choose_from, under
from vbench.model.plugins.workload import TOOL_FOLDERS
from vbench.model.spec.guest import Login
from vbench.plan.files import ScenarioFiles
from vbench.scenario.tables.file import ScenarioFile

# Programs that a bundled image packages, and Debian does not.
PACKAGED = {"fedora": ("uperf",)}


class Images:
    """Gives each distinct recipe a name. Workloads' packages go into every variant's image."""

    def __init__(self, files: ScenarioFiles) -> None:
        self._files = files
        self._recipes: dict[str, Recipe] = {}
        self._needs: dict[str, set[str]] = {}
        self.logins: dict[str, Login] = {}
        self._tools: dict[str, dict[str, Path]] = {}

    def use(self, name: str, file: ScenarioFile, user: Key, architecture: str) -> str:
        recipe = self._recipe(name, file, (*user, "image"), ())
        if not recipe.disk:
            recipe = replace(recipe, architecture=architecture)
        table = file.images.get(name)
        if recipe.disk and (user[0] == "hosts" or not table or not table.disk):
            hint = "It can only be a guest's `image`, as it is."
            raise InputError("your own disk can't be used for this", hint, (*user, "image"))
        label, number = recipe.named(name), 1
        while self._recipes.setdefault(label, recipe) != recipe:
            number += 1
            label = f"{recipe.named(name)}.{number}"
        if table and table.disk:
            with under("images", name, "identity"):
                key = table.identity and str(self._files.find_private(table.identity, "a key"))
            self.logins[label] = Login(table.user, key)
        return label

    def need(self, label: str, packages: Iterable[str]) -> None:
        self._needs.setdefault(label, set()).update(packages)

    def has_tool(self, label: str, name: str) -> bool:
        recipe = self._recipes[label]
        own = (PurePosixPath(target).name for target, _ in recipe.files)
        return (
            bool(recipe.disk)
            or name in own
            or any(name in PACKAGED.get(p, ()) for p in recipe.profiles)
        )

    def add_tool(self, label: str, name: str, source: Path) -> None:
        target = f"{TOOL_FOLDERS}/{name}" if source.is_dir() else f"/usr/local/bin/{name}"
        self._tools.setdefault(label, {})[target] = source

    def is_customised(self, label: str) -> bool:
        return bool(self._recipes[label].files)

    def recipe(self, label: str) -> Recipe:
        recipe = self._recipes[label].with_packages(self._needs.get(label, ()))
        return replace(recipe, files=(*recipe.files, *sorted(self._tools.get(label, {}).items())))

    def _recipe(self, name: str, file: ScenarioFile, key: Key, below: tuple[str, ...]) -> Recipe:
        if name in GUESTS and (name not in file.images or name in below):
            return Recipe("guest", GUESTS[name])
        if name not in file.images:
            hint = choose_from(name, {*GUESTS, *file.images})
            raise InputError(f"there is no image `{name}`", hint, key)
        if name in below:
            raise InputError("images extend in a circle", "Remove one link.", key)
        table = file.images[name]
        if table.disk:
            with under("images", name, "disk"):
                disk_format(disk := self._files.find_private(table.disk, "a VM's own disk"))
            return Recipe("guest", disk=disk)
        parent = self._recipe(table.extends, file, ("images", name, "extends"), (*below, name))
        if table.release:
            if "fedora" in parent.profiles:
                message = "that is a release of Debian, and the image is Fedora"
                raise InputError(message, "Leave it out.", ("images", name, "release"))
            parent = replace(parent, release=table.release)
        files = dict(parent.files)
        for target, source in table.files.items():
            with under("images", name, "files", target):
                is_plain = "\0" not in target and ".." not in PurePosixPath(target).parts
                if not target.startswith("/") or not is_plain:
                    hint = 'Write it like "/usr/local/bin/tool" = "tool.sh".'
                    raise InputError("the key must be an absolute path in the image", hint)
                files[target] = self._files.find(source)
        return replace(parent, packages=parent.packages + table.packages, files=(*files.items(),))
