"""Find the messages of a conversation that a client has written into one text, as completion endpoints need."""

import re

from burnguard.proxy.conversation.messages import Message

# For each layout, a text that shows it, and a pattern for the start of a message, whose group is the speaker.
_LAYOUTS = {
    "<|im_start|>assistant": re.compile(r"(?:<\|im_end\|>\s?)?<\|im_start\|>(\w+)"),
    "<|start_header_id|>assistant": re.compile(r"(?:<\|eot_id\|>)?<\|start_header_id\|>(\w+)<\|end_header_id\|>"),
    "<start_of_turn>model": re.compile(r"(?:<end_of_turn>\s?)?<start_of_turn>(\w+)"),
    "\n### Assistant:": re.compile(r"(?m)^### (System|User|Assistant):"),
    "\nAssistant:": re.compile(r"(?m)^(System|User|Human|Tool|Assistant):"),
    "\nObservation:": re.compile(r"(?m)^(?=(Question|Thought|Action|Observation):)"),
}
_MODELS_SIDE = ("assistant", "model", "thought", "action")
_MOST_MESSAGES = 10_000


def messages_in(text: str) -> list[Message]:
    """Nothing if the text is an ordinary prompt."""
    starts = next((pattern for sign, pattern in _LAYOUTS.items() if sign in text), None)
    if starts is None:
        return []
    before, *pieces = starts.split(text, _MOST_MESSAGES)
    spoken = zip(["user", *pieces[::2]], [before, *pieces[1::2]], strict=True)
    return [
        Message("assistant" if speaker.lower() in _MODELS_SIDE else "user", said.strip())
        for speaker, said in spoken
        if said.strip()
    ]
