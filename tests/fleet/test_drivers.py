"""What tunings must know of real drivers and firmware."""

import json
import os

import pytest

from tests.fleet.inside.adapters import delay_in_force
from tests.fleet.running import SMALL, obstacles
from tests.helpers import trial
from vbench.api import InputError, Knob, Tuning, Value, format_cpu_list, kernel_module

AT_ONCE = 'coalesce = { nic = "data", adaptive_rx = false, rx_usecs = 1 }'


def delays(host):
    ports = host.facts.ports([host.hardware.data])
    return {delay_in_force(json.loads(host.read(f"/fleet/nics/{port}"))) for port in ports}


def test_the_delay_on_record_is_the_one_in_force(host):
    usecs = {"xeon": 0, "epyc": 1, "laptop": 0, "altra": 2, "locked": 2}[host.hardware.name]
    assert delays(host) == {"adaptive"}
    planned = host.trial(AT_ONCE)
    with host.tuned_for(planned) as proofs:
        assert delays(host) == {usecs}
        assert proofs[-1].observed == str(usecs) and proofs[-1].ok
    assert any(f"is {usecs} in place of 1" in note for note in planned.notes) == (usecs != 1)


def test_a_delay_alone_switches_adaptive_coalescing_off(host):
    with host.tuned_for(host.trial('coalesce = { nic = "data", rx_usecs = 40 }')):
        assert delays(host) == {40}


def test_a_driver_with_no_switch_for_adaptive_coalescing(locked):
    with pytest.raises(InputError, match="stays adaptive until it has a fixed delay"):
        locked.trial('coalesce = { nic = "data", adaptive_rx = false }')
    (setting,) = locked.trial('coalesce = { nic = "data", adaptive_rx = true }').settings
    assert (setting.name, setting.value) == ("rx-usecs of ens3f0", "1")


def test_i40e_takes_every_rung_that_arm_has(altra):
    made = altra.preflighted("proxmox-qd1", scale="standard")
    skipped = {variant.name: variant.skipped for variant in made.variants if variant.skipped}
    assert skipped == {"haltpoll": "only x86 guests have the haltpoll driver, and vm-0 is aarch64"}


def test_a_setting_that_the_host_has_anyway_is_called_out(locked):
    text = (
        SMALL + '[variants.a]\n[variants.b]\ntune.governor = { cpus = "1" }\ntune.ksm.merge = true'
    )
    first, second = locked.plan(text).variants
    assert set(second.notes) - set(first.notes) == {
        "governor of CPU 1 is performance on hv even without this tuning."
    }


def test_a_value_that_a_tuned_profile_changes_is_not_had_anyway(xeon):
    text = SMALL + (
        'run.unavailable = "skip"\ntune.tuned.profile = "virtual-host"\n[variants.a]\n[variants.b]\n'
        'tune.sysctl = { on = "hv", values."vm.dirty_ratio" = 20 }'
    )
    first, second = xeon.plan(text).variants
    assert not second.skipped and second.notes == first.notes


def test_a_setting_that_a_later_one_undoes_is_refused(epyc):
    path = "/sys/devices/system/cpu/cpu1/cpufreq/energy_performance_preference"
    lines = f'sysfs = {{ on = "hv", values."{path}" = "power" }}\ngovernor = {{ cpus = "1" }}'
    with pytest.raises(InputError, match="reads performance after being set to power"):
        epyc.trial(lines)


def test_more_irqs_than_a_cpu_has_vectors(xeon):
    with pytest.raises(InputError, match="has 257 IRQs, and CPU 1 has interrupt vectors for 199"):
        xeon.plan(SMALL + 'tune.irq = { nic = "data", cpus = "1" }').refuse_obstacles()
    one = 'irq = { nic = "data", cpus = "rt.irq" }'
    planned = xeon.trial(one)
    assert planned.settings[-1].value == "1,129" and "SMT siblings" in planned.notes[0]
    both = f'{SMALL}[tune]\n{one}\nsecond = {{ use = "irq", nic = "ens1f1", cpus = "rt.irq" }}'
    with pytest.raises(InputError, match=r"ens1f1 on hv has 257 IRQs, .* vectors for 142"):
        xeon.plan(both).refuse_obstacles()


def big_guest(gib, tunings=""):
    return SMALL.replace("2GiB", f"{gib}GiB") + "[tune]\n" + tunings


def test_guests_may_have_the_huge_pages_that_were_reserved_at_boot(epyc):
    pages = 'hugepages = { on = "vm", size = "1GiB" }'
    assert epyc.facts.memory == 80 << 30
    made = epyc.plan(big_guest(200, pages))
    assert not made.obstacles and not [s for s in made.trials[0].settings if s.on == "hv"]
    assert not epyc.plan(big_guest(370, pages)).obstacles
    with pytest.raises(InputError, match=r"need 90\.\d+ GiB .* besides the 300 GiB of huge pages"):
        epyc.plan(big_guest(390, pages)).refuse_obstacles()
    with pytest.raises(InputError, match="another 301 GiB is reserved as huge pages"):
        epyc.plan(big_guest(200)).refuse_obstacles()


def test_a_pool_that_grows_leaves_less_for_other_guests(laptop):
    assert not laptop.plan(big_guest(8)).obstacles
    with pytest.raises(InputError, match=r"need 16\.\d+ GiB of memory, and 13 GiB"):
        laptop.plan(big_guest(8, 'hugepage-pool.each_node = "8GiB"')).refuse_obstacles()


