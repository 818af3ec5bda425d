"""A real `burn serve`, and a client for it."""

import http.client
import json
import subprocess
from contextlib import closing, contextmanager

from tests.helpers import BIN, CAPTURES, box_env, burn, running

REQUESTS = {path.stem: json.loads(path.read_text())["body"] for path in sorted(CAPTURES.glob("authorize/request.*"))}


@contextmanager
def serving(*options, log=None):
    """Gives the port and the key. What the server printed is added to `log`."""
    env, command = box_env(), [BIN / "burn", "serve", "--port", 0, *options]
    with running(command, env=env, cwd=env["HOME"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        port = int(process.stdout.readline().rpartition(b":")[2].partition(b"/")[0])
        yield port, burn("serve", "--print-key").stdout.strip()
        if log is not None:
            process.terminate()
            log += (printed.decode() for printed in process.communicate())


def post(server, body, method="POST", path="/v1/authorize", tls=None, **headers):
    port, key = server
    headers = {name: value for name, value in ({"Authorization": f"Bearer {key}"} | headers).items() if value}
    options = {"context": tls} if tls else {}
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with closing(kind("127.0.0.1", port, timeout=10, **options)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)
