import atexit
import gc
import os
import sys

from burnguard import hook_scripts

_STAYS_UP = {"proxy", "serve", "mcp", "--watch"}
_REPORTS = {"status", "usage", "why", "blocks", "replay", "calibrate"}


def main() -> None:
    match sys.argv[1:]:
        # A project's hooks run this command, and importing click would take longer than the rest of the hook.
        case ["hook", host, *args] if hook_scripts.exists(host) and not any(arg.startswith("-") for arg in args):
            hook_scripts.run(host, args)
        case ["statusline"] if sys.stdin and not sys.stdin.isatty():
            hook_scripts.run("statusline", [])
        case _:
            _run_command(sys.argv[1:])


def _run_command(arguments: list[str]) -> None:
    stays_up = not _STAYS_UP.isdisjoint(arguments)
    is_report = not stays_up and not _REPORTS.isdisjoint(arguments[: 2 if arguments[:1] == ["policy"] else 1])
    # Looking for reference cycles takes a tenth of a short command or a report, and finds next to none.
    if is_report:
        gc.disable()
    elif not stays_up:
        gc.set_threshold(50_000)
    is_done = False
    atexit.register(lambda: _exit_now() if is_report and is_done else gc.freeze())  # It runs after all the others.
    from burnguard import commands

    try:
        commands.main()
        is_done = True
    except SystemExit as ending:  # click raises this after a success too.
        is_done = not ending.code
        raise


def _exit_now() -> None:
    """Freeing each object first would add a tenth to a quick report."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
