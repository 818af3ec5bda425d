from burnguard.setup.conformance.stage import DoorClient


class Client(DoorClient):
    SEES = ("repeats",)
    ONLY_WARNS = ("repeat",)

    def work(self, command=""):
        call = {"task": self.session, "commands": [command or f"echo {self.stage.new_id()}"]}
        reply = self.send("acme2", "BeforeTool", {"hook_event_name": "BeforeTool", **call})
        self.show(reply.get("message", ""))
        return self.answer(reply.get("cancel", False))
