"""Keep a failure within the step that failed, so that the other steps still decide."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from burnguard.errors import BurnError
from burnguard.store import error_log
from burnguard.tool_calls.call import WouldWait


@contextmanager
def noting(home: Path, faults: list[str], what: str) -> Iterator[None]:
    """Log an error that ends this block, and add its description to `faults`. `what` must be fixed text."""
    try:
        yield
    except WouldWait:
        raise
    except Exception as error:
        error_log.record(home, error, f"a request: {what}")
        cause = str(error) if isinstance(error, BurnError | OSError | ValueError) else type(error).__name__
        faults.append(f"{what} ({cause[:200]})")
