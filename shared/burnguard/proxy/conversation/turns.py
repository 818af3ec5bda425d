"""Say what is new in a request: the `Turn` that goes into the journal with its `Call`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from burnguard import events as e
from burnguard import hosts
from burnguard.breaker.recent_calls import LAST_CALLS
from burnguard.gateway import Gateway, signing
from burnguard.proxy.callers import Caller
from burnguard.proxy.conversation import answers, plain_text
from burnguard.proxy.conversation.history import History, Round
from burnguard.proxy.conversation.plain_text import Author
from burnguard.proxy.conversation.steps import StepReader
from burnguard.proxy.conversation.threads import MAX_THREADS, ROUNDS_SEARCHED, Link, Thread, Threads, ends_with_twins
from burnguard.store import error_log
from burnguard.tool_calls import effects, payloads

_WHOLE_SESSION = "session"

# Takes a response's body. It returns the digest of the answer if that is to be compared, and else nothing.
ReadAnswer = Callable[[bytes], str]


class _Wanted(NamedTuple):
    """What has to be read from an answer. For most requests that is nothing."""

    words: bool
    ids: bool
    response: bool


class TurnReader:
    def __init__(self, gateway: Gateway) -> None:
        self._home, self._threads = gateway.home, Threads()
        self.digest = signing.hasher(gateway.home)
        self._steps = StepReader(self.digest, gateway.home)
        self._requests: dict[str, None] = {}

    def read(
        self, history: History | None, request: str, session: str, caller: Caller, *, has_hooks: bool
    ) -> tuple[e.Turn | None, ReadAnswer | None]:
        """`request` is the digest of the whole request. `has_hooks` says that hooks count it under another session."""
        if history is None:
            return None, None
        # A request that is not understood must still meet the budgets.
        with error_log.contained(self._home, "reading a conversation"):
            return self._read(history, request, session, caller, has_hooks)
        return None, None

    def _read(
        self, history: History, request: str, session: str, caller: Caller, has_hooks: bool
    ) -> tuple[e.Turn, ReadAnswer | None]:
        latest, name = history.latest, (session, caller.agent)
        link = self._link(history, name, caller)
        thread = link.thread if link else Thread(self._conversation(history, caller))
        is_new = not link or link.new_rounds > 0
        reply = plain_text.without_additions(latest.reply)
        reply_is_new = thread.reply != hash(reply) if link else _has_new_reply(history, 0)
        needs_history = not (link or history.is_flat) and _repeats_an_action(history)
        if needs_history:
            thread.watch.alert()

        author, steps = self._read_round(latest, thread, reply_is_new=reply_is_new)
        if reply_is_new and not (is_new or latest.results or history.kept_under):
            author = "person"  # A second, different reply to one response is no step of an agent.
        earlier: list[e.Step] = []
        if author == "person":
            thread.id, steps = e.new_id(), []
        elif link:
            earlier = self._earlier_steps(history, link.new_rounds)
        elif history.is_flat or (thread.conversation != _WHOLE_SESSION and _follows_examples(history)):
            author = "unknown"  # It may be one item of a batch whose prompts all begin alike.
        if needs_history and steps:
            earlier = self._earlier_steps(history, LAST_CALLS)

        thread.number += is_new
        thread.reply, thread.answered_alike = hash(reply), False
        self._threads.move(thread, history, name)
        turn = e.Turn(
            conversation=thread.conversation,
            thread=thread.id,
            number=thread.number,
            steps=tuple(steps),
            earlier=tuple(earlier),
            attended=author != "program" and not (caller.agent and thread.conversation == _WHOLE_SESSION),
            prompt_size=len(reply) if author == "person" else 0,
            is_ongoing=history.offers_tools or history.has_response,
            has_hooks=has_hooks and _hooks_stop_loops(caller),
        )
        before = history.round(1)
        wanted = _Wanted(
            words=(turn.is_ongoing and self._was_sent(request)) or ends_with_twins(history),
            ids=history.is_stored or (history.offers_tools and (before is None or before.place < 0)),
            response=history.is_stored,
        )
        if not wanted.words:
            thread.answer = ""
        return turn, partial(self._read_answer, thread, name, wanted) if any(wanted) else None

    def _link(self, history: History, asker: tuple[str, str], caller: Caller) -> Link | None:
        link = self._threads.link(history, asker)
        if not _is_hosts_own(history, caller):
            return link
        if link is None:  # An agent of a known host has one thread, which a compaction does not end.
            thread = self._threads.newest(asker, _WHOLE_SESSION)
            return Link(thread, 1) if thread and not _repeats_an_action(history) else None
        # A context that is too small makes a host compact, try the same request, and compact again.
        was_interrupted = self._threads.newest(asker) is not link.thread
        is_new_try = was_interrupted and not link.new_rounds and plain_text.is_automatic(history.latest.reply)
        return Link(link.thread, 1) if is_new_try else link

    def _conversation(self, history: History, caller: Caller) -> str:
        """It is named by its opening, so a restart of the proxy, or a client that shortens the middle, keeps it."""
        if _is_hosts_own(history, caller):
            return _WHOLE_SESSION
        opening = (caller.agent, history.instructions(), history.kept_under or history.task)
        return self.digest("\0".join(opening).encode(errors="replace"))

    def _read_round(self, round: Round, thread: Thread | None, *, reply_is_new: bool) -> tuple[Author, list[e.Step]]:
        """Who wrote last on the user's side, and the steps. The thread has the response if the request lacks it."""
        reply = plain_text.without_additions(round.reply)
        kept, watch = thread if round.place < 0 else None, thread.watch if thread else None
        if round.results:
            actions = kept.awaited if kept else [self._steps.action(call, watch) for call in round.calls]
            # Some clients add the same words after every result. Only words that are new can be a person's.
            typed = bool(reply and reply_is_new and not (round.media or plain_text.is_automatic(reply)))
            if typed or any(_quotes_a_person(result.output) for result in round.results):
                return "person", []
            asked = any(effects.asks_a_person(action.name) for action in actions)
            return "unknown" if asked else "program", self._steps.of_tools(actions, round)
        if plain_text.is_automatic(reply):
            return "program", self._steps.of_automatic_prompt(round)
        action = kept.said if kept else None
        if round.place >= 0 and not round.calls:
            action = self._steps.action(plain_text.action_in(round.text), watch)
        if action is None:
            return "person", []
        author = plain_text.author_of(reply, action.name)
        return author, [] if author == "person" else self._steps.of_text(action, round, author)

    def _earlier_steps(self, history: History, rounds: int) -> list[e.Step]:
        """The steps of the rounds before the latest, back to a person's message, oldest first."""
        found: list[e.Step] = []
        for back in range(1, rounds):
            if len(found) >= LAST_CALLS or (round := history.round(back)) is None:
                break
            author, steps = self._read_round(round, None, reply_is_new=_has_new_reply(history, back))
            if author == "person":
                break
            found[:0] = steps
        return found

    def _was_sent(self, request: str) -> bool:
        if request in self._requests:
            return True
        self._requests[request] = None
        if len(self._requests) > MAX_THREADS:
            del self._requests[next(iter(self._requests))]
        return False

    def _read_answer(self, thread: Thread, asker: tuple[str, str], wanted: _Wanted, body: bytes) -> str:
        names = answers.ids_in(body) if wanted.ids else []
        if wanted.response:
            name, response = answers.stored_response(body)
            names += [name] if name else []
            thread.awaited = [self._steps.action(call, None) for call in response.calls]
            thread.said = self._steps.action(plain_text.action_in(response.text), None) if response.text else None
        self._threads.add_answer(thread, names, asker)
        if not wanted.words:
            return ""
        answer = self.digest(answers.words_in(body).encode(errors="replace"))
        thread.answered_alike, thread.answer = thread.answer in ("", answer), answer
        return answer


