"""Windsurf's payloads, as its documentation has them. It answers by exit code."""

import json

from burnguard.setup.conformance.stage import DoorAnswer, DoorClient


class Client(DoorClient):
    SEES = ("repeats", "sessions")
    ONLY_WARNS = ("repeat",)

    def begin(self) -> DoorAnswer:
        return self._hook("pre_user_prompt", user_prompt="Go")

    def work(self, command: str = "") -> DoorAnswer:
        command = command or f"echo {self.stage.new_id('step')}"
        return self._hook("pre_run_command", command_line=command, cwd=str(self.stage.folder))

    def _hook(self, event: str, **info: str) -> DoorAnswer:
        payload = {"agent_action_name": event, "trajectory_id": self.session, "tool_info": info}
        reply = self.stage.deliver("windsurf", event, json.dumps(payload).encode(), ())
        if reply.code not in (0, 2):
            raise ValueError(f"exit code {reply.code}: {reply.stderr.decode(errors='replace').strip()[-200:]}")
        self.show(b"\n".join(filter(None, (reply.stderr, reply.stdout))).decode(errors="replace"))
        return self.answer(reply.code == 2)
