"""The PCI devices of a host that its guests get, and the firmware that those need."""

from dataclasses import replace

from vbench.model.errors import Unavailable
from vbench.model.passthrough import passed_device, vfio_settings
from vbench.model.settings.kinds import Caveat
from vbench.model.settings.knob import Knob
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.tunings import check_on_hosts

# By a NIC's driver: Debian's package of the firmware that it loads. Without that, ice keeps to a
# "Safe Mode" with one queue and no offloads, and the others don't start.
PACKAGES = {
    "ice": "firmware-intel-misc",
    "bnx2": "firmware-bnx2",
    "bnx2x": "firmware-bnx2x",
    "qede": "firmware-qlogic",
}
FAILED_LOADS = (
    "busybox dmesg | sed -n 's/.*Direct firmware load for \\(.*\\) failed.*/\\1/p' | sort -u"
)
WARNING = "A guest's driver found no firmware {}, and may work poorly. Add it to the image."


def supply_firmware(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    for guest in trial.guests.values():
        devices = [*guest.devices.values(), *(n.device for n in guest.nics.values() if n.device)]
        if not devices or guest.login:
            continue
        addresses = {device.address for device in devices}
        nics = (resolution.facts[guest.host].nics or {}).values()
        drivers = {nic.details.get("driver", "") for nic in nics if nic.pci in addresses}
        resolution.images.need(guest.image, [PACKAGES[name] for name in drivers & PACKAGES.keys()])
        knob = Knob.command(["sh", "-c", f'echo $({FAILED_LOADS}) | sed "s/^$/none/"'])
        trial = trial.with_settings(Caveat("missing firmware", guest.name, knob, "^none$", WARNING))
    return trial


def attach_devices(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    file = resolution.cell.file
    for host in trial.hosts:
        facts, given, addresses = resolution.facts[host], trial, list[str]()
        free = {name: list(own) for name, own in resolution.site.host(host).devices.items()}
        wanted = [
            (guest, name, table)
            for guest in trial.guests.values()
            for name, table in file.guests[guest.group].devices.items()
            if guest.host == host and table.enabled
        ]
        try:
            for guest, name, table in wanted:
                source = table.source or name
                if not free.get(source):
                    hint = f'In a site file, give {host} devices.{source} = ["PCI ADDRESS", ...].'
                    raise Unavailable(
                        f"the site has no `{source}` on {host} for {guest.name}", hint
                    )
                addresses.append(free[source].pop(0))
                own = given.guests[guest.name]
                devices = {
                    **own.devices,
                    name: passed_device(addresses[-1], facts, table.uid, table.fid),
                }
                given = given.with_guests(replace(own, devices=devices))
            if wanted:
                settings = vfio_settings(host, addresses, facts)
                check_on_hosts("passing devices through", settings, trial, resolution)
                trial = given.with_settings(*settings)
        except Unavailable as error:
            resolution.go_without(name, error, ("guests", guest.group, "devices", name))
    return trial
