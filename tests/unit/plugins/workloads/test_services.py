"""postgres, valkey and http: how they are planned, and what is read of their tools' output."""

import json
import random
import subprocess
import sys

import pytest

from tests.helpers import FIXTURES, builtin_plugins, plan, trial, write
from vbench.api import InputError, ToolError, Workload, combine, percentile
from vbench.plan.storage.shortcuts import shortcuts
from vbench.scenario.site import Site
from vbench_plugins.workloads.services import pgbench_client, valkey_client

GUEST = '[guests.vm]\nvcpus = 4\nmemory = "4GiB"\ndisks.test.size = "32GiB"\n'
SERVICES = ["postgres", "valkey", "http"]


def job_of(use, *sets, text="", **options):
    made = plan(f'{GUEST}[workloads.app]\nuse = "{use}"\n{text}', sets=sets, **options)
    made.refuse_obstacles()
    return made.trials[0].tasks()[0].job


def order_of(job):
    return json.loads(job.files["order.json"])["argv"]


def parsed(tool, change=lambda text: text, **params):
    plugin = builtin_plugins().get(Workload, tool)
    text = change((FIXTURES / f"tools/{tool}.txt").read_text())
    return plugin.parse(text, plugin.params(**params))


def figures(result):
    return {one.metric.name: one.value for one in combine([result]).measurements}


def test_postgres_sizes_itself_from_the_guest():
    job = job_of("postgres")
    assert {"--client=16", "--jobs=2", "--builtin=tpcb-like"} <= set(order_of(job))
    assert job.server_setup.env["SCALE"] == "273"
    assert {"shared_buffers=1024MB", "max_wal_size=6553MB"} <= set(job.server.argv)
    assert job_of("postgres", "guests.vm.disks.test.size=1GiB").server_setup.env["SCALE"] == "17"


@pytest.mark.parametrize("use", SERVICES)
def test_every_variant_gets_the_same_data_and_load(use):
    larger = '[variants.small]\n[variants.large]\nset."guests.vm" = { vcpus = 8, memory = "16GiB", disks.test.size = "64GiB" }\n'
    made = plan(f"{GUEST}[workloads.{use}]\n{larger}")
    small, large = (trial(made, name).tasks()[0].job for name in ("small", "large"))
    assert small.server_setup.env == large.server_setup.env
    assert (small.measure, small.files) == (large.measure, large.files)


def test_the_servers_settings_come_after_vbenchs_own():
    job = job_of("postgres", 'workloads.app.settings={ Shared-Buffers = "1 GB", jit = false }')
    assert {"shared_buffers=1 GB", "jit=off"} <= set(job.server.argv)
    assert "shared_buffers=1024MB" not in job.server.argv
    job = job_of("valkey", "workloads.app.settings={ io-threads = 4, activedefrag = true }")
    assert "--io-threads 4 --activedefrag yes" in " ".join(job.server.argv)
    job = job_of("http", "workloads.app.settings={ multi_accept = true, sendfile = false }")
    events, http = job.files["nginx.conf"].split("events {")[1].split("http {")
    assert "multi_accept on;" in events and "sendfile off;" in http and "sendfile on" not in http


@pytest.mark.parametrize(
    ("use", "setting", "message"),
    [
        ("postgres", "settings.port=1", "vbench sets this itself"),
        ("postgres", "settings={ jit = true, JIT = false }", "given twice"),
        ("postgres", "scale=2000", "too much for the disk"),
        ("postgres", "rate=inf", "not valid"),
        ("postgres", "threads=3", "can't share 16 connections"),
        ("postgres", "measure=1.5s", "whole number of seconds"),
        ("postgres", "script=none.sql", "none.sql"),
        ("postgres", "disk=other", "has no disk `other`"),
        ("valkey", "keys=100000000", "too much for the guest's memory"),
        ("valkey", 'settings.save="1 1\\nport 1"', "line break"),
        ("valkey", "rate=5", "unknown key"),
        ("http", 'settings.gzip="on; root /"', "no value for nginx"),
        ("http", "files=9000000", "too much for the disk"),
        ("http", "on=hv", "can't run on hv"),
    ],
)
def test_what_is_refused(use, setting, message):
    with pytest.raises(InputError, match=message):
        job_of(use, f"workloads.app.{setting}")


@pytest.mark.parametrize(
    ("use", "settings", "count"),
    [
        ("postgres", "{}", 0),
        ("postgres", '{ synchronous_commit = "local", fsync = "ON", commit_delay = 0 }', 0),
        *(
            ("postgres", f"{{ synchronous_commit = {no} }}", 1)
            for no in ("false", 0, '"OF"', '"n"')
        ),
        ("postgres", '{ Full-Page-Writes = "f" }', 1),
        ("postgres", "{ fsync = false }", 3),
        ("valkey", "{}", 0),
        ("valkey", '{ appendfsync = "everysec" }', 1),
        ("valkey", "{ no-appendfsync-on-rewrite = true }", 1),
        ("valkey", '{ appendfsync = "no" }', 2),
        ("valkey", '{ appendonly = "No" }', 3),
    ],
)
def test_settings_that_give_up_durability_are_marked(use, settings, count):
    made = plan(f"{GUEST}[workloads.{use}]\nsettings = {settings}\n")
    assert [one.kind for one in shortcuts(made.trials)] == ["durability"] * count


