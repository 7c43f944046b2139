"""From a table of a scenario to its plugin and that plugin's parameters."""

from collections.abc import Callable
from typing import Any

from vbench.model.errors import InputError
from vbench.model.params import validate
from vbench.registry import Registry
from vbench.scenario.models import PluginTable


def configure(
    registry: Registry, kind: Callable[..., Any], name: str, table: PluginTable
) -> tuple[Any, Any]:
    try:
        plugin = registry.get(kind, table.use or name)
    except InputError as error:
        raise error.under(*(("use",) if table.use else ())) from None
    reserved = tuple(field.alias or key for key, field in type(table).model_fields.items())
    return plugin, validate(plugin.params, table.model_extra or {}, reserved)
