"""A sweep or `--set` must name something that the scenario has."""

import re

import pytest

from tests.helpers import MINIMAL, plan
from vbench.model.errors import InputError


def sweep(key, values="[1, 2]"):
    return f'{MINIMAL}[sweep.x]\nkey = "{key}"\nvalues = {values}\n'


@pytest.mark.parametrize(
    ("key", "absent"),
    [
        ("workloads.nope.bs", "workloads.nope"),
        ("workloads.fio.iodepth", "workloads.fio"),
        ("workloads.qperf.size", "workloads.qperf"),
        ("networks.lan.mtu", "networks.lan"),
        ("cpus.io.cores.work", "cpus.io"),
        ("guests.vm.disks.tset.size", "guests.vm.disks.tset"),
    ],
)
def test_a_sweep_over_nothing_is_refused(key, absent):
    with pytest.raises(InputError, match=f"s.toml:8: sweep.x.key: the scenario has no `{absent}`"):
        plan(sweep(key))


def test_a_sweep_confined_to_variants_that_lack_its_tuning_is_refused():
    variants = 'variants = ["a"]\n[variants.a]\n[variants.b]\ntune.iothread = {}\n'
    with pytest.raises(InputError, match=r"none of this axis's variants has `tune.iothread`"):
        plan(sweep("tune.iothread.aio", '["native", "threads"]') + variants)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("workloads.nope.bs=4k", "no `workloads.nope`"),
        ("workloads.nope.enabled=false", "no `workloads.nope`"),
        ("workloads.fio.bs=4k", "no `workloads.fio`"),
        ("tune.pin.enabled=false", "no `tune.pin`"),
        ("networks.lan.mtu=9000", "no `networks.lan`"),
        ("cpus.io.cores.work=1", "no `cpus.io`"),
        ("guests.nope.vcpus=2", "no `guests.nope`"),
        ("monitors.nope.enabled=false", "`nope`"),
        ("scales.quick.run.iterations=2", "the scale is applied first"),
    ],
)
def test_setting_nothing_is_refused(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        plan(MINIMAL, sets=[text])


def test_what_takes_effect_can_still_be_added():
    assert len(plan(sweep("tune.iothread.aio", '["native", "threads"]')).trials) == 2
    added = plan(sweep("workloads.more.iodepth"), sets=["workloads.more.use=fio"])
    assert [window.name for window in added.trials[0].windows] == ["io", "more", "more"]
    wired = plan(MINIMAL, sets=["networks.lan.mtu=1400", "guests.vm.nics.data.network=lan"])
    assert list(wired.trials[0].guests["vm-0"].nics) == ["data"]
