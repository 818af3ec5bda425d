"""A program with a host's name runs the real hook, and burn finds its command line and its standard error."""

import os
import pty
import resource
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard import hook_scripts
from burnguard.gateway import Gateway
from burnguard.hook.terminal import _is_wrapper, arguments_of
from burnguard.platforms import processes, streams
from tests.helpers import box_env, logged_errors, running, write_policy
from tests.hooking import payload

reaches_pipes = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process open another's pipe")
REASON = "burn STOP: day budget"
HOST = """
import subprocess, sys
print("first", file=sys.stderr, flush=True)
subprocess.run({hook!r}, shell=True, input={payload!r}, capture_output=True, start_new_session=True)
print("last", file=sys.stderr)
"""


@pytest.fixture
def spent(home):
    write_policy(home, budget={"dayTokens": 1})
    Gateway(home).record(e.Usage(session="earlier", tokens=e.Tokens(5)))
    yield
    assert logged_errors(home) == []


def run_host(errors, *arguments, program="codex", **env):
    hook = f"{hook_scripts.MARK} {shlex.join(hook_scripts.argv('codex'))}; true"
    Path(program).write_text(HOST.format(hook=hook, payload=payload("codex", "UserPromptSubmit", prompt="go")))
    command = [sys.executable, program, *arguments]
    return subprocess.run(command, stderr=errors, env=box_env(**env), text=True, check=True).stderr


def is_whole(text):
    lines = text.splitlines()
    return lines[0] == "first" and lines[1].startswith(REASON) and "burn resume" in lines[2] and lines[3:] == ["last"]


@reaches_pipes
@pytest.mark.parametrize("no_worker", ["0", "1"])
def test_a_pipe_gets_the_reason(spent, no_worker):
    assert is_whole(run_host(subprocess.PIPE, "exec", BURN_NO_WORKER=no_worker))


@pytest.mark.parametrize("mode", ["a", "w"] if sys.platform == "linux" else ["a"])  # Elsewhere "last" comes first.
def test_a_log_file_gets_the_reason_and_loses_nothing(spent, mode):
    with open("log", mode) as log:
        run_host(log, "exec")
    assert is_whole("\n".join(line for line in Path("log").read_text().splitlines() if line.strip()))


def test_a_terminal_gets_the_reason(spent):
    screen, terminal = pty.openpty()
    run_host(terminal, "exec")
    with open(screen, "rb", buffering=0) as shown, open(terminal):  # macOS drops what is unread when this closes.
        text = b""
        while b"last" not in text:
            text += shown.read(4096)
    assert REASON.encode() in text


@pytest.mark.parametrize(("program", "arguments"), [("codex", ()), ("another", ("exec",))])
def test_nothing_is_written_for_an_interactive_host_or_another_program(spent, program, arguments):
    assert run_host(subprocess.PIPE, *arguments, program=program) == "first\nlast\n"


WRITER = [sys.executable, "-c", "import sys; sys.stdin.read(); print('last', file=sys.stderr)"]


def test_where_a_log_cannot_be_shared_the_text_outlasts_the_hosts_last_lines(monkeypatch):
    monkeypatch.setattr("burnguard.platforms.posix.streams._copy_errors", lambda pid: None)
    with open("log", "w") as log, subprocess.Popen(WRITER, stdin=subprocess.PIPE, stderr=log) as host:
        assert not streams.can_share_errors(host.pid)
        streams.write_errors(host.pid, b"reason\n")
    assert Path("log").read_text().split() == ["last", "reason"]


@pytest.mark.parametrize("open_files", [0, 1100])
def test_a_socket_gets_the_text_where_the_system_allows_it(open_files):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2 * open_files:
        pytest.skip("this process may not open so many files")
    ours, theirs = socket.socketpair()
    ours.settimeout(10)
    with ours, theirs, running(WRITER, stdin=subprocess.PIPE, stderr=theirs) as host, ExitStack() as files:
        if not streams.can_share_errors(host.pid):
            pytest.skip("this system lets no process copy another's descriptor")
        for _ in range(open_files):
            files.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        streams.write_errors(host.pid, b"reason\n")
        assert ours.recv(100) == b"reason\n"


@reaches_pipes
def test_a_full_pipe_holds_nobody_up():
    reader, writer = os.pipe()
    with open(reader, "rb") as unread, running(WRITER, stdin=subprocess.PIPE, stderr=writer) as host:
        os.close(writer)
        for _ in range(100):
            streams.write_errors(host.pid, b"x" * 4096)
        assert unread.read(1) == b"x"


def test_psutil_shows_what_proc_does(monkeypatch):
    with running(["sleep", "60"], start_new_session=True) as child:
        for has_proc in {processes.HAS_PROC, False}:
            monkeypatch.setattr(processes, "HAS_PROC", has_proc)
            found = processes.find(child.pid)
            assert found[:3] == (child.pid, os.getpid(), child.pid)
            assert found in processes.running()
            assert processes.arguments(child.pid) == ["sleep", "60"]


@pytest.mark.parametrize(
    ("line", "is_host"),
    [
        ("claude -p", True),
        ("/home/me/.local/share/claude/versions/2.1.358 -p", True),
        ("node --max-old-space-size=1 /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js -p", True),
        ("/usr/bin/python3.12 /opt/bin/claude -p", True),
        ("/home/claude/bin/pytest -p", False),
        ("python3 -S -E /opt/burn/hooks/claude.py -p", False),
        ("vim claude -p", False),
        ("node", False),
    ],
)
def test_a_host_is_known_by_its_programs_name(line, is_host):
    assert arguments_of(line.split(), ("claude", "claude-code")) == (["-p"] if is_host else None)


def test_a_relay_is_known_under_the_name_that_macos_gives_python():
    python = "/opt/homebrew/Frameworks/Python.framework/Resources/Python.app/Contents/MacOS/Python"
    assert _is_wrapper(python, "-S", "-E", "/opt/burn/hooks/claude.py")
    assert not _is_wrapper(python, "agent.py")
