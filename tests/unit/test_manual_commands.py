"""Every command in the manual and the README, as it stands.

vbench's own commands run in this process, on made-up hosts. A bundled scenario goes as far as its
first window, which is past every check of its options, its site and its plan.
"""

import glob
import itertools
import random
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

from tests.helpers import FIXTURES, ROOT, load, write
from tests.hosts import HOSTS
from tests.papers import full_plan
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands
from tools import reference
from vbench import cli
from vbench.api import InputError
from vbench.plan.planner import needs_namespaces
from vbench.scenario.loader import bundled_scenarios
from vbench_plugins.hypervisors.libvirt.capabilities import from_capabilities

pytestmark = pytest.mark.usefixtures("own_cache")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if not page.read_text().startswith(reference.STAMP)
]
# Other tests carry these pages out, with real guests or a real pip.
FOLLOWED = {"tutorial.md": "guest/test_tutorial.py", "plugin-guide.md": "unit/cli/test_scaffold.py"}
# These need a real machine, so only their arguments are checked here. The guest tests run them.
ONLY_PARSED = ("doctor", "restore", "shell", "lab", "image", "audit db1 ")
# The commands of other programs. A new one must be tried by hand before it is added here.
OF_OTHERS = {
    *("make demo", "make test", "make setup", ". .venv/bin/activate"),
    *("python3 -m venv ~/vbench-env", "~/vbench-env/bin/pip install ."),
    "~/vbench-env/bin/vbench doctor",
    "sudo dd if=live/vbench-live.iso of=/dev/sdX bs=4M conv=fsync",
    "echo ,,c | sudo sfdisk --append /dev/sdX",
    "sudo mkfs.vfat -F 32 -n VBENCH /dev/sdX3",
    "iptables -I FORWARD -i vbench+ -o vbench+ -j ACCEPT",
}
TUNED_HOST = 'tune = true\nreboot = true\nnics = { data = "eth1", storage = "eth1" }\n'
SPARE_DEVICE = 'disks.test = { path = "/dev/disk/by-id/nvme-SPARE", destroy_data = true }\n'


