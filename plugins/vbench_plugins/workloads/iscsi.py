"""Reads from an iSCSI RAM disk. Both ends are in user space, so either can be a bare host."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from vbench.api import (
    IOPS,
    THROUGHPUT,
    Command,
    Count,
    Job,
    JobContext,
    Measurement,
    Params,
    Size,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads.outputs import with_preambles

TARGET, INITIATOR = "iqn.2000-01.invalid.vbench:disk", "iqn.2000-01.invalid.vbench:reader"
SECTOR = 512
READS = re.compile(r"performing (\w+) READ with (\d+) parallel requests")
TRANSFER = re.compile(r"transfer size of \d+ blocks \((\d{1,9}) byte")
# The target moves to the test address only when it is whole, which is how vbench knows.
SERVE = f"""address=$1 port=$2 size=$3
disk=/dev/shm/iscsi-$port
admin() {{ $as tgtadm --control-port "$port" --lld iscsi "$@"; }}
mkdir -p /run/tgtd
head -c "$size" /dev/urandom >"$disk"
# As root, tgtd ends if it can't write to /proc, which is read-only on a host.
as=
if [ ! -w /proc/self/oom_score_adj ] && chown 65534 /run/tgtd "$disk" 2>/dev/null; then
    as="setpriv --reuid 65534 --regid 65534 --clear-groups"
fi
$as tgtd --foreground --control-port "$port" --iscsi "portal=127.0.0.1:$((port + 1))" &
until admin --op show --mode sys >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
admin --op new --mode target --tid 1 --targetname {TARGET}
admin --op new --mode logicalunit --tid 1 --lun 1 --backing-store "$disk"
admin --op update --mode logicalunit --tid 1 --lun 1 --params readonly=1
admin --op bind --mode target --tid 1 --initiator-name {INITIATOR}
rm "$disk"
admin --op new --mode portal --param "portal=$address:$port"
wait
"""


class IscsiParams(Params):
    size: Annotated[Size, Field(ge=1 << 20, multiple_of=1 << 20)] = 256 << 20
    """The RAM disk's size."""
    bs: Annotated[Size, Field(ge=SECTOR, le=1 << 20, multiple_of=SECTOR)] = 64 << 10
    """The size of each read."""
    iodepth: Annotated[Count, Field(ge=1, le=128)] = 32
    """Reads in flight."""
    random: bool = False
    """Reads at random places, and not in order."""


class Iscsi(Workload[IscsiParams]):
    """Reads a RAM disk that tgt serves on the server, with libiscsi's iscsi-perf."""

    name = "iscsi"
    params = IscsiParams
    metrics = (THROUGHPUT, IOPS)

    def packages(self, params: IscsiParams) -> Sequence[str]:
        return ["libiscsi-bin", "tgt"]

    def job(self, params: IscsiParams, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        argv = ["iscsi-perf", "-i", INITIATOR, "-m", str(params.iodepth)]
        argv += ["-b", str(params.bs // SECTOR)]
        if params.random:
            argv.append("-r")
        url = f"iscsi://{server.address}:{server.port}/{TARGET}/1"
        serve = ["sh", "-ec", SERVE, "sh", server.address, str(server.port), str(params.size)]
        first = Command([*argv, "-t", str(warmup), url]) if warmup else None
        return Job(
            Command([*argv, "-t", str(measure), url]), first, diskless=True, server=Command(serve)
        )

    def parse(self, output: str, params: IscsiParams | None) -> ToolResult:
        size = TRANSFER.search(output)
        rates = re.findall(r"iops average (\d{1,12}) ", output)
        if not size or not rates or "finished." not in output:
            raise ToolError(f"the reads did not finish: {output.strip()[-200:]}")
        if not int(rates[-1]):
            raise ToolError("nothing was read")
        bits = 8.0 * int(size[1]) * int(rates[-1])
        return ToolResult([Measurement(THROUGHPUT, bits), Measurement(IOPS, float(rates[-1]))])

    def runs(self, output: str) -> Sequence[ToolRun]:
        found = []
        for preamble, text in with_preambles(TRANSFER, output):
            settings = {"bs": "".join(TRANSFER.findall(text))}
            if reads := READS.search(preamble):
                settings |= {"pattern": reads[1].lower(), "depth": reads[2]}
            found.append(ToolRun(text, settings))
        return found
