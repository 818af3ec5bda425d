"""One intent through the rules, the guards and the gateway."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from burnguard import events as e
from burnguard.authorize.answers import Authorization, answer
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, Policies, holds
from burnguard.guards import own_files
from burnguard.guards.action import Action, ActionContext, Read, Ruling, Shell, Write
from burnguard.guards.action_rules import Ruled, rule_on
from burnguard.guards.intents import Intent, InvalidIntent, validate
from burnguard.guards.judge import judge
from burnguard.guards.project import project_name, worktree
from burnguard.policy import Policy
from burnguard.policy.actions import FIELDS
from burnguard.store import error_log

POLL_SECONDS = 0.1
_COMMAND_KEYS = frozenset({"command", "cmd", "script"})
_PATH_KEYS = frozenset({"path", "paths", "file", "file_path", "filePath", "filename", "source", "destination"})
_encode = json.JSONEncoder(sort_keys=True, default=msgspec.to_builtins).encode


class WouldWait(Exception):
    """Nothing was recorded. Ask again where waiting holds up nobody."""


class Caller(NamedTuple):
    """Who asks, and from where."""

    gateway: Gateway
    session: str
    host: str
    cwd: str
    root: str  # The project whose team policy applies.
    project: str
    env: dict[str, str]  # A copy: reading the real one costs more than most decisions.
    policies: Policies | None = None  # If they were read for this request already.
    hurried: bool = False  # On an event loop: raise WouldWait rather than wait for a lock.

    @classmethod
    def here(cls, gateway: Gateway, session: str, host: str) -> "Caller":
        cwd = os.getcwd()
        project = project_name(cwd)
        return cls(gateway, session, host, cwd, worktree(cwd) or cwd, project, dict(os.environ))

    def joined(self, coverage: e.Coverage = e.Coverage()) -> e.Joined:  # noqa: B008 (it is frozen)
        job = self.env.get("BURN_RUN", "")[:100]
        return e.Joined(session=self.session, host=self.host, coverage=coverage, project=self.project, job=job)


class _Examined(msgspec.Struct):
    rulings: list[Ruling] = []
    ruled: Ruled | None = None


def check(
    caller: Caller,
    intent: Intent,
    *,
    actions: Sequence[Action] = (),
    before: Sequence[e.AnyEvent] = (),
    after: Sequence[e.AnyEvent] = (),
    closed: bool = False,
) -> Authorization:
    """A fault is an answer too. `actions` tell the guards more than the intent can; the events share its step."""
    gateway, policies, found, fault = caller.gateway, caller.policies, _Examined(), ""
    try:
        _, policy, _ = policies = policies or gateway.policies(caller.root)
        closed |= policy.failure_mode == "closed"
        _examine(caller, intent, actions, policy, found)
    except InvalidIntent as error:
        return refuse(caller, error)
    except Exception as error:  # What was found until then still counts, and so do the breaker's limits.
        error_log.record(gateway.home, error, "a guard")
        fault = (
            f"a guard failed ({str(error)[:200] if isinstance(error, BurnError | OSError) else type(error).__name__})"
        )
    closed |= intent.irreversible
    try:
        digest = _digest(caller, intent) if found.rulings or found.ruled else ""
    except InvalidIntent as error:
        return refuse(caller, error)
    findings = [_finding(ruling, digest) for ruling in found.rulings]
    if found.ruled:
        findings.append(holds.finding(found.ruled, digest))
        found.rulings += found.ruled.ruling, *holds.RULINGS
    if fault and closed and not any(finding.refuses and not finding.held for finding in findings):
        return answer(e.Decision(fault=fault), (), closed=True)  # Asking would spend an approval for nothing.
    # It has no digest for the loop detector: burn sees no results here, so it cannot tell a loop from polling.
    tool = e.Tool(
        session=caller.session,
        host=caller.host,
        name=intent.kind if intent.kind in FIELDS else "another tool",
        rulings=tuple(findings),
    )
    decision = _submit(caller, [caller.joined(), *before, tool, *after], found.ruled, policies)
    holds.tidy(gateway)
    return answer(replace(decision, fault=decision.fault or fault) if fault else decision, found.rulings, closed=closed)


def refuse(caller: Caller, error: InvalidIntent) -> Authorization:
    """No override applies: there is no action that a person could have meant."""
    ruling = Ruling(error.rule, "deny", "", f"{error}.", "Correct the request.")
    finding = e.Finding(error.rule, "STOP", enforced=True, digest=e.new_id(), firm=True)
    tool = e.Tool(session=caller.session, host=caller.host, rulings=(finding,))
    result = answer(_submit(caller, [caller.joined(), tool], None, caller.policies), [ruling], closed=True)
    return replace(result, message=f"burn refused an intent: {error}.")


def waited(
    gateway: Gateway,
    first: Authorization,
    again: Callable[[], Authorization],
    seconds: float,
    sleep: Callable[[float], bool | None] = time.sleep,
) -> Authorization:
    """Wait for the answer to a hold, and ask again when it comes. A `sleep` that returns true gives up."""
    deadline, result = time.monotonic() + seconds, first
    while result.hold_id and (left := deadline - time.monotonic()) > 0 and not sleep(min(left, POLL_SECONDS)):
        if not holds.time_left(gateway, next(f.digest for f in result.decision.findings if f.held)):
            result = again()
    return result


def _submit(caller: Caller, events: list[e.AnyEvent], ruled: Ruled | None, policies: Policies | None) -> e.Decision:
    if not caller.hurried:
        return holds.submit(caller.gateway, events, caller.root, ruled, policies)
    if (ruled and ruled.hold_minutes) or not (decision := caller.gateway.try_submit(events, caller.root, policies)):
        raise WouldWait
    return decision


def _examine(caller: Caller, intent: Intent, actions: Sequence[Action], policy: Policy, found: _Examined) -> None:
    validate(intent)
    actions = actions or list(_actions(intent))
    context = ActionContext(caller.cwd, str(caller.gateway.home), caller.env)
    found.ruled = rule_on(intent, context, policy.guards)
    for action in actions:
        # Money and mail are held in every mode, so here burn always protects itself.
        judged = judge(action, context, policy if policy.guards.mode == "enforce" else replace(policy, mode="enforce"))
        if intent.kind != "mcp":
            found.rulings += judged.rulings
        else:  # What a server does with an argument is a guess, good enough only to keep it away from burn.
            found.rulings += (ruling for ruling in judged.rulings if _is_own(ruling))


def _digest(caller: Caller, intent: Intent) -> str:
    try:
        whole = _encode((caller.session, caller.cwd if intent.command or intent.paths else "", astuple(intent)))
    except (TypeError, ValueError, RecursionError):
        raise InvalidIntent("the arguments must be data that JSON can hold") from None
    return caller.gateway.digest(whole.encode())


def _actions(intent: Intent) -> Iterator[Action]:
    match intent.kind:
        case "bash":
            yield Shell(intent.command)
        case "file_write":
            yield from (Write(path, intent.content) for path in intent.paths)
        case "file_read":
            yield from map(Read, intent.paths)
        case "mcp" if isinstance(intent.arguments, dict):
            for key, given in intent.arguments.items():
                words = [word for word in (given if isinstance(given, list) else [given]) if isinstance(word, str)]
                if key in _COMMAND_KEYS:
                    yield Shell(" ".join(words))
                elif key in _PATH_KEYS:
                    yield from map(Write, words[:100])


def _is_own(ruling: Ruling) -> bool:
    return ruling.rule in ("self.command", "self.key") or ruling.subject == own_files.STATE


def _finding(ruling: Ruling, digest: str) -> e.Finding:
    verdict: e.Verdict = "WARN" if ruling.answer == "warn" else "STOP"
    return e.Finding(ruling.rule, verdict, enforced=ruling.enforced, subject=ruling.subject, digest=digest)
