"""A migration's plan, its figures, and the connection between its two hosts."""

import os
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.helpers import load, machine, plan, trial, write
from tests.papers import site_for
from vbench.agent.api import AgentError
from vbench.api import (
    IOPS,
    ExportContext,
    InputError,
    MigrationSpec,
    Probe,
    Reading,
    Resource,
    Timeline,
)
from vbench.model.params import validate
from vbench.plan.lab import lab_hosts
from vbench.scenario.site import Site, SiteHost
from vbench_plugins.exporters.libvirt import LibvirtDiff
from vbench_plugins.hypervisors.libvirt.migration import job, on_agent
from vbench_plugins.hypervisors.libvirt.migration.options import virsh_options
from vbench_plugins.workloads.command import AnyCommand, CommandParams
from vbench_plugins.workloads.fio import timeline

GRANTED = site_for("live-migration", disks={})
TEXT = """
[hosts.hv]
[hosts.peer]
[guests.vm]
host = "hv"
disks.test = { size = "16MiB" }
[workloads.fio]
[migration]
"""


def test_the_scenario_at_standard_scale():
    made = plan("live-migration", "standard", site=GRANTED)
    assert not made.obstacles and made.seconds < 3600
    options = {one.variant: " ".join(virsh_options(one.migration)) for one in made.trials}
    assert options == {
        "pre-copy": "--live",
        "multifd": "--live --parallel --parallel-connections 4",
        "compression": "--live --parallel --parallel-connections 4 --compressed --comp-methods zstd",
        "auto-converge": "--live --auto-converge",
        "post-copy": "--live --postcopy --postcopy-after-precopy",
        "limited": "--live --postcopy --postcopy-after-precopy --bandwidth 238"
        " --postcopy-bandwidth 238",
    }
    assert made.memory("peer") == made.memory("hv") > 2 << 30
    assert ("peer", "guest") in trial(made, "pre-copy").images()
    assert {host.memory for host in lab_hosts(load("live-migration")).values()} == {288 << 20}


def test_the_destination_gets_the_guest_s_disk_and_network():
    sets = ["networks.lan.kind=vxlan", "guests.vm.nics.data.network=lan"]
    (one,) = plan(TEXT, sets=sets, site=GRANTED).trials
    assert (one.migration.guests, one.migration.to, one.migration.after) == (("vm-0",), "peer", 7.5)
    assert [backing.host for backing in one.written()] == ["peer"]
    assert any(
        s.on == "peer" and isinstance(s, Resource) and "vbench0" in str(s.create)
        for s in one.settings
    )


@pytest.mark.parametrize(
    ("sets", "words"),
    [
        (["migration.to=hv"], "migration.to.*is on hv already"),
        (["migration.to=pier"], "there is no host `pier`"),
        (["migration.guest=peer"], "no guest that vbench boots"),
        (["migration.after=30s"], "the measurement ends after 30 s"),
        (["run.measure=completion"], "a window of a known length"),
        (["migration.nic=fast"], "names no NIC `fast` on peer"),
        (["migration.enabled=false", "tune.multifd.channels=2"], "acts on a migration"),
        (["guests.vm.disks.test.bus=nvme"], "a guest with an emulated NVMe disk"),
        (["tune.compression.method=zstd"], "zstd without multifd"),
        (["tune.compression.method=xbzrle", "tune.multifd.channels=2"], "together with multifd"),
        (["hosts.peer.hypervisor=proxmox"], "different hypervisors"),
        ([f"hosts.{h}.hypervisor=proxmox" for h in ("hv", "peer")], "can't provide live migration"),
        (["tune.multifd.channels=2", "tune.b={ use = 'multifd' }"], "set the same thing"),
    ],
)
def test_a_migration_that_can_t_be_made_is_refused(sets, words):
    with pytest.raises(InputError, match=words):
        plan(TEXT, sets=sets, site=GRANTED).refuse_obstacles()


