"""Real Ollama and llama-server behind the bare mitmdump command, called with the OpenAI and Ollama clients."""

import json
import os
import shutil
import subprocess
import urllib.request
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.helpers import box_env, burn, burn_json, free_port, running, wait_until, write_policy
from tests.proxy import rig
from tests.real import stuck
from tests.real.more_agents import OpenCode
from tests.real.programs import conda, installed, pip, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS = ("openai==3.77.0", "ollama==0.6.5")
LLAMA = "llama.cpp=9222=cpu*"
UNREACHABLE = 75
# Each is past every level. With FULL_SIZE=1 they take some minutes more.
HEALTHY = (
    {"work": 200, "sample": 1000, "embed": 200}
    if os.environ.get("FULL_SIZE")
    else {"work": 24, "sample": 55, "embed": 55}
)
DOWNLOAD = f"""import sys
from huggingface_hub import errors, snapshot_download
files = ["*.json", "model.safetensors", "merges.txt"]
try:
    snapshot_download({MODEL!r}, local_dir=sys.argv[1], allow_patterns=files)
except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError):
    sys.exit({UNREACHABLE})"""
MODELFILE = '''FROM {weights}
TEMPLATE """{{{{- range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
'''


def answers(url):
    with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
        return True
    return False


@contextmanager
def serving(words, url, env):
    with running(words, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: process.poll() is not None or answers(url), 120)
        assert process.poll() is None
        yield


@contextmanager
def ollama(models):
    program, address = conda("ollama=0.24.0=cpu*") / "ollama", f"127.0.0.1:{free_port()}"
    env = box_env(OLLAMA_HOST=address, OLLAMA_MODELS=str(models), OLLAMA_NO_CLOUD="1", OLLAMA_NOPRUNE="1")
    with serving([program, "serve"], f"http://{address}", env):
        yield f"http://{address}", lambda *words: subprocess.run([program, *words], env=env, check=True)


def gguf_in(models):
    return max((models / "blobs").iterdir(), key=lambda blob: blob.stat().st_size)


@contextmanager
def llama_server(models, *options):
    gguf, port = gguf_in(models), free_port()
    words = [conda(LLAMA) / "llama-server", "-m", gguf, "--alias", "smol", "--host", "127.0.0.1"]
    words += ["--port", port, "-c", 4096, "-np", 2, "-t", 1, "--offline", "--no-webui"]
    words += ["--embeddings", "--pooling", "mean", *options]
    with serving(words, f"http://127.0.0.1:{port}/health", box_env()):
        yield f"http://127.0.0.1:{port}", None


@pytest.fixture
def models():
    """Ollama's model folder. Its largest blob is the GGUF that llama-server reads."""
    python = pip("huggingface_hub==2.9.0") / "python"
    try:
        weights = installed("smollm2-135m", lambda to: run(python, "-c", DOWNLOAD, to))
    except subprocess.CalledProcessError as error:
        if error.returncode != UNREACHABLE:
            raise
        warnings.warn(f"NOT TESTED against real model servers: {MODEL} could not be downloaded", stacklevel=1)
        pytest.skip(f"NOT TESTED: {MODEL} could not be downloaded")

    def convert(folder):
        folder.mkdir()
        (folder / "Modelfile").write_text(MODELFILE.format(weights=weights))
        with ollama(folder) as (_, command):
            command("create", "smol", "-f", folder / "Modelfile")

    return installed("smollm2-135m-ollama", convert)


