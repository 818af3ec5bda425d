"""Read many transcripts for the ledger."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from burnguard.usage.counting import ClaimOrder, by_maker, claim_order
from burnguard.usage.lines import describe_error
from burnguard.usage.records import Cursor, Extract
from burnguard.usage.transcripts import Transcript
from burnguard.usage.workers import in_parallel


class ScanJob(Struct, array_like=True):
    transcript: Transcript
    cursor: Cursor
    size: int  # How many bytes are new.
    corrects: bool = False  # The ledger has these responses already, but counted by older rules.


class SessionPart(Struct, array_like=True):
    """One session's new responses in one transcript."""

    session: str
    project: str
    claim_order: ClaimOrder
    gaps: bool
    responses: bytes  # As msgpack, which takes a third of the memory.
    corrects: bool = False


class ScanResult(Struct, array_like=True):
    job: ScanJob  # Its cursor has moved to the end.
    parts: list[SessionPart]
    error: str = ""


def scan(jobs: list[ScanJob]) -> Iterator[ScanResult]:
    """One result for each job, in no particular order."""
    return (result for _, result in in_parallel(_read, jobs, lambda job: job.size))


def _read(job: ScanJob) -> ScanResult:
    extract = Extract()
    try:
        job.transcript.read_to_end(job.cursor, extract)
    except FileNotFoundError:
        return ScanResult(job, [])
    except OSError as error:
        return ScanResult(job, [], describe_error(job.transcript.path, error))
    own_session = job.transcript.session_id()
    sessions = by_maker(extract.responses, own_session)
    if extract.gaps:
        sessions.setdefault(own_session, [])
    changed_at = job.cursor.stamp[2] if job.cursor.stamp else 0
    pack = msgspec.msgpack.encode
    parts = [
        SessionPart(id, extract.project, claim_order(own, changed_at), bool(extract.gaps), pack(own), job.corrects)
        for id, own in sessions.items()
    ]
    return ScanResult(job, parts)
