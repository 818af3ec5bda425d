import shlex
from typing import Literal

import click

from burnguard import cards, text
from burnguard.breaker.limits import LIMITS, brake, unreadable_policy
from burnguard.commands._common import duration, reason_option
from burnguard.errors import BurnError
from burnguard.events import DAY, HOUR, Override
from burnguard.gateway import Gateway
from burnguard.policy.stopgap import Stopgap
from burnguard.reports.stops import Stop, braked, stops

ONCE_LASTS_MS = DAY


@click.command()
@click.argument("name", metavar="[ID|SESSION]", default="")
@click.option("--once", is_flag=True, help="Let exactly one refused request pass. The default.")
@click.option("--for", "span", type=duration, metavar="TIME", help="Suspend the limit for a time, such as 30m.")
@click.option("--reset", is_flag=True, help="Restart the limit's count, and keep the totals.")
@click.option("--all", "everything", is_flag=True, help="Undo every `burn stop`. With --for: suspend everything.")
@reason_option
def command(name: str, once: bool, span: int | None, reset: bool, everything: bool, reason: str) -> None:
    """Lift the limit that tripped.

    ID is the short id in a refusal, and SESSION an id or a unique prefix. With neither, it takes the one session
    that is stopped. `--for 0s` ends a suspension early. With no option, it undoes a `burn stop` for good.
    """
    if once + (span is not None) + reset > 1:
        raise click.UsageError("choose one of --once, --for and --reset")
    gateway = Gateway()
    brakes = braked(gateway)
    if brakes and not (name or once) and span is None and (everything or "" in brakes):
        gateway.record(Override(host="cli", how="reset", limits=(brake.NAME,), reason=reason))
        click.echo("No session is stopped by hand any more.")
        return
    if everything and not name and span is None and isinstance(gateway.user_policy()[0], Stopgap):
        names, until = (unreadable_policy.LIMIT.name,), gateway.clock() + HOUR
        gateway.record(Override(host="cli", how="for", limits=names, until=until, reason=reason))
        click.echo("For an hour, new work starts under the last valid policy. Correct the file.")
        return
    if everything and (name or span is None):
        raise click.UsageError("--all takes no session, and needs --for TIME unless `burn stop` was used")
    how: Literal["once", "for", "reset"] = "reset" if reset else "once" if span is None else "for"
    stop = Stop("", "", ()) if everything else _the_stop(gateway, name)
    limits = tuple(dict.fromkeys(finding.limit for finding in stop.findings))
    if brake.NAME in limits and not once and span is None and (limits == (brake.NAME,) or not reset):
        gateway.record(Override(session=stop.session, host="cli", how="reset", limits=(brake.NAME,), reason=reason))
        click.echo(text.plain(f"Session {stop.session} is no longer stopped by hand."))
        if "" in brakes:
            click.echo("The others still are. To let them go on: burn resume --all")
        return
    if reset:  # A guard's denial stands.
        limits = tuple(limit for limit in limits if limit in LIMITS) or limits
    if reset and (stuck := [limit for limit in limits if not (limit in LIMITS and LIMITS[limit].reset)]):
        raise BurnError(f"{stuck[0]} has no count to restart; use --once or --for 30m")
    if span and (firm := [finding.limit for finding in stop.findings if finding.firm]):
        raise BurnError(f"{firm[0]} cannot be suspended; use --once, or change the rule")
    digest = next((finding.digest for finding in stop.findings if finding.digest), "")
    until = 0 if reset else gateway.clock() + (ONCE_LASTS_MS if span is None else span)
    gateway.record(
        Override(session=stop.session, host="cli", how=how, limits=limits, until=until, digest=digest, reason=reason)
    )
    what = "everything" if everything else f"{' and '.join(limits)} in session {stop.session}"
    done = {
        "once": f"One refused request will pass {what}.",
        "for": f"Suspended {what} for {text.duration(span)}." if span else f"Ended the suspension of {what}.",
        "reset": f"Restarted the count of {what}. The totals stay.",
    }
    click.echo(text.plain(done[how]))


def _the_stop(gateway: Gateway, name: str) -> Stop:
    found = stops(gateway, name)
    if not found:
        raise BurnError(f"session {name} is not stopped" if name else "no session is stopped")
    if len(found) > 1:
        for stop in found:
            click.echo(text.plain(f"burn resume {shlex.quote(stop.session)}"))
            click.echo(text.plain(f"  {stop.project}{': ' if stop.project else ''}{cards.describe(stop.findings[0])}"))
        raise BurnError(f"{len(found)} sessions are stopped; name one of them")
    return found[0]
