"""A run directory is data: nothing in it is started, and nothing is written outside it."""

import contextlib
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.definitions import SLOW
from tests.helpers import MINIMAL, info, vbench, write
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands
from vbench import campaign
from vbench.api import InputError, VbenchError

pytestmark = pytest.mark.usefixtures("own_cache")
SCENARIO = f"""{MINIMAL}
[run]
iterations = 3
[origin]
source = "VM"
[variants.plain]
[variants.tuned]
tune.iothread = {{}}
"""
WITHOUT_ORIGIN = SCENARIO.replace('[origin]\nsource = "VM"\n', "")


@pytest.fixture
def outside(tmp_path):
    """A user's own files. The plugin and the site each leave a file `started` when they are used."""
    folder = tmp_path / "outside"
    folder.mkdir()
    write(folder, f"open('{folder}/started', 'w')\n", "plugin.py")
    write(folder, f'Match exec "touch {folder}/started"\n  ProxyCommand false\n', "ssh_config")
    write(folder, 'ssh_config = "ssh_config"\n[hosts.hv]\nssh = "hv"\ntune = true\n', "site.toml")
    write(folder, SLOW.replace("Orders", "PRIVATE"), "vm.xml")
    write(folder, "PRIVATE;stack 1\n", "notes.txt")
    return folder


def interrupted(folder, text, **options):
    with simulated_hosts(stop_after=4), pytest.raises(KeyboardInterrupt):
        campaign.run(write(folder, text), out=folder / "run", **options)
    return folder / "run"


