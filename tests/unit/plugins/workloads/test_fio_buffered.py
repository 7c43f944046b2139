"""A job of fio's that the page cache answers is marked as measuring RAM."""

import pytest

from tests.helpers import plan

SCENARIO = '[guests.vm]\ndisks.test = { size = "1GiB" }\n[workloads.fio]\n'


@pytest.mark.parametrize(
    ("keys", "kinds"),
    [
        ("", []),
        ("direct = false", ["ram"]),
        ('direct = false\nrw = "randwrite"', ["ram"]),
        ('direct = false\nrw = "randwrite"\noptions.fdatasync = 1', []),
        ('direct = false\nrw = "randrw"\noptions.fdatasync = 1', ["ram"]),
    ],
)
def test_buffered_io_is_marked(keys, kinds):
    assert [one.kind for one in plan(SCENARIO + keys).as_info().shortcuts] == kinds


def test_a_job_file_is_buffered_by_default(tmp_path):
    (tmp_path / "a.fio").write_text("[a]\nrw=randread\n")
    made = plan(SCENARIO + 'job_file = "a.fio"', folder=tmp_path)
    assert [one.kind for one in made.as_info().shortcuts] == ["ram"]
