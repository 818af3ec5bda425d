"""Finding one session among the transcripts, and reading all of it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from burnguard.errors import BurnError
from burnguard.events import DAY
from burnguard.usage.follower import last_response
from burnguard.usage.lines import ALL, open_file
from burnguard.usage.records import Cursor, Extract, Response, Thread, claim_order, merge
from burnguard.usage.scan import Progress
from burnguard.usage.transcripts import HOSTS, changed_at, reader

_STEP_BYTES = 8 << 20


class SessionLocation(NamedTuple):
    host: str
    root: str  # The root's transcript.


class WholeSession(Struct):
    host: str
    id: str
    project: str
    threads: list[tuple[Thread, Extract]]  # The root first. These hold copies too.
    responses: list[Response]  # Each one that the session made itself, once, oldest first.
    gaps: int


def find_session(name: str = "", env: Mapping[str, str] = os.environ) -> SessionLocation:
    """By id, unique prefix or path. With no name: the session that runs this command, or else the newest."""
    if os.sep in name or name.endswith(".jsonl"):
        return _at_path(os.path.abspath(os.path.expanduser(name)))
    every = [(host, path) for host in HOSTS for path in reader(host).transcripts(env)]
    for wanted in [name] if name else filter(None, map(env.get, HOSTS.values())):
        named = [(id, host, path) for host, path in every if (id := reader(host).name(path)).startswith(wanted)]
        named = [each for each in named if each[0] == wanted] or named
        places = [SessionLocation(host, reader(host).root(path)) for _, host, path in named]
        ids = sorted({reader(host).name(root) for host, root in places})
        if len(ids) > 1:
            more = f" and {len(ids) - 3} more" if len(ids) > 3 else ""
            raise BurnError(f"{wanted!r} could be any of {', '.join(ids[:3])}{more}")
        if places:
            return max(places, key=lambda location: changed_at(*location))
    if name:
        if os.path.isfile(name):
            return _at_path(os.path.abspath(name))
        raise BurnError(
            f"no transcript's id starts with {name!r}; `burn usage --by session` lists the sessions,"
            " also those whose transcript is gone"
        )
    if not every:
        raise BurnError("found no transcripts; if they are elsewhere, set CLAUDE_CONFIG_DIR or CODEX_HOME")
    host, path = max(every, key=lambda each: changed_at(*each))
    return SessionLocation(host, reader(host).root(path))


def read_session(location: SessionLocation, *, steps: bool = False, progress: Progress | None = None) -> WholeSession:
    host = reader(location.host)
    paths = [
        location.root,
        *sorted(path for path in host.family(location.root)[1] if host.belongs(path, location.root)),
    ]
    size = sum(os.path.getsize(path) for path in paths if os.path.exists(path))
    threads, done = [], 0
    for path in paths:
        cursor, extract = Cursor(), Extract(steps=[] if steps else None)
        with suppress(FileNotFoundError):
            while not cursor.stamp:
                host.read(path, cursor, extract, _STEP_BYTES)
                if progress:
                    progress(done + extract.size, size)
        done += extract.size
        threads.append((host.thread(path) or Thread(host.name(path)), extract))
        threads += extract.inner.values()
    copied = set(_copied(location, threads[0][1].responses))
    merged = merge(extract.responses for _, extract in threads).values()
    own = [each for each in merged if not each.origin and not (copied and each.key in copied)]
    own.sort(key=lambda response: response.at)
    project = next((extract.project for _, extract in threads if extract.project), "")
    return WholeSession(
        location.host, threads[0][0].session, project, threads, own, sum(extract.gaps for _, extract in threads)
    )


def _at_path(path: str) -> SessionLocation:
    try:
        with open_file(path) as file:
            first = file.readline(1 << 20)
    except OSError as error:
        raise BurnError(f"{path}: {error.strerror}" if error.strerror else str(error)) from None
    host = next(host for host in reversed(HOSTS) if reader(host).recognises(first))
    if host == "claude" and not path.endswith(".jsonl") and b'"type"' not in first:
        raise BurnError(f"{path} is not a transcript")
    return SessionLocation(host, reader(host).root(path))


def _copied(location: SessionLocation, responses: list[Response]) -> Iterator[str]:
    """The keys of what a resumed session took over, from among the sessions that were running at its start."""
    if not responses:
        return
    host, changed, start = reader(location.host), changed_at(*location), responses[0].at
    rank = claim_order(responses, changed)
    for path in host.originals(location.root):
        if changed_at(location.host, path) // 10**6 < min(start, changed // 10**6) - DAY:
            continue
        last = last_response(location.host, path)
        if not last or last.at < start or claim_order([last], changed_at(location.host, path)) >= rank:
            continue
        cursor, extract = Cursor(), Extract()
        with suppress(OSError):
            while not (extract.responses or cursor.stamp):
                host.read(path, cursor, extract, 1 << 16)
            if extract.responses and extract.responses[0].at <= start:
                host.read(path, cursor, extract, ALL)
                yield from (response.key for response in extract.responses if not response.origin)
