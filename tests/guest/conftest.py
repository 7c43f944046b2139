import pytest

from tests.helpers import traces, vbench


@pytest.fixture(scope="session")
def guest_image():
    return vbench("image", "build").stdout.strip()


@pytest.fixture(autouse=True)
def leaves_nothing(guest_image, private_state):
    before = traces()
    yield
    assert traces() <= before
    assert not list(private_state.glob("journal-*"))
