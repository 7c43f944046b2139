"""`--profile` keeps the time for which a vCPU runs its guest. The lab shows it with real KVM."""

import shutil
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest

from vbench.agent.calls import profile

SAMPLE, GUEST_KERNEL, GUEST_USER = 9, 4, 5
EXCLUDE_HOST, EXCLUDE_GUEST = 1 << 19, 1 << 20


def with_guest_samples(data, modes):
    """Gives the first samples in perf's file those modes. Returns the count of all samples."""
    at, size = struct.unpack_from("QQ", data, 40)
    end, count = at + size, 0
    while at < end:
        kind, _, length = struct.unpack_from("IHH", data, at)
        if kind == SAMPLE:
            if count < len(modes):
                struct.pack_into("H", data, at + 4, modes[count])
            count += 1
        at += length
    return count


@pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")
def test_the_real_perf_is_asked_for_guest_mode_and_drops_none_of_it(tmp_path):
    tried = ["perf", "record", "--no-buildid-cache", "--output", tmp_path / "tried", "true"]
    if subprocess.run(tried, capture_output=True).returncode:
        pytest.skip("this user may not use perf")
    session = SimpleNamespace(closing=SimpleNamespace(wait=lambda seconds: None))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            profile.record(session, [busy.pid], 0, 1, str(tmp_path))
        finally:
            busy.kill()
    path = tmp_path / "perf.data"
    data = bytearray(path.read_bytes())
    (attributes,) = struct.unpack_from("Q", data, 24)
    (flags,) = struct.unpack_from("Q", data, attributes + 40)
    assert not flags & (EXCLUDE_HOST | EXCLUDE_GUEST)

    total = with_guest_samples(data, [GUEST_KERNEL] * 3 + [GUEST_USER] * 2)
    path.write_bytes(data)
    stacks = profile.decode(str(path), {str(busy.pid): "CPU 0/KVM"})
    assert stacks[f"CPU 0/KVM ({busy.pid});[guest kernel]"] == 3
    assert stacks[f"CPU 0/KVM ({busy.pid});[guest programs]"] == 2
    assert sum(stacks.values()) == total
