"""Runs under the official MCP SDK, as a client (`SCENE MODE COMMAND...`) or as a server (`server`)."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from mcp import Client, StdioServerParameters


def connect(command, mode):
    return Client(StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ)), mode=mode)


def words(result):
    return "\n".join(part.text for part in result.content)


def burn(*args):
    return subprocess.run(["burn", *args], check=True, capture_output=True, text=True).stdout


async def until(condition):
    async with asyncio.timeout(30):
        while not (found := await asyncio.to_thread(condition)):
            await asyncio.sleep(0.02)
    return found


def server():
    from mcp.server.mcpserver import Context, MCPServer

    app = MCPServer("scenes")

    @app.tool()
    def echo(message: str) -> str:
        return message

    @app.tool()
    def delete() -> str:
        Path("deleted").touch()
        return "deleted"

    @app.tool()
    async def count(ctx: Context) -> str:
        for step in (1, 2, 3):
            await ctx.report_progress(step, 3)
            await until(Path(f"heard {step}").exists)
        return "counted"

    @app.tool()
    async def hang() -> str:
        Path("hanging").touch()
        try:
            await asyncio.Event().wait()
        finally:
            Path("cancelled").touch()
        return "woke"

    app.run()


async def sdk(command, mode):
    steps = []

    async def note(progress, total, message):
        steps.append(progress)
        Path(f"heard {progress:.0f}").touch()

    async with connect(command, mode) as client:
        hanging = asyncio.create_task(client.call_tool("hang", {}))
        await until(Path("hanging").exists)
        echoes = await asyncio.gather(*(client.call_tool("echo", {"message": f"é{n}"}) for n in range(50)))
        await client.call_tool("count", {}, progress_callback=note)
        hanging.cancel()
        await until(Path("cancelled").exists)
        denied = await client.call_tool("delete", {})
        return {"echoes": [*map(words, echoes)], "progress": steps, "denied": [denied.is_error, words(denied)]}


async def files(command, mode):
    here = Path.cwd()
    async with connect(command, mode) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        denied = await client.call_tool("move_file", {"source": f"{here}/page.txt", "destination": f"{here}/moved"})
        held = asyncio.create_task(client.call_tool("write_file", {"path": f"{here}/new.txt", "content": "new"}))
        (hold,) = await until(lambda: json.loads(burn("holds", "--json"))["holds"])
        read = await client.call_tool("read_text_file", {"path": f"{here}/page.txt"})
        early = Path("new.txt").exists()
        burn("holds", "approve", hold["id"])
        errors = [denied.is_error, (await held).is_error]
        return {"tools": tools, "errors": errors, "hold": hold, "read": words(read), "early": early}


async def latency(command, mode):
    """The median milliseconds of one call through the proxy and straight to the server, taking turns."""
    medians = {}
    async with connect(command, mode) as proxied, connect(command[command.index("--") + 1 :], mode) as direct:
        for size, rounds in ((20, 600), (20_000, 200)):
            message, times = ("The build passed and the notes are ready. " * size)[:size], ([], [])
            for _ in range(rounds):
                for client, samples in zip((proxied, direct), times, strict=True):
                    start = time.perf_counter()
                    assert not (await client.call_tool("echo", {"message": message})).is_error
                    samples.append((time.perf_counter() - start) * 1000)
            medians[size] = [*map(statistics.median, times)]
    return medians


if sys.argv[1] == "server":
    server()
else:
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](sys.argv[3:], sys.argv[2]))))
