"""A site's table for a group of guests that are running already."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from vbench.model.params import Name, Params, Strings
from vbench.scenario.site_disk import HostPath


def _destinations(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        if text.split() != [text] or text.startswith("-"):
            raise ValueError(f'{text!r} is no destination for ssh; write it like "root@vm1"')
        if texts.count(text) > 1:
            raise ValueError(f"{text} is listed twice; each member is a machine of its own")
    return texts


class ScratchDisk(Params):
    dir: HostPath
    """The directory in each guest that holds the test file."""
    allow_ram: bool = False
    """Measures it even if it is read from the guest's RAM. The results then say so."""


class SiteGuests(Params):
    ssh: Annotated[Strings, Field(min_length=1), AfterValidator(_destinations)]
    """A destination for ssh for each member, such as "root@vm1"."""
    sudo: bool = False
    """Runs the agent through `sudo -n`, for an ssh user other than root."""
    tune: bool = False
    """Allows settings in the guests, and the scenario's own programs."""
    other_guests: bool = False
    """Allows those settings even while containers or nested guests are running there."""
    allow_busy: bool = False
    """Keeps windows in which other work competed for the guests' CPUs. The results then say so."""
    scratch: HostPath | None = None
    """The directory in each guest for vbench's tools and journal. By default, the first disk's."""
    nics: dict[Name, str] = {}
    """For each of the scenario's NICs, the guests' interface. By default, the one that ssh uses."""
    disks: dict[Name, ScratchDisk] = {}
    """For each of the scenario's disks, where its test file is. By default, in `scratch`."""

    @model_validator(mode="after")
    def _has_scratch(self) -> Self:
        if not self.scratch and not self.disks:
            raise ValueError('vbench may write nowhere there; add scratch = "/var/tmp"')
        return self
