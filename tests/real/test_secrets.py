"""Marked secrets go in through every interface, and are then looked for in all that burn keeps or shows.

Each secret ends in the name of the place where it was planted, so a leak names its source.
"""

import base64
import json
import re
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from urllib.request import Request, urlopen

import pytest

from burnguard import Guard
from burnguard.gateway import Gateway
from burnguard.gateway.prune import prune
from burnguard.hook import worker
from burnguard.hosts import HOSTS
from burnguard.integrations.tool_loop import ToolLoop
from tests import hooking
from tests.authorize.serving import post, serving
from tests.faults.test_text import COMMANDS, MARK, PLANTED, RULES, SERVER, URL, run
from tests.helpers import box_env, burn, logged_errors, wait_until, write_policy
from tests.proxy import rig
from tests.real import postgres, scripted, teams
from tests.real.agents import Claude, Codex
from tests.undo.scene import Scene

PASSWORD = f"{MARK}password"
REPORTS = ("usage", "usage --team", "status --json", "blocks all", "audit", "holds", "why all", "receipts export")


def spellings(secret):
    """Base64 spells a text in one of three ways, by where it begins. The letters at both ends depend on neighbours."""
    in_base64 = (
        base64.b64encode(b"\0" * shift + secret)[2 * shift : (shift + len(secret)) * 4 // 3] for shift in range(3)
    )
    return [secret, secret.hex().encode(), secret.decode().encode("utf-16-le"), *in_base64]


def with_inflated(data):
    """The data, and each zlib or gzip stream in it, as in git's objects and packs."""
    yield data
    for start in re.finditer(rb"\x78[\x01\x5e\x9c\xda]|\x1f\x8b\x08", data):
        with suppress(zlib.error):
            yield zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(memoryview(data)[start.start() :])


def leaks(places):
    """Takes bytes by the name of their place. Gives each place that has a secret, with the text that follows it."""
    wanted = [spelling.lower() for spelling in spellings(MARK.encode())]
    return {
        name: text[text.index(spelling) :][:40]
        for name, data in places.items()
        for text in map(bytes.lower, with_inflated(data))
        for spelling in wanted
        if spelling in text
    }


def files_in(folder, *, but=None):
    found = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # PostgreSQL is still running.
            found[str(path)] = bytes(path) + (path.read_bytes() if path.is_file() and path != but else b"")
    return found


def test_the_search_finds_a_secret_however_it_is_spelled():
    texts = [f"{'x' * shift}{MARK}yz".encode() for shift in range(3)]
    encodings = (bytes, bytes.upper, base64.b64encode, base64.b16encode, lambda text: b"PACK" + zlib.compress(text * 9))
    places = {(text, number): encode(text) for text in texts for number, encode in enumerate(encodings)}
    assert leaks(places | {"clean": base64.b64encode(b"nothing to see")}).keys() == places.keys()


@pytest.fixture
def team(home, monkeypatch):
    """This machine is in a team, and the address of its database has a password."""
    with postgres.server() as server, teams.team(server, home.parent) as made:
        server.ask(f"alter role dave password '{PASSWORD}'")
        made.admin("budget", "--day", "1000")
        made.address = made.url(f"dave:{PASSWORD}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            yield made
        finally:
            teams.Machine(home.parent, made.address, {}).kill()


def through_real_hosts(scene, shown):
    """Claude Code also goes through the proxy. Each host destroys a file, and burn saves it."""
    with scripted.serving(scripted.Model()) as model, rig.proxy(model.url, API_TOKEN=f"{MARK}env") as proxy:
        for agent in (Claude(proxy.url), Codex(model.url)):
            agent.wire()
            scene.put("only-copy.txt", f"{MARK}file")
            commands = ("cat only-copy.txt", f"echo {MARK}command", f"cat .env # {MARK}denied", "rm only-copy.txt")
            model.script[agent.name] = [*map(agent.shell, commands), f"{MARK}answer"]
            agent.run(f"@@{agent.name}@@ {MARK}prompt", API_TOKEN=f"{MARK}env")
            assert not (scene.top / "only-copy.txt").exists()
            assert f"{MARK}file" in model.requests(agent.name)[-1]
            burn("undo", "--yes", cwd=scene.top)
            assert scene.text("only-copy.txt") == f"{MARK}file"
        shown["the first proxy's log"] = proxy.said


def through_every_hosts_hook(scene):
    for host in HOSTS:
        for given, args in hooking.sample_payloads(host, *COMMANDS, session=f"of-{host}"):
            hooking.handle(host, given, box_env(API_TOKEN=f"{MARK}env"), str(scene.top), args)
    for name, given in {
        "Write": {"file_path": str(scene.top / "only-copy.txt"), "content": f"{MARK}written"},
        "WebFetch": {"url": URL, "prompt": f"{MARK}fetch"},
        "WebSearch": {"query": f"{MARK}search"},
        "Agent": {"prompt": f"{MARK}task", "description": f"{MARK}task"},
    }.items():
        for event in ("PreToolUse", "PostToolUse"):
            fields = {"tool_name": name, "tool_input": given, "tool_response": PLANTED, "cwd": str(scene.top)}
            hooking.run_hook("claude", hooking.payload("claude", event, **fields), API_TOKEN=f"{MARK}env")


def through_the_proxy(shown):
    answer = rig.usage(choices=[{"message": {"content": f"{MARK}answer"}}])
    replies = {
        "ok": rig.answer(answer),
        "bad": rig.answer({"error": f"{MARK}error"}, 401),
        "cut": f"{MARK}cut".encode(),
    }

    def model(handler):
        handler.close_connection = True
        return [replies[handler.headers["x-reply"]]]

    token = f"{MARK}token"
    with rig.upstream(model) as upstream, rig.proxy(upstream.url, BURN_PROXY_TOKEN=token) as proxy:
        keys = dict.fromkeys(("authorization", "x-api-key", "x-goog-api-key", "cookie"), f"{MARK}key")
        body = {"model": "gpt-5.2", "user": f"{MARK}user", "messages": [{"role": "user", "content": f"{MARK}prompt"}]}
        for path in (
            rig.CHAT,
            "/v1beta/models/m:generateContent",
            f"/bot{MARK}path/v1/chat/completions",
            f"/{MARK}path",
        ):
            for reply in replies:
                proxy.ask(
                    f"/t/{token}{path}?key={MARK}query",
                    body,
                    keys | {"x-reply": reply, "connection": "close"},
                    session="",
                )
        assert len(upstream.requests) == 4 * len(replies)
        assert proxy.ask(f"/t/{MARK}wrong{rig.CHAT}", body).status == 401
        for page in ("metrics", "health"):
            shown[f"the proxy's {page}"] = fetch(f"{proxy.url}/_burn/{page}", token)
        shown["the second proxy's log"] = proxy.said


def through_a_job(shown):
    """Its command line and its model's address have secrets."""
    request = f'curl -fsS -o /dev/null "$OPENAI_BASE_URL/chat/completions" -d \'{{"model": "m"}}\' # {MARK}job'
    with rig.upstream() as upstream:
        address = f"{upstream.url}/{MARK}address/v1"
        done = burn("run", "--usd", "5", "--proxy", "--", "sh", "-c", request, OPENAI_BASE_URL=address)
        assert MARK in upstream.requests[0].path
        with_password = upstream.url.replace("//", f"//me:{MARK}password@")
        other = burn("run", "--proxy", "--", "sh", "-c", request, check=False, OPENAI_BASE_URL=with_password)
    shown["the jobs' logs"] = done.stdout + done.stderr + other.stdout + other.stderr


def through_python_and_servers(shown):
    guard, log = Guard("api"), []
    intents = [
        *({"action": "bash", "command": command} for command in COMMANDS),
        {"action": "http", "url": URL, "method": "GET"},
        {"action": "email.send", "recipient": "a@example.com", "arguments": {"body": f"{MARK}mail"}},
    ]
    assert {guard.check_intent(**intent).status for intent in intents} == {"ALLOWED", "DENIED", "PENDING"}
    use = {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": f"echo {MARK}loop"}}
    response = {"type": "message", "model": "m", "content": [use], "usage": {"input_tokens": 5, "output_tokens": 5}}
    assert MARK in str(ToolLoop().run(response, lambda name, given: PLANTED))
    with serving(log=log) as server:
        assert {post(server, {"intent": intent})[1]["status"] for intent in intents} == {
            "APPROVED",
            "DENIED",
            "PENDING",
        }
        assert post(server, {"intent": intents[0]}, Authorization=f"Bearer {MARK}key")[0] == 401
        shown["the server's metrics"] = fetch(f"http://127.0.0.1:{server[0]}/_burn/metrics", server[1])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read", "arguments": {"key": MARK}}}
    wrapped = burn("mcp", "--name", "files", "--", sys.executable, "-c", SERVER, PLANTED, input=json.dumps(call) + "\n")
    assert MARK in wrapped.stdout
    shown["the servers' logs"] = "".join([*log, wrapped.stderr])


def through_faults(home, team, shown):
    assert logged_errors(home) == []
    with patch("burnguard.tool_calls.pipeline.judge", side_effect=OSError(2, f"{MARK}fault", f"/{MARK}fault")):
        hooking.handle("claude", hooking.shell("claude", f"echo {MARK}fault"), box_env(), str(home.parent))
    assert "FileNotFoundError" in "".join(logged_errors(home))
    hooking.run_hook("claude", hooking.shell("claude", f"echo {MARK}cut")[:-3])
    for address in (team.url(f"dave:{MARK}wrong"), f"postgres ql://dave:{MARK}odd@/", team.url(f"dave:%{MARK}percent")):
        failed = burn("team", "status", check=False, BURN_TEAM_DATABASE=address)
        assert failed.returncode == 1
        shown[f"the error for the address {len(shown)}"] = failed.stdout + failed.stderr


def fetch(url, token):
    with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"}), timeout=60) as page:
        return page.read().decode()


def test_no_planted_secret_is_kept_or_shown(home, team, caplog):
    scene, shown, alerts = Scene(), {}, Path.home() / "alerts"
    scene.sh(f"git remote add origin https://me:{MARK}remote@example.com/acme/shop.git")
    scene.put_all({".env": f"KEY={MARK}dotenv\n", "notes.md": f"{MARK}uncommitted\n"})
    alert = f"TOKEN={MARK}alert cat >> {alerts}"
    settings = {"onStop": alert, "onWarn": alert, "team": {"database": team.address}}
    write_policy(home, mode="enforce", guards={"actions": RULES[:1]}, **settings)
    burn("team", "status")  # A machine that has never synced refuses work if its first lease is slow.

    through_real_hosts(scene, shown)
    through_every_hosts_hook(scene)
    through_the_proxy(shown)
    through_a_job(shown)
    through_python_and_servers(shown)
    burn("team", "status")  # It syncs.
    through_faults(home, team, shown)
    shown |= {f"burn {words}": run(*words.split()) for words in (*REPORTS, "journal dump", "doctor", "team status")}
    shown |= {"the logger": caplog.text, "the alerts": wait_until(alerts.read_text)}
    assert worker.stop(home)

    team.server.ask("checkpoint")
    dump = subprocess.check_output([team.server.bin / "pg_dump", team.url("postgres")], timeout=60)
    assert b"example.com/acme/shop" in dump
    assert all("burn_" in shown[f"the {owner}'s metrics"] for owner in ("proxy", "server"))
    assert leaks(files_in(Path.home() / ".claude")), "the hosts' own transcripts have the secrets"
    kept = files_in(home, but=home / "burn-policy.json") | files_in(scene.top / ".git", but=scene.top / ".git/config")
    kept |= {"the database": dump, **files_in(team.server.data / "pg_wal")}  # That has the rows that were replaced.
    assert leaks(kept | {name: text.encode() for name, text in shown.items()}) == {}
    prune(Gateway(home), 0)
    assert leaks(files_in(home, but=home / "burn-policy.json")) == {}
