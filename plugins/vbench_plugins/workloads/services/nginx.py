"""nginx serving files, measured by wrk."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from vbench.api import (
    LATENCY_MAX,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    TRANSACTIONS,
    Buckets,
    Command,
    Count,
    Endpoint,
    Histogram,
    InputError,
    Job,
    JobContext,
    Measurement,
    Size,
    Starter,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    parse_duration,
)
from vbench_plugins.workloads.outputs import beginning_at
from vbench_plugins.workloads.services import common
from vbench_plugins.workloads.services.common import ServiceLayout, ServiceParams
from vbench_plugins.workloads.shell import warmed_up

MOST_USUAL_FILES = 10_000
# What a file takes at least: mkfs.ext4 makes one inode for this many bytes.
PER_FILE = 16 << 10
# wrk counts a slower answer as an error, and sets 8 MB aside for each second of this.
TIMEOUT = "10s"
RESERVED = ("listen", "root", "daemon", "pid", "user", "include", "error_log")
# The directives that don't belong in the block `http`.
OF_MAIN = (
    *("worker_processes", "worker_cpu_affinity", "worker_priority", "worker_rlimit_nofile"),
    *("timer_resolution", "thread_pool", "pcre_jit"),
)
OF_EVENTS = ("worker_connections", "worker_aio_requests", "multi_accept", "use", "accept_mutex")
# A cipher's stream is the same each time, and can't be compressed.
LOAD = """mkdir "$DATA/files"
zeros=00000000000000000000000000000000
head -c "$TOTAL" /dev/zero | openssl enc -aes-128-ctr -K $zeros -iv $zeros |
    split --bytes="$SIZE" --numeric-suffixes --suffix-length=7 - "$DATA/files/"
