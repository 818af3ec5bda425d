"""What a POST or a WebSocket does, known by how its path ends, since gateways add prefixes of their own.

A path that is neither listed here nor known to be free is `UNKNOWN`, which a remote provider may charge for.
"""

import re
from typing import Literal, NamedTuple

from burnguard.text import plain

Api = Literal["openai", "anthropic", "gemini", "ollama", "bedrock"]


class Work(NamedTuple):
    name: str  # As people are shown it. The journal stores it.
    is_text: bool = False  # It can be estimated from the request and the response, if it reports no usage.
    has_output: bool = True  # It reserves an output cap.
    is_batch: bool = False  # Its usage comes with its results, at the batch price.


TEXT = Work("model", is_text=True)
EMBEDDING = Work("embedding", is_text=True, has_output=False)
IMAGE = Work("image")
AUDIO = Work("audio")
VIDEO = Work("video", has_output=False)
BATCH = Work("batch", has_output=False, is_batch=True)
AGENT = Work("hosted agent")
TRAINING = Work("training", has_output=False)
CACHE = Work("context cache", has_output=False)
REALTIME = Work("realtime", has_output=False)  # A WebSocket whose messages report usage.
LIVE = Work("live session", has_output=False)  # Its traffic goes round the proxy, or is not understood.
UNKNOWN = Work("unknown path")
BACKGROUND = "background"  # The name for a model call that runs on after its answer.
_FETCHED_LATER = (BACKGROUND, BATCH.name)

_NOT_TEXT_MODEL = r"[^/]*(?:canvas|image|stability\.)[^/]*"
# The first that matches applies.
_PAID: tuple[tuple[str, Api, Work], ...] = (
    (r"(^|/v1)/(messages|complete)|:(streamRaw|raw)Predict", "anthropic", TEXT),
    (r"/messages/batches", "anthropic", BATCH),
    (r"/v1/(sessions(/[^/]+/events)?|dreams|deployments(/[^/]+/(run|unpause))?)", "anthropic", AGENT),
    (r":(generateContent|streamGenerateContent)|/interactions", "gemini", TEXT),
    (r":(embedContent|batchEmbedContents)|embedding[^/]*:predict", "gemini", EMBEDDING),
    (r":(batchGenerateContent|asyncBatchEmbedContent)|/batchPredictionJobs", "gemini", BATCH),
    (r"image[^/]*:predict", "gemini", IMAGE),
    (r":predictLongRunning", "gemini", VIDEO),
    (r":predict", "gemini", Work("prediction")),
    (r"/(tuningJobs|tunedModels)", "gemini", TRAINING),
    (r"/cachedContents", "gemini", CACHE),
    (r"[./]BidiGenerateContent(Constrained)?", "gemini", REALTIME),
    (r"[./]BidiGenerateMusic|/auth_tokens", "gemini", LIVE),
    (r"/model/.*(embed|rerank).*/invoke", "bedrock", EMBEDDING),
    (rf"/model/(.*/)?{_NOT_TEXT_MODEL}/invoke", "bedrock", IMAGE),
    (r"/model/.+/(invoke|invoke-with-response-stream|converse|converse-stream)", "bedrock", TEXT),
    (r"/async-invoke", "bedrock", VIDEO),
    (r"/model-invocation-job", "bedrock", BATCH),
    (r"/retrieveAndGenerate(Stream)?|/agentAliases/[^/]+/sessions/[^/]+/text", "bedrock", AGENT),
    (r"/api/(chat|generate)", "ollama", TEXT),
    (r"/api/(embed|embeddings)", "ollama", EMBEDDING),
    (r"/(completions?|responses(/compact)?|infill|generate|v[12]/chat|invocations)", "openai", TEXT),
    (r"/(embed|embeddings?|rerank(ing)?|score|classify|pooling|encode)", "openai", EMBEDDING),
    (r"/images/(generations|edits|variations)(:submit)?", "openai", IMAGE),
    (r"/audio/(speech|transcriptions|translations)", "openai", AUDIO),
    (r"/videos(/edits|/extensions|/generations|/[^/]+/remix)?|/video/generations/jobs", "openai", VIDEO),
    (r"/batches|/batch/jobs", "openai", BATCH),
    (r"/threads/([^/]+/)?runs(/[^/]+/submit_tool_outputs)?|/evals/[^/]+/runs", "openai", AGENT),
    (r"/agents/sessions(/[^/]+/events)?|/chatkit/sessions", "openai", AGENT),
    (r"/fine_tuning/jobs(/[^/]+/resume)?", "openai", TRAINING),
    (r"/realtime", "openai", REALTIME),
    (r"/(realtime|live)/(calls|sessions|\w+_sessions|translations|(translations/)?client_secrets)", "openai", LIVE),
)
_PAID_ENDINGS = [(re.compile(f"({pattern})$"), api, work) for pattern, api, work in _PAID]

_COUNTS_TOKENS = re.compile(r"count[-_]?tokens|/input_tokens$|:computeTokens$|tokeniz|token-count$", re.IGNORECASE)
_FREE = re.compile(
    r"""
    [/:](cancel|stop|pause|abort|abort_request|hangup|reject|archive|delete)$
    | [/:](fetchPredictOperation|wait|health\w*|ping|moderations|apply-template)$
    # A local server's own housekeeping.
    | /api/(show|pull|push|create|copy|blobs/.*|tags|ps|version|me) $ | /models(/load|/unload|/download)? $
    | /(props|slots(/\d+)?|lora-adapters) $
    # Files, stored definitions and the account.
    | ^/upload/ | /(files|uploads|vector_stores|assistants|skills|memory_stores|vaults|environments)([/:]|$)
    | /(organizations?|webhooks|webhook_endpoints|oauth2?)(/|$) | /threads(/[^/]+(/messages.*)?)? $
    | /chat/completions/[^/]+ $
    # What coding agents send beside their model calls.
    | /(event_logging|analytics-events|mcp)(/|$) | /(metrics|traces(/ingest)?|logs) $
    | /v1internal:(loadCodeAssist|onboardUser|(retrieve|list|record|fetch|get|set)\w+) $
    """,
    re.VERBOSE,
)
_CONVERSATIONS = re.compile(r"/conversations(/|$)")


def work_at(endpoint: str, upstream: str) -> tuple[Api | None, Work | None]:
    """The API that a path belongs to if it is known, and what it does. No work means that it is free."""
    if _COUNTS_TOKENS.search(endpoint):
        return None, None
    for ending, api, work in _PAID_ENDINGS:
        if ending.search(endpoint):
            return api, work
    # OpenAI only stores a conversation, but Mistral answers it.
    is_free = _FREE.search(endpoint) or (_CONVERSATIONS.search(endpoint) and "mistral" not in upstream)
    return None, None if is_free else UNKNOWN


def uncounted_notice(name: str, session: str) -> str:
    why = (
        "is counted only once its result is fetched"
        if name in _FETCHED_LATER
        else "reported no usage, so it is not counted"
    )
    return (
        f"burn: a paid call ({name}) in session {plain(session)} {why}.\n"
        "Spending may be higher than burn shows. Once a cap is spent, such calls are refused."
    )
