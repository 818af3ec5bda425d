"""A real repository in the test's scratch home, with an agent that asks Claude Code's hook and then runs the command.

Every command here runs for real, so it must touch nothing outside that home.
"""

import json
import os
import re
import stat
import subprocess
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from click.testing import CliRunner

from burnguard.commands import undo
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.hook.handler import handle
from burnguard.tool_calls import prompt_save
from burnguard.undo.store import Store
from tests import hooking
from tests.helpers import Clock, box_env, logged_errors

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[protocol]\nallow = always\n"
COMMITTED = {
    ".gitignore": ".env\nnode_modules/\ndist/\nbuild/\n*.log\n*.pyc\ndata/\n",
    ".env.example": "KEY=\n",
    "README.md": "# App\n",
    "package.json": '{"name": "app"}\n',
    "tsconfig.json": "{}\n",
    "src/app.ts": "export const app = 1;\n",
    "src/util.ts": "export const util = 1;\n",
    "docs/guide.md": "# Guide\n",
    "tests/app.test.ts": "test();\n",
}
UNCOMMITTED = {
    "src/app.ts": "export const app = 2; // an afternoon of work\r\n",
    "docs/draft.md": "# The only copy of the draft\n",
    ".env": "KEY=a-very-private-value\n",
}
BUILT = {"node_modules/dep/index.js": "dep\n", "dist/app.js": "built\n", "build/app.js": "built\n"}


class Reply(NamedTuple):
    verdict: str  # "allow", "ask" or "deny"
    said: str  # To the person.

    @property
    def id(self):
        return re.search(r"burn undo ([0-9a-f]{8})", self.said)[1]


SILENCE = Reply("allow", "")


class Ran(NamedTuple):
    code: int
    output: str


class Scene:
    def __init__(self, name="project", *, fill=True):
        self.home, self.state = Path(os.environ["HOME"]).resolve(), Path(os.environ["BURN_HOME"])
        self.top = self.cwd = self.home / name
        self.clock = Clock()
        self.gateway, self.env = Gateway(self.state, self.clock), {}
        (self.home / ".gitconfig").write_text(GIT_CONFIG + "[gc]\nauto = 0\n[maintenance]\nauto = false\n")
        self.top.mkdir(parents=True, exist_ok=True)
        if fill:
            self.put_all(COMMITTED)
            self.sh("git init -q --template= && git add -A && git commit -qm start")
            self.sh("git branch -M main && git checkout -qb feature/search")
            self.put_all(UNCOMMITTED | BUILT)

    def put(self, name, content="work\n", mode=None):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode is not None:
            path.chmod(mode)
        return path

    def put_all(self, files):
        for name, content in files.items():
            self.put(name, content)

    def text(self, name):
        return (self.cwd / name).read_bytes().decode()

    def sh(self, command, *, check=True):
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.cwd,
            env=box_env(GIT_EDITOR="true", GIT_CONFIG_NOSYSTEM="1"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
        assert not (check and done.returncode), (command, done.stderr)
        return os.fsdecode(done.stdout).strip()

    def hook(self, tool, given, *, can_ask=True, session="s"):
        fields = {"tool_name": tool, "tool_input": given, "permission_mode": "default" if can_ask else "dontAsk"}
        payload = hooking.payload("claude", "PreToolUse", session, cwd=str(self.cwd), **fields)
        self.clock.wait(5)
        done = handle("claude", payload, box_env(**self.env), str(self.cwd), gateway=self.gateway)
        assert logged_errors(self.state) == []
        reply = json.loads(done.stdout or "{}")
        specific = reply.get("hookSpecificOutput", {})
        verdict = specific.get("permissionDecision", "allow")
        return Reply(verdict, hooking.on_screen(reply))

    def ask(self, command, **options):
        """What the hook says of a command, which is not run."""
        return self.hook("Bash", {"command": command}, **options)

    def run(self, command, *, approved=False, **options):
        """With `approved`, burn must ask, and the person says yes."""
        reply = self.ask(command, **options)
        assert reply.verdict == "ask" or not approved
        if reply.verdict == "allow" or approved:
            self.sh(command, check=False)
        return reply

    def write(self, name, content, **options):
        reply = self.hook("Write", {"file_path": str(self.cwd / name), "content": content}, **options)
        if reply.verdict == "allow":
            self.put(name, content)
        return reply

    def prompt(self):
        self.clock.wait(5)
        prompt_save.save_now(self.gateway, "s", "claude", [str(self.cwd)], box_env())

    def undo(self, *args, answer=None, check=True):
        """`burn undo` in this process. With no `answer`, it has `--yes`."""
        args = [*map(str, args), *["--yes"] * (answer is None)]
        with chdir(self.cwd), patch.object(undo, "Gateway", lambda: self.gateway):
            done = CliRunner().invoke(undo.command, args, input=answer)
        if isinstance(done.exception, BurnError):
            ran = Ran(1, f"{done.output}burn: {done.exception}")
        elif done.exception and not isinstance(done.exception, SystemExit):
            raise done.exception
        else:
            ran = Ran(done.exit_code, done.output)
        assert not (check and ran.code), ran.output
        return ran

    def saves(self):
        return json.loads(self.undo("--list", "--json").output)["saves"]

    @property
    def store(self):
        return Store(str(self.top / ".git"), self.state)

    def files(self, folder=None):
        return snapshot(folder or self.cwd)


def snapshot(folder, skipped=(".git", "node_modules", "dist", "build")):
    """The bytes and mode of each file, and the target of each link."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in skipped]
        for path in (Path(parent, name) for name in (*folders, *names) if name not in skipped):
            mode = path.lstat().st_mode
            if not stat.S_ISDIR(mode):
                found[str(path.relative_to(folder))] = (
                    mode,
                    os.readlink(path) if path.is_symlink() else path.read_bytes(),
                )
    return found


def not_back(before, after):
    """The files that are not as they were. Undo deletes nothing, so there may be more than before."""
    return sorted(name for name, file in before.items() if after.get(name) != file)
