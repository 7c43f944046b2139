"""What every kind of plugin has in common."""

from abc import ABC
from typing import Any, ClassVar, Generic, TypeVar

from vbench.model.params import Params

P = TypeVar("P", bound=Params)


class Plugin(ABC, Generic[P]):
    """`name` is what a scenario calls it, and the docstring's first line is its summary."""

    name: ClassVar[str]
    params: ClassVar[type[Any]] = Params
