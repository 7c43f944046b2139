"""Reads a fio job file, and writes it again with vbench's target and timing and nothing unsafe."""

import copy
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from vbench.api import InputError, format_size, grouped
from vbench_plugins.workloads.fio import numbers, options, order

Options = dict[str, str | None]

# Setting one of these replaces the others.
RIVALS = ({"bs", "bsrange", "bssplit"}, {"direct", "buffered"}, {"rwmixread", "rwmixwrite"})
WRITING = ("verify", "trim_percentage", "zone_reset_threshold", "overwrite")
MAX_INCLUDES = 32
# fio keeps 255 bytes of a name.
LONGEST_NAME = 60
# Extents begin at multiples of this, which suits any sector size.
ALIGNMENT = 4096


@dataclass
class JobSection:
    """A job, with the global options that reach it."""

    name: str
    options: Options
    # The file and line of each option that a job file set.
    places: dict[str, str] = field(default_factory=dict)
    # It has a `filename`, which its clones share. Without one, fio gives each a file of its own.
    names_file: bool = False

    def set(self, name: str, value: str | None, place: str = "") -> None:
        for rival in next((group for group in RIVALS if name in group), {name}):
            self.options.pop(rival, None)
        self.options[name], self.places[name] = value, place

    def is_on(self, name: str) -> bool:
        return self.options.get(name, "0") not in ("0", "none")

    def size(self, name: str, text: str) -> int:
        try:
            return numbers.size(text, self.options.get("kb_base"))
        except ValueError:
            with at(self.places.get(name, "")):
                hint = "Write it like 512m or 50%."
                raise InputError(f"`{name}={text:.60}` is not a size", hint) from None

    @property
    def clones(self) -> int:
        return max(1, self.size("numjobs", self.options.get("numjobs") or "1"))


@contextmanager
def at(place: str) -> Iterator[None]:
    """Makes an error name the line of a job file, if it is about one."""
    try:
        yield
    except InputError as error:
        if not place:
            raise
        raise InputError(f"{place}: {error.message}", error.hint, ("job_file",)) from None


def read(name: str, read_file: Callable[[str], str]) -> tuple[list[JobSection], list[str]]:
    """The values are yet to be checked by `settle`, since a parameter may replace them."""
    shared, current = JobSection("global", {}), None
    sections: list[JobSection] = []
    dropped: dict[str, None] = {}
    for place, line in _lines(name, read_file, []):
        if header := re.fullmatch(r"\[(.*)\]", line):
            current = shared
            # fio looks no further than that word.
            if not header[1].strip().startswith("global"):
                current = copy.deepcopy(shared)
                current.name = _job_name(header[1])
                sections.append(current)
            continue
        option, equals, value = (part.strip() for part in line.partition("="))
        with at(place):
            if current is None:
                raise InputError("an option comes before the first [section]", "Add [global].")
            option = options.known_name(option)
        if option == "name" and current is not shared:
            current.name = _job_name(value)
        elif option in options.REPLACED:
            dropped[option] = None
            current.names_file |= option == "filename"
        else:
            current.set(option, value if equals else None, place)
    if not sections:
        hint = "Add a section other than [global]."
        raise InputError(f"{name} defines no job", hint, ("job_file",))
    note = f"{name}: vbench supplies the target and timing, so it left out {', '.join(dropped)}."
    return sections, [note] if dropped else []


