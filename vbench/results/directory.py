"""A run directory. `trials.jsonl` is the record; the other files derive from it."""

import dataclasses
import hashlib
import itertools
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
from vbench.results import records
from vbench.results.stored import FORMAT, is_json, with_printable_text

INFO, TRIALS = "run.json", "trials.jsonl"
PROFILES = "profiles"
# A detached run has these two before it has begun.
LOG, PROGRESS = "log.txt", "progress.json"


def slug(text: str) -> str:
    """A file name for any text. Different texts get different names."""
    if re.fullmatch(r"\w[\w.=,+-]{0,99}", text, re.ASCII):
        return text
    readable = re.sub(r"[^\w=,+-]+", "_", text, flags=re.ASCII)[:60]
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def to_json(data: Any) -> bytes:
    record = {"format": FORMAT, **dataclasses.asdict(data)}
    return json.dumps(record, indent=1, ensure_ascii=False, default=str).encode() + b"\n"


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    arriving = path.with_name(f".{path.name}.new")
    try:
        with arriving.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        arriving.replace(path)
    finally:
        arriving.unlink(missing_ok=True)


def check_destination(out: Path | None, own: Collection[str] = ()) -> None:
    if out and out.exists() and (not out.is_dir() or any(p.name not in own for p in out.iterdir())):
        raise InputError(f"--out {out}: not an empty directory", "Name a new one.")


def default_destination(name: str) -> Path:
    stem = f"{name}-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    names = (Path("results", f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    return next(path for path in names if not path.exists())


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, out: Path | None, name: str) -> "RunDirectory":
        check_destination(out, (LOG, PROGRESS))
        path = out or default_destination(name)
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / TRIALS).touch(exist_ok=False)
        except OSError as error:
            hint = "Choose another place with --out."
            raise InputError(f"{path} can't be written: {error.strerror}", hint) from None
        return cls(path)

    def write_info(self, info: RunInfo) -> None:
        write_atomically(self.path / INFO, to_json(info))

    def append(self, *windows: WindowRecord) -> None:
        lines = [json.dumps(vars(window), allow_nan=False).encode() + b"\n" for window in windows]
        with (self.path / TRIALS).open("rb+") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    _drop_torn_line(file)
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())

    def keep(self, folder: str, files: Mapping[str, str]) -> None:
        """Stores tools' own output and the like, under `raw/`."""
        (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            if text:
                (self.path / folder / name).write_text(text, encoding="utf-8")

    def read(self) -> Run:
        """The whole record, checked, with its text fit for reports."""
        info = records.info_from(with_printable_text(self._bytes(INFO)), self.path / INFO)
        windows = []
        for place, window in self._windows():
            records.check_belongs(window, info, place)
            if not window.stage or info.seeks_capacity:
                windows.append(window)
        if info.seeks_capacity:
            info = records.with_loads(info, windows)
        named = {variant.name for variant in info.variants}
        unnamed = dict.fromkeys(w.variant for w in windows if w.variant not in named)
        info = dataclasses.replace(info, variants=[*info.variants, *map(VariantInfo, unnamed)])
        return Run(info, windows, samples_of(windows), self._profiles(info))

    def profile_path(self, variant: str) -> Path:
        return self.path / PROFILES / f"{slug(variant)}.folded"

    def write_profile(self, variant: str, stacks: Mapping[str, int]) -> None:
        lines = (f"{stack} {count}\n" for stack, count in sorted(stacks.items()))
        write_atomically(self.profile_path(variant), "".join(lines).encode())

    def _profiles(self, info: RunInfo) -> dict[str, dict[str, int]]:
        found = {}
        for variant in info.variants if (self.path / PROFILES).is_dir() else ():
            path = self.profile_path(variant.name)
            text = printable(path.read_text("utf-8", "replace")) if path.exists() else ""
            if stacks := re.findall(r"^(.+) ([1-9]\d{0,12})$", text, re.MULTILINE):
                found[variant.name] = {stack: int(count) for stack, count in stacks}
        return found

    def read_info(self) -> RunInfo:
        return records.info_from(self._bytes(INFO), self.path / INFO)

    def read_windows(self) -> list[WindowRecord]:
        return [window for _, window in self._windows()]

    def _bytes(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _windows(self) -> Iterator[tuple[str, WindowRecord]]:
        """Each with its file and line."""
        try:
            with (self.path / TRIALS).open("rb") as file:
                for number, line in enumerate(file, 1):
                    is_torn = not line.endswith(b"\n") and not is_json(line)
                    if line.strip() and not is_torn:
                        place = f"{file.name}:{number}"
                        yield place, records.window_from(line, place)
        except OSError as error:
            raise self._unreadable(TRIALS, error) from None

    def _unreadable(self, name: str, error: OSError) -> InputError:
        return InputError(f"{self.path / name}: {error.strerror}", "Name a run directory.")


def _drop_torn_line(file: Any) -> None:
    file.seek(0)
    content = file.read()
    start = content.rfind(b"\n") + 1
    if is_json(content[start:]):
        file.write(b"\n")
    else:
        file.truncate(file.seek(start))
