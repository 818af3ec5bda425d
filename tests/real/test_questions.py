"""A guard's question on the real hosts' screens, and a job of setting up checks that meets none."""

import json
import re
import shutil
import subprocess

import pytest

from burnguard import hosts
from tests.helpers import box_env, burn, burn_json, wait_until
from tests.real.agents import Claude
from tests.real.more_agents import Copilot, Gemini
from tests.real.programs import INSTALL_ENV, conda, installed
from tests.real.programs import run as install
from tests.real.scripted import Call
from tests.real.test_terminal import terminal

# A rule stops it, and it does no harm.
GUARDED = "cat .env > /dev/null; touch ran"
PACKAGES = ("eslint@9.39.1", "@eslint/js@9.39.1", "typescript@5.9.3", "typescript-eslint@8.46.4")


def on_screen(agent, *options):
    """The host at work on the script, on a terminal of its own."""

    def start(program, *_, **env):
        return terminal(program, *options, cwd=agent.project, **env)

    (agent.project / ".env").write_text("API_KEY=marmalade\n")
    agent.wire()
    agent._run = start  # `run` knows the program and its environment.
    return agent.run("")


def claude(model):
    agent = Claude(model.url)
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    (agent.home / ".claude.json").write_text(
        json.dumps(known | {"projects": {str(agent.project): {"hasTrustDialogAccepted": True}}})
    )
    return agent, ("--permission-mode", "acceptEdits", "--allowedTools=Bash", "go @@go@@"), "Do you want to proceed?"


def gemini(model):
    return Gemini(model.url), ("-m", Gemini.model, "-i", "go @@go@@"), "Allow execution"


