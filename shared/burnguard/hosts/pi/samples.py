"""What burn's extension relays of Pi's events, and Pi's transcripts."""

from typing import Any

from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage


class Client(DoorClient):
    SEES = ("usage", "repeats", "compactions", "sessions")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self.transcript = stage.folder / f".pi/agent/sessions/--project--/0_{self.session}.jsonl"
        header = {"type": "session", "version": 3, "id": self.session, "cwd": str(stage.folder)}
        stage.append(self.transcript, {**header, "timestamp": stage.timestamp})

    def begin(self) -> DoorAnswer:
        self.hook("session_start", reason="startup")
        return self.answer(self.hook("input", text="Go", source="interactive"))

    def work(self, command: str = "") -> DoorAnswer:
        id = self.stage.new_id("call_")
        call = {"toolName": "bash", "input": {"command": command or f"echo {id}"}, "toolCallId": id}
        if not (refused := self.hook("tool_call", **call)):
            self.hook("tool_result", **call, content=[{"type": "text", "text": "done"}])
        return self.answer(refused)

    def call(self, tokens: int) -> DoorAnswer:
        if not (refused := self.hook("context")):
            usage = {"input": 900, "cacheRead": tokens - 1000, "output": 100}
            entry = {"type": "message", "id": self.stage.new_id(), "timestamp": self.stage.timestamp}
            self.stage.append(
                self.transcript, {**entry, "message": {"role": "assistant", "model": MODEL, "usage": usage}}
            )
        return self.answer(refused)

    def compact(self) -> None:
        self.hook("session_compact", reason="threshold")

    def hook(self, event: str, /, **fields: Any) -> bool:
        common = {"session": self.session, "transcript": str(self.transcript), "cwd": str(self.stage.folder)}
        reply = self.send("pi", event, {"hook_event_name": event, **common, **fields})
        self.show(reply.get("person", ""))
        return reply.get("refuse") is True
