"""Cline CLI's payloads and transcripts."""

import json
from typing import Any

from burnguard.hosts.cline.sessions import root_transcript
from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage
from burnguard.store.home import write_atomic


class Client(DoorClient):
    SEES = ("spawns", "depth", "usage", "repeats")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self.transcript = stage.folder / root_transcript(f".cline/data/sessions/{self.session}")
        self.responses: list[dict[str, Any]] = []
        self._save()

    def begin(self) -> DoorAnswer:
        return self.answer(self.hook("agent_start"))

    def work(self, command: str = "") -> DoorAnswer:
        id = self.stage.new_id("call_")
        call = {"id": id, "name": "run_commands", "input": {"commands": [command or f"echo {id}"]}}
        if not (refused := self.hook("tool_call", tool_call=call)):
            self.hook("tool_result", tool_result={**call, "output": [{"result": "done", "success": True}]})
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        call = {"id": self.stage.new_id("call_"), "name": "spawn_agent", "input": {"task": "Do the task"}}
        child = self.stage.new_id("agent_")
        if not (refused := self.hook("tool_call", parent, tool_call=call)):
            self.hook("agent_start", child)
        return self.answer(refused, child)

    def finish(self, child: str) -> None:
        self.hook("agent_end", child)

    def call(self, tokens: int) -> DoorAnswer:
        if not (answer := self.work()).refused:
            used = {"inputTokens": tokens - 100, "cacheReadTokens": tokens - 1000, "outputTokens": 100}
            message = {"id": self.stage.new_id("msg_"), "role": "assistant", "ts": self.stage.now}
            self.responses.append({**message, "modelInfo": {"id": MODEL}, "metrics": used})
            self._save()
        return answer

    def hook(self, event: str, agent: str = "", /, **fields: Any) -> bool:
        common = {"sessionContext": {"rootSessionId": self.session}, "workspaceRoots": [str(self.stage.folder)]}
        caller = {"agent_id": agent or "root", "parent_agent_id": "root" if agent else None}
        reply = self.send("cline", event, {"hookName": event, **common, **caller, **fields})
        self.show(reply.get("errorMessage") or reply.get("context", ""))
        return reply.get("cancel") is True

    def _save(self) -> None:
        write_atomic(self.transcript, json.dumps({"version": 1, "messages": self.responses}).encode())
