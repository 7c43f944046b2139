"""Applying settings and proving them, with the real agent and files of the test's own."""

from types import SimpleNamespace

import pytest

from vbench.api import (
    Caveat,
    ConnectionLost,
    Exists,
    Knob,
    Observation,
    Op,
    Resource,
    Tally,
    Value,
    VbenchError,
)
from vbench.testbed.enforcer import Enforcer
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.route import LOCAL


@pytest.fixture
def machines():
    """A host `hv` and a guest `vm`, which one agent serves. The guest's hypervisor says `off`."""
    link = Link("hv", LOCAL.argv)
    guest = SimpleNamespace(running=SimpleNamespace(pid=1, answer=lambda question: "off"))
    yield SimpleNamespace(agent=lambda name: link.host, guests={"vm": guest})
    link.close()


@pytest.fixture
def enforcer(machines):
    return Enforcer(machines)


@pytest.fixture
def file(tmp_path):
    def make(name, text):
        (tmp_path / name).write_text(text)
        return Knob.file(str(tmp_path / name))

    return make


def test_a_value_is_proved_with_its_original(enforcer, file):
    enforcer.apply([Value("depth", "hv", file("a", "1"), "8")])
    (proof,) = enforcer.prove()
    assert (proof.original, proof.observed, proof.ok) == ("1", "8", True)


def test_the_one_target_that_drifts_is_named(enforcer, file, tmp_path):
    file("cpu0", "1"), file("cpu1", "2")
    enforcer.apply([Value("depth", "hv", Knob.file(f"{tmp_path}/cpu*"), "8")])
    file("cpu1", "3")
    (proof,) = enforcer.prove()
    assert (proof.ok, proof.original) == (False, "1 | 2")
    assert proof.complaint == f"depth on hv is 3 at {tmp_path}/cpu1, and should be 8"


def test_a_knob_that_has_gone_is_no_proof(enforcer, file, tmp_path):
    enforcer.apply([Observation("anything", "hv", file("a", "1"), "*")])
    assert enforcer.prove()[0].ok
    (tmp_path / "a").unlink()
    (proof,) = enforcer.prove()
    assert not proof.ok and proof.observed.startswith("unreadable")


def test_an_observation_is_never_written(enforcer, file, tmp_path):
    enforcer.apply([Observation("mode", "hv", file("a", "old"), "new")])
    assert not enforcer.prove()[0].ok and (tmp_path / "a").read_text() == "old"


def test_the_hypervisor_can_disagree(enforcer):
    enforcer.apply([Observation("an IOThread", "vm", Knob.hypervisor("disk.a.iothread"), "on")])
    assert enforcer.prove()[0].complaint == "an IOThread on vm is off, and should be on"


def test_a_resource_comes_before_the_knob_that_it_brings_and_must_stay(enforcer, tmp_path):
    path = str(tmp_path / "made")
    made = Resource("it", "hv", Exists.path(path), [Op.write(path, "0")], [Op.remove(path)])
    enforcer.apply([made, Value("depth", "hv", Knob.file(path), "8")])
    assert [proof.observed for proof in enforcer.prove()] == ["present", "8"]
    (tmp_path / "made").unlink()
    assert enforcer.prove()[0].complaint == "it on hv is absent, and should be present"


def test_a_refused_value_is_named_and_a_lost_agent_is_not_blamed_on_it(enforcer, machines, file):
    refusing = Knob.command(["echo", "1"], write=["sh", "-c", "echo too deep >&2; exit 1", "{}"])
    with pytest.raises(VbenchError, match=r"depth could not be set: .*too deep"):
        enforcer.apply([Value("depth", "hv", refusing, "8")])
    machines.agent("hv").end("hv has gone")
    with pytest.raises(ConnectionLost, match=r"^hv has gone$"):
        enforcer.apply([Value("depth", "hv", file("a", "1"), "8")])


@pytest.mark.parametrize("rises", [True, False])
@pytest.mark.parametrize("after", ["5", "9"])
def test_a_tally_holds_only_if_it_moves_as_it_should(enforcer, file, rises, after):
    enforcer.apply([Tally("packets", "hv", file("a", "5"), rises)])
    assert enforcer.count(["vm"]) == []
    before = enforcer.count(["hv"])
    file("a", after)
    (proof,) = enforcer.prove_counts(before)
    assert (proof.observed, proof.ok) == (str(int(after) - 5), rises == (after == "9"))


def test_settings_that_can_have_no_effect_are_warned_of(enforcer, file):
    enforcer.apply(
        [
            Caveat("fine", "hv", file("a", "bfq"), "bfq", "never said"),
            Caveat("scheduler", "hv", file("b", "none"), "bfq", "{} ignores priorities"),
            Value("swappiness", "vm", file("c", "60"), "60"),
            Value("changed", "vm", file("d", "1"), "2"),
        ]
    )
    assert enforcer.warnings() == [
        "none ignores priorities",
        "swappiness has that value in the guest even without the tuning.",
    ]
