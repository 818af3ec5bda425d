"""`burn mcp`: a stdio proxy that authorizes each `tools/call`. What it forwards is unchanged, byte for byte."""

import json
import signal
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from msgspec.structs import replace

from burnguard import cards
from burnguard.authorize.answers import Authorization
from burnguard.authorize.check import OPTIONS, check, refuse, wait_for_answer
from burnguard.errors import BurnError
from burnguard.gateway import holds
from burnguard.guards.intents import Intent, InvalidIntent, validate
from burnguard.notices import say_on_stderr
from burnguard.platforms import job, programs, streams
from burnguard.policy.document import unique_keys
from burnguard.store import error_log
from burnguard.tool_calls import intents, pipeline
from burnguard.tool_calls.call import Caller, ToolUse

HOST = "mcp"
MAX_MESSAGE = 64 << 20
GRACE_SECONDS = 2.0
_OPTIONS = replace(OPTIONS, always_refuse_on_fault=True)
_KEYS = frozenset({"method", "params", "id", "name", "arguments"})
_RESULTS = ("tools/call", "tasks/result", "tasks/get")  # A call that runs as a task gives its result to the others.
_decode = json.JSONDecoder(object_pairs_hook=unique_keys).decode


class Proxy:
    """One thread feeds `from_client`, and another `from_server`. Each held call waits in a thread of its own."""

    def __init__(
        self,
        caller: Caller,
        name: str,
        wait: float,
        to_server: Callable[[bytes], None],
        to_client: Callable[[bytes], None],
    ) -> None:
        self._caller, self._name, self._wait = caller, name, wait
        self._to_server, self._to_client = to_server, to_client
        # A client may give two calls the same id, so neither of these holds an id only once.
        self._running = Counter[str]()  # The ids of the calls that wait for a result.
        self._held: dict[threading.Event, str] = {}  # The event that cancels each held call, and that call's id.
        self._counting = threading.Lock()
        self._release = threading.Lock()  # A held call is either cancelled or forwarded, never both.

    def from_client(self, line: bytes) -> None:
        if line.isspace():
            return
        try:
            message = _read(line)
        except (ValueError, RecursionError) as error:
            self._send(_error(None, -32700, f"burn did not forward a message that it cannot read: {error}"))
            return
        if b"\r" in line.rstrip():  # Some servers end a line there, and would find messages that burn has not seen.
            line = line.rstrip().replace(b"\r", b" ") + b"\n"
        match message:
            case list() if any(_method(each) == "tools/call" or isinstance(each, list) for each in message):
                asked = [each["id"] for each in message if _method(each) and "id" in each] or [None]
                self._send([_error(id, -32600, "burn takes tools/call one at a time, not in a batch") for id in asked])
            case {"method": "tools/call"}:
                self._call(message, line)
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                with self._release:
                    for cancelled in [event for event, key in self._held.items() if key == _key(id)]:
                        del self._held[cancelled]
                        cancelled.set()
                    self._to_server(line)
            case _:
                self._forward(message, line)

    def from_server(self, line: bytes) -> None:
        try:
            line = self._scanned(line) if self._running else line
        except Exception as error:  # The call has run, so its result is never lost.
            error_log.record(self._caller.gateway.home, error, "burn mcp")
            say_on_stderr(f"burn could not scan a result: {type(error).__name__}")
        self._to_client(line)

    def close(self) -> None:
        """The client has left, so no approval may start a call now."""
        with self._release:
            while self._held:
                self._held.popitem()[0].set()

    def _call(self, message: dict[str, Any], line: bytes) -> None:
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        tool = params["name"] if isinstance(params.get("name"), str) else ""
        intent = Intent("mcp", server=self._name, tool=tool, arguments=params.get("arguments") or {})

        def ask() -> Authorization:
            try:
                validate(intent)
                result = check(self._caller, intents.use_of(intent, intent.arguments), _OPTIONS)
            except InvalidIntent as error:
                result = refuse(self._caller, error)
            say_on_stderr(result.message)
            return result

        result = ask()
        if not (result.hold_id and self._wait and "id" in message and len(self._held) < holds.MAX_HOLDS):
            self._settle(message, line, result)
            return
        cancelled = threading.Event()
        with self._release:
            self._held[cancelled] = _key(message["id"])

        def wait() -> None:
            last = wait_for_answer(self._caller.gateway, result, ask, self._wait, cancelled.wait)
            with self._release:
                if not cancelled.is_set():
                    del self._held[cancelled]
                    self._settle(message, line, last)

        threading.Thread(target=wait, daemon=True).start()

    def _settle(self, message: dict[str, Any], line: bytes, result: Authorization) -> None:
        if result.allowed:
            self._forward(message, line)
        elif "id" in message:
            content = [{"type": "text", "text": f"{result.rejection} ({result.code})"}]
            refusal = {"content": content, "isError": True, "resultType": "complete"}
            self._send({"jsonrpc": "2.0", "id": message["id"], "result": refusal})

    def _forward(self, message: Any, line: bytes) -> None:
        if _method(message) in _RESULTS and "id" in message:
            with self._counting:
                self._running[_key(message["id"])] += 1
        self._to_server(line)

    def _scanned(self, line: bytes) -> bytes:
        try:
            message = json.loads(line.decode(errors="replace"))
        except ValueError:
            return line
        if not isinstance(message, dict) or "method" in message or _key(message.get("id")) not in self._running:
            return line
        with self._counting:
            self._running -= Counter([_key(message["id"])])
        found = message.get("result") or message.get("error")
        judged = pipeline.judge(self._caller, ToolUse("mcp", None, done=True, output=found), _OPTIONS)
        if not (judged.rulings or judged.faults):  # A harmless result is not worth the lock.
            return line
        decision, rulings, _ = pipeline.submit(judged, [])
        say_on_stderr(cards.card(decision, rulings))
        if not (warning := cards.for_model(decision, rulings)):
            return line
        match found:
            case {"content": list(content)} | {"result": {"content": list(content)}}:
                content.append({"type": "text", "text": warning})
            case {"message": str(text)} if "error" in message:
                message["error"]["message"] = f"{text}\n{warning}"
            case _:
                return line
        return json.dumps(message).encode() + b"\n"

    def _send(self, message: object) -> None:
        self._to_client(json.dumps(message).encode() + b"\n")


