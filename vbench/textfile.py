"""Reads the text files that users bring, however they were saved."""

import json
import os
from pathlib import Path

from vbench.model.errors import InputError

DEFAULT_LIMIT = 1 << 20


def read_text(path: Path, limit: int = DEFAULT_LIMIT) -> str:
    try:
        with path.open("rb") as file:
            is_huge = os.fstat(file.fileno()).st_size > limit
            data = b"" if is_huge else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "Check the path.") from None
    if is_huge or len(data) > limit:
        raise InputError(f"{path}: larger than {limit >> 20} MiB", "Is it the right file?")
    try:
        text = data.decode(json.detect_encoding(data))  # UTF-8, -16 or -32, BOM or none
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Windows saves otherwise
    return text.replace("\r\n", "\n").replace("\r", "\n")
