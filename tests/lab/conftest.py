import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.helpers import start_vbench, traces

DUMP = (Path(__file__).parent / "dump.sh").read_text()


class Lab:
    """Reaches the lab's hosts by plain ssh, so that what it sees owes nothing to vbench's agent."""

    def __init__(self, site):
        self.site = Path(site)
        self.config = self.site.parent / "ssh_config"

    def ssh(self, command, host="hv", check=True, **options):
        argv = ["ssh", "-F", self.config, f"lab-{host}", command]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=300, **options)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def dump(self, host="hv"):
        return self.ssh("sh", host, input=DUMP)

    def site_with(self, folder, hv="", storage=None, config=None):
        """A site of one's own on these hosts."""
        text = f'emulated = true\nssh_config = "{config or self.config}"\n[hosts.hv]\nssh = "lab-hv"\n{hv}\n'
        text += f'[hosts.storage]\nssh = "lab-storage"\n{storage}\n' if storage is not None else ""
        (folder / "site.toml").write_text(text)
        return folder / "site.toml"


@contextlib.contextmanager
def running_lab(*arguments):
    """Set VBENCH_TEST_LAB to the site of a running `vbench lab` that suits the tests, to use it."""
    if site := os.environ.get("VBENCH_TEST_LAB"):
        yield Lab(site)
        return
    before, state = traces(), tempfile.mkdtemp()
    with start_vbench("lab", *arguments, env={**os.environ, "VBENCH_STATE_DIR": state}) as process:
        try:
            site = process.stdout.readline().strip()
            assert site, process.stderr.read()
            yield Lab(site)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=120)
    shutil.rmtree(state)
    assert traces() <= before


@pytest.fixture(scope="session")
def lab():
    with running_lab("proxmox-qd1") as running:
        yield steadied(running)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The shared lab stays up to the end, so its tests come last, and no two labs run at once."""
    items.sort(key=lambda item: "lab" in item.fixturenames and not hasattr(item.module, "lab"))


def steadied(lab, hosts=("hv", "storage")):
    """irqbalance would itself move IRQs between two dumps, so it is told to wait."""
    slow = "IRQBALANCE_ARGS=--interval=99999"
    for host in hosts:
        lab.ssh(
            f"grep -q {slow} /etc/default/irqbalance || {{ echo {slow} >>/etc/default/irqbalance; systemctl restart irqbalance; }}",
            host,
        )
    return lab
