"""User namespaces, in which an ordinary user builds images and runs tools on a host.

Ubuntu's AppArmor gives them only to the programs whose profile asks for them.
"""

import hashlib
import os
import re
import shlex
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path

from vbench import process
from vbench.model.errors import VbenchError

RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROFILES = Path("/etc/apparmor.d")
# pytest is here for a clone's tests, which run vbench as `python -m vbench`.
PROFILE = """\
# Lets one installation of vbench make user namespaces. It confines nothing.
abi <abi/4.0>,

profile {name} "{folder}/{{vbench,pytest}}" flags=(unconfined) {{
  userns,
}}
"""
# The file is kept only if AppArmor takes it.
INSTALL = 'cat >"$0" && chmod 644 "$0" && apparmor_parser --replace "$0" || { rm -f "$0"; exit 1; }'


def _can_be_made() -> bool:
    """Ubuntu may let one be made and deny all that it is for, so this mounts too."""
    try:
        process.run(["unshare", "--map-root-user", "--mount", "true"])
    except VbenchError:
        return False
    return True


def _is_restricted() -> bool:
    return RESTRICTION.exists() and RESTRICTION.read_text().strip() == "1"


def require() -> None:
    if os.geteuid() == 0 or _can_be_made():
        return
    hint = "Run as root, or have unprivileged user namespaces allowed."
    if _is_restricted():
        hint = "AppArmor restricts them. `vbench image allow-namespaces` exempts vbench alone."
    raise VbenchError("building an image as an ordinary user needs user namespaces", hint)


def profile_for(folder: Path) -> tuple[str, str]:
    """The name and the text of the profile for the programs in an environment's `bin`."""
    path = os.fsencode(folder)
    name = f"vbench-{hashlib.sha256(path).hexdigest()[:12]}"
    # Any other byte might be a part of a pattern, or end the quotation.
    literal = re.sub(rb"[^\w/. -]", lambda found: b"\\x%02x" % found[0][0], path)
    return name, PROFILE.format(name=name, folder=literal.decode())


def allow(say: Callable[[str], None]) -> None:
    """Installs the profile, if it is needed."""
    if os.geteuid() == 0 or not _is_restricted() or _can_be_made():
        return
    folder = Path(sysconfig.get_path("scripts")).resolve()
    if not (folder / "vbench").exists():
        hint = "Install vbench into a virtual environment, or run it as root."
        raise VbenchError(f"there is no program vbench in {folder} to give a profile", hint)
    name, text = profile_for(folder)
    say(f"Installing {PROFILES / name}, so that {folder}/vbench may make user namespaces")
    command = ["sh", "-c", INSTALL, str(PROFILES / name)]
    try:
        # On the user's terminal, where sudo may ask for a password.
        subprocess.run(["sudo", *command], input=text, text=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        hint = f"As root, run:\n{shlex.join(command)} <<'END'\n{text}END"
        raise VbenchError("the AppArmor profile could not be installed with sudo", hint) from None
