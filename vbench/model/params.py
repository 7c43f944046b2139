"""The base of every table that users write, and the field types that read their spellings."""

import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from vbench.model.errors import InputError, InputErrors, Key, choose_from
from vbench.model.units import (
    conversion_factor,
    parse_bit_rate,
    parse_cpu_list,
    parse_duration,
    parse_fraction,
    parse_size,
)


class Params(BaseModel):
    """A table of a scenario or a site. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


def skip_descriptions() -> None:
    """For a process that shows no key's description. Reading them is a sixth of its start."""
    Params.model_config["use_attribute_docstrings"] = False


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", value):
        raise ValueError(f"{value!r} can't be a name here; use up to 40 letters, digits, - and _")
    return value


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a number; write a whole number")
    return value


def _byte_rate(value: object) -> object:
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(\S+)\s*", str(value))
    bits = conversion_factor(found[2], "bit/s") if found else None
    if not found or not bits:
        raise ValueError(f'{value!r} is not a rate; write it like "50MB/s" or "50MiB/s"')
    return int(round(float(found[1]) * bits / 8, 3))


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_ONE_OR_MORE = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})

Size = Annotated[int, BeforeValidator(parse_size), _TEXT_OR_NUMBER]
"""A parameter in bytes, which users may write as "4k" or "256MiB"."""
Duration = Annotated[float, BeforeValidator(parse_duration), _TEXT_OR_NUMBER]
"""A parameter in seconds, which users may write as "500ms" or "5min"."""
Fraction = Annotated[float, BeforeValidator(parse_fraction), _TEXT_OR_NUMBER]
"""A parameter that users may write as 0.05 or "5%"."""
BitRate = Annotated[float, BeforeValidator(parse_bit_rate), _TEXT_OR_NUMBER]
"""A parameter in bits a second, which users may write as "100Mbit/s"."""
ByteRate = Annotated[
    int,
    BeforeValidator(_byte_rate),
    Field(ge=4096, le=10**13),
    WithJsonSchema({"type": ["string", "integer"]}),
]
"""A parameter in bytes a second, which users may write as "50MB/s" or "50MiB/s"."""
Count = Annotated[int, BeforeValidator(_whole)]
"""A parameter that is a whole number, and not true or false."""
CpuList = Annotated[
    tuple[int, ...],
    BeforeValidator(parse_cpu_list),
    WithJsonSchema({"type": ["string", "integer", "array"]}),
]
"""A parameter of CPU numbers, which users may write as "0-3,8" or as a list."""
CpuRef = Annotated[
    str,
    BeforeValidator(lambda v: ",".join(map(str, v)) if isinstance(v, list) else str(v)),
    WithJsonSchema({"type": ["string", "integer", "array"]}),
]
"""A parameter that names a CPU set, such as "io.work", or gives CPU numbers."""
Name = Annotated[str, AfterValidator(_name)]
"""A parameter that is safe in a host name, a file name and a dotted key."""
Strings = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v), _ONE_OR_MORE
]
"""A parameter that is a list of texts. Users may write a single one without the brackets."""

MAX_FAULTS = 200
MISSING = "this key is required"
M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], data: object, also_valid: tuple[str, ...] = ()) -> M:
    """Builds a model, or raises every fault with its key and a remedy."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = error.errors()[:MAX_FAULTS]
        raise InputErrors(_explain(model, fault, also_valid) for fault in faults) from None


def _explain(model: type[BaseModel], fault: ErrorDetails, also: tuple[str, ...]) -> InputError:
    key = tuple(part for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        valid = _keys_at(model, key[:-1]) + list(also if len(key) == 1 else ())
        return InputError("unknown key", choose_from(str(key[-1]), valid), key)
    if fault["type"] == "missing":
        return InputError(MISSING, f"Add `{key[-1]} = ...`.", key)
    if fault["type"] == "value_error":
        message, _, remedy = fault["msg"].removeprefix("Value error, ").partition("; ")
        return InputError(message, remedy and f"{remedy[0].upper()}{remedy[1:]}.", key)
    wanted = re.sub(r"dictionary( or instance of \w+)?", "table", fault["msg"])
    wanted = wanted.replace("Input should", "It should").replace("tuple", "list")
    return InputError(f"{fault['input']!r:.80} is not valid here", wanted + ".", key)


def _keys_at(model: type[BaseModel], key: Key) -> list[str]:
    """The keys of the table at `key`. Parts that name no field are entries of a dict or list."""
    in_collection = False
    for part in key:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        if in_collection or part not in fields:
            in_collection = False
            continue
        annotation = fields[str(part)].annotation
        in_collection = getattr(annotation, "__origin__", None) in (dict, list, tuple)
        model = _model_in(annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