def clients(*words, script="model_clients.py"):
    script = Path(__file__).with_name(script)
    done = subprocess.run(
        [pip(*CLIENTS) / "python", "-P", script, *words], env=box_env(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("server", [ollama, llama_server])
def test_totals_equal_what_the_clients_were_told_and_a_stop_refuses(server, models, home):
    name = server.__name__
    with server(models) as (url, _), rig.proxy(url, script=rig.ADDON) as proxy:
        told = clients("count", proxy.url, name)
        assert len(told) >= 9 and all(told.values())
        wait_until(lambda: not rig.session("unasked").calls_in_flight)
        rows = {row["id"]: row for row in burn_json("status")["sessions"]}
        assert {id: (rows[id]["tokens"], rows[id]["estimatedTokens"]) for id in told} == {
            id: (n, 0) for id, n in told.items()
        }

        # The same prompt as "chat-stream", but the client does not ask for usage. llama.cpp's timings still tell.
        unasked = rows["unasked"]
        if server is ollama:
            assert (unasked["tokens"], unasked["coverage"]["usage"]) == (None, "missing") and unasked["estimatedTokens"]
            assert proxy.ask("/api/tags", b"", {"host": "rebound.invalid"}, "GET").status == 403
        else:
            assert unasked["tokens"] == told["chat-stream"]
        with rig.proxy(url, "--request-usage") as asking:
            clients("unasked", f"{asking.url}/s/asked", name)
            assert rig.settled("asked").tokens == told["chat-stream"]

        write_policy(home, budget={"sessionTokens": told["chat"]})
        refusals = clients("refused", f"{proxy.url}/s/chat", name)
        assert refusals.pop("attempts") == 1 and refusals.pop("models") == 1
        assert all(status == 429 and "burn STOP: session budget" in words for status, words in refusals.values())
        assert rig.session("chat").tokens == told["chat"]


@contextmanager
def stuck_ollama(models, scratch):
    copy = shutil.copytree(models, scratch / "models", copy_function=os.symlink)
    (scratch / "Modelfile").write_text(stuck.MODELFILE)
    with ollama(copy) as (url, command):
        command("create", "m", "-f", scratch / "Modelfile")
        yield url


@contextmanager
def stuck_llama_server(models, scratch):
    (scratch / "blobs").mkdir()  # With eight bits it writes several times as fast.
    subprocess.run(
        [conda(LLAMA) / "llama-quantize", gguf_in(models), scratch / "blobs/q8", "q8_0"], env=box_env(), check=True
    )
    with llama_server(scratch, *stuck.LLAMA_OPTIONS) as (url, _):
        yield url


@pytest.mark.parametrize("server", [stuck_ollama, stuck_llama_server])
def test_with_only_burn_enforce_loops_are_refused_and_other_work_is_not(server, models, tmp_path):
    burn("enforce", "--yes")
    with server(models, tmp_path) as url, rig.proxy(url, script=rig.ADDON) as proxy:

        def answered(task, times):
            return clients(task, proxy.url, "m", str(times), script="tool_loop.py")

        turns, refusal = answered("loop", 30)
        assert turns in (10, 11) and "burn STOP: repeated call (bash, same result)" in refusal

        agent = OpenCode(proxy.url)
        only_ls = {"*": "deny", "doom_loop": "allow", "bash": {"*": "deny", "ls build": "allow"}}
        (agent.project / "opencode.json").write_text(json.dumps({"permission": only_ls}))  # A real model chooses.
        done = agent.run("Fix the build.", OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX="48")
        assert done.returncode == 1 and "burn STOP: repeated call (bash" in done.stdout, done.stdout
        assert done.stdout.count("cannot access 'build'") in (10, 11)

        for task, times in HEALTHY.items():
            assert answered(task, times) == [times, ""]
    assert burn_json("replay")["differences"] == []


PROMPTS = {
    "code": MODELFILE + DOWNLOAD,
    "log": "".join(
        f"2027-01-02T08:{n}:07.{n}1Z INFO 10.0.3.{n} GET /api/items/{n}9 200 {n}ms\n" for n in range(10, 16)
    ),
    "chinese": "今天天气很好。我们决定去公园散步。孩子们在草地上放风筝。" * 2,
}


def test_the_estimate_for_a_stream_with_no_usage_is_within_twice_the_servers_count(models):
    with ollama(models) as (url, _), rig.proxy(url) as proxy:
        for name, prompt in PROMPTS.items():
            body = {"model": "smol", "stream": True, "max_tokens": 16, "temperature": 0}
            body["messages"] = [{"role": "user", "content": prompt}]
            proxy.ask(body=body, session=name)
            proxy.ask(body=body | {"stream_options": {"include_usage": True}}, session=f"{name} counted")
            estimated, counted = rig.settled(name).estimated, rig.settled(f"{name} counted").tokens
            assert counted / 2 < estimated < counted * 2, name
