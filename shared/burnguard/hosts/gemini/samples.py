"""Gemini CLI's payloads and transcripts. Its sub-agents cannot spawn, and their calls look like the root's."""

from typing import Any

from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage


class Client(DoorClient):
    SEES = ("spawns", "usage", "repeats", "compactions", "sessions")
    ONLY_WARNS = ("repeat",)

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self.transcript = stage.folder / ".gemini/tmp" / self.session / f"chats/session-0-{self.session[:8]}.jsonl"
        stage.append(self.transcript, {"sessionId": self.session, "projectHash": "0", "kind": "main"})

    def begin(self) -> DoorAnswer:
        self.hook("SessionStart", source="startup")
        return self.answer(self.hook("BeforeAgent", prompt="Go"))

    def work(self, command: str = "", result: str = "done") -> DoorAnswer:
        call = {"tool_name": "run_shell_command", "tool_input": {"command": command or f"echo {self.stage.new_id()}"}}
        if not (refused := self.hook("BeforeTool", **call)):
            group = int(self.stage.new_id("0"), 16)
            self.hook("AfterTool", **call, tool_response={"llmContent": f"{result}\nProcess Group PGID: {group}"})
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        task = {"agent_name": "generalist", "prompt": "Do the task"}
        return self.answer(self.hook("BeforeTool", tool_name="invoke_agent", tool_input=task))

    def call(self, tokens: int) -> DoorAnswer:
        self.hook("PreCompress", trigger="auto")
        if not (refused := self.hook("BeforeModel", llm_request={"model": MODEL, "messages": []})):
            used = {"promptTokenCount": tokens - 100, "cachedContentTokenCount": tokens - 1000}
            for candidate, output in (({}, 1), ({"finishReason": "STOP"}, 100)):
                chunk = {"candidates": [candidate], "usageMetadata": {**used, "candidatesTokenCount": output}}
                self.hook("AfterModel", llm_request={"model": MODEL}, llm_response=chunk)
            self.stage.append(self.transcript, self.response(tokens))
        return self.answer(refused)

    def compact(self) -> None:
        self.stage.append(self.transcript, self._message("user", content=[{"text": "<state_snapshot>"}]))
        self.stage.append(self.transcript, self.response(2000))

    def response(self, tokens: int) -> dict[str, Any]:
        used = {"input": tokens - 100, "cached": tokens - 1000, "output": 90, "thoughts": 10, "total": tokens}
        return self._message("gemini", content="", tokens=used, model=MODEL)

    def hook(self, event: str, /, **fields: Any) -> bool:
        """Whether the host would take the reply as a refusal."""
        common = {"session_id": self.session, "transcript_path": str(self.transcript), "cwd": str(self.stage.folder)}
        reply = self.send("gemini", event, {**common, "hook_event_name": event, **fields})
        self.show(reply.get("stopReason", ""))
        self.show(reply.get("systemMessage") or reply.get("reason", ""))
        return reply.get("decision") == "deny"

    def _message(self, kind: str, **fields: Any) -> dict[str, Any]:
        return {"id": self.stage.new_id(), "timestamp": self.stage.timestamp, "type": kind, **fields}
