"""burn's own answers, in the error shape of each API, and in the form that makes each client stop and show them."""

from typing import Any

import msgspec
from mitmproxy import http

from burnguard import cards, hosts
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.waiting import limit_of
from burnguard.events import Decision
from burnguard.hosts.schema import Refusal
from burnguard.proxy import litellm_agents
from burnguard.proxy.callers import Caller
from burnguard.proxy.paid_paths import Api
from burnguard.proxy.waiting_room import WAIT_SECONDS
from burnguard.text import break_matches

_KINDS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    402: ("billing_error", "FAILED_PRECONDITION"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    426: ("invalid_request_error", "FAILED_PRECONDITION"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
    503: ("api_error", "UNAVAILABLE"),
}
_RETRY = {"x-should-retry": "true", "retry-after": "1"}


def refusal(decision: Decision, api: Api | None, caller: Caller, request: http.Request) -> http.Response:
    """The answer to a STOP. The client is told to retry only if the cause is too many calls at once."""
    text = words(decision, caller)
    limits = [LIMITS.get(finding.limit) for finding in decision.findings if finding.refuses]
    retry = bool(limits) and all(limit and limit.worth_retrying for limit in limits)
    return _stop(text, api, _form(caller, request), retry=retry)


def words(decision: Decision, caller: Caller) -> str:
    return cards.for_model(decision) if caller.relayed else cards.card(decision)


def socket_event(text: str) -> str:
    """An error event of OpenAI's Realtime API."""
    event = {"type": "error", "event_id": "burn_stop"} | _body("openai", 429, text, "burn_stop")
    return msgspec.json.encode(event).decode()


def still_reserved(line: str, api: Api | None) -> http.Response:
    """The answer to a request whose wait for the calls in flight has run out."""
    text = (
        f"burn STOP: calls in flight may still use the rest of the {limit_of(line).title}, and this request has waited"
        f" {WAIT_SECONDS} seconds for them. Try again. Requests that set a lower output cap reserve less."
    )
    return _stop(text, api, Refusal(), retry=True)


def _stop(text: str, api: Api | None, form: Refusal, *, retry: bool) -> http.Response:
    if form in (litellm_agents.AIDER, litellm_agents.MINI_SWE_AGENT):  # They show the body as it came, escapes too.
        text = text.replace("\n", " ")
    headers = {"x-burn-verdict": "STOP"}
    if retry:
        headers |= _RETRY
    else:
        text = break_matches(text, form.retried_text)
    status = 429 if retry else form.status
    body = _body(api, status, text, "burn_stop")
    if api == "gemini":  # A client of this API gives up on a delay over five minutes.
        delay = "1s" if retry else "3600s"
        body["error"]["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    elif api == "bedrock":
        headers["x-amzn-errortype"] = "ThrottlingException" if retry else "ServiceQuotaExceededException"
    elif api == "ollama" and form is litellm_agents.AIDER and not retry:
        body |= litellm_agents.AIDERS_OLLAMA_FIELDS
    elif api == "openai" and not retry:
        body["error"]["type"] = form.error_type or body["error"]["type"]
        if form.message_header:
            headers[form.message_header] = " ".join(text.split()).rstrip(".").encode("ascii", "replace").decode()
    return _response(status, body, headers)


def error(status: int, api: Api | None, text: str) -> http.Response:
    return _response(status, _body(api, status, f"burn: {text}", "burn_error"), _RETRY if status == 503 else {})


def _form(caller: Caller, request: http.Request) -> Refusal:
    if caller.client:
        return hosts.manifest(caller.client).refusal
    # AWS's SDKs retry any 429, and so does Google's for interactions.
    if "amz-sdk-invocation-id" in request.headers or request.path.partition("?")[0].endswith("/interactions"):
        return Refusal(status=400)
    return litellm_agents.refusal_for(request) or Refusal()


def _body(api: Api | None, status: int, text: str, code: str) -> dict[str, Any]:
    kind, google_status = _KINDS[status]
    match api:
        case "anthropic":
            return {"type": "error", "error": {"type": kind, "message": text}}
        case "gemini":
            return {"error": {"code": status, "message": text, "status": google_status}}
        case "bedrock":
            return {"message": text}
        case "ollama":
            return {"error": text}
    return {"error": {"message": text, "type": kind, "param": None, "code": code}}


def _response(status: int, body: dict[str, Any], headers: dict[str, str]) -> http.Response:
    fixed = {"content-type": "application/json", "x-should-retry": "false"}
    return http.Response.make(status, msgspec.json.encode(body), {**fixed, **headers})
