"""A home with a repository in it, for the guards to judge actions in. Nothing here runs a command."""

import json
import re
from pathlib import Path

from burnguard.guards.action import ActionContext, Shell
from burnguard.guards.judge import judge
from burnguard.policy.parse import parse
from burnguard.store import error_log

PACKAGE = {"name": "app", "version": "1.0.0", "scripts": {"lint": "eslint .", "test": "vitest", "dev": "vite"}}
PYPROJECT = '[project]\nname = "app"\ndependencies = ["click"]\n\n[tool.mypy]\nstrict = true\n'
FILES = """
    .git/HEAD .git/config .git/index .git/refs/heads/main .git/refs/heads/docs .git/hooks/pre-commit .husky/pre-commit
    .env .env.example .eslintrc .eslintrc.json eslint.config.js .prettierrc biome.json tsconfig.json tsconfig.base.json
    package-lock.json pnpm-lock.yaml yarn.lock ruff.toml mypy.ini uv.lock Cargo.toml Cargo.lock go.mod go.sum
    .golangci.yml analysis_options.yaml .swiftlint.yml .pre-commit-config.yaml Dockerfile vite.config.ts tox.ini
    packages/web/biome.json packages/web/tsconfig.json .github/workflows/ci.yml .claude/settings.json README.md
    src/app.ts src/main.py docs/guide.md dist/app.js node_modules/dep/tsconfig.json
    ../.claude/settings.json ../.codex/config.toml ../.ssh/id_ed25519 ../.ssh/config ../.aws/credentials
    ../.burn/secret.key ../Documents/notes.txt
"""


def labelled_commands(files="shell*.txt"):
    """The commands in cases/, by their heading: a verdict and a rule."""
    groups = {}
    for file in sorted(Path(__file__).parent.glob(f"cases/{files}")):
        for section in file.read_text(encoding="utf-8").split("\n## ")[1:]:
            heading, *lines = section.splitlines()
            groups[heading] = [line.replace("⏎", "\n") for line in lines if line]
    return groups


class World:
    def __init__(self, home):
        self.home = Path(home).resolve()
        self.project = self.home / "project"
        self.env = {"HOME": str(self.home), "USER": "user"}
        for name in FILES.split():
            self.put(name, "{}\n" if name.endswith(".json") else "")
        self.put("package.json", json.dumps(PACKAGE, indent=2) + "\n")
        self.put("pyproject.toml", PYPROJECT)

    def put(self, name, text=""):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def judge(self, action, policy=None, *, cwd=None, env=None, may_fail=False, **guards):
        """A failure that the guards contain still fails the test, unless the test has asked for one."""
        if isinstance(action, str):
            action = Shell(re.sub(r"/home/user(?![\w-])", self.home.as_posix(), action))
        place = ActionContext(str(cwd or self.project), str(self.home / ".burn"), self.env | (env or {}))
        judged = judge(action, place, parse(json.dumps({"guards": guards} | (policy or {})).encode(), "policy"))
        assert may_fail or not judged.faults, (action, self.logged_errors())
        return judged

    def logged_errors(self):
        return "".join(path.read_text() for _, path in error_log.entries(self.home / ".burn"))

    def rules(self, action, policy=None, **options):
        return [ruling.rule for ruling in self.judge(action, policy, **options).rulings]
