"""A team on a real PostgreSQL, and its machines. Each machine has a home folder and a state directory of its own."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from burnguard import events as e
from burnguard.breaker import spending, team_totals
from burnguard.gateway import Gateway, leases
from burnguard.hook import worker
from burnguard.store.lock import is_held
from burnguard.team import database
from tests import histories, hooking
from tests.helpers import burn, burn_json, has_ended, logged_errors, wait_until, write_policy

PRICES = {"m": {"input": 0, "output": 1000}}  # A thousand tokens of output cost a dollar.
TOKENS_PER_USD = 1000
# conda-forge's libfaketime makes Python's `sleep` fail, so a library of a few lines stands in for it.
WRONG_CLOCK = b"""
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += AHEAD;
    return result;
}
"""


class Machine:
    """Claude Code's hooks, run as whole processes on a transcript that grows."""

    def __init__(self, user, url, env):
        self.user, self.home, self.spent, self.clock_is_ahead = user, user / ".burn", 0, 0
        self.env = {"HOME": str(user), "BURN_HOME": str(self.home), "BURN_TEAM_DATABASE": url, **env}
        self.project = user / "shop"
        self.project.mkdir(parents=True, exist_ok=True)
        self.begin_session("s")

    def begin_session(self, name, folder="elsewhere"):
        """`burn usage` finds the transcript only if the folder is .claude."""
        self.transcript = histories.Claude(name, model="m", project=str(self.project), folder=self.user / folder)

    def set_clock(self, seconds_ahead):
        """For the processes that start from now on."""
        library = self.user / f"clock{seconds_ahead}.so"
        command = ["cc", "-shared", "-fPIC", f"-DAHEAD={seconds_ahead}", "-o", library, "-x", "c", "-"]
        subprocess.run(command, input=WRONG_CLOCK, check=True, timeout=60)
        self.clock_is_ahead, self.env["LD_PRELOAD"] = seconds_ahead, str(library)

    def respond(self, usd):
        """A model response that costs this much. It is known only afterwards, as it is to a hook."""
        self.transcript.at = round((time.time() + self.clock_is_ahead - 5) * 1000)
        sizes = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
        self.transcript.turn(output=round(usd * TOKENS_PER_USD), **sizes)
        self.spent += usd

    def ask(self):
        """Ask for a tool call. Returns the words of a refusal, or nothing."""
        fields = {"session": self.transcript.session, "cwd": str(self.project)}
        call = hooking.shell("claude", f"echo {e.new_id()}", transcript_path=str(self.transcript.path), **fields)
        reply = hooking.run_hook("claude", call, **self.env)
        assert b"could not" not in reply, reply
        return reply.decode() if hooking.refused(reply) else ""

    def spend(self, usd):
        self.respond(usd)
        return self.ask()

    def spend_until_refused(self, usd):
        return next(refusal for _ in range(200) if (refusal := self.spend(usd)))

    def burn(self, *args, **options):
        return burn(*args, **self.env | options)

    def status(self):
        """It syncs first."""
        return burn_json("team", "status", **self.env)

    @property
    def member(self):
        return Gateway(self.home).read(team_totals.membership)

    @property
    def counted(self):
        """The dollars in its journal."""
        return Gateway(self.home).read(lambda state: spending.on_machine(state, "nanos", 1, 10**14)) / e.NANOS_PER_USD

    def kill(self):
        """End its worker and its keeper, which are the processes that have its state directory as an argument."""
        ids = set(worker.running(self.home))
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if os.fsencode(self.home) in path.read_bytes().split(b"\0"):
                    ids.add(int(path.parent.name))
        for id in ids:
            with suppress(ProcessLookupError):
                os.kill(id, signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, ids)))
        leases.note_started(self.home)

    @property
    def has_keeper(self):
        return is_held(leases.folder(self.home) / leases.KEEPER_LOCK)


class Team:
    def __init__(self, server, folder):
        self.server, self.folder, self.name, self.machines = server, folder, server.new_database(), []

    def url(self, person):
        return self.server.url(self.name, person)

    def ask(self, query, *parameters, person="admin"):
        return self.server.ask(query, *parameters, database=self.name, person=person)

    def admin(self, *args, **options):
        return burn("team", *args, BURN_TEAM_DATABASE=self.url("admin"), **options)

    def machine(self, person="alice", policy=None, user=None, **env):
        machine = Machine(user or self.folder / f"machine-{len(self.machines)}", self.url(person), env)
        machine.home = Path(machine.env["BURN_HOME"])
        write_policy(machine.home, prices=PRICES, **policy or {})
        self.machines.append(machine)
        return machine

    @property
    def total(self):
        return float(self.ask("select coalesce(sum(usd + assumed_usd + estimated_usd), 0) from burn.daily_spend")[0][0])

    @property
    def leased(self):
        return float(self.ask("select max(leased_usd) from burn.budgets where person is null")[0][0])


@contextmanager
def team(server, folder, is_set_up=True):
    made = Team(server, folder)
    if is_set_up:
        database.set_up(made.url("admin"))
    try:
        yield made
    finally:
        for machine in made.machines:
            machine.kill()
    assert [error for machine in made.machines for error in logged_errors(machine.home)] == []
