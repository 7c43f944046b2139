"""A kernel may have SELinux and no policy. The lab's tests cover one that has both."""

import os

import pytest

from vbench.agent.system import selinux


@pytest.mark.parametrize("kernel_label", ["kernel\0", None])
def test_nothing_is_labelled_without_a_policy(tmp_path, monkeypatch, kernel_label):
    monkeypatch.setattr(selinux, "KERNEL_LABEL", str(tmp_path / "kernel"))
    monkeypatch.setattr(selinux, "OWN", str(tmp_path))
    if kernel_label:
        (tmp_path / "kernel").write_text(kernel_label)
    path = tmp_path / "file"
    path.touch()
    before = {name: os.getxattr(path, name) for name in os.listxattr(path)}

    selinux.label_as_disk(str(path))
    with selinux.sockets_at_the_level_of(str(path)), selinux.sockets_for_the_kernel():
        assert not (tmp_path / "sockcreate").exists()
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == before
