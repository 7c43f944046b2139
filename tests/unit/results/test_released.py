"""What earlier releases wrote, in tests/fixtures/released, still works."""

import json
import shutil

import pytest

from tests.helpers import FIXTURES, samples, vbench
from vbench import campaign
from vbench.agent.system.files import boot_id

RELEASED = FIXTURES / "released"


def test_the_first_one_s_run_directory_opens_whole(tmp_path):
    old = RELEASED / "run"
    copy = shutil.copytree(old, tmp_path / "run")
    vbench("report", copy)
    assert samples(copy) == samples(old)
    before = json.loads((old / "summary.json").read_text())
    assert [c.change for c in campaign.load(copy).summary.comparisons] == pytest.approx(
        [c["change"] for c in before["comparisons"]]
    )
    assert "done" in vbench("status", copy).stdout
    vbench("compare", copy, old)
    vbench("export", copy, "tuned")
    assert "iothread" in "".join(p.read_text() for p in copy.glob("export/tuned/libvirt/*"))


def test_a_journal_of_version_1_restores(tmp_path, private_state):
    """The agent that wrote it had changed two values and made a directory."""
    for name in ("by-file", "by-command"):
        (tmp_path / name).write_text("changed\n")
    (tmp_path / "made").mkdir()
    (journal,) = RELEASED.glob("journal-*.jsonl")
    text = journal.read_text().replace("FOLDER", str(tmp_path)).replace("BOOT", boot_id())
    (private_state / journal.name).write_text(text)
    assert vbench("restore").stdout.count("Undid") == 3
    left = {path.name: path.read_text().strip() for path in tmp_path.iterdir()}
    assert left == {"by-file": "original", "by-command": "original"}


def test_a_journal_of_version_2_restores_with_its_stored_module(tmp_path, private_state):
    (tmp_path / "by-module").touch()
    for name in ("made", "plain"):
        (tmp_path / name).mkdir()
    for file in (RELEASED / "journal-of-3fab76e").glob("journal-*"):
        text = file.read_text().replace("FOLDER", str(tmp_path)).replace("BOOT", boot_id())
        (private_state / file.name).write_text(text)
    assert vbench("restore").stdout.count("Undid") == 3
    assert not list(tmp_path.iterdir()) and not list(private_state.glob("journal-*"))
