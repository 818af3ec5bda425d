"""Past each limit of docs/limits.md comes a plain answer, under a cap on memory and processor time."""

import json
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from burnguard import hook_scripts
from burnguard.proxy.addon import MAX_REQUEST
from tests.driver import Driver
from tests.helpers import BIN, box_env, wait_until
from tests.hooking import payload, refused, shell
from tests.proxy import rig

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("prlimit"), reason="the caps are set with prlimit")]
FORCE = "git push --force"


def capped(command, given=b"", code=0):
    words = ["prlimit", f"--as={1 << 30}", "--cpu=10", *command]
    done = subprocess.run(words, input=given, env=box_env(BURN_NO_WORKER="1"), capture_output=True, timeout=120)
    assert done.returncode == code and b"Traceback" not in done.stderr, done.stderr
    return done


def with_value(value, command="ls"):
    return shell("claude", command, tool_input={"command": command, "x": "@"}).replace(b'"@"', value)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (lambda: b'"%s"' % (b"x" * (70 << 20)), b"larger than 64 MB"),
        (lambda: b"[" * 10**6 + b"]" * 10**6, b"not understood"),
        (lambda: b'"cut', b"not understood"),
    ],
    ids=["size", "nesting", "cut"],
)
def test_a_hooks_input_that_cannot_be_read_is_a_fault_through_which_a_stop_holds(home, value, said):
    given = with_value(value())
    reply = capped(hook_scripts.argv("claude"), given).stdout
    assert said in reply and not refused(reply)
    Driver(home, budget={"sessionTokens": 1}).use(1)
    assert refused(capped(hook_scripts.argv("claude"), given).stdout)


@pytest.mark.parametrize(
    "given",
    [
        lambda: with_value(b"[" * 500 + b"]" * 500, FORCE),
        lambda: with_value(b"[NaN, -Infinity, 1e999, %s]" % (b"9" * 5000), FORCE),
        lambda: shell("claude", f"echo {'x ' * 700_000}; {FORCE}"),
        lambda: shell("claude", "( " * 30_000 + FORCE),
        lambda: shell("claude", "$(" * 320 + FORCE + ")" * 320),
        lambda: shell("claude", "cat <<E\nx\nE\n" * 2000 + FORCE),
        lambda: shell("claude", f"echo {'{a,b}' * 200}; {FORCE}"),
        lambda: shell("claude", FORCE, tool_use_id="x" * 10**6, agent_id="y" * 10**6, cwd="/z" * 10**5),
        lambda: payload(
            "claude",
            "PreToolUse",
            tool_name="Write",
            tool_input={"file_path": "a.py", "content": "x = f(1, 2)\n" * 850_000 + "eval(y)\n"},
        ),
    ],
    ids=["nesting", "numbers", "length", "brackets", "depth", "here-documents", "braces", "names", "source"],
)
def test_size_hides_nothing_from_the_guards(given):
    assert refused(capped(hook_scripts.argv("claude"), given()).stdout)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (lambda: " " * (10 << 20) + "{}", b"at most 1,048,576 bytes"),
        (lambda: '{"a":' + "[" * 400_000 + "]" * 400_000 + "}", b"nested too deeply"),
        (lambda: json.dumps({"guards": {"actions": [{"action": "a", "decision": "deny"}] * 5000}}), b"at most 500"),
    ],
    ids=["size", "nesting", "rules"],
)
def test_a_policy_past_its_limits(home, policy, said):
    home.mkdir()
    (home / "burn-policy.json").write_text(policy())
    assert said in capped([BIN / "burn", "policy", "validate"], code=1).stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("why /dev/zero", b"not a regular file"),
        ("replay --policy /dev/zero", b"not a regular file"),
        ("check --file a.py --content /dev/zero", b"larger than 64 MB"),
        ("receipts verify /dev/zero", b"not a receipt"),
    ],
)
def test_a_file_with_no_end(home, words, said):
    Driver(home).spawn()
    assert said in capped([BIN / "burn", *words.split()], code=1).stderr


def test_a_model_request_past_the_limit_is_dropped_unread():
    with rig.upstream() as upstream, rig.proxy(upstream.url) as proxy:
        with socket.create_connection(("127.0.0.1", proxy.port), 20) as client, suppress(ConnectionResetError):
            client.sendall(f"POST {rig.CHAT} HTTP/1.1\r\nhost: localhost\r\n".encode())
            client.sendall(b"content-length: %d\r\n\r\n" % (MAX_REQUEST + 1))
            assert client.recv(1) == b""
        wait_until(lambda: "over 256 MB" in proxy.said)
        assert (proxy.ask().status, len(upstream.requests)) == (200, 1)
