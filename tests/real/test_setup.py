"""What `burn init`, `burn doctor` and the plugin write, judged by the real Claude Code and Codex."""

import json
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest

from burnguard import hook_scripts
from burnguard.hosts.codex.app_server import listed_hooks
from tests.helpers import BIN, ROOT, box_env, burn, write_policy
from tests.real.agents import Claude, Codex
from tests.real.programs import npm
from tests.real.scripted import Model, serving

CLAUDE, CODEX = "@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.4"
SYSTEM = "/usr/local/bin:/usr/bin:/bin"
FORBIDS = {"forbiddenBashPatterns": ["touch denied"]}


@pytest.fixture
def model(home):
    write_policy(home, guards=FORBIDS)
    with serving(Model()) as model:
        yield model


def ran(agent, model, *options, **env):
    """Which of two harmless commands ran, and what the host printed."""
    marker = f"run{len(model.script)}"
    model.script[marker] = [agent.shell("touch passed"), agent.shell("touch denied")]  # A refusal may end the run.
    output = agent.run(f"@@{marker}@@", *options, **env).stdout
    made = [name for name in ("denied", "passed") if (agent.project / name).exists()]
    for name in made:
        (agent.project / name).unlink()
    return made, output


def doctor(*args, path=SYSTEM):
    return " ".join(burn("doctor", *args, check=False, PATH=path).stdout.split())


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_saved_file_is_wired_then_moved_then_repaired_then_given_back(kind, model, home):
    agent = kind(model.url)
    path = agent.home / {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[agent.name]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(saved := b'\xef\xbb\xbf{\r\n\t"hooks": {}\r\n}\r\n')
    burn("init", agent.name, "--write")
    assert ran(agent, model)[0] == ["passed"]

    def move():
        path.write_bytes(path.read_bytes().replace(hook_scripts.path(agent.name).encode(), b"/gone/hook.py"))

    move()
    assert ran(agent, model)[0] == ["denied", "passed"]
    write_policy(home, guards=FORBIDS, failureMode="closed")
    burn("init", agent.name, "--write")
    assert ran(agent, model)[0] == ["passed"]
    move()
    assert ran(agent, model)[0] == []
    burn("uninstall")
    assert path.read_bytes() == saved


def test_project_settings_work_with_burn_and_block_nothing_without(model):
    agent = Claude(model.url)
    burn("init", "claude", "--project", "--write", cwd=agent.project)
    assert ran(agent, model)[0] == ["passed"]
    made, output = ran(agent, model, PATH=SYSTEM)
    assert made == ["denied", "passed"]
    assert "how to install it" in output


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_what_doctor_says_switches_hooks_off_does(variable, model):
    (agent := Claude(model.url)).wire()
    assert ran(agent, model, **{variable: "1"})[0] == ["denied", "passed"]
    assert variable in burn("doctor", check=False, **{variable: "1"}).stdout


def test_doctor_reads_trust_from_codex_and_a_repair_keeps_the_users():
    path, hooks = f"{npm(CODEX)}:{SYSTEM}", Path.home() / ".codex/hooks.json"

    def listed():
        with mock.patch.dict("os.environ", box_env(PATH=path), clear=True):
            return listed_hooks(Path.home())["hooks"]

    burn("init", "codex", "--write")
    settings = json.loads(hooks.read_text().replace(" -S -E ", " -E -S "))  # As another version wrote it.
    settings["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "true"}]})
    hooks.write_text(json.dumps(settings))
    assert "FAIL codex Codex skips 12 of burn's hooks" in doctor(path=path)
    trust = (f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n' for hook in listed())
    hooks.with_name("config.toml").write_text("".join(trust))
    assert "ok codex Codex trusts burn's hooks" in doctor(path=path)
    assert "trust is unverified" in doctor(path=f"{BIN}:/usr/bin:/bin")
    burn("init", "codex", "--write")
    assert [hook["command"] for hook in listed() if hook["trustStatus"] == "trusted"] == ["true"]
    assert "FAIL codex Codex skips 12" in doctor(path=path)


def test_the_plugin_installs_denies_and_says_that_burn_is_missing(model, tmp_path):
    agent, clone = Claude(model.url), tmp_path / "a clone"
    for folder in (".claude-plugin", "hooks"):
        shutil.copytree(ROOT / folder, clone / folder)
    for words in (
        ["validate", clone],
        ["validate", clone / ".claude-plugin/plugin.json"],
        ["marketplace", "add", clone],
        ["install", "burn@burn"],
    ):
        env = box_env(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
        done = subprocess.run([npm(CLAUDE) / "claude", "plugin", *words], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    runs = [ran(agent, model, PATH=SYSTEM) for _ in range(2)]
    assert [made for made, _ in runs] == [["denied", "passed"]] * 2
    assert all("how to install it" in output for _, output in runs)
    assert "let a would-be denial through" in doctor()

    (agent.home / ".local/bin").mkdir(parents=True)
    (agent.home / ".local/bin/burn").symlink_to(BIN / "burn")  # As pipx installs it.
    assert ran(agent, model, PATH=SYSTEM)[0] == ["passed"]
    assert "wired by the plugin burn@burn" in doctor()
    assert "FAIL" not in doctor()
    assert "through the plugin burn@burn" in burn("uninstall").stdout
