import json
import subprocess
import sys

from tests.helpers import box_env, write_policy

# burn takes only `HookMatcher` from the SDK. tests/real/test_integrations.py runs the package itself.
PROGRAM = """
import asyncio, json, sys, types
sys.modules["claude_agent_sdk"] = types.SimpleNamespace(HookMatcher=types.SimpleNamespace)
from burnguard.integrations.claude_agent_sdk import burn_hooks
(callback,) = burn_hooks()["PreToolUse"][0].hooks
call = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "call"}
print(json.dumps(asyncio.run(callback({"hook_event_name": "PreToolUse", "session_id": "s", **call}, None, None))))
"""


def test_a_program_can_exit_while_one_of_its_calls_is_held(home):
    write_policy(home, guards={"actions": [{"action": "bash", "decision": "hold"}]})
    done = subprocess.run(
        [sys.executable, "-P", "-c", PROGRAM], cwd=home.parent, env=box_env(), capture_output=True, timeout=60
    )
    assert "burn HOLD" in json.loads(done.stdout)["hookSpecificOutput"]["permissionDecisionReason"]
