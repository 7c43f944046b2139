"""The tables that say where a scenario comes from, and how to present its results."""

from typing import Self

from pydantic import model_validator

from vbench.model.params import Params, Strings
from vbench.model.results.claims import Selector


class SourceTable(Params):
    title: str
    """The paper that the scenario reproduces."""
    hardware: str = ""
    """What the paper measured on."""
    assumed: Strings = ()
    """What the paper leaves unsaid, and what the scenario does about it."""
    caveat: str = ""
    """For a scale that is another experiment than the paper's: how. Each verdict then says so."""


class OriginTable(Params):
    source: str
    """The file or the VM that `vbench init --from` copied. Only `vbench export` reads it."""
    sha256: str = ""
    """The hash of its definition then, by which an export notices that it has changed."""
    guest: str = "vm"
    """The group that stands for it."""
    substituted: Strings = ()
    """What the copy has in place of the VM's own, in sentences. The report repeats them."""
    left_out: Strings = ()
    """What the VM has and the copy doesn't. The report lists it."""


class CompareTable(Params):
    second: str
    """The variant that the later of two runs on running guests stands for, when `vbench compare`
    judges the claims. It is for a change that vbench can't make, and you make between the runs."""


class ReportTable(Params):
    relative_to: Selector | None = None
    """A variant and point, such as { variant = "a", at.conns = 1 }, to normalise results to."""
    also_relative_to: list[Selector] = []
    """Further variants and points to normalise results to, each in charts of its own."""
    headline: dict[str, str] = {}
    """For a workload, the metric that the answer and adaptive stopping go by. By default, the
    first that its tool gives."""
    summary: str | None = None
    """A Markdown file with your own words, for the top of the report."""
    recommend: bool = False
    """Gives the answer one choice for each workload."""

    @model_validator(mode="after")
    def _single_points(self) -> Self:
        for anchor in filter(None, (self.relative_to, *self.also_relative_to)):
            if any(isinstance(label, list) for label in anchor.at.values()):
                raise ValueError("results are normalised to one point; give each axis one label")
        return self
