"""What else on a host can refuse a tuning, or spoil a measurement."""

import re
from collections.abc import Iterator

from vbench.api import Check, Finding, HostAccess

BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"


class Interference(Check):
    """The kernel's lockdown, SELinux, a firewall on bridges, and an active tuned profile."""

    name = "interference"

    def examine(self, host: HostAccess) -> Iterator[Finding]:
        environment = host.facts.environment
        if mode := re.search(r"\[(integrity|confidentiality)\]", environment.get("lockdown", "")):
            yield Finding(
                "warn",
                "lockdown",
                f"{mode[1]}, which closes debugfs to the tuning `scheduler` and KVM's exits",
                "It usually comes with Secure Boot. Turn that off in the firmware to have them.",
            )
        if host.facts.has_selinux:
            yield Finding("ok", "SELinux", f"{environment['SELinux']}; vbench labels what it makes")
        if profile := environment.get("tuned profile"):
            yield Finding(
                "warn",
                "tuned",
                f"the profile {profile} is active, so the baseline has its settings too",
                "For an untuned baseline, run `tuned-adm off` first.",
            )
        if host.read_files(BRIDGE_FILTER).get(BRIDGE_FILTER, "").strip() == "1":
            yield _bridge_firewall(host)


def _bridge_firewall(host: HostAccess) -> Finding:
    iptables = host.which("iptables")
    rules = host.run(iptables, "-w", "5", "-S", "FORWARD", check=False).stdout if iptables else ""
    if re.search(r"^-P FORWARD DROP|^-A FORWARD -j (DROP|REJECT)", rules, re.MULTILINE):
        effect = "which drops it, as it does once Docker is installed"
    else:
        effect = "which may slow it down or drop it"
    return Finding(
        "warn",
        "bridge firewall",
        f"br_netfilter sends guests' bridged traffic through iptables, {effect}",
        "For a site's networks, set net.bridge.bridge-nf-call-iptables to 0.",
    )
