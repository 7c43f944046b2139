"""Snapshots, backups and balloons: their plans, what libvirt is given, and the agent's steps."""

import subprocess
import time
from functools import partial
from types import SimpleNamespace

import pytest
from lxml import etree

from tests.helpers import builtin_plugins, machine, plan
from tests.unit.plan.test_disks_in_memory import planned, refusals
from vbench.agent.api import AgentError
from vbench.api import Action, ActionContext, ActionOutcome, Hypervisor, InputError, stand_in_files
from vbench.testing import RecordedHost
from vbench_plugins.hypervisors.libvirt.jobs import on_agent

TEXT = """
[run]
measure = "40s"
[guests.vm]
memory = "1GiB"
disks.test = { size = "1GiB" }
[workloads.fio]
disk = "test"
"""
QCOW2 = "guests.vm.disks.test.format=qcow2"
GIB_FREE = "ef53 4096 52428800 {} ext2/ext3"


def complaint(table, disk=None, sets=(), answers=None):
    try:
        return "\n".join(refusals(planned(answers or {}, disk, text=TEXT + table, sets=sets)))
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("table", "disk", "sets", "words"),
    [
        ("[snapshot]", None, ["hosts.hv.hypervisor=proxmox"], "hv has proxmox, and vbench can"),
        ("[backup]", None, ["hosts.hv.hypervisor=proxmox"], "take a backup only under libvirt"),
        ("[balloon]\nto='512MiB'", None, ["hosts.hv.hypervisor=proxmox"], "move a balloon only"),
        ("[snapshot]", 'path = "/dev/x", destroy_data = true', [], "no plain file of vbench's"),
        ("[snapshot]", 'pool = "p"', [], "no plain file of vbench's"),
        ("[backup]", 'path = "/dev/x"', [], "copies only what it has made itself"),
        ("[snapshot]\nlive = true", None, [], "only a snapshot with memory"),
        ("[snapshot]\nremove_after = 30", None, [], "ends 30 s after the snapshot begins"),
        ("[snapshot]\nmemory = true", None, ["guests.vm.disks.test.bus=nvme"], "emulated NVMe"),
        ("[backup]\nincremental = true", None, [], "only of qcow2 disks"),
        ("[backup]\nrate = '10MB/s'", None, [], "at 10 MB/s it takes 107 s"),
        ("[backup]\nto = 'vault'", None, [], "no directory by the name `vault`"),
        ("[backup]\n[snapshot]", None, [], "one such job at a time"),
        ("[balloon]\nto = '2GiB'", None, [], "a balloon adds none"),
        ("[balloon]\nto = '1GiB'", None, [], "has 1 GiB already"),
        ("[balloon]\nto = '512MiB'", None, ["tune.memory.balloon=false"], "has no balloon"),
        ("[balloon]\nto = '512MiB'", None, ["tune.memory.locked=true"], "would free nothing"),
    ],
)
def test_what_planning_refuses(table, disk, sets, words):
    assert words in complaint(table, disk, sets)


@pytest.mark.parametrize(
    ("table", "disk"),
    [("[snapshot]", 'dir = "/srv"'), ("[backup]", 'pool = "p"'), ("[backup]", None)],
)
def test_storage_that_vbench_makes_needs_no_grant(table, disk):
    assert complaint(table, disk) == ""


@pytest.mark.parametrize(
    ("table", "gibibytes"),
    [
        ("[backup]", 2),
        ("[snapshot]", 2),
        ("[snapshot]\nmemory = true", 3),
        ("[snapshot]\nmemory = true\nlive = true", 5),
        # Each trial's files go with it, so the variants' don't add up.
        ("[backup]\n[variants.a]\n[variants.b]\nset.'backup.rate' = '1GB/s'", 2),
    ],
)
def test_room_is_checked_beside_the_test_disks(table, gibibytes):
    def with_free(size):
        return complaint(table, answers={"stat /var/tmp": GIB_FREE.format(int(size * 2**18))})

    assert "for the files of an action, need" in with_free(gibibytes)
    assert with_free(gibibytes + 0.1) == ""


def test_a_backup_s_room_is_sought_where_it_goes():
    answers = {"stat /srv": GIB_FREE.format(3 * 2**17), "stat /var/tmp": GIB_FREE.format(2**20)}
    assert complaint("[backup]", 'dir = "/srv"', answers=answers) == ""
    assert "in /srv on hv" in complaint("[backup]\nto = 'test'", 'dir = "/srv"', answers=answers)


