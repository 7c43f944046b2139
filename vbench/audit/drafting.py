"""Writes the scenario that `vbench init --from` prints."""

import hashlib
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vbench.audit.shape import Shape, Table
from vbench.audit.subject import Subject
from vbench.model.plugins.rule import Advice
from vbench.model.printable import printable
from vbench.model.spec.guest import DIRECT_CACHES

BASELINE, EVERYTHING = "as-it-is", "all-remedies"
HEAD = """\
A copy of your VM's shape, on vbench's own image and scratch disks, and a variant for each remedy. \
Nothing of your VM is used or changed."""
USAGE = """\
#
#   vbench run THIS-FILE                 a first look, in minutes
#   vbench run THIS-FILE --scale full    long enough for an answer
#   vbench export RESULTS VARIANT        that variant, as a change to your own definition"""
RUN = """\
[run]
iterations = { min = 5, max = 10 }
warmup = "3s"
measure = "10s"
# A remedy that needs hardware or a grant that is lacking is left out, and named.
unavailable = "skip"
"""
CIPHER = {
    "use": "command",
    "packages": ["openssl"],
    "run": "openssl speed -elapsed -seconds ${VBENCH_SECONDS%.*} -bytes 16384 -evp aes-256-gcm",
    "metrics.bandwidth": {
        "pattern": r"([\d.]+)k",
        "pick": "last",
        "scale": 1000,
        "unit": "B/s",
        "better": "higher",
    },
}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def draft(subject: Subject, shape: Shape, findings: Sequence[Advice], role: str) -> str:
    shape = _uncached(shape)
    remedies, unmeasured = _remedies(findings, shape)
    title = f"Remedies for {subject.vm.name or subject.source.rpartition('/')[2]}"
    origin = {"source": subject.source, "sha256": digest(subject.text)}
    changes_cpu = any("tune.cpu" in advice.change for advice in remedies)
    workloads = dict(_workloads(shape, role, with_cipher=changes_cpu))
    parts = [
        "\n".join(
            [
                _comment(HEAD),
                USAGE,
                *_list("Substituted:", shape.substituted),
                *_list("Left out:", shape.left_out),
                *_list("Found by the audit, and not measured here:", unmeasured),
                *_lines({"format": 1, "title": title, "default_scale": "quick"}),
                "",
            ]
        ),
        _table("origin", origin, "Only `vbench export` reads this definition."),
        RUN,
        _table(f"hosts.{role}", {}),
        *(_table(f"networks.{name}", table) for name, table in shape.networks.items()),
        _table("guests.vm", shape.guest),
        *_disks(shape),
        *(_table(f"guests.vm.nics.{name}", table) for name, table in shape.nics.items()),
        *(_table(f"tune.{name}", table) for name, table in shape.tunings.items()),
        *(_table(f"workloads.{name}", table) for name, table in workloads.items()),
        _table(f"variants.{BASELINE}", {"description": "As your VM is now"}),
        *(_variant(advice, shape, role) for advice in remedies),
        _table("scales.quick", _quick(shape)),
    ]
    return "\n".join(parts)


def _uncached(shape: Shape) -> Shape:
    """A scratch disk fits in the host's cache, so with that every variant would measure RAM."""
    cached = {name: t for name, t in shape.disks.items() if t["cache"] not in DIRECT_CACHES}
    said = (
        f"{name} has the cache none, for {table['cache']}, under which a disk this small would"
        " be read from RAM."
        for name, table in cached.items()
    )
    disks = {name: {**table, "cache": "none"} for name, table in cached.items()}
    return replace(shape, disks=shape.disks | disks, substituted=[*shape.substituted, *said])


