"""The `/v1/authorize` protocol: a request's body in, a reply's body out."""

import json
import os
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from burnguard import events as e
from burnguard.authorize import budgets, fields
from burnguard.authorize.answers import Authorization, answer
from burnguard.authorize.check import Caller, WouldWait, check, refuse
from burnguard.gateway.batch import pack
from burnguard.gateway.intake import MAX_NAME
from burnguard.guards.action import Action, Patch
from burnguard.guards.intents import Intent, InvalidIntent, mcp_spelling
from burnguard.hosts.claude import hook as claude
from burnguard.policy import Policy
from burnguard.policy.actions import FIELDS
from burnguard.store import error_log
from burnguard.tool_calls.intents import patched_paths

HOST = "serve"
# The codes that clients have words of their own for. They pass any other through.
_CODES = {
    "LOOP_LIMIT_EXCEEDED": "SIGIL_LOOP_LIMIT_EXCEEDED",
    "MODEL_TOKEN_LIMIT_EXCEEDED": "SIGIL_MODEL_TOKEN_LIMIT_EXCEEDED",
    "MODEL_SPEND_LIMIT_EXCEEDED": "SIGIL_MODEL_SPEND_LIMIT_EXCEEDED",
    "UNREACHABLE": "SIGIL_LIMIT_STORE_UNAVAILABLE",
}
_SPAWNS = ("spawn_agent", "agent_spawn")
# Where adapters put their own notes. These hold ids that differ on each try, so they are no part of the intent.
_NOTES = ("codex", "cowork", "hermes", "openclaw", "nemoclaw", "ironclaw", "model_usage")


class _Intent(Struct):
    action: str
    task_id: str | None = None
    command: str | None = None
    url: str | None = None
    method: str | None = None
    path: str | None = None
    arguments: Any = None
    metadata: dict[str, Any] | None = None
    targetAddress: str | None = None
    amount: Any = None
    calldata: str | None = None


class _Request(Struct):
    intent: _Intent
    framework: str | None = None
    agentId: str | None = None
    chainId: int | str | None = None


class Malformed(ValueError):
    pass


def authorize(home: Caller, body: bytes) -> tuple[dict[str, str], Authorization]:
    """Raises Malformed for what is no request at all."""
    try:
        # The standard parser, since JavaScript sends lone surrogates, and an amount must never be a float.
        written = json.loads(body, parse_float=Decimal)
        request = msgspec.convert(written, _Request)
    except ArithmeticError:
        raise Malformed("the body holds a number that is too large") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the body is not an authorization request: {str(error)[:200]}") from None
    task = request.intent.task_id or f"{request.framework or HOST}-{request.agentId or 'agent'}"
    if len(task) > MAX_NAME or not task.isprintable():
        raise Malformed(f"task_id must be printable text of at most {MAX_NAME:,} characters")
    policies = home.gateway.policies(home.root)
    caller = home._replace(session=task, policies=policies)
    try:
        result = _decide(caller, request, written["intent"])
    except InvalidIntent as error:
        result = refuse(caller, error)
    return _reply(policies[1], request, result), result


def denial(code: str, message: str) -> dict[str, str]:
    return {"status": "DENIED", "error_code": _CODES.get(code, f"BURN_{code}"), "message": message}


def _reply(policy: Policy, request: _Request, result: Authorization) -> dict[str, str]:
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


def _decide(caller: Caller, request: _Request, written: dict[str, Any]) -> Authorization:
    given, metadata = request.intent, request.intent.metadata or {}
    # Adapters leave a tool's own input in one of these, under the host's names.
    loose = (given.arguments if isinstance(given.arguments, dict) else {}) | metadata
    intent, actions = _intent(request, loose, written)
    if intent.kind != "mcp" and isinstance(cwd := _first(loose, "cwd", "workdir"), str):
        caller = caller._replace(cwd=os.path.join(caller.cwd, cwd))
    spawn: list[e.AnyEvent] = []
    if intent.kind in _SPAWNS:
        spawn = [caller.joined(e.Coverage(spawns="authoritative")), e.Spawn(session=caller.session, host=caller.host)]
    usage: AbstractContextManager[list[e.AnyEvent]] = nullcontext([])
    if intent.kind == "model.inference" and (figures := metadata.get("model_usage")) is not None:
        if not isinstance(figures, dict):
            raise InvalidIntent("model_usage must be an object")
        names = ("input_tokens", "output_tokens", "total_tokens", "estimated_spend_usd", "model")
        usage = budgets.running_total(caller, budgets.Figures.of(*map(figures.get, names)))
    try:
        with usage as used:
            return check(caller, intent, actions=actions, before=used, after=spawn)
    except WouldWait:
        raise
    except Exception as error:  # The task's last figure could not be read.
        error_log.record(caller.gateway.home, error, "burn serve")
        closed = intent.irreversible or caller.gateway.policy(caller.root).failure_mode == "closed"
        return answer(e.Decision(fault=str(error) or type(error).__name__), (), closed=closed)


