"""What burn's plugin relays from OpenCode."""

from typing import Any

from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage


class Client(DoorClient):
    HOST = "opencode"
    SEES = ("spawns", "depth", "usage", "repeats", "compactions", "sessions")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self._lineages = {"": [{"id": self.session}]}

    def begin(self) -> DoorAnswer:
        self.hook("session.created")
        self.hook("chat.message", id=self.stage.new_id("msg_"), output={"parts": [{"type": "text", "text": "Go"}]})
        return self.answer(self.hook("chat.params"))

    def work(self, command: str = "", result: str = "done") -> DoorAnswer:
        call = {"tool": "bash", "callID": self.stage.new_id("call_")}
        args = {"command": command or f"echo {call['callID']}"}
        if not (refused := self.hook("tool.execute.before", input=call, output={"args": args})):
            self.hook("tool.execute.after", input={**call, "args": args}, output={"output": result})
        return self.answer(refused)

    def spawn(self, parent: str = "") -> DoorAnswer:
        call, child = {"tool": "task", "callID": self.stage.new_id("call_")}, self.stage.new_id("ses_")
        if self.hook("tool.execute.before", parent, input=call, output={"args": {"prompt": "Do the task"}}):
            return self.answer(True)
        self._lineages[child] = [{"id": child}, *self._lineages[parent]]
        self.hook("session.created", child)
        return self.answer(False, child)

    def finish(self, child: str) -> None:
        if child:
            self.hook("session.idle", child)

    def call(self, tokens: int) -> DoorAnswer:
        if not (refused := self.hook("chat.params")):
            used = {"input": 900, "output": 90, "reasoning": 10, "cache": {"read": tokens - 1000, "write": 0}}
            info = {"id": self.stage.new_id("msg_"), "modelID": MODEL, "time": {"created": self.stage.now}}
            self.hook("message.updated", info={**info, "role": "assistant", "tokens": used})
        return self.answer(refused)

    def compact(self) -> None:
        self.hook("session.compacted", id=self.stage.new_id("evt_"))

    def hook(self, event: str, agent: str = "", /, **fields: Any) -> bool:
        """Whether the plugin would throw."""
        common = {"hook_event_name": event, "cwd": str(self.stage.folder), "lineage": self._lineages[agent]}
        reply = self.send(self.HOST, event, common | fields)
        self.show(reply.get("person", ""))
        return reply.get("refuse") is True
