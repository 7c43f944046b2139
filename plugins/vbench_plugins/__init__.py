"""The plugins that come with vbench. They use only `vbench.api`, as any other plugin does."""

from typing import Any

from vbench.api import (
    Action,
    Backend,
    Check,
    Exporter,
    Hypervisor,
    Importer,
    Monitor,
    Network,
    Report,
    Rule,
    Storage,
    Topology,
    Tuning,
    Workload,
    hookimpl,
)
from vbench_plugins.actions.backup import Backup
from vbench_plugins.actions.balloon import MoveBalloon
from vbench_plugins.actions.migration import LiveMigration
from vbench_plugins.actions.snapshot import Snapshot
from vbench_plugins.backends.filesystems import Btrfs, Ext4, Xfs
from vbench_plugins.backends.lvm import Lvm, LvmThin
from vbench_plugins.backends.zfs import Zfs
from vbench_plugins.checks.hardware import Cpus, Nics
from vbench_plugins.checks.interference import Interference
from vbench_plugins.checks.platform import Firmware, Pcie
from vbench_plugins.checks.usage import Usage
from vbench_plugins.checks.virtualization import Virtualization
from vbench_plugins.exporters.libvirt import LibvirtDiff
from vbench_plugins.exporters.proxmox import QmCommands
from vbench_plugins.exporters.tuned import TunedProfile
from vbench_plugins.hypervisors.libvirt import Libvirt
from vbench_plugins.hypervisors.proxmox import Proxmox
from vbench_plugins.hypervisors.xen import Xen
from vbench_plugins.importers.csv import Csv
from vbench_plugins.monitors.boot import BootTime
from vbench_plugins.monitors.cost import Cost
from vbench_plugins.monitors.counters import HostState
from vbench_plugins.monitors.forwarding import Forwarding
from vbench_plugins.monitors.kvm import Kvm
from vbench_plugins.monitors.memory import MemoryUse
from vbench_plugins.monitors.power import PowerDraw
from vbench_plugins.monitors.scheduling import Scheduling
from vbench_plugins.monitors.warmup import WarmUp
from vbench_plugins.networks.bridges import Bridge, Vxlan
from vbench_plugins.networks.direct import Direct
from vbench_plugins.networks.ovs import OpenVSwitch
from vbench_plugins.reports.github_action import GitHubActionBenchmark
from vbench_plugins.reports.html import Html
from vbench_plugins.reports.junit import JUnit
from vbench_plugins.reports.markdown import Markdown
from vbench_plugins.reports.otava import Otava
from vbench_plugins.reports.pictures import Png, Svg
from vbench_plugins.reports.terminal import Terminal
from vbench_plugins.rules import (
    cpu,
    crowding,
    disks,
    host,
    limits,
    machine,
    memory,
    nics,
    placement,
    watched,
    windows,
)
from vbench_plugins.storage.nvme_tcp import NvmeTcp
from vbench_plugins.storage.pool import LibvirtPool
from vbench_plugins.storage.proxmox import ProxmoxStorage
from vbench_plugins.storage.rbd import Rbd
from vbench_plugins.topologies.nfv import Nfv
from vbench_plugins.tunings.adapters import Offload, Qeth
from vbench_plugins.tunings.backing import Memory, Sev
from vbench_plugins.tunings.ballooning import Ballooned, FreePageReporting
from vbench_plugins.tunings.batching import RxBatch
from vbench_plugins.tunings.idle import CStates, Governor, GuestHaltPoll, HostHaltPoll
from vbench_plugins.tunings.interrupts import Coalesce, Irq
from vbench_plugins.tunings.iothread import IoThread
from vbench_plugins.tunings.kernel import KernelArguments, Sysctl, Sysfs
from vbench_plugins.tunings.limit import UsageLimit
from vbench_plugins.tunings.memory import Ksm, L3Cache
from vbench_plugins.tunings.migration import AutoConverge, Bandwidth, Compression, Multifd, PostCopy
from vbench_plugins.tunings.native import DomainXml
from vbench_plugins.tunings.overcommit import MemoryBudget, Swap
from vbench_plugins.tunings.pages import HugePagePool, HugePages
from vbench_plugins.tunings.pin import Pin, Reserve
from vbench_plugins.tunings.policies import Numa, Scheduler, Thp
from vbench_plugins.tunings.priority import Ionice, Renice
from vbench_plugins.tunings.qm_options import QmOptions
from vbench_plugins.tunings.realtime import Fifo, Isolate, Unthrottle
from vbench_plugins.tunings.smc import Smc
from vbench_plugins.tunings.steady import Steady
from vbench_plugins.tunings.topology import BindMemory, CpuModel, VirtualTopology
from vbench_plugins.tunings.tuned import Tuned
from vbench_plugins.tunings.xen import XenDom0
from vbench_plugins.workloads.command import AnyCommand
from vbench_plugins.workloads.fio import Fio
from vbench_plugins.workloads.iperf3 import Iperf3
from vbench_plugins.workloads.iscsi import Iscsi
from vbench_plugins.workloads.mpi import Hpcc, Npb
from vbench_plugins.workloads.netperf import Netperf
from vbench_plugins.workloads.qperf import Qperf
from vbench_plugins.workloads.realtime import Cyclictest, Oslat
from vbench_plugins.workloads.services.nginx import Http
from vbench_plugins.workloads.services.postgres import Postgres
from vbench_plugins.workloads.services.valkey import Valkey
from vbench_plugins.workloads.stream import Stream
from vbench_plugins.workloads.stress import StressNg
from vbench_plugins.workloads.sysbench import Sysbench
from vbench_plugins.workloads.transfer import Transfer
from vbench_plugins.workloads.uperf import Uperf
from vbench_plugins.workloads.working_set import WorkingSet


