import pytest

from tests.real.network import loopback_only


@pytest.fixture(scope="module", autouse=True)
def no_network():
    """Each module of real tests, with its servers and hosts, sees only loopback. Installs still reach out."""
    with loopback_only():
        yield
