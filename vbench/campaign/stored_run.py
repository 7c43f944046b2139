"""A run that has been read back, for a notebook or a test."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vbench.analysis.summary import summarise
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.samples import SAMPLE_COLUMNS
from vbench.model.results.summary import Summary
from vbench.results.derived import in_order

# What `rows` adds to the columns of samples.csv.
ABOUT_THE_RUN = ("run", "date", "host")


@dataclass(frozen=True)
class StoredRun:
    """A run directory or a file of samples, with its analysis."""

    path: Path
    # Its description, its windows and its samples, as a report plugin gets them.
    record: Run = field(repr=False)

    @property
    def info(self) -> RunInfo:
        """What run.json holds, such as the status, the flags and the hosts."""
        return self.record.info

    @cached_property
    def summary(self) -> Summary:
        """What summary.json holds: the estimates, comparisons, claims and answers."""
        return summarise(self.record)

    @property
    def is_whole(self) -> bool:
        """Whether the run went to its end, and each window is valid or has a valid repeat."""
        return self.info.status in ("done", "imported") and not self.record.lost_windows()

    def rows(self) -> list[dict[str, Any]]:
        """The rows of samples.csv, ready for `pandas.DataFrame`. Invalid ones are among them.

        Each also has `run` (the directory's name), `date` (when the run began) and `host` (the
        names of its hosts). A sweep axis that has one of those names is called `NAME (axis)`.
        """
        info = self.info
        hostnames = dict.fromkeys(host.get("hostname", "") for host in info.hosts.values())
        shared = {
            "flags": " ".join(info.flags),
            "run": self.path.resolve().name,
            "date": info.started or None,
            "host": " ".join(filter(None, hostnames)) or None,
        }
        own = [column for column in SAMPLE_COLUMNS if column not in shared]
        axes = {axis: f"{axis} (axis)" if axis in ABOUT_THE_RUN else axis for axis in info.axes}
        return [
            {
                **{column: getattr(sample, column) for column in own},
                **{column: sample.params.get(axis) for axis, column in axes.items()},
                **shared,
            }
            for sample in in_order(self.record)
        ]
