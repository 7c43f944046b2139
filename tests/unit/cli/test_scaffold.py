"""`vbench plugin new`, `vbench.testing`, and the guide's code."""

import os
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT, builtin_plugins, vbench, write
from vbench.api import Caveat, Knob, Resource, Value
from vbench.cli.scaffold import write_package
from vbench.hookspecs import KINDS
from vbench.model.errors import InputError
from vbench.model.plugins.tuning import Tuning
from vbench.model.results.samples import IOPS, Measurement, ToolResult
from vbench.registry import Registry
from vbench.testing import RecordedHost, check_plugin
from vbench_plugins.workloads.fio import Fio

KIND_NAMES = [kind.__name__.lower() for kind in KINDS.values()]


def pytest_in(folder, *plugins):
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([*map(str, plugins), os.environ.get("PYTHONPATH", "")]),
    }
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--import-mode=importlib", "-p", "no:cacheprovider"],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_each_kind_s_package_passes_its_own_test(tmp_path):
    folders = [write_package(kind, str(tmp_path / f"My_{kind}")) for kind in KIND_NAMES]
    pytest_in(tmp_path, *folders)


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("tuner", "a", "no kind"),
        ("tuning", "a b", "can't name"),
        ("tuning", "pin", "already"),
        ("check", "full", "in the way"),
    ],
)
def test_a_package_is_refused(tmp_path, kind, name, cause):
    (tmp_path / "full").mkdir()
    kept = write(tmp_path / "full", "mine")
    with pytest.raises(InputError, match=cause):
        write_package(kind, str(tmp_path / name))
    assert kept.read_text() == "mine"


def test_the_contracts_catch_faults():
    class Unproven(Tuning):
        """It changes the guest and proves nothing."""

        name = "unproven"

        def apply(self, trial, params, context):
            return trial.with_guests(
                *(guest.with_ram(locked=True) for guest in trial.guests.values())
            )

    class Credulous(Fio):
        """It gives a figure whatever it reads."""

        def parse(self, output, params):
            return ToolResult([Measurement(IOPS, 0.0)])

    for plugin, cause in ((Unproven(), "no Observation"), (Credulous(), "must raise ToolError")):
        with pytest.raises(AssertionError, match=cause):
            check_plugin(plugin, output="x")


def test_the_recorded_host_is_a_lab_s():
    facts = RecordedHost().facts
    assert [core.node for core in facts.cores] == [0, 0, 1, 1] and facts.nics["data0"].details[
        "driver"
    ] == "e1000e"


def test_broken_plugins_are_named_and_stop_nothing(tmp_path):
    hook = "from vbench.api import hookimpl\n{}\ndef {}():\n    return []\n"
    paths = [
        write(tmp_path, "import missing_module", "a.py"),
        write(tmp_path, hook.format("@hookimpl", "vbench_tuning"), "b.py"),
        write(tmp_path, hook.format("", "vbench_tunings"), "c.py"),
    ]
    registry = Registry.load(paths)
    assert registry.entries.keys() == builtin_plugins().entries.keys()
    for problem, cause in zip(
        registry.problems,
        ("a.py was not loaded", "Did you mean `vbench_tunings`", "lacks @hookimpl"),
        strict=True,
    ):
        assert cause in problem


def test_every_hook_is_documented():
    page = (ROOT / "docs/explanations/plugins.md").read_text()
    assert [hook for hook in KINDS if f"| `{hook}` |" not in page] == []


def test_the_guide_s_code_works(tmp_path):
    """Each block that is headed by a file's name is that file's next part."""
    guide = (ROOT / "docs/guides/plugin-guide.md").read_text()
    blocks = re.findall(r"^`(\S+)`[^\n]*:\n\n```\w+\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    assert len(blocks) == len(re.findall("^```(?:python|toml)", guide, re.MULTILINE)) >= 5
    folder = write_package("tuning", str(tmp_path / "acme-ring"))
    for name in dict(blocks):
        assert (folder / name).exists()
        (folder / name).write_text("\n\n".join(code for own, code in blocks if own == name))
    pytest_in(folder, folder)
    module = folder / "vbench_tuning_acme_ring"
    assert (
        "rx ring of data0 = 4096"
        in vbench("plan", folder / "example.toml", "--lab", "--plugin", module).stdout
    )


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        (Value("odd", "hv", Knob.command(["a"], "(", ["a", "{}"]), "1"), "is not valid"),
        (Value("odd", "hv", Knob.command(["a"], r"\d+", ["a", "{}"]), "1"), "needs a group"),
        (Value("odd", "hv", Knob({"kind": "dial"}), "1"), "no kind of knob `dial`"),
        (Value("odd", "vm-0", Knob.file(), "1"), "needs something in `paths`"),
        (Caveat("odd", "hv", Knob.file("/proc/version"), "[", "beware"), "is not valid"),
        (Resource("odd", "hv", None, [], [{"op": "shred"}]), "no operation `shred`"),
    ],
)
def test_a_setting_that_no_agent_could_apply_breaks_the_contract(setting, complaint):
    class Odd(Tuning):
        """Adds one setting."""

        name = "odd"

        def apply(self, trial, params, context):
            return trial.with_settings(setting)

    with pytest.raises(AssertionError, match=complaint):
        check_plugin(Odd())


def test_a_new_plugin_s_folder_loads_without_being_installed(tmp_path):
    folder = write_package("tuning", str(tmp_path / "acme"))
    registry = Registry.load([folder])
    assert ("tuning", "acme") in registry.entries and not registry.problems
    (folder / "pyproject.toml").write_text("[project]\n")
    with pytest.raises(InputError, match=r"has no \[project.entry-points.vbench\]"):
        Registry.load([folder])
