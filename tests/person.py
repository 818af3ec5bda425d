"""An agent at work in a real repository, seen through Claude Code's hook, and the person who answers burn."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from burnguard.commands import audit, blocks, check, holds, policy, resume, status, stop
from burnguard.errors import BurnError
from burnguard.reports.replay import replay
from tests.helpers import box_env, logged_errors
from tests.hooking import Hooks, on_screen

_COMMANDS = {
    each.__name__.rpartition(".")[2]: each for each in (audit, blocks, check, holds, policy, resume, status, stop)
}


def type_in(line):
    """Run a `burn` line in this process, and return what it prints. A BurnError is raised."""
    _, name, *args = shlex.split(line)
    done = CliRunner().invoke(_COMMANDS[name].command, args, env={"COLUMNS": "80"})
    if isinstance(done.exception, BurnError):
        raise done.exception
    assert done.exit_code == 0 or (name == "check" and done.exit_code == 1), (done.output, done.exception)
    return done.output


def printed_line(card):
    return re.search(r"run this yourself: (.*)", card)[1]


class Reply(NamedTuple):
    verdict: str  # allow, ask or deny
    person: str

    @property
    def id(self):
        return re.search(r"burn resume (\w+) --", self.person)[1]


class Work:
    def __init__(self, home, files=None, **policy):
        self.hooks, self.home = Hooks("claude", home, **policy), home
        self.hooks.clock.now = time.time_ns() // 10**6  # The person's commands read the real clock.
        self.project, self.session, self.mode = (
            self.repository("app", files or {"README.md": "An app\n"}),
            "first",
            "default",
        )
        os.chdir(self.project)

    def repository(self, name, files):
        top = Path.home().resolve() / name
        for file, text in files.items():
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text(text)
        self.sh("git init -q -b feature && git add . && git commit -qm start", top)
        return top

    def sh(self, command, cwd=None):
        who = {f"GIT_{role}_{key}": "a@example.com" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
        command = command.replace("sed -i ", "sed -i '' ") if sys.platform == "darwin" else command
        subprocess.run(["bash", "-ec", command], cwd=cwd or self.project, env=box_env(**who), check=True)

    def event(self, name, **fields):
        self.hooks.clock.now += 1
        return self.hooks.event(name, **{"session": self.session, "cwd": str(self.project)} | fields)

    def begin(self, session):
        self.session = session
        self.event("SessionStart", source="startup")

    def exit(self):
        self.event("SessionEnd")

    def tool(self, name, **given):
        reply = self.event("PreToolUse", tool_name=name, tool_input=given, permission_mode=self.mode)
        specific = reply.get("hookSpecificOutput", {})
        verdict = specific.get("permissionDecision", "allow")
        return Reply(verdict, on_screen(reply))

    def ask(self, command):
        """Judge a command, which does not run."""
        return self.tool("Bash", command=command)

    def run(self, command, instead=None):
        """Judge a harmless command and, if it passes, run it, or another that leaves the same files."""
        if (reply := self.ask(command)).verdict == "allow":
            self.sh(instead or command)
        return reply

    def write(self, name, content):
        content, path = content if isinstance(content, str) else json.dumps(content, indent=2), self.project / name
        if (reply := self.tool("Write", file_path=str(path), content=content)).verdict == "allow":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
        return reply

    def edit(self, name, old, new):
        path = self.project / name
        text = path.read_text()
        assert old in text
        if (reply := self.tool("Edit", file_path=str(path), old_string=old, new_string=new)).verdict == "allow":
            path.write_text(text.replace(old, new, 1))
        return reply

    def replays(self):
        return replay(self.hooks.gateway.journal).differences == [] and logged_errors(self.home) == []
