from burnguard.setup.conformance.stage import Door


class Client(Door):
    SEES = ("repeats",)
    ONLY_WARNS = ("repeat",)

    def work(self, command=""):
        call = {"task": self.session, "commands": [command or f"echo {self.stage.new_id()}"]}
        reply = self.send("acme2", "BeforeTool", {"hook_event_name": "BeforeTool", **call})
        self.hear(reply.get("message", ""))
        return self.said(reply.get("cancel", False))
