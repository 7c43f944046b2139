"""An action owns the scenario's table of its name, and the core knows nothing else of it."""

from pathlib import Path

import pytest

from tests.helpers import MINIMAL, machine
from tests.papers import site_for
from vbench.api import Action, ActionParams, Duration, InputError, Metric, Unavailable
from vbench.cli.views import plan as plan_view
from vbench.plan.planner import host_roles, make_plan
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.testing.planning import registry_with


class NapParams(ActionParams):
    length: Duration


class Nap(Action):
    name = "short-nap"
    params = NapParams
    metrics = (Metric("nap_time", "s", "lower"),)
    prepare = None

    def complete(self, trial, params, context):
        if params.length > 60:
            raise Unavailable("that is no nap")
        return trial


NAP = MINIMAL + '[short-nap]\nlength = "2s"\n'


def plan(text, sets=(), site=None, action=None):
    registry = registry_with(action or Nap())
    scenario = Scenario(Source.parse(Path("s.toml"), text), registry, sets=sets)
    facts = dict.fromkeys(host_roles(scenario), machine())
    made = make_plan(scenario, site or Site(), facts, registry)
    made.refuse_obstacles()
    return made


def test_variants_sweeps_and_claims_reach_its_table():
    made = plan(
        MINIMAL
        + """
        [short-nap]
        [sweep.length]
        key = "short-nap.length"
        values = ["1s", "2s"]
        [variants.usual]
        [variants.late]
        set."short-nap.after" = "20s"
        [variants.awake]
        set."short-nap.enabled" = false
        [[claims]]
        id = "brief"
        text = "It is brief."
        of.variant = "usual"
        metric = "nap_time"
        value = { max = "3s" }
        """
    )
    specs = [trial.actions.get("short-nap") for trial in made.trials]
    found = [spec and (spec.guests, spec.after, spec.params.length) for spec in specs]
    assert found == [(("vm-0",), at, n) for at in (7.5, 20) for n in (1, 2)] + [None, None]
    changes = [variant.changes for variant in made.variants]
    assert changes == [[], ["short-nap: after = 20 s"], ["short-nap: enabled = false"]]
    assert "vm-0, 7.5 s into each measurement" in plan_view.as_text(made)


@pytest.mark.parametrize(
    ("text", "sets", "words"),
    [
        (NAP + "lenght = 1\n", [], r"s.toml:9: short-nap.lenght: unknown key"),
        (MINIMAL + "[short-nap]\n", [], "short-nap.length: this key is required"),
        (NAP.replace("short-nap", "shortnap"), [], "shortnap: unknown key"),
        (NAP, ["short-nap.guest=hv"], "no guest that vbench boots"),
        (NAP, ["short-nap.after=30s"], "the measurement ends after 30 s"),
        (NAP, ["short-nap.length=2min"], "short-nap: that is no nap"),
    ],
)
def test_a_bad_table_is_refused_at_its_key(text, sets, words):
    with pytest.raises(InputError, match=words):
        plan(text, sets)


def test_a_guest_that_moves_gets_no_other_action():
    text = NAP + "[hosts.hv]\n[hosts.peer]\n[migration]\n"
    with pytest.raises(InputError, match="short-nap: vm-0 changes host"):
        plan(text, ["guests.vm.host=hv"], site_for("live-migration", disks={}))


def test_one_that_reaches_the_host_needs_the_grant():
    class Deep(Nap):
        reaches_host = True

    with pytest.raises(InputError, match="the action `short-nap` on hv needs the grant `tune`"):
        plan(NAP, action=Deep())


def test_one_can_t_take_the_name_of_a_scenario_s_own_table():
    class Report(Nap):
        name = "report"

    with pytest.raises(InputError, match="an action can't be called `report`"):
        plan(MINIMAL, action=Report())
