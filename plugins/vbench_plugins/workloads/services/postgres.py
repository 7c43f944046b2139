"""PostgreSQL, measured by pgbench."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vbench.api import (
    LATENCY_MAX,
    LATENCY_MEAN,
    TRANSACTIONS,
    Buckets,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Starter,
    Strings,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    format_size,
    under,
)
from vbench_plugins.workloads.outputs import beginning_at
from vbench_plugins.workloads.services import common, pgbench_client
from vbench_plugins.workloads.services.common import ServiceLayout, ServiceParams

MIB = 1 << 20
# What pgbench's tables take for each unit of their scale.
PER_SCALE = 15 * MIB
LOADED_PER_SECOND = 60 * MIB
RESERVED = (
    *("port", "listen_addresses", "unix_socket_directories"),
    *("data_directory", "config_file", "hba_file", "ident_file"),
)
# Debian and PostgreSQL's own RPMs keep the programs of each version out of the path.
PROGRAMS = """for bin in /usr/lib/postgresql/*/bin /usr/pgsql-*/bin; do
    [ ! -d "$bin" ] || PATH=$bin:$PATH
done
as="setpriv --reuid postgres --regid postgres --init-groups"
"""
LOAD = """install -d -o postgres -m 700 "$PGDATA"
$as initdb --no-sync --locale=C --encoding=UTF8 -A trust
printf '%s\\n' 'local all all trust' 'host all all 127.0.0.1/32 trust' \\
    'host all all all scram-sha-256' >"$PGDATA/pg_hba.conf"
