import csv
import io

import pytest

from vbench.model.errors import InputError
from vbench.model.results.run import WindowRecord
from vbench.model.results.samples import Sample
from vbench.results import samples_csv
from vbench.results.directory import RunDirectory, slug


def test_a_torn_last_line_is_tolerated_and_then_dropped(tmp_path):
    directory = RunDirectory.create(tmp_path, "x")
    directory.append(WindowRecord("a", 1, "w", {}, True))
    with (tmp_path / "trials.jsonl").open("a") as file:
        file.write('{"variant": "a", "iter')
    assert len(directory.read_windows()) == 1
    directory.append(WindowRecord("a", 2, "w", {}, True))
    assert [window.iteration for window in directory.read_windows()] == [1, 2]


def test_damage_elsewhere_is_not_passed_over(tmp_path):
    (tmp_path / "trials.jsonl").write_text("garbage\n")
    with pytest.raises(InputError, match=r"trials\.jsonl:1 is damaged"):
        RunDirectory(tmp_path).read_windows()


def test_names_stay_text_in_csv():
    sample = Sample('=cmd|"x",y', 1, "w", "", "all", "m", -1.5, "s", "lower", True, {"n": "-5"})
    row = next(csv.DictReader(io.StringIO(samples_csv.render([sample], ["n"], []).decode())))
    assert (row["variant"], row["value"], row["n"]) == ('\'=cmd|"x",y', "-1.5", "-5")


def test_names_cannot_leave_the_raw_directory():
    names = [slug(name) for name in ("..", "../x", "a/b", "a b", "a_b")]
    assert len(set(names)) == 5
    assert not any("/" in name or name.startswith(".") for name in names)
