"""What the tests share."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from burnguard.platforms import job, processes

ROOT = Path(__file__).parent.parent
CAPTURES = ROOT / "tests" / "captures"
BIN = Path(sys.executable).parent
_WINDOWS_VARIABLES = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "COMPUTERNAME", "APPDATA", "LOCALAPPDATA")


class Clock:
    """A wall clock, in milliseconds, that moves only when told."""

    def __init__(self, now=1_800_000_000_000):
        self.now = now

    def __call__(self):
        return self.now

    def wait(self, seconds):
        self.now += round(seconds * 1000)


def write_policy(home, **policy):
    home.mkdir(exist_ok=True, mode=0o700)
    (home / "burn-policy.json").write_text(json.dumps(policy))


def logged_errors(home):
    """The text of each entry in the error log."""
    return [path.read_text() for path in home.glob("errors/*.log")]


def box_env(**extra):
    """An emptied environment around the test's scratch HOME and BURN_HOME."""
    kept = {name: os.environ[name] for name in ("HOME", "BURN_HOME")}
    if sys.platform == "win32":
        kept |= {name: os.environ[name] for name in _WINDOWS_VARIABLES if name in os.environ}
        profile = {"USERPROFILE": extra.get("HOME", kept["HOME"])}
        return {**kept, **profile, "PATH": f"{BIN};{os.environ['PATH']}", **{k: str(v) for k, v in extra.items()}}
    return {**kept, "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8", **extra}


def burn(*args, check=True, input="", cwd=None, **env):
    """Run the real command."""
    done = subprocess.run(
        [BIN / "burn", *map(str, args)],
        input=input,
        cwd=cwd or os.environ["HOME"],
        env=box_env(**env),
        capture_output=True,
        encoding="utf-8",
        timeout=180,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def burn_json(*args, **options):
    return json.loads(burn(*args, "--json", **options).stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.02)
    return result


def has_ended(pid):
    """For a process that is no child of this one. A zombie has ended too."""
    return processes.find(int(pid)) is None


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def running(command, **options):
    """Start a process, and end it on the way out."""
    return ending(job.Popen([str(word) for word in command], **options))


@contextmanager
def ending(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
