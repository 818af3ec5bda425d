"""Keep a failure within the step that failed, so that the other steps still decide."""

from pathlib import Path

from burnguard.errors import BurnError
from burnguard.store import error_log
from burnguard.tool_calls.call import WouldWait


class noting:
    """Log an error that ends this block, and add its description to `faults`. `what` must be fixed text.

    It is a class because every call enters several of these, and `contextmanager` takes four times as long.
    """

    def __init__(self, home: Path, faults: list[str], what: str) -> None:
        self._home, self._faults, self._what = home, faults, what

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or isinstance(error, WouldWait):
            return False
        error_log.record(self._home, error, f"a request: {self._what}")
        cause = str(error) if isinstance(error, BurnError | OSError | ValueError) else type(error).__name__
        self._faults.append(f"{self._what} ({cause[:200]})")
        return True
