"""Runs the measurements that are named, or all, and prints them beside their targets."""

import compileall
import sys
import tempfile
from pathlib import Path

import vbench
import vbench_plugins
from bench import adaptive, demo, first_result, limits, manual, quiet, scale, speed, start
from vbench.cli.views import terminal
from vbench.model.text_layout import text_table

PARTS = {
    "adaptive": adaptive.adaptive,
    "manual": manual.manual,
    "commands": speed.commands,
    "report": speed.report,
    "plan": limits.plan,
    "csv": limits.csv,
    "demo": demo.demo,
    "start": start.start,
    "first-result": first_result.first_result,
    "window": quiet.window,
    "fio": quiet.fio,
    "guests": scale.guests,
}


def main(names: list[str]) -> None:
    if unknown := set(names) - PARTS.keys():
        raise SystemExit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}")
    # As pip leaves an installed vbench. A checkout may be told not to keep its bytecode.
    for package in (vbench, vbench_plugins):
        compileall.compile_dir(package.__path__[0], quiet=1)
    rows = [["measure", "found", "target", ""]]
    for name in names or PARTS:
        terminal.say(f"Measuring {name}")
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            for one in PARTS[name](Path(folder)):
                verdict = {True: "met", False: "MISSED", None: ""}[one.is_met]
                rows.append([one.what, one.found, one.target, verdict])
                terminal.say("  " + "; ".join(filter(None, rows[-1])))
    print(text_table(rows))


main(sys.argv[1:])
