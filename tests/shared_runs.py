"""A vendor's run on made-up hosts, with a plugin and files of its own, for others to check."""

import random
import re
import shutil

from tests.helpers import FIXTURES, machine, write
from tests.simulated_runs import simulated_hosts
from vbench import campaign

SCENARIO = """\
# The baseline is slow on purpose.
[run]
iterations = 5

[images.guest]
files = { "/opt/tools" = "tools" }

[guests.vm]
memory = "256MiB"
disks.test = { size = "16MiB" }

[workloads.io]
use = "fio"
job_file = "jobs/read.fio"

[variants.theirs]
tune.pace = {}

[variants.ours]
"""
VENDOR = {
    "hostname": "zebra7.lab.example.com",
    "CPU": "Xeon Gold 6230",
    "kernel": "6.12.1",
    "kernel command line": "root=UUID=0f3c9a1e-77aa-4b1c-9d2e-5a6b7c8d9e0f mitigations=off",
    "disk test": "/dev/disk/by-id/nvme-S4EWNX0R (PM983 S4EWNX0R123456, 1 TiB), filled",
}
CUSTOMER = {"hostname": "okapi3", "CPU": "EPYC 7763", "kernel": "5.14.0"}


def plugin(folder, delay="3.0", version="1.0"):
    project = shutil.copytree(FIXTURES / "acme-pace", folder / f"acme-pace-{version}-{delay}")
    for name, old, new in (("acme_pace.py", "3.0", delay), ("pyproject.toml", "1.0", version)):
        write(project, (project / name).read_text().replace(old, new), name)
    return project


def paced(seed, level=1000.0):
    """A system that loses 10% for each second of the plugin's delay."""
    rng = random.Random(seed)

    def system(trial, window):
        waits = re.findall(r"sleep ([\d.]+)", " ".join(window.tasks()[0].job.measure.argv))
        return {"iops": level * rng.gauss(1, 0.01) * (1 - sum(map(float, waits)) / 10)}

    return system


def at(environment, seed=1, level=1000.0, **fields):
    facts = machine(environment=environment, **fields)
    return simulated_hosts(paced(seed, level), facts=facts, packages={"fio": "3.39"})


def scenario_in(folder, text=SCENARIO):
    for name in ("jobs", "tools"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write(folder, "[read]\nrw=randread\nbs=4k\n", "jobs/read.fio")
    write(folder, "#!/bin/sh\n", "tools/prepare")
    return write(folder, text)


def vendor_s_run(folder, text=SCENARIO, **options):
    """Returns its directory. The scenario and the plugin are in `folder / "vendor"`."""
    home = folder / "vendor"
    scenario = scenario_in(home, text)
    with at(VENDOR):
        return campaign.run(scenario, out=home / "run", plugins=plugin(home), **options).path
