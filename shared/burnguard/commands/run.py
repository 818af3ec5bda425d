import os
import signal
import subprocess

import click
from msgspec.structs import replace

from burnguard import text
from burnguard.breaker import totals
from burnguard.breaker.pieces import Job
from burnguard.commands._common import amount, duration
from burnguard.errors import BurnError
from burnguard.events import NANOS_PER_USD, Allowance, new_id
from burnguard.gateway import Gateway


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--usd", type=amount, metavar="USD", help="List dollars, in place of the `unattended` threshold.")
@click.option("--tokens", type=amount, metavar="N", help="Tokens, in place of the `sustained` threshold.")
@click.option(
    "--spawns", type=click.IntRange(0, 10**9), metavar="N", help="Spawns, in place of `spawnRate` and `fanout`."
)
@click.option("--for", "span", type=duration, metavar="TIME", help="After this long, the usual thresholds return.")
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
def command(
    usd: float | None, tokens: float | None, spawns: int | None, span: int | None, words: tuple[str, ...]
) -> None:
    """Run a big job under one allowance, shared by every session that starts under it.

    The allowance is enforced even in shadow mode, and the limit on new sessions does not apply. Your budgets still do,
    and so does each threshold that no option replaces. It exits non-zero if burn stopped the job, or never saw it.
    """
    if (usd or 0) > 10**9 or (tokens or 0) > 10**18:
        raise click.UsageError("an allowance may be at most $1B and 1e18 tokens")
    gateway, id = Gateway(), new_id()
    began = gateway.clock()
    allowance = Allowance(
        id=id,
        host="cli",
        nanos=None if usd is None else round(usd * NANOS_PER_USD),
        tokens=None if tokens is None else int(tokens),
        spawns=spawns,
        until=None if span is None else began + span,
    )
    gateway.record(allowance)
    policy = gateway.policy()
    if usd is None and policy.mode == "enforce" and (stop := policy.thresholds.unattended.stop_usd):
        limit = text.dollars(stop * NANOS_PER_USD)
        click.echo(f"burn run: with no --usd, each session still stops at {limit} of unattended spend.", err=True)
    try:
        code = _run(words, {**os.environ, "BURN_RUN": id})
    finally:
        # A host's background process may keep the variable long after the job.
        gateway.submit([replace(allowance, until=gateway.clock())])
    job = gateway.read(lambda state: state.get(Job, "", id) or Job())
    spawns, tokens, nanos = (job.spent.get(key, 0) for key in (totals.JOB_SPAWNS, totals.JOB_TOKENS, totals.JOB_NANOS))
    cost = text.dollars(nanos) + " at list prices" if nanos else "no priced usage"
    click.echo(
        f"burn run: {job.sessions:,} session(s), {text.count(spawns)} spawns, "
        f"{text.count(tokens)} tokens, {cost}, in {text.duration(gateway.clock() - began)}.",
        err=True,
    )
    if job.refusals:
        raise BurnError(f"the job was stopped: {job.refusals:,} request(s) were refused; see `burn status`")
    if not job.sessions:
        raise BurnError("no hook, proxy or Guard saw this job, so nothing limited it; see `burn doctor`")
    raise SystemExit(code if code >= 0 else 128 - code)


def _run(words: tuple[str, ...], env: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(words, env=env)
    except OSError as error:
        raise BurnError(f"cannot run {words[0]}: {error.strerror}") from None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the job too, which decides what it means.
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.wait()
