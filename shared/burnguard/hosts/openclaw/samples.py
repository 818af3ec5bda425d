"""What burn's plugin relays of OpenClaw's events."""

from typing import Any

from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient


class Client(DoorClient):
    SEES = ("spawns", "depth", "usage", "repeats", "compactions", "sessions")

    def begin(self) -> DoorAnswer:
        self._hook("session_start")
        return self.answer(self._hook("before_agent_run"))

    def work(self, command: str = "") -> DoorAnswer:
        id = self.stage.new_id("call_")
        call = {"toolName": "exec", "params": {"command": command or f"echo {id}"}, "toolCallId": id}
        if not (refused := self._hook("before_tool_call", **call)):
            self._hook("after_tool_call", **call, result={"content": [{"type": "text", "text": "done"}]})
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        call = {"toolName": "sessions_spawn", "params": {"task": "Do it"}, "toolCallId": self.stage.new_id("call_")}
        child = f"agent:main:subagent:{self.stage.new_id()}"
        if not (refused := self._hook("before_tool_call", parent, **call)):
            self._hook("subagent_spawned", parent, childSessionKey=child)
        return self.answer(refused, child)

    def finish(self, child: str) -> None:
        self._hook("subagent_ended", targetSessionKey=child)

    def call(self, tokens: int) -> DoorAnswer:
        if not (answer := self.work()).refused:
            usage = {"input": 900, "cacheRead": tokens - 1000, "output": 100}
            self._hook("before_message_write", model=MODEL, usage=usage)
        return answer

    def compact(self) -> None:
        self._hook("after_compaction")

    def _hook(self, name: str, agent: str = "", /, **event: Any) -> bool:
        session = {"key": agent or "agent:main:main", "id": self.session, "workspace": str(self.stage.folder)}
        payload = {"hook_event_name": name, "session": session, "event": event, "trigger": "user"}
        reply = self.send("openclaw", name, payload)
        self.show(reply.get("person", ""))
        return reply.get("refuse") is True
