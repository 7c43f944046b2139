"""Gets a workload's programs into the images, or finds it a stand-in."""

from collections.abc import Sequence
from typing import Any

from vbench.model.errors import Unavailable
from vbench.model.params import validate
from vbench.model.plugins.workload import Workload
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Task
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
) -> tuple[Workload[Any], Any] | None:
    """The workload itself; or, without its tool, its stand-in, or None if it is to be left out."""
    images, supplied = resolution.images, resolution.site.tools
    for tool in plugin.tools(params):
        for image in dict.fromkeys(_image_of(machine, trial) for machine in machines):
            if images.has_tool(image, tool):
                continue
            if tool in supplied:
                images.add_tool(image, tool, supplied[tool])
                continue
            other = plugin.stand_in(params)
            if other and resolution.skips_unavailable:
                stand_in: Workload[Any] = resolution.registry.get(Workload, other[0])
                return stand_in, validate(stand_in.params, other[1])
            message = f"the image {image} has no {tool}, as Debian lacks it"
            if resolution.skips_unavailable:
                resolution.omitted[name] = f"{message}; a site file can supply it"
                return None
            hint = f'Build it, and name it in a site file: [tools] {tool} = "PATH".'
            if other:
                # Setting `use` wouldn't do, since the two have different parameters.
                hint += f" Or let {other[0]} stand in, with --set run.unavailable=skip."
            resolution.refuse(Unavailable(message, hint), ("workloads", name), spoils_plan=False)
    return plugin, params


def note_needs(
    name: str,
    task: Task,
    plugin: Workload[Any],
    params: Any,
    trial: TrialSpec,
    resolution: Resolution,
) -> None:
    is_own_code = plugin.runs_anything or task.job.has_scenarios_code
    for machine in task.machines:
        image = _image_of(machine, trial)
        resolution.images.need(image, plugin.packages(params))
        # A scenario's own files could replace the tool, which makes them commands on the host.
        if machine in trial.hosts and (is_own_code or resolution.images.is_customised(image)):
            purpose = f"running the scenario's own programs for `{name}`"
            try:
                resolution.require(machine, "tune", purpose)
            except Unavailable as error:
                resolution.refuse(error, ("workloads", name, "on"))
