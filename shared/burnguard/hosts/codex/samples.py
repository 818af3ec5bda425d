"""Codex's payloads and rollouts."""

from pathlib import Path
from typing import Any

from burnguard.hosts._shared.common_samples import CommonClient
from burnguard.setup.conformance.stage import MODEL, DoorAnswer, Stage


class Client(CommonClient):
    HOST = "codex"
    SEES = (*CommonClient.SEES, "plan")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self._started = stage.timestamp

    def begin(self) -> DoorAnswer:
        self._open("", source="exec")
        return super().begin()

    def report_plan(self, percent: int) -> None:
        limits = {"limit_id": "codex", "primary": {"used_percent": percent, "window_minutes": 300}}
        self.stage.append(self.transcript(), self._line("event_msg", type="token_count", info=None, rate_limits=limits))

    def transcript(self, agent: str = "") -> Path:
        day, time = self._started[:10].replace("-", "/"), self._started[:19].replace(":", "-")
        return self.stage.folder / ".codex/sessions" / day / f"rollout-{time}-{agent or self.session}.jsonl"

    def spawn_tool(self) -> dict[str, Any]:
        task = {"task_name": self.stage.new_id("task"), "message": "Do the task", "fork_turns": "none"}
        return {"tool_name": "collaborationspawn_agent", "tool_input": task}

    def start_child(self, parent: str, call: str) -> str:
        child, above = self.stage.new_id(), parent or self.session
        self.depths[child] = self.depths[parent] + 1
        source = {"subagent": {"thread_spawn": {"parent_thread_id": above, "depth": self.depths[child]}}}
        self._open(child, parent_thread_id=above, source=source)
        self.hook("SubagentStart", child)
        return child

    def response(self, tokens: int) -> dict[str, Any]:
        usage = {"input_tokens": tokens - 100, "cached_input_tokens": tokens - 1000, "output_tokens": 100}
        ids = {"thread_id": self.session, "session_id": self.session, "response_id": self.stage.new_id("resp_")}
        return self._line("token_usage_record", **ids, model=MODEL, usage=usage)

    def _open(self, agent: str, **meta: Any) -> None:
        ids = {"session_id": self.session, "id": agent or self.session, "timestamp": self.stage.timestamp}
        self.stage.append(self.transcript(agent), self._line("session_meta", **ids, **meta))

    def _line(self, kind: str, /, **payload: Any) -> dict[str, Any]:
        return {"timestamp": self.stage.timestamp, "type": kind, "payload": payload}
