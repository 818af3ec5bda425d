"""The rules that make each response in the transcripts count once. Hooks, the ledger and every report use these.

A host writes one response down several times, and each of those is a sighting.

1. In one transcript, a response can fill several lines in a row. `add_sighting` joins them, and settles the
   response's id. From there on, two sightings in one session are the same response if their ids are equal.
2. In one session, a sub-agent's transcript can repeat its parent's responses. `distinct` keeps one of each.
3. A session that resumes or forks another holds copies of that one's responses. Some hosts mark a copy with its
   `origin`. An unmarked copy has the same `copy_key` as its original, and counts for the session that is first in
   `claim_order`. `without_copies` drops both kinds.

The proxy and the Python API can see the same responses. `breaker/charges.py` pairs those records inside the journal,
and `pairing.py` pairs the journal with the ledger.
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from msgspec.structs import asdict, replace

from burnguard.usage.records import Cursor, Extract, Response
from burnguard.usage.responses import SideCall, side_id

LOCAL_ID = "~"  # A reader starts an id with this if the id is not the one that the model server sent.
# Providers' ids are at least this long. Local servers use shorter ones, and use them again.
_SHORTEST_UNIQUE_ID = 20

ClaimOrder = tuple[int, int]


def lacks_server_id(response: Response) -> bool:
    """Whether the proxy's record of this response can be recognised only by its size."""
    return response.id.startswith(LOCAL_ID)


def copy_key(id: str, at: int) -> str:
    """What all copies of a response share, in any session. A copy keeps its time. The ledger stores these keys."""
    return id if len(id) >= _SHORTEST_UNIQUE_ID else f"{id}@{at}"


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
    kept.fast |= other.fast
    kept.terms = other.terms or kept.terms  # The end of a stream says the most.


def add_sighting(response: Response, cursor: Cursor, extract: Extract) -> None:
    """Every reader hands over each line's response through this, in the order of the transcript."""
    last = cursor.last
    if last is not None and last.id == response.id:
        if extract.responses and extract.responses[-1] is last:
            merge_sighting(last, response)
            return
        # An earlier read gave its first lines. It is given again, with the figures so far.
        terms = response.terms
        merge_sighting(response, last)
        response.terms = terms or response.terms
        response.at, response.idle, response.compacted = last.at, last.idle, last.compacted
    else:
        response.idle = response.at - last.at if last and response.at > last.at else 0
        response.compacted, cursor.compacted = cursor.compacted, False
    cursor.last = response
    extract.responses.append(response)
    if extract.steps is not None:
        extract.steps.append(response)


def add_side_calls(calls: list[SideCall], extract: Extract) -> None:
    """Add the calls that the server made on the side of the last response. That response stays the last."""
    response = extract.responses[-1]
    for number, call in enumerate(calls, 1):
        side = replace(response, **asdict(call.tokens), id=side_id(response.id, number), terms=call.terms, side=True)
        side.model, side.fast, side.compacted = call.model or response.model, False, False
        if earlier := next((each for each in extract.responses[-1 - len(calls) :] if each.id == side.id), None):
            merge_sighting(earlier, side)
            continue
        extract.responses.insert(-1, side)
        if extract.steps is not None:
            extract.steps.insert(len(extract.steps) - (extract.steps[-1:] == [response]), side)


def distinct(threads: Iterable[list[Response]], known: Iterable[Response] = ()) -> list[Response]:
    """One session's responses, each once, with its other sightings merged into the one that is kept.

    That one is from `known`, else from the root's thread, else from the sub-agent that started first. They come in
    that order too.
    """
    kept = {response.id: response for response in known}
    for thread in sorted(filter(None, threads), key=lambda responses: (bool(responses[0].agent), responses[0].at)):
        for response in thread:
            if (first := kept.setdefault(response.id, response)) is not response:
                merge_sighting(first, response)
    return list(kept.values())


def claim_order(responses: list[Response], changed_at: int) -> ClaimOrder:
    """One transcript's place in the order in which sessions claim responses. A session has its transcripts' highest.

    Of two sessions that hold the same response, the one whose root agent stopped first made it: the other went on
    from there. The time of the file decides only a tie, because it does not survive every backup.
    """
    return next((response.at for response in reversed(responses) if not response.agent), 0), changed_at


def without_copies(responses: Iterable[Response], claimed: Container[str] = ()) -> list[Response]:
    """The responses that a session made itself. `claimed` has the keys that earlier sessions have claimed."""
    unmarked = [response for response in responses if not response.origin]
    return [each for each in unmarked if copy_key(each.id, each.at) not in claimed] if claimed else unmarked


def by_maker(responses: list[Response], session: str) -> dict[str, list[Response]]:
    """One transcript's responses, with each marked copy given back to its session, whose transcript may be gone."""
    sessions: dict[str, list[Response]] = defaultdict(list)
    for response in responses:
        sessions[response.origin or session].append(replace(response, origin="") if response.origin else response)
    return sessions
