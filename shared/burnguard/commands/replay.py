import click

from burnguard.commands._common import json_option, print_json
from burnguard.commands.policy import load
from burnguard.errors import BurnError
from burnguard.events import Decision
from burnguard.reports.replay import Timeline, replay, trial
from burnguard.store.home import state_dir
from burnguard.store.journal import Journal
from burnguard.text import count, plain

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN = 20


@click.command()
@click.option("--policy", "policy_file", metavar="FILE", help="Show where this policy would have warned and stopped.")
@json_option
def command(policy_file: str | None, as_json: bool) -> None:
    """Recompute every breaker verdict from the journal, and report any that differ."""
    journal = Journal(state_dir())
    if policy_file:
        timelines = trial(journal, load(policy_file))
        print_json({"sessions": timelines}) if as_json else show(timelines)
        return
    result = replay(journal)
    if as_json:
        print_json(result)
    else:
        for d in result.differences[:_SHOWN]:
            click.echo(plain(f"{d.at} {d.session} {d.event}: recorded {_brief(d.recorded)}, now {_brief(d.replayed)}"))
        click.echo(f"Replayed {result.decisions:,} decisions; {len(result.differences):,} differ.")
    if result.damage:
        raise BurnError(f"journal/{result.damage[0]}, so records are missing from the replay")
    if result.differences:
        raise BurnError("the replay does not match the journal")


def show(timelines: list[Timeline]) -> None:
    for line in timelines:
        project = f" ({line.project})" if line.project else ""
        click.echo(plain(f"{line.id}{project}"))
        click.echo(f"  {sparkline(line)}  {count(line.spawns)} spawns, {count(line.tokens)} tokens")
        if line.stop_slot is not None:
            click.echo(f"  {' ' * line.stop_slot}^ STOP")
        for verdict, mark in (("WARN", line.warn), ("STOP", line.stop)):
            if mark:
                click.echo(
                    f"  {verdict} at decision {mark.decision:,} of {line.decisions:,}, {mark.at}\n    {mark.message}"
                )
        if line.stop:
            dollars = f", ${line.usd - line.stop.usd:,.2f} at list prices" if line.usd else ""
            after = f"{count(line.spawns - line.stop.spawns)} spawns, {count(line.tokens - line.stop.tokens)} tokens"
            click.echo(f"  From there on: {after}{dollars}")
    stopped, warned = sum(bool(t.stop) for t in timelines), sum(bool(t.warn and not t.stop) for t in timelines)
    click.echo(f"Of {len(timelines):,} sessions, {stopped:,} would have been stopped and {warned:,} only warned.")


def sparkline(line: Timeline) -> str:
    peak = max(*line.activity, 1)
    return "".join(_BARS[-(-max(amount, 0) * (len(_BARS) - 1) // peak)] for amount in line.activity)


def _brief(decision: Decision | None) -> str:
    if decision is None:
        return "no verdict"
    return (
        " ".join([decision.verdict, *(f"{f.limit}={f.value}" for f in decision.findings)])
        + " (refused)" * decision.blocked
    )
