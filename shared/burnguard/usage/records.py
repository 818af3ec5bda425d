"""What every host's reader gives back, and the rules that hold for all of them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

from burnguard.events import PlanUsage, Tokens

Count = Annotated[int, Meta(ge=0, le=10**13)]
# Providers' ids are at least this long. Local servers and test doubles use short ones, which recur.
UNIQUE_ID = 20
NO_ID = "~"  # Begins the id that burn gives to a response that was saved without one.
PLAN_WINDOWS = {300: "five_hour", 10080: "seven_day"}  # By their minutes, under the names that Claude Code has.


class Response(Struct, array_like=True, gc=False):
    """One model response. The fields and their order are the ledger's format."""

    id: str
    at: int
    model: str
    input: int
    cache_write: int
    cache_read: int
    output: int
    cache_write_1h: int = 0
    agent: str = ""
    idle: int = 0  # Milliseconds since the response before it in the same thread.
    compacted: bool = False  # The first response after a compaction.
    fast: bool = False
    origin: str = ""  # The session that made it, if that is not the transcript's own.

    @classmethod
    def of(cls, id: str, at: int, model: str, used: Tokens, agent: str) -> "Response":
        return cls(id, at, model, used.input, used.cache_write, used.cache_read, used.output, agent=agent)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.input, self.cache_write, self.cache_read, self.output, self.cache_write_1h)

    @property
    def context(self) -> int:
        return self.input + self.cache_write + self.cache_read

    @property
    def key(self) -> str:
        """The same for each copy of a response, in whichever session. A copy keeps its time."""
        return self.id if len(self.id) >= UNIQUE_ID else f"{self.id}@{self.at}"

    def absorb(self, other: "Response") -> None:
        """Take in another sighting, which may hold the figures from the start of the stream."""
        # This runs for most lines of a history, and `max` takes three times as long.
        if other.input > self.input:
            self.input = other.input
        if other.cache_write > self.cache_write:
            self.cache_write = other.cache_write
        if other.cache_read > self.cache_read:
            self.cache_read = other.cache_read
        if other.output > self.output:
            self.output = other.output
        if other.cache_write_1h > self.cache_write_1h:
            self.cache_write_1h = other.cache_write_1h
        self.fast |= other.fast


class Thread(Struct, frozen=True):
    """Whose transcript a file is."""

    session: str
    agent: str = ""  # Empty for the root.
    parent: str = ""  # Empty for a child of the root.
    depth: int | None = 0  # None where the host has not said.
    kind: str = ""  # The agent's type.
    fork: bool = False  # It began with another thread's history.
    spawn: str = ""  # The id of the tool call that started it.


class Step(Struct, gc=False):
    """Something that entered a thread's context. It is never stored."""

    kind: Literal["instructions", "prompt", "call", "result"]
    size: int = 0  # Bytes.
    call: str = ""
    tool: str = ""
    reads: str = ""  # The same for two calls that read the same part of a file.
    edits: tuple[str, ...] = ()
    child: str = ""  # The agent that a result came from.
    typed: bool = True  # False for a prompt that the host marks as nobody's typing.
    body: Raw | None = None  # The JSON of a prompt, an input or a result, if `Extract.bodies` asks for it.
    command: str = ""  # Likewise, what a call runs in a shell.


class Cursor(Struct, array_like=True):
    """How far a file has been read, and what its reader must remember to go on."""

    stamp: tuple[int, int, int] | None = None  # Inode, size and time of the file when nothing was left to read.
    offset: int = 0
    mark: int = 0  # A checksum that shows whether the file is still the same up to the offset.
    last: Response | None = None
    compacted: bool = False
    notes: bytes = b""  # The reader's own, as msgpack.


class Extract(Struct):
    """The yield of one read."""

    responses: list[Response] = field(default_factory=list)
    plans: list[PlanUsage] = field(default_factory=list)
    steps: list[Step | Response] | None = None  # Set it to a list to get the thread's story too.
    bodies: bool = False  # A body keeps its whole line in memory, so take the steps away after each read.
    project: str = ""
    gaps: int = 0  # Lines that could not be understood.
    size: int = 0  # Bytes read.
    inner: dict[str, tuple[Thread, "Extract"]] = {}  # With `steps`: the stories of sub-agents that share the file.

    def add(self, response: Response, cursor: Cursor) -> None:
        last = cursor.last
        if last is not None and last.id == response.id:
            if self.responses and self.responses[-1] is last:
                last.absorb(response)
                return
            response.absorb(last)
            response.at, response.idle, response.compacted = last.at, last.idle, last.compacted
        else:
            response.idle = max(0, response.at - last.at) if last else 0
            response.compacted, cursor.compacted = cursor.compacted, False
        cursor.last = response
        self.responses.append(response)
        if self.steps is not None:
            self.steps.append(response)


def merge(threads: Iterable[list[Response]], known: Iterable[Response] = ()) -> dict[str, Response]:
    """Count each of a session's responses once. A child's copy yields to the root, and to an older child."""
    merged = {response.id: response for response in known}
    for thread in sorted(filter(None, threads), key=lambda responses: (bool(responses[0].agent), responses[0].at)):
        for response in thread:
            if (first := merged.setdefault(response.id, response)) is not response:
                first.absorb(response)
    return merged


def claim_order(responses: list[Response], changed: int) -> tuple[int, int]:
    """Of two sessions that hold the same response, the one whose root ended first made it: the other went on."""
    return next((each.at for each in reversed(responses) if not each.agent), 0), changed


def instant(text: str) -> int:
    """An ISO time in milliseconds. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    if not 1971 <= moment.year < 3000:
        raise ValueError(f"no transcript was written in {moment.year}")
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
