"""PostgreSQL, Valkey, nginx and sysbench in real guests, against the tools' own figures."""

import json
import math
import re

import pytest

from tests.helpers import ROOT, info, samples, vbench, windows, write

pytestmark = pytest.mark.guest

GUEST = """
[run]
iterations = 1
warmup = 0
measure = "3s"
[guests.vm]
memory = "512MiB"
disks.test.size = "256MiB"
"""


def run(folder, text, *more, command="run", status=0):
    done = vbench(command, write(folder, text), *more, "--out", folder / "out", status=status)
    return folder / "out", done


def figure(out, workload, metric, machine="all"):
    (row,) = samples(out, workload=workload, metric=metric, machine=machine, valid="true")
    return float(row["value"])


def printed(out, workload, ending="stdout"):
    return next(out.glob(f"raw/*/1/{workload}/{workload}.*.{ending}")).read_text()


def number(pattern, text):
    return float(re.search(pattern, text)[1])


@pytest.fixture(scope="module")
def all_four(tmp_path_factory):
    """The bundled scenario, once."""
    out = tmp_path_factory.mktemp("applications") / "out"
    vbench("run", "applications", "--only", "iothread", "--set", "run.iterations=1", "--out", out)
    return out


def test_postgres_has_pgbenchs_rate(all_four):
    said = printed(all_four, "postgres")
    assert figure(all_four, "postgres", "transactions") == number(r"tps = (\S+)", said)
    (window,) = (one for one in windows(all_four) if one["window"] == "postgres")
    counted = sum(count for _, count in window["histograms"][0]["bins"])
    assert counted == number(r"actually processed: (\d+)", said) > 0


def test_http_has_wrks_rate_and_p99(all_four):
    said = printed(all_four, "http")
    assert figure(all_four, "http", "transactions") == number(r"Requests/sec: +(\S+)", said)
    p99 = number(r"99% +([\d.]+)ms", said) / 1e3
    assert figure(all_four, "http", "latency_p99") == pytest.approx(p99, abs=6e-6)


def test_valkey_has_the_rate_and_p99_of_its_runs_together(all_four):
    said = printed(all_four, "valkey")
    requests = [int(n) for n in re.findall(r"(\d+) requests completed", said)]
    rates = [float(rate) for rate in re.findall(r"throughput summary: (\S+)", said)]
    seconds = sum(n / rate for n, rate in zip(requests, rates, strict=True))
    assert figure(all_four, "valkey", "transactions") == pytest.approx(sum(requests) / seconds)
    p99s = [float(row.split()[4]) / 1e3 for row in re.findall(r"p99 +max\n(.*)", said)]
    assert 0.99 * min(p99s) <= figure(all_four, "valkey", "latency_p99") <= 1.01 * max(p99s)
    assert "keys loaded: 10000" in printed(all_four, "valkey", "server")


def test_sysbench_has_its_own_rates_and_p99(all_four):
    said = printed(all_four, "cpu")
    assert figure(all_four, "cpu", "events") == number(r"events per second: +(\S+)", said)
    buckets = re.findall(r"^ *(\S+) \|[* ]+(\d+)$", said, re.MULTILINE)
    events = [float(ms) for ms, count in buckets for _ in range(int(count))]
    # sysbench rounds the rank to the nearest event, and vbench up. In the tail, two neighbours can
    # be any distance apart.
    rank = 99 * len(events) / 100
    own = number(r"99th percentile: +(\S+)", said)
    assert events[math.floor(rank + 0.5) - 1] == pytest.approx(own, abs=0.006)
    assert figure(all_four, "cpu", "latency_p99") == pytest.approx(
        events[math.ceil(rank) - 1] / 1e3
    )
    moved = number(r"\((\S+) MiB/sec\)", printed(all_four, "memory"))
    assert figure(all_four, "memory", "bandwidth") == pytest.approx(moved * 2**20)


