"""Run a job, and end it if it goes on past its allowance."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from burnguard import hosts
from burnguard.breaker import overruns
from burnguard.breaker.pieces import Job
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.platforms import processes
from burnguard.platforms.job import RunningJob
from burnguard.store import error_log

LOOK_EVERY_SECONDS = 0.25
KILL_AFTER_SECONDS = 10


def start(words: Sequence[str], env: Mapping[str, str]) -> RunningJob:
    try:
        return RunningJob(words, env, _is_host)
    except OSError as error:
        raise BurnError(f"cannot run {words[0]}: {error.strerror}") from None


def read_job(gateway: Gateway, id: str) -> Job:
    return gateway.read(lambda state: state.get(Job, "", id) or Job())


def wait(running: RunningJob) -> None:
    while not running.wait(None):
        pass


def supervise(running: RunningJob, gateway: Gateway, id: str, announce: Callable[[str], None]) -> str:
    """Wait for the job to exit. If it has to be ended, announce the cause first, and return it."""
    look_at = 0.0
    while not running.wait(LOOK_EVERY_SECONDS):
        if running.keyboard.was_used():
            break
        if time.monotonic() < look_at:
            continue
        look_at, job = time.monotonic() + LOOK_EVERY_SECONDS, Job()
        with error_log.contained(gateway.home, "watching a job"), suppress(OSError):
            job = read_job(gateway, id)
        if job.attended:
            break
        if cause := overruns.why_to_end(job, gateway.clock()):
            with suppress(OSError):  # Nobody may be reading any more.
                announce(cause)
            running.end(KILL_AFTER_SECONDS)
            return cause
    wait(running)
    return ""


def _is_host(pid: int) -> bool:
    from burnguard.hook.terminal import arguments_of

    commands = tuple(command for host in hosts.manifests() for command in host.commands)
    return arguments_of(processes.arguments(pid), commands) is not None
