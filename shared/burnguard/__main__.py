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
            _collect_less_garbage(sys.argv[1:])
            has_succeeded = False
            atexit.register(lambda: _exit_now() if has_succeeded else gc.freeze())  # It runs after all the others.
            from burnguard import commands

            commands.main()
            has_succeeded = True


def _collect_less_garbage(arguments: list[str]) -> None:
    """Looking for reference cycles takes a tenth of a short command or a report, and finds next to none."""
    if _STAYS_UP.intersection(arguments):
        return
    if _REPORTS.intersection(arguments[: 2 if arguments[:1] == ["policy"] else 1]):
        gc.disable()
    else:
        gc.set_threshold(50_000)


def _exit_now() -> None:
    """Freeing each object first would add a tenth to `burn status` and `burn usage --json`."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
