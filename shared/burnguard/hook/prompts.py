"""Tell a typed prompt from one that only looks like it.

A host sends a scheduled prompt exactly as it sends a person's, so burn remembers what the session has scheduled.
A prompt given on the command line may be a person's or a script's: the same one a third time is taken for a script's.
"""

from collections.abc import Iterable

from msgspec import Struct

from burnguard.gateway import Gateway
from burnguard.store.caches import forget_old, load, save

_KEPT = 64
_COMPARED = 200  # Only this many characters are compared, since hosts shorten the prompts that they list.
_FIRES_WITHIN_MS = 3000
_TYPED_TIMES = 2  # How often the same prompt on a command line still counts as a person's.


class _SeenPrompts(Struct):
    # By the digest of a text, the ids of the prompts with it that count as typed. A scheduled text has no ids.
    prompts: dict[str, list[str]] = {}
    due: list[int] = []  # The times of scheduled prompts whose text is not known beforehand.


class Prompts:
    def __init__(self, gateway: Gateway, session: str) -> None:
        self._gateway = gateway
        self._file = gateway.home / "prompts" / gateway.digest(session.encode())
        self._known = load(self._file, _SeenPrompts) or _SeenPrompts()

    def schedule(self, texts: Iterable[str], due: Iterable[int] = ()) -> None:
        now = self._gateway.clock()
        prompts = self._known.prompts | {self._digest(text, _COMPARED): list[str]() for text in texts}
        self._keep(_SeenPrompts(prompts, [max(now, at) for at in due] or self._known.due))

    def expect_continuation(self) -> None:
        """Another hook keeps restarting the turn that has just ended. The host sends its words as a prompt."""
        self.schedule((), [self._gateway.clock()])

    def typed(self, text: str, id: str, *, headless: bool) -> bool:
        known, now = self._known, self._gateway.clock()
        if known.prompts.get(self._digest(text, _COMPARED)) == []:
            return False
        if any(at <= now < at + _FIRES_WITHIN_MS for at in known.due):
            return False
        if not headless:
            return True
        digest = self._digest(text)
        ids = list(dict.fromkeys([*known.prompts.get(digest, ()), id]))[:_TYPED_TIMES]
        self._keep(_SeenPrompts(known.prompts | {digest: ids}, known.due))
        return id in ids

    def _digest(self, text: str, length: int | None = None) -> str:
        return self._gateway.digest(text.strip()[:length].encode())

    def _keep(self, known: _SeenPrompts) -> None:
        if known == self._known:
            return
        if not self._file.exists():
            forget_old(self._file.parent)
        save(self._file, _SeenPrompts(dict(list(known.prompts.items())[-_KEPT:]), known.due[:_KEPT]))