@pytest.mark.parametrize(
    "sql",
    [
        "SET synchronous_commit TO off;",
        "select set_config('synchronous_commit', 'off', false);",
        "CREATE UNLOGGED TABLE t (n int);",
    ],
)
def test_so_is_sql_that_does(tmp_path, sql):
    write(tmp_path, sql, "mine.sql")
    assert job_of("postgres", text='script = "mine.sql"', folder=tmp_path).risks


def test_own_scripts_have_weights_and_the_scale(tmp_path):
    for name in ("a b.sql", "c.sql", "tables.sql"):
        write(tmp_path, f"-- {name}\n", name)
    text = 'script = ["a b.sql@9", "c.sql"]\nschema = "tables.sql"\nvariables.who = "o\'hara; x"'
    job = job_of("postgres", text=text, folder=tmp_path)
    wanted = {"--scale=273", "--file=script1.sql@9", "--file=script2.sql@1"}
    assert wanted | {"--define=who=o'hara; x"} <= set(order_of(job))
    assert job.files["script1.sql"] == "-- a b.sql\n" and not job.server_setup.env["TABLES"]


NETWORK = '[networks.lan]\nhosts = "hv"\n[guests.vm.nics.lan]\nnetwork = "lan"\n'


def test_an_own_script_needs_a_grant_to_run_on_a_host(tmp_path):
    write(tmp_path, "\\shell touch /etc/x\n", "mine.sql")
    text, options = (
        'on = "hv"\nserver = "vm"\n',
        {"site": Site().in_namespaces(), "folder": tmp_path},
    )
    made = plan(f'{GUEST}[workloads.postgres]\n{text}script = "mine.sql"\n{NETWORK}', **options)
    assert any("own programs for `postgres`" in one.error.message for one in made.obstacles)
    made = plan(f"{GUEST}[workloads.postgres]\n{text}{NETWORK}", **options)
    assert not any("own programs" in one.error.message for one in made.obstacles)


def test_clients_share_one_server_whose_disk_counts_as_written():
    clients = '[guests.client]\ncount = 9\nnics.lan.network = "lan"\n'
    text = f'{GUEST}{NETWORK}{clients}[workloads.postgres]\non = "client"\nserver = "vm"\n'
    (only,) = plan(text, site=Site().in_namespaces()).trials
    first, *others = only.tasks()
    assert first.job.server and first.filesystem.on == "vm-0"
    assert not any(task.job.server or task.filesystem for task in others)
    assert all(task.server == first.server for task in others)
    assert "max_connections=154" in first.job.server.argv
    assert only.written() == only.formatted() == {only.guests["vm-0"].disks["test"].backing}


@pytest.mark.parametrize("other", ["fio", "valkey"])
def test_no_other_workload_of_the_window_may_have_its_disk(other):
    text = f'{GUEST}[workloads.postgres]\ndisk = "test"\n[workloads.{other}]\nwith = "postgres"\n'
    with pytest.raises(InputError, match=f"`{other}` would use the disk `test`"):
        plan(text + 'disk = "test"\n')
    assert plan(text + 'disk = "more"\n', sets=["guests.vm.disks.more.size=1GiB"])


def test_the_figures_are_the_tools_own():
    assert figures(parsed("postgres"))["transactions"] == 40.147435
    wrk = figures(parsed("http"))
    assert (wrk["transactions"], wrk["latency_p50"], wrk["latency_p99"]) == (
        2217.54,
        7.055e-3,
        14.599e-3,
    )
    valkey = figures(parsed("valkey"))
    assert valkey["transactions"] == pytest.approx(
        2721 / (1295 / 759.53 + 849 / 653.08 + 577 / 557.49)
    )
    assert 24.063e-3 <= valkey["latency_p99"] <= 28.975e-3
    cpu = figures(parsed("sysbench"))
    assert (cpu["events"], cpu["latency_p99"]) == (666.28, 2.145e-3)


def test_the_p99_of_sysbench_covers_at_least_99_percent_of_its_events():
    """Of 160 events it is the 159th, where sysbench takes the 158th. Of 200 it is the 198th."""

    def p99(quick):
        buckets = "".join(
            f"{ms:12.3f} |{'':40} {count}\n" for ms, count in ((1.184, quick), (5.0, 1), (9.0, 1))
        )
        result = parsed("sysbench", lambda text: buckets + text[text.index("CPU speed") :])
        return figures(result)["latency_p99"]

    assert (p99(158), p99(198)) == (5e-3, 1.184e-3)


