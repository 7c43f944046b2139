"""Where bundled data and the cache are."""

import os
from pathlib import Path

import platformdirs


def bundled(name: str) -> Path:
    """`scenarios` or `images`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    inside = package / "_bundled" / name
    return inside if inside.is_dir() else package.parent / name


def cache() -> Path:
    chosen = os.environ.get("VBENCH_CACHE_DIR")
    return Path(chosen).resolve() if chosen else platformdirs.user_cache_path("vbench")
