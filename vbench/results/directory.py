"""A run directory. `trials.jsonl` is the record; the other files derive from it."""

import dataclasses
import hashlib
import itertools
import json
import os
import re
import sys
from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from vbench.model.errors import InputError
from vbench.model.run import CpuMap, Run, RunInfo, VariantInfo, WindowRecord

FORMAT = 1
INFO, TRIALS = "run.json", "trials.jsonl"
# A detached run has these two before it has begun.
LOG, PROGRESS = "log.txt", "progress.json"
T = TypeVar("T")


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

    def append(self, *records: WindowRecord) -> None:
        lines = [json.dumps(vars(record), allow_nan=False).encode() + b"\n" for record in records]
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
        info, windows = self.read_info(), [w for w in self.read_windows() if not w.stage]
        return Run(info, windows, [row for w in windows for row in w.rows()])

    def read_info(self) -> RunInfo:
        path = self.path / INFO
        try:
            data = json.loads(path.read_bytes())
            if data["format"] > FORMAT:
                raise InputError(f"{path} is from a newer vbench", "Upgrade vbench to read it.")
            variants = [_build(VariantInfo, variant) for variant in data["variants"]]
            maps = [_build(CpuMap, one) for one in data.get("cpu_maps", ())]
            return _build(RunInfo, {**data, "variants": variants, "cpu_maps": maps})
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}", "Name a run directory.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def read_windows(self) -> list[WindowRecord]:
        path, windows = self.path / TRIALS, []
        try:
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    try:
                        windows += [_window(line)] if line.strip() else []
                    except (ValueError, TypeError, AttributeError) as error:
                        if line.endswith(b"\n"):  # only the last line can have been torn
                            raise InputError(f"{path}:{number} is damaged: {error}") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}", "Name a run directory.") from None
        return windows


def _window(line: bytes) -> WindowRecord:
    window = _build(WindowRecord, json.loads(line))
    # A campaign has millions of samples, and few names.
    samples = [
        {key: sys.intern(x) if type(x) is str else x for key, x in sample.items()}
        for sample in window.samples
    ]
    return dataclasses.replace(window, samples=samples)


def _drop_torn_line(file: Any) -> None:
    file.seek(0)
    content = file.read()
    start = content.rfind(b"\n") + 1
    try:
        json.loads(content[start:])
    except ValueError:
        file.truncate(file.seek(start))
    else:
        file.write(b"\n")


def _build(kind: type[T], data: Mapping[str, Any]) -> T:
    """Ignores the keys that a later release of the same format has added."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in data.items() if key in known})
