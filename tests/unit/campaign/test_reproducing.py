"""A stranger repeats a run from what it holds, and learns whether its findings stand."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, MINIMAL, builtin_plugins, info, machine, plan, windows, write
from tests.shared_runs import CUSTOMER, SCENARIO, VENDOR, at, plugin, scenario_in, vendor_s_run
from tests.simulated_runs import simulated_hosts, steady
from tests.simulation import commands
from vbench import campaign
from vbench.api import InputError, Tuning
from vbench.results import copies

pytestmark = pytest.mark.usefixtures("own_cache")
RELEASED = FIXTURES / "released"


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    monkeypatch.setattr("vbench_plugins.reports.html.Html.default", False)


@pytest.fixture
def archive(tmp_path):
    """All that is left of the vendor's run."""
    commands.run("pack", vendor_s_run(tmp_path), "--out", tmp_path / "run.tar.gz")
    shutil.rmtree(tmp_path / "vendor")
    return tmp_path / "run.tar.gz"


def reproduced(source, folder, delay="3.0", version="1.0", **options):
    with at(CUSTOMER, seed=2, level=400.0):
        plugins = plugin(folder, delay, version)
        return campaign.reproduce(source, out=folder / "mine", plugins=plugins, **options)


def verdicts(run):
    return [(one.variant, one.verdict) for one in run.summary.reproduction]


def test_a_run_holds_its_scenario_files_plugins_and_parameters(tmp_path):
    out = vendor_s_run(tmp_path)
    assert (out / "scenario.toml").read_text() == SCENARIO
    for name in ("jobs/read.fio", "tools/prepare"):
        assert (out / "files" / name).read_bytes() == (tmp_path / "vendor" / name).read_bytes()
    plugins = {one["name"]: one for one in info(out)["plugins"]}
    assert (plugins["pace"]["package"], plugins["pace"]["version"]) == ("acme-pace", "1.0")
    assert plugins["fio"]["package"] == plugins["libvirt"]["package"] == "vbench"
    assert "iothread" not in plugins
    theirs, ours = info(out)["parameters"].values()
    assert theirs["tune.pace.delay"] == [3.0] and ours["tune.pace.delay"] == []
    assert theirs["guests.vm.disks.test.cache"] == ["none"] and theirs["run.cooldown"] == [0]
    assert "workloads.io.ioengine" in theirs and "workloads.io.ioengine" not in ours


def test_a_disk_s_preconditioning_is_recorded_with_its_defaults(tmp_path):
    text = SCENARIO.replace('size = "16MiB"', 'size = "16MiB", precondition = "steady"')
    recorded = info(vendor_s_run(tmp_path, text))
    assert "steady" in [one["name"] for one in recorded["plugins"]]
    keys = {
        key.removeprefix("guests.vm.disks.test.precondition.")
        for key in recorded["parameters"]["theirs"]
    }
    assert builtin_plugins().get(Tuning, "steady").params.model_fields.keys() <= keys


def test_shards_with_different_defaults_are_not_merged(tmp_path):
    shards = [tmp_path / "1", tmp_path / "2"]
    for number, delay in ((1, "3.0"), (2, "1.0")):
        options = ("--seed", 1, "--shard", f"{number}/2", "--plugin", plugin(tmp_path, delay))
        with at(VENDOR):
            commands.run("run", scenario_in(tmp_path), *options, "--out", shards[number - 1])
    with pytest.raises(InputError, match="the plugin pace differs"):
        commands.run("report", *shards, "--out", tmp_path / "all")


def test_the_scenario_in_a_run_can_be_planned_where_it_lies(tmp_path):
    out = vendor_s_run(tmp_path).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "vendor")
    with at(CUSTOMER):
        made = campaign.plan(out / "scenario.toml", plugins=plugin(tmp_path))
    assert "rw=randread" in made.trials[0].tasks()[0].job.files["job.fio"]


def test_a_finding_holds_on_other_hardware(archive, tmp_path):
    run = reproduced(archive, tmp_path)
    (entry,) = json.loads((run.path / "summary.json").read_text())["reproduction"]
    named = {"variant": "ours", "workload": "io", "metric": "iops", "verdict": "reproduced"}
    assert named.items() <= entry.items()
    rows = [(one.kind, one.what, one.original, one.here) for one in run.summary.differences]
    assert ("hardware", "host hv CPU", "Xeon Gold 6230", "EPYC 7763") in rows
    assert ("software", "host hv kernel", "6.12.1", "5.14.0") in rows
    assert {kind for kind, *_ in rows} == {"hardware", "software"}
    assert run.info.seed == run.record.original.info.seed


