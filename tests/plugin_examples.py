"""Parameters with which each built-in plugin can be planned, and what each tool prints."""

from tests.helpers import FIXTURES

TUNINGS = {
    "auto-converge": {},
    "bandwidth": {"rate": "1Gbit/s"},
    "bind-memory": {},
    "compression": {},
    "fifo": {},
    "unthrottle": {},
    "isolate": {"on": "hv", "cpus": "1"},
    "multifd": {},
    "post-copy": {},
    "coalesce": {"nic": "data", "rx_usecs": 1},
    "cpu": {"model": "EPYC"},
    "cstates": {"max_latency": "5us"},
    "domain-xml": {"xml": '<clock offset="utc"><timer name="hpet" present="no"/></clock>'},
    "governor": {"governor": "performance"},
    "haltpoll": {},
    "host-haltpoll": {"poll": "50us"},
    "hugepage-pool": {"each_node": "8MiB"},
    "hugepages": {},
    "limit": {"iops": 500, "bandwidth": "50MB/s"},
    "ionice": {"class": "idle"},
    "iothread": {},
    "irq": {"nic": "data", "cpus": "1"},
    "kernel-args": {"on": "vm", "args": "mitigations=off"},
    "ksm": {"merge": True},
    "memory-budget": {"size": "200MiB"},
    "swap": {"zswap": True},
    "balloon": {"to": "200MiB"},
    "free-page-reporting": {},
    "l3-cache": {"cpus": "1"},
    "memory": {"balloon": False},
    "numa": {"on": "hv", "balancing": False},
    "offload": {"nic": "data", "features": {"generic-receive-offload": False}},
    "pin": {},
    "qeth": {"nic": "data"},
    "qm-options": {"options": {"tablet": False}},
    "renice": {"nice": 1},
    "reserve": {"on": "vm", "cpus": "1"},
    "rx-batch": {"frames": 8},
    "scheduler": {"on": "vm", "migration_cost": "5ms"},
    "sev": {},
    "smc": {"on": "vm"},
    "steady": {},
    "sysctl": {"on": "vm", "values": {"vm.swappiness": 1}},
    "sysfs": {"on": "vm", "values": {"/sys/kernel/mm/ksm/run": 1}},
    "thp": {"on": "hv", "mode": "never"},
    "topology": {},
    "tuned": {"profile": "virtual-host"},
    "xen-dom0": {"governor": "performance"},
}
WORKLOADS = {
    "command": {"run": "true", "metrics": {"n": {"pattern": r"n=(\d+)", "better": "higher"}}},
    "cyclictest": {},
    "fio": {},
    "oslat": {},
    "stress-ng": {},
    "http": {},
    "postgres": {},
    "sysbench": {},
    "valkey": {},
    "hpcc": {"measure": "completion"},
    "iperf3": {"server": "hv"},
    "iscsi": {"server": "hv", "size": "16MiB"},
    "netperf": {"server": "hv"},
    "npb": {"kernel": "ep", "measure": "completion"},
    "qperf": {"server": "hv"},
    "stream": {},
    "transfer": {"server": "hv", "size": "1MiB"},
    "uperf": {"server": "hv"},
    "working-set": {},
}
PARAMS = {
    "tuning": TUNINGS,
    "workload": WORKLOADS,
    "storage": {
        "nvme-tcp": {"address": "192.0.2.1", "nqn": "nqn.2026-01.example:disk"},
        "pool": {"name": "default-pool"},
        "rbd": {"pool": "vms"},
        "storage": {"name": "local-lvm"},
    },
}


def _fixture(name):
    return (FIXTURES / name).read_text()


NPB = """\
 EP Benchmark Completed.
 Class           =                        C
 Time in seconds =                    12.50
 Total processes =                        4
 Mop/s total     =                   687.19
 Verification    =               SUCCESSFUL
"""
OUTPUTS = {
    "command": "n=12\n",
    **{tool: _fixture(f"tools/{tool}.txt") for tool in ("cyclictest", "oslat", "stress-ng")},
    **{tool: _fixture(f"tools/{tool}.txt") for tool in ("http", "postgres", "sysbench", "valkey")},
    "fio": _fixture("fio-3.39-read.json"),
    "hpcc": _fixture("hpcc-summary.txt"),
    "iperf3": _fixture("tools/iperf3-bidir.json"),
    "iscsi": _fixture("iscsi-perf.txt"),
    "netperf": _fixture("tools/netperf-selectors.txt"),
    "npb": NPB,
    "qperf": "tcp_bw:\n    bw  =  100 MB/sec\n",
    "stream": _fixture("tools/stream-table.txt") + "Solution Validates\n",
    "transfer": _fixture("transfer-plain.json"),
    "uperf": _fixture("uperf-rr.txt"),
    "working-set": '{"seconds": 1.0, "latencies": [[2000, 9], [5000, 1]]}',
    "csv": _fixture("samples/unpaired.csv"),
}
