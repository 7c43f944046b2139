import shutil

import pytest

from tests.helpers import ROOT, vbench
from vbench.image import builder, recipe
from vbench.image.cache import ImageCache
from vbench.image.recipe import Recipe


def test_the_key_is_the_content(tmp_path, monkeypatch):
    original = Recipe("guest").key()
    shutil.copytree(ROOT / "images", tmp_path / "images", copy_function=shutil.copyfile)
    monkeypatch.setattr(recipe, "bundled", lambda name: tmp_path / name)
    assert Recipe("guest").key() == Recipe("guest").with_packages(["fio"]).key() == original
    extra = tmp_path / "tool"
    extra.write_text("one")
    keys = {original, Recipe("guest").with_packages(["jq"]).key()}
    keys |= {Recipe("guest", files=((target, extra),)).key() for target in ("/a", "/b")}
    extra.write_text("two")
    keys.add(Recipe("guest", files=(("/a", extra),)).key())
    (tmp_path / "images/guest/mkosi.extra/new").touch()
    assert len(keys | {Recipe("guest").key()}) == 6


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """The cache's bookkeeping alone. tests/guest builds with mkosi."""
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path))
    made = []
    monkeypatch.setattr(builder, "build", lambda recipe, *_: made.append(recipe) or {})
    return made


def test_prune_keeps_the_latest_and_what_is_in_use(builds):
    with ImageCache() as cache:
        old = cache.obtain("guest", Recipe("guest", packages=("jq",)), print)
    with ImageCache() as cache:
        new = cache.obtain("guest", Recipe("guest"), print)
        assert cache.obtain("guest", Recipe("guest"), print) == new
        assert len(builds) == 2
        assert old.key in vbench("image", "list").stdout
        vbench("image", "prune")
        assert cache.images() == [new]
        assert "in use" in vbench("image", "prune", "--all").stderr
    vbench("image", "prune", "--all")
    assert ImageCache().images() == []
