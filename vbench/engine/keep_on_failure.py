"""--keep-on-failure: leaves a failed trial running, and notes how to reach it."""

import contextlib
import json

from vbench.model.errors import VbenchError
from vbench.results import ownership
from vbench.results.directory import RunDirectory
from vbench.testbed.machines import Machines
from vbench.testbed.transport import calls

KEPT = "kept.json"


class Kept(VbenchError):
    """The run has stopped, with its hosts and guests as they were at the failure."""


def keep(machines: Machines, directory: RunDirectory, reason: str) -> Kept:
    site = machines.testbed.site
    guests = {}
    for name, guest in machines.guests.items():
        if not guest.route:  # `vbench shell` has no way into the user's own image
            guests[name] = {"host": guest.spec.host, "channel": guest.running.channel}
        with contextlib.suppress(VbenchError):
            if guest.agent:
                guest.agent.call(calls.settings.abandon)
    site_file = str(site.source.path.resolve()) if site.source else None
    record = {"format": 1, "site": site_file, "guests": guests}
    text = json.dumps(record, indent=1)
    directory.folder.write(KEPT, text.encode())
    ownership.remember(text)
    machines.testbed.abandon()
    restore = "vbench restore" + (
        f" --site {site_file}" if site_file and not machines.testbed.owner else ""
    )
    return Kept(
        f"{reason}. The hosts are NOT restored, and the guests are still running",
        f"Look with `vbench shell {directory.path}`, and finish with `{restore}`.",
    )
