"""Each kind of generated plugin, installed beside vbench in a clean environment."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT, samples, vbench, windows
from tests.unit.cli.test_scaffold import KIND_NAMES

pytestmark = [pytest.mark.guest, pytest.mark.full]


def test_each_kind_installs_passes_its_test_and_is_used(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs, clean = (
        tmp_path / "venv/bin",
        {k: v for k, v in os.environ.items() if k != "PYTHONPATH"},
    )

    def run(program, *arguments, cwd=tmp_path, status=0):
        return vbench(
            *arguments, command=[programs / program], cwd=cwd, env=clean, status=status
        ).stdout

    run("pip", "install", "--quiet", ROOT)
    for kind in KIND_NAMES:
        run("vbench", "plugin", "new", kind, f"my-{kind}")
    run("pip", "install", "--quiet", *(f"./my-{kind}[test]" for kind in KIND_NAMES))
    for kind in KIND_NAMES:
        run("pytest", cwd=tmp_path / f"my-{kind}")
        if kind not in ("backend", "check", "importer", "rule"):
            site = ["--site", "my-storage/site.toml"] if kind == "storage" else []
            once = ["--set", "run.iterations=1"]
            run("vbench", "run", f"my-{kind}/example.toml", *site, *once, "--out", kind)
    assert "my-rule: Its vCPUs" in run("vbench", "audit", "my-rule/example.conf")
    assert "a preallocated file" in (tmp_path / "storage/run.json").read_text()
    assert samples(tmp_path / "storage", metric="iops", valid="true")
    assert samples(tmp_path / "network", metric="throughput", valid="true")
    assert "made-up-faster" in run(
        "vbench", "report", "my-importer/example.times", "--out", "times"
    )
    assert [s["observed"] for w in windows(tmp_path / "tuning") for s in w["settings"]] == ["50"]
    assert samples(tmp_path / "workload", workload="my-workload", valid="true")
    assert list((tmp_path / "hypervisor").glob("raw/*/1/vm-0.json"))
    assert samples(tmp_path / "topology", machine="worker-0", valid="true")
    assert samples(tmp_path / "action", metric="pause_time", valid="true")
    assert samples(tmp_path / "monitor", metric="context_switches")
    assert "triad bandwidth" in (tmp_path / "report/my-report.txt").read_text()
    run("vbench", "export", "exporter", "tuned", "--format", "my-exporter")
    assert (
        tmp_path / "exporter/export/tuned/my-exporter/vm-0.conf"
    ).read_text() == "vm/swappiness = 10\n"
    assert "my-check" in run("vbench", "doctor", "--no-latency", status=None)
