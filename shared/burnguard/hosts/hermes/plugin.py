"""burn's plugin for Hermes, which runs in Hermes's own Python. `burn init hermes` writes it, and replaces any edit.

A shell hook cannot pause an agent: Hermes waits five minutes for one at most, and cannot interrupt it.
"""

import json
import logging
import os
import select
import shutil
import subprocess
import sys
import time
from importlib import import_module
from typing import Any

COMMAND = ""
TIMEOUT = 30  # Seconds for the hook to answer, or to say that the agent is paused.


def register(context: Any) -> None:
    # Otherwise this would be left over when burn is uninstalled.
    shutil.rmtree(os.path.join(os.path.dirname(__file__), "__pycache__"), ignore_errors=True)
    context.register_hook("pre_api_request", lambda **given: _ask("pre_api_request", given))
    context.register_hook("on_session_end", lambda **given: _ask("on_session_end", given))


def _ask(event: str, given: dict[str, Any]) -> None:
    extra = {key: given.get(key) for key in ("task_id", "api_request_id", "platform")}
    payload = {"hook_event_name": event, "session_id": given.get("session_id"), "cwd": os.getcwd(), "extra": extra}
    while _was_killed_in_a_pause(json.dumps(payload).encode()):
        time.sleep(1)


def _was_killed_in_a_pause(payload: bytes) -> bool:
    """Run the hook until it ends, or until a person interrupts the agent."""
    is_interrupted = import_module("tools.interrupt").is_interrupted
    pipe, deadline, paused = subprocess.PIPE, time.monotonic() + TIMEOUT, False
    with subprocess.Popen(
        COMMAND, shell=True, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
    ) as hook:
        try:
            assert hook.stdin and hook.stdout
            with hook.stdin:
                hook.stdin.write(payload)
            while not is_interrupted() if paused else time.monotonic() < deadline:
                if select.select([hook.stdout], [], [], 0.25)[0]:
                    if not (line := hook.stdout.readline()):
                        return hook.wait() != 0 and paused
                    if reason := json.loads(line).get("paused"):
                        paused = True
                        logging.getLogger("burn").warning(reason)
                        print(f"\n{reason}", file=sys.stderr, flush=True)
            return False
        finally:
            hook.kill()