def test_a_refusal_names_the_pool_only_where_the_guests_leave_some_of_it_unused(laptop):
    pages = 'hugepages = { on = "vm" }\n'
    with pytest.raises(InputError, match="a smaller huge page pool would save 12 GiB"):
        laptop.plan(big_guest(4, pages + 'hugepage-pool.each_node = "16GiB"')).refuse_obstacles()
    with pytest.raises(InputError, match=r"13 GiB is available$"):
        laptop.plan(big_guest(14, pages)).refuse_obstacles()


def test_lockdown_is_named_and_its_hint_works(locked):
    sets = ["run.unavailable=error"]
    errors = {
        o.error.message: o.error.hint for o in locked.plan("suse-epyc", "standard", sets).obstacles
    }
    (hint,) = {hint for message, hint in errors.items() if "lockdown (integrity)" in message}
    made = locked.plan("suse-epyc", "standard", [*sets, hint.split("--set ")[1].rstrip(".")])
    assert not obstacles(made) and trial(made, "tuned")
    assert any("lockdown" in lack for lack in made.variants[0].lacks)
    with pytest.raises(InputError, match="lockdown"):
        locked.trial('sysfs = { on = "hv", values."/sys/kernel/debug/sched/base_slice_ns" = 1 }')


@pytest.mark.parametrize("profile", ["network-latency", "realtime", "virtual-host realtime"])
def test_a_tuned_profile_may_not_edit_the_boot_loader(xeon, profile):
    with pytest.raises(InputError, match=r"would edit the boot loader .*/network-latency/tuned"):
        xeon.trial(f'tuned.profile = "{profile}"')


def test_a_tuned_profile_that_turns_its_boot_loader_section_off(xeon):
    own = xeon.root / "etc/tuned/profiles/realtime/tuned.conf"
    own.parent.mkdir(parents=True)
    own.write_text("[main]\ninclude=realtime\n[bootloader]\nenabled=false\n")
    with xeon.tuned_for(xeon.trial('tuned.profile = "realtime"')):
        assert xeon.read("/proc/sys/kernel/numa_balancing") == "0"
        assert "/boot/grub/grub.cfg" not in xeon.changes()
    own.unlink()


def test_an_active_profile_s_kernel_arguments_are_proved(locked):
    line = 'tuned.profile = "network-latency"'
    with locked.tuned_for(locked.trial(line)) as proofs:
        assert [proof.name for proof in proofs if proof.ok] == [
            "kernel argument skew_tick=1",
            "kernel argument tsc=reliable",
            "tuned's active profile",
        ]
        assert locked.changes() == []
    cmdline = locked.root / "proc/cmdline"
    booted = cmdline.read_text()
    cmdline.write_text(booted.replace(" tsc=reliable", ""))
    locked.host.survey()
    with pytest.raises(InputError, match="needs tsc=reliable, and hv was booted without it"):
        locked.trial(line)
    cmdline.write_text(booted)


def module_parameter(module, parameter, value):
    class Parameter(Tuning):
        """Loads a module, and then sets its parameter."""

        name = "parameter"

        def apply(self, trial, params, context):
            knob = Knob.file(f"/sys/module/{module}/parameters/{parameter}")
            return trial.with_settings(
                kernel_module("hv", module), Value(parameter, "hv", knob, value)
            )

    return [Parameter()]


def test_a_module_is_loaded_and_then_its_parameter_is_set(laptop):
    planned = laptop.trial(
        "parameter = {}", plugins=module_parameter("nf_conntrack", "hashsize", "1024")
    )
    assert not os.path.exists(laptop.root / "sys/module/nf_conntrack")
    with laptop.tuned_for(planned) as proofs:
        assert [proof.observed for proof in proofs] == ["present", "1024"]
    lines = 'smc.on = "hv"\nsysctl = { on = "hv", values."net.smc.wmem" = 32768 }'
    with laptop.tuned_for(laptop.trial(lines)):
        assert laptop.read("/proc/sys/net/smc/wmem") == "32768"


@pytest.mark.parametrize(
    ("module", "parameter", "value", "cause"),
    [
        (
            "nf_conntrack",
            "hashsiez",
            "1",
            "there is no /sys/module/nf_conntrack/parameters/hashsiez",
        ),
        ("nf_conntrack", "hashsize", "many", "refuses many"),
        ("nope", "size", "1", "Module nope not found"),
    ],
)
def test_a_parameter_that_loading_does_not_bring_is_refused(
    laptop, module, parameter, value, cause
):
    with pytest.raises(InputError, match=cause):
        laptop.trial("parameter = {}", plugins=module_parameter(module, parameter, value))


def test_a_cpu_set_in_a_kernel_argument_becomes_numbers(xeon):
    words = "isolcpus=managed_irq,domain,rt.vcpu nohz-full=rt.vcpu,9 irqaffinity=0-N:1/2 rcu_nocbs"
    made = xeon.plan(f'{SMALL}tune.kernel-args = {{ on = "hv", args = "{words}" }}')
    cpus = format_cpu_list(made.cpu_sets["hv"]["rt.vcpu"])
    assert cpus == "2-3,130-131"
    assert " ".join(made.trials[0].boot_arguments("hv")) == words.replace("rt.vcpu", cpus)


@pytest.mark.parametrize(
    ("on", "word", "cause"),
    [
        ("hv", "isolcpus=rt.vpcu", "no CPU set `rt.vpcu`"),
        ("vm", "nohz_full=rt.vcpu", "no CPU of vm"),
    ],
)
def test_a_name_that_is_no_cpu_of_the_machine_is_refused(laptop, on, word, cause):
    with pytest.raises(InputError, match=cause):
        laptop.trial(f'kernel-args = {{ on = "{on}", args = "{word}" }}')
