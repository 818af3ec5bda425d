"""Read many transcripts for the ledger."""

import os
from collections import defaultdict
from collections.abc import Iterator
from zlib import crc32

import msgspec
from msgspec import Struct

from burnguard.usage.counting import ClaimOrder, by_maker, claim_order
from burnguard.usage.lines import on_disk
from burnguard.usage.records import Cursor, Extract
from burnguard.usage.transcripts import Progress, Transcript
from burnguard.usage.unread import Unread
from burnguard.usage.workers import in_parallel


class ScanJob(Struct, array_like=True):
    transcript: Transcript
    cursor: Cursor
    size: int  # How many bytes are new.
    counted_before: int | None = None  # How far the ledger has read the transcript by older rules, if it has.


class SessionPart(Struct, array_like=True):
    """One session's new responses in one transcript."""

    session: str
    project: str
    claim_order: ClaimOrder
    gaps: bool
    responses: bytes  # As msgpack, which takes a third of the memory.
    repository: int  # As in `projects.Origin`.
    corrects: str | None  # The agent whose responses these replace, because the ledger has them by older rules.


class ScanResult(Struct, array_like=True):
    job: ScanJob  # Its cursor has moved to the end.
    parts: list[SessionPart]
    error: Unread | None = None


def scan(jobs: list[ScanJob], progress: Progress | None = None) -> Iterator[list[ScanResult]]:
    """One result for each job. Those that seem to belong to one session come together, as soon as all are there."""
    families = sorted(_families(jobs), key=lambda family: sum(map(_size, family)), reverse=True)
    family_of = {job.transcript: number for number, family in enumerate(families) for job in family}
    in_order = [job for family in families for job in sorted(family, key=_size, reverse=True)]
    results: dict[int, list[ScanResult]] = defaultdict(list)
    done, size = 0, sum(map(_size, jobs))
    if progress and size:
        progress(done, size)
    for job, result in in_parallel(_read, in_order, _size, is_sorted=True):
        results[number := family_of[job.transcript]].append(result)
        done += job.size
        if progress:
            progress(done, size)
        if len(results[number]) == len(families[number]):
            yield sorted(results.pop(number), key=lambda each: (-each.job.size, each.job.transcript))


def _size(job: ScanJob) -> int:
    return job.size


def _families(jobs: list[ScanJob]) -> list[list[ScanJob]]:
    """Each transcript, with those in a folder of its name. That is a guess, which takes no look into any file."""
    families: list[list[ScanJob]] = []
    folder = None
    for job in sorted(jobs, key=lambda job: job.transcript):
        if folder and job.transcript.path.startswith(folder):
            families[-1].append(job)
        else:
            families.append([job])
            folder = os.path.splitext(job.transcript.path)[0] + os.sep
    return families


def _read(job: ScanJob) -> ScanResult:
    extract = Extract()
    try:
        job.transcript.read_to_end(job.cursor, extract)
    except FileNotFoundError:
        return ScanResult(job, [])
    except OSError as error:
        return ScanResult(job, [], Unread.because_of(error, on_disk(job.transcript.path)))
    own_session = job.transcript.session_id()
    sessions = by_maker(extract.responses, own_session)
    if extract.gaps:
        sessions.setdefault(own_session, [])
    changed_at = job.cursor.stamp[2] if job.cursor.stamp else 0
    pack = msgspec.msgpack.encode
    # A transcript that has been cut may have only a response's first figures, and so may a copy of another agent's.
    is_whole = job.counted_before is not None and job.cursor.offset >= job.counted_before
    more = crc32(extract.repository.encode(errors="replace")), job.transcript.thread().agent if is_whole else None
    parts = [
        SessionPart(id, extract.project, claim_order(own, changed_at), bool(extract.gaps), pack(own), *more)
        for id, own in sessions.items()
    ]
    return ScanResult(job, parts)
