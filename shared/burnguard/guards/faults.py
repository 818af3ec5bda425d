"""Keep a failure of the guards within the part that failed, so that the rest of the action is still judged."""

from types import TracebackType

# The parts of an action that can fail by themselves, as a fault's description names them.
ACTION = "this action"
COMMAND = "one command"
ONE_LINER = "one inline script"
FILE = "one file"
SOURCE = "one file's source code"
RULE = "one rule"


class Interruption(Exception):
    """Raised on purpose to stop judging. It is no failure, so it is never contained."""


class Faults:
    """The failures that happen while one action is judged."""

    def __init__(self, state: str) -> None:
        self.state = state  # burn's state directory, which holds the error log.
        self.descriptions: list[str] = []
        self._errors: list[BaseException] = []

    def contain(self, part: str) -> "_Containment":
        """A `with` block that an unexpected error ends, but does not leave."""
        return _Containment(self, part)

    def add(self, part: str, error: BaseException) -> None:
        """Note a failure, or raise the error again if it is none.

        Code that runs for every word or command calls this from `except Exception`, which costs nothing until an
        error comes.
        """
        if not isinstance(error, Exception) or isinstance(error, Interruption):
            raise error
        description = f"a guard failed on {part} ({type(error).__name__})"  # Its message could quote the action.
        if description not in self.descriptions:
            self.descriptions.append(description)
            self._errors.append(error)

    def log(self) -> None:
        """Write the error log. This waits until the end, since a RecursionError leaves no stack for it."""
        while self._errors:
            from pathlib import Path

            from burnguard.store import error_log

            error_log.record(Path(self.state), self._errors.pop(), "the guards")


class _Containment:
    """A class, because `contextmanager` takes four times as long."""

    __slots__ = ("_faults", "_part")

    def __init__(self, faults: Faults, part: str) -> None:
        self._faults, self._part = faults, part

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is not None:
            self._faults.add(self._part, error)
        return True
