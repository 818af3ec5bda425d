"""Judge an intent by `guards.actions`. In each list, the user's and the team's, the first rule that matches decides."""

import os
from collections.abc import Callable, Iterator
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from burnguard.guards.action import Place, Ruling
from burnguard.guards.intents import Intent
from burnguard.guards.readings import Reading, chain_id, readings
from burnguard.guards.site import Site, within
from burnguard.policy.actions import FIELDS, HOLD_MINUTES, ActionRule, each
from burnguard.policy.guards import Guards

_STRICTNESS = {"allow": 0, "hold": 1, "deny": 2}


class Answer(NamedTuple):
    decision: Literal["allow", "deny", "hold"]
    rule: str = ""
    reason: str = ""
    minutes: float = HOLD_MINUTES


class Ruled(NamedTuple):
    """An intent that may not simply run."""

    intent: Intent
    ruling: Ruling
    hold_minutes: float | None  # None for a denial.


_ALLOW = Answer("allow")


def rule_on(intent: Intent, place: Place, guards: Guards) -> Ruled | None:
    if not intent.irreversible and (not guards.actions or guards.mode == "off"):
        return None
    answer = max(_answers(intent, Site(place), guards.actions), key=_strictness)
    if answer.decision == "allow":
        return None
    held = answer.decision == "hold"
    ruling = Ruling(
        answer.rule,
        "deny",
        intent.kind if intent.kind in FIELDS else "",
        answer.reason,
        "" if held else "If it is really needed, ask the user.",
        enforced=intent.irreversible or guards.mode == "enforce",
    )
    return Ruled(intent, ruling, answer.minutes if held else None)


def _strictness(answer: Answer) -> int:
    return _STRICTNESS[answer.decision]


def _answers(intent: Intent, site: Site, rules: tuple[ActionRule, ...]) -> Iterator[Answer]:
    yield _ALLOW
    default = _ALLOW
    if intent.irreversible:
        what, doing = ("money", "moves money") if intent.moves_money else ("mail", "sends mail")
        default = Answer("hold", f"actions.{what}", f"an action that {doing} needs the user's approval.")
    for team in (False, True):
        numbered = enumerate((rule for rule in rules if rule.team == team), 1)
        relevant = [(number, rule) for number, rule in numbered if _is_about(rule, intent)]
        if not relevant:
            yield _ALLOW if team else default
            continue
        for reading in readings(intent, site):
            yield from _walk(relevant, intent, reading, site, _ALLOW if team else default)


def _walk(
    rules: list[tuple[int, ActionRule]], intent: Intent, reading: Reading, site: Site, default: Answer
) -> Iterator[Answer]:
    for number, rule in rules:
        results = set(_conditions(rule, intent, reading, site))
        if False in results or (None in results and rule.decision == "allow"):
            continue
        name, what = f"actions.{'team.' * rule.team}{rule.id or number}", intent.kind
        if None in results:  # It cannot be ruled out, and a later rule may be stricter still.
            decision = "hold" if intent.irreversible else rule.decision
            yield Answer(decision, name, f"burn cannot tell whether the rule covers this {what}.", rule.hold_minutes)
            continue
        reason = (
            f"this {what} needs the user's approval." if rule.decision == "hold" else f"the policy denies this {what}."
        )
        yield Answer(rule.decision, name, reason, rule.hold_minutes)
        return
    yield default


def _is_about(rule: ActionRule, intent: Intent) -> bool:
    # A fetch is a request too, so a rule on `http` cannot be dodged by one.
    names = (intent.kind, "http") if intent.kind == "web_fetch" else (intent.kind,)
    return any(
        (intent.kind == "mcp" and pattern.startswith("mcp.")) or any(fnmatchcase(name, pattern) for name in names)
        for pattern in map(str.lower, each(rule.action))
    )


