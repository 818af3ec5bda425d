"""docs/incidents.md. To write it: python -m tests.scenarios.page > docs/incidents.md"""

from burnguard.text import count
from tests.scenarios.healthy import HEALTHY
from tests.scenarios.incidents import INCIDENTS
from tests.scenarios.world import ORDINARY, PACE, play

_PAGE = """\
# Incidents

What the default thresholds, once enforced, do to fifteen publicly reported runaways and to {sessions} healthy
sessions. Each is a simulation: the host's payloads and transcripts go through burn's real hook handlers, on a
simulated clock, with no proxy and no budget. With hooks and the status line, {stopped} of the fifteen are stopped.
`python -m tests.scenarios.page` runs them and prints this page.

## Runaways

Dollars are at list prices. "In all" plays the incident to its reported end, with a refused agent stopping: it shows
what the agents that were already admitted go on to spend. Rows a and b are two readings of one report.

{outcomes}

- **A spawn limit ends no agent that already runs** (1 to 3). `unattended` or a [budget](policy.md#budgets) bounds
  those. Incident 3 is the weak case: its first STOP comes before half its tokens, but the 15 agents that were
  admitted spend most of the rest.
- **A refusal cannot end a script or a hook that starts agents** (6, 8). Each new Workflow agent makes one response
  before its first call is refused. `sessions` admits 19 new sessions in any 5 minutes. Headless sessions with one
  prompt are refused once they have spent $50 together, but ten minutes of refusals start that count again.
  `burn budget --day` refuses every such session once the day's cap is spent.
- **A loop with no tool call** (10b, 13b) is stopped at the end of a turn, or [paused](hooks.md#the-pause) before a
  request. One that retries within a turn of Claude Code runs no hook, so only the [proxy](proxy.md) sees it.
- **A plan can run out long before $50** (5, 9). Its rise stops a session only if the host reports it, which Claude
  Code does through the status line. Incident 5 is over in ten seconds, before any figure arrives.

### What was reported, and what is assumed

Reported figures are the reporters' own, read from excerpts of each thread. Where a report gives no timing, events are
spread evenly over its duration, and an agent makes one response every {pace} s. Responses are sized to add up to the
reported dollars or tokens. With neither, each has {tokens.input:,} input, {tokens.cache_read:,} cached and
{tokens.output} output tokens.

{sources}

## Healthy sessions

These are written to resemble common work, not recorded from users. To try the thresholds on your own sessions, see
[`burn replay --policy`](policy.md#trying-a-policy).

{healthy}

Some wanted work does meet the defaults. Use [`burn run`](policy.md#big-jobs) for the first four, or raise the level:

- More than $50 with nobody typing, such as the overnight job without `--usd`.
- 20 new sessions in 5 minutes, such as the 30 worktrees without `burn run`.
- Half of a plan's window in 15 minutes with nobody typing.
- 16 sub-agents in 15 active minutes, such as two quick rounds of twelve reviewers.
- One call that gives the same result 10 times in 40 calls, such as `git status` after every third read.
"""


def _table(headers, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headers, ["---"] * len(headers), *rows))


def _amount(incident, usd, tokens):
    """With its share of what was reported, where something was."""
    if incident.usd:
        return f"${usd:,.2f} ({usd / incident.usd:.0%})"
    return f"${usd:,.2f}" + (f", {count(tokens)} tokens ({tokens / incident.tokens:.0%})" if incident.tokens else "")


def _outcome(incident):
    world = play(incident.script)
    warn, stop = world.first.get("WARN"), world.first.get("STOP")
    stopped = ["**none**", "", ""]
    if stop:
        minute = f"{stop.minute:.1f} of {incident.minutes}"
        stopped = [stop.limit, minute, _amount(incident, stop.usd, stop.tokens)]
    warned = f"{warn.limit}, {warn.minute:.1f}" if warn else "none"
    return incident.name, type(world.clients[0]).TITLE, warned, *stopped, _amount(incident, world.usd, world.tokens)


def _source(incident):
    repository, _, number = incident.issue.rpartition("/")
    return f"[{incident.name}](https://github.com/{repository}/issues/{number})", incident.reported, incident.assumed


def _healthy(script):
    world = play(script)
    warnings = ", ".join(f"{times} ({limit})" for limit, times in world.warnings.items())
    return script.__doc__, world.calls, f"${world.usd:,.0f}", warnings or 0, world.first.get("STOP", ["none"])[0]


def page():
    headers = ("#", "Host", "First WARN, minute", "First STOP", "Minute", "Spent by then", "In all")
    return _PAGE.format(
        sessions=len(HEALTHY),
        stopped=len({each.issue for each in INCIDENTS if "STOP" in play(each.script).first}),
        pace=PACE,
        tokens=ORDINARY,
        outcomes=_table(headers, map(_outcome, INCIDENTS)),
        sources=_table(("#", "Reported", "Assumed"), map(_source, INCIDENTS)),
        healthy=_table(("Session", "Tool calls", "Spent", "WARNs", "STOP"), map(_healthy, HEALTHY)),
    )


if __name__ == "__main__":
    print(page(), end="")
