"""Gemini CLI, OpenCode and Copilot CLI in a box."""

import json
import shutil
from itertools import count

from tests.real.agents import Agent
from tests.real.programs import FOLDER, npm
from tests.real.scripted import Call

_names = count()


def _tasks(marker, number):
    return [f"@@{marker}@@ %%agent{next(_names)}%%" for _ in range(number)]


def _write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


class Gemini(Agent):
    name = "gemini"
    model = "gemini-2.5-pro"
    MCP_TOOL = "mcp_{}_{}"
    SEARCH = Call("grep_search", {"pattern": "WORD", "include_pattern": ".env"})

    def __init__(self, url):
        super().__init__(url)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},  # Its own would end a loop before burn does.
        }
        _write(self.home / ".gemini/settings.json", settings)

    def add_server(self, name, command):
        _write(self.project / ".gemini/settings.json", {"mcpServers": {name: {"command": command}}})

    def run(self, prompt, *options, resume=None, **env):
        return self._run(
            npm("@google/gemini-cli@0.72.0") / "gemini",
            *("-m", self.model, "--yolo", "-p", prompt, *options, *(("--resume", resume) if resume else ())),
            GEMINI_API_KEY="dummy",
            GOOGLE_GEMINI_BASE_URL=self.url,
            GEMINI_CLI_TRUST_WORKSPACE="true",
            **env,
        )

    def shell(self, command, remark="demo"):
        return [Call("run_shell_command", {"command": command, "description": remark})]

    def spawn(self, marker, count=1):
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": task}) for task in _tasks(marker, count)]

    def replace(self, name, old, new):
        return [[Call("replace", {"file_path": name, "instruction": "Swap", "old_string": old, "new_string": new})]]


class OpenCode(Agent):
    name = "opencode"
    model = "m"
    MCP_TOOL = "{}_{}"
    SEARCH = Call("grep", {"pattern": "WORD", "include": ".env"})
    PACKAGE = "opencode-ai@1.19.5"
    OPTIONS = ()

    def add_server(self, name, command):
        _write(self.project / "opencode.json", {"mcp": {name: {"type": "local", "command": [command]}}})

    def run(self, prompt, *options, resume=None, **env):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": 200_000, "output": 8000}}},
        }
        settings = {
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
            "model": "fake/m",
            "small_model": "fake/m",
        }
        settings |= {"enabled_providers": ["fake"], "provider": {"fake": provider}, "subagent_depth": 5}
        settings |= {"agent": {"general": {"permission": {"task": "allow"}}}, "permission": {"doom_loop": "allow"}}
        _write(self.home / f".config/{self.name}/{self.name}.json", settings)
        # A short run can exit while it holds the lock on its own npm install. The next would wait a minute for that.
        shutil.rmtree(self.home / f".local/state/{self.name}/locks", ignore_errors=True)
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return self._run(
            npm(self.PACKAGE) / self.name,
            *("run", prompt, *self.OPTIONS, *options, *(("--session", resume) if resume else ())),
            **{f"{self.name.upper()}_DISABLE_{name}": "1" for name in off},
            npm_config_offline="true",
            **env,
        )

    def shell(self, command, remark="demo"):
        return [Call("bash", {"command": command, "description": remark})]

    def spawn(self, marker, count=1):
        task = {"description": "a task", "subagent_type": "general"}
        return [Call("task", {**task, "prompt": prompt}) for prompt in _tasks(marker, count)]

    def replace(self, name, old, new):
        return [[Call("edit", {"filePath": str(self.project / name), "oldString": old, "newString": new})]]


class OpenCode2(OpenCode):
    PACKAGE = "@opencode/cli@2.2.5"
    OPTIONS = ("--standalone",)  # Otherwise it leaves a server running.

    def shell(self, command, remark="demo"):
        return [Call("shell", {"command": command})]

    def spawn(self, marker, count=1):
        task = {"description": "a task", "agent": "general"}
        return [Call("subagent", {**task, "prompt": prompt}) for prompt in _tasks(marker, count)]

    def replace(self, name, old, new):
        return [[Call("edit", {"path": name, "oldString": old, "newString": new})]]


class Kilo(OpenCode):
    name = "kilo"
    PACKAGE = "@kilocode/cli@7.7.7"
    OPTIONS = ("--auto",)


class Copilot(Agent):
    name = "copilot"
    model = "gpt-4.1"
    MCP_TOOL = "{}-{}"
    SEARCH = Call("grep", {"pattern": "WORD", "glob": ".env", "output_mode": "content"})

    def add_server(self, name, command):
        server = {"type": "local", "command": command, "args": [], "tools": ["*"]}
        _write(self.home / ".copilot/mcp-config.json", {"mcpServers": {name: server}})

    def run(self, prompt, *options, resume=None, **env):
        return self._run(
            npm("@github/copilot@1.0.102") / "copilot",
            *("--allow-all-tools", "-p", prompt, *options, *((f"--resume={resume}",) if resume else ())),
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
            COPILOT_PROVIDER_BASE_URL=f"{self.url}/v1",
            COPILOT_PROVIDER_API_KEY="dummy",
            COPILOT_MODEL=self.model,
            XDG_CACHE_HOME=str(FOLDER / "copilot-cache"),  # It unpacks itself there.
            **env,
        )

    def paced(self, turns):
        logs = ".copilot/session-state/*/events.jsonl"
        return self._paced_by_log(turns, logs, rb'"type":"session.usage_record".*')  # About once a second.

    def shell(self, command, remark="demo"):
        return [Call("bash", {"command": command, "description": remark})]

    def spawn(self, marker, count=1):
        task = {"name": "child", "description": "a task", "agent_type": "general-purpose", "mode": "sync"}
        return [Call("task", {**task, "prompt": prompt}) for prompt in _tasks(marker, count)]

    def replace(self, name, old, new):
        return [[Call("edit", {"path": str(self.project / name), "old_str": old, "new_str": new})]]