def _conditions(rule: ActionRule, intent: Intent, reading: Reading, site: Site) -> Iterator[bool | None]:
    """For each condition: whether it holds, or None if that cannot be told."""
    allows = rule.decision == "allow"

    def test(field: str, wanted: Any, fits: Callable[[Any, str], bool]) -> Iterator[bool | None]:
        if wanted is not None:
            value = reading.get(field, False)
            yield value if value is None or value is False else any(fits(value, one) for one in each(wanted))

    def mcp_name(value: str, pattern: str, lost: str = "-. ") -> bool:
        if "spelled" in reading:  # Hosts put some characters into a tool's name as underscores.
            spelling = str.maketrans(lost, "_" * len(lost))
            return _like(value.translate(spelling), pattern.translate(spelling))
        return fnmatchcase(value, pattern) if allows else _like(value, pattern)

    if intent.kind == "mcp" and not any(_like("mcp", action.removesuffix(".*")) for action in each(rule.action)):
        # The name is put together from the fields. A dot in a server's name could pass for another server's tool.
        server, tool = reading["server"], reading["tool"]
        named = any(mcp_name(f"mcp.{server}.{tool}", action, "-") for action in each(rule.action))
        yield None if server is None else named and not (allows and "." in server)
    yield from test("host", rule.host, lambda host, pattern: _is_host(host, reading["port"], pattern))
    if "file" in reading:
        yield from test("file", rule.path, lambda path, pattern: _is_file(path, pattern, site, allows) or (
            not allows and _is_file(reading["alias"], pattern, site, allows)
        ))  # fmt: skip
    else:
        yield from test("path", rule.path, lambda path, pattern: _is_under(path, pattern, allows))
    yield from test("method", rule.method, _like)
    yield from test("recipient", rule.recipient, _is_recipient)
    yield from test("chain", rule.chain, lambda chain, pattern: fnmatchcase(chain, chain_id(pattern)))
    yield from test("asset", rule.asset, _like)
    yield from test("amount", rule.min_amount, lambda amount, bound: amount >= Decimal(bound))
    yield from test("amount", rule.max_amount, lambda amount, bound: amount <= Decimal(bound))
    yield from test("server", rule.server, mcp_name)
    yield from test("tool", rule.tool, mcp_name)


def _like(value: str, pattern: str) -> bool:
    return fnmatchcase(value.lower(), pattern.lower())


def _is_host(host: str, port: int | None, pattern: str) -> bool:
    if not pattern.isascii():
        from pydantic_core import Url

        pattern = Url(f"http://{pattern}").host or pattern
    pattern = pattern.rstrip(".").replace("[", "[[]")
    return _like(host, pattern) or _like(f"{host}:{port}", pattern)


def _is_recipient(recipient: str, pattern: str) -> bool:
    """Mail and hex addresses ignore case. In base58, another case is another account."""
    caseless = "@" in pattern or "." in pattern or pattern[:2].lower() == "0x"
    return _like(recipient, pattern) if caseless else fnmatchcase(recipient, pattern)


def _is_under(path: str, pattern: str, exact_case: bool) -> bool:
    """Whether the pattern names the path, or a folder above it."""
    if not exact_case:
        path, pattern = path.lower(), pattern.lower()
    pattern = pattern.replace("[", "[[]").rstrip("/")
    return any(
        fnmatchcase(path, form + below) for form in {pattern, pattern.replace("/**/", "/")} for below in ("", "/*")
    )


def _is_file(path: str, pattern: str, site: Site, allows: bool) -> bool:
    if pattern.startswith(("/", "~/")):
        named = site.named(pattern)
        return _is_under(path, named, allows) or _is_under(path, os.path.realpath(named), allows)
    pattern = pattern.removeprefix("./")
    top = next((top for top in (*site.checkouts, site.real(site.cwd)) if within(path, top)), None)
    inside = path if top is None else path[len(top.rstrip("/")) :]
    # A relative pattern opens only that place in the project, and closes it at any depth, anywhere.
    if allows:
        return top is not None and _is_under(inside, f"/{pattern}", allows)
    return _is_under(inside, f"*/{pattern}", allows)
