"""Reads the text files that users bring, however they were saved."""

import math
import os
from pathlib import Path

import charset_normalizer

from vbench.model.errors import InputError

DEFAULT_LIMIT = 1 << 20
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path, limit: int = DEFAULT_LIMIT) -> str:
    """A user's file as text, however it was saved. Raises `InputError` past `limit` bytes."""
    try:
        with path.open("rb") as file:
            is_huge = os.fstat(file.fileno()).st_size > limit
            data = b"" if is_huge else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "Check the path.") from None
    if is_huge or len(data) > limit:
        raise InputError(f"{path}: larger than {limit >> 20} MiB", "Is it the right file?")
    text = decoded(data)
    if text is None:
        raise InputError(f"{path}: it is not a text file", "Save it as plain text, in UTF-8.")
    return text


def decoded(data: bytes) -> str | None:
    """None if it is no text."""
    # These files are no prose, and judged as prose, UTF-8 with µ or → can lose to cp1252. With no
    # sample to speak of, the byte-order mark decides, or else what decodes without an error.
    reading = charset_normalizer.from_bytes(
        data,
        cp_isolation=ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    return None if reading is None else str(reading).replace("\r\n", "\n").replace("\r", "\n")
