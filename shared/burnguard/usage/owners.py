"""The ledger's record of which session made each response, so that a copy in another session is not counted again."""

import sqlite3
from collections.abc import Callable, Collection, Iterable

import msgspec

from burnguard.places import Sighting
from burnguard.usage.counting import ResponseSet, copy_key, place_key
from burnguard.usage.records import Response

_MOST_SETS = 16


class Owners:
    """Sessions go by their numbers in the ledger."""

    def __init__(self, db: sqlite3.Connection, responses_of: Callable[[int], list[Response]]) -> None:
        self._db, self._responses_of = db, responses_of
        self._sets: dict[int, ResponseSet] = {}  # Of the sessions whose responses others seem to have copied.

    def first_with_id(self, id: str, at: int) -> int | None:
        """The first session that had a response with this id, and at this time if the id is short."""
        return self._owner(copy_key(id, at))

    def has_response(self, sighting: Sighting) -> bool:
        """Whether any session has this response."""
        first = self.first_with_id(sighting.id, sighting.at)
        return first is not None and bool(self._set_of(first).find(sighting) or self._owner(place_key(sighting)))

    def claim_ids(self, number: int, responses: list[Response]) -> bool:
        """Give a session those of these responses' ids that are free, and return whether all were."""
        self._sets.pop(number, None)
        # One statement with a JSON list is three times as fast as a statement for each key.
        insert = "INSERT OR IGNORE INTO owners SELECT value, ? FROM json_each(?)"
        return self._db.execute(insert, (number, _keys(responses))).rowcount == len(responses)

    def claim_by_place(self, number: int, responses: list[Response]) -> list[Response]:
        """Those of these responses that a session made itself, where `claim_ids` has found some ids taken."""
        firsts = self.first_with_ids(responses)
        return [each for each in responses if self._claim_place(number, each, firsts[copy_key(each.id, each.at)])]

    def first_with_ids(self, responses: Iterable[Response]) -> dict[str, int]:
        """By `copy_key`, for the ids that any session has."""
        query = "SELECT value, session FROM json_each(?) JOIN owners ON owners.key = value"
        return dict(self._db.execute(query, (_keys(responses),)))

    def forget(self, numbers: Collection[int]) -> None:
        self._db.execute("DELETE FROM owners WHERE session IN (SELECT value FROM json_each(?))", (_json(numbers),))
        self._sets.clear()

    def _claim_place(self, number: int, response: Response, first: int) -> bool:
        """If another session had the id first, either the response is a copy, or the id is reused."""
        if first == number:
            return self._owner(place_key(response)) in (None, number)
        if self._set_of(first).find(response):
            return False
        self._db.execute("INSERT OR IGNORE INTO owners VALUES (?, ?)", (place_key(response), number))
        return self._owner(place_key(response)) == number

    def _set_of(self, number: int) -> ResponseSet:
        if number not in self._sets:
            if len(self._sets) >= _MOST_SETS:
                self._sets.clear()
            self._sets[number] = ResponseSet(self._responses_of(number))
        return self._sets[number]

    def _owner(self, key: str) -> int | None:
        row = self._db.execute("SELECT session FROM owners WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None


def _keys(responses: Iterable[Response]) -> str:
    return _json([copy_key(response.id, response.at) for response in responses])


def _json(values: Collection[object]) -> str:
    return msgspec.json.encode(values).decode()
