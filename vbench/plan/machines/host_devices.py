"""The PCI devices of a host that its guests get."""

from dataclasses import replace

from vbench.model.errors import Unavailable
from vbench.model.passthrough import passed_device, vfio_settings
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.tunings import check_on_hosts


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
