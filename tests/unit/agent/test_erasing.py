"""A device is erased only while all that is on it is vbench's own. A file stands for it."""

import subprocess

import pytest

from vbench.agent.errors import AgentError
from vbench.agent.system import blocks

SIZE, UUID = 16 << 20, "0a1b2c3d-0000-4000-8000-000000000000"
DEVICE = {"size": SIZE, "serial": "S1", "wwid": "", "partition": ""}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    path = tmp_path / "disk"
    path.write_bytes(bytes(SIZE))
    monkeypatch.setattr(blocks, "nodes_of", lambda device: [str(path)] * (device == DEVICE))
    return path


def mkfs(path, *options):
    subprocess.run(["mke2fs", "-qF", "-t", "ext4", *options, path], check=True)


@pytest.mark.parametrize("options", [["-U", UUID], ["-L", "vbench-guest"]])
def test_ours_is_erased(disk, options):
    mkfs(disk, *options)
    assert blocks.is_marked(DEVICE, [UUID, "vbench-guest"])
    blocks.erase(DEVICE, [UUID, "vbench-guest"])
    assert blocks.signatures(str(disk)) == []


def test_anothers_is_left_alone(disk):
    mkfs(disk, "-L", "vbench-guest,x")
    before = disk.read_bytes()
    assert not blocks.is_marked(DEVICE, [UUID, "vbench-guest"])
    blocks.erase(DEVICE, [UUID, "vbench-guest"])
    assert disk.read_bytes() == before


def test_so_is_ours_with_anothers_beside_it(disk):
    mkfs(disk, "-U", UUID)
    with disk.open("r+b") as file:
        file.seek(4086)
        file.write(b"SWAP-SPACE")
    before = disk.read_bytes()
    assert len(blocks.signatures(str(disk))) == 2
    blocks.erase(DEVICE, [UUID])
    assert disk.read_bytes() == before


def test_a_device_that_is_missing_does_not_pass_for_a_blank_one(disk):
    with pytest.raises(AgentError, match="no device has the serial 'S2'"):
        blocks.is_marked({**DEVICE, "serial": "S2"}, [UUID])
