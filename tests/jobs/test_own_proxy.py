"""`burn run --proxy` around a program that knows nothing of burn."""

import json
import sys
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import pytest

from burnguard.platforms import processes
from tests.helpers import BIN, box_env, burn, burn_json, has_ended, listening, logged_errors, running, wait_until
from tests.proxy import rig

pytestmark = pytest.mark.slow

CLIENT = """
import json, os, sys, time, urllib.error, urllib.request
variable, path, times = sys.argv[1:]
print(os.environ[variable], flush=True)
for number in range(int(times)):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": str(number)}]}).encode()
    try:
        urllib.request.urlopen(os.environ[variable] + path, body).read()
    except urllib.error.HTTPError:
        time.sleep(0.1)
"""


@pytest.fixture
def server(home):
    Path("client.py").write_text(CLIENT)
    with rig.upstream() as server:
        server.script = lambda request: [rig.answer(rig.usage(100, 10))]
        yield server
    assert logged_errors(home) == []


def client(variable="OPENAI_BASE_URL", path="/chat/completions", times=2):
    return "--", sys.executable, "client.py", variable, path, times


def totals():
    return [session["tokens"] for session in burn_json("status")["sessions"]]


@pytest.mark.parametrize(
    ("variable", "path", "sent"),
    [
        ("OPENAI_BASE_URL", "/chat/completions", rig.CHAT),
        ("ANTHROPIC_BASE_URL", "/v1/messages", "/v1/messages"),
        ("OLLAMA_HOST", "/api/chat", "/api/chat"),
    ],
)
def test_it_counts_and_leaves_no_proxy_behind(server, home, variable, path, sent):
    done = burn("run", "--proxy", "--upstream", server.url, *client(variable, path), BURN_PROXY_TOKEN="another's")
    assert [request.path for request in server.requests] == [sent] * 2
    assert len(done.stderr.splitlines()) == 1 and "220 tokens" in done.stderr
    assert not listening(urlsplit(done.stdout.strip()).port)
    assert list(home.glob("proxies/*")) == []


def test_a_base_url_stays_the_upstream_and_each_job_has_its_own_session(server):
    with rig.upstream() as office:
        for _ in range(2):
            burn("run", "--proxy", *client(), OPENAI_BASE_URL=f"{server.url}/team/v1", http_proxy=office.url)
    assert not office.requests
    assert {request.path for request in server.requests} == {"/team/v1/chat/completions"}
    assert totals() == [220, 220]


def test_a_program_that_ignores_refusals_is_gated_and_ended(server):
    done = burn("run", "--proxy", "--upstream", server.url, "--tokens", 300, *client(times=10**6), check=False)
    assert (done.returncode, len(server.requests)) == (1, 3)
    assert "the job was ended" in done.stderr


def test_behind_a_proxy_of_burns_nothing_counts_twice(server):
    with rig.proxy(server.url) as standing:
        done = burn(
            "run", "--proxy", "--tokens", 300, *client(times=4), OPENAI_BASE_URL=f"{standing.url}/v1", check=False
        )
    assert done.stdout.startswith(f"{standing.url}/r/")
    assert (totals(), [request.path for request in server.requests]) == ([330], [rig.CHAT] * 3)


@pytest.mark.parametrize(("headers", "parts"), [("{}", "output=10"), ("lease.headers", "")])
def test_a_call_that_a_guard_reports_too_counts_once(server, headers, parts):
    code = f"""if True:
        import os, urllib.request as web, burnguard
        for number in range(3):
            with burnguard.Guard("mine").before_call(1) as lease:
                web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/completions", b"{{}}", {headers})).read()
                lease.complete(110, {parts})"""
    assert "330 tokens" in burn("run", "--proxy", "--upstream", server.url, sys.executable, "-c", code).stderr
    assert burn_json("usage")["total"]["tokens"] == 330


def test_the_proxy_ends_even_if_burn_is_killed():
    with running(
        [BIN / "burn", "run", "--proxy", "sh", "-c", "echo; cat"], env=box_env(), stdin=PIPE, stdout=PIPE
    ) as job:
        job.stdout.readline()
        (proxy,) = (each for each in processes.running() if each.parent == job.pid and each.session == each.pid)
        job.kill()
        wait_until(lambda: has_ended(proxy.pid))


def test_a_script_finds_a_launcher_for_a_host_whose_settings_name_the_server(server):
    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": server.url}}))
    Path("claude").write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    Path("claude").chmod(0o755)
    script = "command -v claude; claude -p 'a b'"
    done = burn("run", "--proxy", "sh", "-c", script, check=False, PATH=f"{Path.cwd()}:/bin")
    launcher, option, settings, *rest = done.stdout.splitlines()
    assert (option, rest, Path(launcher).exists()) == ("--settings", ["-p", "a b"], False)
    assert json.loads(settings)["env"]["ANTHROPIC_BASE_URL"] not in (server.url, "")


def test_upstream_needs_proxy():
    assert burn("run", "--upstream", "http://127.0.0.1:1", "true", check=False).returncode == 2
