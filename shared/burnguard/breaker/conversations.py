"""What the breaker remembers of the conversations that the proxy reads.

One session can hold many conversations, and a limit that trips in one refuses no other. A conversation has the time
and the dollars since a person wrote in it. Its steps belong to threads, since one prompt can be run many times at once.
"""

from burnguard import events as e
from burnguard.breaker import charges, recent_calls
from burnguard.breaker.pieces import Charge, RecentCalls, Session
from burnguard.breaker.state import Piece, State

# A request that seems to take longer has spanned the machine's sleep.
LONGEST_REQUEST_MS = e.HOUR
_MOST_STOPS = 64
_STOP_SHOWN_MS = e.DAY


class Conversation(Piece):
    at: int = 0
    floors: dict[str, int] = {}  # The session's at its last request. One that has moved since was reset.
    resets: dict[str, int] = {}  # By limit, how often it was reset for this conversation alone.
    just_reset: list[str] = []  # Those of the limits that were reset so since its last request.
    announced: dict[str, int] = {}  # By limit, the level of its last verdict.
    answered_at: int = 0
    busy_ms: int = 0  # The time in which a local model worked on any of its requests.
    nanos: int = 0
    # Its latest request, and how many times in a row that has had the same answer.
    request: str = ""
    answer: str = ""
    same_answers: int = 0
    open_call: str = ""


class Thread(Piece):
    KIND = "ConversationThread"

    at: int = 0
    number: int = 0  # Of the last turn whose steps were counted.
    recent: RecentCalls | None = None
    since_news: int = 0  # The steps since one that had not been seen before, that one included.
    # The most repeated step of the last turn: its tool, its count, and how much of that came with nothing new between.
    tool: str = ""
    count: int = 0
    unbroken: int = 0
    is_long_cycle: bool = False  # The count takes in calls from before the last ones.


class Asked(Piece):
    """One request of a conversation, under its call's id."""

    at: int = 0
    conversation: str = ""
    agent: str = ""
    is_local: bool = False
    nanos: int = 0  # What it has added to its conversation.
    arrived: list[tuple[str, int]] = []  # For `burn why`: each new result's tool and size. A prompt has no tool.


class Stops(Piece):
    """A session's stopped conversations, oldest first. They stay stopped while its other conversations go on."""

    at: int = 0
    latest: dict[str, tuple[int, int, e.Finding]] = {}  # By limit and conversation: the time, the epoch and the STOP.


def forget(state: State, before: int) -> None:
    kinds: tuple[type[Conversation | Thread | Asked | Stops], ...] = (Conversation, Thread, Asked, Stops)
    for kind in kinds:
        for id, name in [(id, name) for id, name, piece in state.all(kind) if piece.at < before]:
            state.drop(kind, id, name)


def of_call(state: State, call: e.Call) -> Conversation:
    return (call.turn and state.get(Conversation, call.session, call.turn.conversation)) or Conversation()


def thread_of(state: State, call: e.Call) -> Thread:
    return (call.turn and state.get(Thread, call.session, call.turn.thread)) or Thread()


def was_reset(conversation: Conversation, session: Session, limit: str) -> bool:
    """Whether a limit's count was restarted since the conversation's last request."""
    in_whole_session = bool(conversation.at) and conversation.floors.get(limit, 0) != session.floors.get(limit, 0)
    return in_whole_session or limit in conversation.just_reset


def epoch_of(conversation: Conversation, session: Session, limit: str) -> int:
    """A number that goes up each time that the limit's count is restarted for this conversation."""
    return session.floors.get(limit, 0) + conversation.resets.get(limit, 0)


def reset(state: State, session: Session, override: e.Override) -> None:
    """Restart the counts of one conversation. Each limit does so when the next request comes."""
    conversation = state.edit(Conversation, override.session, override.conversation)
    for limit in override.limits:
        conversation.resets[limit] = conversation.resets.get(limit, 0) + 1
        conversation.just_reset.append(limit)
        conversation.announced.pop(limit, None)
        state.edit(Stops, override.session).latest.pop(f"{limit} {override.conversation}", None)
        session.tripped.pop(limit, None)


def note_steps(state: State, call: e.Call, turn: e.Turn, epoch: int, now: int, *, with_earlier: bool) -> None:
    """Count the steps that a request brings. They have happened, whether or not the request is then refused."""
    if not turn.steps:
        return
    thread = state.edit(Thread, call.session, turn.thread)
    if thread.recent is None or thread.recent.epoch != epoch:
        thread.recent, thread.count = RecentCalls(epoch), 0
    if thread.at and turn.number <= thread.number:
        return
    recent, thread.at, thread.number = thread.recent, now, turn.number
    for step in turn.earlier if with_earlier else ():
        _count_step(thread, recent, step)
    if turn.steps[0].may_be_prompt and 0 < of_call(state, call).answered_at <= now - recent_calls.PAUSE_MS:
        recent_calls.start_over(recent)
    counted = [(_count_step(thread, recent, step), step.name, step.digest) for step in turn.steps]
    count, thread.tool, digest = max(counted)
    thread.count = count if recent.since_change else 0
    if count > 1:
        is_same_call = [each == digest for each, _ in recent.calls]
        thread.is_long_cycle = count > sum(is_same_call) + 1
        thread.unbroken = count if thread.since_news > len(is_same_call) else sum(is_same_call[-thread.since_news :])


