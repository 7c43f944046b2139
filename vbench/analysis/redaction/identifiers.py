"""What names a machine: addresses, host names and serial numbers."""

import re
from collections.abc import Iterator

from vbench.model.results.run import RunInfo

DOMAINS = "com|org|net|edu|gov|io|info|cloud|local|localdomain|lan|internal|corp|home|example"
IDENTIFIER = re.compile(
    "|".join(
        (
            r"\b[a-z][a-z0-9+]{0,20}://[^\s()<>]+",  # a URL
            r"(?<![\w.+-])[\w.+-]+@[\w.:-]*\w",  # a login or a mail address
            r"/dev/disk/by-\S+",
            r"\b(?:nqn|iqn)\.\d{4}-\d\d\.\S+",
            r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",  # a UUID
            r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5,}",  # a MAC address
            r"(?<!\d)\d{1,3}(?P<mark>[.-])\d{1,3}(?:(?P=mark)\d{1,3}){2}(?!\d)",  # IPv4
            r"(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}",  # IPv6, in full and then shortened
            r"(?:[0-9a-f]{1,4}:){1,7}:[0-9a-f:]*(?![g-z])",
            # A host's full name. Two letters count after three parts, since "load.sh" is a file.
            rf"(?<![\w.-])(?:[a-z0-9-]+\.)+(?:{DOMAINS})(?![\w-]|\.\w)",
            r"(?<![\w.-])(?:[a-z0-9-]+\.){2,}(?!bs|rw|on)[a-z]{2}(?![\w-]|\.\w)",
        )
    ),
    re.IGNORECASE,
)
# What a disk's description has before its size: its model, and then its serial number.
DISK = re.compile(r"\((?:(.*) )?(\S+), [\d.]+ \w*B\)")


def recorded_names(info: RunInfo) -> Iterator[str]:
    """The names of the run's hosts, and the serial numbers of their disks."""
    hosts = [host.get("hostname", "") for host in info.hosts.values()]
    for destination in info.request.get("machines", ()):
        hosts.append(re.sub(r"^ssh://|.*@|:\d+$", "", destination))
    for name in filter(None, hosts):
        yield name
        if not IDENTIFIER.fullmatch(name) or name[-1].isalpha():  # an address has no short form
            yield name.partition(".")[0]
    for key, text in _disks(info):
        if key.endswith(" wwid"):
            yield text
        yield from (serial for _, serial in DISK.findall(text))


def disk_models(info: RunInfo) -> list[str]:
    return [model for _, text in _disks(info) for model, _ in DISK.findall(text)]


def _disks(info: RunInfo) -> list[tuple[str, str]]:
    pairs = (pair for host in info.hosts.values() for pair in host.items())
    return [(key, text) for key, text in pairs if key.startswith("disk ")]
