"""Stored runs: damaged ones are named, and what tools printed stays harmless in them."""

import dataclasses
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from tests.helpers import MINIMAL, VBENCH, plan, vbench, write
from vbench.api import Boot, ExportContext
from vbench.campaign.request import Request
from vbench.model.errors import InputError
from vbench.model.results.run import WindowRecord
from vbench.results import schema
from vbench.results.directory import RunDirectory
from vbench.results.resolved import read_trials, write_trials
from vbench.scenario.site import Site
from vbench_plugins.exporters.tuned import TunedProfile

SCENARIO = (
    MINIMAL
    + """
[sweep.bs]
key = "workloads.io.bs"
values = ["4k"]
[variants.plain]
[variants.tuned]
tune.sysctl = { on = "vm", values = { "vm.swappiness" = 1 } }
"""
)
SAMPLE = {
    "workload": "io",
    "case": "",
    "machine": "all",
    "metric": "iops",
    "unit": "1/s",
    "better": "higher",
}


def store(folder, scenario=SCENARIO):
    """A run that was interrupted after three iterations."""
    made, directory = (
        plan(scenario, site=Site().with_tuning()),
        RunDirectory.create(folder / "run", ""),
    )
    image = {"digest": "0", "built": "", "packages": {}}
    request = Request(str(write(folder, scenario))).stored()
    known = {"status": "interrupted", "seed": 1, "images": {"guest": image}, "request": request}
    directory.write_info(dataclasses.replace(made.as_info(), **known))
    write_trials(directory.path, made.trials, made.facts)
    for n in (1, 2, 3):
        for variant, level in (("plain", 100.0), ("tuned", 120.0)):
            samples = [{**SAMPLE, "value": level + n}]
            directory.append(WindowRecord(variant, n, "io", {"bs": "4k"}, True, samples=samples))
    return directory


@pytest.fixture
def run(tmp_path):
    return store(tmp_path)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_every_field_of_a_request_is_read_back():
    fields = {field.name for field in dataclasses.fields(Request)}
    assert set(schema.StoredRequest.__annotations__) == fields


def test_a_new_field_is_not_required_of_earlier_runs():
    stored = (schema.StoredInfo, schema.StoredVariant, schema.StoredWindow)
    assert [len(one.__required_keys__) for one in stored] == [25, 7, 17]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (
            "trials.jsonl",
            '"metric"',
            '"metrix"',
            ":1 is damaged: samples[0].metric: this key is missing",
        ),
        ("trials.jsonl", '"samples"', '"sampels"', "samples: this key is missing"),
        ("trials.jsonl", "121.0", "null", ":2 is damaged: samples[0].value: it is null"),
        ("trials.jsonl", "121.0", "NaN", "samples[0].value: it is NaN"),
        ("trials.jsonl", '"valid": true', '"valid": "no"', 'valid: it is "no"'),
        ("trials.jsonl", '"tuned"', '"tunde"', "run.json has no variant `tunde`"),
        ("trials.jsonl", '"bs"', '"bz"', "run.json has no point bz=4k"),
        ("run.json", '"flags"', '"flag"', "run.json is damaged: flags: this key is missing"),
        ("run.json", '"packages"', '"package"', "images.guest.packages: this key is missing"),
        ("run.json", '"plugins"', '"plugin"', "request.plugins: this key is missing"),
        ("run.json", '"values"', '"value"', "scenario.sweep.bs.value"),
        ("run.json", '"baseline": "plain"', '"baseline": "x"', "there is no variant `x`"),
        ("run.json", '"parent": null', '"parent": "plain"', "go in a circle"),
    ],
)
def test_damage_is_named_by_its_key(run, name, old, new, cause):
    edit(run.path / name, old, new)
    with pytest.raises(InputError, match=re.escape(cause)):
        run.read()


def test_every_command_refuses_before_it_changes_anything(run, private_state):
    edit(run.path / "trials.jsonl", '"tuned"', '"tunde"')
    before = {path: path.read_bytes() for path in run.path.iterdir()}
    for words in (["report"], ["resume"], ["compare", run.path]):
        assert "trials.jsonl:2 is damaged" in vbench(*words, run.path, status=2).stderr
    assert {path: path.read_bytes() for path in run.path.iterdir()} == before
    assert not list(private_state.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"pins"', '"pinz"', "vm-0.pinz: unknown key"),
        ('"paths"', '"path"', "a file knob needs `paths`"),
        ('"kind": "Value"', '"kind": null', "kind: it should be one of"),
        ('"point"', '"pint"', "trials[0].p"),
    ],
)
def test_damaged_trials_are_not_exported(run, old, new, cause):
    assert len(read_trials(run.path)[0]) == 2
    edit(run.path / "resolved.json", old, new)
    assert cause in vbench("export", run.path, "tuned", status=2).stderr


