"""An archive holds the experiment and its results, and nothing of where it ran."""

import io
import tarfile
import time

import pytest

from tests.helpers import vbench, write
from tests.shared_runs import CUSTOMER, SCENARIO, at, plugin, scenario_in, vendor_s_run
from tests.simulation import commands
from vbench import campaign
from vbench.analysis.redaction.secrets import secrets_in
from vbench.api import InputError
from vbench.results import archive
from vbench.scenario.loader import bundled_scenarios

pytestmark = pytest.mark.usefixtures("own_cache")
# Joined here, so that no scanner takes this file for a leak.
KEY = "-----BEGIN OPENSSH " + f"PRIVATE KEY-----\n{'b3BlbnNzaC1rZXkt' * 4}\n-----END OPENSSH-----"
COMMAND = '[workloads.db]\nuse = "command"\nrun = "mysql -pXy7plugh; true"\n'
COMMAND += 'env.DB_PASSWORD = "Xy7plugh"\nmeasure = "completion"\n'


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("vbench_plugins.reports.html.Html.default", False)


def contents(path):
    with tarfile.open(path) as packed:
        assert {(m.uid, m.uname, m.mtime, m.mode) for m in packed} == {(0, "", 0, 0o644)}
        return {m.name.partition("/")[2]: packed.extractfile(m).read() for m in packed}


def refusal(*arguments):
    with pytest.raises(InputError) as raised:
        commands.run("pack", *arguments)
    return raised.value


def test_it_lists_what_it_holds_and_has_nothing_of_the_site(tmp_path):
    site = write(tmp_path, '[hosts.hv]\nssh = "admin@10.20.30.40"\n', "lab-site.toml")
    out = vendor_s_run(tmp_path, site=site)
    (out / "raw").mkdir()
    write(out, "zebra7 login:", "raw/console.log")
    said = commands.run("pack", out).said
    files = contents(tmp_path / "vendor/run.tar.gz")
    assert set(files) == {
        *("report.html", "summary.json", "samples.csv", "run.json", "trials.jsonl"),
        *("scenario.toml", "files/jobs/read.fio", "files/tools/prepare"),
    }
    assert all(name in said for name in files) and "publish acme-pace 1.0 too" in said
    assert files["scenario.toml"].decode() == SCENARIO
    everything = b"".join(files.values()).decode()
    for private in ("zebra7", "10.20.30.40", "admin@", "lab-site", "S4EWNX0R", "0f3c9a1e"):
        assert private in (out / "run.json").read_text() and private not in everything
    assert str(tmp_path) not in everything
    for public in (
        "Xeon Gold 6230",
        "mitigations=off",
        "PM983",
        "pace: delay = 3.0",
        "rw=randread",
    ):
        assert public in files["report.html"].decode()
    assert campaign.load(tmp_path / "vendor/run.tar.gz").summary == campaign.load(out).summary


def test_it_replaces_no_other_file(tmp_path, no_charts):
    out, taken = vendor_s_run(tmp_path), write(tmp_path, "mine", "vendor/run.tar.gz")
    assert "exists already" in refusal(out, "--out", taken).message
    for _ in range(2):
        assert "run-2.tar.gz holds" in commands.run("pack", out).said
    assert taken.read_text() == "mine"


def test_it_stops_at_a_secret_without_printing_it(tmp_path, no_charts):
    out = vendor_s_run(tmp_path, SCENARIO + COMMAND)
    done = vbench("pack", out, status=2)
    assert "scenario.toml:22 seems to have a password in a command" in done.stderr
    assert "Xy7plugh" not in done.stderr and not list(tmp_path.glob("vendor/*.gz"))
    commands.run("pack", out, "--allow", "scenario.toml:22", "--out", tmp_path / "whole.tgz")
    assert b"Xy7plugh" in contents(tmp_path / "whole.tgz")["scenario.toml"]
    assert "nothing was found there" in refusal(out, "--allow", "scenario.toml:2").message


