from typing import Any

import click

from burnguard.commands._common import amount, json_option, print_json
from burnguard.commands._policy_edit import edit_policy
from burnguard.events import NANOS_PER_USD
from burnguard.gateway import Gateway
from burnguard.text import count, dollars


def cap(text: str) -> float:
    """An option type: an amount, or `off` as 0."""
    return 0 if text.lower() == "off" else amount(text)


@click.command()
@click.option("--day", type=cap, metavar="USD", help="List dollars a day, over every host on this machine.")
@click.option("--session", type=cap, metavar="USD", help="List dollars a session, with its sub-agents.")
@click.option("--day-tokens", type=cap, metavar="N", help="Tokens a day, such as 500M.")
@click.option("--session-tokens", type=cap, metavar="N", help="Tokens a session.")
@json_option
def command(
    day: float | None, session: float | None, day_tokens: float | None, session_tokens: float | None, as_json: bool
) -> None:
    """Show or set your own caps. `off` removes one.

    They warn at 80%, and are enforced even in shadow mode.
    """
    given = {"dayUsd": day, "sessionUsd": session, "dayTokens": day_tokens, "sessionTokens": session_tokens}
    changes = {key: value or None for key, value in given.items() if value is not None}
    gateway = Gateway()

    def change(keys: dict[str, Any]) -> None:
        keys["budget"] = {key: value for key, value in {**keys.get("budget", {}), **changes}.items() if value}

    if changes:
        edit_policy(gateway.home, change)
        gateway.record()
    budget = gateway.policy().budget
    if as_json:
        print_json(budget)
        return
    for span, usd, tokens in (
        ("Day", budget.day_usd, budget.day_tokens),
        ("Session", budget.session_usd, budget.session_tokens),
    ):
        caps = [usd and f"{dollars(usd * NANOS_PER_USD)} at list prices", tokens and f"{count(tokens)} tokens"]
        click.echo(f"{span}: {', '.join(str(c) for c in caps if c) or 'no cap'}")
