"""Qwen Code's payloads and transcripts."""

from pathlib import Path
from typing import Any

from burnguard.hosts._shared.common_samples import CommonClient
from burnguard.setup.conformance.stage import MODEL


class Client(CommonClient):
    HOST = "qwen"
    SHELL = "run_shell_command"

    def transcript(self, agent: str = "") -> Path:
        return self.stage.folder / ".qwen/projects/project/chats" / f"{self.session}.jsonl"

    def shell_result(self) -> object:
        return {"llmContent": "Output: done\nExit Code: 0", "returnDisplay": "done"}

    def spawn_tool(self) -> dict[str, Any]:
        return {"tool_name": "agent", "tool_input": {"description": "A task", "prompt": "Do the task"}}

    def start_child(self, parent: str, call: str) -> str:
        child = f"general-purpose-{call}"
        self.depths[child] = self.depths[parent] + 1
        record = {"toolUseId": call, "parentAgentId": parent or None, "depth": self.depths[parent]}
        self.stage.append(self.transcript().parents[1] / f"subagents/{self.session}/agent-{child}.meta.json", record)
        self.hook("SubagentStart", child)
        return child

    def response(self, tokens: int) -> dict[str, Any]:
        event = {"event.name": "qwen-code.api_response", "response_id": self.stage.new_id(), "model": MODEL}
        used = {
            "input_token_count": tokens - 100,
            "cached_content_token_count": tokens - 1000,
            "output_token_count": 100,
        }
        line = {"uuid": self.stage.new_id(), "sessionId": self.session, "timestamp": self.stage.timestamp}
        return {**line, "type": "system", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": event | used}}
