"""Values that tuned has no plugin for. It calls this with start, stop or verify."""

import glob
import json
import os
import re
import subprocess
import sys
from typing import Any

KNOBS: "list[dict[str, Any]]" = []
SAVED = "/run/tuned/" + os.path.basename(os.path.dirname(os.path.abspath(__file__))) + ".json"


def ports(nic: str) -> "list[str]":
    lowers = sorted(glob.glob(f"/sys/class/net/{nic}/lower_*"))
    return [port for path in lowers for port in ports(path.partition("/lower_")[2])] or [nic]


def read(knob: Any, port: str) -> str:
    said = subprocess.check_output([word.replace("{port}", port) for word in knob["read"]]).decode()
    match = re.search(knob["pattern"], said, re.MULTILINE)
    if not match:
        raise SystemExit(f"{knob['read']} prints nothing like {knob['pattern']}")
    return match.group(match.lastindex or 0).strip()


def write(knob: Any, port: str, value: str) -> None:
    if read(knob, port) != value:
        subprocess.check_call(
            [w.replace("{port}", port).replace("{}", value) for w in knob["write"]]
        )


def main(action: str) -> bool:
    targets = [(k, p) for k in KNOBS for p in [p for nic in k["nics"] for p in ports(nic)] or [""]]
    if action == "stop":
        with open(SAVED) as file:
            for (knob, port), value in reversed(list(zip(targets, json.load(file)))):  # noqa: B905
                write(knob, port, value)
        return True
    if action == "start":
        with open(SAVED, "w") as file:
            json.dump([read(*target) for target in targets], file)
        for knob, port in targets:
            write(knob, port, knob["value"])
    return all(read(knob, port) == knob["value"] for knob, port in targets)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