$as postgres "$@" -c listen_addresses= -c fsync=off -c password_encryption=scram-sha-256 &
export PGHOST=/tmp
until pg_isready --quiet; do kill -0 $!; sleep 0.1; done
[ -z "$TABLES" ] || pgbench --initialize --quiet --scale="$SCALE"
sql="psql --no-psqlrc --set=ON_ERROR_STOP=1"
[ ! -e schema.sql ] || $sql --set=scale="$SCALE" --file=schema.sql --command='VACUUM ANALYZE'
printf 'ALTER ROLE postgres PASSWORD $$%s$$' "$VBENCH_SECRET" | $sql
kill -INT $!
wait $!
sync
"""
EARLY_COMMITS = "PostgreSQL reports commits that are not yet on the disk."
NO_FLUSHES = "With fsync off, a crash can corrupt the whole database."
TORN_PAGES = "With full_page_writes off, a page that a crash has torn can't be mended."
UNLOGGED = "A crash empties its unlogged tables."
FIRST_LINE = re.compile(r"^transaction type: ", re.MULTILINE)


class PostgresParams(ServiceParams):
    builtin: Literal["tpcb-like", "simple-update", "select-only"] | None = None
    """One of pgbench's own scripts. By default, "tpcb-like"."""
    script: Strings = ()
    """pgbench scripts of your own, relative to the scenario. "read.sql@9" has the weight 9."""
    schema_file: str | None = Field(None, alias="schema")
    """An SQL file that psql runs before each window, to make your tables and their rows. With a
    `script`, pgbench's own tables are then not made."""
    variables: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str | int | float] = {}
    """Values for the scripts' variables."""
    scale: Annotated[Count, Field(ge=1)] | None = None
    """The size of pgbench's tables, in units of 15 MiB, and `:scale` in your own files. By
    default they are as large as the guest's memory, up to a quarter of the disk."""
    rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Transactions a second from each client machine. Latency then counts from when each was due,
    and is the headline. By default, as many as it can."""
    protocol: Literal["simple", "extended", "prepared"] = "simple"
    """How queries are sent."""

    @model_validator(mode="after")
    def _one_kind_of_script(self) -> Self:
        if self.builtin and self.script:
            raise ValueError("the script is unclear; give `builtin` or `script`, and not both")
        return self


class Postgres(Workload[PostgresParams]):
    """PostgreSQL under pgbench, with its data on the guest's test disk.

    By default, there are 4 clients for each vCPU, `shared_buffers` is a quarter of the memory, and
    the WAL may take a fifth of the disk. Latencies come from pgbench's log of every transaction,
    and the percentiles are within 0.8% of the log's.
    """

    name = "postgres"
    params = PostgresParams
    metrics = common.METRICS
    is_service = True
    starter = Starter(
        "Does an IOThread help PostgreSQL?",
        {"iothread": {"tune.iothread": {"aio": "native"}}},
        disk_size="8GiB",
        quick={"scale": 1},
    )

    def packages(self, params: PostgresParams) -> Sequence[str]:
        return ["postgresql"]

    def job(self, params: PostgresParams, context: JobContext) -> Job:
        layout = common.lay_out(params, context, clients_per_cpu=4, least_disk=256 * MIB)
        scale = params.scale or max(1, min(layout.memory, layout.disk_size // 4) // PER_SCALE)
        has_tables = not (params.script and params.schema_file)
        size = scale * PER_SCALE if has_tables else 0
        common.refuse_too_much(size, layout.disk_size * 3 // 5, "the disk and its WAL", "scale")
        files, scripts = _scenarios_files(params, context)
        risks = list(_risks(params, "\n".join(files.values())))
        server = context.endpoint()
        argv = ["pgbench", "--no-vacuum", f"--client={layout.clients}", f"--jobs={layout.threads}"]
        argv += [f"--protocol={params.protocol}"]
        if scripts:
            argv += [f"--scale={scale}", *(f"--file={script}" for script in scripts)]
        else:
            argv.append(f"--builtin={params.builtin or 'tpcb-like'}")
        argv += [f"--define={name}={value}" for name, value in params.variables.items()]
        if params.rate:
            argv.append(f"--rate={params.rate}")
        files |= common.client_files("pgbench_client.py", layout, argv=argv, threads=layout.threads)
        client = {"PGHOST": server.address, "PGPORT": str(server.port), "PGUSER": "postgres"}
        own = {**client, "PGDATA": f"{layout.data.path}/postgres", "SCALE": str(scale)}
        own["TABLES"] = "yes" if has_tables else ""
        settings = _settings(params, layout) | {"listen_addresses": server.address}
        options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        return Job(
            common.shell(PROGRAMS + "exec python3 -IS pgbench_client.py", client),
            files=files,
            diskless=True,
            notes=list(_notes(params, layout, scale)) if has_tables else (),
            server_setup=common.shell(PROGRAMS + common.QUIETLY + LOAD, own, options),
            server=common.shell(PROGRAMS + 'exec $as postgres "$@"', own, options),
            ready=common.shell(PROGRAMS + "exec pg_isready", client),
            setup_timeout=common.SETUP_TIMEOUT,
            setup_seconds=5 + size / LOADED_PER_SECOND,
            head_start=layout.warmup - context.warmup,
            data=layout.data,
            flushes=EARLY_COMMITS not in risks,
            risks=risks,
            has_scenarios_code=bool(params.script),
        )

    def parse(self, output: str, params: PostgresParams | None) -> ToolResult:
        failed = re.search(r"^number of failed transactions: ([1-9]\d*)", output, re.MULTILINE)
        if failed:
            raise ToolError(f"{failed[1]} transactions failed, by deadlock or in serialization")
        if aborted := re.search(r"(client \d+ (script \d+ )?aborted|Run was aborted).*", output):
            raise ToolError(f"pgbench says: {aborted[0].strip():.200}")
        # Before version 14 there are two rates, of which the second leaves connecting out.
        rates = re.findall(r"^tps = (\d+\.\d+) \(", output, re.MULTILINE)
        done = re.search(r"actually processed: (\d+)", output)
        mean = re.search(r"^latency average = (\d+\.\d+) ms", output, re.MULTILINE)
        if done and not int(done[1]):
            raise ToolError("no transaction ended in the window")
        if not rates or not done or not mean:
            raise ToolError(f"pgbench gave no result: {output.strip()[-200:]}")
        rate, count = Measurement(TRANSACTIONS, float(rates[-1])), int(done[1])
        digest = common.digest_in(output)
        if not digest:
            if params:
                raise ToolError("the digest of pgbench's log is missing")
            return ToolResult([rate, Measurement(LATENCY_MEAN, float(mean[1]) / 1e3, weight=count)])
        histogram = {latency / 1e6: n for latency, n in digest["latencies"]}
        if sum(histogram.values()) != count:
            raise ToolError(f"its log has {sum(histogram.values())} of {count} transactions")
        latency = Measurement(LATENCY_MEAN, digest["total"] / count / 1e6, weight=count)
        first = [latency, rate] if params and params.rate else [rate, latency]
        return ToolResult(
            [*first, Measurement(LATENCY_MAX, digest["longest"] / 1e6)],
            {"": histogram},
            timeline=common.timeline_of(digest),
            buckets=Buckets(1e-6, 2 / 2**pgbench_client.BITS),
        )

    def runs(self, output: str) -> Sequence[ToolRun]:
        said = (
            r"^(?:number of )?(transaction type|scaling factor|query mode|clients|threads): (.*\S)"
        )
        return [
            ToolRun(text, {key.split()[0]: value for key, value in re.findall(said, text, re.M)})
            for text in beginning_at(FIRST_LINE, output)
        ]


def _scenarios_files(
    params: PostgresParams, context: JobContext
) -> tuple[dict[str, str], list[str]]:
    """Their texts by their names on the machines, and each script as pgbench is to be told it."""
    files, scripts = {}, []
    for number, script in enumerate(params.script, 1):
        weighted = re.fullmatch(r"(.+)@(\d+)", script)
        path, weight = weighted.groups() if weighted else (script, "1")
        with under("script"):
            text = files[f"script{number}.sql"] = context.read_file(path)
            if not text.strip():
                raise InputError(f"{path} is empty", "Put a transaction's commands into it.")
        scripts.append(f"script{number}.sql@{weight}")
    if params.schema_file:
        with under("schema"):
            files["schema.sql"] = context.read_file(params.schema_file)
    return files, scripts


def _own_settings(params: PostgresParams) -> dict[str, str]:
    # On its command line, PostgreSQL takes a dash for an underscore.
    spelt = {name.replace("-", "_"): value for name, value in params.settings.items()}
    return common.own_settings(spelt, ("off", "on"), RESERVED)


def _settings(params: PostgresParams, layout: ServiceLayout) -> dict[str, str]:
    # With the two alike, the window reuses the segments that loading wrote, as an old server does.
    wal = f"{max(32, layout.disk_size // 5 // MIB)}MB"
    usual = {
        "shared_buffers": f"{layout.guest.spec.memory // 4 // MIB}MB",
        "max_connections": str(max(100, layout.all_clients + 10)),
        "min_wal_size": wal,
        "max_wal_size": wal,
        "unix_socket_directories": "/tmp",
    }
    return usual | _own_settings(params)


def _is_off(name: str, settings: Mapping[str, str], sql: str) -> bool:
    """Whether the settings or the user's SQL turn it off, in any of PostgreSQL's spellings."""
    off = r"(off?|f(a(l(se?)?)?)?|no?|0)\b"
    in_sql = rf"\b{name}\b['\"]?\s*(=|to|,)\s*['\"]?{off}"
    return bool(re.match(off, settings.get(name, "on"), re.I) or re.search(in_sql, sql, re.I))


def _risks(params: PostgresParams, sql: str) -> Iterator[str]:
    settings = _own_settings(params)
    if params.builtin == "select-only":
        return
    if _is_off("fsync", settings, sql) or _is_off("synchronous_commit", settings, sql):
        yield EARLY_COMMITS
    if _is_off("fsync", settings, sql):
        yield NO_FLUSHES
    if _is_off("fsync", settings, sql) or _is_off("full_page_writes", settings, sql):
        yield TORN_PAGES
    if re.search(r"\b(create|set)\s+unlogged\b", sql, re.IGNORECASE):
        yield UNLOGGED


def _notes(params: PostgresParams, layout: ServiceLayout, scale: int) -> Iterator[str]:
    size = scale * PER_SCALE
    if size < layout.guest.spec.memory * 3 // 4:
        yield (
            f"PostgreSQL's tables of {format_size(size)} fit in the guest's memory, so few of its"
            " reads reach the disk. A larger `scale` changes that."
        )
    if not params.script and params.builtin in (None, "tpcb-like") and scale < layout.all_clients:
        yield (
            f"pgbench's {layout.all_clients} clients wait for one another, since `scale` is only"
            f' {scale}. Raise it, or use builtin = "simple-update".'
        )
