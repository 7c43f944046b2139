import contextlib
import csv
import json
import re
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from lxml import etree

from vbench.cli.views import plan as plan_view
from vbench.model.facts import Core, HostFacts
from vbench.plan.planner import host_roles, make_plan
from vbench.registry import Registry
from vbench.scenario.loader import Scenario, find_scenario
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.testbed.facts.described import described

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared/corpus"
FIXTURES = ROOT / "tests/fixtures"
VBENCH = [sys.executable, "-m", "vbench"]

MINIMAL = """\
[guests.vm]
memory = "256MiB"
disks.test = { size = "16MiB" }

[workloads.io]
use = "fio"
"""
BRIEF = ["--set", "run.iterations=1", "--set", "run.warmup=0.5s", "--set", "run.measure=1s"]


def machine(sockets=1, l3s=2, cores=8, threads=2, **fields):
    """By default, shaped like a Ryzen 5950X."""
    total = sockets * l3s * cores
    layout = [
        Core(
            tuple(n + t * total for t in range(threads)),
            n // (l3s * cores),
            n // (l3s * cores),
            n // cores,
        )
        for n in range(total)
    ]
    return HostFacts("x86_64", layout, **{"memory": 128 << 30, "accelerated": True, **fields})


@cache
def builtin_plugins():
    return Registry.load()


def described_host(path):
    return described(path, builtin_plugins())


def load(text, scale=None, sets=(), folder=Path()):
    """Loads TOML text, or a bundled scenario by its name."""
    if "\n" not in text:
        return Scenario(Source.read(find_scenario(text)), builtin_plugins(), scale, sets)
    return Scenario(Source.parse(folder / "s.toml", text), builtin_plugins(), scale, sets)


def plan(text, scale=None, sets=(), only=(), facts=None, site=None, registry=None, folder=Path()):
    scenario = load(text, scale, sets, folder)
    known = dict.fromkeys(host_roles(scenario), facts or machine())
    return make_plan(scenario, site or Site(), known, registry or builtin_plugins(), only)


def trial(made, variant):
    return next(trial for trial in made.trials if trial.variant == variant)


def vbench(*arguments, status=0, command=VBENCH, **options):
    argv = [*command, *map(str, arguments)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=3000, **options)
    assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stderr + done.stdout
    return done


def start_vbench(*arguments, **options):
    argv = [*VBENCH, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(argv, text=True, start_new_session=True, **pipes, **options)


def write(folder, text, name="s.toml"):
    (folder / name).write_text(text)
    return folder / name


def samples(out, **matching):
    with (out / "samples.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if all(row[key] == value for key, value in matching.items())]


def windows(out):
    path = out / "trials.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def info(out):
    return json.loads((out / "run.json").read_text())


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def traces():
    """Every process, mount and file on this machine that looks as if a run had made it."""
    found = {str(p) for top in ("/tmp", "/var/tmp") for p in Path(top).glob("vbench-*")}
    found |= {m for m in Path("/proc/self/mounts").read_text().splitlines() if "vbench" in m}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_bytes() + (process / "environ").read_bytes()
            if re.search(rb"guest=vbench-|VBENCH_OWNER=|'FDS'|/run/vbench/work", words):
                found.add(f"{process.name} {(process / 'comm').read_text().strip()}")
    return found


def valid_domain(text):
    """Parses a domain, once libvirt's own schema has accepted it."""
    schema = next(Path("/usr/share/libvirt/schemas").glob("domain.rng"))
    done = subprocess.run(
        ["xmllint", "--noout", "--relaxng", schema, "-"], input=text, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr + text
    return etree.fromstring(text)


def domains(made):
    texts = plan_view.domains(made, builtin_plugins()).split("</domain>")[:-1]
    return [valid_domain(text.strip() + "</domain>") for text in texts]


def appliance_libraries():
    """The Debian packages that vbench runs on where pip did not install it."""
    words = (ROOT / "images/host/mkosi.profiles/server/mkosi.conf").read_text().split()
    return [word for word in words if word.startswith("python3-") and word != "python3-pip"]
