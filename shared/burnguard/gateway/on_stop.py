"""Hand a STOP to the user's `onStop` command."""

import subprocess
import threading
from contextlib import suppress

import msgspec

from burnguard import cards
from burnguard.events import Record


def notify(command: str, record: Record) -> None:
    """Start the command and leave it to run. It holds none of the host's pipes, and outlives a one-shot hook."""
    assert record.decision
    first = record.decision.findings[0]
    facts = {
        "id": record.decision.id,
        "at": record.at,
        "session": record.event.session,
        "host": record.event.host,
        "limit": first.limit,
        "value": cards.figure(first.limit, first.value),
        "threshold": cards.figure(first.limit, first.threshold),
        "message": cards.describe(first),
        "resume": cards.way_out(record.decision),
    }
    quiet = subprocess.DEVNULL
    with suppress(OSError, ValueError):
        child = subprocess.Popen(
            command, shell=True, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
        threading.Thread(target=child.wait, daemon=True).start()
        assert child.stdin
        with child.stdin:  # Far less than a pipe holds, so this does not wait for the reader.
            child.stdin.write(msgspec.json.encode(facts) + b"\n")
