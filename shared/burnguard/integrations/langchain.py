"""LangChain: `create_agent(model, tools, middleware=[BurnMiddleware()])`."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, Unpack

from burnguard.integrations import needs
from burnguard.integrations._agent import Agent, Options, Setup, ToolCall, complete, with_note
from burnguard.sdk import CallLease
from burnguard.threads import in_thread
from burnguard.tool_calls.payloads import tokens_in
from burnguard.usage import server_tools

with needs("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langgraph.config import get_config

_PRICE_TERMS = ("cost", "cost_details", "is_byok", "speed", "inference_geo", "iterations", "server_tool_use")


class _State(AgentState[Any]):
    # Session, agent and depth. It is plain data, since a checkpointer saves it.
    burn_agent: NotRequired[Annotated[tuple[str, str, int], PrivateStateAttr]]  # type: ignore[valid-type, unused-ignore]


class BurnMiddleware(AgentMiddleware[_State, Any, Any]):
    """The session is `session_id`, or else the `thread_id`, or else the one run."""

    state_schema = _State

    def __init__(self, session_id: str | None = None, **options: Unpack[Options]) -> None:
        super().__init__()
        self._setup = Setup("langchain", session_id, **options)

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        agent = self._begin()
        return {"burn_agent": (agent.session, agent.id, agent.depth)}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], ModelResponse[Any]]) -> Any:
        with self._before_model(request) as lease:
            _count(lease, response := handler(request))
        return response

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]) -> Any:
        async with await in_thread(self._before_model, request) as lease:
            await in_thread(_count, lease, response := await handler(request))
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        call, result = self._before_tool(request), None
        if not call.refusal:
            with call.running():
                result = handler(request)
        return _answer(call, request, result)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        call, result = await in_thread(self._before_tool, request), None
        if not call.refusal:
            with call.running():
                result = await handler(request)
        return await in_thread(_answer, call, request, result)

    def _begin(self) -> Agent:
        thread = get_config().get("configurable", {}).get("thread_id")
        return self._setup.begin(None if thread is None else str(thread))

    def _agent(self, state: Any) -> Agent:
        known = state.get("burn_agent")  # A run that was paused before burn was added has none.
        return Agent(self._setup, *known) if known else self._begin()

    def _before_model(self, request: ModelRequest[Any]) -> CallLease:
        names = (getattr(request.model, key, None) for key in ("model_name", "model", "model_id"))
        model = next((name for name in names if isinstance(name, str)), "")
        return self._agent(request.state).before_model(model, "".join(message.text for message in request.messages))

    def _before_tool(self, request: ToolCallRequest) -> ToolCall:
        return self._agent(request.state).before_tool(request.tool_call["name"], request.tool_call["args"])


def _count(lease: CallLease, response: ModelResponse[Any]) -> None:
    for message in response.result:
        if usage := getattr(message, "usage_metadata", None):
            details = usage.get("input_token_details", {})
            # A service tier is a prefix of these names. Anthropic's writes may be given only by their lifetime.
            read = sum(count or 0 for name, count in details.items() if name.endswith("cache_read"))
            hour, short = (details.get(f"ephemeral_{life}_input_tokens") or 0 for life in ("1h", "5m"))
            written = details.get("cache_creation") or hour + short
            figures = {
                "input_tokens": usage["input_tokens"] - read - written,
                "output_tokens": max(usage["output_tokens"], usage["total_tokens"] - usage["input_tokens"]),
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
                "cache_creation": {"ephemeral_1h_input_tokens": hour},
            }
            about = message.response_metadata
            served = about.get("token_usage") or about.get("usage") or {}  # The server's own usage, if it is kept.
            figures |= {name: served[name] for name in _PRICE_TERMS if name in served}
            model = about.get("model_name") or ""
            if queries := (about.get("grounding_metadata") or {}).get("web_search_queries"):
                tools = server_tools.in_grounding(model, queries)
            else:
                tools = server_tools.in_output(it.get("type") for it in message.content if isinstance(it, dict))
            if complete(lease, figures, model, about.get("service_tier"), tools):
                return
    output = [[message.content, getattr(message, "tool_calls", None)] for message in response.result]
    lease.record_estimate(0, tokens_in(output))


def _answer(call: ToolCall, request: ToolCallRequest, result: Any) -> Any:
    if call.refusal:
        asked = request.tool_call
        return ToolMessage(call.refusal, tool_call_id=asked["id"], name=asked["name"], status="error")
    if isinstance(result, ToolMessage):
        result.content = with_note(result.content, call.after(result.content))
    elif isinstance(update := getattr(result, "update", None), dict):  # A Command, which carries its message.
        call.after([getattr(message, "content", message) for message in update.get("messages", ())] or update)
    return result
