"""`/_burn/health` and `/_burn/metrics`, through the proxy and `burn serve`."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from burnguard import Guard
from burnguard.authorize import monitoring
from burnguard.gateway import Gateway
from tests.authorize.serving import post, serving
from tests.helpers import burn_json, wait_until, write_policy
from tests.proxy import rig

HEALTH, METRICS = "/_burn/health", "/_burn/metrics"


def figure(text, name, **labels):
    """The sum of the series that have these labels, or None if there are none."""
    samples = (sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples)
    found = [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]
    return sum(found) if found else None


def get(proxy, path, method="GET", **headers):
    return proxy.ask(path, b"", headers, method, session="")


def page(path):
    return monitoring.answer(Gateway(), "", "GET", path)


@pytest.mark.slow
def test_the_proxys_figures_agree_with_the_budget_and_name_no_session(home):
    write_policy(home, budget={"dayUsd": 5, "sessionTokens": 10**9, "hosts": {"claude": {"monthTokens": 70}}})
    released, body = threading.Event(), {"model": "gpt-5.2", "max_tokens": 100_000}

    def script(_):
        released.wait(20)
        yield rig.answer(rig.usage(0, 100_000))  # $1.40

    with rig.upstream(script) as server, rig.proxy(server.url) as proxy, ThreadPoolExecutor() as pool:
        first = pool.submit(proxy.ask, body=body, session="private-name")
        wait_until(lambda: server.requests)
        during = get(proxy, METRICS).body
        released.set()
        statuses = [first.result().status, *(proxy.ask(body=body, session=f"private-{n}").status for n in range(5))]
        after, health = get(proxy, METRICS), get(proxy, HEALTH)
    assert (statuses, len(server.requests)) == ([200] * 4 + [429] * 2, 4)
    assert (figure(during, "burn_calls_in_flight"), figure(during, "burn_reserved_usd")) == (1, 1.4)
    text = after.body
    assert after.getheader("content-type").startswith("text/plain; version=0.0.4")
    assert figure(text, "burn_cap_spent_usd", period="day") == burn_json("budget")["spent"][0]["spent"] == 5.6
    assert figure(text, "burn_spent_usd", period="month", model="gpt-5.2") == 5.6
    assert figure(text, "burn_spent_tokens", period="day", estimated="false") == 400_000
    assert (figure(text, "burn_cap_usd"), figure(text, "burn_cap_tokens", period="session")) == (5, 10**9)
    assert figure(text, "burn_cap_tokens", host="claude") == 70
    assert (figure(text, "burn_verdicts_total"), figure(text, "burn_verdicts_total", refused="true")) == (6, 2)
    assert (figure(text, "burn_verdicts_total", verdict="WARN"), figure(text, "burn_calls_in_flight")) == (1, 0)
    assert (b"private" in during + text, health.status) == (False, 200)


@pytest.mark.slow
@pytest.mark.parametrize("script", [None, rig.ADDON])
def test_the_proxy_keeps_its_pages_from_other_sites_and_from_the_upstream(script):
    with rig.upstream() as server, rig.proxy(server.url, script=script) as proxy:
        assert json.loads(get(proxy, f"/s/nightly{HEALTH}/?full").body) == {"status": "ok", "problems": []}
        assert get(proxy, HEALTH, "HEAD").status == 200
        assert get(proxy, METRICS, host="example.com").status == 403
        assert (get(proxy, METRICS, "POST").status, get(proxy, "/_burn/other").status) == (405, 404)
    assert not server.requests


@pytest.mark.slow
def test_both_doors_ask_for_their_token():
    with rig.upstream() as server, rig.proxy(server.url, BURN_PROXY_TOKEN="secret") as proxy, serving() as served:
        for path in (HEALTH, METRICS):
            assert get(proxy, path).status == 401
            assert get(proxy, path, authorization="Bearer secret", host="laptop").status == 200
            assert post(served, None, "GET", path, Authorization=None)[0] == 401
            assert post(served, {}, "POST", path)[1]["status"] == "DENIED"  # A client would take a 405 for an allow.
        assert post(served, None, "GET", HEALTH) == (200, {"status": "ok", "problems": []})


def test_health_names_an_unreadable_budget_and_a_state_that_cannot_be_written(home):
    write_policy(home, budget={"dayUsd": "five"})
    (home / "owners").write_text("in the way")
    status, body, _ = page(HEALTH)
    budget, state = json.loads(body)["problems"]
    assert (status, "dayUsd" in budget, "cannot write" in state) == (503, True, True)


def test_model_names_stay_text_and_few_and_an_unpriced_one_has_no_dollars():
    guard, odd = Guard("s"), 'a"b\\c} 1'
    for tokens, model in enumerate([*(f"local-{number}" for number in range(60)), odd, "claude-opus-9"], 1):
        guard.before_call(1, model=model).complete(tokens)
    text = page(METRICS).body
    assert figure(text, "burn_spent_tokens", period="day") == sum(range(63))
    assert figure(text, "burn_spent_tokens", period="day", model="other") == sum(range(13))
    assert figure(text, "burn_spent_tokens", period="day", model=odd) == 61
    assert figure(text, "burn_spent_usd", model=odd) is None
    assert figure(text, "burn_spent_usd", assumed="true") == figure(text, "burn_spent_usd") > 0


@pytest.mark.slow
def test_the_library_is_loaded_only_by_a_scrape():
    code = (
        "import sys, burnguard.proxy.server, burnguard.authorize.server; sys.exit('prometheus_client' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
