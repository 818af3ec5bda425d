"""Estimate the tokens of a request's input, with no tokenizer and in about the same time for any length."""

from typing import Any

from msgspec import Raw

from burnguard.events import BYTES_PER_TOKEN
from burnguard.proxy.conversation.messages import parse

_TOKENS_PER_PICTURE = 800  # The vendors charge from a few hundred to about 1,600.
_TOKENS_BETWEEN_MESSAGES = 4
# A digit, or a character of Chinese or Japanese (known by its first byte), is close to a token by itself.
_DENSE_BYTES = b"0123456789" + bytes(range(0xE3, 0xF0))
_EXTRA_FOR_DENSE = 2.5
_STEP_GROWS_EVERY = 4096  # Bytes. At least 500 of a long text are looked at.

# Media, encrypted reasoning and labels are not text that the model reads.
_NOT_TEXT_FIELDS = frozenset(
    """images image image_url image_data input_audio audio_url audio_data video_url video_data multimodal_data
    inlineData inline_data file_data data_url bytes encrypted_content signature thoughtSignature thought_signature
    model role type metadata client_metadata""".split()  # noqa: SIM905
)
_PICTURE_FIELDS = frozenset(("images", "image", "image_url", "inlineData", "inline_data"))
_OPAQUE_TYPES = ("base64", "redacted_thinking", "image_generation_call")
_SAMPLED_ITEMS = 6
_LARGE_ITEM = 8 << 10  # It may hold a picture, so it is always measured.


def input_tokens(fields: dict[str, Any]) -> int:
    """The items of a long list in `fields` may be left undecoded."""
    size, pictures = _measure([fields])
    messages = fields.get("messages")
    between = len(messages) - 1 if messages and type(messages) is list else 0
    return -(-size // BYTES_PER_TOKEN) + pictures * _TOKENS_PER_PICTURE + between * _TOKENS_BETWEEN_MESSAGES


def _measure(pending: list[Any]) -> tuple[int, int]:
    """The size of the text, as so many bytes of ordinary prose, and the number of pictures."""
    texts, size, pictures = [], 0, 0
    for value in pending:  # The list grows during the loop.
        kind = type(value)
        if kind is str:
            texts.append(value)
        elif kind is dict:
            if (part := value.get("type")) == "image":
                pictures += 1
            elif part not in _OPAQUE_TYPES:
                pending += [item for name, item in value.items() if name not in _NOT_TEXT_FIELDS]
                if not _PICTURE_FIELDS.isdisjoint(value):
                    pictures += _pictures_in(value)
        elif kind is list and value:
            if type(value[0]) is int:  # Token ids.
                size += len(value) * BYTES_PER_TOKEN
            elif type(value[0]) is Raw and len(value) <= _SAMPLED_ITEMS:
                pending += map(parse, value)
            elif type(value[0]) is Raw:
                sampled_size, sampled_pictures = _measure_by_sample(value)
                size, pictures = size + sampled_size, pictures + sampled_pictures
            else:
                pending += value
    return size + _size_as_prose("".join(texts).encode(errors="replace")), pictures


def _measure_by_sample(items: list[Raw]) -> tuple[int, int]:
    """The small items that come before the last few are taken to have the same share of text as those."""
    sizes = [*map(len, items)]
    large = [item for item in items if len(item) >= _LARGE_ITEM] if max(sizes) >= _LARGE_ITEM else []
    small = [item for item in items if len(item) < _LARGE_ITEM] if large else items
    sample = small[-_SAMPLED_ITEMS:]
    size, pictures = _measure([*map(parse, sample)])
    large_size, large_pictures = _measure([*map(parse, large)]) if large else (0, 0)
    small_bytes = sum(sizes) - sum(map(len, large))
    return size * small_bytes // (sum(map(len, sample)) or 1) + large_size, pictures + large_pictures


def _pictures_in(part: dict[str, Any]) -> int:
    found = [part[name] for name in _PICTURE_FIELDS.intersection(part) if part[name]]
    return sum(len(each) if type(each) is list else 1 for each in found)


def _size_as_prose(text: bytes) -> int:
    if not text:
        return 0
    sample = text[:: len(text) // _STEP_GROWS_EVERY * 6 + 1]  # The step shares no factor with a character's length.
    dense_share = 1 - len(sample.translate(None, _DENSE_BYTES)) / len(sample)
    return round(len(text) * (1 + dense_share * _EXTRA_FOR_DENSE))
