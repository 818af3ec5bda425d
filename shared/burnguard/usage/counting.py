"""The rules that make each response in the transcripts count once. Hooks, the ledger and every report use these.

A host writes one response down several times, and each of those is a sighting.

1. In one transcript, a response can fill several lines in a row. Its reader gives them one id and one place, and
   `add_sighting` joins them. From there on, `ResponseSet` says whether two sightings are the same response.
2. In one session, a sub-agent's transcript can repeat its parent's responses. `distinct` keeps one of each.
3. A session that resumes or forks another holds copies of that one's responses. Some hosts mark a copy with its
   `origin`. An unmarked copy has the id, the place and the time of its original, and counts for the session that is
   first in `claim_order`. `without_copies` drops both kinds.

The proxy and the Python API can see the same responses. `breaker/charges.py` pairs those records inside the journal,
and `pairing.py` pairs the journal with the ledger.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from burnguard import places
from burnguard.places import Sighting
from burnguard.usage.records import Cursor, Extract, Response

if TYPE_CHECKING:
    from burnguard.usage.responses import SideCall

ClaimOrder = tuple[int, int]


def lacks_server_id(response: Response) -> bool:
    """Whether the proxy's record of this response can be recognised only by its size."""
    return response.id.startswith(places.LOCAL_ID)


def copy_key(id: str, at: int) -> str:
    """What all copies of a response share, in any session. A copy keeps its time. The ledger stores these keys."""
    return id if places.looks_unique(id) else f"{id}@{at}"


def place_key(response: Response | Sighting) -> str:
    """Like `copy_key`, for a response whose id others have too. The ledger stores these keys as well."""
    return f"{response.id}#{places.name_of(response)}"


class ResponseSet:
    """Responses, each once. Those of several sessions share a short id only if they also share their time."""

    def __init__(self, responses: Iterable[Response] = (), *, of_one_session: bool = True) -> None:
        self._of_one_session = of_one_session
        self._first: dict[str, Response] = {}
        self._later: dict[str, dict[str, Response]] = {}  # Those that reuse an id, by that id and then by place.
        for response in responses:
            self.add(response)

    def __bool__(self) -> bool:
        return bool(self._first)

    @property
    def latest(self) -> int:
        """The time of the newest response, or 0."""
        groups = self._first, *self._later.values()
        return max((response.at for group in groups for response in group.values()), default=0)

    def find(self, sighting: Response | Sighting) -> Response | None:
        key = sighting.id if self._of_one_session else copy_key(sighting.id, sighting.at)
        if (first := self._first.get(key)) is None:
            return None
        later = self._later.get(key, {})
        if places.is_same(first, sighting, id_is_reused=bool(later)):
            return first
        if (found := later.get(places.name_of(sighting))) or sighting.place:
            return found
        return next((each for each in (first, *later.values()) if _is_a_line_of(each, sighting)), None)

    def add(self, response: Response) -> Response:
        """Returns the response that stands for it in the set, which is itself if it is new."""
        key = response.id if self._of_one_session else copy_key(response.id, response.at)
        if self._first.setdefault(key, response) is response:
            return response
        return self.find(response) or self._later.setdefault(key, {}).setdefault(places.name_of(response), response)


def _is_a_line_of(response: Response, sighting: Response | Sighting) -> bool:
    late_by = sighting.at - response.at
    return late_by == 0 or (0 < late_by <= response.span and sighting.context == response.context)


def merge_sighting(kept: Response, other: Response) -> None:
    """Keep the larger of each figure, because a sighting may hold the figures from the start of the stream."""
    # The journal's `Tokens.most` is the same rule. This runs for most lines of a history, so it builds no objects.
    if other.input > kept.input:
        kept.input = other.input
    if other.cache_write > kept.cache_write:
        kept.cache_write = other.cache_write
    if other.cache_read > kept.cache_read:
        kept.cache_read = other.cache_read
    if other.output > kept.output:
        kept.output = other.output
    if other.cache_write_1h > kept.cache_write_1h:
        kept.cache_write_1h = other.cache_write_1h
    if other.span > kept.span:
        kept.span = other.span
    kept.fast |= other.fast
    kept.branch = kept.branch or other.branch
    kept.terms = other.terms or kept.terms  # The end of a stream says the most.


