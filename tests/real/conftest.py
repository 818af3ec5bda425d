import pytest

from tests.real import wine
from tests.real.network import loopback_only
from tests.real.scripted import Model, serving


@pytest.fixture(scope="module", autouse=True)
def no_network():
    """Each module of real tests, with its servers and hosts, sees only loopback. Installs still reach out."""
    with loopback_only():
        yield


@pytest.fixture(scope="module")
def windows_machine(no_network, tmp_path_factory):
    """One Windows for a module's tests. Shutting it down ends every process on it."""
    with wine.running_machine(tmp_path_factory.mktemp("wine")) as machine:
        yield machine


@pytest.fixture
def windows(windows_machine):
    """A new user of that Windows, with an empty profile folder."""
    return windows_machine.new_user()


@pytest.fixture
def model():
    with serving(Model()) as model:
        yield model
