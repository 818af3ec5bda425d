"""Hooks, their worker, a proxy and a team's keeper under a mixed load, killed at seeded random points.

The load has spawns, tool calls, model calls, saves for undo, and hooks that hold a paused agent.
"""

import http.client
import itertools
import os
import random
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from burnguard import events as e
from burnguard import hook_scripts
from burnguard.breaker.pauses import REQUESTS_TO_REPORT
from burnguard.gateway import Gateway, leases
from burnguard.hook import worker
from tests import hooking
from tests.helpers import box_env, burn, free_port, listening, wait_until, write_policy
from tests.proxy import rig
from tests.undo.scene import Scene

SPAWNS = 5  # That a session may have.
CALLS = 4  # Likewise, at 110 tokens each.
OFF = {"warn": None, "stop": None}
POLICY = {
    "mode": "enforce",
    "thresholds": {"spawnRate": OFF, "repeat": OFF, "fanout": {"warn": None, "stop": SPAWNS + 1}},
    "budget": {"sessionTokens": 110 * CALLS + 50},
    "prices": {"m": {"input": 1000, "output": 0}},  # Ten cents a call, so that a team's leases run low.
}
_VICTIMS = ["hook"] * 11 + ["saving hook"] * 3 + ["worker"] * 4 + ["proxy", "paused hook"]
_KILLS_IN_A_PAUSE = 5


def content_of(name):
    return name.encode() * 20_000


