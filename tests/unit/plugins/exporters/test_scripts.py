"""The exported scripts are run: on the tests' Proxmox node, and on files that stand for a host's."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.helpers import MINIMAL, plan, trial, write
from tests.unit.agent.test_calls import oldest_python
from tests.unit.plugins.hypervisors.test_proxmox import GRANTED, TUNED, TWO_NODES, node_facts
from vbench.api import Boot, ExportContext, Knob, Value
from vbench_plugins.exporters.proxmox import QmCommands, hook
from vbench_plugins.exporters.tuned import TunedProfile

PLAIN = """
[networks.lan]
[guests.vm]
vcpus = 2
disks.test = {}
nics.data.network = "lan"
[workloads.io]
use = "fio"
[variants.plain]
[variants.tuned]
"""


def exported(folder, text, facts=None):
    made = plan(text, site=GRANTED, facts=facts or node_facts())
    context = ExportContext(trial(made, "tuned"), trial(made, "plain"), made.facts, None)
    export = QmCommands().export(context)
    for name, content in export.files.items():
        write(folder, content, name).chmod(0o755)
    return export


def test_a_tuned_guest_s_commands_are_accepted(node, tmp_path):
    node.create(f"--scsi0 {node.volume},aio=io_uring,backup=0")
    export = exported(tmp_path, TUNED, TWO_NODES)
    node.run([tmp_path / "my_vm-0.sh", node.vmid])
    config = node.config()
    assert config["scsi0"] - {"size=1M"} == {node.volume, "backup=0", "aio=native", "iothread=1"}
    assert config["scsihw"] == {"virtio-scsi-single"} and config["keephugepages"] == {"1"}
    assert "cpu" not in config and "memory" not in config
    (snippet,) = config["hookscript"]
    assert snippet.endswith(f":snippets/vbench-{node.vmid}.sh")
    text = Path(node.run(f"pvesm path {snippet}").stdout.strip()).read_text()
    assert "'value': '-5'" in text and "'value': '1,2,4,5'" in text and "'^vhost-'" in text
    assert "hugepages-1048576kB/nr_hugepages" in export.files["hv-values.py"]
    assert export.omitted == []


def test_an_iothread_leaves_the_user_s_cache_and_aio_alone(node, tmp_path):
    node.create(f"--scsi3 {node.volume},cache=writeback,aio=threads")
    exported(tmp_path, PLAIN + 'set."guests.vm.disks.test.iothreads" = 1\n')
    script = [tmp_path / "vm-0.sh", node.vmid]
    assert "has no scsi0" in node.run(script, check=False).stderr
    node.run(script, DISK_TEST="scsi3")
    assert node.config()["scsi3"] >= {"cache=writeback", "aio=threads", "iothread=1"}


@pytest.mark.parametrize(
    ("tuning", "cause"),
    [
        ('tune.iothread.aio = "native"', "aio=native needs cache=none"),
        ("tune.pin = {}", "has a hook"),
    ],
)
def test_a_vm_that_would_be_harmed_is_left_as_it_is(node, tmp_path, tuning, cause):
    (node.path / "snippets").mkdir(exist_ok=True)
    write(node.path / "snippets", "#!/bin/sh\n", "mine.sh").chmod(0o755)
    node.create(f"--scsi0 {node.volume},cache=writeback --hookscript {node.name}:snippets/mine.sh")
    before = node.config()
    exported(tmp_path, PLAIN + tuning)
    done = node.run([tmp_path / "vm-0.sh", node.vmid], check=False)
    assert done.returncode and cause in done.stderr and node.config() == before


def test_a_nic_a_cpu_and_raw_options_keep_what_the_vm_has(node, tmp_path):
    node.create(f"--scsi0 {node.volume} --net0 virtio=52:54:00:00:00:01,firewall=1 --cpu EPYC")
    changes = """
