"""`/_burn/health` and `/_burn/metrics`, as the proxy and `burn serve` both answer them. Each checks its own token."""

import json
from typing import NamedTuple

from burnguard.errors import BurnError
from burnguard.gateway import Gateway, readiness
from burnguard.store import error_log

PREFIX = "/_burn/"
METHODS = ("GET", "HEAD")
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Page(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


def answer(gateway: Gateway, root: str, method: str, path: str) -> Page:
    """This reads the disk and may wait for the lock, so an event loop runs it in a thread. It never raises."""
    page = _PAGES.get(path.partition("?")[0].removeprefix(PREFIX).rstrip("/"))
    if page is None or method not in METHODS:
        return _problems(405 if page else 404, [f"burn answers GET {PREFIX}health and GET {PREFIX}metrics"])
    try:
        return page(gateway, root)
    except Exception as error:
        error_log.record(gateway.home, error, "monitoring")
        return _problems(503, [str(error) if isinstance(error, BurnError | OSError) else type(error).__name__])


def _health(gateway: Gateway, _root: str) -> Page:
    problems = readiness.problems(gateway)
    return _problems(503 if problems else 200, problems)


def _metrics(gateway: Gateway, root: str) -> Page:
    from burnguard.reports.metrics import exposition

    return Page(200, exposition(gateway, root), _METRICS_TYPE)


def _problems(status: int, problems: list[str]) -> Page:
    return Page(status, json.dumps({"status": "error" if problems else "ok", "problems": problems}).encode() + b"\n")


_PAGES = {"health": _health, "metrics": _metrics}
