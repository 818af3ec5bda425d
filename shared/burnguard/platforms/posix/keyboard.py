"""Tell whether a person types in a job, without reading a key. A terminal notes when it was last read, as `w` shows."""

import sys

assert sys.platform != "win32"

import os
import termios
from contextlib import suppress
from typing import Any

from burnguard.platforms import processes

_STDIN = 0
_COARSENESS_NS = 16 * 10**9  # Linux leaves that time alone until it is 8 seconds old.


class Keyboard:
    def __init__(self) -> None:
        self._was_used, self._was_with_job, self._read_at = False, self.is_with_job(), 0
        self._settings: list[Any] | None = None
        with suppress(termios.error):
            self._settings = termios.tcgetattr(_STDIN)
        self.ignore_so_far()

    def was_used(self) -> bool:
        """Whether the job has read from the terminal. Ask often: what is typed while it is away is the shell's."""
        if self._settings and not self._was_used:
            with_job = self.is_with_job()
            if with_job and not self._was_with_job:
                self.ignore_so_far()
            self._was_with_job = with_job
            with suppress(OSError):
                self._was_used = with_job and os.fstat(_STDIN).st_atime_ns != self._read_at
        return self._was_used

    def ignore_so_far(self) -> None:
        if self._settings:
            with suppress(OSError):
                times = os.fstat(_STDIN)
                os.utime(_STDIN, ns=(times.st_atime_ns - _COARSENESS_NS, times.st_mtime_ns))
            with suppress(OSError):
                self._read_at = os.fstat(_STDIN).st_atime_ns

    def is_with_job(self) -> bool:
        """Whether the job is in the foreground. A shell within it puts process groups of its own there."""
        try:
            group = os.tcgetpgrp(_STDIN)
        except OSError:
            return False
        process = None if group == os.getpgrp() else processes.find(group)
        while process and process.parent != os.getpid():
            process = processes.find(process.parent)
        return group == os.getpgrp() or process is not None

    def restore(self) -> None:
        """Undo what a program that was killed has left set, such as no echo."""
        with suppress(OSError, termios.error):
            if self._settings and os.tcgetpgrp(_STDIN) == os.getpgrp():
                termios.tcsetattr(_STDIN, termios.TCSANOW, self._settings)
