"""How an emulated guest boots sooner. None of this is done for a guest under KVM."""

from vbench.api import GuestFiles, GuestSpec

# Certificates and debugging aids, which such a guest doesn't use.
UNUSED_INITCALLS = (
    "load_system_certificate_list",
    "ftrace_check_for_weak_functions",
    "slab_sysfs_init",
)
FOR_ANY_MACHINE = (
    f"initcall_blacklist={','.join(UNUSED_INITCALLS)}",
    "init_on_alloc=0",
    # On a busy host that check can also fail, and the kernel then panics.
    "no_timer_check",
    "rcupdate.rcu_expedited=1",
    # With one CPU, the kernel would rewrite each of its thousands of locked instructions.
    "noreplace-smp",
    # A program then returns to addresses whose code the emulator has translated already.
    "norandmaps",
)
# ACPI's table of interrupts is a program, which the kernel interprets anew for each PCI device.
FOR_THE_PLAIN_MACHINE = ("acpi=noirq",)
# With many more, SeaBIOS leaves out the older table of interrupts that the kernel then needs.
MOST_VCPUS = 8
# ACPI's list of devices, and the drivers that would complain without it.
ACPI_INITCALLS = (
    "acpi_init",
    "acpi_hed_driver_init",
    "acpi_processor_driver_init",
    "acpi_thermal_init",
    "crb_acpi_driver_init",
    "hpet_init",
    "pnpacpi_init",
)
FOR_ONE_VCPU = (
    f"initcall_blacklist={','.join(ACPI_INITCALLS)}",
    "pci=noacpi",
    # Calibrating the CPU's own timer takes a tenth of a second, and one CPU can use the HPET.
    "nolapic_timer",
)


def boot(guest: GuestSpec, files: GuestFiles, machine: str) -> tuple[str, tuple[str, ...]]:
    """The kernel's file, and arguments for it. Only an emulated guest has an unpacked one."""
    if not files.unpacked_kernel:
        return files.kernel, ()
    # A scenario's own XML could make another machine of it.
    is_plain = machine == "pc" and guest.firmware != "uefi" and not guest.native
    if not is_plain or guest.vcpus > MOST_VCPUS:
        return files.kernel, FOR_ANY_MACHINE
    arguments = (*FOR_ANY_MACHINE, *FOR_THE_PLAIN_MACHINE)
    if guest.vcpus == 1:
        return files.unpacked_kernel, (*arguments, *FOR_ONE_VCPU)
    return files.unpacked_kernel, arguments
