import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from burnguard.authorize.server import MAX_BODY
from burnguard.store.lock import locked
from tests.authorize.serving import REQUESTS, post, serving
from tests.helpers import CAPTURES, burn, write_policy

LS = REQUESTS["request.eliza"]


def strictly(status, reply):
    """What the strictest client makes of a reply."""
    if status == 401:
        return "DENIED"
    if status in (200, 403) and reply.get("status") == "DENIED" and reply.get("error_code"):
        return "DENIED"
    if status == 200 and reply.get("status") == "PENDING" and reply.get("hold_id"):
        return "PENDING"
    if status == 200 and reply.get("status") == "APPROVED" and reply.keys() <= {"status", "policy_hash", "task_id"}:
        return "APPROVED"
    return "invalid"


@pytest.mark.parametrize("case", json.loads((CAPTURES / "authorize/reply-handling-0.7.0.json").read_text()))
def test_the_strict_reading_is_the_captured_clients(case):
    understood = case["open"] == case["closed"] == case["strict"]
    assert strictly(case["http"], case["body"]) == (case["strict"].split()[0] if understood else "invalid")


def test_every_captured_request_gets_a_strict_reply(home):
    assert len(REQUESTS) == 7
    with serving() as server:
        assert (home / "serve.key").stat().st_mode & 0o777 == 0o600
        for decision, expected in ((None, "APPROVED"), ("deny", "DENIED"), ("hold", "PENDING")):
            write_policy(home, guards={"actions": [{"action": "*", "decision": decision}] if decision else []})
            replies = {name: strictly(*post(server, body)) for name, body in REQUESTS.items()}
            assert replies == dict.fromkeys(REQUESTS, expected)


@pytest.mark.slow
def test_no_bad_request_reads_as_an_allow(home):
    large = b" " * (8 * MAX_BODY)
    with serving() as server:
        for body, options, code in [
            (LS, {"Authorization": None}, "AUTH_FAILURE"),
            (LS, {"Authorization": "Bearer wr\xf6ng"}, "AUTH_FAILURE"),
            (LS, {"Authorization": f"Basic {server[1]}"}, "AUTH_FAILURE"),
            (large, {"Authorization": None, "Connection": "close"}, "AUTH_FAILURE"),
            (LS, {"Host": "example.com"}, "FOREIGN_HOST"),
            (LS, {"Host": "localhost.example.com"}, "FOREIGN_HOST"),
            (LS, {"Origin": "https://example.com"}, "FOREIGN_ORIGIN"),
            (LS, {"Origin": "null"}, "FOREIGN_ORIGIN"),
            (LS, {"path": "/v1/v1/authorize"}, "NOT_FOUND"),
            (None, {"method": "GET"}, "NOT_FOUND"),
            *((bad, {}, "MALFORMED_REQUEST") for bad in (b"", b"{", b"[]", b"\xff", b"[" * 100_000, {"intent": {}})),
            ({"intent": {"action": "bash", "task_id": "x" * 2000}}, {}, "MALFORMED_REQUEST"),
            (large, {}, "BODY_TOO_LARGE"),
            (large, {"Connection": "close"}, "BODY_TOO_LARGE"),
            (iter([large]), {}, "BODY_TOO_LARGE"),
            (b"", {"Content-Length": str(1 << 40)}, "BODY_TOO_LARGE"),
        ]:
            status, reply = post(server, body, **options)
            assert (strictly(status, reply), reply["error_code"]) == ("DENIED", f"BURN_{code}"), options
        assert not (home / "journal").exists()
        assert strictly(*post(server, LS)) == "APPROVED"
        assert "choose another with --port" in burn("serve", "--port", server[0], check=False).stderr


def test_a_client_that_offers_http2_is_answered_in_http1():
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    with serving() as server:
        assert strictly(*post(server, LS, **offer)) == "APPROVED"


def test_twenty_racing_retries_admit_one():
    pay = {"intent": {"action": "wallet.transfer", "task_id": "t", "targetAddress": "0xab", "amount": "5"}}
    with serving() as server, ThreadPoolExecutor(20) as pool:
        burn("holds", "approve", post(server, pay)[1]["hold_id"])
        replies = pool.map(lambda _: strictly(*post(server, pay)), range(20))
        assert sorted(replies) == ["APPROVED"] + ["PENDING"] * 19


@pytest.mark.slow
def test_a_stuck_lock_answers_every_client_before_it_gives_up(home):
    write_policy(home, guards={"actions": [{"action": "email.send", "decision": "allow"}]})
    bodies = [{"intent": {"action": "email.send"}}, LS, REQUESTS["request.model-budget"]] * 5
    with serving() as server, locked(home / "lock"), ThreadPoolExecutor(len(bodies)) as pool:
        replies = [*pool.map(lambda body: post(server, body)[1], bodies)]
    assert [reply.get("error_code") for reply in replies] == ["SIGIL_LIMIT_STORE_UNAVAILABLE", None, None] * 5


@pytest.mark.slow
def test_a_log_that_nobody_reads_stalls_nothing(home):
    write_policy(home, guards={"actions": [{"action": "bash", "id": "x" * 64, "decision": "deny"}]})
    with serving() as server:
        assert {strictly(*post(server, LS)) for _ in range(400)} == {"DENIED"}  # More than a pipe holds.


def test_https(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=burn")
    cert = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    cert = cert.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem, cert_file, key_file = serialization.Encoding.PEM, tmp_path / "cert.pem", tmp_path / "key.pem"
    cert_file.write_bytes(cert.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    with serving("--cert", cert_file, "--key", key_file) as server:
        assert strictly(*post(server, LS, tls=ssl.create_default_context(cafile=cert_file))) == "APPROVED"
    assert "not a PEM certificate" in burn("serve", "--cert", key_file, "--key", key_file, check=False).stderr
