import platform
import subprocess

import pytest

from tests.helpers import FIXTURES, traces, vbench
from vbench.image import mkosi
from vbench.image.cache import ImageCache
from vbench.image.debian import Archive
from vbench.image.recipe import Recipe


@pytest.fixture(scope="session")
def guest_image():
    return vbench("image", "build").stdout.strip()


@pytest.fixture(autouse=True)
def leaves_nothing(guest_image, private_state):
    before = traces()
    yield
    assert traces() <= before
    assert not list(private_state.glob("journal-*"))


@pytest.fixture(scope="session")
def own_disk(tmp_path_factory):
    """Beside it lies the key that admits its ordinary user."""
    folder = tmp_path_factory.mktemp("own")
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
    )
    with ImageCache() as cache:
        tools = cache.obtain("tools", Recipe("tools"), print).path / "tree"
        options = [f"--tools-tree={tools}", f"--extra-tree={folder}/key.pub:/etc/ssh/key.pub"]
        built = mkosi.build(
            FIXTURES / "own-image", options, folder, folder / "log", Archive(), platform.machine()
        )
    disk = folder / "my disk.qcow2"
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", built / "image.raw", disk], check=True)
    return disk
