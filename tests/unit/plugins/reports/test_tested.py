"""A report says what was tested, and its answer gives names that work in other commands."""

import json
import shutil

import lxml.html
import pytest

from tests.helpers import FIXTURES, MINIMAL, info, plan, write
from tests.shared_runs import vendor_s_run
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands
from vbench.api import InputError
from vbench.cli.views.plan import as_text

pytestmark = pytest.mark.usefixtures("own_cache")
SLOW = MINIMAL.replace('"16MiB"', '"16MiB", cache = "directsync"') + (
    '[run]\niterations = 3\n[variants.theirs]\ntune.iothread.aio = "threads"\n[variants.ours]\n'
)
MATRIX = f"""{MINIMAL}
[run]
iterations = 3
[sweep.cache]
key = "guests.vm.disks.test.cache"
values = ["directsync", "none"]
compare = true
[sweep.aio]
key = "guests.vm.disks.test.aio"
values = ["threads", "native"]
compare = true
[sweep.depth]
key = "workloads.io.iodepth"
values = [1]
compare = true
"""


def run_of(folder, text, *system):
    with simulated_hosts(*system):
        done = commands.run("run", write(folder, text), "--out", folder / "run")
    return folder / "run", done.said


def sections(out):
    page = lxml.html.parse(out / "report.html").getroot()
    return {section[0].text: section for section in page.xpath("//section")}


def open_text(section):
    return " ".join(" ".join(section.xpath(".//text()[not(ancestor::details)]")).split())


def test_what_was_tested_is_open_and_follows_the_answer(tmp_path):
    found = sections(vendor_s_run(tmp_path))
    assert list(found)[:2] == ["The answer", "What was tested"]
    text = open_text(found["What was tested"])
    for fact in (
        *("pace: delay = 3.0", "1 vCPU, 256 MiB", "16 MiB, on hv's disk test, bus = scsi"),
        *("PM983", "Xeon Gold 6230", "fio --output-format", "rw=randread", "from acme-pace 1.0"),
    ):
        assert fact in text


def test_a_baseline_that_is_tuned_is_shown_in_the_plan_the_terminal_and_the_answer(tmp_path):
    assert "its own tuning iothread: " in as_text(plan(SLOW))
    assert "its own tuning" not in as_text(plan(MINIMAL))
    out, said = run_of(tmp_path, SLOW)
    warning = "The baseline, theirs, is itself tuned, with iothread."
    assert warning in said and warning in open_text(sections(out)["The answer"])
    tested = open_text(sections(out)["What was tested"])
    assert "aio = threads" in tested and "cache = directsync" in tested


def test_an_older_run_s_baseline_and_guests_come_from_what_it_stored(tmp_path):
    out, _ = run_of(tmp_path, SLOW)
    recorded = info(out)
    write(out, json.dumps({k: v for k, v in recorded.items() if k != "setup"}), "run.json")
    commands.run("report", out)
    tested = open_text(sections(out)["What was tested"])
    assert "iothread: aio = threads" in tested
    assert recorded["setup"]["guests"]["vm"]["disk test"] in tested
    old = shutil.copytree(FIXTURES / "released/run", tmp_path / "old")
    commands.run("report", old)
    assert "vCPU" in open_text(sections(old)["What was tested"])


@pytest.mark.parametrize(
    ("keys", "shown"),
    [('left_out = ["its TPM"]', "It leaves out its TPM."), ("", "Only the comments at the top")],
)
def test_what_a_copied_vm_left_out(tmp_path, keys, shown):
    out, _ = run_of(tmp_path, f'{MINIMAL}[origin]\nsource = "db1"\n{keys}\n')
    assert shown in open_text(sections(out)["What was tested"])


def test_the_page_shows_no_backquotes_and_no_placeholder(tmp_path):
    levels = {"theirs": [100.11, 100.32, 99.83], "ours": [101.24, 99.15, 100.36]}
    text = SLOW + '[report]\nheadline.io = "latency_p99"\n'
    out, _ = run_of(tmp_path, text, lambda trial, _: {"iops": levels[trial.variant].pop()})
    page = lxml.html.parse(out / "report.html").getroot().body
    assert "`" not in page.text_content() and "DIR" not in page.text_content()
    assert page.xpath("//code/text()") == ["report.headline"]
    assert "vbench reproduce ." in page.xpath("//pre/text()")
    assert page.xpath("//pre/text()")[0].startswith("vbench resume . --iterations ")
    commands.run("report", out, "--format", "markdown")
    assert " `report.headline` " in (out / "report.md").read_text()


def test_a_name_keeps_its_own_backquotes(tmp_path):
    out, _ = run_of(tmp_path, SLOW.replace("variants.theirs", 'variants."`a` <b>"'))
    assert "`a` <b>" in sections(out)["The answer"].xpath(".//p[@class='lead']")[0].text


@pytest.mark.parametrize(
    "name",
    [
        ["cache=none aio=native depth=1"],
        ["cache=none", "aio=native", "depth=1"],
        ["depth=1 aio=native cache=none"],
    ],
)
def test_a_name_from_the_answer_can_be_exported(tmp_path, name):
    out, said = run_of(tmp_path, MATRIX)
    assert "cache=none aio=native depth=1" in said
    commands.run("export", out, *name, "--format", "libvirt", "--out", tmp_path / "export")
    (diff,) = (tmp_path / "export/libvirt").glob("*.diff")
    (added,) = (line for line in diff.read_text().splitlines() if line.startswith("+ "))
    assert 'cache="none"' in added and 'io="native"' in added


def test_a_name_that_is_nearly_right_gets_a_hint(tmp_path):
    out, _ = run_of(tmp_path, MATRIX)
    with pytest.raises(InputError) as refusal:
        commands.run("export", out, "cache=none aio=nativ depth=1")
    assert "cache=none aio=native depth=1" in refusal.value.hint
