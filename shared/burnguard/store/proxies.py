"""The ports on which proxies of this state directory listen. Each holds a lock that is named for its port."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from burnguard.platforms.locks import is_held
from burnguard.store.lock import locked


@contextmanager
def listening(home: Path, port: int) -> Iterator[None]:
    path = _path(home, port)
    with locked(path, patience=0.1):  # Someone may be asking at this moment.
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def is_listening(home: Path, port: int) -> bool:
    return is_held(_path(home, port))


def _path(home: Path, port: int) -> Path:
    return home / "proxies" / str(port)
