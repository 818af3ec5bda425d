from burnguard.events import Usage
from burnguard.gateway import Gateway
from burnguard.proxy.unattributed import Unattributed
from tests.helpers import Clock


def test_a_session_outlives_the_proxy_and_starts_anew_after_30_idle_minutes():
    clock, flying = Clock(), set()
    gateway = Gateway(clock=clock)
    first = Unattributed(gateway, flying.__contains__)

    def ask(minutes, names=first, address="127.0.0.1"):
        clock.wait(minutes * 60)
        name = names.session("up", address)
        gateway.record(Usage(session=name))
        return name

    assert [ask(0), ask(29), ask(29), ask(30), ask(300)] == ["up-1", "up-1", "up-1", "up-2", "up-3"]
    assert ask(0, address="10.0.0.2") == "up-from-10.0.0.2-1"
    assert ask(5, Unattributed(gateway, flying.__contains__)) == "up-3"
    flying.add("up-3")
    assert ask(45) == "up-3"
