"""A loop device with direct I/O, for a hypervisor that would read a file through the page cache."""

from vbench.api import DiskFile, Exists, HostAccess, Op, Resource

# The kernel may fall back to buffered I/O without a word, so the device is asked.
ATTACH = """device=$(losetup --find --show --direct-io=on "$1")
ln -s "$device" "$2"
if [ "$(cat "/sys/block/${device##*/}/loop/dio")" != 1 ]; then
    echo "its filesystem has no direct I/O in blocks of 512 bytes, so RAM would be measured" >&2
    exit 1
fi
"""
DEVICES = 'devices=$(losetup --noheadings --output NAME --associated "$1")\n'
IS_ATTACHED = DEVICES + '[ -n "$devices" ]'
DETACH = DEVICES + "losetup --detach $devices"


def as_device(host: HostAccess, file: DiskFile, link: str) -> DiskFile:
    """A device for one of the run's own files, until the trial ends. `link` will lead to it."""
    if file.is_device:
        return file

    def shell(script: str) -> list[str]:
        return ["sh", "-ec", script, "sh", file.path, link]

    host.create(
        Resource(
            f"a loop device for {file.path}",
            host.name,
            Exists.succeeds(*shell(IS_ATTACHED)),
            [Op.run(*shell(ATTACH))],
            [Op.run(*shell(DETACH))],
        )
    )
    return DiskFile(link, is_device=True, read_only=file.read_only)