def receive(monkeypatch, tmp_path):
    """From here on, the commands are another user's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other-user"))


def test_one_s_own_run_resumes_with_all_that_was_allowed(tmp_path, outside):
    allowed = {"site": outside / "site.toml", "plugins": outside / "plugin.py", "tune_host": True}
    out = interrupted(tmp_path, SCENARIO, allow_paths=outside, **allowed)
    (outside / "started").unlink()
    with simulated_hosts() as sites:
        assert campaign.resume(out.rename(tmp_path / "moved")).is_whole
    assert (outside / "started").exists()
    assert (sites[0].source.path, sites[0].readable) == (outside / "site.toml", (outside,))


@pytest.mark.parametrize("is_edited", [False, True])
def test_another_s_run_is_given_them_again(tmp_path, outside, monkeypatch, is_edited):
    out = interrupted(tmp_path, SCENARIO, plugins=outside / "plugin.py", tune_host=True)
    (outside / "started").unlink()
    if is_edited:
        write(out, SCENARIO + "# and sent back\n", "scenario.toml")
    else:
        receive(monkeypatch, tmp_path)
    said = " ".join(vbench("resume", out, "--tune-host", status=2).stderr.split())
    assert f"vbench resume {out} --plugin {outside}/plugin.py --tune-host" in said
    assert not (outside / "started").exists()
    with simulated_hosts():
        assert campaign.resume(out, plugins=outside / "plugin.py", tune_host=True).is_whole


def test_another_s_run_reads_no_file_beside_the_scenario_that_it_names(tmp_path, monkeypatch):
    write(tmp_path, "a key", "id_rsa")
    out = interrupted(tmp_path, SCENARIO + '[images.guest]\nfiles = { "/key" = "id_rsa" }\n')
    receive(monkeypatch, tmp_path)
    (out / "files/id_rsa").unlink()
    with simulated_hosts():
        with pytest.raises(InputError, match="id_rsa, which it has no copy of, and may not read"):
            campaign.resume(out)
        assert campaign.resume(out, allow_paths=tmp_path).is_whole


def test_a_run_whose_copy_of_a_file_was_edited_has_lost_its_grants(tmp_path):
    write(tmp_path, "harmless", "tool")
    text = SCENARIO + '[images.guest]\nfiles = { "/tool" = "tool" }\n'
    out = interrupted(tmp_path, text, tune_host=True)
    write(out, "harmful", "files/tool")
    with simulated_hosts(), pytest.raises(InputError, match="was made with --tune-host"):
        campaign.resume(out)


def test_an_export_opens_the_vm_and_the_site_of_one_s_own_run_alone(tmp_path, outside, monkeypatch):
    text = SCENARIO.replace("VM", str(outside / "vm.xml"))
    out = interrupted(tmp_path, text, site=outside / "site.toml")
    assert commands.run("export", out, "tuned").status == 0
    receive(monkeypatch, tmp_path)
    said = " ".join(vbench("export", out, "tuned", status=2).stderr.split())
    assert f"--from {outside}/vm.xml --site {outside}/site.toml" in said
    assert "no such VM" in vbench("export", out, "tuned", "--from", "db-none", status=2).stderr
    assert not (outside / "started").exists()


def test_a_shell_opens_no_site_that_a_run_names(tmp_path, outside):
    guests = {"vm-0": {"host": "hv", "channel": "/nowhere"}}
    write(tmp_path, json.dumps({"site": str(outside / "site.toml"), "guests": guests}), "kept.json")
    assert "it was not you" in vbench("shell", tmp_path, status=2).stderr
    assert not (outside / "started").exists()


def test_the_settings_of_libraries_in_a_run_are_not_read(tmp_path):
    out = interrupted(tmp_path, SCENARIO)
    write(out, "text.usetex: True\nsvg.id: planted\n", "matplotlibrc")
    vbench("report", ".", cwd=out)
    assert "planted" not in (out / "report.html").read_text()


def texts_in(value):
    """Every text of a document, keys too."""
    if isinstance(value, dict):
        return [*value, *texts_in(list(value.values()))]
    if isinstance(value, list):
        return [text for inner in value for text in texts_in(inner)]
    return [value] if isinstance(value, str) else []


def change_texts(run, paths, rng):
    """Renames one thing in every file, so that the run may well still hold together."""
    files = [*run.glob("*.json"), *run.rglob(".vbench-*.json"), run / "trials.jsonl"]
    resolved = json.loads((run / "resolved.json").read_text())
    names = ["vm-0", "hv", "tuned", "plain", "guest", "s", "io", "summary.json"]
    old = rng.choice(rng.choice([names, texts_in(info(run)), texts_in(resolved)]))
    new = rng.choice(paths)
    for file in files:
        file.write_text(file.read_text().replace(json.dumps(old), json.dumps(new)))


def change_request(run, outside, rng):
    record = info(run)
    planted = {
        "plugins": [str(outside / "plugin.py")],
        "site": str(outside / "site.toml"),
        "allow_paths": ["/"],
        "tune_host": True,
        "scenario": str(outside / "other.toml"),
    }
    record["request"] |= dict(rng.sample(sorted(planted.items()), rng.randint(1, 2)))
    if rng.random() < 0.5:
        record["scenario"]["origin"] = {"source": rng.choice([str(outside / "vm.xml"), "db"])}
    write(run, json.dumps(record), "run.json")


def plant_link(run, outside, rng):
    folders = ["redacted", "export", "export/tuned", "against-tuned", "raw", "profiles", "charts"]
    files = [path.name for path in run.iterdir() if path.is_file()]
    files += [".summary.json.new", "log.txt", "report.md", "profiles/plain.folded"]
    name = rng.choice(rng.choice([folders, sorted(files)]))
    link = run / name
    link.parent.mkdir(exist_ok=True)
    shutil.rmtree(link) if link.is_dir() else link.unlink(missing_ok=True)
    if name in ("debug.log", "log.txt") and rng.random() < 0.5:
        link.hardlink_to(outside / "ssh_config")
    else:
        targets = [outside] if name in folders else [outside / "notes.txt", outside / "new"]
        link.symlink_to(rng.choice(targets))


def snapshot(folder, without):
    paths = (path for path in folder.rglob("*") if not path.is_relative_to(without))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_no_change_to_a_run_starts_a_program_or_writes_outside(tmp_path, outside, monkeypatch):
    # Drawing takes long, and has no say in where a report goes.
    monkeypatch.setattr("vbench_plugins.reports.html.Html.render", lambda *_: {"report.html": b""})
    good = interrupted(tmp_path, WITHOUT_ORIGIN)
    commands.run("export", good, "tuned")
    run, work = tmp_path / "a/b/received", tmp_path / "work"
    run.parent.mkdir(parents=True)
    work.mkdir()
    monkeypatch.chdir(work)
    started = []
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **_: started.append(a[1:]))
    paths = [f"{'../' * n}outside/{name}" for n in range(1, 8) for name in ("notes.txt", "new")]
    paths += [str(outside / name) for name in ("new", "plugin.py", "site.toml")] * 3
    paths += ["..", f"$(touch {outside}/started)"]
    every_command = [
        ["report", run, "--format", "html,md"],
        ["report", run, "--redact"],
        ["report", run, "--baseline", "tuned"],
        ["compare", good, run],
        ["history", good, run],
        ["export", run, "tuned"],
        ["status", run],
        ["resume", run],
    ]
    before, rng, ended = snapshot(tmp_path, run), random.Random(28), set()
    for number in range(120):
        shutil.copytree(good, run)
        if number % 3 == 0:
            change_request(run, outside, rng)
        if number % 2 == 0:
            change_texts(run, paths, rng)
        if number % 2 == 1:
            plant_link(run, outside, rng)
        for words in every_command:
            with simulated_hosts() as sites, contextlib.suppress(VbenchError, OSError):
                commands.run(*words)
                ended.add(words[0])
            assert not started, words
            assert not [s for s in sites if s.source or s.readable or s.default.tune], words
        assert snapshot(tmp_path, run) == before, number
        written = (Path(top, name) for top, _, names in os.walk(run) for name in names)
        assert not [f for f in written if not f.is_symlink() and b"PRIVATE" in f.read_bytes()]
        shutil.rmtree(run)
    assert ended == {words[0] for words in every_command}


def test_merged_shards_go_where_the_user_is(tmp_path, monkeypatch):
    out = interrupted(tmp_path, WITHOUT_ORIGIN)
    shards = [shutil.copytree(out, tmp_path / f"shard-{n}") for n in (1, 2)]
    for number, shard in enumerate(shards, 1):
        write(shard, json.dumps(info(out) | {"shard": [number, 2], "name": "../../up"}), "run.json")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    commands.run("report", *shards, "--format", "json")
    assert len(list(tmp_path.glob("work/results/*/run.json"))) == 1
