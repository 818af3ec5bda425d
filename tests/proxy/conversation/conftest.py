import pytest

from tests.proxy.conversation import world as worlds


@pytest.fixture
def world(home):
    with worlds.world(home) as made:
        yield made