def test_a_changed_default_contradicts_it_and_is_named(archive, tmp_path):
    run = reproduced(archive, tmp_path, delay="0.0", version="1.1")
    assert verdicts(run) == [("ours", "contradicted")]
    said = commands.run("report", run.path, "--format", "markdown").said
    assert "This run contradicts the finding of the original." in said
    assert "tune.pace.delay: 3.0 in the original, and 0.0 here" in said
    assert "tuning pace: acme-pace 1.0, code" in said and "acme-pace 1.1, code" in said
    assert "| tune.pace.delay | 3.0 | 0.0 |" in (run.path / "report.md").read_text()
    assert "parameter tune.pace.delay 3.0 0.0" in commands.run("compare", archive, run.path).said


def test_a_missing_plugin_is_named_with_what_to_install(archive, tmp_path):
    with at(CUSTOMER) as sites, pytest.raises(InputError) as refusal:
        campaign.reproduce(archive, out=tmp_path / "mine")
    assert refusal.value.message == "the run needs the tuning plugin `pace`, from acme-pace 1.0"
    assert "acme-pace==1.0" in refusal.value.hint
    assert not sites and not (tmp_path / "mine").exists()


def test_a_built_in_plugin_does_not_pass_for_the_one_that_replaced_it(tmp_path):
    source = (FIXTURES / "acme-pace/acme_pace.py").read_text().replace('"pace"', '"iothread"')
    scenario = write(tmp_path, MINIMAL + "[tune.iothread]\n")
    with at(VENDOR):
        campaign.run(scenario, out=tmp_path / "run", plugins=write(tmp_path, source, "own.py"))
        with pytest.raises(InputError, match=r"plugin `iothread`, from own\.py"):
            campaign.reproduce(tmp_path / "run")


def test_it_takes_no_site_plugin_grant_or_path_even_from_one_s_own_run(tmp_path):
    site = write(tmp_path, "[hosts.hv]\ntune = true\n", "site.toml")
    text = (
        SCENARIO
        + '[workloads.own]\nuse = "command"\non = "hv"\nrun = "true"\nmeasure = "completion"\n'
    )
    out = vendor_s_run(tmp_path, text, site=site, allow_paths=tmp_path, sets="workloads.io.on=vm")
    with pytest.raises(InputError, match="needs the grant `tune`"):
        reproduced(out, tmp_path)
    assert verdicts(reproduced(out, tmp_path / "again", tune_host=True))[0][1] == "reproduced"
    request = info(tmp_path / "again/mine")["request"]
    assert (request["site"], request["allow_paths"]) == (None, [])


@pytest.mark.parametrize("name", ["../../secret.fio", "/SECRET", "link.fio"])
def test_its_scenario_reads_nothing_outside_the_run(tmp_path, name):
    out, secret = vendor_s_run(tmp_path), write(tmp_path, "[read]\nrw=read\n", "secret.fio")
    (out / "files/link.fio").symlink_to(secret)
    name = name.replace("/SECRET", str(secret)).replace("../../", "../")
    write(out, SCENARIO.replace("jobs/read.fio", name), "scenario.toml")
    with pytest.raises(InputError, match=f"the run asks for {secret}"):
        reproduced(out, tmp_path)


def test_a_file_from_outside_the_scenario_s_folder_travels_too(tmp_path):
    job = write(tmp_path, "[read]\nrw=read\n", "elsewhere.fio")
    out = vendor_s_run(tmp_path, SCENARIO.replace("jobs/read.fio", str(job)), allow_paths=job)
    job.unlink()
    assert verdicts(reproduced(out, tmp_path)) == [("ours", "reproduced")]


def test_a_file_that_was_too_large_to_keep_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MOST_BYTES", 15)
    out = vendor_s_run(tmp_path)
    assert "It lacks jobs/read.fio, because a run keeps no more" in commands.run("pack", out).said
    with pytest.raises(InputError, match=r"the run has no copy of jobs/read\.fio") as refusal:
        reproduced(tmp_path / "vendor/run.tar.gz", tmp_path)
    assert refusal.value.problems()[0].message.startswith(f"{tmp_path}/vendor/run.tar.gz/")
    assert "files/jobs/read.fio" in refusal.value.hint


