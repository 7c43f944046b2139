"""Two plugins with one name."""

from tests.helpers import write
from vbench.api import Workload
from vbench.registry import Registry

OWN_WORKLOAD = """
from vbench.api import Workload, hookimpl

class Own(Workload):
    name = "NAME"
    job = parse = packages = None

@hookimpl
def vbench_workloads():
    return [Own()]
"""


def test_a_user_s_plugin_takes_the_place_of_a_built_in_one(tmp_path):
    paths = [write(tmp_path, OWN_WORKLOAD.replace("NAME", "fio"), f"{n}.py") for n in "ab"]
    registry = Registry.load(paths)
    assert type(registry.get(Workload, "fio")).__module__.endswith("_a")
    first, second = registry.problems
    assert "a.py: the workload `fio` is used in place of the built-in one" in first
    assert "b.py: the workload `fio` is ignored, because" in second
