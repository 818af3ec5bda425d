"""The conversation that one request carries. It is read from the end, and only as far as someone asks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from burnguard.gateway.intake import MAX_NAME
from burnguard.proxy.conversation import flat_prompts
from burnguard.proxy.conversation.messages import Message, ToolCall, ToolResult, read_message

CONTEXT_END = 32  # So many tokens at the end of Ollama's `context` tell it from any other.
# aider puts files and output between the real messages, each with a made-up acknowledgement.
_ACKNOWLEDGEMENT = re.compile(r"Ok\.|Ok, (?:any changes I|I won't|I will use) .{0,80}")
_MOST_ACKNOWLEDGEMENTS = 4
_MOST_CALLS = 256  # Of a larger round, only the end is read.
_MOST_REPLIES = 8  # Messages in one round that are neither the model's nor results.
_LONGEST_OPENING = 12
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")


class Round(Struct, gc=False):
    """One response of the model, and all that came back to it."""

    place: int = -1  # The index of the response's first message. -1 if the request does not hold the response.
    text: str = ""
    calls: list[ToolCall] = []
    results: list[ToolResult] = []
    reply: str = ""  # The last message on the user's side that is no tool result.
    media: list[object] = []
    # What the response is known by when a later request holds it again: by all of it, or only by what it asks for.
    mark: int = 0
    loose_mark: int = 0


class History:
    def __init__(self, items: Sequence[object], fields: dict[str, Any]) -> None:
        self._fields = fields
        self.offers_tools = bool(fields.get("tools") or fields.get("functions"))
        self.kept_under = _name_on_server(fields)  # Set if the server keeps the earlier messages.
        self.is_flat = False  # The messages were found inside one text, which may only be quoting them.
        self._start_reading(items)
        if self.latest.place < 0 and not self.kept_under and (found := flat_prompts.messages_in(self.latest.reply)):
            self.is_flat = True
            self._start_reading(found)
        self._opening: list[Message] = []
        for item in self._items[:_LONGEST_OPENING]:
            message = read_message(item)
            if message.role == "assistant" or message.results:
                break
            self._opening.append(message)
            self.offers_tools |= message.role == "tools"
        # What the user's side said before the first response.
        self.task = "".join(message.text for message in self._opening if message.role == "user")

    @property
    def has_response(self) -> bool:
        """Whether the model has spoken before, as far as the request's own structure shows."""
        return (self.latest.place >= 0 and not self.is_flat) or bool(self.kept_under)

    @property
    def is_stored(self) -> bool:
        """Whether a later request may name this one's response, and leave out all that came before."""
        return bool(self.kept_under) or ("input" in self._fields and self._fields.get("store") is not False)

    def round(self, back: int) -> Round | None:
        """The round that lies so many before the latest. The oldest holds what came before the first response."""
        while len(self._read) <= back and (older := next(self._unread, None)):
            self._read.append(older)
        return self._read[back] if back < len(self._read) else None

    def instructions(self) -> str:
        given = next(filter(None, map(self._fields.get, _INSTRUCTIONS)), "")
        message = read_message({"role": "system", **(given if type(given) is dict else {"content": given})})
        return "".join(each.text for each in (message, *self._opening) if each.role == "system")

    def _start_reading(self, items: Sequence[object]) -> None:
        self._items, self._unread = items, _rounds(items)
        self.latest = next(self._unread)
        self._read = [self.latest]


def history_of(fields: dict[str, Any]) -> History | None:
    """None for a request that holds no messages and no single prompt."""
    if type(inner := fields.get("request")) is dict:  # Google's Code Assist wraps a request of the Gemini API.
        fields = inner
    items = fields.get("messages") or fields.get("contents") or fields.get("input")
    if type(items) is list:
        return History(items, fields)
    prompt = items or fields.get("prompt")
    return History([Message("user", prompt)], fields) if type(prompt) is str and prompt else None


def _name_on_server(fields: dict[str, Any]) -> str:
    match fields:
        case {"previous_response_id": str(name)} | {"conversation": str(name) | {"id": str(name)}}:
            return name[:MAX_NAME]
        case {"context": list(tokens)} if tokens:
            return str(tokens[-CONTEXT_END:])
    return ""


def _rounds(items: Sequence[object]) -> Iterator[Round]:
    """Newest first. A last message of the assistant's is the start of the answer that is asked for, and no round."""
    current, has_reply, end, acknowledgements, replies = Round(), False, len(items), 0, 0
    for place in reversed(range(len(items))):
        if end - place > 2 * _MOST_CALLS:
            break
        message = read_message(items[place])
        if message.role == "user":
            if current.place >= 0:
                yield _marked(current)
                current, end, acknowledgements, replies = Round(), place, 0, 0
            if not message.results and (replies := replies + 1) > _MOST_REPLIES:
                break
            has_reply = True
            current.results[:0] = message.results
            current.reply = current.reply or message.text
            current.media += message.media
        elif message.role == "assistant" and has_reply:
            may_be_made_up = not message.calls and current.place < 0 and acknowledgements < _MOST_ACKNOWLEDGEMENTS
            if may_be_made_up and place > 2 and _ACKNOWLEDGEMENT.fullmatch(message.text):
                acknowledgements += 1
                continue
            current.place, current.text = place, f"{message.text}\n{current.text}".strip()
            current.calls[:0] = message.calls
    yield _marked(current)


def _marked(round: Round) -> Round:
    del round.calls[:-_MOST_CALLS], round.results[:-_MOST_CALLS]
    text = round.text.rpartition("</think>")[2].strip()  # Clients drop the thinking of earlier responses.
    round.loose_mark = hash(str([(call.name, call.given) for call in round.calls]) if round.calls else text)
    round.mark = hash((round.loose_mark, text, *[call.id for call in round.calls]))
    return round
