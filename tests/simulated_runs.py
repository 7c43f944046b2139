"""Runs of the real planner, scheduler and directory, whose trials only make figures up."""

import contextlib
import os
import random
from functools import partial
from types import SimpleNamespace
from unittest.mock import MagicMock, Mock, patch

from tests.helpers import builtin_plugins, machine
from vbench import campaign
from vbench.api import KNOWN_METRICS, WindowRecord
from vbench.campaign import running
from vbench.campaign.description import describe_run
from vbench.campaign.request import Request
from vbench.engine import runner
from vbench.plan.planner import host_roles, make_plan
from vbench.results.directory import RunDirectory
from vbench.scenario.site import Site
from vbench.testbed.lab.site import imagined
from vbench_plugins.monitors.cost import BUSY, COSTS
from vbench_plugins.monitors.counters import STEAL

METRICS = {metric.name: metric for metric in (*KNOWN_METRICS, COSTS["iops"][0], BUSY, STEAL)}
KILLED = "the host killed a guest for want of memory"


def planner_for(scenario, facts=None, site=None):
    known = dict.fromkeys(host_roles(scenario), facts or machine())
    return partial(make_plan, site=site or Site(), facts=known, registry=builtin_plugins())


def _trials(system, stop_after):
    """Stands in for the class `Trial`."""
    made = []

    def trial(step, workbench):
        def run():
            for window in step.windows:
                if len(made) == stop_after:
                    raise KeyboardInterrupt
                made.append(_record(step, window, system(step.trial, window), workbench.flags))
                workbench.record(made[-1])

        return SimpleNamespace(run=run)

    return trial


def steady(trial, window):
    return {"iops": 100.0 + len(trial.variant) + random.Random(trial.variant).random()}


@contextlib.contextmanager
def simulated_hosts(system=steady, stop_after=None, facts=None, packages=None, is_own=False):
    """Inside, whole commands run on made-up hosts. Gives a list of the sites that they opened.

    Images are "built" with `packages` and no files, so it takes the fixture `own_cache`.
    With `is_own`, they are the machine that vbench runs on.
    """
    assert "cache" in os.path.basename(os.environ["VBENCH_CACHE_DIR"])
    sites, lab_facts = [], {}

    def testbed(site, roles, say):
        sites.append(site)
        known = {role: lab_facts.get(role) or facts or machine() for role in roles}
        made = MagicMock(site=site, facts=known, hosts=dict.fromkeys(known))
        made.disks.warnings = []
        made.__enter__.return_value = made
        made.reserve.return_value = []
        made.own_roles = lambda roles: list(roles) if is_own else []
        made.surveys = lambda: dict(known)
        made.take_over = known.update
        made.environment = lambda role: dict(known[role].environment)
        return made

    @contextlib.contextmanager
    def open_lab(needs, say):
        site, known = imagined(needs)
        lab_facts.update(known)
        yield SimpleNamespace(site=site, owner=None)

    with (
        patch.multiple(running, Testbed=testbed, try_settings=lambda *_: True),
        patch.multiple("vbench.campaign.request", Testbed=testbed, open_lab=open_lab),
        patch.multiple(runner, Trial=_trials(system, stop_after), Provisioner=Mock()),
        patch("vbench.image.builder.build", lambda *_: dict(packages or {})),
        patch("os.fsync", lambda _: None),
    ):
        yield sites


def simulate(scheduler, system, out, stop_after=None, **request):
    """`system` gives a window's figures by metric, or the reason why it is invalid.

    A metric's figure may be a table by machine. A run in `out` is resumed.
    """
    if out.exists():
        directory = RunDirectory(out)
        info = directory.read_info()
    else:
        directory = RunDirectory.create(out, "simulated")
        image = SimpleNamespace(key="0", built="2026-01-01", packages={})
        images = dict.fromkeys(scheduler.plan.images, image)
        stored = Request("simulated", **request).stored()
        info = describe_run(scheduler.plan, 1, "vbench", stored, images, Site())
        directory.begin(info, scheduler.plan.scenario.source.text)
    testbed = Mock(hosts={}, disks=SimpleNamespace(warnings=[]))
    with patch.multiple(runner, Trial=_trials(system, stop_after), Provisioner=Mock()):
        whole = runner.Runner(scheduler, testbed, builtin_plugins(), directory, info, Mock())
        failure = whole.run({}, Mock())
    if failure and stop_after is None:
        raise failure
    return campaign.load(out)


def _record(step, window, figures, flags):
    is_valid = not isinstance(figures, str)
    samples = [
        {"workload": window.name, "case": "", "machine": name, "metric": metric, "value": value}
        | {"unit": METRICS[metric].unit, "better": METRICS[metric].better}
        for metric, own in (figures.items() if is_valid else ())
        for name, value in (own if isinstance(own, dict) else {"all": own}).items()
    ]
    place = (step.trial.variant, step.iteration, window.name, window.point)
    reason = "" if is_valid else figures
    rest = {"samples": samples, "flags": flags, "stage": step.stage, "killed": reason == KILLED}
    return WindowRecord(*place, is_valid, reason, **rest, settled=step.settled)
