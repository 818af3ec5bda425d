"""Hooks, their worker and a proxy under a mixed load, killed at seeded random points."""

import http.client
import itertools
import os
import random
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from burnguard import hook_scripts
from burnguard.hook import worker
from tests import hooking
from tests.helpers import box_env, free_port, listening, wait_until, write_policy
from tests.proxy import rig

SPAWNS = 5  # That a session may have.
CALLS = 4  # Likewise, at 110 tokens each.
OFF = {"warn": None, "stop": None}
POLICY = {
    "mode": "enforce",
    "thresholds": {"spawnRate": OFF, "repeat": OFF, "fanout": {"warn": None, "stop": SPAWNS + 1}},
    "budget": {"sessionTokens": 110 * CALLS + 50},
}
_VICTIMS = ["hook"] * 15 + ["worker"] * 4 + ["proxy"]


class Campaign:
    def __init__(self, home, upstream, seed=1):
        write_policy(home, **POLICY)
        self.home, self.upstream, self.random, self.port = home, upstream, random.Random(seed), free_port()
        self.replies = {}  # By call id: the session, whether it was a spawn, and what the hook printed.
        self.statuses = {}  # By call id: the session, and the proxy's status.
        self.kills = Counter()
        self._hooks, self._numbers, self._done = set(), itertools.count(), threading.Event()

    def run(self, kills):
        self._start_proxy()
        with ThreadPoolExecutor() as pool:
            load = [pool.submit(self._send_hooks, alone) for alone in ("0", "0", "1")] + [pool.submit(self._send_calls)]
            try:
                wait_until(lambda: self.statuses and self.replies, 120)
                victims = list(_VICTIMS)
                for number in range(kills):
                    if not number % len(victims):
                        self.random.shuffle(victims)
                    self._kill(victims[number % len(victims)])
            finally:
                self._done.set()
                self._proxy.kill()
                self._proxy.wait()
            for each in load:
                each.result()

    def _kill(self, kind):
        """Most of a process's life is start-up, so half of the kills wait a while for it to hold the lock."""
        time.sleep(self.random.uniform(0, 0.05))  # This picks the moment, and waits for nothing.
        if kind == "proxy":
            wait_until(lambda: listening(self.port), 120)
        deadline, choice = time.monotonic() + self.random.choice((0, 0.5)), self.random.randrange(1000)
        while True:
            ids = wait_until(lambda: self._ids(kind), 120)
            holder = self._lock_holder()
            if holder in ids or time.monotonic() >= deadline:
                victim = holder if holder in ids else ids[choice % len(ids)]
                with suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
                    break
            time.sleep(0.0005)
        self.kills[kind] += 1
        self.kills["holding the lock"] += holder in ids
        if kind == "proxy":
            self._proxy.wait()
            self._start_proxy()
        else:
            wait_until(lambda: victim not in self._ids(kind))

    def _ids(self, kind):
        if kind == "worker":
            return [id for id in worker.running(self.home) if self._is_ours(id)]
        return [self._proxy.pid] if kind == "proxy" else [p.pid for p in list(self._hooks) if p.poll() is None]

    def _is_ours(self, id):
        with suppress(OSError):
            return os.fsencode(self.home) in Path(f"/proc/{id}/cmdline").read_bytes()
        return False

    def _lock_holder(self):
        inode = (self.home / "lock").stat().st_ino
        found = re.search(rf"WRITE (\d+) \w+:\w+:{inode} ", Path("/proc/locks").read_text())
        return found and int(found[1])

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
                pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
                process = subprocess.Popen(hook_scripts.argv("claude"), env=box_env(BURN_NO_WORKER=alone), **pipes)
                self._hooks.add(process)
                printed, complaint = process.communicate(given)
                self._hooks.discard(process)
                if process.returncode != -signal.SIGKILL:
                    assert (process.returncode, complaint) == (0, b"")
                    self.replies[id] = session, spawns, printed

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
