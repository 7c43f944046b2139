from vbench.agent.calls import files, window
from vbench.agent.session import Session


def test_a_file_that_several_monitors_want_is_read_once(tmp_path, monkeypatch):
    path, reads, whole_text = str(tmp_path / "stat"), [], files._whole_text
    (tmp_path / "stat").write_text("7")
    monkeypatch.setattr(files, "_whole_text", lambda one: reads.append(one) or whole_text(one))
    (snapshot,) = window.watch(Session(print), [path, path], {}, [0], 0)
    assert (snapshot["files"], reads) == ({path: "7"}, [path])
