"""Hold a paused agent, by not answering its host until a person has lifted the STOP.

This runs in the hook's own process, so it needs no worker. It takes no lock, and while nothing changes it only looks
at the sizes of a few files.
"""

import gc
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from burnguard.breaker import fold
from burnguard.breaker.judge import judge
from burnguard.breaker.pieces import Pause
from burnguard.breaker.state import State
from burnguard.gateway import Gateway
from burnguard.gateway.status import current_context
from burnguard.hook import terminal
from burnguard.hook.contract import Paused, Reply, Request
from burnguard.platforms import processes, streams
from burnguard.store import error_log, waiters

LOOK_EVERY = 0.5  # Seconds.
SLOWEST_LOOK = 4.0
LOOKS_BETWEEN_READS = 60  # It then reads the state even if no size has changed, in case the last read failed.
RETRY_FAULT_AFTER = 5.0
CPU_SHARE = 0.002  # Where other sessions keep writing, it looks less often in order to stay near this.
_STDOUT = 1


def wait(request: Request, reply: Reply, ask_again: Callable[[], Reply]) -> Reply:
    """The reply to give once the agent may go on. `ask_again` handles the request anew."""
    gc.enable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    host, said = _host(request, reply), None
    while paused := reply.paused:
        if said is None:
            waiters.note_waiting(request.gateway.home, _root_session(request.gateway, paused))
        if paused.limits != said:
            said = paused.limits
            _say_why(request, reply, paused)
        if not _wait_for_news(request.gateway, paused, host):
            return Reply(stderr=paused.reason.encode(), code=1)
        reply = ask_again()
    return reply


def _host(request: Request, reply: Reply) -> str:
    """The process that waits for the reply. A shell between the two may outlive the host."""
    found = terminal.host_process(reply.paused.point.host, request) if reply.paused else None
    return processes.identify(found[0] if found else processes.starter())


def _say_why(request: Request, reply: Reply, paused: Paused) -> None:
    """Some hosts show a hook's output while it runs, though not a sub-agent's. The others show nothing."""
    with error_log.contained(request.gateway.home, "saying why a session is paused"), suppress(BrokenPipeError):
        if reply.stdout:
            os.write(_STDOUT, reply.stdout + b"\n")
        is_shown = reply.stdout and not paused.point.agent
        host = None if is_shown else terminal.host_process(paused.point.host, request)
        if host and not streams.draws_on_terminal(host[0]):  # Its own screen shows what earlier hooks have said.
            terminal.tell(paused.point.host, request, paused.reason)


def _wait_for_news(gateway: Gateway, paused: Paused, host: str) -> bool:
    """Wait until asking again could give another answer. False if the host has gone by then."""
    if paused.unrecorded:
        return _host_stays(host, RETRY_FAULT_AFTER)
    seen, interval, looks = None, LOOK_EVERY, count()
    while _host_stays(host, interval):
        began = time.process_time()
        with error_log.contained(gateway.home, "a paused hook"):  # What cannot be read wakes nobody.
            now = gateway.journal.sizes(), gateway.policy(paused.root), next(looks) // LOOKS_BETWEEN_READS
            if now != seen:
                seen = now
                if not gateway.read(lambda state: _is_unchanged(state, gateway, paused)):
                    return True
        interval = min(max(LOOK_EVERY, (time.process_time() - began) / CPU_SHARE), SLOWEST_LOOK)
    return False


def _is_unchanged(state: State, gateway: Gateway, paused: Paused) -> bool:
    """Whether the same limits would hold the agent now, and the state says that they do."""
    point = fold.moved_to_root(state, paused.point)
    context = current_context(state, point.session, gateway.policy(paused.root), gateway.clock())
    decision, pause = judge(context, point), context.session.pauses.get(point.agent, Pause())
    if not (decision and decision.paused and pause.held):
        return False
    return {finding.limit for finding in decision.findings if finding.refuses} == paused.limits


def _root_session(gateway: Gateway, paused: Paused) -> str:
    with error_log.contained(gateway.home, "a paused hook"):
        return gateway.read(lambda state: fold.moved_to_root(state, paused.point).session)
    return paused.point.session


def _host_stays(host: str, seconds: float) -> bool:
    """Sleep, unless the host ends or stops listening for the reply."""
    return streams.reader_stays(_STDOUT, seconds) and processes.is_running(host) is not False
