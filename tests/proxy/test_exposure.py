import pytest

from burnguard.errors import BurnError
from burnguard.proxy.exposure import confine, names_loopback
from burnguard.usage.addresses import is_own_server

LOCAL = "reverse:http://localhost:11434"


@pytest.mark.parametrize(
    ("mode", "listen", "options", "result"),
    [
        (LOCAL, "", {}, f"{LOCAL}@127.0.0.1:8080"),
        (f"{LOCAL}@9", "", {"token": "t"}, f"{LOCAL}@127.0.0.1:9"),
        (LOCAL, "::1", {}, LOCAL),
        (LOCAL, "0.0.0.0", {"token": "t"}, LOCAL),
        ("reverse:https://models.invalid", "localhost", {"remote": True}, "reverse:https://models.invalid"),
    ],
)
def test_what_may_be_served(mode, listen, options, result):
    assert confine(mode, listen, None, **{"remote": False, "token": ""} | options) == result


@pytest.mark.parametrize(
    ("mode", "listen", "reason"),
    [
        (LOCAL, "0.0.0.0", "BURN_PROXY_TOKEN"),
        (f"{LOCAL}@100.64.0.1:9", "", "BURN_PROXY_TOKEN"),
        ("reverse:http://192.0.2.1:11434", "", "--allow-remote"),
        ("reverse:http://localhost.invalid", "", "--allow-remote"),
        ("regular", "", "--mode reverse"),
        ("reverse:tcp://localhost:1", "", "--mode reverse"),
    ],
)
def test_what_may_not(mode, listen, reason):
    with pytest.raises(BurnError, match=reason):
        confine(mode, listen, None, remote=False, token="")


def test_local_compute_is_the_users_own_hardware():
    assert all(map(is_own_server, ["127.0.0.1", "::1", "192.168.1.5", "100.64.0.1", "gpubox", "gpu.local"]))
    assert not any(map(is_own_server, ["api.example.com", "8.8.8.8"]))


def test_host_headers():
    assert all(map(names_loopback, ["localhost:1", "127.0.0.1", "[::1]:1", ""]))
    assert not any(map(names_loopback, ["rebound.invalid:1", "127.0.0.1.invalid", "["]))
