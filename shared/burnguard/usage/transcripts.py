"""One module for each host whose history burn can read. Hooks and reports both count through these."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from burnguard.usage.lines import file_stamp
from burnguard.usage.records import Cursor, Extract, Thread

# Each host, and the variable in which it tells its commands their session.
HOSTS = {
    "claude": "CLAUDE_CODE_SESSION_ID",
    "codex": "CODEX_SESSION_ID",
    "gemini": "GEMINI_SESSION_ID",
    "opencode": "OPENCODE_SESSION_ID",
    "copilot": "COPILOT_AGENT_SESSION_ID",
}


class Reader(Protocol):
    def transcripts(self, env: Mapping[str, str]) -> list[str]:
        """Every transcript that the host has kept."""

    def name(self, path: str) -> str:
        """The id that a transcript goes by, from its path alone. Empty if it cannot be a root's."""

    def recognises(self, first_line: bytes) -> bool:
        """Whether a file that starts like this is the host's."""

    def thread(self, path: str) -> Thread | None:
        """None while the file does not say yet."""

    def root(self, path: str) -> str:
        """The root's transcript, given any of the session's."""

    def family(self, root: str) -> tuple[list[str], list[str]]:
        """The folders in which a sub-agent's transcript can appear, and the files there that may be one."""

    def belongs(self, path: str, root: str, /) -> bool | None:
        """Whether one of those files is in this root's session. None while it does not say yet."""

    def agent(self, path: str, agent: str) -> Thread | None:
        """A sub-agent's place in the tree, given any transcript of its session."""

    def originals(self, root: str) -> list[str]:
        """The transcripts from which this one may hold copies that are not marked as such."""

    def read(self, path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
        """Add about `limit` more bytes to `extract`, and move the cursor. Raises OSError."""


def stamp(host: str, path: str) -> tuple[int, int, int]:
    """A transcript's identity, size and time. A reader whose transcripts are not files has its own `stamp`."""
    current: tuple[int, int, int] = getattr(reader(host), "stamp", file_stamp)(path)
    return current


def changed_at(host: str, path: str) -> int:
    with suppress(OSError):
        return stamp(host, path)[2]
    return 0


@cache
def reader(host: str) -> Reader:
    return cast(Reader, import_module(f"burnguard.hosts.{host}.history"))
