"""What the peers are given, so that they boot what vbench boots."""

from pathlib import Path

from vbench.image.recipe import Recipe
from vbench.model.plugins.hypervisor import HASTY_BOOT
from vbench_plugins.hypervisors.libvirt import fast_boot

MEMORY = 512
CPU = "qemu64,+rdrand"
STOCK_ARGUMENTS = "console=ttyS0 quiet"
HASTE = " ".join([*fast_boot.FOR_ANY_MACHINE, *fast_boot.FOR_THE_PLAIN_MACHINE, HASTY_BOOT])
ARGUMENTS = " ".join([STOCK_ARGUMENTS, HASTE, *fast_boot.FOR_ONE_VCPU])


class CloudRecipe(Recipe):
    """Its definition lies here, and is built beside the shared ones of images/."""

    def definitions(self) -> dict[str, Path]:
        return {**super().definitions(), self.base: Path(__file__).with_name(self.base)}


CLOUD = CloudRecipe("cloud", room=256 << 20)
