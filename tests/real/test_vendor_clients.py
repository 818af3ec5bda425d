"""The vendors' real SDKs call their paid paths through the proxy. The server is scripted."""

import json
import subprocess
from pathlib import Path

from burnguard.breaker.pieces import Machine
from burnguard.gateway import Gateway
from tests.helpers import box_env, burn_json, write_policy
from tests.proxy import rig, vendors
from tests.real.programs import pip

SDKS = ("openai[realtime]==3.77.0", "anthropic[bedrock,vertex]==2.25.0", "boto3==1.44.5", "google-genai==3.3.0")


def errors(proxy):
    words = [pip(*SDKS) / "python", "-P", Path(__file__).with_name("vendor_clients.py"), proxy.url]
    done = subprocess.run(words, env=box_env(), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def decisions():
    return Gateway().read(lambda state: state.get(Machine).decisions)


def test_paid_calls_are_counted_or_shown_and_then_refused_and_free_ones_pass(home):
    with rig.upstream(vendors.script) as server, rig.proxy(server.url) as proxy:
        first = errors(proxy)
        assert {name: error for group in first.values() for name, error in group.items() if error} == {}
        rows = {row["id"]: row for row in burn_json("status")["sessions"]}
        assert rows.keys() == {*first["counted"], *first["uncounted"]}
        for name in first["counted"]:
            row = rows[name]
            assert (name, row["tokens"], row["estimatedTokens"], row["uncountedCalls"]) == (name, 110, 0, {})
            assert row["usd"] > 0 and not row["reservedTokens"]
        for name in first["uncounted"]:
            row = rows[name]
            assert (name, row["tokens"], row["usd"], sum(row["uncountedCalls"].values())) == (name, None, None, 1)

        write_policy(home, budget={"dayUsd": 0.001})
        before, second = decisions(), errors(proxy)
        paid = second["counted"] | second["uncounted"]
        assert {name: error for name, error in paid.items() if "burn STOP: day budget" not in error} == {}
        assert decisions() - before == len(paid)  # No SDK tried again.
        assert not any(second["free"].values())
