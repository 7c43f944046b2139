"""What the real `qm` and `pvesm` refuse. With VBENCH_TEST_REAL_QM=1, these ask the real ones."""

import pytest


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ("--scsi0 {file}", "unable to associate path '{file}' to any storage"),
        ("--scsi0 nope:1/vm-1-disk-0.raw", "storage 'nope' does not exist"),
        ("--scsi0 {name}:100/vm-100-disk-9.raw", "vm-100-disk-9.raw' does not exist"),
        ("--scsi0 {volume},format=qcow2", "option different from storage format 'raw'"),
        ("--scsi0 {volume},queues=1", "value must have a minimum value of 2"),
        ("--scsi0 {volume},aio=native,aio=threads", "duplicate key"),
        ("--virtio1 {volume},queues=2", "queues: property is not defined in schema"),
        ("--sata0 {volume},iothread=0", "iothread: property is not defined in schema"),
        ("--sata0 {volume},ro=1", "ro: property is not defined in schema"),
        ("--nvme0 {volume}", "Unknown option: nvme0"),
        ("--allow-ksm 0", "Unknown option: allow-ksm"),
        ("--name my_vm", "does not look like a valid DNS name"),
        ("--net0 igb=52:54:00:00:00:01", "igb: property is not defined in schema"),
        ("--cpu host,flags=+avx2", "flags must be a subset of"),
        ("--cpu host-model", "cputype 'host-model' is not defined"),
    ],
)
def test_options_that_are_refused(node, tmp_path, options, refusal):
    (tmp_path / "plain.raw").write_bytes(bytes(512))
    terms = {"file": tmp_path / "plain.raw", "name": node.name, "volume": node.volume}
    done = node.create(options.format(**terms), check=False)
    assert done.returncode and refusal.format(**terms) in done.stderr


@pytest.mark.parametrize(
    ("commands", "refusal"),
    [
        (["qm create {vmid} --kvm 0"], "already exists"),
        (["qm start {vmid}", "qm destroy {vmid}"], "is running - destroy failed"),
        (["qm destroy {vmid}", "qm destroy {vmid}"], ".conf' does not exist"),
        (["pvesm remove {name}", "qm destroy {vmid}"], "storage '{name}' does not exist"),
        (["qm set {vmid} --hookscript {name}:snippets/no.sh"], "snippets/no.sh' does not exist"),
        (["pvesm add dir {name} --path {path}"], "already defined"),
        (["pvesm add dir 1st --path {path}"], "contains illegal characters"),
        (["pvesm remove nope"], "storage 'nope' does not exist"),
    ],
)
def test_steps_that_are_refused(node, commands, refusal):
    node.create(f"--scsi0 {node.volume}")
    *earlier, last = (command.format(**vars(node)) for command in commands)
    for command in earlier:
        node.run(command)
    done = node.run(last, check=False)
    node.run(f"pvesm add dir {node.name} --path {node.path} --content images", check=False)
    assert done.returncode and refusal.format(**vars(node)) in done.stderr


def test_destroying_a_vm_frees_only_the_volumes_of_its_id(node):
    node.create(f"--scsi0 {node.volume} --scsi1 {node.add_volume('970000000')}")
    node.run(f"qm destroy {node.vmid}")
    assert [path.name for path in node.path.glob("images/*/*")] == ["vm-970000000-disk-0.raw"]
