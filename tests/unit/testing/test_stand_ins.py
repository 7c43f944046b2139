"""An author's test really runs their knob, with a function in place of the vendor's tool."""

import pytest

from vbench.api import (
    AgentModule,
    Completed,
    CounterSource,
    Knob,
    Monitor,
    Tuning,
    Value,
    VbenchError,
)
from vbench.testing import StandInHost, check_plugin

BY_COMMAND = Knob.command(["acmectl", "get"], r"depth: (\d+)", ["acmectl", "set", "{}"])
SOURCE = """
from vbench.agent.api import Kind, run

class Depth(Kind):
    def read(self, target):
        return run("acmectl", "get").split()[1]

    def write(self, target, value):
        run("acmectl", "set", value)

KINDS = {"depth": Depth()}
"""


class Card:
    def __init__(self, accepts=lambda depth: depth):
        self.depth, self.accepts = "32", accepts

    def __call__(self, arguments):
        if arguments == ["get"]:
            return f"depth: {self.depth}\n"
        if (depth := self.accepts(arguments[1])) is None:
            return Completed(1, "", "acmectl: out of range")
        self.depth = depth
        return ""


def tuning(knob):
    class Depth(Tuning):
        """Sets the depth."""

        name = "depth"

        def apply(self, trial, params, context):
            return trial.with_settings(Value("the depth", "hv", knob, "500"))

    return Depth()


@pytest.mark.parametrize("knob", [BY_COMMAND, AgentModule(SOURCE).knob("depth")])
def test_the_knob_is_written_and_put_back(knob):
    card = Card()
    with StandInHost({"acmectl": card}) as host:
        with host.tuned(tuning(knob)):
            assert card.depth == "500"
        assert card.depth == "32"
        check_plugin(tuning(knob), host=host)


@pytest.mark.parametrize(
    ("accepts", "complaint"),
    [
        ({"500": "512", "32": "32"}.get, "reads 512, and should be 500"),
        ({"500": "500"}.get, "could not undo the depth.*out of range"),
        ({}.get, "out of range"),
    ],
)
def test_a_tool_that_rounds_or_refuses_fails_the_contract(accepts, complaint):
    with (
        StandInHost({"acmectl": Card(accepts)}) as host,
        pytest.raises((AssertionError, VbenchError), match=complaint),
    ):
        check_plugin(tuning(BY_COMMAND), host=host)


def test_a_knob_with_no_stand_in_is_never_written(tmp_path):
    (tmp_path / "real").write_text("1")
    knob = Knob.command(["cat", f"{tmp_path}/real"], write=["truncate", "-s{}", f"{tmp_path}/real"])
    with (
        StandInHost({"acmectl": Card()}) as host,
        pytest.raises(AssertionError, match="none of its settings"),
    ):
        check_plugin(tuning(knob), host=host)
    assert (tmp_path / "real").read_text() == "1"


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import numpy\n" + SOURCE, "imports `numpy`"),
        ("from vbench.api import Knob\n" + SOURCE, "imports `vbench.api`"),
        (SOURCE + "(x := 1)", "not valid Python 3.6"),
        (SOURCE.replace("KINDS", "KIND"), "has no `KINDS`"),
    ],
)
def test_a_module_that_no_host_could_load_fails_the_contract(source, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_plugin(tuning(AgentModule(source).knob("depth")))


def test_a_monitor_reads_its_stand_in():
    seen = []

    class Depths(Monitor):
        """Reads the depth."""

        name = "depths"

        def counters(self, params, context):
            return {"hv": [CounterSource.command("depth", "acmectl", "get")]}

        def derive(self, params, context, spans, totals):
            seen.append(spans["hv"].after["depth"])
            return []

    with pytest.raises(AssertionError, match="give check_plugin a StandInHost"):
        check_plugin(Depths())
    with StandInHost({"acmectl": Card()}) as host:
        check_plugin(Depths(), host=host)
    assert seen == ["depth: 32\n"]
