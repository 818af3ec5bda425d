"""Cursor's payloads, as its documentation has them. Its usage comes after a turn, too late to stop one."""

from typing import Any

from burnguard.setup.conformance.stage import DoorAnswer, DoorClient


class Client(DoorClient):
    SEES = ("spawns", "depth", "repeats", "compactions", "sessions")
    ONLY_WARNS = ("repeat",)

    def begin(self) -> DoorAnswer:
        self._hook("sessionStart", composer_mode="agent")
        return self.answer(self._hook("beforeSubmitPrompt", prompt="Go", generation_id=self.stage.new_id()))

    def work(self, command: str = "") -> DoorAnswer:
        id = self.stage.new_id("tool_")
        call = {"tool_name": "Shell", "tool_input": {"command": command or f"echo {id}"}, "tool_use_id": id}
        if not (refused := self._hook("preToolUse", **call)):
            self._hook("postToolUse", **call, tool_output='{"stdout": "done"}')
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        id, child = self.stage.new_id("tool_"), self.stage.new_id()
        call = {"tool_name": "Task", "tool_input": {"prompt": "Do the task"}, "tool_use_id": id}
        links = {"subagent_id": child, "parent_conversation_id": parent or self.session, "tool_call_id": id}
        # Two entries match a Task, and the second gate follows them.
        refused = self._hook("preToolUse", parent, **call) | self._hook("preToolUse", parent, "preToolUse", **call)
        return self.answer(refused or self._hook("subagentStart", parent, **links), child)

    def compact(self) -> None:
        self._hook("preCompact", trigger="auto")

    def _hook(self, event: str, agent: str = "", /, *args: str, **fields: Any) -> bool:
        common = {"conversation_id": agent or self.session, "hook_event_name": event, "cursor_version": "2.0"}
        reply = self.send("cursor", event, {**common, "workspace_roots": [str(self.stage.folder)], **fields}, *args)
        self.show(reply.get("user_message") or reply.get("additional_context", ""))  # A start can tell only the agent.
        return reply.get("permission") == "deny" or reply.get("continue") is False
