"""Finish a rebuild of the index that a hook had no time for: `python -m burnguard.gateway.rebuild STATE_DIR`."""

import sys
from pathlib import Path

from burnguard.gateway import Gateway
from burnguard.gateway.view import BAD_INDEX
from burnguard.store import error_log
from burnguard.store.lock import LONGEST_WAIT, locked


def rebuild(gateway: Gateway) -> None:
    with locked(gateway.home / "rebuild.lock", patience=0):
        try:
            _catch_up(gateway)
        except BAD_INDEX:  # It has been deleted, so this try starts afresh.
            _catch_up(gateway)


def _catch_up(gateway: Gateway) -> None:
    with gateway.exclusive(LONGEST_WAIT) as view:
        view.save_despite_readers()


if __name__ == "__main__":
    with error_log.contained(Path(sys.argv[1]), "rebuilding the index"):
        rebuild(Gateway(sys.argv[1]))