def _intent(request: _Request, loose: dict[str, Any], written: dict[str, Any]) -> tuple[Intent, list[Action]]:
    given = request.intent
    kept = {key: value for key, value in (given.metadata or {}).items() if key not in (*_NOTES, request.framework)}
    if given.command:
        kept.pop("description", None)  # The model words it anew each time.
    whole = [request.agentId, request.chainId, written | {"metadata": kept}]
    intent = Intent(given.action, arguments=whole)
    spelled = mcp_spelling(given.action)
    if intent.kind == "mcp" or spelled:
        own = given.metadata or {}  # Never the arguments, which the model writes.
        server = fields.text("server", written.get("server") or _first(own, "serverId", "server_id"))
        tool = fields.text("tool", written.get("tool") or _first(own, "toolName", "tool_name"))
        if spelled:  # Here the metadata is the tool's input too.
            return Intent("mcp", arguments=whole, spelled=spelled), []
        return Intent("mcp", server=server, tool=tool, arguments=whole), []
    known: dict[str, Any] = {"command": given.command or "", "url": given.url or "", "method": given.method or ""}
    actions: list[Action] = []
    if intent.kind == "bash":
        known["command"] = fields.text("command", given.command or _first(loose, "command", "cmd"))
    elif intent.kind in ("http", "web_fetch"):
        known["url"] = fields.text("url", given.url or loose.get("url"))
    elif intent.kind in ("file_write", "file_read"):
        path = given.path or _first(loose, "file_path", "path", "filePath", "notebook_path")
        if intent.kind == "file_write":
            known["paths"], actions = _write(fields.texts("path", path), given.command, loose)
        else:
            known["paths"] = fields.texts("path", path or ".")  # A search names none.
    elif intent.kind == "email.send":
        sources = (written, given.arguments if isinstance(given.arguments, dict) else {}, given.metadata or {})
        named = (
            each.get(key) for each in sources for key in ("targetAddress", "to", "cc", "bcc", "recipient", "recipients")
        )
        known["recipients"] = tuple(dict.fromkeys(one for each in named for one in fields.texts("recipient", each)))
    elif intent.kind not in FIELDS:  # The client's own tool. Its input may mean anything, so only these count.
        known["paths"] = fields.texts("path", given.path)
        known["recipients"] = fields.texts("recipient", given.targetAddress)
        known["chain"] = fields.chain(request.chainId)
        try:
            known["amount"] = fields.decimal("amount", given.amount)
        except InvalidIntent:  # Such as "all", or a scroll of -3: that matters only to a rule on amounts.
            known["amount"] = Decimal("NaN")
    if intent.moves_money or (given.targetAddress and given.amount is not None and intent.kind != "email.send"):
        loose = loose | written
        known["recipients"] = fields.texts("recipient", _first(loose, "targetAddress", "to", "recipient"))
        known["amount"] = fields.decimal("amount", loose.get("amount"))
        known["asset"] = fields.text("asset", _first(loose, "asset", "token", "currency"))
        known["chain"] = fields.chain(_first(loose, "chainId", "chain") if request.chainId is None else request.chainId)
    return Intent(given.action, arguments=whole, **known), actions


def _write(paths: tuple[str, ...], command: str | None, loose: dict[str, Any]) -> tuple[tuple[str, ...], list[Action]]:
    patch = command or _first(loose, "command", "patch", "input")
    if isinstance(patch, str) and (touched := patched_paths(patch)):
        return tuple(dict.fromkeys((*paths, *touched))), [Patch(patch)]
    tool = "Edit" if "new_string" in loose or "edits" in loose else "Write"
    try:
        return paths, [action for path in paths for action in claude.actions_of(tool, loose | {"file_path": path})]
    except msgspec.ValidationError:  # Another host's shape: the guards see the path alone.
        return paths, []


def _first(found: dict[str, Any], *keys: str) -> Any:
    return next((found[key] for key in keys if found.get(key) is not None), None)
