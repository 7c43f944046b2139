"""A site's disk: a device, a directory, or the table of a storage plugin."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict

from vbench.model.errors import InputError, choose_from, under
from vbench.model.params import Name, Params, validate
from vbench.model.plugins.storage import Storage
from vbench.registry import Registry


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path!r} is relative; give the whole path on the host")
    return path


HostPath = Annotated[str, AfterValidator(_absolute)]


class SiteDisk(Params):
    """One of `path`, `dir`, and the table of a storage plugin such as `nvme_tcp`."""

    model_config = ConfigDict(extra="allow")

    path: HostPath | None = None
    """A block device, best by its name in /dev/disk/by-id."""
    dir: HostPath | None = None
    """A directory for scratch files."""
    nic: Name | None = None
    """The NIC that its I/O crosses, if it is a LUN or a share on the network. Claims ask this."""
    serial: str | None = None
    """If given, a device with another serial number is refused."""
    destroy_data: bool = False
    """Allows a device to be filled and written, unless it is in use or holds a signature."""
    allow_ram: bool = False
    """Measures it even if it is read from the host's RAM, or has blocks that were never written.
    The results then say so."""

    @property
    def storage_key(self) -> str | None:
        """The key of the storage plugin's table, if it has one."""
        return next(iter(self.model_extra or ()), None)

    @property
    def server(self) -> str | None:
        """The role that serves it. This takes no plugin, since `vbench restore` needs it."""
        table = (self.model_extra or {}).get(self.storage_key or "")
        role = table.get("host") if isinstance(table, dict) else None
        return role if isinstance(role, str) else None

    def check(self, registry: Registry) -> None:
        known = [name.replace("-", "_") for name in registry.all(Storage)]
        keys = list(self.model_extra or ())
        for key in keys:
            if key.replace("-", "_") not in known:
                hint = choose_from(key, [*SiteDisk.model_fields, *known])
                raise InputError("unknown key", hint, (key,))
        given = [choice for choice in (self.path, self.dir, *keys) if choice]
        if len(given) != 1:
            choices = ", ".join(f"`{key}`" for key in ("path", "dir", *known))
            raise InputError("the disk is unclear", f"Give one of {choices}.")

    def storage(self, registry: Registry) -> tuple[Storage[Any], Any] | None:
        """Its plugin and that plugin's parameters. None for a `path` or a `dir`."""
        key = self.storage_key
        if key is None:
            return None
        with under(key):
            plugin: Storage[Any] = registry.get(Storage, key.replace("_", "-"))
            return plugin, validate(plugin.params, (self.model_extra or {})[key])
