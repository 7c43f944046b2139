"""Decides which words may be published, and puts a mark in the place of any other.

A word is harmless if it is an amount, a name that the results go by, or a word of vbench's own
source, which is public anyway.
"""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

from vbench import locations
from vbench.analysis.redaction.identifiers import IDENTIFIER

WORD = re.compile(r"[^\W_]+")
# What stands between spaces, brackets and quotes, without the punctuation after it.
CHUNK = re.compile(r"""[^\s,;()\[\]{}"`]*[^\s,;()\[\]{}"`:.]""")
# As "4k" is an amount of a unit, and "eth0" one of several.
NUMBERED = re.compile(r"\d+(\D*)|(\D+)\d{1,2}")
DATE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.+-]+Z?")
# Under such a key, even an amount or an everyday word may be a secret.
CREDENTIAL = re.compile(
    r"(?<!by)pass(?!through|e[sd])|pwd|secret|token|auth|cred|login|psk|identity|serial"
    r"|user(?!fault|space)|key",
    re.IGNORECASE,
)
COMMAND_KEYS = ("run", "setup", "serve", "serve_setup", "ready", "argv", "xml")
SHORTEST_QUOTE = 4


@functools.cache
def public_words() -> frozenset[str]:
    package = Path(locations.__file__).parent
    files = [*package.rglob("*.py"), *locations.own_plugins().rglob("*.py")]
    files += [
        *locations.bundled("scenarios").rglob("*.toml"),
        Path(__file__).with_name("jargon.txt"),
    ]
    texts = (file.read_text(encoding="utf-8").lower() for file in files)
    return frozenset(word for text in texts for word in re.findall(r"[^\W\d_]+", text))


class Words:
    """One text always gets the same mark, so results keep their names apart and still match."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._names: set[str] = set()
        self._of_names: set[str] = set()
        self._machines: set[str] = set()
        self._machine = self._quote = any_of(())

    def allow(self, names: Iterable[str]) -> None:
        """These are names that their author gave to results."""
        self._names.update(names)
        self._of_names = {word for name in self._names for word in WORD.findall(name.lower())}

    def hide_machines(self, names: Iterable[str]) -> None:
        # A host that is named for its role, or for its distribution, gives nothing away.
        self._machines.update(name for name in names if name.lower() not in public_words())
        self._machine = any_of(self._machines)

    def hide_quotes(self, texts: Iterable[str]) -> None:
        """From now on, a message that quotes one of these private texts loses the quotation."""
        private = {text for text in texts if len(text) >= SHORTEST_QUOTE} - self._names
        self._quote = any_of(private)

    def mark(self, text: str) -> str:
        return self._marks.setdefault(text, f"redacted-{len(self._marks) + 1}")

    def fact(self, text: str) -> str:
        """A model or a version that a host reported, which may well look like an address."""
        return self._machine.sub(lambda found: self.mark(found[0]), text)

    def title(self, text: str) -> str:
        """Text that was written to be published. It loses only what names a machine."""
        return self.fact(IDENTIFIER.sub(lambda found: self.mark(found[0]), text))

    def name(self, text: str) -> str:
        """A name or a value, which is kept or hidden as a whole."""
        if text in self._names:
            return self.title(text)
        if DATE.fullmatch(text) or (self._is_harmless(text) and self.title(text) == text):
            return text
        # Such as a guest's name, which is its group's and a number.
        return self.title(text) if self._is_made_of_names(text) else self.mark(text)

    def value(self, key: str, text: str) -> str:
        return self.mark(text) if text and self.is_private(key) else self.name(text)

    def message(self, text: str) -> str:
        """A sentence of vbench's, without whatever else it quotes."""

        def chunk(found: re.Match[str]) -> str:
            return found[0] if self._is_harmless(found[0]) else self.mark(found[0])

        unquoted = self._quote.sub(lambda found: self.mark(found[0]), text)
        return CHUNK.sub(chunk, self.title(unquoted))

    def is_private(self, key: str) -> bool:
        """Whether no value of a dotted key, or of a setting, is known to be harmless."""
        parts = re.split(r"[.\s:]+", key)
        if "env" in parts or parts[-1] in COMMAND_KEYS:
            return True
        others = (part for part in parts if part not in self._names)
        return any(CREDENTIAL.search(part) or not self._is_harmless(part) for part in others)

    def _is_harmless(self, text: str) -> bool:
        if re.search(r"[=:]\S", text) and CREDENTIAL.search(text):
            return False
        return all(map(self._is_known, WORD.findall(text.lower())))

    def _is_known(self, word: str) -> bool:
        numbered = NUMBERED.fullmatch(word)
        stem = (numbered[1] or numbered[2] or "") if numbered else word
        return not stem or stem in public_words() or word in self._of_names

    def _is_made_of_names(self, text: str) -> bool:
        return text.rpartition("-")[0] in self._names and text.rpartition("-")[2].isdecimal()


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])", re.IGNORECASE)
