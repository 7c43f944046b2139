"""A guest's disk through librbd, on a real Ceph of one node."""

import pytest

from tests.helpers import samples, start_vbench, vbench, wait_until, windows, write
from tests.lab.conftest import running_lab

pytestmark = pytest.mark.full

SCENARIO = """
[run]
iterations = 1
warmup = 0
measure = "5s"
[hosts.hv]
lab_packages = [
    "ceph-common", "ceph-mon", "ceph-osd", "qemu-block-extra", "libvirt-daemon-driver-secret",
]
[guests.vm]
memory = "256MiB"
boot_timeout = "5min"
disks.test.size = "16MiB"
[workloads.fio]
rw = "randrw"
"""
FSID, OSD = "5eb5e55e-0000-4000-8000-000000000001", "5eb5e55e-0000-4000-8000-000000000002"
CLUSTER = f"""set -e
cat >/etc/ceph/ceph.conf <<END
[global]
fsid = {FSID}
mon_host = 127.0.0.1
public_addr = 127.0.0.1
osd_pool_default_size = 1
osd_crush_chooseleaf_type = 0
osd_memory_target = 1G
osd_mclock_skip_benchmark = true
osd_op_queue = wpq
osd_class_dir = /usr/lib/x86_64-linux-gnu/rados-classes
bluestore_block_size = 2G
END
ring=/etc/ceph/ceph.client.admin.keyring
ceph-authtool --create-keyring $ring --gen-key --name client.admin --cap mon 'allow *' --cap osd 'allow *'
ceph-authtool --create-keyring /root/all --import-keyring $ring --gen-key --name mon.
ceph-mon --mkfs --id a --public-addr 127.0.0.1 --keyring /root/all
ceph-mon --id a
ceph osd new {OSD}
mkdir -p /var/lib/ceph/osd/ceph-0
ceph auth get-or-create osd.0 mon 'allow profile osd' osd 'allow *' >/var/lib/ceph/osd/ceph-0/keyring
ceph-osd --id 0 --mkfs --osd-uuid {OSD}
ceph-osd --id 0
ceph osd pool create vms 1
ceph auth get-or-create client.bench mon 'profile rbd' osd 'profile rbd pool=vms' >/etc/ceph/ceph.client.bench.keyring
chmod 600 /etc/ceph/*.keyring
rbd create --size 4M vms/theirs
"""
STATE = "rbd ls vms; rbd trash ls --all vms; rados -p vms ls | sort; virsh secret-list; virsh list --all"


@pytest.fixture(scope="module")
def ceph(tmp_path_factory):
    scenario = write(tmp_path_factory.mktemp("lab"), SCENARIO)
    # Ceph's daemons get the room of a larger guest.
    with running_lab(scenario, "--set", "guests.vm.memory=2GiB") as lab:
        lab.ssh(f"[ -e /root/all ] || {{ {CLUSTER} }} >/root/log 2>&1 || ! tail /root/log >&2")
        # Ceph makes the pool's own objects at the first removal.
        lab.ssh("rbd create --size 4M vms/first && rbd rm vms/first")
        yield lab


def arguments(lab, folder, table='{ pool = "vms", user = "bench" }'):
    site = lab.site_with(folder, f"disks.test = {{ rbd = {table} }}")
    return ["run", write(folder, SCENARIO), "--site", site, "--out", folder / "out"]


def test_a_guest_reads_and_writes_through_librbd_and_its_key_stays_on_the_host(ceph, tmp_path):
    def reads():
        dump = "ceph daemon osd.0 perf dump osd op_r"
        return int(ceph.ssh(f"{dump} | tr -dc 0-9"))

    before, served = ceph.ssh(STATE), reads()
    done = vbench(*arguments(ceph, tmp_path))
    out = tmp_path / "out"
    assert [window["reason"] for window in windows(out)] == [""]
    (iops,) = samples(out, metric="iops", case="read", machine="all")
    assert reads() - served >= 0.95 * 5 * float(iops["value"]) > 0
    assert "protocol='rbd'" in next(out.glob("raw/*/1/vm-0.xml")).read_text()
    assert ceph.ssh(STATE) == before
    key = ceph.ssh("ceph auth print-key client.bench").strip()
    written = [path.read_bytes() for path in out.rglob("*") if path.is_file()]
    assert len(key) == 40
    assert not any(
        key.encode() in text for text in (*written, (done.stdout + done.stderr).encode())
    )


def test_the_image_and_the_secret_are_gone_after_kill_9(ceph, tmp_path):
    before = ceph.ssh(STATE)
    with start_vbench(*arguments(ceph, tmp_path, '"vms"'), "--set", "run.measure=60s") as run:
        ceph.ssh("until pgrep -f 'guest=vbenc[h]'; do sleep 0.5; done; sleep 10")
        assert run.poll() is None
        assert "vbench-" in ceph.ssh("virsh secret-list")
        run.kill()
    wait_until(lambda: ceph.ssh(STATE) == before, 300)


@pytest.mark.parametrize("table", ['{ pool = "none" }', '{ pool = "vms", user = "nobody" }'])
def test_a_pool_out_of_reach_is_refused_before_anything_starts(ceph, tmp_path, table):
    assert "can't be listed" in vbench(*arguments(ceph, tmp_path, table), status=2).stderr
    assert not (tmp_path / "out").exists()
