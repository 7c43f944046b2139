"""From a user's slow domain to its tuned definition."""

import json
import os
import subprocess

import pytest

from tests.definitions import MAC, SLOW, UUID, edited
from tests.helpers import vbench, wait_until, windows, write
from vbench.scenario.site import Site
from vbench.testbed.testbed import Testbed
from vbench_plugins.hypervisors.libvirt.daemon import find_or_start, virsh

pytestmark = [pytest.mark.guest, pytest.mark.full]


@pytest.mark.skipif(os.geteuid(), reason="networks need root")
def test_audit_init_run_and_export(tmp_path, own_disk):
    disk, console, out = tmp_path / "precious.img", tmp_path / "console", tmp_path / "out"
    subprocess.run(
        ["qemu-img", "create", "-qf", "qcow2", "-F", "qcow2", "-b", own_disk, disk], check=True
    )
    loader = "<loader readonly='yes' type='pflash' stateless='yes'>/usr/share/ovmf/OVMF.fd</loader>"
    text = edited(
        SLOW,
        *("/srv", str(tmp_path), "'kvm'", "'qemu'", "'raw'", "'qcow2'", ">512<", ">1024<"),
        *("</os>", f"  {loader}\n  </os>\n  <features><acpi/></features>"),
        *("</devices>", f"  <serial type='file'><source path='{console}'/></serial>\n  </devices>"),
    )
    domain, before = write(tmp_path, text, "db.xml"), disk.read_bytes()
    findings = json.loads(vbench("audit", domain, "--json").stdout)["findings"]
    assert {"emulated-disk", "emulated-nic"} <= {finding["id"] for finding in findings}
    scenario = write(tmp_path, vbench("init", "--from", domain).stdout)
    vbench("run", scenario, "--out", out, "--set", "run.iterations=1")
    seen = {w["variant"]: {s["name"]: s["observed"] for s in w["settings"]} for w in windows(out)}
    proved = {name: (own["bus of disk sda"], own["model of net0"]) for name, own in seen.items()}
    assert (proved["as-it-is"], proved["all-remedies"]) == (("sata", "e1000e"), ("scsi", "virtio"))
    vbench("export", out, "all-remedies")
    written = sorted(path.name for path in (out / "export").rglob("*") if path.is_file())
    assert written == [".vbench-export.json", "db-1.diff", "db-1.xml"]
    assert (domain.read_text(), disk.read_bytes()) == (text, before)
    with Testbed(Site(), ["hv"], print) as testbed:
        testbed.reserve("a test")
        host = testbed.hosts["hv"]
        uri = find_or_start(host).uri
        host.run(*virsh(uri, "create", str(out / "export/all-remedies/libvirt/db-1.xml")))
        try:
            live = host.run(*virsh(uri, "dumpxml", UUID)).stdout
            assert "bus='scsi'" in live and "<model type='virtio'/>" in live and MAC in live
            wait_until(lambda: b"mine login:" in console.read_bytes(), 400)
        finally:
            host.run(*virsh(uri, "destroy", UUID))