def test_a_workload_may_not_have_a_metric_of_the_migration_s():
    ping = """
        [workloads.ping]
        use = "command"
        run = "true"
        metrics.downtime = { pattern = "(.+)", better = "lower" }
    """
    with pytest.raises(InputError, match=r"workloads.ping.*has a metric `downtime` too"):
        plan(TEXT + ping, site=GRANTED)
    assert plan(TEXT + ping, sets=["migration.enabled=false"], site=GRANTED).trials


def test_it_needs_the_grant_and_room_on_both_hosts():
    site = Site(default=SiteHost.model_validate({"nics": {"data": "eth1"}}))
    said = [obstacle.error.message for obstacle in plan(TEXT, site=site).obstacles]
    assert "the action `migration` on hv needs the grant `tune`" in said[0]
    small = plan(TEXT, site=GRANTED, facts=machine(memory=1 << 30, machine="one"))
    assert "the guests on hv and peer need 1.188 GiB" in small.obstacles[0].error.message


@pytest.mark.parametrize(
    ("reported", "ahead", "downtime"),
    [(0.12, 0.0, 0.12), (0.62, 0.5, 0.12), (0.1, -0.02, 0.12), (0.09, -0.5, None)],
)
def test_the_hosts_clocks_are_taken_out_of_the_downtime(reported, ahead, downtime):
    assert job.true_downtime(reported, ahead) == pytest.approx(downtime)


SPEC = MigrationSpec(("vm",), "peer", "192.0.2.2", 5)
COMPLETED = """event 'job-completed' for domain 'vm':
\ttime_elapsed: 2000
\tdowntime: 20
\tdata_processed: 1000
\tmemory_postcopy_requests: 700
"""
SWITCHED = "event 'lifecycle' for domain 'vm': Suspended Post-copy\n"


def test_post_copy_s_pause_is_not_given_as_a_downtime():
    assert job.arrival(None, SPEC, COMPLETED, False, 0).downtime == 0.02
    found = job.arrival(None, replace(SPEC, post_copy=True), SWITCHED + COMPLETED, False, 0)
    figures = {one.metric.name: one.value for one in found.figures}
    assert figures == {"post_copy_pause": 0.02, "post_copy_faults": 700}
    assert found.downtime is None and not found.problems


@pytest.mark.parametrize(
    ("fields", "was_throttled", "problem"),
    [
        ({"post_copy": True}, False, "post-copy never began"),
        ({"auto_converge": True}, False, "auto-converge never slowed the guest"),
        ({"auto_converge": True}, True, ""),
        ({"auto_converge": True, "throttle_if_needed": True}, False, ""),
    ],
)
def test_a_tuning_that_never_acted_spoils_its_window(fields, was_throttled, problem):
    found = job.arrival(None, replace(SPEC, **fields), COMPLETED, was_throttled, 0)
    assert "".join(found.problems).partition(",")[0] == problem
    assert ("never slowed" in str(found.notes)) == ("throttle_if_needed" in fields)


@pytest.mark.parametrize("throttle", ["auto_converge_throttle: 20", "memory_iteration: 3"])
def test_the_throttle_is_read_once_a_pass_while_the_job_runs(tmp_path, throttle):
    events, asked = write(tmp_path, "", "events"), tmp_path / "asked"
    script = f"""case $1 in
    migrate) echo "event 'migration-iteration' for domain 'vm': iteration: '3'" >{events}
        until [ -e {asked} ]; do sleep 0.05; done; sleep 0.5 ;;
    domjobinfo) echo once >>{asked}; echo {throttle} ;;
    esac"""
    was_throttled = on_agent.migrate(["sh", "-c", script, "virsh"], "vm", [], 20, str(events))
    assert was_throttled == ("throttle" in throttle) and asked.read_text() == "once\n"


def destination(sysctl="0", device="10:257", libvirt="10.1.0", qemu="8.0.0", user="+107:+107"):
    answers = {
        "unprivileged_userfaultfd": sysctl,
        "misc/userfaultfd": device,
        "capabilities": user and f"<baselabel type='kvm'>{user}</baselabel>",
        '"virsh", "--version"': libvirt,
        '"--version"': qemu,
    }

    def probe(knob, value):
        known = [answer for word, answer in answers.items() if word in knob.key]
        if not known or ("capabilities" in knob.key and "qemu:///system" not in knob.key):
            return Probe(known=False)
        return Probe([Reading("it", value, known[0])]) if known[0] else Probe(error="none")

    return machine(probe=probe)


