"""What can still be learnt of a QEMU that has ended."""

import pytest

from vbench.api import VbenchError
from vbench.testing import RecordedHost
from vbench_plugins.hypervisors.libvirt.qemu_log import last_complaint, why_stopped
from vbench_plugins.hypervisors.qemu.process import answer_from_process

START = """\
2026-12-30 00:49:33.127+0000: starting up libvirt version: 9.0.0
LC_ALL=C \\
/usr/bin/qemu-system-x86_64 \\
-accel tcg \\
-msg timestamp=on
2026-12-30 00:49:33.127+0000: Domain id=2 is tainted: high-privileges
char device redirected to /dev/pts/3 (label charserial0)
2026-12-30T00:49:33.201934Z qemu-system-x86_64: warning: TCG doesn't support requested feature
"""
END = "2026-12-30 00:49:51.440+0000: shutting down, reason={}\n"
SIGNAL = "qemu-system-x86_64: terminating on signal 15 from pid 6597 ({})"
STAMP = "2026-12-30T00:49:51.238711Z "
ASSERTION = "qemu-system-x86_64: ../hw/scsi/scsi-bus.c:1366: Assertion `req->refcount > 0' failed."


@pytest.mark.parametrize("question", ["cpu.model", "memory.mergeable"])
@pytest.mark.parametrize("files", [{}, {"/proc/77/cmdline": ""}], ids=["gone", "zombie"])
def test_an_ended_process_proves_no_setting(question, files):
    host = RecordedHost()
    host.files.update(files)
    with pytest.raises(VbenchError, match="QEMU has ended"):
        answer_from_process(host, 77, question)


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        ("", ""),
        (ASSERTION, ASSERTION),
        (STAMP + SIGNAL.format("/usr/sbin/libvirtd"), ""),
        (STAMP + SIGNAL.format("/usr/sbin/virtqemud"), ""),
        (STAMP + SIGNAL.format("/usr/bin/earlyoom"), SIGNAL.format("/usr/bin/earlyoom")),
    ],
)
def test_only_a_complaint_of_qemu_is_quoted(output, complaint):
    assert last_complaint(f"{START}{output}\n{END.format('crashed')}") == complaint


@pytest.mark.parametrize(
    ("ending", "clause"),
    [
        ("", ""),
        (END.format("migrated"), ""),
        (END.format("crashed"), "libvirt says that its emulator failed or was killed"),
        (END.format("shutdown"), "libvirt says that it shut down or reset itself"),
        (END.format("destroyed"), "libvirt says that something destroyed the domain"),
    ],
)
def test_the_log_says_why_the_domain_stopped(ending, clause):
    assert why_stopped(START + ending) == clause
