"""A request that fetches the result of an earlier call, and with it the usage that the call lacked."""

from collections.abc import Callable

from msgspec.structs import replace

from burnguard import events as e
from burnguard.policy import Policy
from burnguard.proxy.exchange import Exchange
from burnguard.proxy.paid_paths import Work
from burnguard.usage.response_reader import ResponseReader

_STOPPED = ("completed", "incomplete", "failed", "cancelled", "expired")


class ResultFetch(Exchange):
    def __init__(
        self,
        deferred: e.Deferred,
        work: Work,
        terms: e.Terms | None,
        policy: Policy,
        on_error: Callable[[Exception], object],
    ) -> None:
        """`work` is that of the earlier call. The usage goes to that call's session, whoever fetches it."""
        names = {name: getattr(deferred, name) for name in ("session", "host", "agent", "id", "model")}
        super().__init__(e.Call(**names, source="proxy", terms=terms), policy, work=work, on_error=on_error)
        self._deferred = deferred

    def _content_type(self, given: str) -> str:
        """A batch's results have a line for each request, under a type that does not say so."""
        return "application/jsonl" if self.work.is_batch and "application/json" not in given else given

    def _ending(self, reader: ResponseReader, now: int, *, whole: bool) -> list[e.AnyEvent]:
        tally, deferred = reader.tally, self._deferred
        if tally.is_unfinished or not (tally.ended or (whole and self._readable)):
            return []
        settled = replace(deferred, max_output=0, max_output_nanos=0)
        if tally.tokens():
            return [*super()._ending(reader, now, whole=True), replace(settled, fetched=True)]
        return [settled] if deferred.max_output and tally.status in _STOPPED else []

    def _unanswered(self, now: int, *, abandoned: bool) -> list[e.AnyEvent]:
        return []
