import json
import subprocess
import tomllib

import jsonschema
import pytest

from tests.helpers import MINIMAL, vbench, write
from vbench.scenario.loader import bundled_scenarios


def test_a_bad_scenario_exits_2_before_anything_starts(tmp_path, private_state):
    write(tmp_path, MINIMAL + "iodepht = 4\n")
    done = vbench("run", "s.toml", status=2, cwd=tmp_path)
    assert (
        done.stderr
        == "error: s.toml:7: workloads.io.iodepht: unknown key\n  Did you mean `iodepth`?\n"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["s.toml"]
    assert not list(private_state.iterdir())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["proxmox"], "`proxmox-qd1`"),
        (["proxmox-qd1", "--only", "pined"], "`pinned`"),
        (["proxmox-qd1", "--scale", "quik"], "`quick`"),
        (["proxmox-qd1", "--set", "oops"], "KEY=VALUE"),
        (["proxmox-qd1", "--out", "/etc"], "not an empty directory"),
    ],
)
def test_bad_arguments(arguments, said):
    assert said in vbench("run", *arguments, status=2).stderr


def test_plan_as_json():
    made = json.loads(vbench("plan", "proxmox-qd1", "--json").stdout)
    assert {"untuned", "iothread", "pinned", "bare-metal"} <= {t["variant"] for t in made["trials"]}


def test_domains_satisfy_libvirts_schema(tmp_path):
    sets = ["--set", "guests.vm.disks.b.bus=virtio", "--set", "workloads.qd1.disk=test"]
    domains = vbench("plan", "proxmox-qd1", "--xml", *sets).stdout.strip().split("\n\n")
    assert len(domains) >= 3
    for domain in domains:
        subprocess.run(
            ["virt-xml-validate", write(tmp_path, domain, "d.xml"), "domain"], check=True
        )


def test_the_schema_accepts_every_bundled_scenario_and_knows_plugins():
    schema, listed = json.loads(vbench("schema").stdout), vbench("list").stdout
    for name, path in bundled_scenarios().items():
        jsonschema.validate(tomllib.loads(path.read_text()), schema)
        assert name in listed
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(MINIMAL + 'rw = "sideways"'), schema)


def test_a_broken_plugin_is_named_and_stops_nothing(tmp_path):
    broken = write(tmp_path, "import nonesuch", "broken.py")
    text = "from vbench.api import hookimpl\n@hookimpl\ndef vbench_tuning(): return []"
    done = vbench(
        "plugin", "list", "--plugin", broken, "--plugin", write(tmp_path, text, "typo.py")
    )
    assert "broken.py was not loaded: ModuleNotFoundError" in done.stderr
    assert "Did you mean `vbench_tunings`?" in done.stderr
    assert all(name in done.stdout for name in ("libvirt", "fio", "iothread", "pin", "html"))
