import pytest

from tests.guards.world import World


@pytest.fixture
def world(home):
    return World(home.parent)
