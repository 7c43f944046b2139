"""`--profile` on a guest that runs on KVM."""

import pytest

from tests.helpers import vbench, write

pytestmark = pytest.mark.full
BUSY = """
[run]
iterations = 1
warmup = 0
measure = "5s"
[hosts.hv]
lab_packages = ["linux-perf"]
[guests.vm]
memory = "256MiB"
boot_timeout = "8min"
[workloads.busy]
use = "stress-ng"
stressors = { cpu = 1 }
"""


def test_a_busy_vcpu_spends_most_of_its_time_in_its_guest(tmp_path):
    vbench("run", write(tmp_path, BUSY), "--lab", "--profile", "--out", tmp_path / "out")
    lines = (tmp_path / "out/profiles/default.folded").read_text().splitlines()
    counts = {stack: int(count) for stack, _, count in (line.rpartition(" ") for line in lines)}
    of_vcpus = sum(count for stack, count in counts.items() if stack.startswith("vCPUs"))
    assert counts["vCPUs;[guest programs]"] + counts["vCPUs;[guest kernel]"] > of_vcpus / 2
