"""A disk's `block_size`, as its guest sees it."""

import pytest

from tests.helpers import BRIEF, MINIMAL, vbench, windows, write

pytestmark = pytest.mark.guest
SIZES = {"scsi": 4096, "virtio": 4096, "nvme": 4096, "sata": 512}
ONLY_PHYSICAL = """
from vbench_plugins.hypervisors.libvirt.disk_options import XML_OPTIONS, XmlOption

XML_OPTIONS["block_size"] = XmlOption("blockio", ["physical_block_size"])
"""


def sizes_seen(out):
    proofs = (s for s in windows(out)[-1]["settings"] if s["name"].startswith("block_size of"))
    return {proof["name"].split()[3]: int(proof["observed"]) for proof in proofs}


def test_each_bus_gives_the_guest_its_block_size(tmp_path):
    disks = "".join(
        f'disks.{bus} = {{ size = "16MiB", bus = "{bus}", block_size = {size} }}\n'
        for bus, size in SIZES.items()
    )
    text = f'[guests.vm]\nmemory = "256MiB"\n{disks}[workloads.fio]\ndisk = "scsi"\n'
    vbench("run", write(tmp_path, text), *BRIEF, "--out", tmp_path / "out")
    assert sizes_seen(tmp_path / "out") == SIZES


@pytest.mark.full
def test_a_guest_that_sees_another_size_spoils_its_window(tmp_path):
    plugin = write(tmp_path, ONLY_PHYSICAL, "only_physical.py")
    scenario = write(tmp_path, MINIMAL.replace('"16MiB"', '"16MiB", block_size = 4096'))
    vbench("run", scenario, *BRIEF, "--plugin", plugin, "--out", tmp_path / "out", status=1)
    assert sizes_seen(tmp_path / "out") == {"test": 512}
