"""Advice for the person, from the usage that a hook has just read. It never blocks, and each piece is said once."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from burnguard.events import MINUTE, NANOS_PER_USD
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.store.caches import forget_old, load, save
from burnguard.store.lock import Busy, locked
from burnguard.text import count, dollars
from burnguard.usage.records import Response
from burnguard.usage.rewrites import CAUSES, Cause, cause, is_rewrite, write_price

_RECENT_MS = 10 * MINUTE
_KEPT = 200
_PATIENCE = 0.05


class _Advice(Struct, frozen=True):
    large: bool = False  # The context is over the level, and that has been noted.
    rewrites: tuple[str, ...] = ()  # The ids of the responses whose cache rewrite has been noted.
    # What has yet to be shown to the person, since not every hook's reply reaches them.
    context: int = 0
    costs: tuple[tuple[int, int, Cause], ...] = ()  # Of each rewrite: nanodollars, tokens and the likely cause.


class Advisor:
    def __init__(self, gateway: Gateway, session: str) -> None:
        self._gateway = gateway
        self._file = gateway.home / "advice" / gateway.digest(session.encode())

    def note(self, responses: Sequence[Response], policy: Policy, *, behind: bool, resumed: bool = False) -> None:
        """`behind`: newer responses are still to be read. `resumed`: these are from before the session's start."""
        if not responses:
            return
        levels, since = policy.advisories, self._gateway.clock() - _RECENT_MS
        last = None if behind else next((each for each in reversed(responses) if not each.agent), None)
        costly = {
            each.id: (nanos, each.cache_write, cause(each, first=not each.idle))
            for each in responses
            if is_rewrite(each) and not resumed and (each.at > since or each is last)
            if levels.rewrite_usd and (nanos := write_price(each, policy) or 0) >= levels.rewrite_usd * NANOS_PER_USD
        }

        def noted(old: _Advice) -> _Advice:
            new = {id: cost for id, cost in costly.items() if id not in old.rewrites}
            old = replace(old, rewrites=(*old.rewrites, *new)[-_KEPT:], costs=(*old.costs, *new.values())[-_KEPT:])
            large = last.context > levels.context_tokens if last and levels.context_tokens else old.large
            return (
                old if large == old.large else replace(old, large=large, context=large * (last.context if last else 0))
            )

        self._change(noted)

    def take(self) -> str:
        """The advice that has not been shown yet. After this, it counts as shown."""
        waiting = self._change(lambda old: replace(old, context=0, costs=()))
        lines = []
        if waiting.context:
            lines.append(
                f"burn: the context is at {count(waiting.context)} tokens, and every turn sends it all again."
                " Compact it, or start a new session for the next task."
            )
        if waiting.costs:
            nanos, tokens, causes = zip(*waiting.costs, strict=True)
            turns = "a turn" if len(nanos) == 1 else f"{len(nanos)} turns"
            why = ", ".join(CAUSES[each] for each in dict.fromkeys(causes))
            lines.append(
                f"burn: {turns} rewrote {count(sum(tokens))} tokens of the prompt cache, {dollars(sum(nanos))} at list"
                f" prices ({why}). See `burn rewrites`."
            )
        return "\n".join(lines)

    def _change(self, change: Callable[[_Advice], _Advice]) -> _Advice:
        """Make a change, and return the advice as it was before, or none if nothing changed.

        It takes a lock because parallel hooks read the same responses.
        """
        old = load(self._file, _Advice) or _Advice()
        if change(old) != old:
            with suppress(Busy, OSError), locked(self._gateway.home / "advice.lock", _PATIENCE):
                if not self._file.exists():
                    forget_old(self._file.parent)
                old = load(self._file, _Advice) or _Advice()
                save(self._file, change(old))
                return old
        return _Advice()