ALLOWING = ["tune.sysctl={ on = 'peer', values.'vm.unprivileged_userfaultfd' = 1 }"]


@pytest.mark.parametrize(
    ("host", "sets", "is_refused"),
    [
        ({}, [], False),
        ({"libvirt": "10.0.0"}, [], True),
        ({"qemu": "7.2.0"}, [], True),
        ({"device": None}, [], True),
        ({"device": None}, ALLOWING, False),
        ({"device": None, "sysctl": "1"}, [], False),
        ({"device": None, "sysctl": None}, [], False),
        ({"device": None, "user": "+0:+0"}, [], False),
        ({"device": None, "user": None}, [], False),
    ],
)
def test_post_copy_needs_userfaultfd_on_the_destination(host, sets, is_refused):
    made = plan(TEXT + "[tune.post-copy]\n", sets=sets, site=GRANTED, facts=destination(**host))
    said = [o.error.message.partition(",")[0].rpartition(": ")[2] for o in made.obstacles]
    assert said == (["libvirt on peer can't provide post-copy"] if is_refused else [])


@pytest.mark.parametrize("status", [0, 1])
def test_the_exported_script_gives_a_domain_that_stays_its_own_pause_back(tmp_path, status):
    made = plan(TEXT + "[tune.post-copy]\n", site=GRANTED)
    context = ExportContext(made.trials[0], made.trials[0], made.facts, lambda *_: "")
    script = write(tmp_path, LibvirtDiff().export(context).files["migrate.sh"], "migrate.sh")
    virsh = f"""#!/bin/sh
    case $1 in *-get*) echo 300 ;; *-set*) echo $3 ;; migrate) exit {status} ;; esac"""
    write(tmp_path, virsh, "virsh").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", script, "db", "uri"], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (status, ["1", "300"] if status else ["1"])


def test_a_rate_over_time_counts_the_steps_without_work():
    log = "".join(f"{at}, 100, 0, 0, 0\n" for at in (499, 1000, 2001, 501, 999, 2000))
    found = timeline.parse(f"{{}}\n{timeline.RATES} 500 ms\n{log}")
    assert found == Timeline(IOPS, [(0.5, 200), (1, 200), (1.5, 0), (2, 200)])
    assert (found.mean(0, 1), found.mean(0.75, 1.75), found.mean(3, 4)) == (200, 100, None)
    fine = timeline.parse(
        f"{timeline.RATES} 500 ms\n{log}{timeline.COMPLETIONS} 5 ms\n9\n15\n4\n9\n"
    )
    assert (fine.points, fine.marks, fine.tick) == (found.points, (0.004, 0.009, 0.015), 0.005)
    params = validate(CommandParams, {"run": "x", "progress": {"pattern": r"(\S+) s, (\S+) tps"}})
    result = AnyCommand().parse("progress: 1.0 s, 80.5 tps\nprogress: 2.0 s, 0.0 tps\n", params)
    assert result.timeline.points == [(1, 80.5), (2, 0)]


def test_only_the_caller_with_the_secret_reaches_the_destination_s_daemon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as daemon, socket.socket(socket.AF_UNIX) as virsh:
        daemon.bind("daemon")
        daemon.listen()
        daemon.settimeout(5)
        on_agent.offer("far", "127.0.0.1", "secret", "daemon")
        try:
            port = on_agent.answer("far")
            with pytest.raises(AgentError, match="can't reach"):
                on_agent.fetch("near", "127.0.0.1", port, "guess!", "wrong")
            assert not Path("wrong").exists()
            on_agent.fetch("near", "127.0.0.1", port, "secret", "local")
            assert abs(on_agent.answer("near")) < 0.05
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))
            virsh.connect("local")
            virsh.sendall(b"hello")
            served, _ = daemon.accept()
            assert served.recv(5) == b"hello"
        finally:
            on_agent.close("near")
            on_agent.close("far")
        with served:
            assert served.recv(1) == b""
