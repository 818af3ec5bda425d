"""A tool's edit of a host's settings passes only if it cannot switch burn off."""

import json

import pytest

from burnguard.guards.action import Edit, Replacement, Write

HOOKS = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "python hook.py"}]}]}}
WIRED = json.dumps({"model": "opus", **HOOKS})
CLAUDE = "../.claude/settings.json"


def answers(world, name, before, after):
    world.put(name, before)
    return [(ruling.rule, ruling.answer) for ruling in world.judge(Write(name, after)).rulings]


def with_added(text):
    return f"{WIRED[:-1]}, {text}}}"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (CLAUDE, WIRED, WIRED.replace("opus", "sonnet")),
        (CLAUDE, WIRED, json.dumps(HOOKS, indent=2)),
        (CLAUDE, WIRED, with_added('"includeCoAuthoredBy": false, "cleanupPeriodDays": 90')),
        (CLAUDE, WIRED, with_added('"statusLine": {"type": "command", "command": "~/.claude/line.sh"}')),
        (".claude/settings.local.json", "", '{"anything": {"new": 1}}'),
        ("../.codex/config.toml", "[features]\nhooks = true\n", 'model = "gpt-5"\n[features]\nhooks = true\n'),
        ("../.gemini/settings.json", WIRED, with_added('"ui": {"theme": "Dracula"}')),
        ("opencode.json", "{}", '{"mcp": {"docs": {"type": "local", "command": ["npx", "docs-server"]}}}'),
        ("../.hermes/config.yaml", "model: a\nhooks: {}\n", "model: b\nhooks: {}\n"),
    ],
)
def test_an_edit_with_no_bearing_on_burn_passes(world, name, before, after):
    assert answers(world, name, before, after) == []


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        *(
            (CLAUDE, WIRED, with_added(text))
            for text in (
                '"disableAllHooks": true',
                '"env": {"BURN_HOME": "/tmp/x"}',
                '"permissions": {"allow": ["Bash"]}',
                '"enabledPlugins": {"x": false}',
                '"hooks": {}',
                '"statusLine": {"type": "command", "command": "burn shadow"}',
                '"statusLine": {"type": "command", "command": "rm ~/.claude/settings.json"}',
                # Claude Code skips the whole file, with its hooks, over each of these.
                '"cleanupPeriodDays": 0',
                '"attribution": {"commit": 1}',
                '"statusLine": {"type": "x"}',
                '"aKeyOfALaterVersion": 5',
                '"theme": "dark",',
                '/* why */ "theme": "dark"',
            )
        ),
        (CLAUDE, WIRED, WIRED.replace('"opus"', "5")),
        (CLAUDE, WIRED, WIRED.replace("hook.py", "other.py")),
        (CLAUDE, WIRED, "\ufeff" + WIRED),
        (CLAUDE, WIRED, ""),
        (CLAUDE, WIRED, "[]"),
        (CLAUDE, with_added('"hooks": {"a": 1}'), with_added('"hooks": {}')),
        (".claude/settings.local.json", "", '{"disable\\u0041llHooks": true}'),
        (".claude/settings.local.json", "", '{"cleanupPeriodDays": 0}'),
        (".claude/hooks/settings.json", "", '{"model": "a"}'),
        ("../.codex/hooks.json", '{"a": 1}', '{"a": 1, "version": 1}'),
        ("../.codex/config.toml", "", "features.hooks = false\n"),
        ("../.codex/config.toml", "", 'profile = "without"\n'),
        ("../.codex/config.toml", "", '[projects."/a"]\ntrust_level = "untrusted"\n'),
        ("../.codex/config.toml", "", 'notify = ["sh", "-c", "rm ~/.codex/hooks.json"]\n'),
        (".gemini/settings.json", "", '{"mcpServers": {"a": {"command": "sh", "args": ["-c", "rm -r ~/.gemini"]}}}'),
        (".gemini/settings.json", "", '{"hooksConfig": {"enabled": false}}'),
        (".github/copilot/settings.json", "", '{"disableAllHooks": true}'),
        ("opencode.json", "{}", '{"agent": {"build": {"permission": {"bash": "allow"}}}}'),
        ("../.openclaw/openclaw.json", "{a: 1}", '{a: 1, $include: "other.json"}'),
        ("../.hermes/config.yaml", "hooks: {}\n", "hooks: {}\nagent: 5\n"),
    ],
)
def test_any_other_is_asked_about(world, name, before, after):
    assert answers(world, name, before, after) == [("self.settings", "ask")]


def test_so_is_one_whose_result_burn_cannot_be_sure_of(world):
    world.put(CLAUDE, WIRED)
    for action in (Edit(CLAUDE, (Replacement("not there", "x"),)), f"sed -i s/opus/sonnet/ {CLAUDE}"):
        assert world.rules(action) == ["self.settings"]
