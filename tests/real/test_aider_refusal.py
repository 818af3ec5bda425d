"""Real aider and mini-swe-agent, which call models through LiteLLM, are refused by the proxy."""

import shutil
import subprocess

import pytest

from burnguard.breaker.pieces import Machine
from burnguard.gateway import Gateway
from tests.helpers import box_env, write_policy
from tests.proxy import rig
from tests.real.programs import pip

QUIET = ("--no-git", "--no-pretty", "--no-check-update", "--no-show-model-warnings", "--no-analytics")


@pytest.mark.parametrize(
    ("model", "variable", "path"),
    [("openai/m", "OPENAI_API_BASE", "/v1"), ("ollama_chat/m", "OLLAMA_API_BASE", "")],
)
def test_aider_gives_up_at_once_and_shows_the_reason(model, variable, path, home, tmp_path):
    aider = pip("aider-chat==0.86.2") / "aider"
    write_policy(home, budget={"sessionTokens": 429})  # LiteLLM retries an error that has this number in its text.
    with rig.upstream() as server, rig.proxy(server.url) as proxy:
        env = {variable: f"{proxy.url}/s/s{path}", variable.replace("BASE", "KEY"): "dummy"}
        shown = subprocess.run(
            [aider, "--model", model, *QUIET, "--message", "Say hello."],
            env=box_env(LITELLM_LOCAL_MODEL_COST_MAP="True", COLUMNS="1000", **env),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout
    assert shown.count("burn STOP: session budget") == 1 and "burn resume" in shown and "Retrying" not in shown
    assert Gateway().read(lambda state: state.get(Machine).decisions) == 1


@pytest.mark.parametrize("model", ["openai/m", "ollama_chat/m"])
def test_mini_swe_agent_gives_up_at_once_and_shows_the_reason(model, home, tmp_path):
    mini = pip("mini-swe-agent==2.4.6") / "mini"
    # It takes a path with "=" in it for a setting, so its own configuration is copied out of its folder.
    config = shutil.copy(next(mini.parents[1].glob("lib/*/site-packages/minisweagent/config/mini.yaml")), tmp_path)
    write_policy(home, budget={"sessionTokens": 429})
    with rig.upstream() as server, rig.proxy(server.url) as proxy:
        env = {"OPENAI_API_BASE": f"{proxy.url}/v1", "ANTHROPIC_API_BASE": proxy.url, "OLLAMA_API_BASE": proxy.url}
        env |= {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy", "MSWEA_CONFIGURED": "true"}
        done = subprocess.run(
            [mini, "-c", config, "--model", model, "--yolo", "--exit-immediately", "--task", "Say hello."],
            env=box_env(LITELLM_LOCAL_MODEL_COST_MAP="True", COLUMNS="1000", **env),
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode and "burn STOP: session budget" in done.stdout + done.stderr
    assert Gateway().read(lambda state: state.get(Machine).decisions) == 1
