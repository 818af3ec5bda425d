"""Tell a second delivery of a hook's event from a new call that has the same id.

A host's call id proves nothing alone: some model servers give every call the same one, and two calls in one response
can then be equal byte for byte. What does differ is how they arrive. An event is a second delivery if it equals one
that came a moment ago, and

1. it comes from the same run of the hook, which has tried again; or
2. it comes through a wiring that has not delivered that one yet, such as a plugin beside a settings file. Each wiring
   delivers each call once, so three deliveries through each of two wirings are three calls; or
3. it comes through the same wiring, nothing has happened to the call since, and its id has never been reused. A host
   can list one command twice, and that looks exactly like two parallel twins. If the id is then reused, they were
   twins after all, and the second is counted late.

A door leaves such an event's `id` empty and fills in its `delivery`. The event is recorded under an id of its own,
so the rest of the breaker meets only unique ids. A second delivery is recorded as a `Joined` that names the first.
"""

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.pieces import Delivered, Deliveries, Reservation, Session
from burnguard.breaker.state import State

KINDS = (e.Tool, e.ToolResult, e.Spawn, e.SpawnRefused, e.Prompt)  # The events that come with a `delivery`.
WINDOW_MS = e.MINUTE  # A host runs all its hooks for one call together, and gives each 30 seconds.
MAX_RECENT = 512
_REQUESTS = (e.Tool, e.Spawn, e.Prompt)


def first_delivery(state: State, event: e.Event, now: int) -> Delivered | None:
    """The earlier event that this one delivers again, if there is one."""
    delivery, known = _look_up(state, event)
    equal = [each for each in _recent(known, now) if _is_equal(each, event)]
    retried = (each for each in equal if delivery.run in (each.runs.get(delivery.via), each.repeats.get(delivery.via)))
    if found := next(retried, None) or next((each for each in equal if delivery.via not in each.runs), None):
        return found
    if not (equal and delivery.call and known.requests <= 1 and equal[-1] is known.recent[-1]):
        return None
    last = equal[-1]
    has_started = (
        isinstance(event, e.Spawn) and _was_admitted(last) and not state.get(Reservation, event.session, last.id)
    )
    return None if has_started or delivery.via in last.repeats else last


def verdict_still_holds(recorded: e.Decision | None, fresh: e.Decision | None) -> bool:
    """Whether a second delivery may get the first one's verdict. If not, it is judged as a new call."""
    recorded, fresh = recorded or e.Decision(), fresh or e.Decision()
    if recorded.blocked and not fresh.blocked:
        return False
    answered = {(f.limit, f.digest, f.question) for f in recorded.findings if f.refuses or f.lifted}
    # A limit that counts the request itself has counted the first delivery, so it must not refuse the second.
    return all((f.limit, f.digest, f.question) in answered for f in fresh.findings if f.refuses and not f.asked)


def second_delivery(event: e.Event, first: Delivered) -> e.Joined | None:
    """The event that records a second delivery. A retry needs none."""
    delivery = _delivery(event)
    if delivery.run in (*first.runs.values(), *first.repeats.values()):
        return None
    return e.Joined(session=event.session, host=event.host, id=next(iter(first.runs.values())), delivery=delivery)


def overlooked_twin[E: e.Event](state: State, event: E, now: int) -> E | None:
    """The request that was taken for a second delivery, now that this one shows that the id is reused."""
    delivery, known = _look_up(state, event)
    last = next(reversed(_recent(known, now)), None)
    if last is None or delivery.via not in last.repeats or not isinstance(event, _REQUESTS):
        return None
    if isinstance(event, e.Spawn):  # If its child has started, that has counted it.
        uncounted = last.kind == "Spawn" and last.spawns == (state.get(Session, event.session) or Session()).spawns
    else:
        uncounted = _is_equal(last, event)
    return replace(event, delivery=replace(delivery, run=last.repeats[delivery.via])) if uncounted else None


def with_own_id[E: e.Event](state: State, event: E) -> E:
    """A request gets an id that no other has. A result or a failure gets the id of its request."""
    delivery, known = _look_up(state, event)
    if isinstance(event, e.SpawnRefused) and (spawn := _failed_spawn(known, event)):
        return replace(event, id=spawn.id)
    if not delivery.call:
        return replace(event, id=delivery.run)
    number = known.requests + isinstance(event, _REQUESTS)
    return replace(event, id=delivery.call if number <= 1 else f"{delivery.call[:900]} #{number}")


def note(state: State, session: Session, record: e.Record) -> None:
    """Fold in a record that has a `delivery`."""
    event, delivery = record.event, _delivery(record.event)
    known = state.edit(Deliveries, event.session, _name(delivery))
    known.at, known.recent = record.at, _recent(known, record.at)[1 - MAX_RECENT :]
    if isinstance(event, e.Joined):
        if first := next((each for each in reversed(known.recent) if event.id in each.runs.values()), None):
            (first.repeats if delivery.via in first.runs else first.runs)[delivery.via] = delivery.run
            first.spawns = session.spawns
        return
    new = Delivered(record.at, type(event).__name__, event.id, _content(event), record.decision)
    new.runs = {delivery.via: delivery.run}
    if known.recent and delivery.run in (last := known.recent[-1]).repeats.values():  # It is the overlooked twin.
        new.content, new.runs, last.repeats = last.content, last.repeats, {}
    if isinstance(event, e.SpawnRefused) and (spawn := _failed_spawn(known, event)):
        spawn.failed = True
    known.recent.append(new)
    known.requests += isinstance(event, _REQUESTS)


def _failed_spawn(known: Deliveries, failure: e.SpawnRefused) -> Delivered | None:
    """Some hosts report burn's own refusals as failures too. Those come first, so that they release no other spawn."""
    spawns = (each for each in reversed(known.recent) if each.kind == "Spawn" and not each.failed)
    digest = _delivery(failure).digest
    return max(spawns, key=lambda each: (each.content.startswith(digest), not _was_admitted(each)), default=None)


def _delivery(event: e.Event) -> e.Delivery:
    assert event.delivery
    return event.delivery


def _look_up(state: State, event: e.Event) -> tuple[e.Delivery, Deliveries]:
    delivery = _delivery(event)
    return delivery, state.get(Deliveries, event.session, _name(delivery)) or Deliveries()


def _name(delivery: e.Delivery) -> str:
    return f"call {delivery.call}" if delivery.call else f"digest {delivery.digest}"


def _recent(known: Deliveries, now: int) -> list[Delivered]:
    return [each for each in known.recent if abs(now - each.at) < WINDOW_MS]


def _content(event: e.Event) -> str:
    return f"{_delivery(event).digest} {event.agent}"


def _is_equal(earlier: Delivered, event: e.Event) -> bool:
    return earlier.kind == type(event).__name__ and earlier.content == _content(event)


def _was_admitted(earlier: Delivered) -> bool:
    return not (earlier.decision and earlier.decision.blocked)
