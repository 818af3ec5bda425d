"""The recipes of the manual, run as they are written, with only their addresses changed."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from burnguard import Guard
from tests.helpers import BIN, ROOT, box_env, free_port, running, wait_until, write_policy
from tests.proxy import rig
from tests.test_docs import blocks

pytestmark = pytest.mark.slow

PAGE = ROOT / "docs" / "recipes.md"
# It takes any refusal calmly, and exits 0.
AGENT = """
import os, urllib.request
for _ in range(int(os.environ["REQUESTS"])):
    try:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"model": "gpt-5.2"}').read()
    except urllib.error.HTTPError:
        break
"""


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name, path="/usr/local/bin:/usr/bin:/bin")]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@pytest.fixture
def own_programs():
    folder = Path.home() / ".local" / "bin"
    folder.mkdir(parents=True)
    (folder / "burn").symlink_to(BIN / "burn")
    return folder


@needs("systemd-analyze", "curl")
def test_systemd_accepts_the_unit(own_programs):
    unit = Path.home() / "burn-proxy.service"
    unit.write_text(blocks(PAGE, "ini")[0])
    env = box_env(XDG_RUNTIME_DIR=str(Path.home()))
    done = subprocess.run(["systemd-analyze", "--user", "verify", unit], env=env, capture_output=True, timeout=60)
    assert (done.returncode, b"burn-proxy" in done.stderr) == (0, False), done.stderr


@needs("curl")
def test_the_units_commands_start_a_healthy_proxy_that_stops_cleanly(own_programs):
    with rig.upstream() as server:
        unit = blocks(PAGE, "ini")[0].replace("http://127.0.0.1:11434", server.url).replace("18080", str(free_port()))
        start, wait = map(shlex.split, re.findall(r"ExecStart\w*=(.*)", unit.replace("%h", str(Path.home()))))
        with running(start, env=box_env(), stdout=subprocess.DEVNULL) as proxy:
            assert json.loads(subprocess.check_output(wait, env=box_env(), timeout=60))["status"] == "ok"
    assert proxy.returncode == 0


@pytest.mark.parametrize(("requests", "code"), [(2, 0), (9, 1)])
def test_the_ci_job_fails_on_a_stop_and_always_writes_a_summary(requests, code):
    summary = Path.home() / "summary.md"
    Path("agent.py").write_text(AGENT)
    with rig.upstream(lambda _: [rig.answer(rig.usage(0, 100_000))]) as server:  # $1.40 each
        env = box_env(OPENAI_BASE_URL=f"{server.url}/v1", GITHUB_STEP_SUMMARY=str(summary), REQUESTS=str(requests))
        steps = YAML(typ="safe").load(blocks(PAGE, "yaml")[0])
        codes = [subprocess.run(["bash", "-ec", step["run"]], env=env, timeout=60).returncode for step in steps]
    written = summary.read_text()
    print(written)
    assert codes == [code, 0]
    assert ("$5.60" if code else "$2.80") in written
    assert ("refused" in written) == bool(code)


@needs("jq", "curl")
def test_the_chat_hears_once_of_a_warning_and_once_of_a_stop(home, own_programs, monkeypatch):
    project = Path.home() / 'a "<!channel>" $(touch ran)'
    project.mkdir()
    monkeypatch.chdir(project)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with rig.upstream() as chat:
        script = own_programs / "burn-alert"
        script.write_text(blocks(PAGE, "sh")[-1].replace("https://chat.example.com", chat.url))
        script.chmod(0o700)
        write_policy(home, budget={"dayUsd": 5}, **json.loads(blocks(PAGE, "json")[0]))
        for number, usd in enumerate([4.5, 1, 0, 0]):
            Guard(f"agent {number}").before_call(1, model="gpt-5.2").complete(1, usd=usd)
        wait_until(lambda: len(chat.requests) >= 2)
    stop, warning = sorted(json.loads(request.body)["text"] for request in chat.requests)
    assert warning.startswith('burn WARN in a "&lt;!channel>" $(touch ran): day budget')
    assert (stop.startswith("burn STOP"), "\nburn resume" in stop) == (True, True)