def test_a_vm_s_own_disk_and_its_key_are_never_copied(tmp_path):
    (tmp_path / "vm.raw").write_bytes(bytes(1 << 20))
    write(tmp_path, "a key", "key")
    text = '[images.own]\ndisk = "vm.raw"\nidentity = "key"\n[guests.vm]\nimage = "own"\n'
    made = plan(
        text + '[workloads.command]\nrun = "true"\nmeasure = "completion"\n', folder=tmp_path
    )
    kept = copies.Copies(made.files.found, made.files.private)
    assert {one.name: one.digest for one in kept.records} == {"vm.raw": "", "key": ""}


def test_it_has_the_original_s_options_and_the_user_s_on_top(tmp_path):
    text = SCENARIO + '[variants.third]\ntune.iothread = {}\n[scales.quick]\n"run.iterations" = 3\n'
    options = {"scale": "quick", "sets": "guests.vm.vcpus=2", "only": ["theirs", "ours"]}
    out = vendor_s_run(tmp_path, text, **options)
    with at(VENDOR):
        campaign.resume(out, iterations=4)
    run = reproduced(out, tmp_path, sets="guests.vm.memory=1GiB")
    assert len(run.record.windows) == 2 * 4 and run.info.scale == "quick"
    assert run.info.setup.guests["vm"]["size"] == "2 vCPUs, 1 GiB"
    assert "guest vm size" in [one.what for one in run.summary.differences]


def test_the_author_s_words_do_not_open_the_reproduction(tmp_path):
    write(scenario_in(tmp_path / "vendor").parent, "Ours is far faster.", "words.md")
    out = vendor_s_run(tmp_path, SCENARIO + '[report]\nsummary = "words.md"\n')
    assert info(out)["summary"] and not reproduced(out, tmp_path).info.summary


def test_a_reproduction_resumes_without_the_archive_and_can_be_packed(archive, tmp_path):
    out = reproduced(archive, tmp_path).path
    archive.unlink()
    with at(CUSTOMER, seed=3, level=400.0):
        assert verdicts(campaign.resume(out, iterations=7)) == [("ours", "reproduced")]
    commands.run("pack", out)
    assert verdicts(campaign.load(tmp_path / "mine.tar.gz")) == [("ours", "reproduced")]
    commands.run("report", out, "--redact", "--format", "markdown")
    redacted = (out / "redacted/report.md").read_text()
    assert "reproduces the finding" in redacted and "okapi3" not in redacted


def test_a_run_does_not_resume_with_another_default(tmp_path):
    out = vendor_s_run(tmp_path)
    with at(VENDOR):
        with pytest.raises(InputError, match=r"default of tune\.pace\.delay was 3\.0") as refusal:
            campaign.resume(out, iterations=6, plugins=plugin(tmp_path, "1.0"))
        assert "acme-pace 1.0" in refusal.value.hint and len(windows(out)) == 10
        run = campaign.resume(out, iterations=6, plugins=plugin(tmp_path, "3.00", "1.1"))
    assert "other code for `pace`, from acme-pace 1.1" in run.info.notes[-1]


def test_merged_shards_are_reproduced_whole(tmp_path):
    scenario = write(tmp_path, MINIMAL + "[variants.a]\n[variants.b]\ntune.iothread = {}\n")
    options = ("--seed", 1, "--set", "run.iterations=4", "--set", "tune.iothread.aio=threads")
    with simulated_hosts():
        for n in (1, 2):
            commands.run("run", scenario, *options, "--shard", f"{n}/2", "--out", tmp_path / f"{n}")
        commands.run("report", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "all")
        for request in (info(tmp_path / "all")["request"], {}):  # as the last release had it
            write(
                tmp_path, json.dumps(info(tmp_path / "all") | {"request": request}), "all/run.json"
            )
            run = campaign.reproduce(tmp_path / "all", out=tmp_path / f"mine-{len(request)}")
            assert len(run.record.windows) == 8 and not run.summary.differences
            assert run.info.parameters["b"]["tune.iothread.aio"] == ["threads"]


def test_what_can_t_be_had_here_is_not_tested(archive, tmp_path):
    with at(CUSTOMER, accelerated=False):
        run = campaign.reproduce(archive, out=tmp_path / "a", plugins=plugin(tmp_path))
    (one,) = run.summary.reproduction
    assert (one.verdict, one.reason) == ("not tested", "only this run is emulated")
    (one,) = reproduced(archive, tmp_path / "b", only="theirs").summary.reproduction
    assert (one.verdict, one.reason, one.here) == ("not tested", "ours was not run", None)


