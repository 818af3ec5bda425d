"""The usage that only the journal has. Loading the gateway is half of `burn usage`, so what it gave is kept."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from burnguard.policy import Policy
from burnguard.reports.common import journal_stamps
from burnguard.store import caches
from burnguard.usage import price_table
from burnguard.usage.journal_rows import JournalRow, JournalUsage
from burnguard.usage.ledger import Ledger, LedgerSession
from burnguard.usage.pairing import Pairing
from burnguard.usage.projects import Workplace


def spend_beyond_ledger(
    home: Path, ledger: Ledger, sessions: Mapping[str, LedgerSession], policy: Policy
) -> tuple[Iterator[JournalRow], dict[str, Workplace]]:
    """The calls that the ledger lacks, or has with other figures, and where each session with hooks worked."""
    pairing = Pairing(home, ledger, sessions, policy)

    def read() -> JournalUsage:
        from burnguard.reports.spend import journal_usage

        return journal_usage(home, pairing.sessions_to_read)

    def has_enough(kept: JournalUsage) -> bool:
        return pairing.sessions_to_read(kept.fingerprints) <= kept.sessions_read

    inputs = journal_stamps(home), policy.prices, price_table.stamp()
    found = caches.remembered(home / "cache" / "journaled", inputs, JournalUsage, read, has_enough)
    return pairing.beyond_ledger(found.rows_of(pairing.sessions_to_read(found.fingerprints))), found.workplaces