def test_keys_of_earlier_and_later_releases(run):
    info = json.loads((run.path / "run.json").read_text())
    earlier = {key: info[key] for key in ("format", *schema.StoredInfo.__required_keys__)}
    assert "looks" not in earlier
    (run.path / "run.json").write_text(json.dumps({**earlier, "novelty": 1}))
    edit(run.path / "trials.jsonl", '"metric"', '"novelty": 1, "metric"')
    assert len(run.read().samples) == 6


def test_a_figure_that_would_overflow_costs_only_its_window(run):
    edit(run.path / "trials.jsonl", "121.0", "1.7e308")
    assert "iops is 1.7e+308, which is too large" in vbench("report", run.path).stdout


def test_damaged_progress_is_no_obstacle(run):
    (run.path / "progress.json").write_text('{"host": null}')
    assert "interrupted" in vbench("status", run.path, status=1).stdout


def test_a_tool_s_control_characters_reach_no_terminal_and_no_report(run):
    said = "\x1b[2J\x1b]0;title\x07bad\x00 \x9b\udcff\x08news"
    samples = [{**SAMPLE, "case": said, "value": 1.0}]
    run.append(
        WindowRecord("plain", 4, "io", {"bs": "4k"}, False, said),
        WindowRecord("tuned", 4, "io", {"bs": "4k"}, True, notes=[said], samples=samples),
    )
    run.write_info(dataclasses.replace(run.read_info(), error="\x1b[31mred\x00"))
    report = vbench("report", run.path, "--format", "html,markdown,junit,svg")
    shown = report.stdout + vbench("status", run.path, status=1).stdout
    assert r"bad\x00 \x9b\udcff\x08news" in shown and r"red\x00" in shown
    written = [path for path in run.path.rglob("*.*") if path.suffix not in (".json", ".jsonl")]
    assert {path.suffix for path in written} == {".html", ".md", ".xml", ".svg", ".csv"}
    for text in (shown, *(path.read_text() for path in written)):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", text)
    assert "bad" in ElementTree.parse(run.path / "junit.xml").find(".//error").get("message")


def test_an_error_that_quotes_a_file_is_printable(tmp_path):
    said = vbench("plan", write(tmp_path, "title = \x1b[2J\x07\n"), status=2).stderr
    assert r"title = \x07" in said


@pytest.mark.parametrize(("gated", "status"), [(False, 0), (True, 3)])
def test_a_reader_that_leaves_does_not_change_the_exit_status(tmp_path, gated, status):
    claim = '[[claims]]\nid = "c"\ngate = true\nmetric = "iops"\nof.variant = "tuned"\nchange = { min = "90%" }\n'
    run = store(tmp_path, SCENARIO + claim if gated else SCENARIO)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*VBENCH, "report", run.path, "--format", "markdown"], **pipes) as child:
        child.stdout.close()
    assert child.returncode == status


@pytest.mark.parametrize("machine", ["vm", "hv"])
@pytest.mark.parametrize("word", ["memmap=1G$4G", "a=`id`", "a=$(id)", "a=b\\"])
def test_tuned_gets_no_kernel_argument_that_a_shell_would_read(machine, word):
    made = plan(MINIMAL)
    plain = made.trials[0]
    if machine == "hv":
        tuned = plain.with_settings(Boot("odd", "hv", word), Boot("usual", "hv", "isolcpus=1-3,5"))
    else:
        arguments = dict([word.split("="), ("isolcpus", "1-3,5")])
        tuned = plain.with_guests(dataclasses.replace(plain.guests["vm-0"], kernel_args=arguments))
    export = TunedProfile().export(ExportContext(tuned, plain, made.facts, None))
    (profile,) = export.files.values()
    assert profile.endswith("[bootloader]\ncmdline_vbench=isolcpus=1-3,5\n")
    assert [line.partition(": ")[2] for line in export.omitted] == [f"the kernel argument {word}"]
