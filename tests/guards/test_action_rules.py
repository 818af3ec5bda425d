import json
import os
from decimal import Decimal

import pytest

from burnguard.guards.action import ActionContext
from burnguard.guards.action_rules import rule_on
from burnguard.guards.intents import Intent
from burnguard.policy import Policy, team
from burnguard.policy.parse import PolicyError, parse, settings


def written(*rules, **guards):
    return json.dumps({"guards": {"actions": rules, **guards}}).encode()


def decide(intent, rules, cwd="/project"):
    policy = rules if isinstance(rules, Policy) else parse(written(*rules), "policy")
    ruled = rule_on(intent, ActionContext(str(cwd), "/state", {"HOME": os.environ["HOME"]}), policy.guards)
    return "allow" if ruled is None else "hold" if ruled.hold_minutes else "deny"


def only(action, **conditions):
    return [{"action": action, **conditions, "decision": "allow"}, {"action": action, "decision": "deny"}]


def never(action, **conditions):
    return [{"action": action, **conditions, "decision": "deny"}]


@pytest.mark.parametrize(
    ("url", "by_allowlist", "by_denylist"),
    [
        ("https://example.com/a", "allow", "deny"),
        ("HTTPS://EXAMPLE.com.:8443/a", "allow", "deny"),
        ("example.com/a", "allow", "deny"),
        ("https://user:pass@example.com", "allow", "deny"),
        ("https://%65xample.com/", "allow", "deny"),
        ("https://\uff45xample.com/", "allow", "deny"),
        ("https://a.b.example.com/", "allow", "deny"),
        ("https://example.com.other.test/", "deny", "allow"),
        ("https://notexample.com/", "deny", "allow"),
        ("https://example.com@other.test/", "deny", "allow"),
        ("https://other.test/example.com?x=example.com#@example.com", "deny", "allow"),
        ("https://example.com\\@other.test/", "deny", "deny"),
        ("https://[broken/", "deny", "deny"),
        ("http://3221225985/", "allow", "deny"),
        ("http://[2001:db8:0::1]/", "allow", "deny"),
        ("https://xn--bcher-kva.test/", "allow", "deny"),
        ("http://ported.test:81/", "allow", "deny"),
        ("http://ported.test/", "deny", "allow"),
    ],
)
def test_hosts(url, by_allowlist, by_denylist):
    hosts = ["example.com", "*.example.com", "192.0.2.1", "[2001:db8::1]", "bücher.test", "ported.test:81"]
    for intent in (Intent("http", url=url, method="GET"), Intent("web_fetch", url=url)):
        assert decide(intent, only("http", host=hosts)) == by_allowlist
        assert decide(intent, never("http", host=hosts)) == by_denylist


@pytest.mark.parametrize(
    ("path", "by_allowlist", "by_denylist"),
    [
        ("/v1", "allow", "deny"),
        ("/v1/a/b?c", "allow", "deny"),
        ("/v10", "deny", "allow"),
        ("/v1/../admin", "deny", "allow"),
        ("/v1/%2e%2e/admin", "deny", "allow"),
        ("/v1/..%2fadmin", "deny", "deny"),
        ("//v1/a", "deny", "deny"),
        ("/%761/a", "allow", "deny"),
        ("/V1", "deny", "deny"),
    ],
)
def test_url_paths(path, by_allowlist, by_denylist):
    intent = Intent("http", url=f"https://example.com{path}", method="GET")
    assert decide(intent, only("http", path="/v1")) == by_allowlist
    assert decide(intent, never("http", path="/v1")) == by_denylist


@pytest.mark.parametrize(
    ("action", "method", "expected"),
    [("http", "get", "allow"), ("http", "POST", "deny"), ("web_fetch", "", "deny"), ("web_fetch", "GET", "deny")],
)
def test_a_fetch_never_satisfies_a_method_allowlist(action, method, expected):
    assert decide(Intent(action, url="https://example.com", method=method), only("http", method=["GET"])) == expected


@pytest.mark.parametrize(
    ("path", "by_allowlist", "by_denylist"),
    [
        ("src/a.py", "allow", "deny"),
        ("./src/deep/a.py", "allow", "deny"),
        ("src/../a.py", "deny", "allow"),
        ("src/out/a.py", "deny", "deny"),
        ("into/a.py", "allow", "deny"),
        ("lib/src/a.py", "deny", "deny"),
        ("/elsewhere/src/a.py", "deny", "deny"),
        ("~/notes/a.md", "allow", "deny"),
        ("~/notes/x/y/a.md", "allow", "deny"),
        ("~/notes/a.txt", "deny", "allow"),
    ],
)
def test_files(tmp_path, path, by_allowlist, by_denylist):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "out").symlink_to(tmp_path)
    (tmp_path / "into").symlink_to(tmp_path / "src")
    intent, paths = Intent("file_write", paths=(path,)), ["src/**", "~/notes/**/*.md"]
    assert decide(intent, only("file_write", path=paths), tmp_path) == by_allowlist
    assert decide(intent, never("file_write", path=paths), tmp_path) == by_denylist


