"""What kind of CPU a host has, and what its files say of an emulator and of SELinux."""

import re

import pytest

from vbench.testbed.facts.survey import (
    CLOCKS,
    CPU_NAME,
    KERNEL_LABEL,
    SELINUX,
    SYSINFO,
    is_under_emulator,
    selinux_mode,
)

VENDOR, MODEL = "/sys/class/dmi/id/sys_vendor", "/sys/class/dmi/id/product_name"
ARM_VM = {VENDOR: "QEMU\n", MODEL: "QEMU Virtual Machine\n", CLOCKS: "arch_sys_counter \n"}


@pytest.mark.parametrize(
    ("architecture", "files", "is_emulated"),
    [
        ("x86_64", {VENDOR: "QEMU\n", CLOCKS: "tsc hpet \n"}, True),
        ("x86_64", {VENDOR: "QEMU\n", CLOCKS: "kvm-clock tsc \n"}, False),
        ("aarch64", ARM_VM | {"/proc/cpuinfo": "CPU implementer\t: 0x41\n"}, True),
        ("aarch64", ARM_VM | {"/proc/cpuinfo": "CPU implementer\t: 0x61\n"}, False),
        ("aarch64", ARM_VM | {MODEL: "KVM Virtual Machine\n"}, False),
        ("s390x", {SYSINFO: "Manufacturer:         QEMU            \n"}, True),
        ("s390x", {SYSINFO: "Manufacturer:         IBM             \n"}, False),
    ],
)
def test_an_emulated_cpu_is_told_from_a_real_one(architecture, files, is_emulated):
    assert is_under_emulator(architecture, files) == is_emulated


@pytest.mark.parametrize(
    ("listing", "name"),
    [
        ("Vendor ID:   ARM\n  Model name:  Neoverse-N1\n", "Neoverse-N1"),
        ("Vendor ID:     IBM/S390\nModel name:    -\nMachine type:  8561\n", "8561"),
    ],
)
def test_lscpu_names_the_cpu(listing, name):
    assert re.search(CPU_NAME.spec["pattern"], listing, re.MULTILINE)[1] == name


@pytest.mark.parametrize(
    ("files", "mode"),
    [
        ({SELINUX: "1", KERNEL_LABEL: "system_u:system_r:kernel_t:s0\0"}, "enforcing"),
        ({SELINUX: "0", KERNEL_LABEL: "system_u:system_r:kernel_t:s0\0"}, "permissive"),
        ({SELINUX: "0", KERNEL_LABEL: "kernel\0"}, ""),
        ({}, ""),
    ],
)
def test_selinux_is_on_only_with_a_policy(files, mode):
    assert selinux_mode(files) == mode
