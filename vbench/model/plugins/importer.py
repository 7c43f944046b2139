"""Importers: results that were made elsewhere, read as a run."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from vbench.model.params import Params
from vbench.model.plugins.base import Plugin
from vbench.model.results.run import Run


class Importer(Plugin[Params]):
    """Reads a file that `vbench report`, `compare` or `history` is given in place of a run.

    A file goes to the importer with the longest of the `suffixes` that its name ends in.
    """

    # In lower case, such as ".json" or ".pkb.json".
    suffixes: ClassVar[Sequence[str]] = ()
    # Whether it gets the files that no importer's suffix matches.
    default: ClassVar[bool] = False

    @abstractmethod
    def read(self, path: Path) -> Run:
        """The file's samples, with the status `imported`. Raises `InputError` for a bad file."""

    def read_history(self, path: Path) -> Mapping[str, Run]:
        """The runs in a file for `vbench history`, by names such as their dates. By default one.

        A run's `started` gives its place in the history. Its `inputs`, such as its commit, are
        listed where they change at a step.
        """
        return {"": self.read(path)}
