"""A team's budget on a real PostgreSQL with its default settings: hooks, a thousand machines, and a year's report."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from burnguard import hook_scripts
from burnguard.team import database
from scripts.benches.measure import Row, medians, process
from tests import hooking
from tests.helpers import BIN
from tests.real import postgres, teams

MACHINES, PEOPLE = 1000, 250
_FILL = f"""
    insert into burn.spend
    select current_date - day, 1e6, 1e8 + (machine * day) % 1000 * 1e6, 0, 0, 0, 'person' || machine % {PEOPLE},
        lpad(to_hex(machine), 12, '0'), 'example.com/acme/project' || (machine + day / 7) % 100, 'host' || machine % 3,
        'model' || (machine + model) % 8
    from generate_series(365, 1, -1) as day, generate_series(0, {MACHINES - 1}) as machine,
        generate_series(1, 2) as model
"""


def run() -> Iterator[Row]:
    with postgres.server() as server, teams.team(server, Path(os.environ["HOME"])) as team:
        team.admin("budget", "--day", 10**5, "--month", 10**6)
        team.admin("budget", "--each", "--day", 1000)
        yield from _hooks(team)
        team.ask(_FILL)
        team.ask("vacuum analyze")
        yield from _syncs(team)
        yield from _reports(team)


def _hooks(team: teams.Team) -> Iterator[Row]:
    member, alone = team.machine(), team.machine(BURN_TEAM_DATABASE="")

    def hook(machine: teams.Machine, **env: str) -> None:
        machine.respond(0.01)
        call = hooking.shell("claude", f"echo {time.time_ns()}", transcript_path=str(machine.transcript.path))
        assert not hooking.refused(process(*hook_scripts.argv("claude"), stdin=call, **machine.env | env)().stdout)

    for what, env, rounds in (("", {}, 300), (", with no worker", {"BURN_NO_WORKER": "1"}, 40)):
        took, without = medians(*(lambda m=m, env=env: hook(m, **env) for m in (member, alone)), rounds=rounds)
        yield Row(f"A hook with a new response{what}", took, "ms", "with no team", without, at_most=1.1)
    assert member.member.number


def _syncs(team: teams.Team) -> Iterator[Row]:
    """Each machine says to the database what `team.sync` says, at its own moment of each minute."""
    team.server.ask("".join(f"create role person{number} login;" for number in range(PEOPLE)))

    def sync(machine: int, number: int, due: float) -> float:
        time.sleep(max(0, due - time.monotonic()))
        row = {"project": "p", "host": "h", "tokens": 1000 * number, "nanos": 10**8 * number}
        row |= dict.fromkeys(("assumed_nanos", "estimated_tokens", "estimated_nanos"), 0)
        who = {"machine": f"{machine:012x}", "number": number, "tokens": [str(number - 1), str(number)]}
        who |= {"account": str(machine), "directory": "d"}
        request = who | {"name": "n", "token": str(number), "needed": 0, "pace": 10**9, "renews": True}
        request |= {"gives_back": False, "alerts": ["WARN", "STOP"]}
        request["days"] = {time.strftime("%F", time.gmtime()): [row | {"model": model} for model in "ab"]}
        with database.opened(team.url(f"person{machine % PEOPLE}")) as connection:
            database.value(connection, "select burn.hello(%s, %s, %s::text[], %s, %s)", *who.values())
            answer = database.value(connection, "select burn.sync(%s::jsonb)", json.dumps(request))
        assert all(lease["room"] for lease in answer["leases"])
        return (time.monotonic() - due) * 1000

    for machine in range(MACHINES):
        sync(machine, 0, 0)
    with ThreadPoolExecutor(50) as pool:
        start = time.monotonic()
        times = list(pool.map(lambda machine: sync(machine, 1, start + 60 * machine / MACHINES), range(MACHINES)))
    yield Row(
        f"{MACHINES:,} machines sync in a minute, each on a new connection: median", statistics.median(times), "ms"
    )
    yield Row("The 99th percentile", statistics.quantiles(times, n=100)[-1], "ms", at_most=250)


def _reports(team: teams.Team) -> Iterator[Row]:
    """The processor time of burn and of the server together. It is the wall time, or more, on an idle machine."""

    def processor_ms() -> float:
        time.sleep(0.3)  # The server's children count once it has seen them end.
        ticks = Path(f"/proc/{team.server.process.pid}/stat").read_text().split()[15:17]
        own = os.times()
        return 1000 * (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + own.children_user + own.children_system)

    rows, page = team.ask("select count(*) from burn.spend")[0][0], f"{os.environ['HOME']}/team.html"
    for options in (*(("--by", by) for by in ("day", "person", "machine", "project")), ("--html", page)):
        job = process(BIN / "burn", "usage", "--team", *options, BURN_TEAM_DATABASE=team.url("carol"))
        before = processor_ms()
        (wall,) = medians(job, rounds=5)
        what = f"`burn usage --team {' '.join(options).replace(page, 'FILE')}` on {rows:,} rows: processor time"
        bound = None if page in options else 1000
        yield Row(what, (processor_ms() - before) / 5, "ms", f"wall time {wall:,.0f} ms", at_most=bound)
