"""What run.json says of a run when it begins."""

import dataclasses
import platform
from collections.abc import Mapping
from typing import Any

from vbench import __version__
from vbench.campaign.resumed import inputs
from vbench.engine.trial import now
from vbench.image.cache import Image
from vbench.model.results.run import RunInfo
from vbench.plan.parameters import parameters_of, plugins_of
from vbench.plan.planner import Plan
from vbench.scenario.site import Site


def describe_run(
    plan: Plan,
    seed: int,
    command: str,
    request: Mapping[str, Any],
    images: Mapping[str, Image],
    site: Site,
) -> RunInfo:
    scenario = plan.scenario
    notes = []
    if plan.baseline != scenario.baseline:
        notes.append(f"{scenario.baseline} was not run, so {plan.baseline} is the baseline.")
    if rebooted := plan.rebooted_hosts():
        notes.append(
            f"Host kernel arguments take a reboot of {' and '.join(rebooted)}. To spare reboots,"
            " each iteration runs the variants that share a boot together, and the boots take"
            " turns going first. Every variant, the baseline too, ran in a kernel started by kexec."
        )
    return dataclasses.replace(
        plan.as_info(),
        seed=seed,
        started=now(),
        command=command,
        request=request,
        shard=request.get("shard", ()),
        inputs=inputs.inputs_of(plan),
        notes=notes,
        setup=plan.setup(),
        plugins=plugins_of(plan, site),
        parameters=parameters_of(plan),
        versions={"vbench": __version__, "python": platform.python_version()},
        images={
            label: {"digest": image.key, "built": image.built, "packages": image.packages}
            for label, image in images.items()
        },
    )
