import os
import time

import pytest

from burnguard.guards import own_files
from burnguard.guards.action import ActionContext, Delete, Edit, Patch, Read, Replacement, Write
from burnguard.guards.workspace import Workspace
from burnguard.tool_calls.actions import of_common_tool
from tests.helpers import wait_until

EVAL = ["source.noDirectEval"]


def patch(*lines):
    return Patch("\n".join(["*** Begin Patch", *lines, "*** End Patch"]))


@pytest.mark.parametrize(
    ("action", "rules"),
    [
        (Read(".env"), ["secrets.read"]),
        (Read("~/.ssh"), ["secrets.read"]),
        (Read("~/.burn/secret.key"), ["self.key"]),
        (Read(".env.example"), []),
        (Read("tsconfig.json"), []),
        (Write("tsconfig.json", "{}"), ["config.protected"]),
        (Write("src/../tsconfig.json"), ["config.protected"]),
        (Write("src/tsconfig.json", "{}"), []),
        (Write("package.json"), ["config.manifest"]),
        (Edit("Cargo.lock"), ["config.protected"]),
        (Delete("biome.json"), ["config.protected"]),
        (Delete(".git"), ["delete.project"]),
        (Delete("dist"), []),
        (Write(".git/hooks/pre-commit", ""), ["git.hook.bypass"]),
        (Write(".husky/pre-push", "npm test"), []),
        (patch("*** Add File: a.txt", "+x", "*** Update File: biome.json", "@@", "-{}", "+[]"), ["config.protected"]),
        (patch("*** Delete File: ruff.toml"), ["config.protected"]),
        (patch("*** Update File: ruff.toml", "*** Move to: old.toml"), ["config.protected"]),
        (patch("*** Update File: README.md", "*** Move to: .claude/settings.local.json"), ["self.settings"]),
        (patch("*** Add File: a.md", "+*** Delete File: ruff.toml"), []),
        (patch("*** Update File: package.json", "@@", '-  "version": "1.0.0",', '+  "version": "2.0.0",'), []),
        (patch("*** Update File: package.json", '-"version": "1.0.0",  ', '+"version": "2.0.0",'), []),
        (patch("*** Update File: pyproject.toml", "@@ [tool.mypy]", "-strict = true"), ["config.manifest"]),
        (patch("*** Update File: pyproject.toml", "@@", "-not there", "+x = 1"), ["config.manifest"]),
        (Write("src/new.js", "eval(x)"), EVAL),
        (patch("*** Add File: src/new.js", "+eval(x)"), EVAL),
        (Edit("src/app.ts", (Replacement("not there", "  eval(x)"),)), EVAL),
        (Edit("src/main.py", (Replacement("not there", "    eval(x)"),)), ["source.pythonForbiddenCalls"]),
        ("cat > src/new.js <<EOF\neval($UNKNOWN)\nEOF", EVAL),
        ("echo 'eval(x)' | tee -a src/app.ts", EVAL),
    ],
)
def test_actions(world, action, rules):
    assert world.rules(action) == rules


def test_only_what_an_edit_introduces_counts(world):
    world.put("src/old.js", "\ufeffeval(a);\r\nconst b = 1;\r\n")
    assert world.rules(Edit("src/old.js", (Replacement("1;\n", "2;\n"),))) == []
    assert world.rules(Edit("src/old.js", (Replacement("1;\n", "eval(c);\n"),))) == EVAL
    assert world.rules(patch("*** Update File: src/old.js", "*** Move to: src/new.js", "-const b = 1;")) == []


@pytest.mark.parametrize(
    ("link", "target", "action", "rule"),
    [
        ("notes", "tsconfig.json", "echo > notes", "config.protected"),
        ("src/ruff.toml", "../README.md", "echo > src/ruff.toml", "config.protected"),
        ("short", "packages/web", Write("short/../../tsconfig.json", ""), "config.protected"),
        ("notes", ".env", Read("notes"), "secrets.read"),
        ("notes", "../.burn/secret.key", "cat notes", "self.key"),
        ("cfg", ".claude", "echo > cfg/settings.json", "self.settings"),
        ("../.cursor", "dotfiles/cursor", "echo > ~/dotfiles/cursor/hooks.json", "self.settings"),
        (".claude/settings.local.json", "../README.md", Write("README.md", ""), "self.settings"),
        ("out", "../Documents", "rm -rf out/", "delete.outside"),
        ("out", "../Documents", "rm -rf out", None),
        ("notes", "tsconfig.json", "rm notes", None),
        ("loop", "loop", "echo > loop/a.js", None),
    ],
)
def test_links(world, link, target, action, rule):
    world.put("../dotfiles/cursor/hooks.json")
    (world.project / link).symlink_to(target)
    assert world.rules(action) == [rule] * bool(rule)


