"""Keep the lists from which `burn status` takes its sessions, so that it need not read them all."""

from burnguard.breaker.pieces import RecentSessions, Session
from burnguard.breaker.state import State

MOST_RECENT = 15
MOST_OPEN = 50


def note(state: State, session: Session, id: str) -> None:
    """The session has just done something."""
    listed = state.edit(RecentSessions)
    if listed.recent[:1] == [id] and (listed.open[:1] == [id]) != session.ended:
        return
    _put_first(listed.recent, id, MOST_RECENT)
    _put_first(listed.open, id, MOST_OPEN)
    if session.ended:
        del listed.open[0]


def _put_first(ids: list[str], id: str, most: int) -> None:
    if id in ids:
        ids.remove(id)
    ids.insert(0, id)
    del ids[most:]
