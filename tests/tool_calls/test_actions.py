"""A guard that fires on one host fires on each, under that host's own names for its tools."""

import json
from pathlib import Path

import pytest

from burnguard.hook.handler import handle
from tests.helpers import box_env, write_policy
from tests.hooking import payload, refused

# The tool, its names for the folder and the glob, and what makes it show lines.
SEARCHES = {
    "claude": ("Grep", "path", "glob", {"output_mode": "content"}),
    "cursor": ("Grep", "path", "glob", {}),
    "gemini": ("grep_search", "dir_path", "include_pattern", {}),
    "opencode": ("grep", "path", "include", {}),
    "copilot": ("grep", "paths", "glob", {"output_mode": "content"}),
    "hermes": ("search_files", "path", "file_glob", {}),
    "openclaw": ("grep", "path", "glob", {}),
}


@pytest.fixture(autouse=True)
def project():
    (project := Path.home() / "project").joinpath(".git").mkdir(parents=True)
    for name in ("ruff.toml", ".env", "a.py"):
        (project / name).write_text("a = 1\n")


def is_refused(host, name, given):
    cwd = str(Path.home() / "project")
    call = json.loads(payload(host, "PreToolUse", cwd=cwd, tool_name=name, tool_input=given))
    if host == "hermes":
        call["hook_event_name"] = "pre_tool_call"
    elif host == "openclaw":
        event = {"toolName": name, "params": given}
        call = {"hook_event_name": "before_tool_call", "session": {"id": "s", "workspace": cwd}, "event": event}
    reply = handle(host, json.dumps(call).encode(), box_env(), cwd)
    assert b"could not" not in reply.stdout + reply.stderr
    return refused(reply.stdout)


@pytest.mark.parametrize("host", SEARCHES)
@pytest.mark.parametrize(
    ("folder", "glob", "expected"),
    [
        (None, ".env*", True),
        (".", "**/.env", True),
        ("src", "*.{py,pem}", True),
        (None, "*.py,.env", True),
        ("~/.ssh", None, True),
        (".env", None, True),
        (None, "*.{py,md}", False),
        (None, "!.env", False),
        (None, ".env.example", False),
        (None, "**/*", False),
        (None, None, False),
    ],
)
def test_a_search_that_shows_lines(host, folder, glob, expected):
    name, *keys, shows = SEARCHES[host]
    given = {key: value for key, value in zip(keys, (folder, glob), strict=True) if value}
    assert is_refused(host, name, {"pattern": "KEY", **shows, **given}) == expected


@pytest.mark.parametrize(
    ("host", "name", "given"),
    [
        ("claude", "Grep", {"glob": ".env"}),
        ("cursor", "Grep", {"glob": ".env", "output_mode": "count"}),
        ("gemini", "grep_search", {"include_pattern": ".env", "names_only": True}),
        ("copilot", "rg", {"glob": ".env"}),
        ("hermes", "search_files", {"file_glob": ".env", "output_mode": "files_only"}),
        ("hermes", "search_files", {"path": "~/.ssh", "target": "files"}),
    ],
)
def test_a_search_for_names_shows_no_secret(host, name, given):
    assert not is_refused(host, name, {"pattern": "KEY", **given})


@pytest.mark.parametrize(
    ("host", "name", "key", "more"),
    [
        ("copilot", "write_bash", "input", {}),
        ("hermes", "process", "data", {"action": "submit"}),
        ("openclaw", "process", "data", {"action": "write"}),
        ("openclaw", "process", "text", {"action": "paste"}),
        ("openclaw", "process", "literal", {"action": "send-keys"}),
        ("openclaw", "terminal", "data", {"action": "input"}),
    ],
)
@pytest.mark.parametrize(
    ("text", "expected"),
    [("git push --force\n", True), ("ls\rcat .env\r", True), ("y\n", False), ("print('it)", False), ("", False)],
)
def test_text_typed_into_a_running_shell(host, name, key, more, text, expected):
    assert is_refused(host, name, {key: text, **more}) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*** Update File: ruff.toml\n-a = 1\n+a = 2", True),
        ("***Begin Patch\n***Delete  File:ruff.toml\n***End Patch", True),
        ("*** Begin Patch\n*** Move File: ruff.toml -> old.toml\n*** End Patch", True),
        ("*** Move File: a.py -> .claude/settings.json", True),
        ("*** Add File: ~/.burn/notes\n+x", True),
        ("*** Move File: a.py -> b.py\n*** Update File: b.py\n-a = 1\n+a = 2", False),
    ],
)
def test_hermess_looser_patches(text, expected, home):
    text = text.replace("~/.burn", f"~/{home.relative_to(Path.home())}")
    assert is_refused("hermes", "patch", {"mode": "patch", "patch": text}) == expected


@pytest.mark.parametrize(
    ("host", "name", "given"),
    [
        ("gemini", "read_many_files", {"include": ["{a.py,.env}"]}),
        ("openclaw", "write", {"path": "@ruff.toml", "content": ""}),
    ],
)
def test_a_hosts_own_way_to_spell_a_path(host, name, given):
    assert is_refused(host, name, given)


@pytest.mark.parametrize(
    ("host", "spelling"),
    [
        *((host, "mcp__{}__{}") for host in ("claude", "codex", "hermes")),
        *(("gemini", "mcp_{}_{}"), ("opencode", "{}_{}"), ("copilot", "{}-{}"), ("openclaw", "{}__{}")),
    ],
)
def test_a_rule_on_an_mcp_tool(host, spelling, home):
    write_policy(home, guards={"actions": [{"action": "mcp", "server": "db", "tool": "drop", "decision": "deny"}]})
    assert [is_refused(host, spelling.format("db", tool), {}) for tool in ("drop", "list")] == [True, False]
