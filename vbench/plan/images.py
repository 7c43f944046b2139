"""Collects the images that a run needs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from vbench.image.recipe import Recipe
from vbench.model.errors import InputError, Key, choose_from
from vbench.plan.files import ScenarioFiles
from vbench.scenario.models import ScenarioFile

GUEST = "guest"


class Images:
    """Gives each distinct recipe a name. Workloads' packages go into every variant's image."""

    def __init__(self, files: ScenarioFiles) -> None:
        self._files = files
        self._recipes: dict[str, Recipe] = {}
        self._needs: dict[str, set[str]] = {}

    def use(self, name: str, file: ScenarioFile, user: Key) -> str:
        recipe = self._recipe(name, file, (*user, "image"), ())
        label, number = name, 1
        while self._recipes.setdefault(label, recipe) != recipe:
            number += 1
            label = f"{name}.{number}"
        return label

    def need(self, label: str, packages: Iterable[str]) -> None:
        self._needs.setdefault(label, set()).update(packages)

    def is_customised(self, label: str) -> bool:
        return bool(self._recipes[label].files)

    def recipe(self, label: str) -> Recipe:
        return self._recipes[label].with_packages(self._needs.get(label, ()))

    def _recipe(self, name: str, file: ScenarioFile, key: Key, below: tuple[str, ...]) -> Recipe:
        if name == GUEST and (name not in file.images or name in below):
            return Recipe(GUEST)
        if name not in file.images:
            hint = choose_from(name, {GUEST, *file.images})
            raise InputError(f"there is no image `{name}`", hint, key)
        if name in below:
            raise InputError("images extend in a circle", "Remove one link.", key)
        table = file.images[name]
        parent = self._recipe(table.extends, file, ("images", name, "extends"), (*below, name))
        files = dict(parent.files)
        for target, source in table.files.items():
            try:
                if not target.startswith("/") or ".." in PurePosixPath(target).parts:
                    hint = 'Write it like "/usr/local/bin/tool" = "tool.sh".'
                    raise InputError("the key must be an absolute path in the image", hint)
                files[target] = self._files.find(source)
            except InputError as error:
                raise error.under("images", name, "files", target) from None
        return replace(parent, packages=parent.packages + table.packages, files=(*files.items(),))
