"""The files and the volume that a user brings to the live system."""

import subprocess

import pytest

from tests.helpers import vbench, write
from vbench.live.job_file import read_job
from vbench.live.keys import read_authorized_keys
from vbench.live.volume import LabelledVolume, only_one
from vbench.model.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_job_is_read_however_it_was_saved_or_typed(tmp_path, root, encoding):
    text = 'commands = [["vbench", "run", "größe.toml", "--seed", 7], ["list"]]\nthen = "poweroff"'
    (tmp_path / "job.toml").write_text(text, encoding, newline="\r\n")
    job = read_job(tmp_path, root)
    assert [one.arguments for one in job.commands] == [
        ("run", "größe.toml", "--seed", "7"),
        ("list",),
    ]
    assert [one.begins_a_run for one in job.commands] == [True, False]
    assert job.then == "poweroff"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "commands: .*Add `commands"),
        ("commands = []", "job.toml:1: commands: it must be a list of commands"),
        ('commands = ["run", "x"]', "each a list of words"),
        ('commands = [["run proxmox-qd1"]]', "Give each word its own quotes"),
        ("commands = [[]]", "no command ``"),
        ('commands = [["list"],\n["rnu"]]', r"commands\[1\]: .*Did you mean `run`"),
        ('commands = [["run"]]', "Missing argument"),
        ('commands = [["run", "x", "--scael", "full"]]', "No such option.*--scael"),
        ('commands = [["run", "x", "--seed", true]]', "True can't be an argument"),
        ('commands = [["run", "x", "--detach"]]', "Leave --detach out"),
        ('commands = [["lab", "x"]]', "no command `lab`"),
        ('commands = [["list"]]\nthen = "halt"', "job.toml:2: then: .*'wait' or 'poweroff'"),
        ('command = [["list"]]', "Did you mean `commands`"),
        ('commands = [["list"]', "not valid TOML"),
    ],
)
def test_a_bad_job_names_its_fault(tmp_path, root, text, said):
    write(tmp_path, text, "job.toml")
    with pytest.raises(InputError) as raised:
        read_job(tmp_path, root)
    whole = " ".join(f"{one.message} {one.hint}" for one in raised.value.problems())
    with pytest.raises(InputError, match=said):
        raise InputError(whole)


def test_a_job_that_notepad_has_named_is_not_passed_over(tmp_path, root):
    assert read_job(tmp_path, root) is None
    write(tmp_path, "", "job.toml.txt")
    with pytest.raises(InputError, match=r"job\.toml\.txt is not read as a job"):
        read_job(tmp_path, root)


def test_only_public_keys_are_admitted(tmp_path):
    key, given = tmp_path / "key", tmp_path / "authorized_keys"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    public = key.with_suffix(".pub").read_text()
    assert read_authorized_keys(tmp_path) == ""
    given.write_text(f"# mine\n{public}".strip(), "utf-16", newline="\r\n")
    assert read_authorized_keys(tmp_path) == f"# mine\n{public}"
    for text, said in ((key.read_text(), "a private key"), ("hunter2", "no key")):
        given.write_text(text)
        with pytest.raises(InputError, match=said):
            read_authorized_keys(tmp_path)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ([("/dev/sda", "vfat", False), ("/dev/sdb3", "ext4", False)], "sda and /dev/sdb3 have"),
        ([("/dev/sda1", "ntfs", False)], "but it is ntfs"),
        ([("/dev/sda1", "vfat", True)], "can't be written"),
    ],
)
def test_a_doubtful_volume_is_never_mounted(found, said):
    with pytest.raises(InputError, match=said):
        only_one([LabelledVolume(*one) for one in found])


def test_bad_data_and_a_foreign_folder_are_refused_before_the_build(tmp_path, own_cache):
    def refusal(*options):
        return vbench("image", "build", "live", *options, status=2, cwd=tmp_path).stderr

    (tmp_path / "data").mkdir()
    assert "not a folder" in refusal("--data", "absent")
    assert "inside the data" in refusal("--data", "data", "--out", "data/out")
    write(tmp_path / "data", 'commands = [["rnu"]]', "job.toml")
    assert "data/job.toml:1: commands[0]" in refusal("--data", "data")
    with (tmp_path / "data/disk.raw").open("w") as disk:
        disk.truncate(2 << 30)
    assert "more than 1 GiB" in refusal("--data", "data")
    write(tmp_path, "mine", "SHA256SUMS")
    assert "would be replaced" in refusal("--out", ".")
    assert not any(own_cache.iterdir())


def test_the_services_refuse_any_other_machine():
    assert "has not booted the live image" in vbench("live", "prepare", status=1).stderr