[ -z "$TLS" ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \\
    -subj /CN=vbench -keyout key.pem -out certificate.pem
sync
"""
FIRST_LINE = re.compile(r"^Running \S+ test @", re.MULTILINE)
TIME = r"(\d+\.\d+(?:us|ms|s))"


class HttpParams(ServiceParams):
    size: Annotated[Size, Field(ge=1, le=1 << 30)] = 16 << 10
    """The size of each file."""
    files: Annotated[Count, Field(ge=1, le=9_999_999)] | None = None
    """How many files there are. Each request is for a random one. By default they take an eighth of
    the guest's memory or of its disk, whichever is less, and are at most 10,000."""
    tls: bool = False
    """Uses HTTPS."""


class Http(Workload[HttpParams]):
    """nginx under wrk, serving files from the guest's test disk.

    By default, there are 16 clients for each vCPU. Each of `settings` is one directive, which goes
    into the main block, `events` or `http`. For a slow answer, wrk adds the latencies of the
    requests that it would have sent meanwhile. An answer that takes over 10 s is an error.
    """

    name = "http"
    params = HttpParams
    metrics = common.METRICS
    is_service = True
    starter = Starter(
        "Does nginx gain from keeping its files open?",
        {"open-files": {"workloads.http.settings.open_file_cache": "max=10000"}},
        disk_size="2GiB",
        quick={"files": 100},
    )

    def packages(self, params: HttpParams) -> Sequence[str]:
        return ["nginx", "openssl", "wrk"]

    def job(self, params: HttpParams, context: JobContext) -> Job:
        layout = common.lay_out(params, context, clients_per_cpu=16, least_disk=64 << 20)
        each = max(params.size, PER_FILE)
        usual = min(layout.memory, layout.disk_size) // 8 // each
        files = params.files or max(1, min(usual, MOST_USUAL_FILES))
        common.refuse_too_much(files * each, layout.disk_size * 3 // 4, "the disk", "files")
        server = context.endpoint()
        url = f"{'https' if params.tls else 'http'}://{server.address}:{server.port}/"
        argv = ["wrk", f"--connections={layout.clients}", f"--threads={layout.threads}"]
        argv += [f"--timeout={TIMEOUT}", "--latency", "--script=wrk.lua", url]
        argv += [str(files), str(layout.step), str(layout.clients // layout.threads)]
        argv.append(str(layout.tick))
        data = {"DATA": layout.data.path, "TLS": "yes" if params.tls else ""}
        data |= {"SIZE": str(params.size), "TOTAL": str(files * params.size)}
        return Job(
            warmed_up(argv, "--duration", layout.warmup, layout.measure),
            files={
                "wrk.lua": common.own_file("wrk.lua"),
                "nginx.conf": _configuration(params, layout, server),
            },
            diskless=True,
            server_setup=common.shell(common.QUIETLY + LOAD, data),
            server=Command(["sh", "-c", 'exec nginx -p "$PWD" -c nginx.conf']),
            setup_timeout=common.SETUP_TIMEOUT,
            setup_seconds=2 + files * each / 200e6,
            head_start=layout.warmup - context.warmup,
            data=layout.data,
            flushes=True,
        )

    def parse(self, output: str, params: HttpParams | None) -> ToolResult:
        if errors := re.search(r"(Socket errors|Non-2xx or 3xx responses): .*", output):
            raise ToolError(f"wrk says: {errors[0]:.200}")
        rate = re.search(r"^Requests/sec: +(\d+\.\d\d)", output, re.MULTILINE)
        done = re.search(r"(?<!\d)(\d+) requests in", output)
        stats = re.search(rf"Latency +{TIME} +\S+ +{TIME}", output)
        if not rate or not done or not stats:
            raise ToolError(f"wrk gave no result: {output.strip()[-200:]}")
        count, digest = int(done[1]), common.digest_in(output)
        if not count:
            raise ToolError("no request was answered in the window")
        if params and not digest:
            raise ToolError("wrk's script did not print its figures")
        mean, longest = map(parse_duration, stats.groups())
        if digest:
            mean, longest = digest["mean"] / 1e6, digest["longest"] / 1e6
        found = [
            Measurement(TRANSACTIONS, float(rate[1])),
            Measurement(LATENCY_MEAN, mean, weight=count),
            Measurement(LATENCY_MAX, longest),
        ]
        if digest:
            histograms, timeline = {"": _histogram(digest, count)}, common.timeline_of(digest)
            return ToolResult(found, histograms, timeline=timeline, buckets=Buckets(1e-6))
        for metric, rank in ((LATENCY_P50, 50), (LATENCY_P99, 99)):
            if listed := re.search(rf" {rank}% +{TIME}", output):
                found.append(Measurement(metric, parse_duration(listed[1])))
        return ToolResult(found)

    def runs(self, output: str) -> Sequence[ToolRun]:
        found = []
        for text in beginning_at(FIRST_LINE, output):
            counts = re.findall(r"(?<!\d)(\d+) (threads|connections)", text)
            found.append(ToolRun(text, {what: count for count, what in counts}))
        return found


def _configuration(params: HttpParams, layout: ServiceLayout, server: Endpoint) -> str:
    connections = max(1024, 2 * layout.all_clients)
    settings = {
        "worker_processes": "auto",
        "worker_connections": str(connections),
        "worker_rlimit_nofile": str(2 * connections + MOST_USUAL_FILES),
        "sendfile": "on",
        "tcp_nopush": "on",
        "access_log": "off",
    }
    for name, value in common.own_settings(params.settings, ("off", "on"), RESERVED).items():
        if re.search(r"[;{}#\\]", value) or not value.strip():
            hint = "Give one directive's arguments, without ; { } # or a backslash."
            raise InputError("this is no value for nginx", hint, ("settings", name))
        settings[name] = value
    blocks = {"main": "", "events": "", "http": ""}
    for name, value in settings.items():
        block = "main" if name in OF_MAIN else "events" if name in OF_EVENTS else "http"
        blocks[block] += f"{name} {value};\n"
    # Without reuseport, one worker may get most of the connections, and another in each window.
    listen = f"listen {server.address}:{server.port} reuseport"
    if params.tls:
        listen += " ssl;\nssl_certificate certificate.pem;\nssl_certificate_key key.pem"
    return (
        f"daemon off;\npid nginx.pid;\nerror_log stderr;\n{blocks['main']}"
        f"events {{\n{blocks['events']}}}\n"
        f"http {{\n{blocks['http']}server {{\n{listen};\nroot {layout.data.path}/files;\n}}\n}}\n"
    )


def _histogram(digest: Mapping[str, Any], count: int) -> Histogram:
    """From wrk's own percentiles, whose ranks are in hundredths of a percent."""
    histogram: Counter[float] = Counter()
    below = 0
    for rank, latency in (*digest["ranks"], (10_000, digest["longest"])):
        within = -(-count * rank // 10_000)
        if within > below:
            # wrk says 0 of a rank that is beyond its last request.
            histogram[(latency or digest["longest"]) / 1e6] += within - below
            below = within
    return dict(histogram)
