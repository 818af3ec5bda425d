"""Copilot CLI's payloads and event log."""

from typing import Any

from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage


class Client(DoorClient):
    SEES = ("spawns", "depth", "usage", "repeats", "compactions", "sessions")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self.transcript = stage.folder / ".copilot/session-state" / self.session / "events.jsonl"
        self._parents: dict[str, str] = {}

    def begin(self) -> DoorAnswer:
        self._log("session.start", sessionId=self.session)
        self.hook("sessionStart", source="new")
        return self.answer(self.hook("userPromptSubmitted", prompt="Go"))

    def work(self, command: str = "", result: str = "done") -> DoorAnswer:
        shell = self.stage.new_id("0")
        call = {"toolName": "bash", "toolArgs": {"command": command or f"echo {shell}"}}
        if not (refused := self.hook("preToolUse", **call)):
            text = f"{result}\n<shellId: {shell} completed with exit code 0>"
            self.hook("postToolUse", **call, toolResult={"resultType": "success", "textResultForLlm": text})
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        if self.hook("preToolUse", parent, toolName="task", toolArgs={"prompt": "Do the task"}):
            return self.answer(True)
        child = self.stage.new_id()
        self._parents[child] = parent or self.session
        named = self.stage.new_id() if parent else self.session
        self.hook("subagentStart", child, sessionId=named, transcriptPath=str(self.transcript))
        return self.answer(False, child)

    def finish(self, child: str) -> None:
        if child:
            self.hook("subagentStop", child, transcriptPath=str(self.transcript))

    def call(self, tokens: int) -> DoorAnswer:
        if not (answer := self.work()).refused:
            used = {"inputTokens": tokens - 100, "cacheReadTokens": tokens - 1000, "outputTokens": 100}
            self._log("session.usage_record", usage={"model": MODEL, **used})
        return answer

    def compact(self) -> None:
        self.hook("preCompact", trigger="auto")

    def hook(self, event: str, agent: str = "", /, **fields: Any) -> bool:
        """Whether the host would take the reply as a refusal."""
        common = {"sessionId": agent or self.session, "timestamp": self.stage.now, "cwd": str(self.stage.folder)}
        caller = {"agentId": agent, "parentAgentId": self._parents[agent]} if agent else {}
        reply = self.send("copilot", event, {**common, **caller, **fields}, event)
        self.show(reply.get("responseContent", ""))
        self.show(reply.get("message", ""))
        return reply.get("permissionDecision") == "deny" or reply.get("handled") is True

    def _log(self, kind: str, **data: Any) -> None:
        line = {"type": kind, "data": data, "id": self.stage.new_id(), "timestamp": self.stage.timestamp}
        self.stage.append(self.transcript, line)
