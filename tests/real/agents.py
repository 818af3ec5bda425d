"""Real coding agents in a box: how each is started, and how a script spells its tools."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.helpers import box_env, burn
from tests.real.programs import npm
from tests.real.scripted import Call, Later


class Agent:
    wrapper = ()  # A command that starts the agent.
    _background = None

    def __init__(self, url):
        self.url = url
        self.home = Path(os.environ["HOME"])
        self.project = self.home / "project"
        subprocess.run(["git", "init", "-q", self.project], check=True, env=box_env())

    def wire(self):
        burn("init", self.name, "--write")

    def paced(self, turns):
        """Hold each turn back until the host has written the earlier responses to the log that burn reads.

        Some hosts write that log on a timer, and a scripted model is so fast that several turns fit in between.
        """
        return turns

    def _paced_by_log(self, turns, glob, pattern):
        """`pattern` finds something different for each response in the logs."""

        def logged():
            return len({found for log in self.home.glob(glob) for found in re.findall(pattern, log.read_bytes())})

        return [Later(lambda earlier=earlier: logged() >= earlier, turn) for earlier, turn in enumerate(turns)]

    @contextmanager
    def started(self, *args, **env):
        """Like `run`, but it yields the process at once. What the agent prints goes to `self.log`."""
        with ExitStack() as self._background:
            yield self.run(*args, **env)
        self._background = None

    @property
    def log(self):
        return self.home / "agent.log"

    def _run(self, *command, **env):
        """An agent that burn pauses is interrupted, as a person would. A wrapper must end it by itself."""
        place = {"cwd": self.project, "env": box_env(**env), "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if self._background:
            with self.log.open("a") as log:
                return self._background.enter_context(_job(command, stdout=log, **place))
        with _job((*self.wrapper, *command), stdout=subprocess.PIPE, **place) as process:
            deadline = time.monotonic() + 240
            while True:
                try:
                    output = process.communicate(timeout=0.2)[0].decode(errors="replace")
                    return subprocess.CompletedProcess(process.args, process.returncode, output)
                except subprocess.TimeoutExpired as so_far:
                    if time.monotonic() > deadline:
                        raise
                    if b"The agent is paused" in (so_far.output or b"") and not self.wrapper:
                        os.killpg(process.pid, signal.SIGINT)


@contextmanager
def _job(command, **options):
    """A host's launcher may not pass a signal on, so a host that still runs at the end is killed with its group."""
    with subprocess.Popen([str(word) for word in command], process_group=0, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


class Claude(Agent):
    name = "claude"

    def run(self, prompt, *options, resume=None, **env):
        return self._run(
            npm("@anthropic-ai/claude-code@2.1.358") / "claude",
            *("-p", prompt, "--output-format", "stream-json", "--verbose", "--permission-mode", "default"),
            *("--allowedTools", "Bash,Read,Write,Edit,Workflow,Skill", *options),
            *(("--resume", resume) if resume else ()),
            ANTHROPIC_BASE_URL=self.url,
            ANTHROPIC_API_KEY="dummy",
            CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
            DISABLE_AUTOUPDATER="1",
            DISABLE_TELEMETRY="1",
            **env,
        )

    def shell(self, command, remark="demo"):
        return [Call("Bash", {"command": command, "description": remark})]

    def spawn(self, marker, count=1):
        task = {"description": "a task", "prompt": f"@@{marker}@@", "subagent_type": "general-purpose"}
        return [Call("Agent", {**task, "run_in_background": False})] * count

    def wait(self, children):
        return "Done."  # Its children run in the foreground.

    def paced(self, turns):
        return self._paced_by_log(turns, ".claude/projects/*/*.jsonl", rb'"requestRef":"([^"]+)"')  # Every 100 ms.

    def replace(self, name, old, new):
        path = str(self.project / name)
        edit = {"file_path": path, "old_string": old, "new_string": new}
        return [[Call("Read", {"file_path": path})], [Call("Edit", edit)]]


class Codex(Agent):
    name = "codex"

    def __init__(self, url):
        super().__init__(url)
        self._spawned = 0
        (self.home / ".codex").mkdir()

    def command(self, *words):
        provider = f'{{ name = "fake", base_url = "{self.url}/v1", env_key = "FAKE_KEY", wire_api = "responses" }}'
        settings = (
            'model_provider="fake"',
            f"model_providers.fake={provider}",
            "check_for_update_on_startup=false",
            "analytics.enabled=false",
            "feedback.enabled=false",
            "agents.max_threads=40",
        )
        return [npm("@openai/codex@0.177.4") / "codex", *words, *(word for it in settings for word in ("-c", it))]

    def run(self, prompt, *options, resume=None, **env):
        return self._run(
            # Its own sandbox cannot start in every container, and the scripts run nothing but harmless commands.
            *self.command("exec", "--dangerously-bypass-hook-trust", "-s", "danger-full-access"),
            *options,
            *(("resume", resume) if resume else ()),
            prompt,
            FAKE_KEY="dummy",
            **env,
        )

    def shell(self, command, remark="demo"):
        return [Call("exec", f"// {remark}\ntext(await tools.exec_command({json.dumps({'cmd': command})}))")]

    def spawn(self, marker, count=1):
        names = [f"task{self._spawned + number}" for number in range(count)]
        self._spawned += count
        task = {"message": f"@@{marker}@@", "fork_turns": "none"}
        return [Call("spawn_agent", {"task_name": name, **task}, "collaboration") for name in names]

    def wait(self, children):
        """The root's last turn, once this many descendants have finished in all. `exec` exits with its root."""

        def finished():
            rollouts = [path.read_bytes() for path in self.home.glob(".codex/sessions/**/*.jsonl")]
            at_rest = [text.rfind(b'"task_complete"') > text.rfind(b'"task_started"') for text in rollouts]
            return at_rest.count(True) >= children and at_rest.count(False) == 1

        return Later(finished)

    def replace(self, name, old, new):
        patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n-{old}\n+{new}\n*** End Patch\n"
        return [[Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")]]