@pytest.mark.parametrize("spelling", ["cafe\u0301", "CAF\u00c9"])
def test_another_spelling_of_an_accent_escapes_no_denial_and_satisfies_no_allow(spelling):
    for intent, path in (
        (Intent("file_write", paths=(f"{spelling}/menu",)), "caf\u00e9"),
        (Intent("http", url=f"https://example.com/{spelling}/menu", method="GET"), "/caf\u00e9"),
    ):
        assert decide(intent, never(intent.action, path=path)) == "deny"
        assert decide(intent, only(intent.action, path=path)) == "deny"


@pytest.mark.parametrize(
    ("recipients", "expected"),
    [
        (["Ann@Example.com"], "allow"),
        (["Ann <ann@example.com>, bo@partner.test"], "allow"),
        (["ann@example.com", "x@other.test"], "hold"),
        (["x@other.test, ann@example.com"], "hold"),
        (['"ann@example.com" <x@other.test>'], "hold"),
        (["x@other.test\nann@example.com"], "hold"),
        (["x%other.test@example.com"], "hold"),
        (["ann@example.com", "x@rival.test"], "deny"),
        ([], "hold"),
    ],
)
def test_every_recipient_of_a_mail_counts(recipients, expected):
    allowed = [
        {"action": "email.send", "recipient": r, "decision": "allow"} for r in ("*@example.com", "*@partner.test")
    ]
    rules = never("email.send", recipient="*@rival.test") + allowed
    assert decide(Intent("email.send", recipients=tuple(recipients)), rules) == expected


@pytest.mark.parametrize(
    ("recipient", "amount", "chain", "expected"),
    [
        ("0xAB", "0.1", "1", "allow"),
        ("0xab", "0.10", "0x1", "allow"),
        ("Base58", "1e-18", "eip155:1", "allow"),
        ("base58", "0.1", "1", "hold"),
        ("0xab", "0.100000000000000000000000000000000001", "1", "hold"),
        ("0xab", "0.1", "10", "hold"),
        ("0xab", "0.1", "", "hold"),
        ("0xab", None, "1", "hold"),
        ("0xab", "1000", "1", "deny"),
    ],
)
def test_money(recipient, amount, chain, expected):
    allowed = {"action": "wallet.*", "recipient": ["0xaB", "Base58"], "chain": 1, "maxAmount": 0.1, "decision": "allow"}
    intent = Intent("wallet.transfer", recipients=(recipient,), amount=amount and Decimal(amount), chain=chain)
    assert decide(intent, [*never("wallet.*", minAmount="1000"), allowed]) == expected


def test_a_missing_amount_does_not_slip_under_a_cap():
    rules = [*never("wallet.transfer", minAmount=5), {"action": "*", "decision": "allow"}]
    assert decide(Intent("wallet.transfer", recipients=("a",)), rules) == "hold"


def test_a_long_number_in_the_file_stays_exact():
    data = b'{"guards": {"actions": [{"action": "*", "maxAmount": 0.100000000000000001, "decision": "allow"}]}}'
    assert parse(data, "policy").guards.actions[0].max_amount == Decimal("0.100000000000000001")


@pytest.mark.parametrize(
    ("intent", "expected"),
    [
        (Intent("mcp.other.read", server="files", tool="delete"), "deny"),
        (Intent("mcp.files.delete", server="other", tool="read"), "allow"),
        (Intent("mcp", server="files", tool="read"), "allow"),
        (Intent("mcp", joined_name="files__delete"), "deny"),
        (Intent("mcp", joined_name="files_delete"), "deny"),
        (Intent("mcp", joined_name="files__read"), "allow"),
        (Intent("bash", command="ls"), "allow"),
    ],
)
@pytest.mark.parametrize("rules", [never("mcp", server="files", tool="delete"), never("mcp.files.delete")])
def test_mcp_identity_is_its_fields(rules, intent, expected):
    assert decide(intent, rules) == expected


@pytest.mark.parametrize("allowed", [{"action": "mcp", "server": "files"}, {"action": "mcp.files.*"}])
def test_a_look_alike_server_is_not_allowed(allowed):
    rules = [allowed | {"decision": "allow"}, *never("mcp")]
    assert decide(Intent("mcp", server="files", tool="a.b"), rules) == "allow"
    assert decide(Intent("mcp", server="files.a", tool="b"), rules) == "deny"
    assert decide(Intent("mcp", joined_name="files__a__b"), rules) == "deny"


@pytest.mark.parametrize("mode", ["enforce", "shadow", "off"])
@pytest.mark.parametrize("action", ["email.send", "wallet_sign", "wallet.transfer", "Contract.Call"])
def test_money_and_mail_are_held_in_every_mode(action, mode):
    ruled = rule_on(Intent(action), ActionContext("/", "/state"), parse(written(mode=mode), "policy").guards)
    assert ruled.hold_minutes and ruled.ruling.enforced


