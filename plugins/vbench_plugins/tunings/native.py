"""A patch to the domain XML, for whatever vbench has no key for."""

import re
from dataclasses import replace

from lxml import etree

from vbench.api import (
    ROOT_DISK,
    GuestSpec,
    HostFacts,
    InputError,
    Params,
    Strings,
    TrialSpec,
    Tuning,
    TuningContext,
    stand_in_files,
)
from vbench_plugins.hypervisors.libvirt import Libvirt
from vbench_plugins.hypervisors.libvirt.patches import bytes_of
from vbench_plugins.hypervisors.libvirt.xml import QEMU, attribute, parse


class PatchParams(Params):
    xml: str | None = None
    """Elements to merge in. Attributes replace. Devices are added, and so is a repeatable element,
    such as a <feature>, that the domain doesn't have yet."""
    file: str | None = None
    """A file of the same, relative to the scenario."""
    at: str | None = None
    """An XPath. One element, such as <disk>...</disk>, is then merged into each that it finds."""
    remove: Strings = ()
    """XPaths of elements to take out."""


class DomainXml(Tuning[PatchParams]):
    """Patches libvirt's domain XML. That can reach anything on the host, so it needs the grant."""

    name = "domain-xml"
    params = PatchParams
    order = 90
    reaches_host = True

    def apply(self, trial: TrialSpec, params: PatchParams, context: TuningContext) -> TrialSpec:
        if (params.xml and params.file) or not (params.xml or params.file or params.remove):
            raise InputError("the patch is unclear", "Give `xml` or `file`, or `remove`.")
        patches = [etree.Element("patch", path=path) for path in params.remove]
        if text := params.xml or (params.file and context.read_file(params.file)):
            patches.append(_fragment(text, params.at, "xml" if params.xml else "file"))
        texts = tuple(etree.tostring(patch, encoding="unicode") for patch in patches)
        for guest in context.guest_specs(trial):
            native = {**guest.native, "libvirt": (*guest.native.get("libvirt", ()), *texts)}
            patched = replace(_resized(guest, patches), native=native)
            trial = trial.with_guests(patched)
            if trial.hosts[guest.host].hypervisor == Libvirt.name:
                caches = _caches(patched, context.facts[guest.host])
                trial = trial.with_patched_caches(guest.name, caches)
        return trial.with_note("The domain is patched. Its XML is kept, and its effect unproven.")


def _caches(guest: GuestSpec, facts: HostFacts) -> dict[str, str]:
    """The cache mode of each disk that the patched domain can write."""
    files = stand_in_files(guest, "/", "/")
    try:
        domain = parse(Libvirt().render(guest, files, facts))
    except InputError:
        return {}  # the plan refuses it, once all tunings are applied
    names = {files.root: ROOT_DISK} | {file.path: name for name, file in files.disks.items()}
    caches = {}
    for disk in domain.iterfind("devices/disk"):
        name = names.get(attribute(disk, "source", "file") or "")
        if name and (name != ROOT_DISK or guest.login):
            cache = attribute(disk, "driver", "cache") or "default"
            caches[name] = "writeback" if cache == "default" else cache
    return caches


def _resized(guest: GuestSpec, patches: list[etree._Element]) -> GuestSpec:
    """So that the plan counts what the guest will have. A size that tunings used can't change."""
    if guest.pins or guest.cpu.topology or guest.ram.nodes or guest.ram.page_size:
        return guest
    for domain in (patch for patch in patches if patch.tag == "domain"):
        if (memory := domain.find("memory")) is not None:
            guest = replace(guest, memory=bytes_of(memory.text, memory.get("unit")))
        if (vcpus := (domain.findtext("vcpu") or "").strip()).isdecimal():
            guest = replace(guest, vcpus=int(vcpus))
    return guest


def _fragment(text: str, at: str | None, key: str) -> etree._Element:
    try:
        outer = parse(f'<domain xmlns:qemu="{QEMU}">{re.sub(r"<[?]xml.*?>", "", text)}</domain>')
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not XML: {error.msg}", "Check it.", (key,)) from None
    for comment in [child for child in outer if not isinstance(child.tag, str)]:
        outer.remove(comment)
    if at is None:
        return outer[0] if len(outer) == 1 and outer[0].tag == "domain" else outer
    if len(outer) != 1:
        raise InputError("with `at`, it must be one element", "Wrap it in one.", (key,))
    patch = etree.Element("patch", path=at)
    patch.append(outer[0])
    return patch
