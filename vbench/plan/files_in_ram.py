"""The memory that a run's own files take from its guests, as they do on the live system."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from vbench import locations
from vbench.agent.system.files import boot_id
from vbench.image.cache import ImageCache, held_for
from vbench.image.recipe import Recipe
from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import format_size
from vbench.plan.context import Obstacle
from vbench.plan.cpu.capacity import memory_shortfalls

# An image that is built on a held one: its tree, its filesystem, and libvirt's copy of that.
BUILT_IMAGE = 3 << 30


def lacks_of_memory(
    trials: Sequence[TrialSpec],
    facts: Mapping[str, HostFacts],
    disks_in_ram: Mapping[str, int],
    recipes: Iterable[Recipe],
) -> Iterator[Obstacle]:
    """Where the guests would fit but for those files. `disks_in_ram` has the bytes by role."""
    taken: Counter[str] = Counter()
    for role, size in disks_in_ram.items():
        taken[facts[role].machine or role] += size
    if locations.is_live():
        taken[boot_id()] += sum(map(_memory_for_image, recipes))
    if not taken.total() or any(memory_shortfalls(trials, facts)):
        return
    left = {
        role: replace(known, memory=max(0, known.memory - taken[known.machine or role]))
        for role, known in facts.items()
        if known.memory is not None
    }
    if shortfall := next(memory_shortfalls(trials, {**facts, **left}), None):
        message = (
            f"{shortfall} beside the {format_size(taken.total())} of images and test disks in RAM"
        )
        hint = "Make the guests or their disks smaller, or give the site's disk a `path`."
        yield Obstacle(InputError(message, hint))


def _memory_for_image(recipe: Recipe) -> int:
    if recipe.disk:
        return recipe.disk.stat().st_blocks * 512
    if held_for(recipe) and not recipe.files:
        return 0
    # What is built already is no part of the memory that is available.
    return 0 if (ImageCache().root / recipe.key()).exists() else BUILT_IMAGE