@pytest.mark.parametrize("trusted", [False, True])
def test_a_team_tightens_and_only_a_trusted_one_allows(trusted):
    user = parse(written(*never("http", host="mine.test"), {"action": "bash", "decision": "allow"}), "user")
    theirs = written(*only("http", host="*.test"), *never("bash"), {"action": "email.send", "decision": "allow"})
    policy = team.merge(user, settings(theirs, "team"), {}, trusted=trusted).policy
    fetches = [decide(Intent("web_fetch", url=host), policy) for host in ("ours.test", "mine.test", "example.com")]
    assert fetches == ["allow", "deny", "deny"]
    assert decide(Intent("bash", command="ls"), policy) == "deny"
    assert decide(Intent("email.send"), policy) == ("allow" if trusted else "hold")


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"action": "wallet.tranfer"}, "did you mean 'wallet.transfer'"),
        ({"action": "bash", "host": "a"}, "bash has no host"),
        ({"action": "http", "host": "https://a"}, "no scheme or path"),
        ({"action": "http", "path": "v1"}, "begins with /"),
        ({"action": "http", "hosts": "a"}, "did you mean 'host'"),
        ({"action": "http", "host": []}, "length >= 1"),
        ({"action": "web_fetch", "method": "POST"}, "has no method"),
        ({"action": "*", "maxAmount": "NaN"}, "a decimal of 0 or more"),
        ({"action": "*", "minAmount": 2, "maxAmount": 1}, "above maxAmount"),
        ({"action": "*", "team": True}, "set by burn"),
    ],
)
def test_a_rule_that_could_never_fire_is_an_error(rule, said):
    with pytest.raises(PolicyError, match=rf"guards.actions\[0\].*{said}"):
        parse(written(rule | {"decision": "deny"}), "policy")


@pytest.mark.parametrize(
    ("intent", "conditions", "fits"),
    [
        (Intent("refund", amount=Decimal(500)), {"minAmount": "100"}, True),
        (Intent("refund", amount=Decimal(5)), {"minAmount": "100"}, False),
        (Intent("bridge", chain="0x1", asset="ETH"), {"chain": 1, "asset": "eth"}, True),
        (Intent("sms", recipients=("+1900555",)), {"recipient": "+1900*"}, True),
        (Intent("sms", recipients=("@ann",)), {"recipient": "@ann"}, True),
        (Intent("invite", recipients=("Ann <a@ok.test>",)), {"recipient": "*@ok.test"}, True),
        (Intent("erase", paths=("/srv/a/../b",)), {"path": "/srv/b"}, True),
        (Intent("erase", paths=("/srv/a",)), {"path": "/srv/b"}, False),
        (Intent("call", url="https://a.test/v1/x"), {"host": "a.test", "path": "/v1"}, True),
        (Intent("pay", url="https://a.test", recipients=("0x1",), amount=Decimal(1)), {"host": "a.test"}, True),
        (Intent("http", url="https://a.test", recipients=("0x1",), amount=Decimal(1)), {"host": "a.test"}, True),
        (Intent("web_fetch", url="http://[::1]:80/"), {"host": "0::1"}, True),
        (Intent("web_fetch", url="http://[::ffff:192.0.2.1]/"), {"host": "192.0.2.1"}, True),
        (Intent("web_fetch", url="http://bücher.test:81/"), {"host": "bücher.test:81"}, True),
        (Intent("web_fetch", url="http://bücher.test/"), {"host": "bücher.test:81"}, False),
        (Intent("web_fetch", url="https://a.test/a%20b"), {"path": "/a%20b"}, True),
    ],
)
def test_a_rule_reads_every_field_that_was_given(intent, conditions, fits):
    assert decide(intent, never(intent.action, **conditions)) == ("deny" if fits else "allow")
    assert decide(intent, only(intent.action, **conditions)) == ("allow" if fits else "deny")


@pytest.mark.parametrize(
    "url",
    [
        "https:/a.test/no",
        "ht\ttps://a.test/no",
        *(f"https://a.test/{p}" for p in ("no;x", "ok/..;/no", "ok/%252e%252e/no")),
    ],
)
def test_a_url_that_programs_read_in_two_ways_is_judged_in_both(url):
    intent = Intent("web_fetch", url=url)
    assert decide(intent, never("http", host="a.test", path="/no")) == "deny"
    assert decide(intent, only("http", path="/ok")) == "deny"


@pytest.mark.parametrize(("tool", "expected"), [("delete", "deny"), ("read", "allow")])
def test_a_pattern_that_starts_with_a_star_covers_mcp_tools(tool, expected):
    assert decide(Intent("mcp", server="files", tool=tool), never("*.delete")) == expected