def test_a_variant_without_its_tuning_contradicts_nothing(tmp_path):
    text = MINIMAL + '[run]\niterations = 3\nunavailable = "skip"\n[variants.a]\n'
    text += '[variants.b]\ntune.iothread = {}\ntune.pin.vcpus = "12"\n'

    def system(trial, window):
        return {"iops": steady(trial, window)["iops"] * (2 if trial.guests["vm-0"].pins else 1)}

    with simulated_hosts(system):
        campaign.run(write(tmp_path, text), out=tmp_path / "run")
    with simulated_hosts(system, facts=machine(l3s=1, cores=2)):
        (one,) = campaign.reproduce(tmp_path / "run", out=tmp_path / "mine").summary.reproduction
    assert one.verdict == "not tested" and one.reason.startswith("b lacks pin here, because")


@pytest.mark.parametrize(("most", "verdict"), [(5, "reproduced"), (3, "contradicted")])
def test_a_capacity(tmp_path, most, verdict):
    text = MINIMAL + '[capacity]\nkey = "guests.vm.count"\nrange = { min = 1, max = 9 }\n'
    text += 'limits = [{ metric = "latency_p99", value = { max = "5ms" } }]\n'

    def bearing(count):
        return lambda trial, _: {"latency_p99": 0.001 if len(trial.guests) <= count else 0.02}

    with simulated_hosts(bearing(5)):
        commands.run("capacity", write(tmp_path, text), "--out", tmp_path / "run")
    commands.run("pack", tmp_path / "run")
    with simulated_hosts(bearing(most)):
        run = campaign.reproduce(tmp_path / "run.tar.gz", out=tmp_path / "mine")
    (one,) = run.summary.reproduction
    assert (one.metric, one.verdict, one.here.value) == ("capacity", verdict, most)


@pytest.mark.parametrize(("gain", "verdict"), [(1.5, "reproduced"), (1.0, "inconclusive")])
def test_a_search_is_repeated_as_a_search(tmp_path, gain, verdict):
    text = MINIMAL + "[search.tunings.iothread]\n"

    def gaining(factor):
        rng = random.Random(1)
        return lambda t, _: {"iops": rng.gauss(1000, 5) * (factor if t.disks()[0].iothreads else 1)}

    with simulated_hosts(gaining(1.5)):
        commands.run("tune", write(tmp_path, text), "--out", tmp_path / "run")
    assert commands.run("export", tmp_path / "run", "iothread").status == 0
    commands.run("pack", tmp_path / "run")
    with simulated_hosts(gaining(gain)):
        run = campaign.reproduce(tmp_path / "run.tar.gz", out=tmp_path / "mine")
    assert verdicts(run) == [("winner", verdict)]


@pytest.mark.parametrize(
    "old", sorted(RELEASED.glob("interrupted/*/*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_run_of_an_earlier_release_is_reproduced_from_its_record(tmp_path, old):
    commands.run("pack", old, "--out", tmp_path / "old.tar.gz")
    with simulated_hosts():
        options = {"lab": True, "sets": "run.iterations=1", "out": tmp_path / "mine"}
        run = campaign.reproduce(tmp_path / "old.tar.gz", **options)
    ran = {variant["name"] for variant in info(old)["variants"] if not variant["skipped"]}
    assert {window.variant for window in run.record.windows} == ran
    assert set(windows(old)[0]["flags"]) <= set(run.info.flags)
    assert run.info.axes == info(old)["axes"]


def test_an_earlier_release_s_run_says_what_it_lacks(tmp_path):
    out = vendor_s_run(tmp_path)
    shutil.rmtree(out / "files")
    (out / "scenario.toml").unlink()
    record = {k: v for k, v in info(out).items() if k not in ("plugins", "files", "parameters")}
    write(out, json.dumps(record), "run.json")
    out = Path(shutil.move(out, tmp_path / "old"))
    shutil.rmtree(tmp_path / "vendor")
    with at(CUSTOMER), pytest.raises(InputError, match="made with the plugins of acme-pace"):
        campaign.reproduce(out)
    with pytest.raises(InputError, match="holds its scenario only at full"):
        reproduced(out, tmp_path / "a", scale="quick")
    with pytest.raises(InputError, match=r"run\.json: images.*the run has no copy of tools"):
        reproduced(out, tmp_path / "b")
    said = commands.run("pack", out).said
    assert "It lacks jobs/read.fio, because" in said and "It lacks tools, because" in said
    scenario_in(out / "files")
    assert "It lacks" not in commands.run("pack", out).said
    run = reproduced(out, tmp_path / "c")
    assert verdicts(run) == [("ours", "reproduced")]
    assert "did not record its plugins' versions" in commands.run("report", run.path).said
    with at(CUSTOMER):
        assert campaign.resume(run.path, iterations=6).is_whole
