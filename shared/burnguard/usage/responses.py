"""What the usage figures of each model API mean, in burn's four kinds of token."""

from collections.abc import Mapping
from typing import Any

from burnguard.events import Tokens

Figures = Mapping[str, Any]
_LARGEST_COUNT = 10**12  # No call is larger, so such a figure is damage.


def tokens_of(usage: Figures) -> Tokens | None:
    """One usage object as disjoint parts, or None if it reports nothing.

    It reads `usage` (OpenAI, Anthropic), `usageMetadata` (Gemini API), `timings` (llama.cpp), `meta_info` (SGLang),
    `stats` (LM Studio), and the native responses of Ollama and llama.cpp, whose counts are at the top level.
    """
    for fields, rule in _RULES:
        if any(usage.get(field) is not None for field in fields):
            tokens = rule(usage)
            return tokens if tokens.total else None  # Servers send zeros where they did not count.
    return None


def _figure(figures: object, *names: str) -> int:
    """The first of these fields that holds a count above zero."""
    if isinstance(figures, Mapping):
        for name in names:
            value = figures.get(name)
            if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= _LARGEST_COUNT:
                return int(value)
    return 0


def _split(prompt: int, output: int, read: int = 0, written: int = 0, hour: int = 0) -> Tokens:
    """Tokens from a prompt count that includes the cache reads and writes."""
    read = min(read, prompt)
    written = min(written, prompt - read)
    return Tokens(prompt - read - written, written, read, output, min(hour, written))


def _chat(usage: Figures) -> Tokens:
    details, output = usage.get("prompt_tokens_details"), _figure(usage, "completion_tokens")
    total = _figure(usage, "total_tokens")
    prompt = _figure(usage, "prompt_tokens") or max(0, total - output)
    return _split(
        prompt,
        max(output, total - prompt),  # Some APIs count reasoning in the total alone.
        _figure(details, "cached_tokens")
        or _figure(usage, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
        _figure(details, "cache_write_tokens") or _figure(usage, "cache_creation_input_tokens"),
    )


def _messages_or_responses(usage: Figures) -> Tokens:
    prompt, output = _figure(usage, "input_tokens"), _figure(usage, "output_tokens", "total_output_tokens")
    details = usage.get("input_tokens_details")
    read, written = _figure(details, "cached_tokens"), _figure(details, "cache_write_tokens")
    if read or written:  # OpenAI's input includes its cache figures, and Anthropic's does not.
        return _split(prompt, output, read, written)
    read, written = _figure(usage, "cache_read_input_tokens"), _figure(usage, "cache_creation_input_tokens")
    hour = _figure(usage.get("cache_creation"), "ephemeral_1h_input_tokens")
    return _split(prompt + read + written, output, read, written, hour)


def _gemini(usage: Figures) -> Tokens:
    prompt = _figure(usage, "promptTokenCount") + _figure(usage, "toolUsePromptTokenCount")
    output = _figure(usage, "candidatesTokenCount") + _figure(usage, "thoughtsTokenCount")
    if total := _figure(usage, "totalTokenCount"):
        prompt = prompt or max(0, total - output)
        # The candidates' count includes the thoughts for some models only. The total always does.
        output = max(total - prompt, _figure(usage, "candidatesTokenCount"))
    return _split(prompt, output, _figure(usage, "cachedContentTokenCount"))


def _ollama(body: Figures) -> Tokens:
    prompt, read = _figure(body, "prompt_eval_count"), _figure(body, "prompt_eval_cached_count")
    return _split(prompt, _figure(body, "eval_count"), read)


def _timings(timings: Figures) -> Tokens:
    return Tokens(_figure(timings, "prompt_n"), 0, _figure(timings, "cache_n"), _figure(timings, "predicted_n"))


def _llama(body: Figures) -> Tokens:
    read = _figure(body.get("timings"), "cache_n")  # `tokens_cached` is the cache's size, not a count of hits.
    return _split(_figure(body, "tokens_evaluated"), _figure(body, "tokens_predicted"), read)


# The first rule applies that has any of its fields in the figures.
_RULES = (
    (("prompt_tokens", "completion_tokens"), _chat),
    (("input_tokens", "output_tokens"), _messages_or_responses),
    (("promptTokenCount", "candidatesTokenCount", "totalTokenCount"), _gemini),
    (("prompt_eval_count", "eval_count"), _ollama),
    (("tokens_evaluated",), _llama),
    (("prompt_n", "predicted_n"), _timings),
    (("total_tokens",), _chat),
)
