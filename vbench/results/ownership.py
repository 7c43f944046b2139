"""Tells a user's own runs from those that were received or changed.

A run directory names plugins, a site, grants and paths. They count only if this user's own state
has a digest of the very same, which is put there when the user begins the run.
"""

import contextlib
import hashlib
import json
from pathlib import Path

from vbench import locations


def _mark_of(allowed: object) -> Path:
    text = json.dumps(allowed, sort_keys=True, default=str)
    return locations.state() / "own-runs" / hashlib.sha256(text.encode()).hexdigest()


def remember(allowed: object) -> None:
    mark = _mark_of(allowed)
    # With a home that can't be written, the run goes on, and `resume` will ask for its options.
    with contextlib.suppress(OSError):
        mark.parent.mkdir(0o700, parents=True, exist_ok=True)
        mark.touch()


def is_remembered(allowed: object) -> bool:
    with contextlib.suppress(OSError):
        return _mark_of(allowed).exists()
    return False
