"""Where a job's clients would send their model requests, and how each is told to send them elsewhere."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import SplitResult, urlsplit

from burnguard import hosts
from burnguard.errors import BurnError
from burnguard.guards.project import checkout
from burnguard.platforms import program_name, programs


class Family(NamedTuple):
    """The variables that the clients of one API read. Where one of them is set, the others follow it."""

    variables: tuple[str, ...]
    default: str
    version: str = ""  # What its base URLs end in. The other APIs have the version in each request's path.


OPENAI = Family(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "/v1")
ANTHROPIC = Family(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), "https://api.anthropic.com")
OLLAMA = Family(("OLLAMA_HOST", "OLLAMA_API_BASE"), "http://127.0.0.1:11434")
# These are changed only if they are set, since setting one would change which service a program uses.
_OTHER_VARIABLES = (
    "AIDER_OPENAI_API_BASE",
    "AZURE_API_BASE",
    "AZURE_OPENAI_ENDPOINT",
    "DEEPSEEK_API_BASE",
    "LM_STUDIO_API_BASE",
    "OPENROUTER_API_BASE",
)


class Redirect(NamedTuple):
    """For a host whose settings, and not a variable, say where its requests go."""

    family: Family
    url: str  # Where they go now. Empty if that is not known.
    with_url: Callable[[list[str], str], list[str]]  # Changes its arguments so that they go to another base URL.


class Redirecting(Protocol):
    """A host's `redirect` module."""

    def find(self, arguments: list[str], env: Mapping[str, str]) -> Redirect | None: ...


class Clients(NamedTuple):
    variables: dict[str, SplitResult]  # The upstream for each.
    programs: dict[str, tuple[SplitResult, Redirect]]  # By the program's path.
    notes: list[str]  # For the person: what will not pass through the proxy.


def find(words: Sequence[str], env: Mapping[str, str], upstream: str = "") -> Clients:
    """An `upstream` stands in for every family's own. Otherwise a base URL that is set stays the upstream."""
    clients = Clients({}, {}, [])
    for family in (OPENAI, ANTHROPIC, OLLAMA):
        _add_family(clients, family, env, upstream)
    for name in (*_OTHER_VARIABLES, *(name for host in hosts.manifests() for name in host.base_url_variables)):
        if env.get(name):
            clients.variables[name] = _url(name, env[name])
    for title, path, is_command, redirect in _redirects(words, env):
        if upstream or redirect.url:
            url = _for_family(redirect.family, upstream) if upstream else _url(f"{title}'s base URL", redirect.url)
            clients.programs[path] = url, redirect
        elif is_command:
            clients.notes.append(f"{title} names no server, so it will not use the proxy. Name one with --upstream.")
    return clients


def _add_family(clients: Clients, family: Family, env: Mapping[str, str], upstream: str) -> None:
    given = {} if upstream else {name: _url(name, env[name], family) for name in family.variables if env.get(name)}
    if not (upstream or given) and (name := _set_in_env_file(family)):
        # A variable would hide that line from a program that reads the file, and send its key to another service.
        clients.notes.append(f".env sets {name}, so those requests miss the proxy. Export it, or use --upstream.")
        return
    usual = _for_family(family, upstream) if upstream else next(iter(given.values()), urlsplit(family.default))
    clients.variables.update({name: given.get(name, usual) for name in family.variables})


def _for_family(family: Family, upstream: str) -> SplitResult:
    url = _url("--upstream", upstream)
    if family.version and url.path:
        return url
    return url._replace(path=url.path.removesuffix("/v1") + family.version)


def _url(name: str, text: str, family: Family | None = None) -> SplitResult:
    text = text.strip()
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"http://{'127.0.0.1' * text.startswith(':')}{text}")
        if family is OLLAMA and "://" not in text and url.port is None:
            url = url._replace(netloc=f"{url.netloc}:{urlsplit(OLLAMA.default).port}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/"))
    raise BurnError(f"{name} is not a server's address, such as http://127.0.0.1:11434")  # It may hold a password.


def _set_in_env_file(family: Family) -> str:
    setting = re.compile(rf"(?m)^\ufeff?[ \t]*(?:export[ \t]+)?({'|'.join(family.variables)})[ \t]*=[ \t\"']*[^\s\"'#]")
    for folder in (os.getcwd(), checkout(os.getcwd())):
        file = Path(folder, ".env")
        with suppress(OSError):
            if file.is_file() and (found := setting.search(file.read_text("utf-8", errors="replace"))):
                return found[1]
    return ""


def _redirects(words: Sequence[str], env: Mapping[str, str]) -> Iterator[tuple[str, str, bool, Redirect]]:
    """Each host that the job is, or could start: its title, its path, whether it is the job, and its redirect."""
    for host in hosts.manifests():
        is_command = program_name(words[0]) in host.programs
        path = words[0] if is_command else programs.find(host.programs[0], env)
        if host.has_redirect and path:
            module: Redirecting = hosts.load(host.name, "redirect")
            if redirect := module.find(list(words[1:]) if is_command else [], env):
                yield host.title, path, is_command, redirect