@pytest.mark.parametrize("workload", ["postgres", "valkey", "http"])
def test_a_service_gives_its_progress_and_its_cost(all_four, workload):
    (window,) = (one for one in windows(all_four) if one["window"] == workload)
    (series,) = (one for one in window["series"] if one["case"] == workload)
    assert series["metric"] == "transactions"
    assert len(series["points"]) >= 3 and any(rate for _, rate in series["points"])
    assert samples(all_four, workload=workload, metric="cpu_per_transaction")
    assert f"The rate of {workload}" in (all_four / "report.html").read_text()


def test_such_a_run_can_be_packed(all_four, tmp_path):
    vbench("pack", all_four, "--out", tmp_path / "run.tar.gz")
    assert (tmp_path / "run.tar.gz").exists()


# Comes first in the path. It keeps pgbench's log, shows it, and only then passes it on.
SHOWS_ITS_LOG = """#!/bin/sh
real=$(ls /usr/lib/postgresql/*/bin/pgbench)
case "$*" in *--log*) ;; *) exec "$real" "$@" ;; esac
"$real" "$@" --log-prefix=kept || exit
cat kept.* | tee log.$$ >&2
"""


@pytest.mark.full
def test_the_p99_of_postgres_is_that_of_pgbenchs_log(tmp_path):
    write(tmp_path, SHOWS_ITS_LOG, "pgbench")
    text = GUEST + '[images.guest]\nfiles."/usr/pgsql-shown/bin/pgbench" = "pgbench"\n'
    out, _ = run(tmp_path, text + '[workloads.postgres]\nscale = 1\nmeasure = "20s"\n')
    log = sorted(
        int(row.split()[2]) / 1e6 for row in printed(out, "postgres", "stderr").splitlines()
    )
    assert len(log) > 300
    p99 = log[math.ceil(0.99 * len(log)) - 1]
    assert figure(out, "postgres", "latency_p99") == pytest.approx(p99, rel=0.008)
    assert figure(out, "postgres", "latency_mean") == pytest.approx(sum(log) / len(log))
    assert figure(out, "postgres", "latency_max") == log[-1]


SCHEMA = "CREATE TABLE visits AS SELECT n, 0 AS count FROM generate_series(1, :scale * 100) n;\n"
# Its twentieth transaction stalls. Each ends in an error if an earlier window's rows are there.
STALLS = """\\set done :done + 1
UPDATE visits SET count = count + 1 WHERE n = 1 RETURNING count \\gset
SELECT 1 / (:count = :done)::int;
\\if :done = 20
SELECT pg_sleep(1.5);
\\endif
"""
OWN_SCRIPT = """
[workloads.postgres]
script = "stalls.sql"
schema = "schema.sql"
variables.done = 0
clients = 1
measure = "8s"
[sweep.rate]
key = "workloads.postgres.rate"
values = [20, 30]
"""


@pytest.mark.full
def test_an_own_script_starts_from_the_same_data_and_waits_behind_a_stall(tmp_path):
    write(tmp_path, SCHEMA, "schema.sql")
    (tmp_path / "stalls.sql").write_bytes(STALLS.replace("\n", "\r\n").encode("utf-8-sig"))
    out, done = run(tmp_path, GUEST + OWN_SCRIPT)
    assert [window["reason"] for window in windows(out)] == ["", ""]
    for window in windows(out):
        assert sum(count for latency, count in window["histograms"][0]["bins"] if latency > 0.5) > 8
        assert 0 in [rate for _, rate in window["series"][0]["points"]]
    assert "The answer for postgres latency_mean" in done.stdout


FAULTS = """
[workloads.setting]
use = "postgres"
settings.shared_bufers = "32MB"
[workloads.script]
use = "postgres"
scale = 1
script = "wrong.sql"
[workloads.refused]
use = "http"
settings.deny = "all"
[workloads.directive]
use = "http"
settings.send_file = true
[workloads.full]
use = "valkey"
keys = 100
settings.min-replicas-to-write = 1
"""


