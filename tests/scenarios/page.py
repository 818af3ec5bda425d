"""docs/incidents.md. To write it: python -m tests.scenarios.page > docs/incidents.md"""

from tests.scenarios.healthy import HEALTHY
from tests.scenarios.incidents import INCIDENTS
from tests.scenarios.world import play

_PAGE = """\
# Incidents

Once enforced, the default thresholds stop {stopped} of fifteen publicly reported runaways, with hooks and the status
line alone. Each is a simulation through burn's real hook handlers, with no proxy and no budget.
[Their scripts](../tests/scenarios/incidents.py) say what was reported and what is assumed, and
`python -m tests.scenarios.page` prints this page.

"In all" includes what agents that were already admitted go on to spend. A percentage is of the reported cost. Rows a
and b are two readings of one report.

{outcomes}

- **A spawn limit ends no agent that already runs** (1 to 3). `unattended` or a [budget](policy.md#budgets) bounds it.
- **A refusal cannot end a script or hook that starts agents** (6, 8). A day budget refuses them all once it is spent.
- **A loop with no tool call** (10b, 13b) is stopped at the end of a turn. If it retries within a turn of Claude Code,
  only the [proxy](proxy.md) sees it.
- **A plan can run out long before $50** (5, 9). Claude Code reports it only through the status line, and incident 5
  is over before any figure arrives.

## Healthy sessions

Of [{sessions} sessions](../tests/scenarios/healthy.py) written to resemble common work, {wrongly_stopped} are stopped
and {warned} get a warning. Some wanted work does meet the defaults, and needs [`burn run`](policy.md#big-jobs) or a
higher level:

- an overnight job that spends over $50;
- 30 worktrees started at once;
- half of a plan's window in 15 minutes with nobody typing;
- two quick rounds of twelve reviewers;
- an unchanged `git status` after every third read.
"""


def _table(headers, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headers, ["---"] * len(headers), *rows))


def _amount(incident, usd, tokens):
    """With its share of what was reported, where something was."""
    if incident.usd:
        return f"${usd:,.2f} ({usd / incident.usd:.0%})"
    return f"${usd:,.2f}" + (f" ({tokens / incident.tokens:.0%})" if incident.tokens else "")


def _outcome(incident):
    world = play(incident.script)
    repository, _, number = incident.issue.rpartition("/")
    stopped = ["**none**", ""]
    if stop := world.first.get("STOP"):
        when = f"{stop.limit}, minute {stop.minute:.1f} of {incident.minutes}"
        stopped = [when, _amount(incident, stop.usd, stop.tokens)]
    report = f"[{incident.name}](https://github.com/{repository}/issues/{number})"
    return report, type(world.clients[0]).TITLE, *stopped, _amount(incident, world.usd, world.tokens)


def page():
    healthy = [play(script) for script in HEALTHY]
    return _PAGE.format(
        stopped=len({each.issue for each in INCIDENTS if "STOP" in play(each.script).first}),
        outcomes=_table(("Report", "Host", "First STOP", "Spent by then", "In all"), map(_outcome, INCIDENTS)),
        sessions=len(healthy),
        wrongly_stopped=sum("STOP" in world.first for world in healthy) or "none",
        warned=sum(bool(world.warnings) for world in healthy),
    )


if __name__ == "__main__":
    print(page(), end="")
