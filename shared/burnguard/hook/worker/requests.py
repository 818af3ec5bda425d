"""One request from the relay, served alike in the worker and in the hook's own process."""

from collections.abc import Sequence
from importlib import import_module
from zlib import crc32

from burnguard.hook.contract import Later, Reply, Request
from burnguard.hook.handler import serve

# Requests that are not a host's hook, by the name that their entry script gives to the relay.
# Each is a module with `serve(request: Request) -> Reply`.
SERVICES = {"statusline": "burnguard.hook.statusline"}


def respond(
    name: str,
    payload: bytes,
    env: dict[str, str],
    cwd: str,
    argv: Sequence[str],
    id: str,
    later: Later | None = None,
) -> tuple[bytes, bytes, int]:
    request = Request.of(payload, env, cwd, argv[1:], id=id, via=_wiring(name, argv, env), later=later)
    reply: Reply = import_module(SERVICES[name]).serve(request) if name in SERVICES else serve(name, request)
    return reply.stdout, reply.stderr, reply.code


def _wiring(name: str, argv: Sequence[str], env: dict[str, str]) -> str:
    """A short name for the way by which the host ran the hook. A plugin may run the same command as a settings file."""
    plugins = sorted(value for variable, value in env.items() if variable.endswith("_PLUGIN_ROOT"))
    return f"{crc32(ascii((name, *argv, *plugins)).encode()):x}"
