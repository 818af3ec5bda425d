"""The folded state: small pieces under keys, so that a decision touches a few of them, whatever the history."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, ClassVar, Protocol

import msgspec

Key = tuple[str, str, str]  # The piece's kind, its session (empty for the machine), and its name.


class Piece(msgspec.Struct, omit_defaults=True, gc=False):
    """Checkpoints store these under their class and field names, so those are part of the journal's format.

    A class that is renamed keeps its stored name in `KIND`, and a field keeps its own with `field(name=...)`.
    """

    KIND: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.KIND = vars(cls).get("KIND", cls.__name__)


class Backing(Protocol):
    """Where saved pieces are read from."""

    def load(self, key: Key) -> bytes | None: ...
    def scan(self, kind: str, sessions: Collection[str] | None) -> Iterable[tuple[Key, bytes]]: ...


_encode = msgspec.msgpack.Encoder().encode


@cache
def _decoder(kind: type) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


def decode[P: Piece](kind: type[P], value: bytes) -> P:
    piece: P = _decoder(kind).decode(value)
    return piece


def is_among(key: Key, kind: str, sessions: Collection[str] | None) -> bool:
    return key[0] == kind and (sessions is None or key[1] in sessions)


class State:
    """The pieces that have changed, in memory, on top of those that were saved before."""

    def __init__(self, backing: Backing | None = None) -> None:
        self._backing = backing
        self._pieces: dict[Key, Any] = {}
        self._changed: set[Key] = set()

    def get[P: Piece](self, kind: type[P], session: str = "", name: str = "") -> P | None:
        key = (kind.KIND, session, name)
        piece: P | None = self._pieces.get(key)
        if piece is None and key not in self._pieces:
            value = self._backing.load(key) if self._backing else None
            piece = self._pieces[key] = None if value is None else decode(kind, value)
        return piece

    def peek[P: Piece](self, kind: type[P], session: str, name: str) -> P | None:
        """Like `get`, but a saved piece does not stay in memory. This is for reports that read very many."""
        if (key := (kind.KIND, session, name)) in self._pieces or not self._backing:
            return self._pieces.get(key)
        value = self._backing.load(key)
        return None if value is None else decode(kind, value)

    def edit[P: Piece](self, kind: type[P], session: str = "", name: str = "") -> P:
        """Get a piece in order to change it, making it if need be."""
        key = (kind.KIND, session, name)
        piece: P | None = self._pieces.get(key) or self.get(kind, session, name)
        if piece is None:
            piece = self._pieces[key] = kind()
        self._changed.add(key)
        return piece

    def put(self, piece: Piece, session: str = "", name: str = "") -> None:
        key = (piece.KIND, session, name)
        self._pieces[key] = piece
        self._changed.add(key)

    def drop(self, kind: type[Piece], session: str, name: str) -> None:
        key = (kind.KIND, session, name)
        self._pieces[key] = None
        self._changed.add(key)

    def all[P: Piece](self, kind: type[P], sessions: Collection[str] | None = None) -> Iterator[tuple[str, str, P]]:
        """Each piece of one class, with its session and name."""
        held = {key: self._pieces[key] for key in self._changed if is_among(key, kind.KIND, sessions)}
        yield from ((key[1], key[2], piece) for key, piece in held.items() if piece is not None)
        for key, value in self._backing.scan(kind.KIND, sessions) if self._backing else ():
            if key not in held:
                yield key[1], key[2], decode(kind, value)

    def changes(self) -> Iterator[tuple[Key, bytes | None]]:
        for key in self._changed:
            piece = self._pieces[key]
            yield key, None if piece is None else _encode(piece)
