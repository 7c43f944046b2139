"""What kind of CPU a host has, and how its files give an emulator away."""

import re

import pytest

from vbench.testbed.facts.survey import CLOCKS, CPU_NAME, SYSINFO, is_under_emulator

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
