"""Whole hook processes, beside a bare Python start and cc-safety-net."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from burnguard import hook_scripts, hosts
from burnguard.gateway import Gateway
from burnguard.gateway.status import session_status
from burnguard.hook import worker
from burnguard.hook.contract import Reply, load_host
from burnguard.setup.conformance import doors
from burnguard.setup.conformance.stage import throwaway
from scripts.benches.measure import Row, medians, process
from tests import histories, hooking
from tests.helpers import BIN, ROOT, wait_until, write_policy
from tests.real.programs import npm

_numbers = itertools.count()


def run() -> Iterator[Row]:
    home = Path(os.environ["BURN_HOME"])
    subprocess.run(["git", "init", "-q", home.parent / "project"], check=True)
    try:
        yield from _one_hook(home)
        yield from _long_transcript(home)
    finally:
        worker.stop(home)
    yield from _storms(home)


def _hook(host: str, make: Callable[[], bytes], command: list[str] | None = None, **env: str) -> Callable[[], object]:
    return lambda: process(*command or hook_scripts.argv(host), stdin=make(), **env)()


def _shell(host: str, command: str = "git status && npm test -- case{}", **fields: object) -> Callable[[], bytes]:
    """A new call each time, so that each is parsed, judged and recorded."""
    fields = {"cwd": str(Path.home() / "project"), **fields}
    return lambda: hooking.shell(host, command.format(next(_numbers)), **fields)


def _replayed(host: str) -> Callable[[], object]:
    """The same calls, in the words of the host's conformance client."""
    sent = []

    def keep(_: str, event: str, payload: bytes, args: tuple[str, ...]) -> Reply:
        if event == load_host(host).GATES[0]:
            sent.append((payload.replace(bytes(stage.folder), bytes(Path.home() / "project")), args))
        return Reply()

    def call() -> object:
        payload, args = sent.pop()
        return process(*hook_scripts.argv(host), *args, stdin=payload)()

    with throwaway({}) as stage:
        stage.deliver, client = keep, doors.load(host)(stage, host)
        for _ in range(200):
            client.work(f"git status && npm test -- case{next(_numbers)}")
    return call


def _bare() -> Callable[[], object]:
    return process(sys.executable, "-I", "-S", "-c", "pass")


def _peer(make: Callable[[], bytes]) -> Callable[[], object]:
    return _hook("claude", make, [str(npm("cc-safety-net@2.4.5") / "cc-safety-net"), "hook", "--coding-cli"])


def _one_hook(home: Path) -> Iterator[Row]:
    write_policy(home, thresholds={"spawnRate": {"warn": None, "stop": None}, "fanout": {"warn": None, "stop": None}})
    denied, text = _shell("claude", "git push --force origin b{}"), (ROOT / "docs/hooks.md").read_text()
    assert hooking.refused(hooking.run_hook("claude", denied()))
    source = "".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(500))
    write = {"tool_name": "Write", "tool_input": {"file_path": "a.py", "content": source}}
    jobs = {
        f"A shell call, {hosts.manifest(host).title}": _hook(host, _shell(host))
        for host in ("claude", "codex", "cursor")
    }
    jobs |= {f"A shell call, {hosts.manifest(host).title}": _replayed(host) for host in hosts.HOSTS[3:]}
    jobs["A denied shell call"] = _hook("claude", denied)
    jobs["A spawn, signed and synced"] = _hook("claude", lambda: hooking.spawn("claude"))
    jobs[f"A result of {len(text) // 1000} kB, scanned"] = _hook(
        "claude", _shell("claude", event="PostToolUse", tool_response={"stdout": text})
    )
    peer, bare, *times = medians(_peer(_shell("claude")), _bare(), *jobs.values(), rounds=60)
    for what, took in zip(jobs, times, strict=True):
        yield Row(what, took, "ms", "bare Python", bare, at_most=1.4)
    yield Row("A shell call", times[0], "ms", "cc-safety-net", peer, at_most=0.25)
    peer, alone, by_hand, written = medians(
        _peer(_shell("claude")),
        _hook("claude", _shell("claude"), BURN_NO_WORKER="1"),
        _hook("claude", _shell("claude"), [str(BIN / "burn"), "hook", "claude"]),
        _hook("claude", lambda: hooking.payload("claude", "PreToolUse", **write)),
    )
    yield Row("A shell call with no worker", alone, "ms", "cc-safety-net", peer, at_most=2)
    yield Row("A shell call through `burn hook`", by_hand, "ms", "cc-safety-net", peer)
    yield Row("Writing 1,000 lines of Python", written, "ms", "cc-safety-net on a shell call", peer)


def _long_transcript(home: Path) -> Iterator[Row]:
    thread = histories.Claude("long")
    histories.work(thread, 200 << 20, random.Random(0))
    call, start = _shell("claude", session="long", transcript_path=str(thread.path)), time.perf_counter()
    hooking.run_hook("claude", call())
    yield Row("Joining a 200 MB transcript: the first hook", (time.perf_counter() - start) * 1000, "ms", at_most=3000)
    bare, took = medians(_bare(), _hook("claude", call), rounds=15)
    yield Row("A shell call while its backlog is read", took, "ms", "bare Python", bare)
    wait_until(lambda: session_status(Gateway(home), "long").tokens == thread.total, 120)
    yield Row("Until all of it is counted", time.perf_counter() - start, "s")
    grow = lambda: thread.tool("Bash", "ok\n" * 500, command="ls")  # noqa: E731
    _, took, bare, peer = medians(grow, _hook("claude", call), _bare(), _peer(call), rounds=60)
    yield Row("A shell call and a new response, 200 MB transcript", took, "ms", "bare Python", bare, at_most=1.4)
    yield Row("The same", took, "ms", "cc-safety-net", peer, at_most=0.25)
    hooking.storm("claude", 240)
    (pid,) = worker.running(home)
    if sys.platform == "linux":
        peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        yield Row("The worker's peak memory, after all that and 240 hooks at once", peak / 1024, "MB", at_most=80)


def _storms(base: Path) -> Iterator[Row]:
    def kill() -> None:
        for pid in worker.running(home):
            os.kill(pid, signal.SIGKILL)

    for case in ("from cold", "warm", "worker killed midway"):
        home = base.with_name(case)
        write_policy(home, **hooking.CAP_OF_40)
        env = {"BURN_HOME": str(home)}
        try:
            if case != "from cold":
                hooking.run_hook("claude", hooking.spawn("claude", session="other"), **env)
            replies, seconds = hooking.storm("claude", 240, kill if "killed" in case else lambda: None, **env)
        finally:
            worker.stop(home)
        admitted = sum(not hooking.refused(reply) for reply in replies)
        yield Row(f"240 spawns at once, {case}: admitted", admitted, "", at_least=40, at_most=40)
        yield Row("All answered in", seconds, "s", at_most=5)
    start = time.perf_counter()
    for bare in [subprocess.Popen([sys.executable, "-I", "-S", "-c", "pass"]) for _ in range(240)]:
        bare.wait()
    yield Row("240 bare Python starts at once", time.perf_counter() - start, "s")
