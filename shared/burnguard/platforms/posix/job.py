"""Start a command, wait for it, and end it with all that it started.

The job stays in this process's group. So it keeps the terminal, and Ctrl-C, Ctrl-Z and pipelines work as they do
without burn. Its processes are therefore found by descent. One that has made a session of its own has detached itself.
"""

import sys

assert sys.platform != "win32"

import os
import select
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import FrameType

from burnguard.platforms import processes
from burnguard.platforms.posix.keyboard import Keyboard
from burnguard.platforms.posix.launcher import write_shell_script
from burnguard.platforms.processes import Process

_POLL_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36


class RunningJob:
    def __init__(self, words: Sequence[str], env: Mapping[str, str], isolates_children: Callable[[int], bool]) -> None:
        """`isolates_children` tells a process that puts its children into new sessions, as agents do with commands."""
        self.code: int | None = None  # Negative for a signal.
        self.keyboard = Keyboard()
        self._isolates_children, self._interrupted = isolates_children, False
        self._to_pass_on: list[int] = []
        self._sessions = {os.getsid(0)}
        # A shell can leave children to the command that replaces it, such as the `tee` of `2> >(tee log)`.
        self._others = {_identity(each) for each in processes.running() if each.parent == os.getpid()}
        self._known: set[tuple[int, str]] = set()
        _adopt_orphans()
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGCONT):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)
        self._child = subprocess.Popen(words, env=env, close_fds=False)  # The job may need those of `<(...)`.

    def wait(self, seconds: float | None) -> bool:
        """Wait up to so long for something to happen, and return whether the command has exited."""
        if not self._collect() and select.select([self._signals], [], [], seconds)[0]:
            os.read(self._signals, 4096)
        return self._collect()

    def end(self, patience: float) -> None:
        """Send TERM to the job's processes, and KILL to those that are left after so many seconds."""
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + patience
        while self._members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._signal_all(signal.SIGKILL)
        deadline = time.monotonic() + 1  # A process of another user, such as one behind sudo, cannot be ended.
        while self._members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._collect()
        self.keyboard.restore()

    def pass_on_interrupt(self) -> None:
        """If Ctrl-C ended the job, die of it too. Only then does a shell leave the loop that runs this command."""
        if self._interrupted and self.code == -signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        """The terminal sends INT and QUIT to the job too, which decides what they mean."""
        self._interrupted |= number == signal.SIGINT
        if number == signal.SIGCONT:
            self.keyboard.ignore_so_far()  # It was the `fg` that was typed.
        if number not in (signal.SIGINT, signal.SIGQUIT):
            self._to_pass_on.append(number)

    def _collect(self) -> bool:
        """Collect every child that has exited, adopted ones too."""
        while self._to_pass_on and self.code is None:
            _send(self._child.pid, self._to_pass_on.pop(0))
        with suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = change
                if pid == self._child.pid and not os.WIFSTOPPED(status):
                    self.code = self._child.returncode = os.waitstatus_to_exitcode(status)
                elif pid == self._child.pid and self.keyboard.is_with_job() and not self._to_pass_on:
                    # Some programs read Ctrl-Z as a key and stop only themselves. The shell waits for this process.
                    os.killpg(0, signal.SIGTSTP)
        return self.code is not None

    def _signal_all(self, number: int) -> None:
        """All are frozen first, so that none starts a process that would be missed."""
        frozen: set[int] = set()
        for _ in range(100):
            if not (new := {process.pid for process in self._members()} - frozen):
                break
            for pid in new:
                _send(pid, signal.SIGSTOP)
            frozen |= new
        for each in (number, signal.SIGCONT):
            for pid in frozen:
                _send(pid, each)

    def _members(self) -> list[Process]:
        children: dict[int, list[Process]] = defaultdict(list)
        waiting = []
        for process in processes.running():
            children[process.parent].append(process)
            if _identity(process) in self._known or self._is_at_top(process):
                waiting.append(process)
        members: dict[int, Process] = {}
        while waiting:
            process = waiting.pop()
            if members.setdefault(process.pid, process) is process:
                self._sessions.add(process.session)
                waiting += (
                    child
                    for child in children.pop(process.pid, ())
                    if child.session == process.session or self._isolates_children(process.pid)
                )
        self._known = set(map(_identity, members.values()))
        return list(members.values())

    def _is_at_top(self, process: Process) -> bool:
        """Whether this is the command itself, or an orphan of the job."""
        if process.parent != os.getpid() or _identity(process) in self._others:
            return False
        return process.session in self._sessions or (process.pid == self._child.pid and self.code is None)


def write_launcher(path: str, command: Sequence[str]) -> dict[str, str]:
    """Write a program that runs a command, followed by its own arguments. Return the variables that it needs."""
    write_shell_script(path, command)
    return {}


def _identity(process: Process) -> tuple[int, str]:
    return process.pid, process.started


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _adopt_orphans() -> None:
    """Have a process of the job whose parent exits become this one's child. Only Linux can do that."""
    if processes.HAS_PROC:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
