"""What each way of wiring adds to a hook, and the set-up commands."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from burnguard import hook_scripts
from burnguard.hook import worker
from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import Scope
from burnguard.store.home import state_dir
from scripts.benches.measure import Row, medians, process
from tests.helpers import BIN, ROOT


def run() -> Iterator[Row]:
    call = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    plugin = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())
    commands = {
        "`burn init`": hook_command("claude", "PreToolUse", Scope(Path.home())),
        "`burn init --project`": hook_command("claude", "PreToolUse", Scope(Path.home(), project=True)),
        "the plugin": plugin["hooks"]["PreToolUse"][0]["hooks"][0]["command"],
    }
    stdin, floor = json.dumps(call).encode(), f"exec {sys.executable} -I -S -c pass"
    process(*hook_scripts.argv("claude"), stdin=stdin)()
    jobs = (
        process("sh", "-c", line, stdin=stdin, CLAUDE_PLUGIN_ROOT=str(ROOT)) for line in (floor, *commands.values())
    )
    bare, *times = medians(*jobs)
    worker.stop(state_dir())
    for name, took in zip(commands, times, strict=True):
        yield Row(f"A hook as wired by {name}, shell included", took, "ms", "bare Python in a shell", bare)

    steps = (("--version",), ("init", "claude", "--write"), ("doctor",), ("uninstall",))
    start, *times = medians(*(process(BIN / "burn", *step) for step in steps), rounds=5)
    for step, took in zip(steps[1:], times, strict=True):
        yield Row(f"`burn {' '.join(step)}`", took, "ms", "`burn --version`", start)
