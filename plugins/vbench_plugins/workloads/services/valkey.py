"""Valkey, measured by valkey-benchmark."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    Command,
    Count,
    Job,
    JobContext,
    Size,
    Starter,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads.outputs import beginning_at
from vbench_plugins.workloads.services import common, valkey_report
from vbench_plugins.workloads.services.common import ServiceParams

# What a key takes in memory, beside its value.
PER_KEY = 100
MOST_USUAL_KEYS, KEYS_PER_SECOND = 10_000_000, 300_000
RESERVED = ("port", "bind", "dir", "requirepass", "unixsocket", "daemonize", "logfile", "include")
# The keys are those that valkey-benchmark asks for, and the values can't be compressed.
FILL = """local letters = {}
math.randomseed(1)
for place = 1, tonumber(ARGV[3]) do letters[place] = string.char(math.random(0, 255)) end
local value = table.concat(letters)
for number = tonumber(ARGV[1]), tonumber(ARGV[2]) - 1 do
    redis.call("SET", string.format("key:%012d", number), value)
end
"""
SERVER = 'valkey-server "$@" --requirepass "$VBENCH_SECRET"'
LOGIN = 'export REDISCLI_AUTH="$VBENCH_SECRET"\n'
# The real server finds the data in its log if it keeps one, and otherwise in the snapshot.
LOAD = f"""{SERVER} --port 0 --unixsocket "$PWD/socket" --auto-aof-rewrite-percentage 0 &
ask() {{ valkey-cli -e -s socket "$@"; }}
until ask PING >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
first=0
while [ $first -lt "$KEYS" ]; do
    last=$((first + BATCH < KEYS ? first + BATCH : KEYS))
    ask --eval fill.lua , $first $last "$SIZE"
    first=$last
done
if ask INFO persistence | grep -q aof_enabled:1; then
    ask BGREWRITEAOF
    while ask INFO persistence | grep -Eq 'aof_rewrite_(in_progress|scheduled):1'; do
        sleep 0.1
    done
    ask SHUTDOWN NOSAVE
else
    ask SHUTDOWN SAVE
fi
wait $!
sync
"""
# It listens while it is still loading.
READY = 'valkey-cli -h "$1" -p "$2" PING | grep -x PONG'
EARLY_ANSWERS = "Valkey answers writes that are not yet on the disk."
NO_FLUSHES = "Valkey doesn't flush its writes even once a second."
NO_LOG = "Without appendonly, a crash loses all since the last snapshot."


class ValkeyParams(ServiceParams):
    command: Literal["set", "get"] = "set"
    """What each request does, to a random key."""
    size: Annotated[Size, Field(ge=1, le=1 << 20)] = 256
    """The size of each value."""
    keys: Annotated[Count, Field(ge=1, le=2**31 - 1)] | None = None
    """How many keys there are. By default they take an eighth of the guest's memory or of its
    disk, whichever is less, and are at most ten million."""
    pipeline: Annotated[Count, Field(ge=1, le=1000)] = 1
    """The requests that a connection sends at once."""


class Valkey(Workload[ValkeyParams]):
    """Valkey under valkey-benchmark, with its log on the guest's test disk.

    By default, there are 8 clients for each vCPU, and each write is logged and flushed. The tool
    takes no duration, so it runs several times in a window, and connects anew each time. The
    percentiles are merged from those runs' coarse lists. A window with a request of over 3 s has no
    mean and no maximum.
    """

    name = "valkey"
    params = ValkeyParams
    metrics = common.METRICS
    is_service = True
    starter = Starter(
        "Does an IOThread help Valkey?",
        {"iothread": {"tune.iothread": {"aio": "native"}}},
        disk_size="4GiB",
        quick={"keys": 10_000},
    )

    def packages(self, params: ValkeyParams) -> Sequence[str]:
        return ["valkey-server", "valkey-tools"]

    def job(self, params: ValkeyParams, context: JobContext) -> Job:
        layout = common.lay_out(params, context, clients_per_cpu=8, least_disk=256 << 20)
        each = params.size + PER_KEY
        usual = min(layout.memory, layout.disk_size) // 8 // each
        keys = params.keys or max(1, min(usual, MOST_USUAL_KEYS))
        # A rewrite of the log forks the server, and keeps the old log until it is done.
        common.refuse_too_much(keys * each, layout.memory // 2, "the guest's memory", "keys")
        common.refuse_too_much(keys * each, layout.disk_size // 4, "the disk", "keys")
        server = context.endpoint()
        settings = {"appendonly": "yes", "appendfsync": "always", "save": ""}
        settings |= common.own_settings(params.settings, ("no", "yes"), RESERVED)
        risks = list(_risks(settings)) if params.command == "set" else []
        settings |= {"dir": layout.data.path, "bind": server.address, "port": str(server.port)}
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        clients = layout.clients // layout.threads
        argv = ["valkey-benchmark", "-h", server.address, "-p", str(server.port)]
        argv += ["-t", params.command, "-c", str(clients), "-P", str(params.pipeline)]
        argv += ["-r", str(keys), "-d", str(params.size)]
        files = common.client_files(
            "valkey_client.py",
            layout,
            argv=argv,
            clients=clients * params.pipeline,
            processes=layout.threads,
        )
        data = {"KEYS": keys, "SIZE": params.size, "BATCH": max(1, (16 << 20) // each)}
        env = {name: str(number) for name, number in data.items()}
        return Job(
            Command(["python3", "-IS", "valkey_client.py"]),
            files=files | {"fill.lua": FILL},
            diskless=True,
            server_setup=common.shell(common.QUIETLY + LOGIN + LOAD, env, options),
            server=common.shell(f"exec {SERVER}", {}, options),
            ready=common.shell(LOGIN + READY, {}, [server.address, str(server.port)]),
            setup_timeout=common.SETUP_TIMEOUT,
            setup_seconds=2 + keys / KEYS_PER_SECOND,
            head_start=layout.warmup - context.warmup,
            data=layout.data,
            flushes=not risks,
            risks=risks,
        )

    def parse(self, output: str, params: ValkeyParams | None) -> ToolResult:
        digest = common.digest_in(output)
        if params and not digest:
            raise ToolError(f"valkey-benchmark's runs did not end: {output.strip()[-200:]}")
        processes = beginning_at(re.compile(r"^# process \d+$", re.MULTILINE), output)
        result = valkey_report.result_of([valkey_report.reports_in(text) for text in processes])
        return replace(result, timeline=common.timeline_of(digest))

    def runs(self, output: str) -> Sequence[ToolRun]:
        if common.digest_in(output):
            return [ToolRun(output)]
        found = []
        for text in beginning_at(valkey_report.TITLE, output):
            settings = {"command": "".join(valkey_report.TITLE.findall(text))}
            counts = re.findall(r"(?<!\d)(\d+) (?:parallel|bytes) (clients|payload)", text)
            settings |= {what: count for count, what in counts}
            found.append(ToolRun(text, settings))
        return found


def _risks(settings: Mapping[str, str]) -> Iterator[str]:
    """A worse setting has the risks of the better ones too."""
    said = {name: value.lower() for name, value in settings.items()}
    flushing = said["appendfsync"] if said["appendonly"] == "yes" else "never"
    if flushing != "always" or said.get("no-appendfsync-on-rewrite") == "yes":
        yield EARLY_ANSWERS
    if flushing not in ("always", "everysec"):
        yield NO_FLUSHES
    if flushing == "never":
        yield NO_LOG
