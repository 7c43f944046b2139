"""vbench list and vbench schema."""

import json
from typing import Any

from vbench.cli import options
from vbench.model.text_layout import text_table


def list_scenarios() -> None:
    """List the bundled scenarios."""
    from vbench.cli.plugins import load_plugins
    from vbench.scenario.loader import Scenario, bundled_scenarios
    from vbench.scenario.source import Source

    registry = load_plugins(())
    rows = [["scenario", "scales", "title"]]
    for name, path in bundled_scenarios().items():
        scenario = Scenario(Source.read(path), registry)
        rows.append([name, ", ".join(scenario.scales), scenario.header.title])
    print(text_table(rows))


def schema(plugins: options.Plugins = None) -> None:
    """Print the JSON Schema of scenarios, with each plugin's parameters, for an editor."""
    from vbench.cli.plugins import load_plugins
    from vbench.model.plugins.tuning import Tuning
    from vbench.model.plugins.workload import Workload
    from vbench.scenario.tables.file import file_model

    registry = load_plugins(plugins)
    document = file_model(registry).model_json_schema()
    definitions = document["$defs"]
    kinds: dict[str, dict[str, Any]] = {
        "WorkloadTable": registry.all(Workload),
        "TuningTable": registry.all(Tuning),
    }
    for table, found in kinds.items():
        for name, plugin in found.items():
            own = plugin.params.model_json_schema()
            definitions.update(own.pop("$defs", {}))
            # Not `required`: a variant or a sweep may supply a parameter.
            parameters = {"properties": own.get("properties", {})}
            chosen = {"properties": {"use": {"const": name}}, "required": ["use"]}
            definitions[table].setdefault("allOf", []).append({"if": chosen, "then": parameters})
            if table == "TuningTable":
                for owner in (document, definitions["VariantTable"]):
                    owner["properties"]["tune"].setdefault("properties", {})[name] = parameters
    draft = "https://json-schema.org/draft/2020-12/schema"
    print(json.dumps({"$schema": draft, **document}, indent=1))
