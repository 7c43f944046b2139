"""A TOML file, and the way back from a key to its line."""

import bisect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli

from vbench.model.errors import InputError, Key
from vbench.textfile import read_text

Table = dict[str, Any]
MAX_DEPTH = 32


def dotted(key: Key) -> str:
    def spelt(part: str | int) -> str:
        if isinstance(part, int):
            return f"[{part}]"
        return f".{part}" if re.fullmatch(r"[\w-]+", part) else f'."{part}"'

    return "".join(map(spelt, key)).removeprefix(".")


def contains(data: Any, key: Key) -> bool:
    for part in key:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if not in_list and not (isinstance(data, Mapping) and part in data):
            return False
        data = data[part]
    return True


def value_at(data: Any, key: Key) -> Any:
    """What nested tables have under a key, or None."""
    for part in key:
        data = data.get(part) if isinstance(data, dict) else None
    return data


@dataclass(frozen=True)
class Source:
    path: Path
    text: str
    data: Table

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls.parse(path, read_text(path))

    @classmethod
    def parse(cls, path: Path, text: str) -> "Source":
        too_deep = InputError(f"{path}: tables or lists nest more than {MAX_DEPTH} deep")
        try:
            data = tomli.loads(text)
        except tomli.TOMLDecodeError as error:
            line = text.split("\n")[error.lineno - 1].strip()
            raise InputError(
                f"{path}:{error.lineno}: {line:.80}: not valid TOML: {error.msg}",
                _syntax_hint(error.msg, line),
            ) from None
        except RecursionError:
            raise too_deep from None
        except ValueError as error:
            raise InputError(f"{path}: not valid TOML: {error}") from None
        if _nests_deeper(data, MAX_DEPTH):
            raise too_deep
        return cls(path, text, data)

    def line_of(self, key: Key) -> int:
        """The line that brings the key in, found by parsing longer and longer beginnings."""
        lines = self.text.split("\n")

        def last_whole(count: int) -> tuple[int, Table]:
            while True:
                try:
                    return count, tomli.loads("\n".join(lines[:count]))
                except tomli.TOMLDecodeError:
                    count -= 1  # cut inside a value that spans lines

        counts = range(len(lines) + 1)
        end = bisect.bisect_left(counts, True, key=lambda n: contains(last_whole(n)[1], key))
        return last_whole(max(end - 1, 0))[0] + 1

    def where(self, key: Key) -> str:
        """`file:line: key`. A key that the file lacks points at its nearest table."""
        present = key
        while present and not contains(self.data, present):
            present = present[:-1]
        place = f"{self.path}:{self.line_of(present) if present else 1}"
        if self.data and not self.text:  # It comes from a run's record, and has no lines.
            place = str(self.path)
        return f"{place}: {dotted(key)}" if key else place


def _nests_deeper(data: object, room: int) -> bool:
    if not isinstance(data, dict | list):
        return False
    children = data.values() if isinstance(data, dict) else data
    return room == 0 or any(_nests_deeper(child, room - 1) for child in children)


def _syntax_hint(message: str, line: str) -> str:
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        return 'Use straight quotes (") in place of the curly ones.'
    if "\xa0" in line:
        return "The line holds a no-break space. Type an ordinary one."
    if "twice" in message or "overwrite" in message:
        return "This key or table is defined already. Keep one of the two."
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return "Write true and false in lower case."
    if re.search(r"=\s*[\w.]", line):
        return 'Text, sizes and durations go in quotes, as in bs = "4k".'
    return "Check the quotes, commas and brackets here and on the line before."
