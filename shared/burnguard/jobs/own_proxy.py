"""`burn run --proxy`: start a proxy for the job alone, and point the job's clients at it."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import SplitResult

import msgspec

from burnguard.errors import BurnError
from burnguard.jobs.clients import Clients
from burnguard.notices import STDERR
from burnguard.platforms import program_name, programs, streams
from burnguard.platforms.job import write_launcher
from burnguard.proxy.routes import with_job
from burnguard.store import proxies

_LOOPBACK = "127.0.0.1"
_EXIT_SECONDS = 10


@contextmanager
def proxied(
    home: Path, job: str, clients: Clients, words: Sequence[str], env: Mapping[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the job's command and environment, changed so that its requests pass through the proxy."""
    urls = [*clients.variables.values(), *(url for url, _ in clients.programs.values())]
    origins = list(dict.fromkeys(_origin(url) for url in urls if not _is_burn_proxy(home, url)))
    with ExitStack() as stack:
        ports = stack.enter_context(_running_proxy(origins, env)) if origins else {}

        def through_proxy(url: SplitResult) -> str:
            if port := ports.get(_origin(url)):
                login, at, _ = url.netloc.rpartition("@")
                return url._replace(scheme="http", netloc=f"{login}{at}{_LOOPBACK}:{port}").geturl()
            # A second proxy in front of one of burn's would count each call twice.
            return url._replace(path=with_job(url.path, job)).geturl()

        words = list(words)
        env = {**env, **_no_proxy(env), **{name: through_proxy(url) for name, url in clients.variables.items()}}
        for path, (url, redirect) in clients.programs.items():
            if path == words[0]:
                words[1:] = redirect.with_url(words[1:], through_proxy(url))
            else:  # A script finds this launcher first.
                folder = stack.enter_context(TemporaryDirectory(prefix="burn-run-"))
                command = [os.path.abspath(path), *redirect.with_url([], through_proxy(url))]
                env |= write_launcher(os.path.join(folder, program_name(path)), command)
                env["PATH"] = f"{folder}{os.pathsep}{env.get('PATH', os.defpath)}"
        yield words, env


@contextmanager
def _running_proxy(origins: list[str], env: Mapping[str, str]) -> Iterator[dict[str, int]]:
    """Yield the port for each upstream. The proxy exits when its input closes, so it cannot outlive this process."""
    command = [sys.executable, "-P", "-m", "burnguard.proxy.for_job", *origins]
    # In a session of its own, Ctrl-C does not cut the job's last requests, nor Ctrl-Z stop it with burn's lock held.
    proxy = programs.start_detached(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert proxy.stdin and proxy.stdout
    ports, job_is_over = proxy.stdout.readline(), threading.Event()
    notices = threading.Thread(target=_show_notices, args=(proxy.stdout, job_is_over), daemon=True)
    notices.start()
    try:
        if not ports:
            raise BurnError("the job's proxy could not start, so the job was not run")
        yield msgspec.json.decode(ports, type=dict[str, int])
    finally:
        job_is_over.set()
        proxy.stdin.close()
        try:
            proxy.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            proxy.kill()
            proxy.wait()
        notices.join(1)


def _show_notices(lines: IO[bytes], job_is_over: threading.Event) -> None:
    """They wait while the job draws on the terminal, since they would spoil its screen."""
    with lines, suppress(OSError):
        for line in lines:
            while streams.is_taken_over(STDERR) and not job_is_over.wait(0.25):
                pass
            os.write(STDERR, line)


def _origin(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def _is_burn_proxy(home: Path, url: SplitResult) -> bool:
    is_local = url.scheme == "http" and url.hostname in (_LOOPBACK, "localhost", "::1", "0.0.0.0")
    return is_local and proxies.is_listening(home, url.port or 80)


def _no_proxy(env: Mapping[str, str]) -> dict[str, str]:
    """Keep clients from sending loopback requests to the network's own HTTP proxy."""
    listed = env.get("no_proxy") or env.get("NO_PROXY", "")
    if listed == "*" or not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in env):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},{_LOOPBACK}".lstrip(","))
