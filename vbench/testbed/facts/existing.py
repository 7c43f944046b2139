"""How the facts of a guest that was running already differ from those of a host."""

from dataclasses import replace

from vbench.model.facts import HostFacts


def as_existing_guest(facts: HostFacts) -> HostFacts:
    return replace(
        facts,
        # Its hypervisor's work can't be seen from within, so there is no cost to give.
        guests_are_processes=False,
        no_reboot="vbench never reboots a guest that it didn't start",
        environment={key: text for key, text in facts.environment.items() if key != "guests"},
    )