def commands_on(page):
    """Those in blocks, and those in the text that name a scenario or a file."""
    text = page.read_text()
    blocks = "".join(re.findall(r"^ *```sh\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL))
    lines = [line.partition(" #")[0].strip() for line in blocks.splitlines()]
    quoted = (" ".join(one.split()) for one in re.findall(r"`(vbench [^`]*)`", text))
    whole = (one for one in quoted if len(one.split()) > 2 and one != "vbench plugin new")
    return [*filter(None, lines), *whole]


def examples_on(page):
    return re.findall(r"^```(?:toml|csv)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def figures(trial, window):
    """Guests are quicker with an IOThread, and slower in a crowd."""
    is_tuned = any(disk.iothreads for g in trial.guests.values() for disk in g.disks.values())
    latency = (8e-4 if is_tuned else 1e-3) * max(1, len(trial.guests)) * random.gauss(1, 0.002)
    return {
        "iops": 1 / latency,
        "latency_mean": latency,
        "latency_p99": latency,
        "cpu_per_io": 1e-5 * random.gauss(1, 0.002),
    }


class Reader:
    """Someone who follows one page, and has the files that it takes for granted."""

    def __init__(self, page):
        self.page = page

    def type(self, line):
        words, _, redirection = re.sub(" >>? ", r" \0 ", line).partition(" \0 ")
        _, *arguments = shlex.split(words)
        if " ".join([*arguments, ""]).startswith(ONLY_PARSED):
            parse(arguments)
            return
        for before, word in zip(["", *arguments], arguments, strict=False):
            if before == "--site" or (before != "--out" and not glob.glob(word)):
                self.provide(word, arguments)
        arguments = [one for word in arguments for one in sorted(glob.glob(word)) or [word]]
        done = self.run(arguments)
        if redirection:
            with Path(redirection).open("a" if ">>" in line else "w") as file:
                file.write(done.stdout)

    def run(self, arguments):
        is_bundled = bool(arguments[1:]) and arguments[1] in bundled_scenarios()
        is_cut_short = is_bundled and arguments[0] != "plan" and "esxi.toml" not in arguments
        facts = from_capabilities(HOSTS["epyc"])
        if is_bundled and "full" in arguments:
            facts = full_plan(arguments[1]).facts["hv"]
        if is_bundled and "--site" not in arguments and needs_namespaces(load(arguments[1])):
            facts = replace(facts, isolated=True, machine="one")
        with simulated_hosts(figures, 0 if is_cut_short else None, facts):
            done = commands.run(*arguments)
        assert done.status == (130 if is_cut_short else 0), (arguments, done.said)
        return done

    def provide(self, name, arguments):
        sites = ROOT / "scenarios/sites"
        if name in ("mine.toml", "stacks.toml"):
            write(
                Path(), self.scenario('.stack"' if name == "stacks.toml" else "[search.keys]"), name
            )
        elif name == "site.toml" and "ibm-smc-d" in arguments:
            example = (sites / "s390x.toml").read_text()
            write(Path(), f'{example}[tools]\nuperf = "{write(Path(), "", "uperf")}"\n', name)
        elif name == "esxi.toml":
            shutil.copy(sites / name, name)
        elif name in ("site.toml", "a.toml", "b.toml"):
            disk = SPARE_DEVICE if "storage-backends" in arguments else ""
            hosts = f"[hosts.hv]\n{TUNED_HOST}{disk}[hosts.peer]\n{TUNED_HOST}"
            stacks = (text for text in examples_on(self.page) if "[hosts.hv.stacks" in text)
            write(Path(), hosts + "".join(stacks) + npb_builds(), name)
        elif name == "db1.xml":
            tutorial = (ROOT / "docs/tutorial.md").read_text()
            write(Path(), re.search("<domain.*</domain>", tutorial, re.DOTALL)[0], name)
        elif name == "win1.xml":
            shutil.copy(FIXTURES / "vms/no-stimer.xml", name)
        elif name == "caps.xml":
            write(Path(), HOSTS["epyc"], name)
        elif name == "summary.md":
            write(Path(), "My own words.", name)
        elif name == "nights.csv":
            write(Path(), next(t for t in examples_on(self.page) if t.startswith("date,")), name)
        elif name.endswith("-*.json"):
            for number in "123":
                shutil.copy(FIXTURES / "fio-3.39-read.json", name.replace("*", number))
        elif name == "results/mine":
            study = "tune" if "winner" in arguments else "run"
            self.type(f"vbench {study} mine.toml --out {name}")
        elif name == "results/nightly-*":
            for night in range(8):
                self.type(f"vbench run mine.toml --out results/nightly-{night}")
        elif name == "theirs.tar.gz":
            self.type(f"vbench pack results/mine --out {name}")

    def scenario(self, mark):
        """The page's own, or what `vbench init` prints, with the example that has the mark."""
        examples = examples_on(self.page)
        for text in (text for text in examples if "[capacity]" in text):
            return text
        return commands.run("init").stdout + "".join(text for text in examples if mark in text)


def npb_builds():
    """The table that names them in a site."""
    for build, kernel in itertools.product(
        ("tuned", "plain"), ("bt", "cg", "ep", "lu", "mg", "sp")
    ):
        Path("npb", build).mkdir(parents=True, exist_ok=True)
        Path("npb", build, f"{kernel}.D.x").touch()
    return '[tools]\nnpb = "npb"\n'


def parse(arguments):
    command = typer.main.get_command(cli.app)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    command.make_context("vbench", list(arguments))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_on(page) and page.name not in FOLLOWED],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_work(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vbench_plugins.reports.charts.render", lambda *_: b"<svg/>")
    monkeypatch.setattr("vbench.cli.background.leave", Mock())
    monkeypatch.setattr("vbench.engine.window.profiling.check_hosts", Mock())
    monkeypatch.setattr("time.sleep", Mock())
    random.seed(0)
    for line in commands_on(page):
        if line.startswith("vbench "):
            Reader(page).type(line)
        else:
            assert line in OF_OTHERS


def test_the_other_pages_are_followed_by_their_own_tests():
    for name, test in FOLLOWED.items():
        assert name in (ROOT / "tests" / test).read_text()


def test_a_plan_refuses_the_shards_that_a_run_would():
    with pytest.raises(InputError, match="shards can't agree"):
        commands.run("plan", "proxmox-qd1", "--scale", "standard", "--seed", 7, "--shard", "1/2")
