"""Ask Codex itself which hooks it would run."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from burnguard.platforms import programs

_PATIENCE = 15  # Seconds.


def listed_hooks(root: Path) -> Any:
    """Codex's own list of the hooks that it would run in a folder, or None if it cannot be asked."""
    if program := programs.find("codex"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return asyncio.run(_ask(program, root))
    return None


async def _ask(program: str, root: Path) -> Any:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    server = await asyncio.create_subprocess_exec(
        program, "app-server", stdin=pipe, stdout=pipe, stderr=nowhere, limit=1 << 24
    )
    assert server.stdin and server.stdout
    try:
        for message in (
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "burn", "version": "1"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [os.fspath(root)]}},
        ):
            server.stdin.write(json.dumps(message).encode() + b"\n")
        async with asyncio.timeout(_PATIENCE):
            async for line in server.stdout:
                if (answer := json.loads(line)).get("id") == 2:
                    return answer["result"]["data"][0]
        return None
    finally:
        server.stdin.close()
        try:
            await asyncio.wait_for(server.wait(), 3)
        except TimeoutError:
            server.terminate()
