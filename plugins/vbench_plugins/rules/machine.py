"""An old machine type, and slow settings of the devices that a copy doesn't have."""

from collections.abc import Iterator

from vbench.api import Advice, Rule, RuleContext
from vbench_plugins.hypervisors.qemu.machines import has_one_disk_queue, hides_discard


class Machine(Rule):
    """An old machine type, shortcuts that are switched off, 9p folders, and an old display.

    - `old-machine`: its machine type is 5.1 or older.
    - `switched-off`: a default such as `ioeventfd` or a NIC's offloads is off.
    - `9p`: it shares a folder by 9p.
    - `old-display`: its display is Cirrus, or QXL without Windows.
    """

    name = "machine"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        if has_one_disk_queue(vm.machine):
            discard = ", and no discard on virtio-blk" if hides_discard(vm.machine) else ""
            caution = " Windows may then see new devices, and ask to be activated again."
            yield Advice(
                "old-machine",
                f"Its devices keep an old QEMU's defaults, such as one queue for a disk{discard}.",
                f"its machine type is {vm.machine}",
                "Choose the host's newest version of that type." + (caution if vm.windows else ""),
                severity="low",
                likelihood=0.75,
                unmeasurable="A copy has the newest machine type already.",
            )
        if vm.switched_off:
            yield Advice(
                "switched-off",
                "It switches off shortcuts that save exits or copying, and are on by default.",
                " ".join(vm.switched_off),
                "Remove those settings, unless they get round a fault of the guest's.",
                likelihood=0.75,
            )
        if vm.other_devices.get("filesystem") == "9p":
            yield Advice(
                "9p",
                "It reaches a folder of the host through 9p, which is slow for many small files.",
                "a <filesystem> has another driver than virtiofs",
                "Share that folder with virtiofs, or put its files on a disk.",
                likelihood=0.7,
            )
        video = vm.other_devices.get("video")
        # Windows has a good driver for QXL, and only a plain one for virtio's display.
        if video == "cirrus" or (video == "qxl" and not vm.windows):
            yield Advice(
                "old-display",
                "Its display is of an old kind, which can make a desktop sluggish.",
                f"its video model is {video}",
                f"If it has a desktop, use the model {'qxl' if vm.windows else 'virtio'}.",
                severity="low",
                likelihood=0.7,
            )