def _is_hosts_own(history: History, caller: Caller) -> bool:
    """Whether it is the work of an agent in a session that a known host has named. All those work for one person."""
    return bool(caller.client and caller.session and history.offers_tools)


def _hooks_stop_loops(caller: Caller) -> bool:
    requests = hosts.manifest(caller.client).requests
    return bool(requests and requests.hooks_stop_loops)


def _has_new_reply(history: History, back: int) -> bool:
    round, before = history.round(back), history.round(back + 1)
    if not (round and round.reply and before):
        return True
    return plain_text.without_additions(round.reply) != plain_text.without_additions(before.reply)


def _quotes_a_person(output: object) -> bool:
    return plain_text.quotes_a_person(next(payloads.texts(output), ""))


def _recent_rounds(history: History) -> list[Round]:
    return [round for back in range(1, ROUNDS_SEARCHED + 1) if (round := history.round(back)) and round.place >= 0]


def _follows_examples(history: History) -> bool:
    """Whether a prompt lies shortly before the latest round, after responses that may have been examples."""
    return any(
        round.reply and not round.results and plain_text.author_of(round.reply, plain_text.REPLY) != "program"
        for round in _recent_rounds(history)
    )


def _repeats_an_action(history: History) -> bool:
    """A quick look, which spares a healthy conversation the hashing of all its recent results."""

    def actions(round: Round) -> list[bytes]:
        calls = round.calls or [plain_text.action_in(round.text)]
        return [payloads.call_key(call.name, payloads.nested(call.given)) for call in calls]

    if history.latest.place < 0:
        return False
    latest = set(actions(history.latest))
    return any(not latest.isdisjoint(actions(round)) for round in _recent_rounds(history))
