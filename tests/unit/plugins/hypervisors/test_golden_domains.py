"""The domains of the bundled scenarios, so that no change to a guest goes unseen."""

import difflib

import pytest

from tests.golden import need_golden
from tests.helpers import ROOT, builtin_plugins, described_host, valid_domain, write
from tests.hosts import capabilities
from vbench import campaign
from vbench.api import Hypervisor
from vbench.model.plugins.hypervisor import stand_in_files

SCENARIOS = sorted(path.stem for path in (ROOT / "scenarios").glob("*.toml"))
SCALES = {"database-regression": "full"}


def domains_of(name, folder):
    """For each variant and group, its first guest in the first trial, on two small sockets."""
    machine = write(folder, capabilities(2, 8, 4, 16, 128), "machine.xml")
    plan = campaign.plan(name, scale=SCALES.get(name, "standard"), host_topology=machine)
    libvirt, found = builtin_plugins().get(Hypervisor, "libvirt"), {}
    for trial in plan.trials:
        for guest in trial.guests.values():
            files = stand_in_files(guest, "/IMAGE", "/DISKS")
            text = libvirt.render(guest, files, described_host(machine))
            found.setdefault((guest.group, trial.variant), text)
    return found


@pytest.mark.parametrize("name", SCENARIOS)
def test_its_domains_are_as_they_were(name, tmp_path):
    first, parts = {}, []
    for (group, variant), text in domains_of(name, tmp_path).items():
        valid_domain(text)
        if group not in first:
            first[group] = variant, text
            parts.append(f"# {group} in {variant}\n{text.strip()}\n")
            continue
        lines = (one.splitlines() for one in (first[group][1], text))
        changes = list(difflib.unified_diff(*lines, lineterm="", n=0))[2:]
        parts.append(f"# {group} in {variant}, against {first[group][0]}\n")
        parts += [f"{line}\n" for line in changes if not line.startswith("@@")]
    need_golden(f"domains/{name}.txt", "".join(parts))
