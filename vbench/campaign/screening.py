"""Searches what `vbench pack` would publish word for word, for secrets and the names of hosts."""

import dataclasses
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from vbench.analysis.redaction.identifiers import recorded_names
from vbench.analysis.redaction.packing import AS_WRITTEN
from vbench.analysis.redaction.secrets import CREDENTIAL, PRIVATE_FILES, is_credential, secrets_in
from vbench.analysis.redaction.words import any_of, public_words
from vbench.model.errors import InputError, InputErrors, choose_from
from vbench.model.results.run import Run
from vbench.results.directory import INFO
from vbench.textfile import decoded

HINT = "If it may be published, give --allow {}."
HIDING = " To put a mark in its place, give --hide."


@dataclass(frozen=True)
class Suspect:
    # A file with its line, or a key of run.json.
    place: str
    # Such as "a private key".
    what: str
    # Empty if it is the file as a whole.
    text: str = ""

    @property
    def can_be_hidden(self) -> bool:
        # A number or an everyday word may well be a part of the experiment elsewhere.
        is_common = re.fullmatch(r"\d*(\.\d+)?", self.text) or self.text.lower() in public_words()
        # TOML and the shell each spell these in their own way, so a copy could be missed.
        return not is_common and not re.search(r"""["'\\]""", self.text)


class Marks:
    """Replaces each of some texts, wherever it stands, with a mark of its own."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._marks = {text.lower(): f"hidden-{n}" for n, text in enumerate(texts, 1)}
        # A password may follow an option's letter directly, as in `-pSECRET`.
        joined = (re.escape(text) for text in sorted(texts, key=len, reverse=True))
        self._pattern = re.compile(
            rf"(?:(?<![^\W_])|(?<=-p))(?:{'|'.join(joined)})(?![^\W_])", re.IGNORECASE
        )

    def applied_to(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._marks.get(found[0].lower(), "hidden-0"), text)

    def in_file(self, content: bytes) -> bytes:
        text = decoded(content) or ""
        has_any = "\0" not in text and self._pattern.search(text)
        return self.applied_to(text).encode() if has_any else content


class Screen:
    def __init__(self, run: Run, files: Mapping[str, bytes]) -> None:
        """`run` is as it was recorded, and `files` are to be published as they are."""
        infos = [one.info for one in (run, run.original) if one]
        names = (name for info in infos for name in recorded_names(info))
        # A host that is named for its role gives nothing away, and nor does an earlier mark.
        self._hosts = any_of(
            name
            for name in names
            if name.lower() not in public_words() and not name.startswith("redacted-")
        )
        sites = {PurePosixPath(info.request.get("site") or "").name for info in infos}
        self._suspects: list[Suspect] = []
        # Those of the files that are text.
        self.texts: dict[str, str] = {}
        for name, content in files.items():
            if name.endswith(PRIVATE_FILES):
                self._suspects.append(Suspect(name, "credentials, by its name"))
            if "/" in name and PurePosixPath(name).name in sites:
                self._suspects.append(Suspect(name, "the run's site, by its name"))
            self._search(name, name)
            self._search_file(name, content)

    def _search_file(self, name: str, content: bytes) -> None:
        text = decoded(content)
        if text is None or "\0" in text:
            found = self._found_in(content.decode("latin-1"), is_binary=True)
            self._suspects += [Suspect(name, what) for what in dict.fromkeys(w for w, *_ in found)]
            return
        self.texts[name] = text
        line, counted_to = 1, 0
        for what, secret, start in sorted(self._found_in(text), key=lambda found: found[2]):
            line, counted_to = line + text.count("\n", counted_to, start), start
            self._suspects.append(Suspect(f"{name}:{line}", what, secret))

    def search_record(self, packed: Run) -> None:
        for run in filter(None, (packed, packed.original)):
            for field in (*AS_WRITTEN, "request", "setup"):
                for key, text in _texts_in(getattr(run.info, field), field):
                    self._search(f"{INFO}:{key}", text)
                    if is_credential(key, text):
                        self._suspects.append(Suspect(f"{INFO}:{key}", CREDENTIAL, text))

    def _search(self, place: str, text: str) -> None:
        self._suspects += [Suspect(place, what, found) for what, found, _ in self._found_in(text)]

    def _found_in(self, text: str, is_binary: bool = False) -> Iterator[tuple[str, str, int]]:
        yield from secrets_in(text, is_binary)
        for found in self._hosts.finditer(text):
            # A short name is among the random bytes of any program.
            if not is_binary or len(found[0]) > 6:
                yield f"{found[0]}, which names a host or its disk", found[0], found.start()

    def settle(
        self, allowed: Sequence[str], hides: bool, say: Callable[[str], None]
    ) -> Marks | None:
        """Raises unless each suspect is allowed or can be hidden. Returns the marks, if any."""
        places = {one.place for one in self._suspects}
        for place in (place for place in allowed if place not in places):
            hint = choose_from(place, places) if places else "Leave it out."
            raise InputError(f"--allow {place}: nothing was found there", hint)
        # The record repeats the scenario, so each text counts only where it first stands.
        first: dict[object, Suspect] = {}
        for one in self._suspects:
            first.setdefault(one.text or one, one)
        public = {one.text or one for one in self._suspects if one.place in allowed}
        suspects = [one for key, one in first.items() if key not in public]
        if stops := [one for one in suspects if not (hides and one.can_be_hidden)]:
            raise InputErrors(
                InputError(
                    f"{one.place} seems to have {one.what}",
                    HINT.format(shlex.quote(one.place)) + (HIDING if one.can_be_hidden else ""),
                )
                for one in stops
            )
        for one in suspects:
            say(f"Hid what seems to be {one.what}, in {one.place} and wherever else it stands.")
        return Marks([one.text for one in suspects]) if suspects else None


def _texts_in(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each text in some data, with its dotted key. Its keys are texts too."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield f"{key}.*", name
            yield from _texts_in(inner, f"{key}.{name}")
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts_in(inner, key)
    elif isinstance(value, str):
        yield key, value
