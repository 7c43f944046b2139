"""What `vbench pack` prints."""

import shlex

from vbench.campaign.packing import PackedRun
from vbench.model.printable import printable
from vbench.model.results.experiment import OWN_PACKAGE
from vbench.model.text_layout import paragraph, text_table
from vbench.model.units import format_value
from vbench.results.copies import copy_name
from vbench.results.directory import FILES


def as_text(packed: PackedRun) -> str:
    info = packed.record.info
    rows = [[name, format_value(size, "B")] for name, size in packed.sizes.items()]
    remarks = [
        "It has no site, logs or tools' own output, and no names, addresses or serial numbers of"
        " hosts. The scenario and its files are as you wrote them, so read those before you"
        " publish it."
    ]
    outside = (one for one in info.plugins if one.is_required and one.package != OWN_PACKAGE)
    if releases := dict.fromkeys(one.release for one in outside):
        remarks.append(f"It holds no plugin, so publish {' and '.join(releases)} too.")
    for one in (one for one in info.files if one.omitted):
        place = f"{FILES}/{copy_name(one.name)}"
        if not any(name == place or name.startswith(f"{place}/") for name in packed.sizes):
            remarks.append(f"It lacks {one.name}, because {one.omitted}.")
    remarks.append(f"Anyone can check it with `vbench reproduce {shlex.quote(packed.path.name)}`.")
    lines = (paragraph(printable(remark), "") for remark in remarks)
    return "\n".join([f"{packed.path} holds:", text_table(rows, (1,), "  "), "", *lines])
