"""One module per host, each of the shape `contract.Host`, and one handler for them all: `handler.handle`."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

from burnguard.errors import BurnError

if TYPE_CHECKING:
    from burnguard.hook.contract import Host

# Each name is also that of a module here and of an entry script in hooks/.
HOSTS = (
    "claude",
    "codex",
    "cursor",
    "gemini",
    "opencode",
    "copilot",
    "windsurf",
    "hermes",
    "openclaw",
)


def known(name: str) -> str:
    if name not in HOSTS:
        raise BurnError(f"{name!r} is not a host; the hosts are {', '.join(HOSTS)}")
    return name


def load(name: str) -> "Host":
    return cast("Host", import_module(f"{__name__}.{known(name)}.hook"))
