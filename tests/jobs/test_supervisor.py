"""The real `burn run` around real processes, with and without a terminal."""

import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from burnguard.hook import worker
from burnguard.jobs.supervisor import KILL_AFTER_SECONDS
from tests.helpers import BIN, box_env, burn, free_port, has_ended, running, wait_until
from tests.hooking import payload

pytestmark = pytest.mark.slow

# Spends $2, then asks for more until the file `enough` appears.
GREEDY = """
import os, time
from burnguard import Guard
guard = Guard("s")
guard.before_call(1).complete(1, usd=2)
while not os.path.exists("enough"):
    guard.before_call(1)
    open("asked", "a").write("x")
    time.sleep(0.1)
"""
ASK = f"{sys.executable} greedy.py"


@pytest.fixture(autouse=True)
def scripts():
    """Each process that a job notes in a file NAME.pid is gone after the test."""
    Path("greedy.py").write_text(GREEDY)
    yield
    Path("enough").touch()
    for file in Path().glob("*.pid"):
        if not has_ended(pid := pid_of(file.stem)):
            os.kill(pid, signal.SIGKILL)


def pid_of(name):
    return int(wait_until(lambda: Path(f"{name}.pid").exists() and Path(f"{name}.pid").read_text()))


def sleeper(name, before=""):
    return f"{before} sh -c 'echo $$ > {name}.pid; exec sleep 300' > /dev/null 2>&1"


def run(script, *options, **settings):
    return burn("run", *(options or ("--usd", 1)), "--", "bash", "-c", script, check=False, **settings)


def has_asked_long_enough_to_be_ended():
    return Path("asked").exists() and len(Path("asked").read_text()) > 25


def test_it_ends_the_whole_tree_but_not_what_detached_itself(home):
    Path("payload").write_bytes(payload("claude", "Stop"))
    script = f"""
        {sleeper("child")} &
        ({sleeper("orphan", "env -i PATH=$PATH")} &)
        {sleeper("grouped", "timeout 300")} &
        {sleeper("detached", "setsid")} &
        ({sleeper("daemon", "setsid")} &)
        burn hook claude < payload
        trap 'sleep 0.2; echo > tidied; exit' TERM
        while true; do {ASK}; done
    """
    done = run(script)
    assert done.returncode == 1
    assert "ending the job, which went on asking" in done.stderr and "STOP: run allowance: $2.00" in done.stderr
    ended = {name: has_ended(pid_of(name)) for name in ("child", "orphan", "grouped", "detached", "daemon")}
    assert ended == {"child": True, "orphan": True, "grouped": True, "detached": False, "daemon": False}
    assert Path("tidied").exists()
    assert worker.running(home)


def test_what_ignores_term_is_killed_after_ten_seconds():
    began = time.monotonic()
    done = run(f"trap '' TERM; {sleeper('child')} & while true; do {ASK}; done")
    assert time.monotonic() - began >= KILL_AFTER_SECONDS == 10
    assert done.returncode == 1 and has_ended(pid_of("child"))


def test_a_command_that_an_agent_put_into_a_session_of_its_own_is_ended():
    start = f"import subprocess; subprocess.Popen({sleeper('command')!r}, shell=True, start_new_session=True)"
    Path("claude").write_text(start + GREEDY)
    run(f"{sys.executable} claude")
    assert has_ended(pid_of("command"))


def test_it_ends_nothing_that_it_did_not_start():
    line = f"{sleeper('earlier')} & exec burn run --usd 1 -- {ASK}"
    assert subprocess.run(["bash", "-c", line], env=box_env(), capture_output=True).returncode == 1
    assert not has_ended(pid_of("earlier"))


