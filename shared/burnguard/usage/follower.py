"""Follow a live session: find its transcripts as they appear, and read what is new, in slices of bounded size.

    follower = followers(home).of(host, session, transcript_path, gateway.store_id)
    new = follower.read(transcript_path)
    gateway.record(*events_of(new, host, session, policy))
    follower.commit(new, gateway.store_id)

The hooks and the status line both follow sessions this way, each with cursors of its own, because the hooks' cursors
may move only past what is in the journal. Cursors are a cache. If they are lost, the transcripts are read again, and
the journal ignores the responses that it already has.
"""

import time
from collections.abc import Callable
from copy import copy, deepcopy
from functools import lru_cache
from pathlib import Path
from zlib import crc32

from msgspec import Struct, field

from burnguard.events import PlanUsage
from burnguard.store.caches import forget_old, load, save
from burnguard.usage.counting import ResponseSet, distinct, without_copies
from burnguard.usage.lines import changed_at
from burnguard.usage.records import Cursor, Extract, Response
from burnguard.usage.transcripts import Transcript, reader

# A slice ends when it reaches any of these three.
SLICE_BYTES = 16 << 20
SLICE_SECONDS = 0.1
SLICE_RESPONSES = 1000
_STEP_BYTES = 512 << 10
# Every read checks the files that changed last. All the files are checked, and the cursors saved, only this often.
SWEEP_SECONDS = 5.0
_WATCHED_FILES = 40
_WATCHED_FOLDERS = 20
# File times are coarse, so a folder that changed this recently can change again and keep the same time.
_TIME_RESOLUTION_NS = 20_000_000
_MOST_SESSIONS_IN_MEMORY = 32

# Given a session's transcript and its first response, this finds the responses that it may have copied from others.
FindOriginals = Callable[[Transcript, Response], ResponseSet]


class SavedState(Struct):
    """What a follower keeps on disk. The names of the fields are stored."""

    key: tuple[str, str, str]  # The host, the session and the root agent's transcript.
    store: str  # The id of the journal that has everything before the cursors. Empty until there is a journal.
    cursors: dict[str, Cursor] = field(default_factory=dict)
    strangers: set[str] = field(default_factory=set)  # Other sessions' files in the same folders.
    # A caller that has no journal keeps its results here, so that they are saved together with the cursors.
    responses: list[Response] = field(default_factory=list)
    plans: list[PlanUsage] = field(default_factory=list)
    first: Response | None = None  # The root agent's first response, once copies have been looked for.
    copies_until: int = 0  # No later response can be an unmarked copy.
    lacks_usage: bool = False  # The model server has sent no usage with its latest responses.
    model_without_usage: str = ""  # As in `Extract`.


class NewUsage(Struct):
    """One slice of what is new in a session."""

    responses: list[Response] = []  # Each one once, without copies.
    plans: list[PlanUsage] = []
    has_gaps: bool = False
    more: bool = False  # The slice was full, and a backlog remains.
    backlog_bytes: int = 0
    cursors: dict[str, Cursor] = {}  # Where the slice ends, in each transcript that it read.