class Campaign:
    def __init__(self, home, upstream, database=None):
        write_policy(home, **POLICY, team={"database": database})
        seed = int(os.environ.get("KILLS_SEED", 1))
        self.home, self.upstream, self.random, self.port = home, upstream, random.Random(seed), free_port()
        self.replies = {}  # By call id: the session, whether it was a spawn, and what the hook printed.
        self.statuses = {}  # By call id: the session, and the proxy's status.
        self.deletions = {}  # By file name: what the hook printed.
        self.pauses = {}  # By session: how many requests were answered between its STOP and `burn resume`.
        self.kills, self.scene = Counter(), Scene()
        self._victims, self._load = _VICTIMS + ["keeper"] * 3 * bool(database), []
        self._hooks, self._numbers, self._done = {}, itertools.count(), threading.Event()

    def run(self, kills):
        self._start_proxy()
        with ThreadPoolExecutor(6) as pool:
            self._load = [pool.submit(self._send_hooks, alone) for alone in ("0", "0", "1")]
            self._load += map(pool.submit, (self._send_calls, self._send_deletions, self._pause_agents))
            try:
                self._wait_for(lambda: len(self.statuses) > 4 * CALLS and self.replies and self.deletions)
                for number in range(kills):
                    if not number % len(self._victims):
                        self.random.shuffle(self._victims)
                    self._kill(self._victims[number % len(self._victims)])
            finally:
                self._done.set()
                self._proxy.kill()
                self._proxy.wait()
            for each in self._load:
                each.result()

    def _wait_for(self, condition):
        """A part of the load that has failed ends the wait, with its own error."""
        return wait_until(lambda: any(each.result() for each in self._load if each.done()) or condition(), 120)

    def _kill(self, kind):
        """Most of a process's life is start-up, so half of the kills wait a while for it to hold a lock."""
        time.sleep(self.random.uniform(0, 0.05))  # This picks the moment, and waits for nothing.
        if kind == "proxy":
            wait_until(lambda: listening(self.port), 120)
        deadline, choice = time.monotonic() + self.random.choice((0, 0.5)), self.random.randrange(1000)
        locks = {"the journal's lock": self.home / "lock", "the saves' lock": Path(self.scene.store.path, "lock")}
        while True:
            ids = self._wait_for(lambda: self._ids(kind))
            held = {id: name for name, lock in locks.items() for id in _holders(lock) if id in ids}
            if held or time.monotonic() >= deadline:
                victim = next(iter(held), ids[choice % len(ids)])
                with suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
                    break
            time.sleep(0.0005)
        self.kills[kind] += 1
        if held:
            self.kills[f"holding {held[victim]}"] += 1
        if kind == "proxy":
            self._proxy.wait()
            self._start_proxy()
        else:
            wait_until(lambda: victim not in self._ids(kind))

    def _ids(self, kind):
        if kind == "worker":
            return [id for id in worker.running(self.home) if self._is_ours(id)]
        if kind == "keeper":
            return _holders(leases.folder(self.home) / leases.KEEPER_LOCK)
        if kind == "paused hook":
            return _holders(*self.home.glob("paused/*"))
        if kind == "proxy":
            return [self._proxy.pid]
        return [hook.pid for hook, its_kind in self._hooks.copy().items() if its_kind == kind and hook.poll() is None]

    def _is_ours(self, id):
        with suppress(OSError):
            return os.fsencode(self.home) in Path(f"/proc/{id}/cmdline").read_bytes()
        return False

    def _start_proxy(self):
        command = [*map(str, rig.command(self.upstream.url)[:-1]), str(self.port)]
        quiet = subprocess.DEVNULL
        self._proxy = subprocess.Popen(command, env=box_env(), cwd=self.home.parent, stdout=quiet, stderr=quiet)

    def _send_hooks(self, alone):
        while not self._done.is_set():
            number = next(self._numbers)
            session, id, spawns = f"hooks{number // 16}", f"call{number}", number % 3 > 0
            about = {"session": session, "tool_use_id": id}
            given = hooking.spawn("claude", **about) if spawns else hooking.shell("claude", f"ls {id}", **about)
            for _ in range(1 + number % 2):  # A host may deliver it again.
                if (printed := self._reply_of(self._start_hook("claude", given, alone))) is not None:
                    self.replies[id] = session, spawns, printed

    def _start_hook(self, host, given, alone, kind="hook"):
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        with tempfile.TemporaryFile() as payload:
            payload.write(given)
            payload.seek(0)
            hook = subprocess.Popen(hook_scripts.argv(host), env=box_env(BURN_NO_WORKER=alone), stdin=payload, **pipes)
        self._hooks[hook] = kind
        return hook

    def _reply_of(self, hook):
        """None if the hook was killed."""
        try:
            printed, complaint = hook.communicate(timeout=120)
        finally:
            hook.kill()
            del self._hooks[hook]
        if hook.returncode == -signal.SIGKILL:
            return None
        assert (hook.returncode, complaint) == (0, b"")
        return printed

    def _send_deletions(self):
        for number in self._until_done():
            name = f"work{number}.txt"
            file = self.scene.put(name, content_of(name))
            given = hooking.shell("claude", f"rm {name}", session=f"saves{number // 16}", cwd=str(self.scene.top))
            if (
                printed := self._reply_of(self._start_hook("claude", given, str(number % 2), "saving hook"))
            ) is not None:
                self.deletions[name] = printed
            file.unlink()

    def _pause_agents(self):
        """Each agent is over its cap, and keeps asking. A person lifts the STOP once it has outlasted some kills."""
        for number in self._until_done():
            session, requests = f"paused{number}", itertools.count()
            Gateway(self.home).record(e.Usage(session=session, host="codex", tokens=e.Tokens(1000), nanos=0))
            self.pauses[session] = 0
            while True:
                given = hooking.payload("codex", "PreModelRequest", session, request_id=str(next(requests)))
                hook = self._start_hook("codex", given, str(number % 2), "pausing hook")
                if self._stays_paused(hook):
                    break
                self.pauses[session] += self._reply_of(hook) is not None
                assert self.pauses[session] <= REQUESTS_TO_REPORT, "a stopped agent went on by itself"
            burn("resume", session, "--for", "1h")
            assert self._reply_of(hook) in (b"", None)

    def _stays_paused(self, hook):
        wait_until(lambda: hook.poll() is not None or hook.pid in self._ids("paused hook"), 120)
        enough = self.kills.total() + _KILLS_IN_A_PAUSE
        wait_until(lambda: hook.poll() is not None or self.kills.total() >= enough or self._done.is_set(), 300)
        return hook.poll() is None

    def _until_done(self):
        return itertools.takewhile(lambda _: not self._done.is_set(), itertools.count())

    def _send_calls(self):
        number = 0
        while not self._done.wait(0.01):
            session, id = f"proxy{number // 8}", f"request{number}"
            headers = {"x-burn-session": session, "x-burn-call": id, "x-test": f"{session} {id}"}
            body = f'{{"model": "m", "messages": [{{"role": "user", "content": "{id:x<440}"}}]}}'
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as client:
                try:
                    client.connect()
                    number += 1
                    client.request("POST", rig.CHAT, body, headers)
                    self.statuses[id] = session, client.getresponse().status
                except (OSError, http.client.HTTPException):
                    wait_until(lambda: self._done.is_set() or listening(self.port), 120)


def _holders(*locks):
    """The ids of the processes that hold these locks."""
    inodes = set()
    for lock in locks:
        with suppress(FileNotFoundError):
            inodes.add(lock.stat().st_ino)
    held = re.findall(r"(?m)^\d+: \w+ +\w+ +WRITE (\d+) \w+:\w+:(\d+) ", Path("/proc/locks").read_text())
    return [int(id) for id, inode in held if int(inode) in inodes]