@hookimpl
def vbench_hypervisors() -> list[Hypervisor]:
    return [Libvirt(), Proxmox(), Xen()]


@hookimpl
def vbench_tunings() -> list[Tuning[Any]]:
    return [
        IoThread(),
        Pin(),
        Coalesce(),
        Irq(),
        GuestHaltPoll(),
        HostHaltPoll(),
        CStates(),
        Governor(),
        KernelArguments(),
        Sysctl(),
        Sysfs(),
        Reserve(),
        Renice(),
        Ionice(),
        UsageLimit(),
        Ksm(),
        MemoryBudget(),
        Swap(),
        Ballooned(),
        FreePageReporting(),
        L3Cache(),
        RxBatch(),
        Smc(),
        Offload(),
        Qeth(),
        VirtualTopology(),
        BindMemory(),
        CpuModel(),
        HugePages(),
        HugePagePool(),
        Memory(),
        Sev(),
        Thp(),
        Numa(),
        Scheduler(),
        Tuned(),
        Steady(),
        DomainXml(),
        QmOptions(),
        XenDom0(),
        Fifo(),
        Unthrottle(),
        Isolate(),
        Multifd(),
        Compression(),
        AutoConverge(),
        PostCopy(),
        Bandwidth(),
    ]


@hookimpl
def vbench_workloads() -> list[Workload[Any]]:
    return [
        Fio(),
        Qperf(),
        Iperf3(),
        AnyCommand(),
        Uperf(),
        Netperf(),
        Transfer(),
        Iscsi(),
        Stream(),
        Npb(),
        Hpcc(),
        Cyclictest(),
        Oslat(),
        StressNg(),
        Postgres(),
        Valkey(),
        Http(),
        Sysbench(),
        WorkingSet(),
    ]


@hookimpl
def vbench_actions() -> list[Action[Any]]:
    return [LiveMigration(), Snapshot(), Backup(), MoveBalloon()]


@hookimpl
def vbench_topologies() -> list[Topology[Any]]:
    return [Nfv()]


@hookimpl
def vbench_monitors() -> list[Monitor[Any]]:
    return [
        Cost(),
        PowerDraw(),
        Kvm(),
        Scheduling(),
        HostState(),
        WarmUp(),
        Forwarding(),
        BootTime(),
        MemoryUse(),
    ]


@hookimpl
def vbench_checks() -> list[Check]:
    return [Virtualization(), Cpus(), Nics(), Pcie(), Firmware(), Interference(), Usage()]


@hookimpl
def vbench_reports() -> list[Report]:
    return [Otava(), GitHubActionBenchmark(), Html(), Markdown(), Terminal(), JUnit(), Svg(), Png()]


@hookimpl
def vbench_exporters() -> list[Exporter]:
    return [LibvirtDiff(), QmCommands(), TunedProfile()]


@hookimpl
def vbench_storage() -> list[Storage[Any]]:
    return [NvmeTcp(), LibvirtPool(), ProxmoxStorage(), Rbd()]


@hookimpl
def vbench_backends() -> list[Backend[Any]]:
    return [Ext4(), Xfs(), Btrfs(), Lvm(), LvmThin(), Zfs()]


@hookimpl
def vbench_networks() -> list[Network[Any]]:
    return [Bridge(), Vxlan(), Direct(), OpenVSwitch()]


@hookimpl
def vbench_importers() -> list[Importer]:
    return [Csv()]


@hookimpl
def vbench_rules() -> list[Rule]:
    return [
        limits.Limits(),
        disks.DiskRule(),
        nics.NicRule(),
        cpu.Cpu(),
        windows.Windows(),
        machine.Machine(),
        memory.Balloon(),
        memory.MemorySize(),
        memory.Pages(),
        crowding.Crowding(),
        placement.Pins(),
        placement.Nodes(),
        host.Power(),
        host.NumaBalancing(),
        watched.WatchedThreads(),
        watched.WatchedMemory(),
        watched.WatchedDevices(),
    ]
