"""A stand-in for a host whose hooks have the common format. A subclass adds its tool for spawns and its transcripts."""

from pathlib import Path
from typing import Any

from burnguard.setup.conformance.stage import Activity, DoorAnswer, DoorClient, Stage


class CommonClient(DoorClient):
    HOST: str
    SHELL = "Bash"
    SEES: tuple[Activity, ...] = ("spawns", "depth", "usage", "repeats", "compactions", "sessions")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self.depths = {"": 0}

    def begin(self) -> DoorAnswer:
        self.hook("SessionStart", source="startup")
        return self.answer(self.hook("UserPromptSubmit", prompt="Go", prompt_id=self.stage.new_id()))

    def work(self, command: str = "") -> DoorAnswer:
        id = self.stage.new_id("toolu_")
        call = {"tool_name": self.SHELL, "tool_input": {"command": command or f"echo {id}"}, "tool_use_id": id}
        if not (refused := self.hook("PreToolUse", **call)):
            self.hook("PostToolUse", **call, tool_response=self.shell_result())
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        id = self.stage.new_id("toolu_")
        if self.hook("PreToolUse", parent, **self.spawn_tool(), tool_use_id=id):
            return self.answer(True)
        return self.answer(False, self.start_child(parent, id))

    def finish(self, child: str) -> None:
        self.hook("SubagentStop", child)

    def call(self, tokens: int) -> DoorAnswer:
        if not (answer := self.work()).refused:
            self.stage.append(self.transcript(), self.response(tokens))
        return answer

    def compact(self) -> None:
        self.hook("PreCompact", trigger="auto")
        self.hook("SessionStart", source="compact")

    def hook(self, event: str, agent: str = "", /, **fields: Any) -> bool:
        """Whether the host would take the reply as a refusal."""
        common = {"session_id": self.session, "transcript_path": str(self.transcript(agent)), "hook_event_name": event}
        caller = {"agent_id": agent, "agent_type": "general-purpose"} if agent else {}
        place = {"cwd": str(self.stage.folder), "permission_mode": "bypassPermissions"}
        reply = self.send(self.HOST, event, {**common, **caller, **place, **fields})
        self.show(reply.get("systemMessage") or reply.get("reason", ""))
        specific = reply.get("hookSpecificOutput", {})
        self.show(specific.get("permissionDecisionReason", ""))
        denied = specific.get("permissionDecision") == "deny" and specific.get("hookEventName") == event
        return bool(denied or reply.get("decision") == "block")

    def shell_result(self) -> object:
        return {"stdout": "done", "stderr": ""}

    def transcript(self, agent: str = "") -> Path:
        raise NotImplementedError

    def spawn_tool(self) -> dict[str, Any]:
        """The `tool_name` and `tool_input` of a spawn."""
        raise NotImplementedError

    def start_child(self, parent: str, call: str) -> str:
        """Start the sub-agent that this call asked for, and return its id."""
        raise NotImplementedError

    def response(self, tokens: int) -> dict[str, Any]:
        """The transcript's line for a response."""
        raise NotImplementedError
