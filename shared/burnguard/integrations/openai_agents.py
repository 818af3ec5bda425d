"""The OpenAI Agents SDK: `Runner.run(protect(agent), ...)`.

A run's hooks do not reach nested agents, and no hook can refuse one call and let the run go on. So burn uses each
agent's own hooks, passes them on to every agent that it reaches, and wraps a tool just before it is first called.
That covers clones, MCP tools and tools added later. In a run that is not protected, a wrapped tool is unchanged.
"""

import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from burnguard.integrations import needs
from burnguard.integrations._agent import Agent, Options, Setup, complete, running_call, with_note
from burnguard.sdk import CallLease, warn_if_capped
from burnguard.threads import in_thread
from burnguard.tool_calls.payloads import nested, tokens_in
from burnguard.usage import server_tools

with needs("openai-agents"):
    import agents
    from agents.models import get_default_model

_PRICED_AS_DEFAULT = (
    "an agent names no model, so burn prices it as {} until a tool call shows that of its RunConfig."
    " For exact dollars, give the agent its `model`."
)
_EDITS = {"create_file": "Add", "update_file": "Update", "delete_file": "Delete"}


@dataclass
class _Run:
    agent: Agent
    request: CallLease | None = None
    sent: object = None  # What the request had.
    model: str = ""  # The one that its `RunConfig` names, which only a tool's context shows.
    last_response: Callable[[str], bool] | None = None  # Counts it again, given its model.


_roots: dict[int, _Run] = {}  # By the identity of the usage counter, which all of a run's contexts share.


def protect[A: "agents.Agent[Any]"](agent: A, session_id: str | None = None, **options: Unpack[Options]) -> A:
    """Guard this agent, in place, and those it calls or hands off to. Without `session_id`, each run is a session."""
    theirs = agent.hooks.theirs if isinstance(agent.hooks, _Hooks) else agent.hooks
    agent.hooks = _Hooks(Setup("openai-agents", session_id, **options), theirs)
    return agent


class _Hooks(agents.AgentHooks[Any]):
    def __init__(self, setup: Setup, theirs: "agents.AgentHooks[Any] | None") -> None:
        self.setup, self.theirs = setup, theirs or agents.AgentHooks()

    async def on_start(self, context: Any, agent: Any) -> None:
        await self._run(context)
        await self.theirs.on_start(context, agent)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await self.theirs.on_end(context, agent, output)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        self._pass_on(agent)
        await self.theirs.on_handoff(context, agent, source)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: Any) -> None:
        run = await self._run(context)
        model = run.model or _name_of(agent.model)
        if not (model or agent.model):
            model = get_default_model()
            await in_thread(warn_if_capped, run.agent.guard, _PRICED_AS_DEFAULT.format(model))
        if run.request:  # No hook reports a failed request, so the last one must have failed.
            await in_thread(run.request.fail)
        run.request, run.sent = await in_thread(run.agent.before_model, model), [system_prompt, input_items]
        await self.theirs.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        run, usage = await self._run(context), response.usage
        request, run.request = run.request, None
        figures = {**vars(usage), "input_tokens_details": usage.input_tokens_details.model_dump()}
        tools = server_tools.in_output(item.type for item in response.output)
        has_usage = await in_thread(complete, request, figures, "", None, tools) if request else False
        if request and has_usage:
            run.last_response = partial(complete, request, figures, tools=tools)
        elif request:
            written = [item.model_dump(warnings=False) for item in response.output]
            await in_thread(request.record_estimate, tokens_in(run.sent), tokens_in(written))
        await self.theirs.on_llm_end(context, agent, response)

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        run, config = await self._run(context), getattr(context, "run_config", None)
        if not run.model and config and (model := _name_of(config.model)):
            run.model = model
            if run.last_response:
                await in_thread(run.last_response, model)
        if child := getattr(tool, "_agent_instance", None):
            self._pass_on(child)
        for name, wrapper in (("on_invoke_tool", _Function), ("executor", _Shell), ("editor", _Editor)):
            if (inner := getattr(tool, name, None)) and not isinstance(inner, _Wrapper):
                setattr(tool, name, wrapper(inner, tool))
        await self.theirs.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        await self.theirs.on_tool_end(context, agent, tool, result)

    def _pass_on(self, agent: Any) -> None:
        if not isinstance(agent.hooks, _Hooks):
            agent.hooks = _Hooks(self.setup, agent.hooks)

    async def _run(self, context: Any) -> _Run:
        runs, key = _runs(), id(context.usage)
        if key not in runs:
            runs[key] = _Run(await in_thread(self.setup.begin))
            weakref.finalize(context.usage, runs.pop, key, None)
        return runs[key]


def _name_of(model: object) -> str:
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else ""


def _runs() -> dict[int, _Run]:
    return call.runs if (call := running_call()) else _roots


class _Wrapper:
    def __init__(self, inner: Any, tool: Any) -> None:
        self._inner, self._tool = inner, tool

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)  # The SDK sets attributes on the objects that it calls.

    async def _guarded(self, context: Any, name: str, given: object, work: Callable[[], Any]) -> Any:
        run, result = _runs().get(id(context.usage)), None
        if run is None:
            return await _finished(work())
        server = getattr(getattr(self._tool, "_tool_origin", None), "mcp_server_name", None)
        spawns = getattr(self._tool, "_agent_instance", None) is not None
        call = await in_thread(
            run.agent.before_tool, name, given, spawns=spawns, mcp=(server, name) if server else None
        )
        if not call.refusal:
            with call.running():
                result = await _finished(work())
        return call.refusal or with_note(result, await in_thread(call.after, result))


class _Function(_Wrapper):
    async def __call__(self, context: Any, arguments: str) -> Any:
        return await self._guarded(
            context, self._tool.name, nested(arguments), partial(self._inner, context, arguments)
        )


class _Shell(_Wrapper):
    async def __call__(self, request: Any) -> Any:
        action = request.data.action
        given = {"commands": action.commands} if hasattr(action, "commands") else {"command": action.command}
        return await self._guarded(request.ctx_wrapper, self._tool.name, given, partial(self._inner, request))


class _Editor(_Wrapper):
    def __getattr__(self, name: str) -> Any:
        return partial(self._edit, name) if name in _EDITS else super().__getattr__(name)

    async def _edit(self, method: str, operation: Any) -> Any:
        lines = (
            "*** Begin Patch",
            f"*** {_EDITS[method]} File: {operation.path}",
            operation.move_to and f"*** Move to: {operation.move_to}",
            (operation.diff or "").rstrip("\n"),
            "*** End Patch",
        )
        given, work = {"patch": "\n".join(filter(None, lines))}, partial(getattr(self._inner, method), operation)
        return await self._guarded(operation.ctx_wrapper, "apply_patch", given, work)


async def _finished(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
