"""SSH keys: the owner's, which come with the data, and the server's, which it makes itself."""

import shutil
import tempfile
from pathlib import Path

from vbench import locations, process
from vbench.model.errors import InputError, VbenchError
from vbench.textfile import read_text

AUTHORIZED = Path("/root/.ssh/authorized_keys")
HOST_KEY = Path("/etc/ssh/ssh_host_ed25519_key")


def read_authorized_keys(data: Path) -> str:
    """Empty if the data has none."""
    path = data / AUTHORIZED.name
    if not path.exists():
        return ""
    keys = read_text(path).strip() + "\n"
    hint = "Copy a public key there, such as ~/.ssh/id_ed25519.pub."
    if "PRIVATE KEY" in keys:
        raise InputError(f"{path}: it holds a private key", hint)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(keys)
        file.flush()
        try:
            fingerprint(Path(file.name))
        except VbenchError:
            raise InputError(f"{path}: it holds no key in OpenSSH's format", hint) from None
    return keys


def admit(data: Path) -> None:
    if keys := read_authorized_keys(data):
        AUTHORIZED.parent.mkdir(0o700, exist_ok=True)
        AUTHORIZED.write_text(keys, encoding="utf-8")


def make_host_key() -> None:
    """It stays the same through a job's reboots, and is never written to a disk."""
    kept = locations.carried("host-key")
    if not kept.exists():
        process.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", kept])
    for suffix in ("", ".pub"):
        shutil.copy(f"{kept}{suffix}", f"{HOST_KEY}{suffix}")


def fingerprint(path: Path) -> str:
    return process.run(["ssh-keygen", "-l", "-f", path]).split()[1]
