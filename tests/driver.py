"""Drive a real gateway with events, on a clock that moves only when told."""

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.gateway.status import session_status
from tests.helpers import Clock, write_policy

SEES_ALL = e.Coverage("authoritative", "authoritative", "authoritative", prompts=True)
USD = e.NANOS_PER_USD


class Driver:
    def __init__(self, home, session="s", clock=None, **policy):
        if policy:
            write_policy(home, **policy)
        self.home, self.session, self.clock = home, session, clock or Clock()
        self.gateway = Gateway(home, self.clock)
        self.wait = self.clock.wait

    def other(self, session):
        """Another session, in what might be another process."""
        return Driver(self.home, session, self.clock)

    def send(self, kind, coverage=SEES_ALL, job="", **fields):
        joined = e.Joined(session=self.session, host="test", coverage=coverage, job=job)
        decision = self.gateway.submit([joined, kind(**{"session": self.session, "host": "test", **fields})])
        assert not decision.fault, decision.fault
        return decision

    def spawn(self, **fields):
        return self.send(e.Spawn, **fields)

    def tool(self, **fields):
        return self.send(e.Tool, **fields)

    def use(self, tokens, id="", **fields):
        return self.send(e.Usage, id=id, tokens=e.Tokens(tokens), **fields)

    def lift(self, how, *limits, seconds=3600, **fields):
        until = self.clock() + seconds * 1000
        self.gateway.record(e.Override(**{"session": self.session, **fields}, how=how, limits=limits, until=until))

    def status(self):
        return session_status(self.gateway, self.session)


def firsts(decisions):
    """The steps, from 1, of the first WARN and the first STOP."""
    verdicts = [decision.verdict for decision in decisions]
    return tuple(verdicts.index(v) + 1 if v in verdicts else None for v in ("WARN", "STOP"))


def spend(run, times, usd=5, **fields):
    """Spend, and yield the decision on the next tool call, so many times."""
    for _ in range(times):
        run.use(1, nanos=usd * USD, **fields)
        yield run.tool(**fields)
