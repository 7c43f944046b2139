"""The plugins that come with vbench. They use only `vbench.api`, as any other plugin does."""

from typing import Any

from vbench.api import Hypervisor, Report, Tuning, Workload, hookimpl
from vbench_plugins.hypervisors.libvirt import Libvirt
from vbench_plugins.reports.html import Html
from vbench_plugins.tunings.iothread import IoThread
from vbench_plugins.tunings.pin import Pin
from vbench_plugins.workloads.fio import Fio


@hookimpl
def vbench_hypervisors() -> list[Hypervisor]:
    return [Libvirt()]


@hookimpl
def vbench_tunings() -> list[Tuning[Any]]:
    return [IoThread(), Pin()]


@hookimpl
def vbench_workloads() -> list[Workload[Any]]:
    return [Fio()]


@hookimpl
def vbench_reports() -> list[Report]:
    return [Html()]
