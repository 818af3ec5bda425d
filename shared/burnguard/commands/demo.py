import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import click

from burnguard.commands._policy_edit import edit_policy
from burnguard.commands.status import show
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.text import count

_TOKENS_A_CALL = 250_000_000
_MOST_CALLS = 40


class _Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        usage = {"prompt_tokens": _TOKENS_A_CALL - 1000, "completion_tokens": 1000}
        events = ({"choices": [{"delta": {"content": "Trying again."}}]}, {"choices": [], "usage": usage})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {data}\n\n" for data in (*map(json.dumps, events), "[DONE]")).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@click.command()
def command() -> None:
    """Watch a runaway get stopped.

    It runs mitmdump with burn's addon in front of a scripted model, and leaves your own state alone.
    """
    click.echo(f"A scripted agent loops at {count(_TOKENS_A_CALL)} tokens a call. The default limits are enforced.\n")
    with (
        tempfile.TemporaryDirectory(prefix="burn-demo-") as scratch,
        ThreadingHTTPServer(("127.0.0.1", 0), _Model) as model,
    ):
        home = Path(scratch)
        edit_policy(home, lambda policy: policy.update(mode="enforce"))
        threading.Thread(target=model.serve_forever, args=(0.02,), daemon=True).start()
        try:
            with _mitmdump(home, model.server_port) as port:
                _run_away(port)
        finally:
            model.shutdown()
        click.echo("\n$ burn status")
        show(Gateway(home))
    click.echo("\nFor your own model server: burn proxy --upstream http://127.0.0.1:11434")


@contextmanager
def _mitmdump(home: Path, upstream: int) -> Iterator[int]:
    """Yield its port, and pass on what it says after its banner."""
    words = [sys.executable, "-P", "-c", "from mitmproxy.tools.main import mitmdump; mitmdump()"]
    words += ["-s", str(files("burnguard.proxy") / "script.py"), "--mode", f"reverse:http://127.0.0.1:{upstream}"]
    words += ["--listen-host", "127.0.0.1", "--listen-port", "0", "--set", f"confdir={home / 'mitmproxy'}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("BURN_")} | {"BURN_HOME": str(home)}
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, encoding="utf-8") as proxy:
        lines = proxy.stdout or ()

        def relay() -> None:
            for line in lines:
                if line.startswith(("burn ", "To go on")):
                    click.secho(line, nl=False, fg="yellow" if "WARN" in line else "red", color=_colour())

        relaying = threading.Thread(target=relay)
        try:
            said = ""
            for said in lines:
                if address := re.search(r"listening on http://[\d.]+:(\d+)", said):
                    relaying.start()
                    yield int(address[1])
                    return
            raise BurnError(f"mitmdump did not start: {said.strip()}")
        finally:
            proxy.terminate()
            if relaying.ident:
                relaying.join()


def _colour() -> bool | None:
    return False if os.environ.get("NO_COLOR") else None


def _run_away(port: int) -> None:
    for call in range(1, _MOST_CALLS):
        body = {"model": "demo", "stream": True, "messages": [{"role": "user", "content": f"Attempt {call}"}]}
        with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as client:
            client.request("POST", "/s/runaway/v1/chat/completions", json.dumps(body))
            response = client.getresponse()
            response.read()
        time.sleep(0.05)  # Slow enough to watch.
        if response.status != 200:
            click.echo(f"call {call:>2}  {response.status}  refused; the model never saw it")
            return
        click.echo(f"call {call:>2}  200  {count(call * _TOKENS_A_CALL)} tokens so far")
    raise BurnError("the runaway was not stopped")
