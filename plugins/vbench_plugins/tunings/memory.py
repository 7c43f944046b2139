"""What guests share of their host's memory and cache."""

import re
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Count,
    CpuRef,
    Exists,
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    format_cpu_list,
)

PAGES_TO_SCAN = "/sys/kernel/mm/ksm/pages_to_scan"
SLEEP = "/sys/kernel/mm/ksm/sleep_millisecs"
RESCTRL = "/sys/fs/resctrl"


class KsmParams(Params):
    merge: bool
    """Whether the host merges identical pages. False also splits those that are merged."""
    pages_to_scan: Annotated[Count, Field(ge=1, le=10**6)] | None = None
    """The pages that it looks at every 20 ms. The kernel's own 100 take a minute for each GiB, and
    a page is merged only on the second look."""


class Ksm(Tuning[KsmParams]):
    """Turns the host's same-page merging on or off. It affects every guest there."""

    name = "ksm"
    params = KsmParams

    def apply(self, trial: TrialSpec, params: KsmParams, context: TuningContext) -> TrialSpec:
        # 0 would only stop the scanning. 2 also splits what is merged already.
        mode = "1" if params.merge else "2"
        for host in context.hosts:
            trial = trial.with_settings(
                Value("ksmtuned", host, Knob.daemon("ksmtuned"), "paused", auxiliary=True),
                Value("KSM", host, Knob.file("/sys/kernel/mm/ksm/run"), mode),
            )
            if params.pages_to_scan:
                trial = trial.with_settings(
                    Value("KSM's pace", host, Knob.file(PAGES_TO_SCAN), str(params.pages_to_scan)),
                    Value("KSM's rest", host, Knob.file(SLEEP), "20", auxiliary=True),
                )
        return trial


class CacheParams(Params):
    cpus: CpuRef
    """The CPUs that get the ways to themselves. Pin the guest there."""
    ways: Annotated[Count, Field(ge=1)] = 2
    """How many ways of each L3 cache."""


class L3Cache(Tuning[CacheParams]):
    """Reserves ways of the L3 cache for some host CPUs, where resctrl is mounted."""

    name = "l3-cache"
    params = CacheParams

    def apply(self, trial: TrialSpec, params: CacheParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            probe = context.facts[host].probe(Knob.file(f"{RESCTRL}/schemata"), None)
            line = re.search(r"\bL3:(\S+)", probe.value or "")
            if not line:
                hint = f"If the CPU can allocate cache: mount -t resctrl resctrl {RESCTRL}"
                raise Unavailable(f"{host} has no L3 allocation in {RESCTRL}", hint)
            masks = {c: int(mask, 16) for c, mask in re.findall(r"(\d+)=\s*(\w+)", line[1])}
            if any(mask.bit_count() <= params.ways for mask in masks.values()):
                raise Unavailable(f"the L3 of {host} has too few ways to spare {params.ways}")
            # The lowest ways, as devices write into the highest.
            ours = {c: (mask & -mask) * (2**params.ways - 1) for c, mask in masks.items()}
            theirs = {c: mask & ~ours[c] for c, mask in masks.items()}
            group, cpus = f"{RESCTRL}/vbench", format_cpu_list(context.cpus(params.cpus, host).cpus)
            create = [
                Op.mkdir(group),
                Op.write(f"{group}/schemata", _schema(ours)),
                Op.write(f"{group}/cpus_list", cpus + "\n"),
                Op.write(f"{RESCTRL}/schemata", _schema(theirs)),
            ]
            remove = [Op.write(f"{RESCTRL}/schemata", _schema(masks)), Op.rmdir(group)]
            trial = trial.with_settings(
                Resource(f"{params.ways} ways of L3", host, Exists.path(group), create, remove),
                Observation("CPUs with those ways", host, Knob.file(f"{group}/cpus_list"), cpus),
            )
        return trial


def _schema(masks: dict[str, int]) -> str:
    return "L3:" + ";".join(f"{cache}={mask:x}" for cache, mask in masks.items()) + "\n"
