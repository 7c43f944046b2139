"""A variant's domains, and how they differ from the baseline's."""

import difflib

from vbench.api import Export, ExportContext, Exporter, describe_setting


class LibvirtDiff(Exporter):
    """Each guest's whole domain XML, and a diff from the baseline's."""

    name = "libvirt"

    def export(self, context: ExportContext) -> Export:
        files = {}
        for name, guest in context.trial.guests.items():
            before, after = context.before(guest), context.render("libvirt", guest)
            files[f"{name}.xml"] = after
            old = context.render("libvirt", before) if before else ""
            lines = (text.splitlines(keepends=True) for text in (old, after))
            if diff := "".join(
                difflib.unified_diff(next(lines), next(lines), f"a/{name}.xml", f"b/{name}.xml")
            ):
                files[f"{name}.diff"] = diff
        return Export(files, [*map(describe_setting, context.changes()), *context.wrapped()])
