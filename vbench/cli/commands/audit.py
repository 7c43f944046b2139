"""vbench audit and vbench init."""

import json
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.streams import print_file
from vbench.cli.views import terminal
from vbench.model.text_layout import paragraph

SOURCE = "A libvirt domain or a Proxmox configuration, or the name or id of a VM on the host."
HostTopology = Annotated[
    Path | None,
    typer.Option(metavar="CAPS.xml|SYSFS_ROOT", help="Take this machine to be the VM's host."),
]


def audit(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE)],
    site: options.SiteFile = None,
    host_topology: HostTopology = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    plugins: options.Plugins = None,
) -> None:
    """Say what may slow a VM of yours down on its host, and what to do. Changes nothing."""
    import shlex

    from vbench.audit import subject as subjects
    from vbench.audit.findings import findings
    from vbench.cli.plugins import load_plugins
    from vbench.model.printable import printable
    from vbench.model.units import counted, format_size

    registry = load_plugins(plugins)
    with subjects.open_host(site, host_topology, registry, terminal.say) as (facts, host):
        subject = subjects.find(source, host, registry)
        found = findings(subject, facts, host, registry)
    vm = subject.vm
    if as_json:
        keys = ("id", "text", "evidence", "remedy")
        listed = [{key: getattr(advice, key) for key in keys} for advice in found]
        print(json.dumps({"vm": vm.name, "findings": listed}, indent=1))
        return
    size = f"{counted(vm.vcpus, 'vCPU')}, {format_size(vm.memory)}"
    where = facts.environment.get("hostname", host_topology)
    lines = [f"{vm.name or source} ({size}) on {where}: {counted(len(found), 'finding')}"]
    for advice in found:
        lines += ["", paragraph(f"{advice.id}: {advice.text}", "")]
        lines.append(paragraph(f"Evidence: {advice.evidence}", "  "))
        lines.append(paragraph(f"Remedy: {advice.remedy}", "  "))
    print(printable("\n".join(lines)))
    if any(advice.change for advice in found):
        words = ["vbench", "init", "--from", source, *(["--site", str(site)] if site else [])]
        terminal.say(f"\nTo measure whether the remedies help: {shlex.join(words)} > mine.toml")


def init(
    source: Annotated[str | None, typer.Option("--from", metavar="SOURCE", help=SOURCE)] = None,
    workload: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Measure with this one, such as postgres or http."),
    ] = None,
    site: options.SiteFile = None,
    host_topology: HostTopology = None,
    plugins: options.Plugins = None,
) -> None:
    """Print a scenario to start from: a small one, or one that is shaped like a VM of yours."""
    if source is None and workload is None:
        print_file(resources.files("vbench.audit").joinpath("starter.toml").read_text("utf-8"))
        return
    from vbench.audit.copying import scenario_like
    from vbench.audit.drafting import first_scenario
    from vbench.cli.plugins import load_plugins

    registry = load_plugins(plugins)
    if source is not None:
        print_file(scenario_like(source, site, host_topology, registry, terminal.say, workload))
    else:
        print_file(first_scenario(workload or "", registry))