def _remedies(findings: Sequence[Advice], shape: Shape) -> tuple[list[Advice], list[str]]:
    """Those that become variants, and a line for each finding that doesn't."""
    remedies: list[Advice] = []
    unmeasured = []
    for advice in findings:
        change = {key: value for key, value in advice.change.items() if _applies(key, value, shape)}
        # The finding's own name would say the opposite of what the variant has.
        name = f"fix-{advice.id}"
        twin = next((one for one in remedies if one.change == change or one.id == name), None)
        if not change:
            unmeasured.append(f"{advice.id}: {advice.text}")
        elif twin:
            unmeasured.append(f"{advice.id}, since the variant {twin.id} has the same remedy")
        else:
            remedies.append(Advice(name, advice.text, "", advice.remedy, change))
    if len(remedies) > 1:
        together = {key: value for advice in remedies for key, value in advice.change.items()}
        remedies.append(Advice(EVERYTHING, "", "", "All of these remedies together", together))
    return remedies, unmeasured


def _applies(key: str, value: object, shape: Shape) -> bool:
    """Whether the guest has the disk or NIC that a key is about, and lacks that cache mode."""
    match key.split("."):
        case ["guests", "vm", "disks", name, "cache"]:
            return name in shape.disks and shape.disks[name]["cache"] != value
        case ["guests", "vm", "disks", name, *_]:
            return name in shape.disks
        case ["guests", "vm", "nics", name, *_]:
            return name in shape.nics
    return True


def _variant(advice: Advice, shape: Shape, role: str) -> str:
    table: Table = {"description": re.split(r"(?<=\.) ", advice.remedy)[0].removesuffix(".")}
    replaced = [f"tune.{name}" for name in shape.tunings if f"tune.{name}" in advice.change]
    if replaced:
        table["unset"] = replaced
    has_iothread = any("iothreads" in disk for disk in shape.disks.values())
    for key, value in advice.change.items():
        if key == "tune.pin" and not has_iothread:
            value = {name: cpus for name, cpus in value.items() if name != "iothread"}
        if isinstance(value, Mapping) and value.get("on") == "hv":
            value = {**value, "on": role}
        table[f"set.{_value(key)}"] = value
    return _table(f"variants.{_key(advice.id)}", table, advice.text)


def _disks(shape: Shape) -> Iterator[str]:
    comment = "Test disks are scratch files. To measure your own storage, give a site `disks.test`."
    for name, table in shape.disks.items():
        yield _table(f"guests.vm.disks.{name}", {"size": "1GiB", "from": "test", **table}, comment)
        comment = ""


def _workloads(shape: Shape, role: str, with_cipher: bool) -> Iterator[tuple[str, Table]]:
    for name in shape.disks:
        fio = {"use": "fio", "disk": name, "rw": "randread", "bs": "4k"}
        yield f"{name}-latency", fio
        yield f"{name}-busy", {**fio, "rw": "randrw", "rwmixread": 70, "iodepth": 32}
    for name in shape.nics:
        streams = min(shape.guest["vcpus"], 8)
        yield name, {"use": "iperf3", "server": role, "network": name, "streams": streams}
    yield "memory", {"use": "stream"}
    if with_cipher:
        yield "cipher", CIPHER


def _quick(shape: Shape) -> Table:
    edits = {
        "run.iterations": 3,
        "run.warmup": "1s",
        "run.measure": "2s",
        "workloads.memory.array": "16MiB",
        **{f"guests.vm.disks.{name}.size": "64MiB" for name in shape.disks},
    }
    return {_value(key): value for key, value in edits.items()}


def _comment(text: str, first: str = "# ", rest: str = "# ") -> str:
    plain = " ".join(printable(text).split())
    return textwrap.fill(plain, 100, initial_indent=first, subsequent_indent=rest)


def _list(heading: str, items: Sequence[str]) -> list[str]:
    lines = [_comment(item, "# - ", "#   ") for item in items]
    return ["#", f"# {heading}", *lines] if lines else []


def _table(name: str, table: Mapping[str, Any], comment: str = "") -> str:
    lines = [_comment(comment)] if comment else []
    return "\n".join([*lines, f"[{name}]", *_lines(table), ""])


def _lines(table: Mapping[str, Any]) -> list[str]:
    """The keys are TOML already."""
    return [f"{key} = {_value(value)}" for key, value in table.items()]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # TOML's text is JSON's, but that it also forbids a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
