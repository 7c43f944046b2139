"""A host's settings as one Python script, which sets them with the same code as a run."""

import pprint
from collections.abc import Sequence
from importlib import resources
from typing import Any

from vbench.model.settings.kinds import Boot, Resource, Value

# The kinds of knob that a script carries, and the agent's modules that it takes for them.
KINDS = ("file", "command", "daemon", "coalesce", "irq", "thread")
MODULES = {
    "": "errors message modules standalone",
    "knobs": "basic kind nics side_effects table threads",
    "system": "files mounts nics processes selinux",
    "undo": "entries journal operations presence values",
}
HEAD = '''#!/usr/bin/env python3
"""Sets a host's values, puts them back, or checks them. Call it with start, stop or verify.

SETTINGS says what it sets. JOURNAL is where it notes each original value, until that is back.
The rest is the code with which vbench set them when it measured. It needs only Python 3.6.
"""

'''
TAIL = """
sys.meta_path.insert(0, MemoryImporter(MODULES))
from vbench.agent.standalone import main, read, write

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], SETTINGS, JOURNAL))
"""


def scripted(setting: Value | Resource | Boot) -> dict[str, Any] | None:
    """The setting as a script holds it, if a script can make it."""
    if isinstance(setting, Resource):
        match [step.get("argv") for step in setting.create]:
            case [["modprobe", str(module)]] if not module.startswith("-"):
                return {"name": setting.name, "load": module}
    if not isinstance(setting, Value):
        return None
    spec = dict(setting.knob.spec)
    if any(one["kind"] not in KINDS for one in (spec, *spec.get("also", ()))):
        return None
    if spec["kind"] == "thread" and "names" not in spec:
        return None  # only its hypervisor knows what the threads of a role are called
    return {"name": setting.name, "value": setting.value, "knob": spec}


def script(settings: Sequence[Value | Resource | Boot], journal: str) -> str:
    data: list[dict[str, Any]] = []
    for one in filter(None, map(scripted, settings)):
        if one not in data:
            data.append(one)
    data.sort(key=lambda one: "load" not in one)  # a module may bring a knob
    parts = [HEAD, f"SETTINGS = {pprint.pformat(data, sort_dicts=False)}\nJOURNAL = {journal!r}\n"]
    parts.append("\nMODULES = {}\n")
    for package, names in MODULES.items():
        for name in ("__init__", *names.split()):
            whole = ".".join(filter(None, ("vbench.agent", package, name)))
            text = _source(f"{package}/{name}".lstrip("/"))
            parts.append(f"\nMODULES[{whole.removesuffix('.__init__')!r}] = r'''{text}'''\n")
    return "".join([*parts, "\n", _source("rpc/bootstrap"), TAIL])


def _source(name: str) -> str:
    return resources.files("vbench.agent").joinpath(name + ".py").read_text(encoding="utf-8")
