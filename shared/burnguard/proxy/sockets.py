"""A WebSocket to a paid model: count the usage in its messages, and end it between two responses on a STOP."""

import re

from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage
from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.notices import Notices
from burnguard.policy import Policy
from burnguard.proxy import refusals
from burnguard.proxy.exchange import call_fields, cost_at, is_paid, provider_of, storable
from burnguard.proxy.internals import close_websocket
from burnguard.proxy.paid_paths import REALTIME, Work, uncounted_notice
from burnguard.proxy.recorder import Recorder
from burnguard.usage.response_tally import UsageTally

_JUDGE_EVERY_MS = 10_000  # Other sessions may spend a cap, so a socket that reports no usage is judged this often.
# A quote inside a string is escaped, so nothing that is said can look like one of these.
_ASKS_FOR_RESPONSE = b'"response.create"'
_RESPONSE_BEGINS = re.compile(rb'"(response\.created|modelTurn)"')
_RESPONSE_ENDS = re.compile(rb'"(response\.done|turnComplete)"')
_MODEL_IN_SETUP = re.compile(rb'\s*\{\s*"setup".*?"model"\s*:\s*"([^"\\]+)"', re.DOTALL)


class Sockets:
    """The open WebSockets whose handshake was judged as a call."""

    def __init__(self, gateway: Gateway, recorder: Recorder, notices: Notices, root: str) -> None:
        self._gateway, self._recorder, self._notices, self._root = gateway, recorder, notices, root
        self._open: dict[http.HTTPFlow, _Socket] = {}

    @property
    def responding(self) -> int:
        return sum(socket.is_responding for socket in self._open.values())

    def open(self, flow: http.HTTPFlow, handshake: e.Call, work: Work) -> None:
        self._open[flow] = _Socket(handshake, work, self._gateway.clock())

    async def read(self, flow: http.HTTPFlow, message: WebSocketMessage) -> None:
        if (socket := self._open.get(flow)) is None:
            return
        now = self._gateway.clock()
        if not message.from_client:
            if tally := socket.read_answer(message.content):
                self._recorder.record(socket.count(tally, self._gateway.policy(self._root), now))
        elif not socket.was_refused and (events := socket.to_judge(message.content, now)):
            decision = await self._recorder.decide(events)
            if decision.blocked:
                socket.was_refused, card = True, cards.card(decision)
                is_googles = "Bidi" in flow.request.path  # The Gemini API has no message for an error.
                close_websocket(flow, "" if is_googles else refusals.socket_event(card), card.partition("\n")[0])
        if socket.was_refused:
            message.drop()

    def end(self, flow: http.HTTPFlow) -> None:
        socket = self._open.pop(flow, None)
        if socket is None or socket.work is not REALTIME or not is_paid(socket.call):
            return
        if socket.is_responding and socket.has_usage:
            self._recorder.record([e.Gap(session=socket.call.session, host=socket.call.host)])
        if socket.is_responding or not socket.has_usage:
            self._notices.say(uncounted_notice(REALTIME.name, socket.call.session), REALTIME.name)

    def end_all(self) -> None:
        for flow in list(self._open):
            self.end(flow)


class _Socket:
    def __init__(self, handshake: e.Call, work: Work, now: int) -> None:
        """The `handshake` shows as an uncounted call, until the first usage takes its place."""
        self.call, self.work = handshake, work
        self.is_responding = self.has_usage = self.was_refused = False
        self._judged_at: int | None = now  # None when there is new usage.

    def to_judge(self, content: bytes, now: int) -> list[e.AnyEvent]:
        """The events that ask whether this message of the client's may go on, if it is time to ask."""
        if setup := _MODEL_IN_SETUP.match(content):
            self.call = replace(self.call, model=storable(setup[1].decode(errors="replace")))
        is_due = self._judged_at is None or abs(now - self._judged_at) >= _JUDGE_EVERY_MS
        if self.is_responding or not (is_due or _ASKS_FOR_RESPONSE in content):
            return []
        self._judged_at = now
        call = replace(self.call, id=e.new_id(), upstream="", pair="", digest="")
        return [call, e.CallEnd(**call_fields(call), outcome="released")]

    def read_answer(self, content: bytes) -> UsageTally | None:
        """Read a message of the server's, and return its usage if it has any."""
        if self.work is not REALTIME:
            return None
        began = self.is_responding or bool(_RESPONSE_BEGINS.search(content))
        self.is_responding = began and not _RESPONSE_ENDS.search(content)
        if b'"usage' not in content:
            return None
        tally = UsageTally()
        tally.add(content)
        return tally

    def count(self, tally: UsageTally, policy: Policy, now: int) -> list[e.AnyEvent]:
        if not (tokens := tally.tokens()):
            return []
        call = replace(self.call, id=e.new_id()) if self.has_usage else self.call
        self.has_usage, self._judged_at = True, None
        terms = tally.terms(provider_of(call))
        nanos, basis = cost_at(now, policy, call.model, tokens, terms)
        return [e.Usage(**call_fields(call), tokens=tokens, nanos=nanos, basis=basis, terms=terms, model=call.model)]
