"""What each boot does before sshd, the consoles and the job start."""

import hashlib
import socket
import tarfile
from pathlib import Path

from vbench import locations
from vbench.image.live import BAKED_DATA
from vbench.live import keys, reboot, screen, volume
from vbench.model.errors import VbenchError

# vbench's own files on the volume.
STATE = ".vbench"
JOURNAL = Path("/var/lib/vbench")
# It exists if the data is not the user's whole, in which case no job may start.
DATA_PROBLEM = Path("/run/live/data-problem")
# How long to wait for a volume that may be there, and for one that the last boot had.
VOLUME_WAIT, KNOWN_VOLUME_WAIT = 10, 120
MACHINE_IDS = ("product_uuid", "product_serial", "board_serial")


def prepare() -> None:
    screen.SCREEN.touch()
    socket.sethostname(_name())
    reboot.note_arrival()
    keys.make_host_key()
    try:
        _find_data()
    except (VbenchError, OSError) as error:
        DATA_PROBLEM.write_text(screen.describe(error))
    if not locations.has_live_volume():
        _unpack_baked_data()
    try:
        keys.admit(locations.LIVE_DATA)
    except VbenchError as error:
        screen.log(screen.describe(error))


def _name() -> str:
    """The same at each boot, and another on each server, since a stick moves among them."""
    paths = (Path("/sys/class/dmi/id", name) for name in MACHINE_IDS)
    identity = b"".join(path.read_bytes() for path in paths if path.exists())
    return f"vbench-{hashlib.sha256(identity).hexdigest()[:6]}"


def _find_data() -> None:
    had_one = locations.carried("volume")
    found = volume.find_volume(KNOWN_VOLUME_WAIT if had_one.exists() else VOLUME_WAIT)
    if found is None:
        if had_one.exists():
            message = f"the volume {volume.LABEL} has not come back after the reboot"
            raise VbenchError(message, "Attach it, and boot again.")
        return
    volume.mount(found)
    had_one.write_text(found.device)
    # What a run is yet to undo, and which runs are the user's own, must outlast a power cut.
    state = locations.LIVE_DATA / STATE
    places = {JOURNAL: state / socket.gethostname(), locations.state(): state / "user"}
    for usual, kept in places.items():
        kept.mkdir(0o700, parents=True, exist_ok=True)
        usual.parent.mkdir(parents=True, exist_ok=True)
        usual.symlink_to(kept)


def _unpack_baked_data() -> None:
    if (archive := locations.LIVE_PAYLOAD / BAKED_DATA).exists():
        with tarfile.open(archive) as packed:
            packed.extractall(locations.LIVE_DATA, filter="data")
