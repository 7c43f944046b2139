import pytest

from tests.helpers import CORPUS
from tests.proxmox import Node


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of other projects' files is not beside this checkout")
    return CORPUS


def use_new_state(folders, patch):
    state = folders.mktemp("state")
    patch.setenv("VBENCH_STATE_DIR", str(state))
    patch.setenv("XDG_STATE_HOME", str(folders.mktemp("user-state")))
    return state


@pytest.fixture(scope="session", autouse=True)
def session_environment(tmp_path_factory):
    """A fixture that several tests share is set up before any test's own."""
    with pytest.MonkeyPatch.context() as patch:
        use_new_state(tmp_path_factory, patch)
        # Other work on a shared test machine must not have windows repeated.
        patch.setenv("VBENCH_ALLOW_BUSY", "1")
        yield


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """Keeps tests clear of the reservation, the journal and the user's state of real runs."""
    return use_new_state(tmp_path_factory, monkeypatch)


@pytest.fixture(autouse=True)
def own_pytest_options(monkeypatch):
    """What selects among our tests is not meant for the plugins' tests that some of them run."""
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """For the images of `simulated_hosts`, which must never be among the real ones."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(cache))
    return cache


@pytest.fixture
def node(tmp_path):
    made = Node(tmp_path)
    yield made
    made.clear()