def _count_step(thread: Thread, recent: RecentCalls, step: e.Step) -> int:
    """Return how many times in a row the step's call has now given this result."""
    is_news = (step.digest, step.result) not in recent.calls
    count = 1
    if not is_news and step.result == next(result for each, result in reversed(recent.calls) if each == step.digest):
        count += recent_calls.repeats(recent, step.digest, returned_only=True)
    elif step.may_be_prompt and all(result != step.result for _, result in recent.calls):
        recent_calls.start_over(recent)  # New words may be a person's.
    recent_calls.add_call(recent, step.digest, step.effect)
    recent_calls.add_result(recent, step.digest, step.result)
    thread.since_news = 1 if is_news else thread.since_news + 1
    return 0 if step.effect in recent_calls.NEVER_A_LOOP else count


def note_request(state: State, session: Session, call: e.Call, turn: e.Turn, now: int) -> None:
    """Note a request before it is judged. The limits have seen by now whether they were reset."""
    conversation = state.edit(Conversation, call.session, turn.conversation)
    conversation.at, conversation.just_reset = now, []
    if conversation.floors != session.floors:
        conversation.floors = dict(session.floors)
    session.shows_results |= bool(turn.steps) and not turn.attended
    is_back_to_back = not conversation.open_call and now - conversation.answered_at < recent_calls.PAUSE_MS
    was_refused = any(level > e.SEVERITY["STOP"] for level in conversation.announced.values())
    if conversation.request != call.digest or not (is_back_to_back or was_refused):
        conversation.request, conversation.answer, conversation.same_answers = call.digest, "", 0


def note_admitted(state: State, session: Session, call: e.Call, now: int) -> None:
    if not (turn := call.turn):
        return
    arrived = [(step.name, step.size) for step in turn.steps] or [("", turn.prompt_size)]
    asked = Asked(now, turn.conversation, call.agent, bool(call.upstream), call.nanos or 0, arrived)
    state.put(asked, call.session, call.id)
    conversation = state.edit(Conversation, call.session, turn.conversation)
    conversation.open_call = call.id
    conversation.nanos += asked.nanos


def note_end(state: State, session: Session, event: e.Usage | e.CallEnd, now: int) -> None:
    """An end can be reported twice, the second time with better figures."""
    if event.source != "proxy" or not (asked := state.get(Asked, event.session, event.id)):
        return
    conversation = state.edit(Conversation, event.session, asked.conversation)
    charge = state.get(Charge, event.session, charges.key_of("proxy", event.id)) or Charge()
    nanos = 0 if charge.stage == "none" else charge.nanos or 0
    if nanos != asked.nanos:
        conversation.nanos = max(0, conversation.nanos + nanos - asked.nanos)
        state.edit(Asked, event.session, event.id).nanos = nanos
    is_latest = conversation.open_call == event.id
    if is_latest:
        conversation.open_call = ""
    if isinstance(event, e.CallEnd) and event.outcome != "ran":
        return
    if asked.is_local:
        conversation.busy_ms += min(max(0, now - max(asked.at, conversation.answered_at)), LONGEST_REQUEST_MS)
    conversation.answered_at = now
    if is_latest:
        # The proxy reads an answer only once it has seen the request before, so the first one is taken on trust.
        is_same = event.answer and conversation.answer in ("", event.answer)
        conversation.same_answers = conversation.same_answers + 1 if is_same else 1
        conversation.answer = event.answer


def note_verdicts(state: State, session: Session, call: e.Call, found: dict[str, e.Finding], now: int) -> None:
    if not (call.turn and (found or of_call(state, call).announced)):
        return
    conversation = state.edit(Conversation, call.session, call.turn.conversation)
    stops = state.edit(Stops, call.session)
    for limit in conversation.announced:
        stops.latest.pop(f"{limit} {call.turn.conversation}", None)
    conversation.announced = {limit: finding.level for limit, finding in found.items()}
    for limit, finding in found.items():
        if finding.verdict == "STOP":
            stops.latest[f"{limit} {call.turn.conversation}"] = now, session.floors.get(limit, 0), finding
    stops.at, stops.latest = now, dict(list(stops.latest.items())[-_MOST_STOPS:])


def is_news(state: State, call: e.Call, finding: e.Finding) -> bool:
    """Each conversation hears of each level once."""
    return finding.level > of_call(state, call).announced.get(finding.limit, 0)


def latest_stop(state: State, id: str, session: Session, limit: str, now: int) -> e.Finding | None:
    """The newest STOP by this limit that still holds in one of a session's conversations."""
    for at, epoch, finding in reversed((state.get(Stops, id) or Stops()).latest.values()):
        if finding.limit == limit and epoch == session.floors.get(limit, 0) and now - at < _STOP_SHOWN_MS:
            return finding
    return None
