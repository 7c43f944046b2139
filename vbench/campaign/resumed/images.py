"""The images for a resumed run: those that it began with, or ones that measure alike."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from vbench.image.cache import Image, ImageCache
from vbench.image.recipe import Recipe, digest_of, walk
from vbench.model.errors import InputError
from vbench.model.plugins.workload import Workload
from vbench.model.results.run import RunInfo
from vbench.model.units import counted
from vbench.plan.planner import Plan

KERNEL = re.compile(r"linux-image-.*|kernel(-core)?")


def images_for(
    earlier: RunInfo, plan: Plan, cache: ImageCache, say: Callable[[str], None]
) -> tuple[dict[str, Image], list[str]]:
    """Also returns a note for each image that is not the one that the run began with."""
    images, notes = {}, []
    for label, recipe in plan.images.items():
        recorded = earlier.images.get(label)
        if recorded is None or not _has_same_files(earlier, label, recipe, cache):
            message = f"a file of the image {label} has changed since the run began"
            raise InputError(message, "Put it back as it was, or start a new run.")
        image = _cached(recorded, cache) or cache.obtain(label, recipe, say)
        if not recipe.disk and not _is_recorded(image, recorded):
            notes.append(_judge(label, recorded["packages"], image.packages, _tools(plan, recipe)))
            say(notes[-1])
        images[label] = image
    return images, notes


def files_of(recipe: Recipe) -> list[tuple[str, str, str]]:
    """The user's files in an image, each with its digest."""
    found = []
    for target, root in recipe.files:
        for path in walk(root):
            found.append((target, str(path.relative_to(root)), digest_of(path)))
    return found


def files_input(label: str) -> str:
    """Their name among a run's `inputs`."""
    return f"a file of the image {label}"


def _has_same_files(earlier: RunInfo, label: str, recipe: Recipe, cache: ImageCache) -> bool:
    recorded = earlier.images[label]
    if recipe.key() == recorded["digest"]:
        return True
    if recipe.disk:
        return False
    # Where `inputs` has the files, they have been compared. Otherwise only the image has them.
    is_compared = not recipe.files or files_input(label) in earlier.inputs
    return is_compared or _cached(recorded, cache) is not None


def _cached(recorded: Mapping[str, Any], cache: ImageCache) -> Image | None:
    for image in cache.images():
        if _is_recorded(image, recorded) and not image.damage:
            return cache.hold(image.path)
    return None


def _is_recorded(image: Image, recorded: Mapping[str, Any]) -> bool:
    wanted = recorded["digest"], recorded["built"], recorded["packages"]
    return (image.key, image.built, image.packages) == wanted


def _tools(plan: Plan, recipe: Recipe) -> set[str]:
    """The packages that the scenario and its workloads ask for."""
    asked = set(recipe.packages)
    for spec in (spec for trial in plan.trials for spec in trial.workloads()):
        plugin: Workload[Any] = plan.scenario.registry.get(Workload, spec.plugin)
        asked.update(plugin.packages(spec.params))
    return {package.partition("=")[0] for package in asked}


def _judge(label: str, then: Mapping[str, str], now: Mapping[str, str], tools: set[str]) -> str:
    changed = sorted(name for name in {*then, *now} if then.get(name) != now.get(name))
    for name in changed:
        if name in tools or KERNEL.fullmatch(name):
            raise InputError(
                f"the run's image {label} is no longer cached, and a new one differs:"
                f" {name} was {then.get(name, 'absent')}, and is {now.get(name, 'absent')}",
                "Resume it where its image is cached, or start a new run.",
            )
    others = f" The versions of {counted(len(changed), 'other package')} differ." if changed else ""
    return (
        f"The run was resumed with another build of the image {label},"
        f" which has the same kernel and tools.{others}"
    )
