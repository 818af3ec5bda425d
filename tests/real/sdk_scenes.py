"""Run by test_integrations.py where the SDKs can be imported: `sdk_scenes.py SCENE URL TASK`.

Each scene prints the tokens that its SDK itself recorded. A sync scene runs the example in docs/integrations.md.
"""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

from burnguard import BurnStop

SCENE, URL, TASK = sys.argv[1:]
OPENAI = {"base_url": f"{URL}/v1", "api_key": "dummy"}
PAGE = (Path(__file__).parents[2] / "docs/integrations.md").read_text()


def example(title, **names):
    exec(re.search(rf"## {title}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    return names


def bash(command: str) -> str:
    """Run a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout or "ok"


def langchain(wait=False):
    from langchain.agents import create_agent
    from langchain_core.callbacks import get_usage_metadata_callback
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    from burnguard.integrations.langchain import BurnMiddleware

    def delegate(input: str) -> str:
        return example("LangChain", model=model, tools=tools, task=input)["result"]["messages"][-1].text

    async def adelegate(input: str) -> str:
        agent = create_agent(model, tools, middleware=[BurnMiddleware()], checkpointer=InMemorySaver())
        result = await agent.ainvoke({"messages": [input]}, {"thread_id": input})
        assert set(result) == {"messages"}
        return result["messages"][-1].text

    model = ChatOpenAI(model="m", **OPENAI)
    tools = [bash, StructuredTool.from_function(delegate, adelegate, description="Start an agent.")]
    with get_usage_metadata_callback() as seen:
        asyncio.run(adelegate(TASK)) if wait else delegate(TASK)
    return seen.usage_metadata["m"]["total_tokens"]


def openai_agents(wait=False):
    from agents import Agent, AgentHooks, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
    from openai import AsyncOpenAI

    from burnguard.integrations.openai_agents import protect

    class Theirs(AgentHooks):
        calls = 0

        async def on_llm_end(self, *_):
            self.calls += 1

    async def streamed():
        front = protect(Agent("front", model=model, handoffs=[Agent("back", model=model, tools=tools)]))
        result = Runner.run_streamed(front.clone(), TASK)
        async for _ in result.stream_events():
            pass
        return result

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(**OPENAI))
    child = Agent("child", model=model, hooks=(theirs := Theirs()))
    tools = child.tools = [function_tool(bash), child.as_tool("delegate", "Start an agent.")]
    result = (
        asyncio.run(streamed()) if wait else example("OpenAI Agents SDK", model=model, tools=tools, task=TASK)["result"]
    )
    assert theirs.calls
    return result.context_wrapper.usage.total_tokens


def native_tools():
    """The SDK's own shell and patch tools, then the same tools in a run that is not protected."""
    import agents
    from openai import AsyncOpenAI

    from burnguard.integrations.openai_agents import protect

    class Editor:
        def create_file(self, operation):
            Path(operation.path).touch()

        update_file = delete_file = create_file

    class Model(agents.OpenAIResponsesModel):
        async def get_response(self, system_instructions, input, *_, **__):
            from openai.types.responses import ResponseOutputItem
            from pydantic import TypeAdapter

            done = [{"type": "message", "role": "assistant", "content": []}]
            items = [
                {"id": f"i{n}", "call_id": f"c{n}", "status": "completed", **it}
                for n, it in enumerate(done if input[1:] else calls)
            ]
            return agents.ModelResponse(
                TypeAdapter(list[ResponseOutputItem]).validate_python(items), agents.Usage(), None
            )

    def shell(command):
        return {"type": "shell_call", "action": {"commands": [command]}}

    def patch(path, text):
        return {"type": "apply_patch_call", "operation": {"type": "create_file", "path": path, "diff": f"+{text}\n"}}

    agents.set_tracing_disabled(True)
    tools = [agents.ShellTool(lambda request: bash(request.data.action.commands[0])), agents.ApplyPatchTool(Editor())]
    model = Model("m", AsyncOpenAI(**OPENAI))
    calls = [shell("touch denied"), shell("touch allowed"), patch("denied.py", "eval(x)"), patch("allowed.py", "x = 1")]
    agents.Runner.run_sync(protect(agents.Agent("guarded", model=model, tools=tools)), TASK)
    calls = [shell("touch denied-but-unguarded")]
    agents.Runner.run_sync(agents.Agent("free", model=model, tools=tools), TASK)


def run_config():
    import agents
    from openai import AsyncOpenAI

    from burnguard.integrations.openai_agents import protect

    agents.set_tracing_disabled(True)
    config = agents.RunConfig(agents.OpenAIChatCompletionsModel("dear", AsyncOpenAI(**OPENAI)))
    agent = agents.Agent("worker", model="cheap", tools=[agents.function_tool(bash)])
    agents.Runner.run_sync(protect(agent), TASK, run_config=config)


def mcp_tools():
    import agents
    from agents.mcp import MCPServerStdio
    from openai import AsyncOpenAI

    from burnguard.integrations.openai_agents import protect

    async def work():
        server = {"command": "mcp-server-filesystem", "args": ["."]}
        async with MCPServerStdio(server, name="files", client_session_timeout_seconds=90) as files:
            model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(**OPENAI))
            await agents.Runner.run(protect(agents.Agent("worker", model=model, mcp_servers=[files])), TASK)

    agents.set_tracing_disabled(True)
    asyncio.run(work())


def claude_agent_sdk():
    result = asyncio.run(example("Claude Agent SDK", task=TASK)["work"]())[-1]
    return sum(usage[f"{part}Tokens"] for usage in result.model_usage.values() for part in _CLAUDE_PARTS)


_CLAUDE_PARTS = ("input", "output", "cacheReadInput", "cacheCreationInput")


def openai_loop():
    from openai import OpenAI

    def run_tool(name, input):
        if name == "bash":
            return bash(**input)
        example("Your own loop", client=client, model="m", tools=tools, task=input["input"], run_tool=run_tool)
        return "Done."

    def create(**request):
        used.append((response := real(**request)).usage.total_tokens)
        return response

    client, used, tools = OpenAI(**OPENAI), [], [{"type": "function", "function": {"name": "bash"}}]
    real, client.chat.completions.create = client.chat.completions.create, create
    run_tool("delegate", {"input": TASK})
    return sum(used)


def anthropic_loop():
    from anthropic import AsyncAnthropic

    from burnguard.integrations.tool_loop import ToolLoop

    async def run_tool(name, input):
        if name == "bash":
            return bash(**input)
        loop, messages = ToolLoop(), [{"role": "user", "content": input["input"]}]
        while True:
            async with client.messages.stream(model="m", max_tokens=9, messages=messages, tools=tools) as stream:
                response = await stream.get_final_message()
            used.extend(
                (response.usage.input_tokens, response.usage.cache_read_input_tokens, response.usage.output_tokens)
            )
            if not (results := await loop.arun(response, run_tool)):
                return "Done."
            messages += [{"role": "assistant", "content": response.content}, *results]

    client, used, tools = AsyncAnthropic(base_url=URL, api_key="dummy"), [], [{"name": "bash", "input_schema": {}}]
    asyncio.run(run_tool("delegate", {"input": TASK}))
    return sum(used)


try:
    name, _, wait = SCENE.partition("+")
    print(json.dumps(globals()[name](*[True] * bool(wait))))
except BurnStop as stop:
    print(json.dumps(str(stop)))