def run(caller: Caller, name: str, wait: float, command: Sequence[str]) -> int:
    """Serve until the server has ended, and return its exit code."""
    from_client = streams.take_input()
    try:
        server = job.Popen(programs.runnable(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise BurnError(f"cannot start {command[0]}: {error.strerror}") from None
    assert server.stdin and server.stdout
    to_server, from_server = server.stdin, server.stdout
    # Not sys.stdin and sys.stdout: a thread that is blocked in one of those would keep the interpreter from ending.
    stdin, stdout = open(from_client, "rb", 1 << 16, closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    proxy = Proxy(caller, name, wait, _writer(to_server), _writer(stdout))

    def read_client() -> None:
        try:
            for line in _lines(stdin):
                proxy.from_client(line)
        finally:
            proxy.close()
            with suppress(OSError):
                to_server.close()
            for end in (server.terminate, server.kill):
                with suppress(subprocess.TimeoutExpired):
                    server.wait(GRACE_SECONDS)
                end()

    def read_server() -> None:
        for line in from_server:
            proxy.from_server(line)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: server.send_signal(number))
    relay = threading.Thread(target=read_server, daemon=True)
    relay.start()
    threading.Thread(target=read_client, daemon=True).start()
    ended = threading.Thread(target=server.wait, daemon=True)
    ended.start()
    while ended.is_alive():
        holds.tidy(caller.gateway)
        ended.join(holds.SWEEP_MS / 1000)
    relay.join(GRACE_SECONDS)  # A process that the server left behind may keep its pipe open.
    return server.returncode if server.returncode >= 0 else 128 - server.returncode


def _read(line: bytes) -> Any:
    """Refuse what two parsers could read as two different requests."""
    if len(line) > MAX_MESSAGE:
        raise ValueError(f"it is larger than {MAX_MESSAGE >> 20} MB")
    message = _decode(line.decode("utf-8-sig"))
    for each in message if isinstance(message, list) else [message]:
        keys = [*each] if isinstance(each, dict) else []
        keys += each["params"] if _method(each) == "tools/call" and isinstance(each.get("params"), dict) else ()
        if any(key not in _KEYS and key.casefold() in _KEYS for key in keys):
            raise ValueError("the keys of JSON-RPC are in lower case")
    return message


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """The file's lines. One that is too long is cut one byte past the limit, so that `_read` refuses it."""
    while line := (rest := file.readline(MAX_MESSAGE + 1)):
        yield line
        while len(rest) > MAX_MESSAGE and not rest.endswith(b"\n"):
            rest = file.readline(MAX_MESSAGE + 1)


def _writer(file: IO[bytes]) -> Callable[[bytes], None]:
    lock = threading.Lock()

    def write(line: bytes) -> None:
        with lock, suppress(OSError, ValueError):  # That side has gone, and the proxy is about to end.
            file.write(line)
            file.flush()

    return write


def _method(message: object) -> object:
    return message.get("method") if isinstance(message, dict) else None


def _key(id: object) -> str:
    return repr(id)


def _error(id: object, code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
