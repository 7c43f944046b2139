"""A network's plugin supplies the ways in which NICs are attached to it."""

from dataclasses import replace

import pytest

from vbench.api import Attachment, InputError, Network, Op, Resource, Unavailable
from vbench.testing import plan_trial


class Vlans(Network):
    """Gives each guest a VLAN of the uplink, with a macvtap on that."""

    name = "vlans"
    has_bridge = False
    attachments = ("macvtap", "vlan")

    def attach(self, params, context):
        if context.kind == "macvtap":
            return super().attach(params, context)
        if len(context.nics) > 1:
            raise Unavailable("the switch has one VLAN")
        lower = f"{context.uplinks[0]}.7"
        vlan = Resource("a VLAN", context.host, None, [], [Op.run("ip", "link", "delete", lower)])
        taps = super().attach(params, replace(context, uplinks=[lower]))
        return Attachment(taps.nics, [vlan, *taps.settings])

    def build(self, params, context):
        return []


def planned(attach, count=1, **tables):
    guest = {"count": count, "nics": {"data": {"attach": attach}}}
    return plan_trial(Vlans(), networks={"lan": {"kind": "vlans"}}, guests={"vm": guest}, **tables)


def test_a_plugin_s_own_attachment_reaches_the_guest():
    trial = planned("vlan")
    nic = trial.guests["vm-0"].nics["data"]
    assert (nic.attach, nic.uplink) == ("macvtap", "data0.7")
    assert [setting.name for setting in trial.settings] == ["a VLAN", "the macvtap vbenchtap0"]


def test_one_that_the_network_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(InputError, match="a network of kind vlans takes no vf") as refusal:
        planned("vf")
    assert "macvtap" in refusal.value.problems()[0].hint


def test_one_that_the_host_lacks_is_refused_or_replaced_by_the_usual():
    with pytest.raises(InputError, match=r"nics.data.attach: the switch has one VLAN"):
        planned("vlan", count=2)
    trial = planned("vlan", count=2, run={"unavailable": "skip"})
    assert [guest.nics["data"].uplink for guest in trial.guests.values()] == ["data0", "data0"]