def test_what_is_hidden_is_gone_everywhere_and_the_run_still_reproduces(tmp_path, no_charts):
    scenario_in(tmp_path / "vendor")
    write(tmp_path, KEY, "vendor/tools/id")
    out = vendor_s_run(tmp_path, 'title = "On zebra7"\n' + SCENARIO + COMMAND)
    places = [problem.message.split()[0] for problem in refusal(out).problems()]
    assert places == ["scenario.toml:1", "scenario.toml:23", "files/tools/id:1"]
    commands.run("pack", out, "--hide")
    files = contents(tmp_path / "vendor/run.tar.gz")
    assert b'run = "mysql -phidden-2; true"' in files["scenario.toml"]
    for private in (b"Xy7plugh", b"zebra7", b"b3BlbnNzaC1rZXkt"):
        assert private not in b"".join(files.values())
    with at(CUSTOMER):
        options = {"plugins": plugin(tmp_path), "out": tmp_path / "mine"}
        run = campaign.reproduce(tmp_path / "vendor/run.tar.gz", **options)
    assert {one.verdict for one in run.summary.reproduction} == {"reproduced"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tools/program", b"\x7fELF\0\0" + KEY.encode()),
        ("tools/.pgpass", b"db:5432:*:me:plain"),
        ("tools/settings", b"password = default\n"),
    ],
)
def test_what_can_t_be_hidden_stops_it_even_so(tmp_path, no_charts, name, content):
    (scenario_in(tmp_path / "vendor").parent / name).write_bytes(content)
    error = refusal(vendor_s_run(tmp_path), "--hide")
    assert error.message.startswith(f"files/{name}") and "--hide" not in error.hint


def test_secrets_are_found_in_options_and_in_any_encoding(tmp_path, no_charts):
    (scenario_in(tmp_path / "vendor").parent / "tools/a.ini").write_text("pwd=Xy7plugh", "utf-16")
    text = SCENARIO + '[workloads.db]\nuse = "command"\nrun = "true"\nmeasure = "completion"\n'
    error = refusal(vendor_s_run(tmp_path, text, sets="workloads.db.env.TOKEN=zork991"))
    places = [problem.message.split()[0] for problem in error.problems()]
    assert places == ["files/tools/a.ini:1", "run.json:scenario.workloads.db.env.TOKEN"]


def test_hiding_leaves_no_digest_of_a_file_even_in_the_original(tmp_path, no_charts):
    write(scenario_in(tmp_path / "vendor").parent, "password = Xy7plugh", "tools/settings")
    out = vendor_s_run(tmp_path)
    with at(CUSTOMER):
        run = campaign.reproduce(out, out=tmp_path / "mine", plugins=plugin(tmp_path))
    commands.run("pack", run.path, "--hide")
    everything = b"".join(contents(tmp_path / "mine.tar.gz").values()).decode()
    assert [one.digest in everything for one in run.info.files] == [False, False]


def test_a_password_that_toml_must_escape_is_found_and_never_half_hidden(tmp_path, no_charts):
    command = COMMAND.replace("mysql -pXy7plugh; ", "").replace('"Xy7plugh"', '"a\\"Xy7plugh"')
    error = refusal(vendor_s_run(tmp_path, SCENARIO + command), "--hide")
    assert "run.json:scenario.workloads.db.env.DB_PASSWORD" in error.message


def test_a_host_s_name_is_found_in_a_record_that_has_no_scenario_file(tmp_path, no_charts):
    out = vendor_s_run(tmp_path, SCENARIO.replace("variants.ours", "variants.zebra7"))
    (out / "scenario.toml").unlink()
    assert "zebra7, which names a host" in refusal(out).message


@pytest.mark.parametrize("link", ["files", "files/tools", "files/tools/prepare"])
def test_it_follows_no_link(tmp_path, no_charts, link):
    out = vendor_s_run(tmp_path)
    (out / link).symlink_to((out / link).rename(tmp_path / "elsewhere"))
    assert "is a link" in refusal(out).message


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ('env = { PGPASSWORD = "s3cr3t word" }', "s3cr3t word"),
        ('run = "PGPASSWORD=\\"hunter2\\" psql"', "hunter2"),
        ("args = 'rd.iscsi.password=Tr0ub4dor quiet'", "Tr0ub4dor"),
        ("<graphics type='vnc' passwd='letmein'/>", "letmein"),
        ('{"api_key": "k-12345"}', "k-12345"),
        ("psql postgres://app:pa55@db/x", "pa55"),
        ("sysbench --mysql-password sb123 run", "sb123"),
        ("sshpass -p abc123 ssh", "abc123"),
        ("curl -s -u me:abc123 x", "abc123"),
        ("curl -H 'Authorization: Bearer abc.def'", "abc.def"),
        ("ALTER USER app PASSWORD 'abc123';", "abc123"),
        ("echo root:abc123 | chpasswd", "abc123"),
        ("requirepass abc123", "abc123"),
        ("id AKIA" + "IOSFODNN7EXAMPLE", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("x ghp_" + "a1" * 18, "ghp_" + "a1" * 18),
        ("key = AQ" + "Bx1" * 12 + "==", "AQ" + "Bx1" * 12 + "=="),
        ("x wJalrX7tnFEM1/K7MDeNG/bPxRfiCYz8aMpLeK3Y", "wJalrX7tnFEM1/K7MDeNG/bPxRfiCYz8aMpLeK3Y"),
    ],
)
def test_what_looks_like_a_secret(text, secret):
    assert {one.text for one in secrets_in(text)} == {secret}


