"""A spec as dotted paths and their values."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any


def leaves(value: Any, path: str = "", with_defaults: bool = True) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        defaults = {one.name: one.default for one in dataclasses.fields(value)}
        value = {k: v for k, v in vars(value).items() if with_defaults or v != defaults[k]}
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else str(key), with_defaults)
    else:
        yield path, value
