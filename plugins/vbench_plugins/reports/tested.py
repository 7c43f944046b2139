"""A report's section on what was tested, by which a stranger can judge its answer."""

from collections.abc import Iterator, Mapping

from vbench.api import Run, RunInfo, Setup, Summary, WorkloadSetup, counted, describe_point
from vbench_plugins.reports.blocks import Block, Code, Fold, Heading, Items, Table, Text

MOST_OPEN = 6
# A longer file is folded away.
MOST_LINES = 25
OF_HOSTS = ("CPU", "topology", "memory", "kernel", "QEMU", "Xen", "guests")


def tested(run: Run, summary: Summary) -> Iterator[Block]:
    info, setup = run.info, run.info.setup
    if setup is None:
        return
    if tunings := setup.tuning_lines():
        yield Text(f"The baseline, {setup.baseline}, has {counted(len(tunings), 'tuning')} itself:")
        yield Items(tunings)
    else:
        yield Text(f"The baseline, {setup.baseline}, has no tuning itself.")
    yield from _machines(info, setup)
    if setup.copy_differs:
        yield Heading("The guest is a copy of a VM")
        yield Items(setup.copy_differs)
    described = [list(_workload(one, setup)) for one in setup.workloads]
    yield from (block for blocks in described[:MOST_OPEN] for block in blocks)
    if rest := described[MOST_OPEN:]:
        yield Fold(counted(len(rest), "more workload"), [block for own in rest for block in own])
    if not described:
        yield Text("The run didn't record its workloads' commands, other than in its folder raw/.")
    outside = (one for one in info.plugins if one.code)
    if plugins := [f"the {one.kind} {one.name}, from {one.release}" for one in outside]:
        yield Heading("Plugins that are not built in")
        yield Items(plugins)


def _machines(info: RunInfo, setup: Setup) -> Iterator[Block]:
    rows = [
        [f"Guests {group}", part, text]
        for group, parts in setup.guests.items()
        for part, text in parts.items()
    ]
    for role, host in info.hosts.items():
        name = f"{'Running guest' if role in info.existing_guests else 'Host'} {role}"
        rows += [[name, key, text] for key, text in _main_facts(host)]
    if setup.guests and info.seeks_capacity:
        yield Text("The search began with these guests, and raised the load from there.")
    elif any(" or " in text for parts in setup.guests.values() for text in parts.values()):
        yield Text("Where its guests have several values for one key, a sweep tries each.")
    if rows:
        yield Table(["", "", ""], rows, has_headings=True)


def _main_facts(host: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The section on the environment has the others."""
    yield from ((key, host[key]) for key in OF_HOSTS if key in host)
    for key, text in host.items():
        if key.startswith(("disk ", "NIC ")) and not key.endswith(" wwid"):
            # The kernel gives all three one number, which `stat` knows by the first two names.
            yield key, "ext4, ext3 or ext2" if text == "ext2/ext3" else text


def _workload(one: WorkloadSetup, setup: Setup) -> Iterator[Block]:
    yield Heading(f"Workload {one.name}")
    where = [] if one.variant == setup.baseline else [f"in {one.variant}"]
    where += [f"at {describe_point(one.point)}"] if one.point else []
    yield Text(f"It runs {one.description}." + (f" This is it {' '.join(where)}:" if where else ""))
    if len(one.commands) == 1:
        yield Code(*one.commands.values())
    else:
        yield Code("\n".join(f"# {purpose}\n{line}" for purpose, line in one.commands.items()))
    for name, text in one.files.items():
        if text.count("\n") > MOST_LINES:
            yield Fold(f"Its file {name}", [Code(text.rstrip())])
        else:
            yield from (Text(f"Its file {name}:"), Code(text.rstrip()))
