"""The guest images that the images for servers hold, so that a run needs no mirror."""

from dataclasses import replace
from functools import partial

import pytest

from tests.helpers import MINIMAL, builtin_plugins, load, machine, plan, write
from vbench import locations
from vbench.agent.system.files import boot_id
from vbench.campaign.request import Request
from vbench.image import builder, cache
from vbench.image.bundled import held_guests
from vbench.image.recipe import Recipe
from vbench.model.facts import Probe
from vbench.model.settings.knob import Reading
from vbench.plan.machines.host_devices import PACKAGES as FIRMWARE
from vbench.plan.storage.mounts import FORMATS
from vbench.scenario.loader import bundled_scenarios


@pytest.mark.parametrize("name", bundled_scenarios())
def test_they_have_all_that_a_bundled_scenario_needs(name):
    held = {recipe.plain: set(recipe.packages) for recipe in held_guests().values()}
    for scale in load(name).scales:
        request = Request(name, scale, lab=True)
        made = request.dry_plan(request.load_scenario(builtin_plugins()), print)
        for recipe in made.images.values():
            assert held[recipe.plain] >= set(recipe.packages)


def test_they_have_all_that_planning_adds():
    added = {*FIRMWARE.values(), *(package for package, _ in FORMATS.values())}
    assert added <= set(held_guests()["guest"].packages)


@pytest.fixture
def builds(own_cache, tmp_path, monkeypatch):
    """On a machine that holds an image with stress-ng and tgt: the builds that take place."""
    made = []

    def build(recipe, tools, beneath, *_):
        made.append((recipe.packages, beneath and beneath.parent.name))
        return dict.fromkeys(recipe.packages, "1")

    monkeypatch.setattr(builder, "build", build)
    monkeypatch.setattr(cache, "HELD", tmp_path / "held")
    held = Recipe("guest", packages=("stress-ng", "tgt"))
    monkeypatch.setattr(cache, "held_guests", lambda: {"guest": held})
    with cache.ImageCache() as images:
        image = images.obtain("guest", held, print)
    cache.HELD.mkdir()
    image.path.rename(cache.HELD / image.key)
    made.clear()
    return made


def test_a_held_image_serves_whatever_needs_no_more(builds, tmp_path):
    with cache.ImageCache() as images:
        obtain = partial(images.obtain, "guest", say=print)
        for packages in ((), ("tgt",)):
            assert obtain(Recipe("guest", packages=packages)).path.parent == cache.HELD
        assert not builds
        obtain(Recipe("guest", packages=("tgt",), files=(("/f", write(tmp_path, "mine")),)))
        obtain(Recipe("guest", packages=("tgt", "vim")))
        obtain(Recipe("guest", ("smc-lo",)))
    assert builds == [((), "held"), (("tgt", "vim"), "held"), ((), None)]


def test_planning_counts_the_files_that_take_the_live_systems_memory(builds, tmp_path, monkeypatch):
    def probe(knob, value):
        """Every folder is on a tmpfs."""
        is_stat = "'stat'" in repr(knob.spec)
        return Probe([Reading("", None, "1021994 4096 2000000 2000000 tmpfs")] if is_stat else ())

    def obstacles(text, *sets):
        made = plan(text, sets=["run.allow_ram=true", *sets], facts=facts, folder=tmp_path)
        return [one.error.message for one in made.obstacles]

    facts = replace(machine(memory=3 << 30), machine=boot_id(), probe=probe)
    monkeypatch.setattr(locations, "LIVE_PAYLOAD", tmp_path)
    assert obstacles(MINIMAL, "guests.vm.disks.test.size=2GiB") == []
    (refusal,) = obstacles(MINIMAL, "guests.vm.disks.test.size=2GiB", "guests.vm.memory=1GiB")
    assert "1 GiB is available beside the 2 GiB of images and test disks in RAM" in refusal
    write(tmp_path, "#!/bin/sh", "tool")
    (refusal,) = obstacles(MINIMAL + '[images.guest]\nfiles."/bin/tool" = "tool"\n')
    assert "beside the 3.016 GiB" in refusal
