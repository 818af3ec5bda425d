"""The host's own process: how it was started, and the terminal or log to which it writes.

A hook has no terminal, and a host that runs headless may show nothing of what a hook replies.
"""

import os
import re
from itertools import pairwise

from burnguard import hosts
from burnguard.gateway.surroundings import is_under_ci
from burnguard.hook.contract import Request
from burnguard.platforms import processes, program_name

_MOST_WRAPPERS = 6  # On Windows, Git Bash and Python each start through a launcher.
# What may stand between a host and its hook: a shell, or a plugin's relay that has started `burn hook`.
_WRAPPER = re.compile(
    r"(?:ba|da|z|k|a|fi)?sh -l?c |(?:pwsh|powershell|cmd) .*(?i:-command|-c|/c) "
    r"|python[\d.]* -S -E .*/(?:hooks/\w+|quick_start)\.py(?: |$)|(?:python[\d.]* .*/)?burn(?:\.exe)? hook ",
    re.DOTALL,
)
# A program's file may have an ending, or lie in a folder that has the program's name.
_AFTER_NAME = r"(?:\.exe|\.[cm]?js|/versions/[^/]+|/(?:dist/|bundle/)?\w+\.[cm]?js)?"
_INTERPRETER = re.compile(r"(?i)node|bun|python[\d.]*")


def tell(host: str, request: Request, text: str) -> None:
    """Write to the host's standard error, if the host can be found. It works from the worker too."""
    if found := host_process(host, request):
        from burnguard.platforms import streams

        streams.write_errors(found[0], f"{text}\n".encode(errors="replace"))


def started_headless(host: str, request: Request) -> bool | None:
    """Whether the host's command line makes it run one task, with no person at it. None if the host is not found."""
    words = hosts.manifest(host).headless.arguments
    found = host_process(host, request) if words else None
    return any(argument.partition("=")[0] in words for argument in found[1]) if found else None


def options(host: str, request: Request) -> dict[str, str]:
    """For each word on the host's command line, the next one. So this gives each option's value."""
    _, arguments = host_process(host, request) or (0, [])
    return dict(pairwise(word for each in arguments for word in (each.split("=", 1) if each[:2] == "--" else [each])))


def shows_questions(host: str, request: Request) -> bool:
    """Whether the host has a screen of its own on a terminal, and was not told to ask nothing."""
    headless, found = hosts.manifest(host).headless, host_process(host, request)
    if found is None or is_under_ci(request.env):
        return False
    from burnguard.platforms import streams

    pid, arguments = found
    words = {word for argument in arguments for word in argument.split("=", 1)}
    is_wanted = words.isdisjoint((*headless.arguments, *headless.without_questions))
    return is_wanted and streams.has_one_output(pid) and streams.draws_on_terminal(pid)


def host_process(host: str, request: Request) -> tuple[int, list[str]] | None:
    """The id and the arguments of the host that ran this hook. None if another program did, such as a test."""
    hook, commands = processes.find(request.pid) if request.pid else None, hosts.manifest(host).commands
    for _ in range(_MOST_WRAPPERS + 1):
        if hook is None:
            break
        words = processes.arguments(hook.parent)
        if (arguments := arguments_of(words, commands)) is not None:
            return hook.parent, arguments
        hook = processes.find(hook.parent) if words and _is_wrapper(*words) else None
    return None


def _is_wrapper(program: str, *arguments: str) -> bool:
    """On macOS, Homebrew's and python.org's interpreters run under the name `Python`."""
    return bool(_WRAPPER.match(" ".join([program_name(program).lower(), *arguments]).replace(os.sep, "/")))


def arguments_of(words: list[str], commands: tuple[str, ...]) -> list[str] | None:
    """What follows the program's name on a command line, if the program is one of these."""
    if words and _INTERPRETER.fullmatch(program_name(words[0])):
        words = words[next((place for place, word in enumerate(words) if place and word[:1] != "-"), len(words)) :]
    path = os.path.normcase(words[0]).replace(os.sep, "/") if words else ""
    named = any(re.search(rf"(?:^|/){command}{_AFTER_NAME}$", path) for command in commands)
    return words[1:] if named else None
