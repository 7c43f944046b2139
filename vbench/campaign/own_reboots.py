"""Checks that a run which reboots the machine that it runs on will be able to go on."""

from pathlib import Path

from vbench.campaign.request import Request
from vbench.model.errors import InputError
from vbench.model.settings.kinds import STACK_ARGUMENT
from vbench.plan.planner import Plan
from vbench.testbed.own_reboot import refuse_what_a_reboot_loses
from vbench.testbed.testbed import Testbed


def check_own_reboots(plan: Plan, testbed: Testbed, request: Request, out: Path | None) -> None:
    roles = testbed.own_roles(plan.rebooted_hosts())
    if not roles:
        return
    words = (word for trial in plan.trials for role in roles for word in trial.boot_arguments(role))
    if any(word.startswith(STACK_ARGUMENT) for word in words):
        message = "a stack has another kernel, and the live image can boot only its own"
        raise InputError(message, "Install the host image, and run vbench from another machine.")
    site = testbed.site
    disks = (disk for role in roles for disk in site.host(role).disks.values())
    paths = [out or Path("results"), request.site, site.ssh_config, *site.tools.values()]
    paths += [*request.plugins, *request.allow_paths]
    paths += [plan.scenario.folder / name for name in plan.files.private]
    paths += [Path(disk.dir) for disk in disks if disk.dir]
    refuse_what_a_reboot_loses(path for path in paths if path)
