"""An exported policy, installed on a host with systemd and the system's libvirt."""

import math
import subprocess

import pytest

from tests.adaptive import search_lenovo, throughput
from tests.helpers import info, vbench, wait_until

pytestmark = pytest.mark.full
DOMAIN = """<domain type="kvm"><name>{}</name><memory unit="MiB">16</memory><vcpu>1</vcpu>
<os><type>hvm</type></os><devices><controller type="usb" model="none"/>{}</devices></domain>"""
NIC = '<interface type="bridge"><source bridge="br9"/><model type="virtio"/></interface>'
EVERY_CPU = "0-3"


@pytest.fixture
def host(lab):
    lab.ssh("ip link add br9 up type bridge")
    yield lab
    lab.ssh("/usr/local/lib/vbench-policy/uninstall.sh", check=False)
    lab.ssh("for d in $(virsh list --uuid); do virsh destroy $d; done; ip link del br9")


def install(lab, out):
    vbench("export", out, "winner")
    folder = out / "export/winner/libvirt/hv"
    archive = subprocess.run(["tar", "-cC", folder, "."], capture_output=True, text=True).stdout
    script = "d=$(mktemp -d); tar -xC $d && $d/install.sh; s=$?; rm -r $d; exit $s"
    lab.ssh(script, input=archive)


def start(lab, name, devices=""):
    lab.ssh("virsh create --paused /dev/stdin", input=DOMAIN.format(name, devices))


def cpus(lab, name):
    """As the kernel has them for the vCPU's thread and for the main one."""
    task = f"/proc/$(cat /run/libvirt/qemu/{name}.pid)"
    vcpu = f"$(dirname $(grep -l '^CPU 0/' {task}/task/*/comm))"
    return set(lab.ssh(f"grep -h Cpus_allowed_list {vcpu}/status {task}/status | cut -f2").split())


def test_the_router_s_pinning_follows_the_number_of_guests(host, tmp_path):
    # This host has 2, 3 and 5 guests at the three levels, so the last begins at 4.
    search_lenovo(tmp_path / "out", counts=(2, 4, 8))
    start(host, "edge-router")
    assert cpus(host, "edge-router") == {EVERY_CPU}
    install(host, tmp_path / "out")
    wait_until(lambda: cpus(host, "edge-router") == {"3"}, 90)
    for name in ("web", "db"):
        start(host, name)
        wait_until(lambda name=name: cpus(host, name) == {"0-2"}, 90)

    start(host, "mail")
    for name in ("edge-router", "web", "db", "mail"):
        wait_until(lambda name=name: cpus(host, name) == {EVERY_CPU}, 90)
    host.ssh("virsh destroy db")
    wait_until(lambda: [cpus(host, n) for n in ("edge-router", "mail")] == [{"3"}, {"0-2"}], 90)

    host.ssh("/usr/local/lib/vbench-policy/uninstall.sh")
    assert [cpus(host, name) for name in ("edge-router", "web", "mail")] == [{EVERY_CPU}] * 3
    assert not host.ssh("find /etc /usr/local /run -name '*vbench-policy*'")
    start(host, "db")


def test_priorities_batching_and_the_host_s_values_are_set_and_put_back(host, tmp_path):
    def system(tunings, clients):
        helpful = {"renice", "ionice", "ksm", "rx-batch"} if clients == 10 else set()
        factors = (1.1 if name in helpful else 0.9 for name in tunings)
        return throughput([], clients) * math.prod(factors)

    def state():
        pid = "$(cat /run/libvirt/qemu/router.pid)"
        tap = "$(ls /sys/class/net/br9/brif)"
        return host.ssh(
            f"ps -o ni= -p {pid}; ionice -p {pid}; cat /sys/kernel/mm/ksm/run;"
            f" ethtool -c {tap} | grep ^rx-frames:"
        ).split()

    search_lenovo(tmp_path / "out", system, counts=(2, 4, 8))
    start(host, "router", NIC)
    before = state()
    install(host, tmp_path / "out")
    # Both classes help alike here, so the noise chooses one.
    chosen = info(tmp_path / "out")["search"]["policy"][0]["settings"]
    (io_class,) = (one["params"]["class"] for one in chosen if one["tuning"] == "ionice")
    tuned = ["-10", f"{io_class}:", "prio", "0", "2", "rx-frames:", "10"]
    wait_until(lambda: state() == tuned, 90)
    host.ssh("systemctl stop vbench-policy")
    assert state() == before
