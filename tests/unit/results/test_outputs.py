"""Results are private, and no command replaces or strands an earlier one's files."""

import os
import shutil
from unittest.mock import MagicMock

import pytest

from tests.definitions import SLOW
from tests.helpers import FIXTURES, MINIMAL, vbench, write
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands
from tests.unit.analysis.test_history import stored
from tests.unit.plugins.reports.test_publishing import halving, made_up
from vbench import campaign
from vbench.analysis.summary import summarise
from vbench.api import InputError
from vbench.image.cache import Image
from vbench.image.recipe import Recipe
from vbench.testbed.workspace import Workspace
from vbench_plugins.reports.terminal import Terminal

pytestmark = pytest.mark.usefixtures("own_cache")
SCENARIO = f"""{MINIMAL}
[run]
iterations = 3
[sweep.memory]
key = "guests.vm.memory"
values = ["256MiB", "1GiB"]
[variants.plain]
[variants.tuned]
tune.sysctl = {{ on = "vm", values = {{ "vm.swappiness" = 1 }} }}
"""
AT = ["--at", "memory=1GiB"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("vbench_plugins.reports.charts.render", lambda *_: b"<svg/>")
    with simulated_hosts():
        return campaign.run(write(tmp_path, SCENARIO), out=tmp_path / "run").path


def csv_of(folder, name, level):
    rows = (f"{v},{n},{level + n}" for v in ("a", "b") for n in (1, 2, 3))
    return write(folder, "\n".join(["variant,iteration,iops", *rows]), name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_redacted_files_are_open_to_others(run, tmp_path):
    commands.run("export", run, "tuned", *AT)
    commands.run("report", run, "--out", tmp_path / "out/report")
    commands.run("compare", run, run, "--out", tmp_path / "out/compare")
    commands.run("history", run, "--out", tmp_path / "out/history")
    private = [run, *run.rglob("*"), *(tmp_path / "out").rglob("*")]
    assert [path for path in private if path.stat().st_mode & 0o077] == []
    commands.run("report", run, "--redact", "--out", tmp_path / "public")
    assert (tmp_path / "public/report.html").stat().st_mode == (tmp_path / "s.toml").stat().st_mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_under_sudo_they_belong_to_the_user_who_typed_it(tmp_path, monkeypatch, request):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "1235")
    run = request.getfixturevalue("run")
    commands.run("export", run, "tuned", *AT)
    assert {(p.stat().st_uid, p.stat().st_gid) for p in (run, *run.rglob("*"))} == {(1234, 1235)}


def test_a_report_on_another_file_goes_beside_the_first(tmp_path):
    commands.run("report", csv_of(tmp_path, "x.csv", 100), "--format", "md")
    first = contents(tmp_path)
    commands.run("report", csv_of(tmp_path, "y.csv", 700), "--format", "md")
    assert first.items() < contents(tmp_path).items()
    assert "702" in (tmp_path / "y-report/report.md").read_text()
    commands.run("report", csv_of(tmp_path, "x.csv", 300), "--format", "md")
    assert "302" in (tmp_path / "report.md").read_text()


def test_a_user_s_own_file_of_that_name_is_left_alone(tmp_path):
    write(tmp_path, "mine", "report.md")
    source = csv_of(tmp_path, "x.csv", 100)
    with pytest.raises(InputError, match="holds other output"):
        commands.run("report", source, "--format", "md", "--out", tmp_path)
    commands.run("report", source, "--format", "md")
    assert (tmp_path / "report.md").read_text() == "mine"
    assert (tmp_path / "x-report/report.md").exists()


def test_an_export_never_mixes_with_another(run, tmp_path):
    out = ["--out", tmp_path / "out"]
    commands.run("export", run, "tuned", *AT, *out)
    first = contents(tmp_path / "out")
    commands.run("export", run, "tuned", *AT, *out)
    with pytest.raises(InputError, match="holds other output"):
        commands.run("export", run, "plain", *AT, *out)
    assert contents(tmp_path / "out") == first
    commands.run("export", run, "tuned", *AT)
    assert "export/tuned-2/" in commands.run("export", run, "tuned", "--at", "memory=256MiB").said


def test_an_export_made_again_leaves_none_of_its_earlier_files(run):
    commands.run("export", run, "tuned", *AT)
    resolved = (run / "resolved.json").read_text()
    write(run, resolved.replace("vm-0", "db-0"), "resolved.json")
    commands.run("export", run, "tuned", *AT)
    names = [str(path.relative_to(run)) for path in (run / "export").rglob("*")]
    assert any("db-0" in name for name in names) and not any("vm-0" in name for name in names)


def test_a_history_replaces_only_one_that_has_any_of_its_runs(tmp_path):
    nights = [stored(tmp_path, day, 1) for day in range(5)]
    out = ["--out", tmp_path / "trends"]
    commands.run("history", *nights[:2], *out)
    (tmp_path / "trends/.vbench-history.json").unlink()
    commands.run("history", *nights[1:3], *out)
    with pytest.raises(InputError, match="holds other output"):
        commands.run("history", *nights[3:], *out)
    assert "night-2" in (tmp_path / "trends/history.json").read_text()


def test_an_edited_file_is_kept(run):
    commands.run("report", run, "--format", "md")
    write(run, "my own notes", "report.md")
    assert "had been edited" in commands.run("report", run, "--format", "md").said
    assert (run / "report.edited-1.md").read_text() == "my own notes"


def test_an_extension_brings_every_report_up_to_date(run, tmp_path):
    words = ["--summary", write(tmp_path, "We like it.", "words.md")]
    for options in ([], ["--redact"], ["--baseline", "tuned"]):
        commands.run("report", run, "--format", "md", *words, *options)
    with simulated_hosts():
        campaign.resume(run, iterations=4)
    for folder in (run, run / "redacted", run / "against-tuned"):
        text = (folder / "report.md").read_text()
        assert "All 16 windows" in text and "We like it." in text


def test_so_does_a_report_on_a_run_of_an_earlier_release(tmp_path):
    old = shutil.copytree(FIXTURES / "released/run", tmp_path / "old")
    write(old, "stale", "report.md")
    commands.run("report", old, "--format", "junit")
    assert "All 6 windows" in (old / "report.md").read_text()


@pytest.mark.parametrize(("count", "last"), [(12, "Note: note 11"), (25, "has 5 more notes")])
def test_the_terminal_drops_no_note_in_silence(count, last):
    run = made_up(halving)
    vars(run.windows[0])["notes"] = [f"note {n}" for n in range(count)]
    assert last in Terminal().closing_text(run, summarise(run))


def test_what_is_printed_to_be_saved_is_utf_8_in_any_locale(tmp_path):
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    domain = write(tmp_path, SLOW.replace("db 1", "café"), "vm.xml")
    assert "Remedies for café" in vbench("init", "--from", domain, env=ascii_only).stdout
    source = write(
        tmp_path, csv_of(tmp_path, "x.csv", 1).read_text().replace("\nb", "\né"), "x.csv"
    )
    for command in (["compare", source, source], ["history", source]):
        said = vbench(*command, "--json", env=ascii_only).stdout
        assert "?" not in said


@pytest.mark.parametrize(("files", "mode"), [((), 0o644), ((("/etc/key", FIXTURES),), 0o600)])
def test_a_host_s_copy_of_an_image_with_a_user_s_files_is_private(tmp_path, files, mode):
    host = MagicMock(scratch=None)
    host.holds.return_value = False
    workspace = Workspace(host, "/var/lib/libvirt/images", print)
    workspace.add_image("guest", Image(tmp_path, "guest", "", {}), Recipe("guest", files=files))
    assert host.agent.call.call_args.kwargs["mode"] == mode
