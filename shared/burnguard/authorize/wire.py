"""The `/v1/authorize` protocol: a request's body in, a reply's body out."""

import json
import os
from contextlib import ExitStack
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.authorize import budgets, wire_intents
from burnguard.authorize.answers import Authorization
from burnguard.authorize.check import check, refuse
from burnguard.authorize.wire_intents import WireRequest
from burnguard.gateway.intake import MAX_NAME
from burnguard.guards.intents import InvalidIntent
from burnguard.policy import Policy
from burnguard.policy.stored import pack
from burnguard.tool_calls.call import Caller
from burnguard.tool_calls.faults import noting

HOST = "serve"
# Clients have messages of their own for these codes. They show any other code as it is.
_CODES = {
    "LOOP_LIMIT_EXCEEDED": "SIGIL_LOOP_LIMIT_EXCEEDED",
    "MODEL_TOKEN_LIMIT_EXCEEDED": "SIGIL_MODEL_TOKEN_LIMIT_EXCEEDED",
    "MODEL_SPEND_LIMIT_EXCEEDED": "SIGIL_MODEL_SPEND_LIMIT_EXCEEDED",
    "UNREACHABLE": "SIGIL_LIMIT_STORE_UNAVAILABLE",
}
_SPAWNS = ("spawn_agent", "agent_spawn")
_USAGE_KEYS = ("input_tokens", "output_tokens", "total_tokens", "estimated_spend_usd", "model")


class Malformed(ValueError):
    pass


def authorize(server: Caller, body: bytes) -> tuple[dict[str, str], Authorization]:
    """The reply and the answer behind it. Raises Malformed if the body is not a request at all."""
    try:
        # Not msgspec's parser: JavaScript sends lone surrogates, and an amount must never become a float.
        written = json.loads(body, parse_float=Decimal)
        request = msgspec.convert(written, WireRequest)
    except ArithmeticError:
        raise Malformed("the body holds a number that is too large") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the body is not an authorization request: {str(error)[:200]}") from None
    task = request.intent.task_id or f"{request.framework or HOST}-{request.agentId or 'agent'}"
    if len(task) > MAX_NAME or not task.isprintable():
        raise Malformed(f"task_id must be printable text of at most {MAX_NAME:,} characters")
    caller = replace(server, session=task, policies=server.gateway.policies(server.root))
    try:
        result = _decide(caller, request, written["intent"])
    except InvalidIntent as error:
        result = refuse(caller, error)
    return _reply(caller.policy, request, result), result


def denial(code: str, message: str) -> dict[str, str]:
    return {"status": "DENIED", "error_code": _CODES.get(code, f"BURN_{code}"), "message": message}


def _reply(policy: Policy, request: WireRequest, result: Authorization) -> dict[str, str]:
    if result.hold_id:
        return {"status": "PENDING", "hold_id": result.hold_id, "message": result.rejection}
    if not result.allowed:
        return denial(result.code, result.rejection)
    # Strict clients refuse an allow that has any other field, or that is spelled ALLOWED.
    reply = {"status": "APPROVED", "policy_hash": _hash(pack(policy)[1])}
    return reply | {"task_id": request.intent.task_id} if request.intent.task_id else reply


@lru_cache(maxsize=4)
def _hash(policy: bytes) -> str:
    return sha256(policy).hexdigest()


def _decide(caller: Caller, request: WireRequest, written: dict[str, Any]) -> Authorization:
    use, cwd = wire_intents.read(request, written)
    if cwd:
        caller = replace(caller, cwd=os.path.join(caller.cwd, cwd))
    action = request.intent.action.lower()
    if action in _SPAWNS:
        spawn = e.Spawn(session=caller.session, host=caller.host)
        return check(caller, use, after=[caller.joined(e.Coverage(spawns="authoritative")), spawn])
    reported = (request.intent.metadata or {}).get("model_usage")
    if action != "model.inference" or reported is None:
        return check(caller, use)
    if not isinstance(reported, dict):
        raise InvalidIntent("model_usage must be an object")
    figures, usage, faults = budgets.Figures.of(*map(reported.get, _USAGE_KEYS)), list[e.AnyEvent](), list[str]()
    with ExitStack() as stack:
        with noting(caller.gateway.home, faults, "the task's usage could not be counted"):
            usage = stack.enter_context(budgets.running_total(caller, figures))
        return check(caller, use, before=usage, faults=faults)