@pytest.mark.full
def test_errors_make_a_window_invalid_and_are_named(tmp_path):
    write(tmp_path, "SELECT 1 / random(0, 20);\n", "wrong.sql")
    out, _ = run(tmp_path, GUEST + FAULTS, status=None)
    reasons = {window["window"]: window["reason"] for window in windows(out)}
    assert 'unrecognized configuration parameter "shared_bufers"' in reasons["setting"]
    assert "division by zero" in reasons["script"]
    assert "Non-2xx" in reasons["refused"]
    assert 'unknown directive "send_file"' in reasons["directive"]
    assert "NOREPLICAS" in reasons["full"]
    assert not samples(out, valid="true")


REMOTE = """
[networks.lan]
hosts = "hv"
[guests.vm.nics.lan]
network = "lan"
[guests.client]
count = 2
memory = "256MiB"
nics.lan.network = "lan"
[workloads.postgres]
on = "client"
server = "vm"
scale = 1
clients = 2
threads = 2
settings.synchronous_commit = false
[workloads.valkey]
on = "hv"
server = "vm"
keys = 1000
command = "get"
threads = 2
settings = { appendonly = false, save = "3600 1" }
[workloads.http]
on = "client"
server = "vm"
files = 50
tls = true
[workloads.from-host]
use = "postgres"
on = "hv"
server = "vm"
scale = 1
"""


@pytest.mark.full
def test_clients_on_other_machines_share_one_server(tmp_path):
    sets = ["--set", "run.warmup=1s", "--set", "run.measure=8s", "--set", "run.min_overlap=0.5"]
    out, _ = run(tmp_path, GUEST + REMOTE, *sets)
    assert len(samples(out, metric="transactions", machine="all", valid="true")) == 4
    for workload in ("postgres", "http"):
        own = [figure(out, workload, "transactions", f"client-{n}") for n in (0, 1)]
        assert figure(out, workload, "transactions") == pytest.approx(sum(own))
    assert printed(out, "valkey").count("# process") == 2
    assert "keys loaded: 1000" in printed(out, "valkey", "server")
    assert [(one["workload"], one["kind"]) for one in info(out)["shortcuts"]] == [
        ("postgres", "durability")
    ]


CAPACITY = """
[workloads.postgres]
script = "slow.sql"
schema = "none.sql"
clients = 1
measure = "6s"
[capacity]
key = "workloads.postgres.rate"
range = { min = 5, max = 85, step = 40 }
limits = [{ metric = "latency_p99", value = { max = "1s" } }]
"""


@pytest.mark.full
def test_capacity_raises_the_rate_until_transactions_queue(tmp_path):
    # It serves at most 20 a second, each of which alone would keep the limit.
    write(tmp_path, "SELECT pg_sleep(0.05);\n", "slow.sql")
    write(tmp_path, "SELECT 1;\n", "none.sql")
    out, _ = run(tmp_path, GUEST + CAPACITY, command="capacity")
    (found,) = json.loads((out / "run.json").read_text())["capacity"]
    assert (found["value"], found["confirmed"]) == (5, True)


@pytest.mark.full
def test_the_manuals_short_question_ends_in_a_recommendation(tmp_path):
    page = (ROOT / "docs/guides/applications.md").read_text()
    text = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    assert len(text.splitlines()) <= 12
    sets = ["run={ iterations = 3, warmup = 0, measure = 4 }", "workloads.db.scale=1"]
    sets += ['guests.vm={ vcpus = 1, memory = "512MiB", disks.test.size = "256MiB" }']
    out, done = run(tmp_path, text, *(word for one in sets for word in ("--set", one)))
    assert re.search(r"as a recommendation\n  db: (use|keep) ", done.stdout)
    assert "latency_p99" in done.stdout.partition("as a recommendation")[2]
    comparisons = json.loads((out / "summary.json").read_text())["comparisons"]
    assert len([c for c in comparisons if c["metric"] == "latency_p99"]) == 3