@pytest.mark.parametrize(("options", "first"), [(["--no-kill"], ""), ([], "burn hook claude < typed > /dev/null;")])
def test_no_kill_and_a_typed_prompt_only_refuse(options, first):
    Path("typed").write_bytes(payload("claude", "UserPromptSubmit", prompt="go"))
    command = [BIN / "burn", "run", "--usd", "1", *options, "--", "sh", "-c", f"{first} {ASK}"]
    with running(command, env=box_env(), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:
        wait_until(has_asked_long_enough_to_be_ended)
        Path("enough").touch()
        assert "burn refused" in job.stderr.read() and job.wait() == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_burn_reaches_the_job(number):
    with running([BIN / "burn", "run", "--", "sh", "-c", "echo $$ > job.pid; exec sleep 300"], env=box_env()) as job:
        pid = pid_of("job")
        job.send_signal(number)
        job.wait(30)
        assert has_ended(pid)


def test_the_job_keeps_its_input_its_descriptors_and_its_exit_code():
    code = "import sys, burnguard; burnguard.Guard('s').before_call(1)"
    code += "; print(input(), open(sys.argv[1]).read()); exit(7)"
    line = f'echo piped | burn run --usd 1 -- {sys.executable} -c "{code}" <(echo substituted)'
    done = subprocess.run(["bash", "-c", line], env=box_env(), capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (7, ["piped", "substituted"])


def test_a_command_that_cannot_start_is_named():
    assert "cannot run nowhere: No such file" in burn("run", "--proxy", "nowhere", check=False).stderr


class Shell:
    def __init__(self, screen):
        self._screen, self._text = screen, ""

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def shows(self, text):
        """Wait for a text, and return all up to it that has not been returned before."""

        def is_shown():
            with suppress(OSError):
                while select.select([self._screen], [], [], 0)[0]:
                    self._text += os.read(self._screen, 4096).decode()
            return text in self._text

        wait_until(is_shown)
        before, _, self._text = self._text.partition(text)
        return before


@contextmanager
def shell():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '-i'])"]
    with subprocess.Popen(command, stdin=terminal, env=box_env(PS1="ready>", TERM="dumb")):
        os.close(terminal)
        try:
            (bash := Shell(screen)).shows("ready>")
            yield bash
        finally:
            os.close(screen)  # The shell hangs up its jobs, and exits.


def test_on_a_terminal_a_job_in_which_nobody_types_is_ended_and_echo_comes_back():
    with shell() as bash:
        bash.type(f"burn run --usd 1 -- sh -c 'stty -echo; {ASK}'; stty -a\n")
        bash.shows("the job was ended")
        assert " echo " in bash.shows("ready>")


def test_typing_in_the_shell_does_not_spare_a_job_in_the_background():
    with shell() as bash:
        bash.type(f"burn run --usd 1 -- {ASK} &\n")
        wait_until(Path("asked").exists)
        bash.type("echo typed\n")
        bash.shows("the job was ended")


@pytest.mark.parametrize(
    ("command", "keys"),
    [(f"sh -c 'echo o\"\"n; read line; {ASK}'", "hello\n"), ("env PS1=$'o\\156' bash --norc", f"{ASK}; exit\n")],
)
def test_a_job_in_which_a_person_types_is_spared(command, keys):
    with shell() as bash:
        bash.type(f"burn run --usd 1 -- {command}\n")
        bash.shows("\non")
        bash.type(keys)
        wait_until(has_asked_long_enough_to_be_ended)
        Path("enough").touch()
        assert "ended" not in bash.shows("burn refused")


def test_the_proxys_notices_wait_while_the_job_has_the_screen():
    burn("stop", "--all")
    ask = "import os, urllib.request as web; web.urlopen(os.environ['OLLAMA_HOST'] + '/api/chat', b'{}')"
    Path("job").write_text(f'stty raw; {sys.executable} -c "{ask}" 2> /dev/null; echo drawn; head -c1; stty sane')
    with shell() as bash:
        bash.type(f"burn run --proxy --upstream 127.0.0.1:{free_port()} -- sh job\n")
        assert "STOP" not in bash.shows("drawn")
        bash.type("q")
        bash.shows("burn STOP: stopped by hand")


@pytest.mark.parametrize("stops_itself", [False, True])
def test_ctrl_z_and_fg_work(stops_itself):
    with shell() as bash:
        first = "kill -TSTP $$;" if stops_itself else ""
        bash.type(f"burn run --usd 1 --proxy -- sh -c 'echo $$ > job.pid; {first} read line; echo got $line'\n")
        pid_of("job")
        bash.type("" if stops_itself else "\x1a")
        bash.shows("Stopped")
        bash.shows("ready>")
        bash.type("fg\n")
        bash.shows("echo got")
        bash.type("it\n")
        bash.shows("got it")


def test_ctrl_c_ends_the_job_and_the_shells_loop():
    with shell() as bash:
        bash.type("for i in 1 2; do burn run --usd 1 -- sh -c 'echo $$ > job.pid; exec sleep 300'; done\n")
        pid = pid_of("job")
        bash.type("\x03")
        bash.shows(" spawns, ")
        bash.shows("ready>")
        assert has_ended(pid)
