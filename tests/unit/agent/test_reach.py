"""The agent's reachability test, in a network namespace of its own."""

import os
import sys

import pytest

from vbench.testbed.transport import calls
from vbench.testbed.transport.link import LOADER, Link

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="networks need root")

# The rule for local addresses moves back, so that another can come before it.
# TCP is 6: a minimal system has no /etc/protocols to name it.
NO_TCP = (
    "ip rule add pref 9 lookup local; ip rule delete pref 0; ip rule add pref 1 ipproto 6 prohibit"
)
NOBODY_THERE = "ip link add near up type veth peer name far; ip link set far up; ip address add 198.19.0.1/24 dev near"


@pytest.mark.parametrize(
    ("setup", "address", "causes"),
    [
        ("true", "127.0.0.1", [""]),
        (NO_TCP, "127.0.0.1", [""]),
        ("true", "198.19.0.2", ["Network is unreachable"]),
        (NOBODY_THERE, "198.19.0.2", ["no answer", "No route to host"]),
    ],
)
def test_a_refusal_or_a_ping_is_an_answer(setup, address, causes):
    script = f'ip link set lo up; {setup}; exec "$@"'
    agent = [sys.executable, "-IS", "-c", LOADER]
    link = Link("hv", ["unshare", "--net", "sh", "-ec", script, "sh", *agent])
    try:
        assert link.host.call(calls.reach.test, address=address, port=20000, timeout=0.5) in causes
    finally:
        link.close()