def _job_name(text: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", text.strip()) or "job"
    if name.startswith("global"):
        name = f"_{name}"  # or it would not be a job
    return name[:LONGEST_NAME]


def _lines(
    name: str, read_file: Callable[[str], str], seen: list[str]
) -> Iterator[tuple[str, str]]:
    seen.append(name)
    if len(seen) > MAX_INCLUDES:
        message = f"{name}: more than {MAX_INCLUDES} includes"
        raise InputError(message, "Does it include itself?", ("job_file",))
    for number, raw in enumerate(read_file(name).split("\n"), 1):
        line = re.split("[;#]", raw)[0].strip()
        if included := re.fullmatch(r"include\s+(.+)", line):
            yield from _lines(posixpath.join(posixpath.dirname(name), included[1]), read_file, seen)
        elif line:
            yield f"{name}:{number}", line


def settle(sections: Sequence[JobSection], keywords: Mapping[str, int]) -> None:
    """Checks every value, and works out those with $keywords, for which fio would run a shell."""
    earlier: Counter[str] = Counter()
    for section in sections:
        for name, value in section.options.items():
            with at(section.places.get(name, "")):
                if name == "wait_for":
                    value = _awaited(_job_name(value or ""), section, earlier)
                else:
                    value = _calculated(name, options.checked_value(name, value), keywords)
            section.options[name] = value
        for name in section.options:
            with at(section.places.get(name, "")):
                options.check_engine_takes(section.options.get("ioengine") or "psync", name)
        earlier[section.name] += 1


def _awaited(name: str, section: JobSection, earlier: Counter[str]) -> str:
    if earlier[name] != 1 or name == section.name:
        message = f"`wait_for={name}` must name one job, which comes before {section.name}"
        raise InputError(message, "Check the jobs' names.")
    return name


def _calculated(name: str, value: str | None, keywords: Mapping[str, int]) -> str | None:
    # By itself, the page size is best left to the machine that knows it.
    if not value or "$" not in value or (name != "size" and value == "$pagesize"):
        return value
    try:
        return str(numbers.calculate(value, keywords))
    except ValueError:
        raise InputError(f"`{name}={value:.60}` can't be worked out", "Write it out.") from None


def fit(sections: Sequence[JobSection], room: int) -> list[str]:
    """Keeps every job within the disk's extent, which on a host nothing else would."""
    notes = [note for section in sections for note in _fit_one(section, room)]
    together = grouped(zip(stages(sections), sections, strict=True), lambda pair: pair[0])
    for pairs in together.values():
        own = [section for _, section in pairs if not section.names_file]
        if len(own) > len({section.options.get("offset") for section in own}):
            notes.append(
                "Jobs that run together use the same blocks of the disk, where fio would give each"
                " a file of its own. Set `offset` and `size` to keep them apart."
            )
    return list(dict.fromkeys(notes))


def _fit_one(section: JobSection, room: int) -> Iterator[str]:
    name, clones = section.name, section.clones
    offset, step, wanted = (
        _bytes(section, n, room) for n in ("offset", "offset_increment", "size")
    )
    if clones > 1 and "offset_increment" not in section.options:
        if section.names_file:
            yield f"The {clones} clones of the job {name} use the same blocks of its one file."
        else:
            step = max(1, (room - offset) // clones // ALIGNMENT) * ALIGNMENT
            if 0 < wanted < step:
                step = -(-wanted // ALIGNMENT) * ALIGNMENT
            yield f"Each of the {clones} clones of the job {name} has its own part of the disk."
    left = room - offset - (clones - 1) * step
    if left <= 0:
        message = f"the job {name} starts beyond the disk's {format_size(room)}"
        raise InputError(message, "Make the disk larger.")
    if step and "offset_increment" not in section.options:
        left = min(left, step)
    if wanted > left:
        yield f"The job {name} asks for {format_size(wanted)}, and gets what the disk has."
    # In bytes, as fio would take a percentage of the whole device.
    section.options["size"] = str(min(wanted or left, left))
    for option, value in (("offset", offset), ("offset_increment", step)):
        if value or option in section.options:
            section.options[option] = str(value)


def _bytes(section: JobSection, name: str, room: int) -> int:
    text = section.options.get(name) or "0"
    if share := re.fullmatch(r"(\d{1,3}(?:\.\d{1,9})?) ?%", text):
        return int(room * float(share[1]) / 100) // ALIGNMENT * ALIGNMENT
    return section.size(name, text)


def block_sizes(section: JobSection) -> Iterator[tuple[str, int]]:
    """Each size that the job names for its requests or their alignment, with its option."""
    for name in ("bs", "bsrange", "bssplit", "ba"):
        text = section.options.get(name) or ""
        if "(" in text or "$" in text:
            continue
        # A split has a percentage after each size.
        for part in re.split("[,:-]", re.sub(r"/\d*", "", text)):
            if part.strip():
                yield name, section.size(name, part)


def only_reads(section: JobSection) -> bool:
    pattern = (section.options.get("rw") or "read").partition(":")[0]
    return pattern in ("read", "randread") and not any(map(section.is_on, WRITING))


def stages(sections: Sequence[JobSection]) -> list[int]:
    return order.stages(
        order.Start(one.name, one.is_on("stonewall"), one.options.get("wait_for"))
        for one in sections
    )


def render(sections: Sequence[JobSection], fixed: Mapping[str, str]) -> str:
    lines = []
    for section in sections:
        # The engine first: fio knows an engine's own options only after it.
        ordered = sorted({**section.options, **fixed}.items(), key=lambda o: o[0] != "ioengine")
        lines += [f"[{section.name}]", *(n if v is None else f"{n}={v}" for n, v in ordered), ""]
    return "\n".join(lines)