class SessionFollower:
    def __init__(self, key: tuple[str, str, str], file: Path, store: str) -> None:
        saved = load(file, SavedState)
        self.state = saved if saved and (saved.key, saved.store) == (key, store) else SavedState(key, store)
        self.host, _, self.root = key
        self._file = file
        self._watched_times: dict[str, int] = {}  # When any of these paths changes, the files are listed again.
        self._watched_files: list[str] = []
        self._unfinished_files: list[str] = []
        self._file_of_agent: dict[str, str] = {}
        self._originals: ResponseSet | None = None
        self._had_backlog = False
        self._swept_at = self._saved_at = -SWEEP_SECONDS

    def read(
        self, path: str, agent: str = "", *, thorough: bool = False, originals: FindOriginals | None = None
    ) -> NewUsage:
        """The next slice. It is given again until it is committed.

        `path` is any transcript of the session, and `agent` is the one that is waiting for a verdict. Set `thorough`
        when a turn or the session ends: every file is then checked, however long it has been quiet. Without
        `originals`, only the copies that the host has marked are left out.
        """
        self._unfinished_files = self._changed_files(path, agent, thorough)
        if not self._unfinished_files:
            return NewUsage()
        cursors, extracts, more = self._read_slice(self._unfinished_files)
        responses = distinct(extract.responses for extract in extracts)
        self.state.lacks_usage = not responses and (self.state.lacks_usage or any(it.lacks_usage for it in extracts))
        for extract in extracts:
            self.state.model_without_usage = extract.model_without_usage or self.state.model_without_usage
        return NewUsage(
            responses=without_copies(responses, self._claimed(responses, originals) if originals else None),
            plans=[plan for extract in extracts for plan in extract.plans],
            has_gaps=any(extract.gaps for extract in extracts) or any(cursor.problem for cursor in cursors.values()),
            more=more,
            backlog_bytes=self._backlog_bytes(cursors) if more else 0,
            cursors=cursors,
        )

    def looking_past(self, new: NewUsage) -> "SessionFollower":
        """A copy that reads on after a slice which could not be recorded. Never commit to it."""
        ahead = deepcopy(self)
        ahead.state.cursors.update(new.cursors)
        return ahead

    def commit(self, new: NewUsage, store: str) -> None:
        """Move past a slice, once the journal with this id has it."""
        if not new.cursors or self.state.store not in ("", store):
            return
        self.state.store = store
        self.state.cursors.update(new.cursors)
        finished = {path for path, cursor in new.cursors.items() if cursor.stamp}
        self._unfinished_files = [path for path in self._unfinished_files if path not in finished]
        self._watch_newest_files()
        ends_backlog, self._had_backlog = self._had_backlog and not new.more, new.more
        if ends_backlog or time.monotonic() - self._saved_at >= SWEEP_SECONDS:
            if not self._file.exists():
                forget_old(self._file.parent)
            self._saved_at = time.monotonic()
            save(self._file, self.state)

    def _claimed(self, responses: list[Response], originals: FindOriginals) -> ResponseSet | None:
        """Other sessions' responses, for as long as the slices may hold copies of them."""
        state = self.state
        if state.first is None:
            state.first = next((each for each in responses if not (each.agent or each.origin)), None)
        elif all(response.at > state.copies_until for response in responses):
            self._originals = None
            return None
        if state.first and self._originals is None:
            self._originals = originals(Transcript(self.host, self.root), state.first)
            state.copies_until = self._originals.latest
        return self._originals

    def _changed_files(self, path: str, agent: str, thorough: bool) -> list[str]:
        """The files that have something to read. The waiting agent's and the root's come first."""
        cursors, now = self.state.cursors, time.monotonic()
        sweep = thorough or now - self._swept_at >= SWEEP_SECONDS
        if sweep or any(changed_at(watched) != seen for watched, seen in self._watched_times.items()):
            self._swept_at, others = now, self._list_files()
        else:
            others = self._watched_files + self._unfinished_files
        if agent and agent not in self._file_of_agent:
            self._file_of_agent.update((agent, file) for file in list(cursors) if file.endswith(f"{agent}.jsonl"))
        files = dict.fromkeys((self._file_of_agent.get(agent, path), path, self.root, *others))
        return [file for file in files if Transcript(self.host, file).unread_size(cursors.get(file)) is not None]

    def _read_slice(self, paths: list[str]) -> tuple[dict[str, Cursor], list[Extract], bool]:
        """Copies of the cursors that have moved, what they passed over, and whether a backlog remains."""
        moved: dict[str, Cursor] = {}
        extracts: list[Extract] = []
        size, earlier_responses, deadline = 0, 0, time.monotonic() + SLICE_SECONDS
        for path in paths:
            cursor, extract = copy(self.state.cursors.get(path) or Cursor()), Extract()
            extracts.append(extract)
            try:
                for step_size in Transcript(self.host, path).follow(cursor, extract, _STEP_BYTES):
                    moved[path], size = cursor, size + step_size
                    responses = earlier_responses + len(extract.responses)
                    if size >= SLICE_BYTES or responses >= SLICE_RESPONSES or time.monotonic() >= deadline:
                        return moved, extracts, not (cursor.stamp and path == paths[-1])
            except FileNotFoundError:
                pass
            except OSError:
                extract.gaps += 1
            earlier_responses += len(extract.responses)
        return moved, extracts, False

    def _backlog_bytes(self, moved: dict[str, Cursor]) -> int:
        cursors = self.state.cursors | moved
        return sum(Transcript(self.host, path).unread_size(cursors.get(path)) or 0 for path in self._unfinished_files)

    def _list_files(self) -> list[str]:
        """Look for new sub-agents, and return all the files that are known to be the session's."""
        started, state, host = time.time_ns(), self.state, reader(self.host)
        folders, files = host.possible_children(self.root)
        times = {folder: changed_at(folder) for folder in folders}
        newest = sorted(times, key=times.__getitem__)[-_WATCHED_FOLDERS:]
        too_recent = range(started - _TIME_RESOLUTION_NS, time.time_ns() + _TIME_RESOLUTION_NS)
        watched = {folder: -1 if times[folder] in too_recent else times[folder] for folder in {folders[0], *newest}}
        for path in files:
            if path not in state.cursors and path not in state.strangers:
                is_child = host.is_child(path, self.root)
                if is_child:
                    state.cursors[path] = Cursor()
                elif is_child is False:
                    state.strangers.add(path)
                else:
                    watched[path] = changed_at(path)  # Its first line will say whose it is.
        self._watched_times = watched
        self._watch_newest_files()
        return list(state.cursors)

    def _watch_newest_files(self) -> None:
        changed = {path: cursor.stamp[2] if cursor.stamp else 0 for path, cursor in list(self.state.cursors.items())}
        self._watched_files = sorted(changed, key=changed.__getitem__)[-_WATCHED_FILES:]


class Followers:
    """The followers whose cursors are saved in one folder of the cache. Those used last stay in memory."""

    def __init__(self, home: Path, name: str = "tails") -> None:
        self._folder = home / "cache" / name
        self._in_memory: dict[tuple[str, str], SessionFollower] = {}

    def of(self, host: str, session: str, path: str, store: str) -> SessionFollower:
        """`path` is any transcript of the session. For another `store`, the session is read from its start."""
        follower = self._in_memory.pop((host, session), None)
        if follower and follower.state.store != store:
            follower = None
        if follower is None or (path != follower.root and path not in follower.state.cursors):
            key = host, session, reader(host).root(path)
            if follower is None or follower.state.key != key:
                follower = SessionFollower(key, self._folder / f"{crc32(ascii(key).encode()):08x}", store)
        self._in_memory[host, session] = follower
        for oldest in list(self._in_memory)[:-_MOST_SESSIONS_IN_MEMORY]:
            self._in_memory.pop(oldest, None)
        return follower


@lru_cache(4)
def followers(home: Path) -> Followers:
    """The hooks' followers."""
    return Followers(home)
