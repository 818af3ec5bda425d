import pytest

from tests.driver import Driver


@pytest.fixture
def run(home):
    return Driver(home, mode="enforce")
