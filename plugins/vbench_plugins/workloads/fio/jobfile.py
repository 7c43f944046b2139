"""Reads a fio job file, and writes it again with vbench's target and timing and nothing unsafe."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from vbench.api import InputError, format_size, parse_size

Options = dict[str, str | None]

# Targets, side files and timing: vbench supplies these, so a file's own are left out.
REPLACED = re.compile(
    r"filename(_format)?|directory|opendir|nrfiles|nr_files|openfiles|filesize|unlink\w*|create_\w+"
    r"|allow_\w+|filetype|write_\w+_log|write_iolog|log_\w+|verify_(dump|state_\w+)|cgroup\w*"
    r"|runtime|timeout|ramp_time|time_based|startdelay|exitall|exit_what|ss(_\w+)?|steadystate\w*"
    r"|[cs]?lat_percentiles|group_reporting|unified_rw_reporting|stats|name|description"
)
# These run programs, or read files that the result depends on.
REFUSED = re.compile(r"exec_\w+|read_iolog\w*|merge_blktrace\w*|replay_\w+|profile|ioscheduler")
ENGINES = (
    *("libaio", "io_uring", "posixaio", "sync", "psync", "vsync", "pvsync", "pvsync2"),
    *("mmap", "splice", "null"),
)
# fio hands arithmetic to a shell, and takes quoted patterns and `mmap:PATH` as files.
PLAIN_VALUE = re.compile(r"(?:[\w .,:%+*^()/@|-]|\$(?:pagesize|mb_memory|ncpus))*", re.ASCII)
# Setting one of these replaces the others.
RIVALS = (
    {"bs", "blocksize", "bsrange", "blocksize_range", "bssplit"},
    {"rw", "readwrite"},
    {"direct", "buffered"},
    {"rwmixread", "rwmixwrite"},
)
WRITING = ("verify", "trim_percentage", "zone_reset_threshold", "overwrite")
MAX_INCLUDES = 32


@dataclass
class Section:
    """A job, with the global options that reach it."""

    name: str
    options: Options

    def override(self, options: Mapping[str, str | None]) -> None:
        for name, value in options.items():
            for rival in next((group for group in RIVALS if name in group), {name}):
                self.options.pop(rival, None)
            self.options[name] = value


def admits(name: str, value: str | None) -> bool:
    """False for an option that vbench supplies. Raises for one that it must not pass on."""
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise InputError(f"`{name:.40}` is not a fio option", "Write each as name=value.")
    if REFUSED.fullmatch(name):
        raise InputError(f"`{name}` would reach beyond the test disk", "Remove it.")
    if REPLACED.fullmatch(name):
        return False
    if name == "ioengine" and value not in ENGINES:
        hint = f"Choose from: {', '.join(ENGINES)}."
        raise InputError(f"the engine `{value}` doesn't test a local disk", hint)
    if value and (not PLAIN_VALUE.fullmatch(value) or (name in ("mem", "iomem") and ":" in value)):
        hint = "Write the value out, without variables, quotes or paths."
        raise InputError(f"`{name}={value:.60}` can't be passed to fio", hint)
    return True


def read(name: str, read_file: Callable[[str], str]) -> tuple[list[Section], list[str]]:
    shared, current = Section("global", {}), None
    sections: list[Section] = []
    dropped: dict[str, None] = {}
    for place, line in _lines(name, read_file, []):
        if header := re.fullmatch(r"\[(.*)\]", line):
            current = shared
            if header[1].strip() != "global":
                current = Section(re.sub(r"[^\w.-]+", "_", header[1].strip()), dict(shared.options))
                sections.append(current)
            continue
        option, equals, value = (part.strip() for part in line.partition("="))
        try:
            if current is None:
                raise InputError("an option comes before the first [section]", "Add [global].")
            if admits(option, value):
                current.override({option: value if equals else None})
            else:
                dropped[option] = None
        except InputError as error:
            raise InputError(f"{place}: {error.message}", error.hint) from None
    if not sections:
        raise InputError(f"{name} defines no job", "Add a section other than [global].")
    note = f"{name}: vbench supplies the target and timing, so it left out {', '.join(dropped)}."
    return sections, [note] if dropped else []


def _lines(
    name: str, read_file: Callable[[str], str], seen: list[str]
) -> Iterator[tuple[str, str]]:
    seen.append(name)
    if len(seen) > MAX_INCLUDES:
        raise InputError(f"{name}: more than {MAX_INCLUDES} includes", "Does it include itself?")
    for number, raw in enumerate(read_file(name).split("\n"), 1):
        line = re.split("[;#]", raw)[0].strip()
        if included := re.fullmatch(r"include\s+(.+)", line):
            yield from _lines(posixpath.join(posixpath.dirname(name), included[1]), read_file, seen)
        elif line:
            yield f"{name}:{number}", line


def fit(sections: Sequence[Section], room: int) -> list[str]:
    """Keeps every job within the disk's extent, which on a host nothing else would."""
    notes = []
    for section in sections:
        options = section.options
        clones = int(jobs) - 1 if (jobs := options.get("numjobs") or "").isdigit() else 0
        offset = _bytes(options, "offset", room) or 0
        step = _bytes(options, "offset_increment", room) or 0
        left = room - offset - clones * step
        if left <= 0:
            message = f"the job {section.name} starts beyond the disk's {format_size(room)}"
            raise InputError(message, "Make the disk larger.")
        size = _bytes(options, "size", room) or left
        if size > left:
            notes.append(
                f"The job {section.name} asks for {format_size(size)}, and gets what the disk has."
            )
        options["size"] = str(min(size, left))
        # In bytes, as fio would take a percentage of the whole device.
        options |= {n: str(v) for n, v in (("offset", offset), ("offset_increment", step)) if v}
    return notes


def _bytes(options: Options, name: str, room: int) -> int | None:
    text = options.get(name)
    if not text:
        return None
    try:
        return (
            int(room * float(text[:-1]) / 100) // 4096 * 4096 if "%" in text else parse_size(text)
        )
    except ValueError:
        raise InputError(f"`{name}={text}` is not a size", "Write it like 512m or 50%.") from None


def only_reads(section: Section) -> bool:
    options = section.options
    pattern = (options.get("rw") or options.get("readwrite") or "read").partition(":")[0]
    return pattern in ("read", "randread") and not any(name in options for name in WRITING)


def phases(sections: Sequence[Section]) -> int:
    barriers = ("stonewall", "wait_for_previous", "wait_for")
    return 1 + sum(any(s.options.get(b, "0") != "0" for b in barriers) for s in sections[1:])


def render(sections: Sequence[Section], fixed: Mapping[str, str]) -> str:
    lines = []
    for section in sections:
        # The engine first: fio knows an engine's own options only after it.
        ordered = sorted({**section.options, **fixed}.items(), key=lambda o: o[0] != "ioengine")
        lines += [f"[{section.name}]", *(n if v is None else f"{n}={v}" for n, v in ordered), ""]
    return "\n".join(lines)
