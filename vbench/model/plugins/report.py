"""Reports: the files that are made from a run."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from vbench.model.params import Params
from vbench.model.plugins.base import Plugin
from vbench.model.results.history import ComparedRun, History
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.summary import Summary


class Report(Plugin[Params]):
    """Turns a run into files."""

    # Whether every run writes it.
    default: ClassVar[bool] = False
    # Whether it has files only for a history, so that `--format` can't name it.
    history_only: ClassVar[bool] = False

    @abstractmethod
    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        """The files' contents, by their names in the run directory."""

    def closing_text(self, run: Run, summary: Summary) -> str:
        """What to print at the end of a run or of `vbench report`, whatever its formats are."""
        return ""

    def render_history(self, history: History) -> Mapping[str, bytes]:
        """The files for `vbench history --out`, if it has any."""
        return {}

    def history_text(self, history: History) -> str:
        """What `vbench history` is to print."""
        return ""

    def comparison_text(self, first: RunInfo, later: Sequence[ComparedRun]) -> str:
        """What `vbench compare` is to print."""
        return ""