def test_a_link_made_after_a_folder_was_remembered_is_seen(world, monkeypatch):
    monkeypatch.setattr(own_files, "_TICK_SECONDS", 0.02)

    def settled():
        """Only a folder that has not changed for a tick is remembered."""
        return time.time() - (world.project / ".claude").stat().st_ctime > 0.02

    wait_until(settled)
    assert world.rules(Write("README.md", "")) == []
    (world.project / ".claude/settings.local.json").symlink_to("../README.md")
    assert world.rules(Write("README.md", "")) == ["self.settings"]
    wait_until(settled)
    assert world.rules(Write("README.md", "")) == ["self.settings"]


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("CLAUDE_CONFIG_DIR", "settings.json"),
        ("CLAUDE_CONFIG_DIR", "plugins/installed_plugins.json"),
        ("CODEX_HOME", "hooks.json"),
        ("GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("XDG_CONFIG_HOME", "opencode/plugins/burn.js"),
        ("OPENCODE_CONFIG_DIR", "plugins/burn.js"),
        ("COPILOT_HOME", "hooks/burn.json"),
        ("HERMES_HOME", "config.yaml"),
        ("OPENCLAW_STATE_DIR", "openclaw.json"),
    ],
)
def test_settings_that_a_variable_has_moved(world, tmp_path, variable, below):
    env = {variable: str(tmp_path)}
    assert world.rules(Write(f"{tmp_path}/{below}", "")) == []
    assert world.rules(Write(f"{tmp_path}/{below}", ""), env=env) == ["self.settings"]
    assert world.rules(Write(f"{tmp_path}/notes.md", ""), env=env) == []


@pytest.mark.parametrize("path", ["a/b", "a/../b", "a/up/a/.", "a/up/../x/", "gone/../a", "loop/x", "a//b", "dead"])
def test_paths_resolve_as_the_system_resolves_them(world, path):
    for link, target in {"a": "packages/web", "packages/web/up": "../..", "loop": "loop", "dead": "no/where"}.items():
        (world.project / link).symlink_to(target)
    path = f"{world.project}/{path}"
    assert Workspace(ActionContext("/", "")).real(path) == os.path.realpath(path)


@pytest.mark.parametrize(
    ("glob", "mode", "stopped"),
    [(".env*", "content", True), ("**/.env", "content", True), (".env", "count", False), ("**/*", "content", False)],
)
def test_a_search_tool_aimed_at_secrets_by_its_glob(world, glob, mode, stopped):
    actions = of_common_tool("Grep", {"pattern": "KEY", "glob": glob, "output_mode": mode})
    assert any(map(world.rules, actions)) == stopped


def test_cargo_flags_are_lint_settings(world):
    world.put(".cargo/config.toml", "[build]\n")
    assert world.rules("echo 'jobs = 2' >> .cargo/config.toml") == []
    assert world.rules("echo 'rustflags = [\"-Aunused\"]' >> .cargo/config.toml") == ["config.manifest"]


def test_a_pipe_is_never_opened(world):
    os.mkfifo(world.project / "src" / "pipe.js")
    assert world.rules(Edit("src/pipe.js", (Replacement("a", "eval(x)"),))) == EVAL


def test_nothing_is_remembered_between_actions(world):
    assert world.rules("echo > src/biome.json") == []
    world.put("src/biome.json")
    assert world.rules("echo > src/biome.json") == ["config.protected"]


def test_a_home_or_system_folder_is_no_project(world):
    (world.home / ".git").mkdir()
    assert world.rules("rm -rf Documents", cwd=world.home) == ["delete.outside"]
    for folder in ("/etc", "/private/etc", "/Library"):
        assert world.rules("rm -rf nginx", cwd=folder) == ["delete.outside"], folder
    assert world.rules("rm -rf drafts", cwd=world.home / "Documents") == []


def test_changing_ci_is_a_capability(world):
    assert "ci.modify" in world.judge("echo x >> .github/workflows/ci.yml").capabilities
