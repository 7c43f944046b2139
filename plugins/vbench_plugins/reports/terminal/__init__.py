"""Results as plain text."""

from collections.abc import Mapping, Sequence

from vbench.api import ComparedRun, History, Report, Run, RunInfo, Summary, printable
from vbench_plugins.reports.terminal.many_runs import of_comparison, of_history
from vbench_plugins.reports.terminal.one_run import of_run


class Terminal(Report):
    """What the commands print of results. As a format, it keeps a run's in report.txt."""

    name = "terminal"

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        return {"report.txt": printable(of_run(run, summary) + "\n").encode()}

    def closing_text(self, run: Run, summary: Summary) -> str:
        return of_run(run, summary)

    def history_text(self, history: History) -> str:
        return of_history(history)

    def comparison_text(self, first: RunInfo, later: Sequence[ComparedRun]) -> str:
        return "\n".join(of_comparison(first, later))
