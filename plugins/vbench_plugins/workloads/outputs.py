"""Finds the runs and the JSON in what a tool printed, in time that grows only with its length."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from vbench.api import ToolError

DECODER = json.JSONDecoder()
LINE_OF_JSON = re.compile(r"^[ \t]*([\[{])", re.MULTILINE)


def beginning_at(mark: re.Pattern[str], text: str) -> list[str]:
    """A piece for each match. What precedes the first belongs to the first."""
    starts = [match.start() for match in mark.finditer(text)]
    return [text[a:b] for a, b in itertools.pairwise([0, *starts[1:], len(text)])]


def with_preambles(mark: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    """The same pieces, each after the text that leads up to its match from the one before."""
    starts = [match.start() for match in mark.finditer(text)] or [0]
    preambles = (text[a:b] for a, b in itertools.pairwise([0, *starts]))
    return list(zip(preambles, beginning_at(mark, text), strict=True))


def documents(
    text: str, opening: re.Pattern[str], tool: str, decoder: json.JSONDecoder = DECODER
) -> Iterator[dict[str, Any]]:
    """The JSON objects that begin with `opening`. Other text may surround them."""
    position = 0
    while start := opening.search(text, position):
        try:
            document, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise ToolError(f"{tool}'s JSON is cut short or damaged: {error}") from None
        yield document


def last_json(text: str) -> Any:
    """The last JSON value that begins a line of a log, or None."""
    found, position = None, 0
    while start := LINE_OF_JSON.search(text, position):
        value, position = _value_at(text, start.start(1))
        # A log line such as "[1234] started" only begins like JSON.
        is_label = isinstance(value, list) and text[position : _line_end(text, position)].strip()
        if value is not None and not is_label:
            found = value
    return found


def _value_at(text: str, start: int) -> tuple[Any, int]:
    """The value or None, and where to look next.

    A decoding error counts all the lines before it, so the decoder gets only the lines it needs.
    """
    end = _line_end(text, start)
    while True:
        piece = text[start:end]
        try:
            value, length = DECODER.raw_decode(piece)
        except json.JSONDecodeError as error:
            if error.pos < len(piece) or end == len(text):
                return None, start + max(1, piece.rfind("\n", 0, error.pos))
            end = _line_end(text, end + len(piece))
        except (ValueError, RecursionError):
            return None, end
        else:
            return value, start + length


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
