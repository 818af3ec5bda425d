"""Events that could not be recorded yet. They go ahead of the next batch, so that nothing is judged without them."""

from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from burnguard import events as e

# These have happened whether or not they can be recorded now, and a count would be wrong without them.
_RETRIED_EVENTS = (e.Joined, e.Usage, e.CallEnd, e.Deferred, e.SpawnRefused, e.AgentStop, e.Gap, e.PlanUsage)
MAX_QUEUED = 10_000

Queued = dict[Hashable, e.AnyEvent]


class RetryQueue:
    """Threads may add to it without the lock."""

    def __init__(self) -> None:
        self._events: Queued = {}

    def __bool__(self) -> bool:
        return bool(self._events)

    def add(self, events: Iterable[e.AnyEvent], now: int) -> None:
        """Keep those of the events that must not be lost."""
        for event in events:
            read_again = isinstance(event, e.Usage) and event.source == "transcript"  # By the next hook.
            if isinstance(event, _RETRIED_EVENTS) and not read_again and len(self._events) < MAX_QUEUED:
                if isinstance(event, e.Usage | e.PlanUsage):
                    event = replace(event, at=event.at or now)
                if isinstance(event, e.Usage) and not event.id:  # With an id, it counts once however often it comes.
                    event = replace(event, id=e.new_id())
                self._events[_key(event)] = event

    def peek(self) -> Queued:
        """The events, oldest first. They stay queued until they are passed to `remove`."""
        return self._events.copy()

    def remove(self, recorded: Queued) -> None:
        for key, event in recorded.items():
            if self._events.get(key) is event:
                del self._events[key]

    def clear(self) -> None:
        self._events.clear()


def _key(event: e.AnyEvent) -> Hashable:
    """Events with the same key replace each other, so that what is sent with every request cannot fill the queue."""
    match event:
        case e.Joined():
            return event
        case e.PlanUsage():
            return event.host, event.window
    return object()
