"""Agents that call through LiteLLM and retry a 429 for minutes, with the refusal on which each gives up.

They send no header of their own. Other programs that use LiteLLM, or the OpenAI SDK below it, expect a 429. So an
agent is told from those by the words that its prompts start with.
"""

import re

from mitmproxy import http

from burnguard.hosts.schema import Refusal

_RATE_LIMIT_WORDS = r"\b429\b|(?i:rate[\s_-]*limit)"  # LiteLLM takes these for a rate limit, whatever the status.
AIDER = Refusal(status=400, retried_text=_RATE_LIMIT_WORDS)
MINI_SWE_AGENT = Refusal(status=404, retried_text=_RATE_LIMIT_WORDS)
_PROMPTS = {
    AIDER: re.compile(
        rb"Act as an expert (?:software developer|code analyst|architect engineer)|AI coding tool called Aider"
        rb"|one-line Git commit messages based on|\*Briefly\* summarize this partial conversation"
    ),
    MINI_SWE_AGENT: re.compile(
        rb"You are a helpful assistant that can interact (?:multiple times )?with a computer"
        rb"|echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    ),
}
# aider's LiteLLM ignores the status of an error from Ollama. It reports a bad request only if it finds these words.
AIDERS_OLLAMA_FIELDS = {"litellm": "Invalid response object from API"}


def refusal_for(request: http.Request) -> Refusal | None:
    """None if no such agent sent the request."""
    headers = request.headers
    if not (headers.get("user-agent", "").startswith("litellm/") or "x-stainless-raw-response" in headers):
        return None
    body = request.raw_content or b""
    # An agent may be working on the other's source. Its own prompt then comes first.
    starts = {found.start(): form for form, words in _PROMPTS.items() if (found := words.search(body))}
    return starts[min(starts)] if starts else None
