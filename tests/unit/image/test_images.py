import os
import shutil

import pytest

from tests.helpers import MINIMAL, ROOT, plan, vbench
from vbench import process
from vbench.image import builder, debian, recipe
from vbench.image.cache import ImageCache
from vbench.image.files import add_files
from vbench.image.recipe import Recipe
from vbench.model.errors import InputError, VbenchError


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


def test_an_added_file_stays_inside_the_tree_whatever_links_lead_there(tmp_path):
    tree, outside, source = tmp_path / "tree", tmp_path / "outside", tmp_path / "tool"
    (tree / "usr/bin").mkdir(parents=True)
    outside.mkdir()
    (outside / "kept").write_text("kept")
    source.write_text("#!/bin/sh\n")
    links = {"bin": "usr/bin", "absolute": outside, "up": "../outside", "file": outside / "kept"}
    for name, destination in links.items():
        (tree / name).symlink_to(destination)
    (tree / "hard").hardlink_to(outside / "kept")
    for target in ("/bin/a", "/absolute/a", "/up/a", "/file", "/hard"):
        add_files(tree, target, source)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "kept"}
    for inside in ("usr/bin/a", f"{outside}/a".lstrip("/"), "outside/a", "file", "hard"):
        assert (tree / inside).stat().st_mode & 0o777 == 0o755
    with pytest.raises(VbenchError, match="can't be put into the image as /usr/bin"):
        add_files(tree, "/usr/bin", source)


@pytest.mark.parametrize("is_in_folder", [False, True])
@pytest.mark.parametrize(
    ("make", "cause"), [(os.mkfifo, "neither a file nor"), (lambda p: p.symlink_to(p), "a loop")]
)
def test_a_pipe_or_a_loop_among_an_image_s_files_is_refused(tmp_path, make, cause, is_in_folder):
    (tmp_path / "folder").mkdir()
    make(tmp_path / "folder/odd")
    source = "folder" if is_in_folder else "folder/odd"
    with pytest.raises(InputError, match=cause):
        plan(f'{MINIMAL}[images.guest]\nfiles."/opt/x" = "{source}"', folder=tmp_path)


def cut_short_with_no_list(image):
    (image.path / "contents.json").unlink()
    os.truncate(image.path / "root.img", 1 << 20)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda image: (image.path / "image.json").write_text(""), "image.json can't be read"),
        (lambda image: (image.path / "image.json").write_text("[1]"), "image.json can't be read"),
        (lambda image: os.truncate(image.path / "root.img", 4096), "root.img is cut short"),
        (lambda image: (image.path / "kernel").unlink(), "kernel is missing"),
        (cut_short_with_no_list, "root.img is cut short"),
    ],
)
def test_a_damaged_image_is_named_and_built_again(builds, monkeypatch, spoil, cause):
    def build(recipe, tools, beneath, scratch, result, log):
        process.run(["mke2fs", "-q", "-t", "ext4", result / "root.img", "8M"])
        (result / "kernel").write_text("kernel")
        return {}

    monkeypatch.setattr(builder, "build", build)
    said = []
    with ImageCache() as cache:
        spoil(cache.obtain("guest", Recipe("guest"), print))
    assert f"damaged: {cause}" in vbench("image", "list").stdout
    with ImageCache() as cache:
        image = cache.obtain("guest", Recipe("guest"), said.append)
    assert cause in said[0] and "Building" in said[1] and not image.damage
    spoil(image)
    vbench("image", "prune")
    assert ImageCache().images() == []


VENDOR = "https://apt.example.com/debian"


@pytest.mark.parametrize(
    ("system", "origins", "mirror"),
    [
        ("ubuntu", {VENDOR: "Example Inc"}, None),
        ("ubuntu", {VENDOR: None}, None),
        ("debian", {VENDOR: "Example Inc", "http://me:pw@mirror.invalid/d": "Debian"}, 1),
        ("debian", {"https://apt.example.com/x": None, "http://mirror.invalid/debian": None}, 1),
    ],
)
def test_only_debian_s_own_archive_is_taken_for_its_mirror(monkeypatch, system, origins, mirror):
    """apt knows a repository's origin once it has that one's lists."""

    def apt(argv):
        if "indextargets" in argv:
            known = (f"{uri.replace('me:pw@', '')}/ {by}\n" for uri, by in origins.items() if by)
            return "".join(known)
        return "".join(
            f"'{uri}/dists/stable/main/binary-amd64/Packages.xz' x 0\n" for uri in origins
        )

    monkeypatch.delenv("VBENCH_DEBIAN_MIRROR", raising=False)
    monkeypatch.setattr(debian.shutil, "which", lambda name, path=None: name == "apt-get")
    monkeypatch.setattr(debian.process, "run", apt)
    monkeypatch.setattr(debian.platform, "freedesktop_os_release", lambda: {"ID": system})
    assert debian.mirror() == (None if mirror is None else list(origins)[mirror])


@pytest.mark.parametrize("kernel", ["usr/lib/vbench/kernel", "usr/lib/modules/6.12/vmlinux", None])
def test_an_image_has_its_kernel_whatever_that_is_called(tmp_path, monkeypatch, kernel):
    """mkosi copies ppc64el's /boot/vmlinux-VERSION to the second of these places."""
    output, result = tmp_path / "output", tmp_path / "result"
    for name in filter(None, ("usr/lib/vbench/initrd", kernel)):
        (output / "image" / name).parent.mkdir(parents=True, exist_ok=True)
        (output / "image" / name).write_text(name)
    (output / "image.manifest").write_text('{"packages": []}')
    result.mkdir()
    monkeypatch.setattr(builder, "_run_mkosi", lambda *_: output)
    arguments = (Recipe("guest"), None, None, tmp_path, result, tmp_path / "log")
    if kernel:
        builder.build(*arguments)
        assert (result / "kernel").read_text() == kernel and (result / "root.img").exists()
    else:
        with pytest.raises(VbenchError, match="without a kernel"):
            builder.build(*arguments)
