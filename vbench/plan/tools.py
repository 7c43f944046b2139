"""Gets a workload's programs into the images, or finds it a stand-in."""

from collections.abc import Sequence
from typing import Any

from vbench.model.errors import Unavailable
from vbench.model.params import validate
from vbench.model.plugins import Workload
from vbench.model.spec import TrialSpec
from vbench.plan.context import Resolution


def _image_of(machine: str, trial: TrialSpec) -> str:
    return (trial.hosts[machine] if machine in trial.hosts else trial.guests[machine]).image


def available(
    name: str,
    plugin: Workload[Any],
    params: Any,
    machines: Sequence[str],
    trial: TrialSpec,
    resolution: Resolution,
) -> tuple[Workload[Any], Any]:
    """The workload itself, or what stands in for it where its tool is missing."""
    images, supplied = resolution.images, resolution.site.tools
    for tool in plugin.tools(params):
        for image in dict.fromkeys(_image_of(machine, trial) for machine in machines):
            if images.has_tool(image, tool):
                continue
            if tool in supplied:
                images.add_tool(image, tool, supplied[tool])
                continue
            other = plugin.stand_in(params)
            if other and resolution.scenario.header.run.unavailable == "skip":
                stand_in: Workload[Any] = resolution.registry.get(Workload, other[0])
                return stand_in, validate(stand_in.params, other[1])
            hint = f'Build it, and name it in a site file: [tools] {tool} = "PATH".'
            hint += f' Or set use = "{other[0]}".' if other else ""
            missing = Unavailable(f"the image {image} has no {tool}, as Debian lacks it", hint)
            resolution.refuse(missing, ("workloads", name), spoils_plan=False)
    return plugin, params


def note_needs(
    name: str,
    machine: str,
    plugin: Workload[Any],
    params: Any,
    trial: TrialSpec,
    resolution: Resolution,
) -> None:
    image = _image_of(machine, trial)
    resolution.images.need(image, plugin.packages(params))
    # A scenario's own files could replace the tool, which makes them commands on the host.
    if machine in trial.hosts and (plugin.runs_anything or resolution.images.is_customised(image)):
        try:
            resolution.require(machine, "tune", f"running the scenario's own programs for `{name}`")
        except Unavailable as error:
            resolution.refuse(error, ("workloads", name, "on"))