@pytest.mark.parametrize(
    "text",
    [
        'cache = "passthrough"\nbypass = "always"\npasses = 100\nmax_tokens = 4096',
        'run = "valkey-server --requirepass $VBENCH_SECRET; PGPASSWORD=${PW} psql"',
        f'sha256 = "{"0a1b2c3d" * 8}"\nauth = false',
        "/usr/share/doc/python3/examples/Benchmarks/run2/results",
        *(path.read_text() for path in bundled_scenarios().values()),
    ],
    ids=lambda text: text[:20],
)
def test_what_does_not(text):
    assert list(secrets_in(text)) == []


@pytest.mark.parametrize("piece", ["a", "A1b", "pass=", "://a:", "mysql ", "--", KEY[:40], ":a "])
def test_the_search_takes_no_longer_than_the_text_is_long(piece):
    began = time.process_time()
    list(secrets_in(piece * (200_000 // len(piece))))
    assert time.process_time() - began < 5


def tar(path, *members, mode="w:gz"):
    with tarfile.open(path, mode) as made:
        for name, kind, size in members:
            member = tarfile.TarInfo(name)
            member.type, member.size, member.linkname = kind, size, "/etc/passwd"
            made.addfile(member, io.BytesIO(bytes(size)))
    return path


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("../escaped", tarfile.REGTYPE, 1)], "is no name for a file"),
        ([("/escaped", tarfile.REGTYPE, 1)], "is no name for a file"),
        ([("run/run.json", tarfile.SYMTYPE, 0)], "is a link or a device"),
        ([("run/run.json", tarfile.LNKTYPE, 0)], "is a link or a device"),
        ([("run/pipe", tarfile.FIFOTYPE, 0)], "is a link or a device"),
        (
            [("run/a", tarfile.REGTYPE, 600), ("run/b", tarfile.REGTYPE, 600)],
            "unpacks to more than",
        ),
        ([("a", tarfile.REGTYPE, 1), ("x", tarfile.XHDTYPE, 1 << 17)], "a header is too long"),
        ([("a", tarfile.REGTYPE, 1), ("a/b", tarfile.REGTYPE, 1)], "can't be unpacked"),
        ([("run/notes", tarfile.REGTYPE, 1)], "holds no run.json"),
        ([("a/run.json", tarfile.REGTYPE, 1), ("b/run.json", tarfile.REGTYPE, 1)], "several runs"),
        ([("a/run.json", tarfile.REGTYPE, 1)], r"bad\.tar\.gz/a/run\.json is damaged"),
    ],
)
def test_a_stranger_s_archive_is_refused_with_its_cause(tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with pytest.raises(InputError, match=cause):
        campaign.reproduce(tar(tmp_path / "bad.tar.gz", *members))
    assert not list(scratch.iterdir())


def test_a_download_that_is_cut_short_or_is_no_archive(tmp_path, no_charts):
    commands.run("pack", vendor_s_run(tmp_path), "--out", tmp_path / "a.tgz")
    whole = (tmp_path / "a.tgz").read_bytes()
    for content in (whole[: len(whole) // 2], b"<html>Not found</html>", b""):
        (tmp_path / "a.tgz").write_bytes(content)
        with pytest.raises(InputError, match=r"a\.tgz can't be unpacked"):
            campaign.reproduce(tmp_path / "a.tgz")


@pytest.mark.parametrize(("mode", "top"), [("w", "."), ("w:xz", "results/run")])
def test_a_run_that_was_archived_by_hand_opens_too(tmp_path, no_charts, mode, top):
    out = vendor_s_run(tmp_path)
    with tarfile.open(tmp_path / "download", mode) as made:
        made.add(out, top)
    with at(CUSTOMER):
        options = {"plugins": plugin(tmp_path), "out": tmp_path / "mine"}
        assert campaign.reproduce(tmp_path / "download", **options).is_whole
