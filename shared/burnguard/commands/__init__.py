"""The `burn` command. Each subcommand is the `command` of one module here, imported only when it runs."""

import sys

from burnguard.commands import _quick
from burnguard.errors import BurnError

EXIT_UNEXPECTED_ERROR = 70  # EX_SOFTWARE. Not 1, by which commands report what they found.


def main() -> None:
    if sys.platform == "win32":
        from burnguard.platforms.windows.streams import prepare_own

        prepare_own()
    try:
        _run(sys.argv[1:])
    except (BurnError, OSError) as error:
        from burnguard.text import plain

        sys.exit(f"burn: {plain(str(error))}")
    except Exception as error:
        _report_crash(error)
        sys.exit(EXIT_UNEXPECTED_ERROR)


def _run(arguments: list[str]) -> None:
    """Loading click would add a quarter to the time of the commands that scripts repeat, so those do without."""
    if arguments == ["usage", "--json"]:
        _quick.import_libraries()
        from burnguard.commands import _usage

        _usage.run(as_json=True)
        return
    _report_crashes_of_threads()
    if arguments in (["status"], ["status", "--json"]):
        _quick.import_libraries()
        from burnguard.commands import _status

        _status.run(as_json="--json" in arguments)
    else:
        from burnguard.commands._group import burn

        burn(prog_name="burn", windows_expand_args=False)  # A job's or a checked command's `*` must stay as it is.


def _report_crashes_of_threads() -> None:
    import threading

    def report(failure: threading.ExceptHookArgs) -> None:
        if isinstance(failure.exc_value, Exception):
            _report_crash(failure.exc_value)

    threading.excepthook = report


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