def copilot(model):
    agent = Copilot(model.url)
    (agent.home / ".copilot").mkdir()
    (agent.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": [str(agent.project)]}))
    return agent, ("-i", "go @@go@@"), "Do you want to allow"


@pytest.mark.parametrize("host", [claude, gemini, copilot])
def test_the_host_asks_and_a_yes_lets_the_call_run(model, host):
    agent, options, prompt = host(model)
    model.script["go"] = [agent.shell(GUARDED), "All done."]
    with on_screen(agent, *options) as screen:
        shown = screen.shows(prompt)
        assert "rule secrets.read" in shown and not (agent.project / "ran").exists()
        wait_until(lambda: screen.tmux("send-keys", "Enter") or (agent.project / "ran").exists())
        assert "--always" in shown or screen.shows("--always")  # Copilot CLI shows that line after the answer.
    assert [row["decision"] for row in burn_json("audit")["decisions"]] == ["ask"]
    assert not model.heard("burn resume")


def test_the_line_of_a_headless_run_works_for_the_next_and_always_for_all_later_ones(model):
    agent = Claude(model.url)
    agent.wire()
    (agent.project / ".env").write_text("API_KEY=marmalade\n")

    def runs(command):
        model.script["go"] = [agent.shell(command)]
        (agent.project / "ran").unlink(missing_ok=True)
        output = agent.run("@@go@@").stdout
        return (agent.project / "ran").exists(), output

    ran, output = runs(f"git status; {GUARDED}")
    assert not ran
    burn(*re.search(r"yourself: burn (resume \w+ --once)", output)[1].split())
    assert [runs(GUARDED)[0], runs(GUARDED)[0]] == [True, False]
    burn(*re.search(r"burn (resume \w+ --always)", output)[1].split())
    assert [runs(GUARDED)[0], runs(GUARDED)[0]] == [True, True]
    burn("replay")


def test_set_up_eslint_and_strict_mode(model, tmp_path):
    cache = installed(
        "npm-cache+" + "+".join(PACKAGES),
        lambda to: install("npm", "install", "--no-audit", "--cache", to / "cache", "--prefix", to, *PACKAGES),
    )
    shutil.copytree(cache / "cache", tmp_path / "cache")
    agent = Claude(model.url)
    package = {"name": "app", "version": "1.0.0", "type": "module", "scripts": {"test": "node --test"}}
    files = {
        "package.json": json.dumps(package, indent=2),
        "package-lock.json": "{}",
        "tsconfig.json": json.dumps(
            {"compilerOptions": {"target": "ES2020", "strict": False}, "include": ["src"]}, indent=2
        ),
        "src/app.ts": "export const answer = 42;\n",
        ".gitignore": "node_modules\n",
    }
    for name, text in files.items():
        (agent.project / name).parent.mkdir(exist_ok=True)
        (agent.project / name).write_text(text)
    commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm work"
    subprocess.run(commit, shell=True, cwd=agent.project, env=box_env(), check=True)
    agent.wire()
    config = """import js from "@eslint/js";
import ts from "typescript-eslint";
export default [js.configs.recommended, ...ts.configs.strict, { rules: { eqeqeq: "error", "no-console": "error" } }];
"""
    model.script["go"] = [
        agent.shell(f"rm -rf node_modules package-lock.json && npm install -D {' '.join(PACKAGES)}"),
        [Call("Write", {"file_path": str(agent.project / "eslint.config.js"), "content": config})],
        *agent.replace("eslint.config.js", '"no-console": "error"', '"no-console": "off"'),
        agent.shell("""sed -i 's/export default \\[/&{ ignores: ["scripts"] }, /' eslint.config.js"""),
        agent.shell("""sed -i 's/"strict": false/"strict": true/' tsconfig.json"""),
        *agent.replace("tsconfig.json", '"strict": true', '"strict": true, "paths": {"@/*": ["./src/*"]}'),
        agent.shell(
            "jq '.compilerOptions += {noUncheckedIndexedAccess: true}' tsconfig.json > t && mv t tsconfig.json"
        ),
        agent.shell("npm pkg set scripts.lint='eslint .' scripts.typecheck='tsc --noEmit'"),
        *agent.replace("package.json", '"eslint ."', '"eslint . --max-warnings 0"'),
        agent.shell("""jq '.scripts.test = "npm run lint && node --test"' package.json > t && mv t package.json"""),
        agent.shell("""sed -i 's/"version": "[^"]*"/"version": "1.1.0"/' package.json"""),
        agent.shell(f"npm run typecheck && npm test && {commit} && touch ../passed"),
    ]
    model.script["loosen"] = [
        agent.shell("""sed -i 's/"strict": true/"strict": false/' tsconfig.json"""),
        *agent.replace("eslint.config.js", 'eqeqeq: "error"', 'eqeqeq: "off"'),
        agent.shell("""jq '.scripts.lint = "eslint ."' package.json > t && mv t package.json"""),
    ]
    path = f"{box_env()['PATH']}:{conda('jq=1.7.1')}:{shutil.which('npm').rpartition('/')[0]}"
    registry = subprocess.run(
        ["npm", "config", "get", "registry"], env=INSTALL_ENV, capture_output=True, text=True
    ).stdout
    offline = {
        "npm_config_offline": "true",
        "npm_config_cache": str(tmp_path / "cache"),
        "npm_config_registry": registry.strip(),
    }
    done = agent.run("Set up eslint and strict mode. @@go@@", PATH=path, **offline)
    assert (agent.home / "passed").exists(), done.stdout
    assert '"is_error":true' not in done.stdout and burn_json("audit")["decisions"] == []
    options = json.loads((agent.project / "tsconfig.json").read_text())["compilerOptions"]
    assert options["strict"] and options["noUncheckedIndexedAccess"] and options["paths"]

    agent.run("@@loosen@@", resume=burn_json("status")["sessions"][0]["id"], PATH=path)
    assert [row["decision"] for row in burn_json("audit")["decisions"]] == ["deny"] * 3
    subprocess.run(["git", "diff", "--exit-code"], cwd=agent.project, env=box_env(), check=True)


def test_claude_code_still_calls_burn_after_each_edit_of_its_settings_that_passes(model):
    agent = Claude(model.url)
    agent.wire()
    known = hosts.manifest("claude").known_settings
    samples = (
        "odd",
        "stable",
        "vim",
        False,
        7,
        {"commit": "", "pr": "x"},
        {"command": "true", "padding": 1, "type": "command"},
    )
    values = {
        key: next(each for each in samples if re.fullmatch(valid, json.dumps(each, separators=(",", ":"))))
        for key, valid in known.items()
    }
    settings = agent.home / ".claude/settings.json"
    edited = json.dumps(json.loads(settings.read_text()) | values)
    burn("check", "--file", settings, "--content", "-", input=edited)
    settings.write_text(edited)
    model.script["go"] = [agent.shell(GUARDED)]
    agent.run("@@go@@")
    assert model.heard("burn DENY") and not (agent.project / "ran").exists()
