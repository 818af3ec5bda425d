from types import SimpleNamespace

import pytest

from tests.proxy import rig


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One proxy for the tests that need no options. Each uses sessions of its own."""
    user = tmp_path_factory.mktemp("proxy")
    with pytest.MonkeyPatch.context() as patch, rig.upstream() as server:
        patch.setenv("HOME", str(user))
        patch.setenv("BURN_HOME", str(user / ".burn"))
        with rig.proxy(server.url) as proxy:
            yield SimpleNamespace(server=server, proxy=proxy, home=user / ".burn")
