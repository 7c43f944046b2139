"""How long the manual is."""

from collections.abc import Iterator
from pathlib import Path

from bench.common import Result
from bench.release import RELEASE, ROOT, Release
from tools.reference import MOST_WRITTEN_WORDS, written_words


def manual(folder: Path) -> Iterator[Result]:
    ours, theirs = written_words(ROOT / "docs"), written_words(Release(folder).top / "docs")
    what, found = f"Written words of the manual, against {RELEASE}", f"{ours:,} against {theirs:,}"
    yield Result(what, found, f"{MOST_WRITTEN_WORDS:,}", ours <= MOST_WRITTEN_WORDS)
