"""Read the session that `burn why` or `burn pace` is asked about."""

import os
from pathlib import Path

from burnguard.commands._history import progress_bar
from burnguard.errors import BurnError
from burnguard.reports.common import has_journal
from burnguard.usage.sessions import WholeSession, find_session, read_session
from burnguard.usage.transcripts import Transcript, histories
from burnguard.usage.unread import warnings_about


def load_session(home: Path, name: str, *, steps: bool) -> tuple[WholeSession, list[str]]:
    """The session and any warnings. A transcript says more than the proxy's records, so it is used if there is one."""
    root: Transcript | None = None
    try:
        root = find_session(name)
    except BurnError:
        if not (id := _proxied_instead(home, name, None)):
            raise
    else:
        id = _proxied_instead(home, name, root)
    if root and not id:
        with progress_bar() as progress:
            session = read_session(root, steps=steps, progress=progress)
        return session, warnings_about(session.unread)
    from burnguard.reports import proxied

    return proxied.read(home, id)


def _proxied_instead(home: Path, name: str, root: Transcript | None) -> str:
    """The id of a session with no transcript that is meant, rather than this transcript's."""
    callers = {os.environ.get(history.session_variable) for history in histories().values()}
    if not has_journal(home) or (root and root.name() in {name, *(() if name else callers)}):
        return ""
    from burnguard.reports import proxied

    found = proxied.find(home, name, by_prefix=root is None)
    if found and root and not name and (found.id == root.name() or found.last_at <= root.changed_at() // 10**6):
        return ""
    return found.id if found else ""
