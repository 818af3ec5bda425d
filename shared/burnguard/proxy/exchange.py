"""One model call that the proxy has admitted: read its response as it passes, and report how the call ended."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mitmproxy import http

from burnguard import events as e
from burnguard import hosts
from burnguard.errors import BurnError
from burnguard.gateway.intake import MAX_NAME, MAX_NANOS, MAX_TOKENS
from burnguard.policy import Policy
from burnguard.proxy.conversation.turns import ReadAnswer
from burnguard.proxy.decoding import decoder
from burnguard.usage.prices import name_to_price, price
from burnguard.usage.records import PLAN_WINDOWS
from burnguard.usage.response_reader import ResponseReader
from burnguard.usage.responses import side_events

_BATCH_BYTES = 64 << 10  # Reading many events at once costs a fraction of reading each.
_PLAN_HEADERS = [each for host in hosts.manifests() if host.requests for each in host.requests.plan_headers.items()]


class Exchange:
    def __init__(
        self,
        call: e.Call,
        policy: Policy,
        *,
        several_prompts: bool,
        on_error: Callable[[Exception], object],
        known_host: bool = False,
        read_answer: ReadAnswer | None = None,
    ) -> None:
        """`known_host` says that the client keeps a transcript, which may pair with this call by size."""
        self.call, self._policy, self._several_prompts = call, policy, several_prompts
        self._on_error, self._known_host = on_error, known_host
        self._read_answer, self._answer = read_answer, ""
        self._reader: ResponseReader | None = None
        self._unread = bytearray()
        self._readable = True
        self._reported: list[e.AnyEvent] = []

    def watch(self, response: http.Response) -> None:
        self._reader = ResponseReader(response.headers.get("content-type", ""), several_prompts=self._several_prompts)
        try:
            self._decode = decoder(response.headers.get("content-encoding", ""))
        except KeyError:
            self._readable = False
        response.stream = self._pass_on_and_read

    def end_if_complete(self, now: int) -> list[e.AnyEvent]:
        """The call's end, if the client has the last event. It may send its next request before this body closes."""
        if not self._reader or (self._reported and not self._unread):
            return []
        if self._unread:  # Nothing is unread if the last event filled a batch.
            self._read()
        return self._unless_reported(self._ending(self._reader, now, whole=True)) if self._reader.tally.ended else []

    def end(self, now: int, *, whole: bool, abandoned: bool = False) -> list[e.AnyEvent]:
        """`whole` says that the body ended cleanly, and `abandoned` that the client left after the server was asked."""
        if self._reader is None:
            return self._unless_reported(self._estimated(now) if abandoned else self._released())
        self._read(last=True)
        return self._unless_reported(self._ending(self._reader, now, whole=whole))

    def _pass_on_and_read(self, chunk: bytes) -> Iterator[bytes]:
        # This is a generator so that the reading happens after the chunk is sent. An empty chunk would end the body.
        if chunk:
            yield chunk
            self._unread += chunk
            if len(self._unread) >= _BATCH_BYTES:
                self._read()

    def _read(self, *, last: bool = False) -> None:
        data, self._unread = bytes(self._unread), bytearray()
        if not (self._reader and self._readable):
            return
        try:
            for piece in self._decode(data):
                self._reader.feed(piece)
            if last:
                self._reader.finish()
        except Exception as error:  # Raising would drop a chunk or hang the response. The call keeps its estimate.
            self._on_error(error)
            self._readable = False

    def _ending(self, reader: ResponseReader, now: int, *, whole: bool) -> list[e.AnyEvent]:
        call, tally = self.call, reader.tally
        self._note_answer(reader)
        tokens, pair = tally.tokens(), storable(tally.id)
        terms = tally.terms(call.terms.provider if call.terms else "")
        if side := tally.side_calls(terms):
            tokens = tokens or e.Tokens()  # A response may end right after a compaction.
        if tokens is None or tokens.total > MAX_TOKENS:
            if tally.only_loaded_model:
                return self._released()
            return self._estimated(now, reader.output_seen(), pair, storable(tally.model))
        cut = tally.has_only_opening_figures or not (tally.ended or (whole and self._readable))
        unreported = max(0, reader.output_seen() - tokens.output) if cut else 0
        model = name_to_price(call.model, storable(tally.model), self._policy, terms)
        cost_of = partial(cost_at, now, self._policy)
        nanos, basis = cost_of(model, tokens + e.Tokens(output=unreported), terms)
        usage = e.Usage(
            **self._call_fields(),
            tokens=tokens,
            nanos=nanos,
            model=model,
            pair=pair,
            by_size=self._known_host,
            estimate=unreported,
            answer=self._answer,
            basis=basis,
            terms=terms,
        )
        return [*side_events(usage, side, cost_of), usage]

    def _note_answer(self, reader: ResponseReader) -> None:
        read, self._read_answer = self._read_answer, None  # Only once, since the end can be found twice.
        try:
            self._answer = read(reader.start_of_body) if read else self._answer
        except Exception as error:  # The usage must still be recorded.
            self._on_error(error)

    def _estimated(self, now: int, output: int = 0, pair: str = "", served: str = "") -> list[e.AnyEvent]:
        """The end of a call that ran and reported no usage. `served` is the server's name for the model."""
        call = self.call
        model = name_to_price(call.model, served, self._policy, call.terms)
        nanos, basis = cost_at(now, self._policy, model, e.Tokens(call.estimate, output=output), call.terms)
        priced: dict[str, Any] = {"nanos": nanos, "basis": basis, "model": model}
        return [e.CallEnd(**self._call_fields() | priced, estimate=output, pair=pair, answer=self._answer)]

    def _released(self) -> list[e.AnyEvent]:
        return [e.CallEnd(**self._call_fields(), outcome="released")]

    def _call_fields(self) -> dict[str, Any]:
        return {name: getattr(self.call, name) for name in ("session", "host", "agent", "id", "source")}

    def _unless_reported(self, ending: list[e.AnyEvent]) -> list[e.AnyEvent]:
        """An end can be found twice: at the last event, and when the body closes."""
        reported, self._reported = self._reported, ending
        return [] if ending == reported else ending


def storable(name: str) -> str:
    """A name that the journal accepts. With a long one, or half a character, the call would go unchecked."""
    return name[:MAX_NAME].encode(errors="replace").decode()


def cost_at(now: int, policy: Policy, model: str, tokens: e.Tokens, terms: e.Terms | None) -> e.Cost:
    try:
        nanos, basis = price(model, tokens, now, policy, terms)
    except BurnError:  # Without a price table the tokens still count.
        return e.Cost(None)
    return e.Cost(nanos and min(nanos, MAX_NANOS), basis)


def plan_usage(headers: http.Headers, call: e.Call) -> list[e.AnyEvent]:
    """The plan windows that a subscription's backend reports with each response."""
    readings: list[e.AnyEvent] = []
    for name, prefix in _PLAN_HEADERS:
        if f"{prefix}used-percent" not in headers:
            continue
        percent, minutes, resets = (
            _number(headers.get(prefix + field, "")) for field in ("used-percent", "window-minutes", "reset-at")
        )
        if percent is not None and minutes != 0:
            window = PLAN_WINDOWS.get(int(minutes or 0), name)
            resets_at = round(resets * 1000) if resets else None
            readings.append(
                e.PlanUsage(session=call.session, host=call.host, window=window, percent=percent, resets_at=resets_at)
            )
    return readings


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if 0 <= value < 10**12 else None
