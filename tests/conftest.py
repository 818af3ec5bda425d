import os

import pytest
from hypothesis import HealthCheck, settings

from burnguard.hook import worker

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

HOST_VARIABLES = (
    "BURN_",
    "CLAUDE",
    "CODEX_",
    "CURSOR_",
    "GEMINI_",
    "COPILOT_",
    "OPENCODE",
    "HERMES_",
    "OPENCLAW_",
    "XDG_",
)


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also run tests/real, against real programs")


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "real" and not config.getoption("--real") else None


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch HOME and BURN_HOME, so that no test meets the machine's own. Returns BURN_HOME, not yet made."""
    user = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(HOST_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("BURN_HOME", str(user / ".burn"))
    yield user / ".burn"
    assert worker.stop(user / ".burn"), "a hook's worker would not leave"
