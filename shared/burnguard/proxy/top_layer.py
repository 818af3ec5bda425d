"""Take a connection's events through mitmproxy's layers with fewer turns of the event loop, and fewer system calls.

The same hooks run and the same bytes are sent, each in the same order. The only difference is that the last piece of a
response goes out with the response's end, just after its hook. tests/proxy/test_top_layer.py checks that.
"""

import asyncio
from collections import deque

from mitmproxy import flow
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import HttpStream
from mitmproxy.proxy.layers.http._hooks import HttpResponseHook
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

_LARGEST_JOINED = 256 << 10  # Copying more would cost as much as sending it by itself.
_NEED_NO_WRITE_FIRST = (commands.Log, HttpResponseHook)
_waiting_hooks: set[asyncio.Task[None]] = set()  # The event loop does not keep a task alive.


class TopLayer:
    """Stands between a connection's handler and its layers.

    mitmproxy would keep the connection from timing out while a hook runs. With burn's limit of a week, this need not.
    """

    def __init__(self, handler: ProxyConnectionHandler) -> None:
        self._handler, self._below = handler, handler.layer
        self._loop = asyncio.get_running_loop()
        self._pending: deque[events.Event] = deque()
        self._is_running = False
        self._answered: list[HttpStream] = []

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        """Pieces that are ready for one connection at the same moment go out in one write."""
        unsent: list[commands.SendData] = []
        self._pending.append(event)
        self._is_running = True
        try:
            while self._pending:
                for command in self._below.handle_event(self._pending.popleft()):
                    if piece := _joinable_piece(command):
                        if unsent and piece.connection is not unsent[0].connection:
                            yield _take_joined(unsent)
                        unsent.append(piece)
                        continue
                    if unsent and type(command) not in _NEED_NO_WRITE_FIRST:
                        yield _take_joined(unsent)
                    if isinstance(command, commands.StartHook):
                        self._start(command)
                    else:
                        yield command
            if unsent:
                yield _take_joined(unsent)
            while self._answered:
                _free_if_finished(self._answered.pop())
        finally:
            self._is_running = False

    def _start(self, hook: commands.StartHook) -> None:
        task = asyncio.Task(self._run(hook), loop=self._loop, eager_start=True)
        if not task.done():
            _waiting_hooks.add(task)
            task.add_done_callback(_waiting_hooks.discard)

    async def _run(self, hook: commands.StartHook) -> None:
        await self._handler.master.addons.handle_lifecycle(hook)
        if isinstance(subject := hook.args()[0], flow.Flow) and subject.intercepted:
            await subject.wait_for_resume()
        waiting_layer: object = hook.blocking
        if type(hook) is HttpResponseHook and type(waiting_layer) is HttpStream:
            self._answered.append(waiting_layer)
        if hook.blocking and self._is_running:  # It waited for nothing, so the layers can carry on at once.
            self._pending.append(events.HookCompleted(hook))
        elif hook.blocking:
            await self._handler.server_event(events.HookCompleted(hook))


def _free_if_finished(stream: HttpStream) -> None:
    """A stream refers to itself, so its flow and its prompt would stay in memory until the garbage collector ran."""
    is_done = stream.client_state == stream.server_state == stream.state_done
    if is_done and not (stream.flow.live or stream._paused or stream.child_layer):
        vars(stream).clear()


def _joinable_piece(command: commands.Command) -> commands.SendData | None:
    if type(command) is not commands.SendData or command.connection.transport_protocol != "tcp":
        return None
    return command if len(command.data) <= _LARGEST_JOINED else None


def _take_joined(pieces: list[commands.SendData]) -> commands.SendData:
    joined = commands.SendData(pieces[0].connection, b"".join([piece.data for piece in pieces]))
    pieces.clear()
    return joined
