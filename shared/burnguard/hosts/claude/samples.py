"""Claude Code's payloads and transcripts."""

from pathlib import Path
from typing import Any

from burnguard.hosts._shared.common_samples import CommonClient
from burnguard.setup.conformance.stage import MODEL


class Client(CommonClient):
    HOST = "claude"

    def transcript(self, agent: str = "") -> Path:
        return self.stage.folder / ".claude/projects/project" / f"{self.session}.jsonl"

    def spawn_tool(self) -> dict[str, Any]:
        task = {"description": "A task", "prompt": "Do the task", "subagent_type": "general-purpose"}
        return {"tool_name": "Agent", "tool_input": task}

    def start_child(self, parent: str, call: str) -> str:
        child = self.stage.new_id("a")
        self.depths[child] = self.depths[parent] + 1
        self.hook("SubagentStart", child)  # Before its file is there.
        meta = {"agentType": "general-purpose", "toolUseId": call, "spawnDepth": self.depths[child]}
        path = self.transcript().with_suffix("") / "subagents" / f"agent-{child}.meta.json"
        self.stage.append(path, meta | ({"parentAgentId": parent} if parent else {}))
        return child

    def response(self, tokens: int) -> dict[str, Any]:
        usage = {"input_tokens": 900, "cache_read_input_tokens": tokens - 1000, "output_tokens": 100}
        message = {"id": self.stage.new_id("msg_"), "role": "assistant", "model": MODEL, "content": [], "usage": usage}
        line = {"parentUuid": None, "type": "assistant", "message": message, "timestamp": self.stage.timestamp}
        return {**line, "sessionId": self.session}
