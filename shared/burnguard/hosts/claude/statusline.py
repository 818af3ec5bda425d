"""The JSON that Claude Code gives to its status line's command."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from burnguard.hook.statusline import HostStatus, ReportedWindow
from burnguard.usage.records import Count


class _Window(Struct):
    used_percentage: Annotated[float, Meta(ge=0, le=10_000)]
    resets_at: Annotated[float, Meta(ge=0, le=10**11)] | None = None  # In seconds.


class _Usage(Struct):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0


class _Context(Struct):
    current_usage: _Usage | None = None


class _Workspace(Struct):
    project_dir: str | None = None


class _Payload(Struct):
    session_id: str | None = None
    transcript_path: str | None = None
    workspace: _Workspace | None = None
    context_window: _Context | None = None
    rate_limits: dict[str, Any] | None = None


def read(payload: dict[str, Any]) -> HostStatus:
    given = convert(payload, _Payload)
    used = (given.context_window or _Context()).current_usage or _Usage()
    return HostStatus(
        session=given.session_id or "",
        transcript=given.transcript_path or "",
        project=(given.workspace or _Workspace()).project_dir or "",
        context_tokens=used.input_tokens + used.cache_creation_input_tokens + used.cache_read_input_tokens,
        windows=list(_windows(given.rate_limits or {})),
    )


def _windows(rate_limits: dict[str, Any]) -> Iterator[ReportedWindow]:
    for name, value in rate_limits.items():
        with suppress(ValueError):  # The host may add things here that are not windows.
            window = convert(value, _Window)
            resets_at = round(window.resets_at * 1000) if window.resets_at else None
            yield ReportedWindow(name, window.used_percentage, resets_at)
