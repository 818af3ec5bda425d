"""The receipts that the journal holds."""

from collections.abc import Iterator

from burnguard.breaker.pieces import Chain
from burnguard.breaker.receipt_chain import Signed
from burnguard.breaker.state import State
from burnguard.gateway import Gateway
from burnguard.store import keys, receipts


def export(gateway: Gateway, session: str | None = None) -> Iterator[bytes]:
    def chains(state: State) -> dict[str, receipts.Ends]:
        return {
            id: receipts.Ends(chain.pruned, chain.head, (state.get(Signed, id) or Signed()).unsigned)
            for id, _, chain in state.all(Chain)
            if chain.head and session in (None, id)
        }

    ends = gateway.read(chains)

    def up_to_the_heads() -> Iterator[bytes]:
        # Sessions go on while this runs, and the seal names the heads as they were.
        unfinished = {id: head for id, (pruned, head, _) in ends.items() if pruned != head}
        for record in gateway.journal.records():
            if record.receipt and (head := unfinished.get(record.event.session)):
                yield record.receipt
                if record.receipt == head:
                    del unfinished[record.event.session]

    return receipts.export(keys.signing_key(gateway.home), up_to_the_heads(), ends, gateway.clock())
