"""The approvals that `burn resume --always` has remembered."""

from burnguard import cards
from burnguard.breaker.pieces import Approvals
from burnguard.gateway import Gateway
from burnguard.report_base import Report
from burnguard.reports.common import local_time

_ID_LENGTH = 8


class Remembered(Report):
    id: str
    at: str
    project: str  # Its folder.
    rule: str
    covers: str


def remembered(gateway: Gateway) -> dict[str, Remembered]:
    """By scope, the oldest first."""
    by_scope = gateway.read(lambda state: (state.get(Approvals) or Approvals()).by_scope)
    return {
        scope: Remembered(
            scope.partition(" ")[2][:_ID_LENGTH],
            local_time(approval.at),
            approval.folder,
            approval.rule,
            cards.approval_scope(approval.subject, scope),
        )
        for scope, approval in by_scope.items()
    }
