"""The `burn` command. Each subcommand is the `command` of one module here, imported only when it runs."""

import sys
import threading

from burnguard.errors import BurnError

EXIT_UNEXPECTED_ERROR = 70  # EX_SOFTWARE. Not 1, by which commands report what they found.


def main() -> None:
    threading.excepthook = _thread_failed
    try:
        _run(sys.argv[1:])
    except (BurnError, OSError) as error:
        from burnguard.text import plain

        sys.exit(f"burn: {plain(str(error))}")
    except Exception as error:
        _report_crash(error)
        sys.exit(EXIT_UNEXPECTED_ERROR)


def _run(arguments: list[str]) -> None:
    if arguments[:1] == ["usage"] and "--json" in arguments:
        from burnguard.commands._output import print_bytes
        from burnguard.store import last_answer

        if saved := last_answer.load():
            print_bytes(saved)
            return
    if arguments in (["status"], ["status", "--json"]):  # Loading click would add a quarter to their time.
        _import_msgspec_alone()
        from burnguard.commands import _status

        _status.run(as_json="--json" in arguments)
    elif arguments == ["usage", "--json"]:
        _import_msgspec_alone()
        from burnguard.commands import _usage

        _usage.run(as_json=True)
    else:
        from burnguard.commands._group import burn

        burn(prog_name="burn")


def _import_msgspec_alone() -> None:
    """msgspec does not need typing_extensions, but loads it if it is installed. That is a tenth of `burn status`."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            __import__("msgspec")
        finally:
            del sys.modules["typing_extensions"]


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, Exception):
        _report_crash(failure.exc_value)


def _report_crash(error: Exception) -> None:
    import traceback

    from burnguard.store import error_log
    from burnguard.store.home import state_dir
    from burnguard.text import plain

    if entry := error_log.record(state_dir(), error, "the command line"):
        summary = plain(f"{type(error).__name__}: {error}"[:300])
        print(f"burn: unexpected error: {summary}\nThe stack trace is in {plain(str(entry))}", file=sys.stderr)
    else:
        traceback.print_exception(error)
