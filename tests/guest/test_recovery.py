import signal

import pytest

from tests.helpers import BRIEF, MINIMAL, info, start_vbench, vbench, wait_until, windows, write

pytestmark = pytest.mark.guest


def test_resume_runs_what_is_missing_as_it_was_stored(tmp_path):
    text, out = (
        '[hosts.hv]\ndisks.test.size = "4MiB"\n[workloads.fio]\nbs = "4k"\n',
        tmp_path / "out",
    )
    write(tmp_path, text)
    with start_vbench(
        "run", "s.toml", "--out", out, *BRIEF, "--set", "run.iterations=4", cwd=tmp_path
    ) as run:
        wait_until(lambda: windows(out))
        run.send_signal(signal.SIGTERM)
        run.communicate(timeout=60)
    done = windows(out)
    assert (run.returncode, info(out)["status"]) == (130, "interrupted")
    assert "partial" in info(out)["flags"]

    write(tmp_path, text.replace("4k", "8k"))
    record = (out / "run.json").read_text()
    write(out, record.replace(info(out)["hosts"]["hv"]["kernel"], "2.6.32"), "run.json")
    assert "its kernel was 2.6.32" in vbench("resume", out, status=2).stderr
    write(out, record, "run.json")

    assert "goes on with the scenario as it was" in vbench("resume", out).stderr
    jobs = "".join(file.read_text() for file in out.glob("raw/**/*") if file.is_file())
    assert "bs=4096" in jobs and "bs=8192" not in jobs
    assert {file.stat().st_mode & 0o077 for file in (out, *out.rglob("*"))} == {0}
    assert windows(out)[: len(done)] == done
    assert [window["iteration"] for window in windows(out)] == [1, 2, 3, 4]
    assert (info(out)["status"], set(info(out)["flags"]) - {"busy"}) == ("done", {"shortened"})


def test_a_failed_guest_can_be_kept_entered_and_cleared(tmp_path):
    tune = '[tune.sysctl]\non = "vm"\nvalues.vm.swappiness = 7\n[tune.kernel-args]\non = "vm"\nargs = "nosmt"'
    # The plan passes, and fio fails in the guest, which has no such CPU.
    failing = MINIMAL + "options.cpus_allowed = 63\n"
    scenario, out = write(tmp_path, failing + tune), tmp_path / "out"
    try:
        done = vbench("run", scenario, "--out", out, "--keep-on-failure", *BRIEF, status=1)
        assert f"vbench shell {out}" in done.stderr
        assert [setting["ok"] for setting in windows(out)[0]["settings"]] == [True, True]
        look = "hostname; cat /proc/sys/vm/swappiness; exit 4"
        assert vbench("shell", out, "-c", look, status=4).stdout == "vm-0\n7\n"
        assert "42" in vbench("shell", out, "vm-0", input="echo $((6 * 7))\nexit\n").stdout
    finally:
        undone = vbench("restore").stdout
    assert "Undid the domain vbench-vm-0" in undone
    assert "no longer running" in vbench("shell", out, status=1).stderr


def test_doctor():
    said = vbench("doctor").stdout
    assert all(word in said for word in ("KVM", "QEMU", "proxmox-qd1", "Core-to-core latency"))
