"""Keep the lists from which `burn status` takes its sessions, so that it need not read them all."""

from burnguard import events as e
from burnguard.breaker.pieces import RecentSessions, Session
from burnguard.breaker.state import State

MOST_RECENT = 15
MOST_OPEN = 50


def note(state: State, session: Session, event: e.Event) -> None:
    listed, id, had_ended = state.edit(RecentSessions), event.session, session.ended
    if isinstance(event, e.SessionEnd):
        session.ended = True
    elif had_ended and isinstance(event, e.SessionStart | e.Prompt):  # Usage can still arrive after the end.
        session.ended = False
    if listed.recent[:1] == [id] and session.ended == had_ended:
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
