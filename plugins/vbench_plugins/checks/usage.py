"""What is in use on a host, and so keeps a run from writing, tuning or rebooting."""

from collections.abc import Iterator

from vbench.api import Check, Finding, HostAccess, format_size


class Usage(Check):
    """Whether the site's block devices can be written, and the host be tuned and rebooted."""

    name = "usage"

    def examine(self, host: HostAccess) -> Iterator[Finding]:
        facts = host.facts
        for path, device in facts.devices.items():
            if isinstance(device, str):
                yield Finding("missing", "disk", device, "Check the path in the site.")
                continue
            text = f"{path}: {device.model} {device.serial}, {format_size(device.size)}"
            advice = device.hazard and f"It can only be read, because {device.hazard}."
            yield Finding("warn" if advice else "ok", "disk", text, advice)
        if facts.other_guests:
            advice = (
                "They block host-wide tuning and reboots, unless the site has"
                " `other_guests = true`."
            )
            yield Finding("warn", "other guests", ", ".join(facts.other_guests), advice)
        if facts.no_reboot:
            yield Finding("warn", "reboot", f"no host kernel arguments, because {facts.no_reboot}")
