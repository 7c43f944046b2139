"""The attachments that give a guest the host's own NIC, or a virtual function of it."""

from dataclasses import replace

from vbench.api import (
    AttachContext,
    Attachment,
    Knob,
    Unavailable,
    Value,
    passed_device,
    vfio_settings,
)


def virtual_functions(context: AttachContext) -> Attachment:
    host, facts, uplink, wanted = context.host, context.facts, context.uplinks[0], len(context.nics)
    count = Knob.file(f"/sys/class/net/{uplink}/device/sriov_numvfs")
    if facts.nics and uplink in facts.nics:
        most = int(facts.nics[uplink].details.get("sriov_totalvfs", 0))
        if most < wanted:
            message = f"{uplink} on {host} has {most} virtual functions, and {wanted} are needed"
            raise Unavailable(message, "Turn SR-IOV on in the firmware, if the NIC has it.")
    if facts.probe(count, None).value not in (None, "0"):
        hint = "vbench makes its own, and leaves alone those that it did not make."
        raise Unavailable(f"{uplink} on {host} has virtual functions already", hint)
    nics = [
        replace(nic, attach="vf", uplink=uplink, function=function)
        for function, nic in enumerate(context.nics)
    ]
    # Or the host's own driver would take each function first.
    probing = Knob.file(f"/sys/class/net/{uplink}/device/sriov_drivers_autoprobe")
    driver = Knob.pci_driver(functions_of=uplink)
    settings = [
        Value(f"probing of {uplink}'s functions", host, probing, "0", auxiliary=True),
        Value(f"virtual functions of {uplink}", host, count, str(wanted), disrupts=[uplink]),
        Value(f"driver of {uplink}'s functions", host, driver, "vfio-pci"),
    ]
    return Attachment(nics, [*settings, *facts.modules(host, "vfio_pci")])


def whole_nics(context: AttachContext) -> Attachment:
    host, facts, uplinks, wanted = context.host, context.facts, context.uplinks, len(context.nics)
    if len(uplinks) < wanted:
        message = f"{wanted} guests need a NIC of {host} each, and the site has {len(uplinks)}"
        raise Unavailable(message, 'Name more, or use attach = "vf".')
    nics, addresses = [], list[str]()
    for own, uplink in zip(context.nics, uplinks, strict=False):
        if own.network in context.host_networks:
            raise Unavailable(f"{host} can't use {uplink} itself while a guest has it")
        nic = (facts.nics or {}).get(uplink)
        if facts.nics is not None and not (nic and nic.pci):
            raise Unavailable(f"{uplink} on {host} is not a PCI device")
        addresses.append(nic.pci if nic else f"0000:{len(addresses) + 1:02x}:00.0")
        device = passed_device(addresses[-1], facts)
        nics.append(replace(own, attach="pci", device=device, mac=nic.mac if nic else own.mac))
    return Attachment(nics, vfio_settings(host, addresses, facts))
