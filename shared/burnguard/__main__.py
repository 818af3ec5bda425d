import atexit
import gc
import os
import sys

from burnguard import hook_scripts

_STAYS_UP = {"proxy", "serve", "mcp", "--watch"}


def main() -> None:
    match sys.argv[1:]:
        # A project's hooks run this command, and importing click would take longer than the rest of the hook.
        case ["hook", host, *args] if hook_scripts.exists(host) and not any(arg.startswith("-") for arg in args):
            hook_scripts.run(host, args)
        case ["statusline"] if sys.stdin and not sys.stdin.isatty():
            hook_scripts.run("statusline", [])
        case _:
            # Collections during the imports and at the exit free nothing, and take a fifth of a short command.
            if not _STAYS_UP.intersection(sys.argv[1:]):
                gc.set_threshold(50_000)
            has_succeeded = False
            atexit.register(lambda: _exit_now() if has_succeeded else gc.freeze())  # It runs after all the others.
            from burnguard import commands

            commands.main()
            has_succeeded = True


def _exit_now() -> None:
    """Freeing each object first would add a tenth to `burn status` and `burn usage --json`."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
