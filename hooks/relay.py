"""Hand a hook's input to burn's worker, and print its reply.

This runs before every tool call, so it imports only built-in modules (even `os` costs a tenth of the whole), and
all that is not the usual case is in `relay_cold`. A plugin may run it with any Python from 3.9 on.
"""

import _socket
import marshal
import sys
import time

try:
    import posix
except ImportError:  # Windows, which has no worker.
    posix = None  # type: ignore[assignment]

PROTOCOL = 1
MAX_INPUT = 64 << 20
MAX_RELAYED = 2 << 20  # A larger input is handled in this process, which keeps the worker small.
TAKEN_WITHIN = 3.0  # Seconds for the worker to say that it has the request.
ANSWERED_WITHIN = 12.0  # Hosts give a hook 30 s, and handling it here may have to follow.

Reply = tuple[bytes, bytes, int]  # stdout, stderr, exit code


def main(name: str, silence: str = "", notice: str = "", failure: int = 1) -> None:
    """Serve one request for a host or the status line, and exit.

    The rest is for when burn itself cannot run: `silence` is the host's reply for "no opinion", `notice` is
    the one that shows a message to the person, and `failure` the exit code that blocks only if the host is set to.
    """
    payload = sys.stdin.buffer.read(MAX_INPUT + 1) if sys.stdin else b""
    path, request, reply = "", b"", None
    # The id is made once, so that a retry is known for one. It sorts by time, like every other id.
    id = f"{time.time_ns() // 1000:x}{posix.urandom(5).hex()}" if posix else ""
    if posix and len(payload) <= MAX_RELAYED and posix.environ.get(b"BURN_NO_WORKER", b"") in (b"", b"0"):
        path = socket_path(posix.environ)
        request = marshal.dumps((PROTOCOL, name, payload, posix.environ, directory(), sys.argv, id), 4)
        try:
            reply = ask(path, request)
        except TimeoutError:
            request = b""
        except (OSError, EOFError, ValueError):
            pass
    if reply is None:
        import relay_cold

        reply = relay_cold.serve(name, payload, id, path, request) or relay_cold.apology(silence, notice, failure)
    for stream, data in ((sys.stdout, reply[0]), (sys.stderr, reply[1])):
        if data:
            stream.buffer.write(data)
            stream.buffer.flush()
    if posix:
        posix._exit(reply[2])  # Tearing the interpreter down takes longer than the decision did.
    sys.exit(reply[2])


def directory() -> str:
    try:
        return posix.getcwd()
    except OSError:
        return "/"


def socket_path(env: "dict[bytes, bytes]") -> str:
    """Each user and each installed copy of burn has its own worker."""
    home = (env.get(b"BURN_HOME") or b"~/.burn").decode(sys.getfilesystemencoding(), "surrogateescape")
    if home.startswith("~/") and env.get(b"HOME"):
        home = env[b"HOME"].decode(sys.getfilesystemencoding(), "surrogateescape") + home[1:]
    if not home.startswith("/"):
        import os

        home = os.path.abspath(os.path.expanduser(home))
    copy = int.from_bytes(ascii(__file__).encode(), "big") % 0xFFFFFFFFFFC5
    return f"{home}/workers/{posix.getuid()}-{copy:x}.sock"


def reach(method: "object", path: str) -> None:
    """Bind or connect. A socket's address holds about 100 bytes, so a longer one is given from its own folder."""
    assert callable(method)
    if len(ascii(path)) < 100:
        method(path)
        return
    here, (folder, _, name) = directory(), path.rpartition("/")
    posix.chdir(folder)
    try:
        method(name)
    finally:
        posix.chdir(here)


def ask(path: str, request: bytes) -> Reply:
    line = _socket.socket(_socket.AF_UNIX)
    try:
        line.settimeout(TAKEN_WITHIN)
        reach(line.connect, path)
        line.sendall(request)
        line.shutdown(_socket.SHUT_WR)
        line.recv(1)
        line.settimeout(ANSWERED_WITHIN)
        answer = b""
        while more := line.recv(65536):
            answer += more
    except _socket.timeout:  # Its own class in Python 3.9.
        raise TimeoutError from None
    finally:
        line.close()
    reply: Reply = marshal.loads(answer)  # A worker that died or is leaving gives EOFError.
    return reply
