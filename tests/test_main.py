import pytest

from tests.helpers import burn


def test_a_hook_does_not_wait_for_click():
    done = burn("hook", "cursor", input='{"hook_event_name": "stop"}', PYTHONPROFILEIMPORTTIME="1", BURN_NO_WORKER="1")
    imported = [line.split("|")[-1].strip() for line in done.stderr.splitlines()]
    assert (done.stdout, "relay" in imported, "click" in imported) == ("{}", True, False)


@pytest.mark.parametrize("name", ["relay", "relay_cold", "../hooks/claude", "nobody"])
def test_only_a_host_has_a_hook(name):
    done = burn("hook", name, check=False)
    assert (done.returncode, "is not a host" in done.stderr) == (1, True)
