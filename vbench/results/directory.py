"""A run directory. `trials.jsonl` is the record; the other files derive from it."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from vbench.model.errors import InputError
from vbench.model.printable import printable
from vbench.model.results.run import Run, RunInfo, VariantInfo, WindowRecord, samples_of
from vbench.results import ownership, records
from vbench.results.folder import Folder
from vbench.results.outputs import numbered
from vbench.results.stored import FORMAT, is_json, with_printable_text

INFO, TRIALS, RESOLVED, SCENARIO = "run.json", "trials.jsonl", "resolved.json", "scenario.toml"
PROFILES, DEBUG_LOG, FILES = "profiles", "debug.log", "files"
# In a reproduction, the folder with the record of the run that it repeats.
ORIGINAL = "original"
# A detached run has these two before it has begun.
LOG, PROGRESS = "log.txt", "progress.json"
RECORD_FILES = (
    *(INFO, TRIALS, RESOLVED, SCENARIO, FILES, ORIGINAL, PROFILES),
    *(DEBUG_LOG, LOG, PROGRESS, "raw"),
)


def slug(text: str) -> str:
    """A file name for any text. Different texts get different names."""
    if re.fullmatch(r"\w[\w.=,+-]{0,99}", text, re.ASCII):
        return text
    readable = re.sub(r"[^\w=,+-]+", "_", text, flags=re.ASCII)[:60]
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def to_json(data: Any) -> bytes:
    record = {"format": FORMAT, **dataclasses.asdict(data)}
    return json.dumps(record, indent=1, ensure_ascii=False, default=str).encode() + b"\n"


def check_destination(out: Path | None, own: Collection[str] = ()) -> None:
    if out and out.exists() and (not out.is_dir() or any(p.name not in own for p in out.iterdir())):
        raise InputError(f"--out {out}: not an empty directory", "Name a new one.")


def default_destination(name: str) -> Path:
    plain = re.sub(r"[/\x00]", "_", name)  # A received run's name could be a path.
    stem = f"{plain}-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    names = (Path("results", one) for one in numbered(stem))
    return next(path for path in names if not path.exists())


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = Folder(path)

    @classmethod
    def create(cls, out: Path | None, name: str) -> "RunDirectory":
        check_destination(out, (LOG, PROGRESS))
        path = out or default_destination(name)
        try:
            Folder(path).make()
            (path / TRIALS).touch(0o600, exist_ok=False)  # fails for the second of two runs
            Folder(path).write(TRIALS, b"")
        except OSError as error:
            hint = "Choose another place with --out."
            raise InputError(f"{path} can't be written: {error.strerror}", hint) from None
        return cls(path)

    def begin(self, info: RunInfo, scenario: str) -> None:
        """Stores what the user has asked for, and remembers that it was this user."""
        if scenario:
            self.folder.write(SCENARIO, scenario.encode())
        self.write_info(info)
        ownership.remember(self._asked_for(self.read_info()))

    def is_own(self, info: RunInfo) -> bool:
        """Whether this user began the run, with the options, scenario and files that it has now."""
        return ownership.is_remembered(self._asked_for(info))

    def _asked_for(self, info: RunInfo) -> object:
        names = self.folder.names_in(FILES)
        files = {name: hashlib.sha256(self.read_file(name)).hexdigest() for name in names}
        return [info.request, info.scenario, self.read_scenario(), files]

    def read_scenario(self) -> str | None:
        """The scenario as it was written. Earlier releases kept only what run.json has."""
        if not self.folder.has(SCENARIO):
            return None
        return self.read_file(SCENARIO).decode(errors="replace")

    def write_info(self, info: RunInfo) -> None:
        self.folder.write(INFO, to_json(info))

    def write_record(self, run: Run) -> None:
        """All that `read` gave of another directory."""
        self.write_info(run.info)
        self.append(*run.windows)
        for variant, stacks in run.profiles.items():
            self.write_profile(variant, stacks)
        if run.original:
            self.write_original(run.original)

    def write_original(self, original: Run) -> None:
        RunDirectory(self.path / ORIGINAL).write_record(original)

    def append(self, *windows: WindowRecord) -> None:
        lines = [json.dumps(one, allow_nan=False, default=vars).encode() + b"\n" for one in windows]
        with self.folder.open_to_add(TRIALS) as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    _drop_torn_line(file)
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())

    def keep(self, folder: str, files: Mapping[str, str]) -> None:
        """Stores tools' own output and the like, under `raw/`."""
        for name, text in files.items():
            if text:
                self.folder.write(f"{folder}/{name}", text.encode(), sync=False)

    def read(self) -> Run:
        """The whole record, checked, with its text fit for reports."""
        run = self._read_own()
        if self.folder.has(f"{ORIGINAL}/{INFO}"):
            run = dataclasses.replace(run, original=RunDirectory(self.path / ORIGINAL)._read_own())
        return run

    def _read_own(self) -> Run:
        info = records.info_from(with_printable_text(self.read_file(INFO)), self.path / INFO)
        windows = []
        for place, window in self._windows():
            records.check_belongs(window, info, place)
            if not window.stage or info.seeks_capacity:
                windows.append(window)
        if info.seeks_capacity:
            info = records.with_loads(info, windows)
        if info.status == "running" and "partial" not in info.flags:
            # It has not ended, or was killed before it could say so.
            info = dataclasses.replace(info, flags=[*info.flags, "partial"])
        named = {variant.name for variant in info.variants}
        unnamed = dict.fromkeys(w.variant for w in windows if w.variant not in named)
        info = dataclasses.replace(info, variants=[*info.variants, *map(VariantInfo, unnamed)])
        return Run(info, windows, samples_of(windows), self._profiles(info))

    def has_profile(self, variant: str) -> bool:
        return self.folder.has(_profile_name(variant))

    def write_profile(self, variant: str, stacks: Mapping[str, int]) -> None:
        lines = (f"{stack} {count}\n" for stack, count in sorted(stacks.items()))
        self.folder.write(_profile_name(variant), "".join(lines).encode())

    def _profiles(self, info: RunInfo) -> dict[str, dict[str, int]]:
        found = {}
        for variant in (one for one in info.variants if self.has_profile(one.name)):
            text = printable(self.read_file(_profile_name(variant.name)).decode(errors="replace"))
            if stacks := re.findall(r"^(.+) ([1-9]\d{0,12})$", text, re.MULTILINE):
                found[variant.name] = {stack: int(count) for stack, count in stacks}
        return found

    def read_info(self) -> RunInfo:
        return records.info_from(self.read_file(INFO), self.path / INFO)

    def read_windows(self) -> list[WindowRecord]:
        return [window for _, window in self._windows()]

    def read_file(self, name: str) -> bytes:
        try:
            return self.folder.read(name)
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _windows(self) -> Iterator[tuple[str, WindowRecord]]:
        """Each with its file and line."""
        try:
            with self.folder.open(TRIALS) as file:
                for number, line in enumerate(file, 1):
                    is_torn = not line.endswith(b"\n") and not is_json(line)
                    if line.strip() and not is_torn:
                        place = f"{self.path / TRIALS}:{number}"
                        yield place, records.window_from(line, place)
        except OSError as error:
            raise self._unreadable(TRIALS, error) from None

    def _unreadable(self, name: str, error: OSError) -> InputError:
        return InputError(f"{self.path / name}: {error.strerror}", "Name a run directory.")


def _profile_name(variant: str) -> str:
    return f"{PROFILES}/{slug(variant)}.folded"


def _drop_torn_line(file: Any) -> None:
    file.seek(0)
    content = file.read()
    start = content.rfind(b"\n") + 1
    if is_json(content[start:]):
        file.write(b"\n")
    else:
        file.truncate(file.seek(start))
