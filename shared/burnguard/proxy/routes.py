"""What a request's path says: burn's own prefixes, the work that it asks for, and at times its model."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from burnguard.proxy.paid_paths import AGENT, BATCH, TEXT, Api, Work, work_at

_PREFIXES = re.compile(r"(?:/t/([^/?]+))?(?:/r/([^/?]+))?(?:/s/([^/?]+))?(?:/r/([^/?]+))?(?=[/?]|$)")
# The Gemini API, Bedrock and Azure name the model in the path.
_MODEL = re.compile(r"/models/([^/:]+):\w+$|/model/(.+)/(?:invoke|converse)[\w-]*$|/openai/deployments/([^/]+)/")
_PROVIDER = re.compile(
    r"(?P<aws>/model/.+/(invoke|converse)[\w-]*$)|(?P<azure>/openai/deployments/)|(?P<google>/publishers/[^/]+/models/)"
)
# The calls whose result, and with it their usage, can be fetched later by its id.
_HAS_RESULT = re.compile(r"/(responses|interactions|batches|runs|submit_tool_outputs)$")
_RESULT = re.compile(r"/(responses|interactions|batches|runs)/([^/:]+)(?:/cancel|/results)?$")
_RESULT_OF = {"responses": TEXT, "interactions": TEXT, "batches": BATCH, "runs": AGENT}
_LONGEST_ENDING = 1024


class Route(NamedTuple):
    api: Api | None  # None if the path is of no API that burn knows.
    work: Work | None  # What a POST or a WebSocket here does. None if it is free.
    endpoint: str
    model: str
    provider: str  # If the path has the form of one cloud's.
    has_result: bool
    result: tuple[str, Work] | None  # If the path fetches a result: its id, and the work that made it.


def split_prefixes(path: str) -> tuple[str, str, str, str]:
    """`/t/TOKEN/r/JOB/s/NAME/v1/x` as the token, the job, the session and the upstream's path.

    Each prefix is optional, and the job may also follow the session.
    """
    found = _PREFIXES.match(path)
    if not (found and found.end()):
        return "", "", "", path
    token, job, session, later_job = (unquote(part.encode(errors="surrogateescape")) for part in found.groups(""))
    return token, later_job or job, session, "/" + path[found.end() :].lstrip("/")


def with_job(path: str, job: str) -> str:
    """The path of a base URL, with the prefix that puts its requests under a job."""
    token, _, session, rest = split_prefixes(path)
    prefixes = {"t": token, "r": job, "s": session}
    return "".join(f"/{letter}/{quote(name, safe='')}" for letter, name in prefixes.items() if name) + rest.rstrip("/")


def route(path: str, upstream: str = "") -> Route:
    return _route(path.partition("?")[0], upstream)  # The query may hold a key, which must not stay in a cache.


@lru_cache(256)
def _route(path: str, upstream: str) -> Route:
    endpoint = re.sub("/+", "/", unquote(path)).rstrip("/")[-_LONGEST_ENDING:]
    model, provider, result = _MODEL.search(endpoint), _PROVIDER.search(endpoint), _RESULT.search(endpoint)
    return Route(
        *work_at(endpoint, upstream),
        endpoint,
        model="".join(model.groups("")) if model else "",
        provider=(provider.lastgroup or "") if provider else "",
        has_result=bool(_HAS_RESULT.search(endpoint)),
        result=(result[2], _RESULT_OF[result[1]]) if result else None,
    )
