"""Estimate how much of a request its provider read from the prompt cache, for a call that reports no usage.

An agent sends its whole conversation again with each request, and pays a fraction of the price for the start that
the provider has seen lately. The proxy keeps checksums of those starts, in memory.
"""

import re
from zlib import crc32

import msgspec
from msgspec import Raw

from burnguard import events as e
from burnguard.usage import model_names

_BLOCK_BYTES = 2048
_SMALLEST_CACHED = 1024  # Tokens.
_KEPT_MS = 5 * e.MINUTE
_MOST_BLOCKS = 20_000
_MOST_MODELS = 1000
# A provider reads a request's parts in this order, whichever order its JSON has.
_PARTS = ("tools", "system", "instructions", "systemInstruction", "messages", "contents", "input", "prompt")
_CACHE_MARK = re.compile(rb',? ?"cache_control": ?\{[^{}]*\}|,? ?\{"cachePoint": ?\{[^{}]*\}\}')
_decode_parts = msgspec.json.Decoder(dict[str, Raw]).decode


class PromptCache:
    def __init__(self) -> None:
        self._seen_at: dict[tuple[str, int, int], int] = {}  # By model, length and checksum. The oldest first.
        self._models_that_cache: set[tuple[str, str]] = set()

    def note_usage(self, call: e.Call, tokens: e.Tokens) -> None:
        if tokens.cache_read and len(self._models_that_cache) < _MOST_MODELS:
            self._models_that_cache.add((call.upstream, call.model))

    def input_of(self, call: e.Call, body: bytes, now: int) -> e.Tokens:
        """Split the estimate of a call's input by the prices that it most likely had."""
        try:
            parts = _decode_parts(body)
        except (ValueError, RecursionError):
            return e.Tokens(call.estimate)
        # A client moves its marks to the end of each request.
        prompt, marks = _CACHE_MARK.subn(b"", b"".join(parts.get(name, b"") for name in _PARTS))
        if call.estimate < _SMALLEST_CACHED or not (marks or self._caches_unasked(call, "prompt_cache_key" in parts)):
            return e.Tokens(call.estimate)
        read = call.estimate * self._bytes_seen(call.model, prompt, now) // (len(prompt) or 1)
        read = read if read >= _SMALLEST_CACHED else 0
        rest = call.estimate - read
        return e.Tokens(cache_write=rest, cache_read=read) if marks else e.Tokens(rest, cache_read=read)

    def _caches_unasked(self, call: e.Call, has_cache_key: bool) -> bool:
        """A gateway of the user's own may spread its requests over accounts, so it needs a sign that it caches."""
        name = model_names.listed_name(call.model)
        if model_names.maker_of(model_names.on_bedrock(name) or name) == "anthropic":  # It caches only what is marked.
            return False
        return not call.upstream or has_cache_key or (call.upstream, call.model) in self._models_that_cache

    def _bytes_seen(self, model: str, prompt: bytes, now: int) -> int:
        """The length of the prompt's longest start that a recent request had too. This one is then remembered."""
        longest = checksum = 0
        for end in range(_BLOCK_BYTES, min(len(prompt), _BLOCK_BYTES * _MOST_BLOCKS) + 1, _BLOCK_BYTES):
            checksum = crc32(prompt[end - _BLOCK_BYTES : end], checksum)
            if now - self._seen_at.pop((model, end, checksum), 0) <= _KEPT_MS:
                longest = end
            self._seen_at[model, end, checksum] = now
        if len(self._seen_at) > 2 * _MOST_BLOCKS:
            self._seen_at = dict(list(self._seen_at.items())[-_MOST_BLOCKS:])
        return longest
