import pytest
import typer

from vbench import locations
from vbench.cli import app
from vbench.live import screen


@pytest.fixture
def root():
    """The context that vbench's command line gives to a command."""
    return typer.main.get_command(app).make_context("vbench", ["list"])


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The data folder of a live system that has a volume."""
    for name, folder in (("LIVE_DATA", "data"), ("LIVE_PAYLOAD", "payload")):
        (tmp_path / folder).mkdir()
        monkeypatch.setattr(locations, name, tmp_path / folder)
    monkeypatch.setattr(locations, "has_live_volume", lambda: True)
    monkeypatch.setattr(screen, "SCREEN", tmp_path / "screen.log")
    monkeypatch.chdir(tmp_path / "data")
    return tmp_path / "data"
