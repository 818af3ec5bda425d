"""Which requests run a model, and what burn's own prefixes on a path say."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

Api = Literal["openai", "anthropic", "gemini", "ollama"]

_PREFIXES = re.compile(r"(?:/t/([^/?]+))?(?:/r/([^/?]+))?(?:/s/([^/?]+))?(?:/r/([^/?]+))?(?=[/?]|$)")
# An API is known by how the path ends, since gateways mount these APIs under prefixes of their own.
_ENDINGS: tuple[tuple[Api, re.Pattern[str]], ...] = (
    ("anthropic", re.compile(r"(^|/v1)/messages$|:(streamRaw|raw)Predict$")),
    ("gemini", re.compile(r":(generateContent|streamGenerateContent|embedContent|batchEmbedContents)$")),
    ("ollama", re.compile(r"/api/(chat|generate|embed|embeddings)$")),
    (
        "openai",
        re.compile(
            r"/(completions?|responses(/compact)?|embeddings?|infill|rerank(ing)?|generate|v1/chat"
            r"|score|classify|pooling|encode|invocations)$"
        ),
    ),
)
_MODEL = re.compile(r"/models/([^/:]+):\w+$")


class Route(NamedTuple):
    api: Api | None  # None when a POST here runs no model.
    endpoint: str
    model: str  # The Gemini API names it in the path.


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


def route(path: str) -> Route:
    return _route(path.partition("?")[0])  # The query may hold a key, which must not stay in a cache.


@lru_cache(256)
def _route(path: str) -> Route:
    endpoint = re.sub("/+", "/", unquote(path)).rstrip("/")
    api = next((api for api, ending in _ENDINGS if ending.search(endpoint)), None)
    model = _MODEL.search(endpoint)
    return Route(None if "count-tokens" in endpoint else api, endpoint, model[1] if model else "")
