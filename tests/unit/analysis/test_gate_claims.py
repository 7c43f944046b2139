"""A claim is judged as it was written: at any scale, and whichever baseline a report has."""

import json

import pytest

from tests.helpers import MINIMAL, ROOT, load, plan
from tests.simulated_runs import simulate
from tests.simulation import commands
from vbench.studies.iterations import IterationStudy

GATED = (
    MINIMAL
    + """
[variants.current]
[variants.slow]
tune.iothread = {}
[[claims]]
id = "no-loss"
metric = "iops"
of.variant = "slow"
change.min = "-5%"
gate = true
"""
)


def run(out, only=()):
    def system(trial, window):
        return {"iops": 800.0 if trial.variant == "slow" else 1000.0}

    return simulate(IterationStudy(plan(GATED, only=only), 1), system, out)


@pytest.mark.parametrize("path", sorted((ROOT / "scenarios").glob("*.toml")), ids=lambda p: p.stem)
def test_no_bundled_scale_moves_a_claim(path):
    scales = load(path.stem).source.data.get("scales", {})
    claims = [load(path.stem, scale).header.claims for scale in ("full", *scales)]
    assert all(one == claims[0] for one in claims)


def test_a_rehearsal_tests_no_claim_of_a_paper():
    lacks = {scale: plan("proxmox-qd1", scale).forecast_claims() for scale in ("quick", "standard")}
    assert all("its windows of 2 s are only a rehearsal" in own for own in lacks["quick"].values())
    assert lacks["standard"]["iothread"] == []


def test_another_baseline_changes_neither_the_run_s_files_nor_its_gate(tmp_path):
    out = run(tmp_path / "out").path
    assert commands.run("report", out, "--format", "junit").status == 3
    own = (out / "summary.json").read_text()
    assert commands.run("report", out, "--format", "junit", "--baseline", "slow").status == 3
    assert (out / "summary.json").read_text() == own
    other = json.loads((out / "against-slow/summary.json").read_text())
    assert (other["baseline"], other["claims"]) == ("slow", json.loads(own)["claims"])


def test_a_gate_does_not_pass_for_want_of_its_baseline(tmp_path):
    (claim,) = run(tmp_path / "out", only=["slow"]).summary.failed_gates
    assert (claim.verdict, claim.reason) == ("not tested", "current was not run")
