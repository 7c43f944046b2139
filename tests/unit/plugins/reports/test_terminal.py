"""What the commands print of results comes from report plugins."""

from tests.helpers import vbench, write
from tests.simulation import commands

PLUGIN = '''
from vbench.api import Report, hookimpl

class Footer(Report):
    """Adds a line."""

    name = "footer"

    def render(self, run, summary):
        return {}

    def closing_text(self, run, summary):
        return f"Footer: {len(run.samples)} samples"

    def comparison_text(self, first, later):
        return f"Footer: {later[0].letter} is {later[0].comparisons[0].change:+.0%}"

    def history_text(self, history):
        return f"Footer: {len(history.runs)} runs"

@hookimpl
def vbench_reports():
    return [Footer()]
'''


def samples(folder, name, level):
    rows = (f"{variant},{n},{level + n}" for variant in ("a", "b") for n in (1, 2, 3))
    return write(folder, "\n".join(["variant,iteration,iops", *rows]), name)


def test_the_format_terminal_keeps_what_was_printed(tmp_path):
    first, second = samples(tmp_path, "one.csv", 1000), samples(tmp_path, "two.csv", 2000)
    done = commands.run("report", first, "--format", "terminal", "--out", tmp_path / "one")
    text = (tmp_path / "one/report.txt").read_text()
    assert "1,002" in text and text in done.stdout
    commands.run("compare", first, second, "--format", "terminal", "--out", tmp_path / "two")
    assert "+99.8%" in (tmp_path / "two/report.txt").read_text()


def test_a_plugin_adds_to_each_command_s_text(tmp_path):
    first, second = samples(tmp_path, "one.csv", 1000), samples(tmp_path, "two.csv", 2000)
    plugin = ("--plugin", write(tmp_path, PLUGIN, "footer.py"))
    for arguments, usual, added in (
        (["report", first, "--format", "json"], "1,002", "Footer: 6 samples"),
        (["compare", first, second], "+99.8%", "Footer: B is +100%"),
        (["history", first, second], "It takes 5 runs", "Footer: 2 runs"),
    ):
        said = vbench(*arguments, *plugin).stdout
        assert usual in said and added in said