set."guests.vm.nics.data.model" = "e1000e"
set."guests.vm.disks.test.discard" = true
tune.cpu.features = { pcid = true, aes = false }
tune.memory.shared = false
tune.qm-options.options = { scsi0 = "ssd=1", tablet = false, args = "-no-hpet" }
"""
    exported(tmp_path, PLAIN + changes, node_facts("9.1.0"))
    assert "has no allow-ksm" in node.run([tmp_path / "vm-0.sh", node.vmid]).stderr
    config = node.config()
    assert config["net0"] == {"e1000e=52:54:00:00:00:01", "firewall=1"}
    assert config["cpu"] == {"EPYC", "flags=+pcid;-aes"} and config["tablet"] == {"0"}
    assert config["scsi0"] >= {"discard=on", "ssd=1"} and "-no-hpet" in str(config["args"])


def test_a_move_to_another_bus_or_format_is_named(tmp_path):
    change = 'set."guests.vm.disks.test" = { bus = "virtio", format = "qcow2" }'
    first, second = exported(tmp_path, PLAIN + change).omitted
    assert "on the bus virtio" in first and "qm disk move" in second


def with_settings(*settings, profile=""):
    made = plan(MINIMAL)
    facts = {"hv": replace(made.facts["hv"], environment={"tuned profile": profile})}
    return ExportContext(made.trials[0].with_settings(*settings), made.trials[0], facts, None)


IRQS = (
    Value("irqbalance", "hv", Knob.daemon("irqbalance"), "paused"),
    Value("IRQ affinity", "hv", Knob.irq_affinity(["bond0"]), "2,3"),
)


def test_a_profile_includes_the_one_that_it_was_measured_under_and_places_irqs():
    export = TunedProfile().export(with_settings(*IRQS, profile="virtual-host sap"))
    profile = export.files["vbench-default-hv/tuned.conf"]
    assert "include=virtual-host,sap\n" in profile and "service.irqbalance=stop" in profile
    assert "'nics': ['bond0']" in export.files["vbench-default-hv/script.py"]
    assert export.omitted == []
    assert "include" not in str(TunedProfile().export(with_settings(*IRQS)).files.values())


def test_a_value_whose_twin_tuned_would_leave_at_zero_is_set_by_the_script():
    values = (
        Value(name, "hv", Knob.file(f"/proc/sys/vm/{name}"), "8192")
        for name in ("dirty_bytes", "min_free_kbytes")
    )
    files = TunedProfile().export(with_settings(*values)).files
    profile = files["vbench-default-hv/tuned.conf"]
    assert "vm.min_free_kbytes=8192" in profile and "dirty_bytes" not in profile
    assert "'name': 'dirty_bytes'" in files["vbench-default-hv/script.py"]


@pytest.mark.parametrize("is_oldest", [False, True])
def test_the_host_s_script_needs_nothing_but_python(tmp_path, is_oldest):
    """tests/fleet runs it on whole hosts."""
    python = oldest_python() if is_oldest else sys.executable
    if not python:
        pytest.skip("Python 3.6 is not installed")
    knob = write(tmp_path, "always [madvise] never", "knob")
    value = Value("it's ''' \"µ\"", "hv", Knob.file(str(knob)), "never")
    script = write(tmp_path, ExportContext.host_script([value], f"{tmp_path}/run/j"), "values.py")

    def after(*words):
        status = subprocess.run([python, "-IS", script, *words], cwd="/").returncode
        return status, knob.read_text().strip()

    assert after() == after("strat") == (2, "always [madvise] never")
    assert after("stop") == (0, "always [madvise] never")
    assert after("start") == after("start") == after("verify") == (0, "never")
    assert after("stop", "full_rollback") == (0, "madvise")
    assert after("verify") == (1, "madvise")


@pytest.mark.parametrize("cpu", [0, 9999])
def test_the_hook_sets_a_process_s_threads_even_if_a_pin_is_refused(tmp_path, cpu):
    (tmp_path / "bin").mkdir()
    write(tmp_path / "bin", "#!/bin/sh\n", "perl").chmod(0o755)
    guest = replace(next(iter(plan(MINIMAL).trials[0].guests.values())), pins={"all": (cpu,)})
    wanted = {"nice": "15", "io_priority": "idle:0"}
    settings = [Value(k, guest.name, Knob.threads("all", k), v) for k, v in wanted.items()]
    text = hook.script(guest, settings).replace("/var/run/qemu-server", str(tmp_path))
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as vm:
        write(tmp_path, str(vm.pid), "100.pid")
        done = subprocess.run(["sh", write(tmp_path, text, "hook"), "100", "post-start"], env=env)
        assert os.getpriority(os.PRIO_PROCESS, vm.pid) == 15
        assert subprocess.check_output(["ionice", "-p", str(vm.pid)]) == b"idle\n"
        assert cpu or os.sched_getaffinity(vm.pid) == {0}
    assert done.returncode == (1 if cpu else 0)


ZFS = "root=ZFS=rpool/ROOT/pve-1 nosmt boot=zfs"
SYSTEMCTL = """#!/bin/sh
case $1 in enable) {0} start ;; disable) {0} stop ;; esac
exit 0
"""


@pytest.fixture
def on_node(tmp_path):
    """Exports some settings, and runs the node's script with this folder as its root."""
    for folder in ("etc/kernel", "etc/systemd/system", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    for program in ("update-grub", "proxmox-boot-tool"):
        write(tmp_path / "bin", f'#!/bin/sh\necho {program} "$@"\n', program).chmod(0o755)
    systemctl = SYSTEMCTL.format(f"{tmp_path}/usr/local/sbin/vbench-host")
    write(tmp_path / "bin", systemctl, "systemctl").chmod(0o755)

    def run(settings, *words):
        for name, text in QmCommands().export(with_settings(*settings)).files.items():
            for top in ("/etc/", "/usr/local/", "/run/vbench-host/"):
                text = text.replace(top, f"{tmp_path}{top}")
            write(tmp_path, text, name)
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        argv = ["sh", tmp_path / "hv-node.sh", *words]
        return subprocess.run(argv, env=env, text=True, capture_output=True)

    return run


@pytest.mark.parametrize("has_zfs", [True, False])
def test_a_node_gets_its_own_boot_loader_s_arguments(on_node, tmp_path, has_zfs):
    if has_zfs:
        write(tmp_path, ZFS + "\n", "etc/kernel/cmdline")
        write(tmp_path, "ABCD-1234\n", "etc/kernel/proxmox-boot-uuids")
    arguments = (Boot("m", "hv", "mitigations=off"), Boot("odd", "hv", "a=$(id)"))
    assert QmCommands().export(with_settings(*arguments)).omitted == ["hv: odd"]
    on_node([Boot("i", "hv", "isolcpus=2-3"), Boot("s", "hv", "nosmt")])
    for _ in range(2):
        said = on_node(arguments).stdout
    assert ("proxmox-boot-tool refresh" in said, "update-grub" in said) == (has_zfs, not has_zfs)
    grub = f"GRUB_CMDLINE_LINUX=quiet; . {tmp_path}/etc/default/grub.d/vbench.cfg"
    words = subprocess.check_output(["sh", "-c", f"{grub}; echo $GRUB_CMDLINE_LINUX"], text=True)
    assert words == "quiet mitigations=off\n"
    cmdline = tmp_path / "etc/kernel/cmdline"
    if has_zfs:
        assert cmdline.read_text() == f"{ZFS} mitigations=off\n"
        cmdline.write_text(f"{ZFS} mitigations=off quiet\n")
    assert on_node(arguments, "undo").returncode == 0
    assert not list(tmp_path.glob("etc/**/*vbench*"))
    assert not has_zfs or cmdline.read_text() == f"{ZFS} quiet\n"


def test_a_node_s_service_is_replaced_and_removed_without_losing_the_original(on_node, tmp_path):
    knob = write(tmp_path, "original\n", "knob")
    absent = Value("a lost knob", "hv", Knob.file(f"{tmp_path}/none"), "1")
    first, second = (Value("it", "hv", Knob.file(str(knob)), text) for text in ("one", "two"))
    done = on_node([absent, first, Value("d", "hv", Knob.daemon("no-such-daemon"), "paused")])
    assert (done.returncode, knob.read_text()) == (1, "one\n") and "a lost knob" in done.stderr
    unit = (tmp_path / "etc/systemd/system/vbench-host.service").read_text()
    assert "After=network-online.target no-such-daemon.service\n" in unit
    assert (on_node([second]).returncode, knob.read_text()) == (0, "two\n")

    knob.unlink()
    knob.mkdir()
    assert on_node([second], "undo").returncode == 1
    knob.rmdir()
    knob.write_text("two\n")
    assert (on_node([second], "undo").returncode, knob.read_text()) == (0, "original\n")
    assert not [path for path in tmp_path.glob("**/vbench-host*") if path.is_file()]
