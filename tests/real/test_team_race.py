"""Forty state directories race for one $100 cap, through whole hook processes and real proxies."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pytest

from burnguard.gateway import Gateway
from burnguard.reports.replay import replay
from tests.helpers import wait_until
from tests.proxy import rig
from tests.real import postgres, teams

pytestmark = pytest.mark.exclusive

MACHINES, PROXIES, CAP, DEAREST_CALL = 40, 4, 100, 0.3
DAY = 86_400
AT_ONCE = 4 * os.cpu_count()  # Forty real machines would not share the processors of this one.


@pytest.fixture(scope="module")
def server(no_network):
    with postgres.server() as started:
        yield started


class Agent:
    """It makes calls that cost up to DEAREST_CALL, until the team's cap refuses one."""

    def __init__(self, machine, number, proxy=None):
        self.machine, self.proxy, self._random = machine, proxy, random.Random(number)
        self.is_dead = self.has_met_cap = False

    def call(self):
        """Returns the words of a refusal, or nothing."""
        usd = self._random.randint(100, round(DEAREST_CALL * 1000)) / 1000
        if not self.proxy:
            if not (refusal := self.machine.ask()):
                self.machine.respond(usd)
            return refusal
        response = self.proxy.ask(body={"model": "m", "messages": [{"role": "user", "content": str(usd)}]})
        self.machine.spent += usd * (response.status == 200)
        return "" if response.status == 200 else response.body.decode()

    def take_turn(self):
        """Returns whether it was refused for want of the database, which is worth another try."""
        refusal = self.call()
        lacks_database = "database" in refusal
        assert not refusal or "team budget" in refusal, refusal
        self.has_met_cap = bool(refusal) and not lacks_database
        return lacks_database


def answer_at_the_price_asked(handler):
    usd = float(json.loads(handler.body)["messages"][0]["content"])
    return [rig.answer(rig.usage(10, round(usd * teams.TOKENS_PER_USD)))]


def make_agents(team, stack, policy):
    team.admin("budget", "--day", CAP)
    model = stack.enter_context(rig.upstream(answer_at_the_price_asked))
    machines = [team.machine(postgres.PEOPLE[1 + number % 3], policy) for number in range(MACHINES)]
    proxies = [stack.enter_context(rig.proxy(model.url, **each.env)) for each in machines[:PROXIES]]
    return [Agent(machine, number, *proxies[number : number + 1]) for number, machine in enumerate(machines)]


def race(agents, until=lambda _: False):
    """In each round every agent calls, several at a time. `until` gets how many were refused by an outage."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for _ in range(200):
            running = [agent for agent in agents if not (agent.is_dead or agent.has_met_cap)]
            if not running or until(sum(pool.map(Agent.take_turn, running))):
                return
    pytest.fail("the race does not end")


def check_totals(team, agents):
    """Once all have reported, the database has what the model served to each machine, and so has its journal."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(teams.Machine.ask, [agent.machine for agent in agents if agent.is_dead]))  # They come back.
    served = {agent.machine.member.machine: pytest.approx(agent.machine.spent) for agent in agents}
    query = "select machine, day_usd::float from burn.machine_status"
    with suppress(AssertionError):
        wait_until(lambda: time.sleep(0.2) or dict(team.ask(query)) == served, 90)
    assert dict(team.ask(query)) == served
    assert team.total == pytest.approx(sum(agent.machine.counted for agent in agents))
    assert [each for agent in agents for each in replay(Gateway(agent.machine.home).journal).differences] == []


def test_forty_machines_spend_nearly_all_of_the_cap_and_little_more(server, home):
    with teams.team(server, home.parent) as team, ExitStack() as stack:
        agents = make_agents(team, stack, {"team": {"offlineUsd": 0}})  # On a busy machine, a slow sync is an outage.
        race(agents)
        spent = sum(agent.machine.spent for agent in agents)
        print(f"spent ${spent:.2f}")
        assert 95 <= spent <= CAP + MACHINES * DEAREST_CALL
        assert sum(agent.machine.spent for agent in agents[:PROXIES]) > 0
        check_totals(team, agents)


SEND_TWICE = """
    create table public.sent (number serial, person text, request jsonb);
    alter function burn.sync rename to sync_once;
    create function burn.sync(request jsonb) returns jsonb language sql security definer as $$
        insert into public.sent (person, request) values (session_user, request);
        select burn.sync_once(request);
        select burn.sync_once(request);
    $$
"""


def test_the_bound_holds_with_repeated_syncs_dead_machines_wrong_clocks_and_a_crash_of_the_server(server, home):
    offline_usd = 0.5

    def deliver_old_syncs_again():
        for person, request in team.ask("select person, request::text from public.sent order by number desc limit 40"):
            with suppress(psycopg.errors.InsufficientPrivilege):  # A later sync has overtaken it.
                team.ask("select burn.sync_once(%s::jsonb)", request, person=person)

    with teams.team(server, home.parent) as team, ExitStack() as stack:
        team.ask(SEND_TWICE)
        agents = make_agents(team, stack, {"team": {"offlineUsd": offline_usd}})
        ahead, behind = (agent.machine for agent in agents[PROXIES : PROXIES + 2])
        ahead.set_clock(DAY)
        behind.set_clock(-DAY)
        race(agents, until=lambda _: team.total >= 5)
        for agent in agents[-MACHINES // 4 :]:
            agent.is_dead = True
            agent.machine.kill()
        server.kill()
        race(agents, until=lambda refused: refused > 0)
        assert not any(agent.has_met_cap for agent in agents)
        server.start()
        deliver_old_syncs_again()
        race(agents)
        spent = sum(agent.machine.spent for agent in agents)
        print(f"spent ${spent:.2f}")
        assert 75 <= spent <= CAP + MACHINES * (DEAREST_CALL + offline_usd)
        assert [round(machine.member.offset / 1000 / DAY) for machine in (ahead, behind)] == [-1, 1]
        deliver_old_syncs_again()
        check_totals(team, agents)
