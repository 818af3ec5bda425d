"""How to know aider, and how to refuse it. It retries a 429 for a minute, and gives up only on a bad request.

aider sends no header of its own: it calls through LiteLLM, and at times through the OpenAI SDK below that. Other
programs that use those libraries expect a 429, so aider is told from them by the words that its prompts start with.
"""

import re

from mitmproxy import http

from burnguard.hosts.schema import Refusal

_PROMPTS = re.compile(
    rb"Act as an expert (?:software developer|code analyst|architect engineer)|AI coding tool called Aider"
    rb"|one-line Git commit messages based on|\*Briefly\* summarize this partial conversation"
)
# LiteLLM takes an error for a rate limit by its text too, whatever the status.
REFUSAL = Refusal(status=400, retried_text=r"\b429\b|(?i:rate[\s_-]*limit)")
# LiteLLM ignores the status of an error from Ollama. It reports a bad request only if it finds these words.
OLLAMA_FIELDS = {"litellm": "Invalid response object from API"}


def sent(request: http.Request) -> bool:
    headers = request.headers
    through_litellm = headers.get("user-agent", "").startswith("litellm/") or "x-stainless-raw-response" in headers
    return through_litellm and bool(_PROMPTS.search(request.raw_content or b""))
