"""A variant's domains, and how they differ from the baseline's."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from vbench.api import (
    Definition,
    Export,
    ExportContext,
    Exporter,
    HostFacts,
    MigrationSpec,
    Origin,
    describe_setting,
)
from vbench_plugins.exporters import own_vm
from vbench_plugins.exporters.libvirt import layout, own_domain, own_system, policy
from vbench_plugins.hypervisors.libvirt.definitions import parse_domain, read
from vbench_plugins.hypervisors.libvirt.migration.options import longest_pause, virsh_options
from vbench_plugins.hypervisors.libvirt.xml import Element


class LibvirtDiff(Exporter):
    """Each guest's domain XML and its diff from the baseline's. For a policy, a hook.

    A migration's options go into `migrate.sh`. A policy's service changes pins, `renice`, `ionice`,
    `rx-batch` and the host's own values, and never a guest's definition. It can't express a tuning
    that takes a restart, or levels that have the same number of guests.
    """

    name = "libvirt"

    def export(self, context: ExportContext) -> Export:
        if context.origin:
            return _of_origin(context, context.origin)
        files = {}
        for name, guest in context.trial.guests.items():
            before, after = context.before(guest), context.render("libvirt", guest)
            files[f"{name}.xml"] = after
            old = context.render("libvirt", before) if before else ""
            if diff := own_vm.diff(old, after, f"{name}.xml"):
                files[f"{name}.diff"] = diff
        if context.trial.migration:
            files["migrate.sh"] = _migration_script(context.trial.migration)
        return Export(files, [*map(describe_setting, context.changes()), *context.wrapped()])

    def export_policy(self, levels: Mapping[str, ExportContext]) -> Export:
        return policy.export(levels)

    def export_correction(self, origin: Origin, corrected: Definition, facts: HostFacts) -> Export:
        if origin.hypervisor != "libvirt":
            return Export({})
        root, before = parse_domain(origin.text), own_vm.as_guest(origin.vm)
        own_domain.apply(root, origin, before, own_vm.as_guest(corrected), facts)
        own_system.apply(root, origin.vm, replace(corrected, cpu=origin.vm.cpu))
        return _files(origin, root)


def _migration_script(spec: MigrationSpec) -> str:
    lines = ["#!/bin/sh", "# Usage: migrate.sh DOMAIN DESTINATION-URI [MORE OPTIONS]", "set -eu"]
    if pause := longest_pause(spec):
        lines += [
            "# A domain that stays gets its own longest pause back.",
            'domain=$1 own=$(virsh migrate-getmaxdowntime "$1")',
            """trap '[ $? = 0 ] || virsh migrate-setmaxdowntime "$domain" $own' EXIT""",
            "trap 'exit 130' INT TERM HUP",
            f'virsh migrate-setmaxdowntime "$1" {pause}',
        ]
    lines.append(f'virsh migrate {shlex.join(virsh_options(spec))} "$@"')
    return "\n".join(lines) + "\n"


def _of_origin(context: ExportContext, origin: Origin) -> Export:
    if origin.hypervisor != "libvirt":
        return Export({})
    before, after = own_vm.before_and_after(context, origin)
    root = parse_domain(origin.text)
    own_domain.apply(root, origin, before, after, context.facts[after.host])
    made = _files(origin, root) if before != after else Export({})
    settings = map(describe_setting, context.changes())
    omitted = [*own_vm.omitted(origin, before, after), *settings, *context.wrapped()]
    return replace(made, omitted=omitted)


def _files(origin: Origin, root: Element) -> Export:
    text, stem = layout.as_typed(origin.text, root), own_vm.file_stem(origin)
    if text == origin.text:
        return Export({})
    cautions = own_vm.driver_cautions(origin.vm, read(text))
    diff = own_vm.diff(origin.text, text, f"{stem}.xml", cautions)
    return Export({f"{stem}.xml": text, f"{stem}.diff": diff}, cautions=cautions)