def test_at_a_fixed_rate_latency_is_the_headline():
    for tool in ("postgres", "sysbench"):
        assert parsed(tool, rate=10).measurements[0].metric.name == "latency_mean"


@pytest.mark.parametrize(
    ("tool", "old", "new", "message"),
    [
        ("postgres", "failed transactions: 0", "failed transactions: 3", "3 transactions failed"),
        ("postgres", "processed: 162", "processed: 163", "162 of 163"),
        ("postgres", '{"latencies"', "", "digest"),
        ("http", "Requests/sec", "  Non-2xx or 3xx responses: 1\nRequests/sec", "Non-2xx"),
        ("http", "Requests/sec", "  Socket errors: timeout 2\nRequests/sec", "timeout 2"),
        ("valkey", "# process 1", "Error from server: OOM", "OOM"),
        ("sysbench", "Threads started!", "FATAL: The event queue is full.", "queue is full"),
    ],
)
def test_an_error_gives_no_figure(tool, old, new, message):
    with pytest.raises(ToolError, match=message):
        parsed(tool, lambda text: text.replace(old, new))


def test_a_latency_that_valkey_benchmark_has_capped_gives_no_mean():
    found = figures(parsed("valkey", lambda text: text.replace("   34.975\n", " 3000.319\n")))
    assert "latency_p99" in found and not {"latency_mean", "latency_max"} & found.keys()


def test_each_of_valkey_benchmarks_own_reports_keeps_its_percentiles():
    plugin = builtin_plugins().get(Workload, "valkey")
    text = (FIXTURES / "tools/valkey.txt").read_text().rpartition('{"step"')[0]
    found = [figures(plugin.parse(run.output, None)) for run in plugin.runs(text)]
    assert [one["latency_p50"] * 1e3 for one in found] == pytest.approx(
        [9.407, 10.655, 12.695], rel=0.005
    )
    assert [one["latency_p99"] * 1e3 for one in found] == pytest.approx(
        [18.495, 24.063, 28.975], rel=0.005
    )


# Writes each thread's log where pgbench does, in pieces that end within lines.
LOGGER = """
import json, os, sys
for thread, rows in enumerate(json.load(open("rows.json"))):
    with open(f"log.{os.getpid()}" + (f".{thread}" if thread else ""), "w", buffering=4096) as log:
        for number, (latency, end) in enumerate(rows):
            log.write(f"{thread} {number} {latency} 0 {end // 10**6} {end % 10**6} 7\\n")
"""


def test_the_digest_of_a_long_log_from_several_threads(tmp_path):
    dice, start = random.Random(1), 1_800_000_000 * 10**6
    # Nothing ends in the third half second.
    ends = [start + n * 20 + (500_000 if n >= 50_000 else 0) for n in range(100_000)]
    rows = [[(int(dice.lognormvariate(7, 1)) * (end > start), end) for end in ends] for _ in "abc"]
    write(tmp_path, json.dumps(rows), "rows.json")
    order = {"argv": [sys.executable, "-c", LOGGER], "threads": 3, "step": 0.5, "tick": 0.01}
    write(tmp_path, json.dumps({**order, "warmup": 0, "measure": 3}), "order.json")
    argv = [sys.executable, "-IS", pgbench_client.__file__]
    digest = json.loads(subprocess.check_output(argv, cwd=tmp_path, env={"VBENCH_SECRET": "s"}))
    latencies = sorted(latency for own in rows for latency, _ in own)
    assert (digest["total"], digest["longest"]) == (sum(latencies), latencies[-1])
    p99 = percentile(dict(digest["latencies"]), 0.99)
    assert p99 == pytest.approx(latencies[297_000 - 1], rel=0.008)
    assert digest["counts"] == pytest.approx([75_000, 75_000, 0, 75_000, 75_000], abs=3)
    assert 49 <= len(set(range(250)).difference(digest["ticks"])) <= 50


def test_a_stretch_of_progress_is_spread_over_its_steps():
    assert list(valkey_client.in_steps(0.25, 1.25, 100, 0.5)) == [(0, 25), (1, 50), (2, 25)]


def test_sysbench_sizes_its_blocks_and_refuses_the_other_tests_keys():
    argv = job_of("sysbench", "workloads.app.test=memory", "run.warmup=0").measure.argv
    assert {"--threads=4", f"--memory-block-size={256 << 20}", "--memory-total-size=0"} <= set(argv)
    with pytest.raises(InputError, match="has no `block`"):
        job_of("sysbench", "workloads.app.block=1MiB")
    with pytest.raises(InputError, match="don't fit"):
        job_of("sysbench", "workloads.app.test=memory", "workloads.app.block=1GiB")