def prepared(name, table, *sets):
    """The step, and each file of XML. The domain has a disk of the user's, as raw XML may add."""
    trial, host = plan(TEXT + table, sets=sets).trials[0], RecordedHost()
    guest, files = trial.guests["vm-0"], partial(stand_in_files, image="/i", disks="/d")
    domain = builtin_plugins().get(Hypervisor, "libvirt").render(guest, files(guest), machine())
    theirs = '<disk><source file="/home/a.img"/><target dev="vdz"/></disk></devices>'
    running = SimpleNamespace(
        definition=domain.replace("</devices>", theirs),
        command=lambda verb, *words: ["virsh", verb, "UUID", *words],
    )
    context = ActionContext(trial, guest, running, host, 30, {}, files, lambda name: f"/of-{name}")
    step = builtin_plugins().get(Action, name).prepare(trial.actions[name].params, context)
    writes = (op for one in host.created for op in one.create if op["op"] == "write")
    roots = {root.tag: root for root in (etree.fromstring(op["text"]) for op in writes)}
    for tag, root in roots.items():
        check = ["xmllint", "--noout", "--relaxng", f"/usr/share/libvirt/schemas/{tag}.rng", "-"]
        subprocess.run(check, input=etree.tostring(root), check=True)
    return step, roots, host.created


def test_a_snapshot_overlays_only_the_test_disks_and_beside_them():
    step, roots, created = prepared("snapshot", "[snapshot]\nmemory = true")
    kinds = {d.get("name"): d.get("snapshot") for d in roots["domainsnapshot"].iter("disk")}
    assert kinds == {"vda": "no", "sda": "external", "vdz": "no"}
    removed = {op["path"] for one in created for op in one.remove if op["op"] == "remove"}
    folders = [path.rpartition("/")[0] for path in step.operation["files"]]
    assert len(folders) == 2 and all(f.startswith("/of-test/") and f in removed for f in folders)


def test_a_backup_s_rate_is_shared_by_the_disks_and_its_checkpoint_is_undone():
    table = "[backup]\nrate = '400MB/s'\nincremental = true"
    second = 'guests.vm.disks.more={ size = "3GiB", format = "qcow2" }'
    step, roots, created = prepared("backup", table, QCOW2, second)
    assert step.operation["rates"] == {"sda": 100e6, "sdb": 300e6}
    for root in roots.values():
        assert [disk.get("name") for disk in root.iter("disk")] == ["sda", "sdb"]
    name = roots["domaincheckpoint"].findtext("name")
    assert roots["domainbackup"].findtext("incremental") == name
    undone = [op.get("argv") for one in created for op in one.remove]
    assert ["virsh", "checkpoint-delete", "UUID", name] in undone


def test_a_limit_that_did_not_hold_is_told():
    step, _, _ = prepared("backup", "[backup]\nrate = '100MB/s'")

    def read(seconds, unlimited=(), copied=10**9):
        value = {"seconds": seconds, "bytes": copied, "unlimited": unlimited}
        return step.read(ActionOutcome(seconds, value))

    assert not read(9).notes and not read(9).problems
    assert "faster than its `rate`" in read(5).notes[0]
    assert "before its rate could be limited" in read(0.1, ["sda"]).problems[0]
    assert read(0.1, copied=50e6).problems


@pytest.fixture
def domain(tmp_path):
    """libvirt's test driver, whose domains live in one virsh, so that no other hears of them."""
    made = object.__new__(on_agent.DomainControl)
    made._uuid, made.deadline = "test", time.monotonic() + 30
    made._abort = ["touch", tmp_path / "aborted"]
    env = {"XDG_CACHE_HOME": str(tmp_path), "LC_ALL": "C", "TERM": "dumb"}
    made._shell = made.events = on_agent.Virsh(["virsh", "--quiet", "-c", "test:///default"], env)
    yield made
    made._shell._process.kill()


def test_virsh_s_answers_and_errors_are_told_apart(domain):
    words = 'error: it\'s; "quoted" ' * 9
    domain.command("desc", "--live", "--new-desc", words)
    assert "running" in domain.command("domstate")
    with pytest.raises(AgentError, match="doesn't support option --nonsense"):
        domain.command("domstate", "--nonsense")
    with pytest.raises(on_agent.Overdue):
        domain.events.find("never", 0, time.monotonic() + 0.05)
    domain._shell._process.kill()
    with pytest.raises(AgentError, match="virsh has ended"):
        domain.command("domstate")


def test_a_live_snapshot_may_not_outgrow_its_room(domain, tmp_path):
    (tmp_path / "memory").write_bytes(bytes(2 << 20))
    with (
        pytest.raises(AgentError, match="passed 1 MiB"),
        domain.within(tmp_path / "memory", 1 << 20),
    ):
        while not (tmp_path / "aborted").exists():
            assert time.monotonic() < domain.deadline
            time.sleep(0.02)
        raise AgentError("operation aborted")