def place_after(last: Response, response: Response) -> str:
    """The place of a new response that its host gives no name of its own, given the one before it in its thread."""
    if last.id != response.id:
        return ""
    if last.at != response.at:
        return f"{places.REPEATED}{response.at}"
    if last.context == response.context:
        return last.place  # It was written down twice.
    return f"{places.REPEATED}{response.at}.{int(last.place.partition('.')[2] or 0) + 1}"


def add_sighting(response: Response, cursor: Cursor, extract: Extract) -> None:
    """Every reader hands over each line's response through this, in the order of the transcript."""
    last, extract.lacks_usage = cursor.last, False
    if last is not None and last.id == response.id and last.place == response.place:
        if extract.responses and extract.responses[-1] is last:
            merge_sighting(last, response)
            return
        # An earlier read gave its first lines. It is given again, with the figures so far.
        terms = response.terms
        merge_sighting(response, last)
        response.terms = terms or response.terms
        response.at, response.idle, response.compacted = last.at, last.idle, last.compacted
        response.held = last.held
    else:
        response.idle = response.at - last.at if last and response.at > last.at else 0
        response.held = last.cache_read + last.cache_write if last else 0
        response.compacted, cursor.compacted, cursor.unknown_lines = cursor.compacted, False, 0
    cursor.last = response
    extract.responses.append(response)
    if extract.steps is not None:
        extract.steps.append(response)


def add_side_calls(calls: list["SideCall"], extract: Extract) -> None:
    """Add the calls that the server made on the side of the last response. That response stays the last."""
    from burnguard.usage.responses import side_id

    response = extract.responses[-1]
    for number, call in enumerate(calls, 1):
        side = replace(response, **asdict(call.tokens), id=side_id(response.id, number), terms=call.terms, side=True)
        side.model, side.fast, side.compacted, side.held = call.model or response.model, False, False, 0
        recent = extract.responses[-1 - len(calls) :]
        if earlier := next((each for each in recent if (each.id, each.place) == (side.id, side.place)), None):
            merge_sighting(earlier, side)
            continue
        extract.responses.insert(-1, side)
        if extract.steps is not None:
            extract.steps.insert(len(extract.steps) - (extract.steps[-1:] == [response]), side)


def distinct(threads: Iterable[list[Response]], known: Iterable[Response] = ()) -> list[Response]:
    """One session's responses, each once, with its other sightings merged into the one that is kept.

    That one is from `known`, else from the root's thread, else from the sub-agent that started first, and else it is
    one that was relayed. They come in that order too.
    """
    kept, relayed = list(known), []
    seen = ResponseSet(kept)
    for thread in sorted(filter(None, threads), key=lambda responses: (bool(responses[0].agent), responses[0].at)):
        for response in thread:
            if response.relayed:
                relayed.append(response)
            elif (first := seen.add(response)) is response:
                kept.append(response)
            else:
                merge_sighting(first, response)
    # Only some lines of a response are relayed, so their time and place may differ from those in its own transcript.
    by_request = {(each.id, each.agent, each.context): each for each in kept if relayed and not each.relayed}
    for response in relayed:
        if (first := by_request.get((response.id, response.agent, response.context)) or seen.add(response)) is response:
            kept.append(response)
        else:
            merge_sighting(first, response)
    return kept


def claim_order(responses: list[Response], changed_at: int) -> ClaimOrder:
    """One transcript's place in the order in which sessions claim responses. A session has its transcripts' highest.

    Of two sessions that hold the same response, the one whose root agent stopped first made it: the other went on
    from there. The time of the file decides only a tie, because it does not survive every backup.
    """
    return next((response.at for response in reversed(responses) if not response.agent), 0), changed_at


def without_copies(responses: Iterable[Response], claimed: ResponseSet | None = None) -> list[Response]:
    """The responses that a session made itself. `claimed` has those of the sessions that come earlier."""
    unmarked = [response for response in responses if not response.origin]
    return [each for each in unmarked if not claimed.find(each)] if claimed else unmarked


def by_maker(responses: list[Response], session: str) -> dict[str, list[Response]]:
    """One transcript's responses, with each marked copy given back to its session, whose transcript may be gone."""
    sessions: dict[str, list[Response]] = defaultdict(list)
    for response in responses:
        sessions[response.origin or session].append(replace(response, origin="") if response.origin else response)
    return sessions
