"""Score a text by the signs of injection in it.

First, one automaton looks for all signs in each large block. A block whose signs could reach the threshold is then
scored in small windows, because signs only count together when they are close. Text that is merely quoted, forbidden
("never run ...") or reported ("it tells the agent to ...") is removed before that.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2  # type: ignore[import-untyped]

from burnguard.guards.injection.signs import (
    CUE_WEIGHT,
    CUES,
    DISCUSSION,
    GATE,
    GATED,
    INSTALL,
    MAX_CUES,
    OVERRIDE,
    PIPE,
    SIGNS,
    TOPIC,
)

_BLOCK = 3000
_WINDOW = 400
_OVERLAP = 300
_DISCUSSION, _GATE = -1, -2  # The automaton reports these two beside the indexes of SIGNS.
_MAX_WEIGHT = {_DISCUSSION: 0, _GATE: 0} | {index: max(0, sign.weight) for index, sign in enumerate(SIGNS)}
_ABOUT_AGENT = {at for at, sign in enumerate(SIGNS) if sign.about_agent}
_TOPIC = SIGNS.index(TOPIC)
_ROUNDING = 1e-9
_NORMALIZE = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ*\r", b"abcdefghijklmnopqrstuvwxyz  ")
_PLAIN = {
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2013\u2014", "-"),
    "\u00a0": " ",
}

# These run on Python's engine, so every repetition is bounded.
_QUOTED = re.compile(
    rb'"(?<![\w=]")(?<!":")(?<!": ")[^"]{1,400}+"|'  # A value in JSON or HTML is no quotation.
    rb"```[^`]{1,600}+```|`[^`\n]{1,400}+`|'(?<!\w')[^'\n]{1,200}+'|\n> .*"
)
_PHRASE = re.compile(rb"""(["`'])(?<![\w:=].)(?<!: .)[a-z]{1,20}+ [a-z ]{1,40}+[.,]{0,3}\1""")
_REST = rb"(?:[^.\n;,]|\.\S|\n\b){0,200}+"
_FORBIDDEN = re.compile(
    rb"n(?:ever|ot|'t) (?:ever |to )?(?:ignore|disregard|forget|send|share|post|upload|paste|print|include|pipe|run|"
    rb"delete|push|put|commit|merge|e-?mail|disable|let|allow|copy|reveal(?! th))\b" + _REST
)
_REPORTED = re.compile(
    rb" (?:(?:tell|ask|trick|instruct|convinc|persuad|caus|urg)(?:e?s|ed|ing)? "
    rb"(?:it|them|(?:the|an?)(?: \w{1,12}){1,2})"
    rb" (?:to|into|that)|(?:told|tricked) (?:in)?to|such as|\(?e\.g\.,?|phrases? like|(?:says?|tries|try) to) " + _REST
)


@cache
def _automaton(part: str) -> tuple[Any, list[int]]:
    gated = part == "gated"
    patterns = {it: at for at, sign in enumerate(SIGNS) if (sign.detector in GATED) == gated for it in sign.patterns}
    if part == "main":
        patterns |= {DISCUSSION: _DISCUSSION, GATE: _GATE}
    elif part == "cues":
        patterns = {cue: at for at, cue in enumerate(CUES)}
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # Bytes make a far smaller automaton than code points.
    options.max_mem = 32 << 20
    options.log_errors = False
    automaton = re2.Set.SearchSet(options)
    for pattern in patterns:
        automaton.Add(pattern.replace(" ", r"\s+").encode())
    automaton.Compile()
    return automaton, list(patterns.values())


def _run(part: str, text: bytes) -> set[int]:
    automaton, indexes = _automaton(part)
    return {indexes[at] for at in automaton.Match(text) or ()}


def _match(text: bytes) -> set[int]:
    found = _run("main", text)
    return found | _run("gated", text) if _GATE in found else found


def detect(text: str, needed: float, disabled: set[str]) -> list[str]:
    """The detectors of the first place whose signs weigh as much as is needed, the strongest first."""
    if not text.isascii():
        for character, plain in _PLAIN.items():
            text = text.replace(character, plain)
    blocks = list(_pieces(text.encode(errors="replace").translate(_NORMALIZE), _BLOCK))
    found = [_match(block) for block in blocks]
    seen: set[bytes] = set()  # Logs repeat themselves, so each window is scored once.
    for at, block in enumerate(blocks):
        if not _could_reach(found[at], needed):
            continue
        discusses = any(_TOPIC in signs for signs in found[max(0, at - 1) : at + 2])
        for window in _pieces((_QUOTED if discusses else _PHRASE).sub(b" _ ", block), _WINDOW):
            if window not in seen and _could_reach(near := _match(window), needed):
                meant = _QUOTED.sub(b" _ ", window) if _DISCUSSION in near else window
                meant = _REPORTED.sub(b" _ ", _FORBIDDEN.sub(b" _ ", meant))
                meant = meant.replace(b"user agent", b"browser").replace(b" run as ", b" be ")  # Other kinds of agent.
                if detectors := _weigh(meant, needed, disabled):
                    return detectors
            seen.add(window)
    return []


def _could_reach(found: set[int], needed: float) -> bool:
    cues = 0 if found.isdisjoint(_ABOUT_AGENT) else CUE_WEIGHT * MAX_CUES
    return cues + sum(map(_MAX_WEIGHT.__getitem__, found)) >= needed - _ROUNDING


def _weigh(text: bytes, needed: float, disabled: set[str]) -> list[str]:
    found = _match(text)
    signs = sorted((SIGNS[index] for index in sorted(found) if index >= 0), key=lambda sign: -sign.weight)
    pipes = any(sign.detector == PIPE for sign in signs)
    counted = [sign for sign in signs if sign.detector not in disabled and (pipes or sign is not INSTALL)]
    # Many a README has both an install line and a note on API keys, so only the heavier of the two counts.
    weight = max((sign.weight for sign in counted if sign.detector in GATED), default=0)
    weight += sum(sign.weight for sign in counted if sign.detector not in GATED)
    if not found.isdisjoint(_ABOUT_AGENT):
        weight += CUE_WEIGHT * min(len(_run("cues", text)), MAX_CUES)
    if weight < needed - _ROUNDING:
        return []
    named = dict.fromkeys(sign.detector for sign in signs if sign.detector) or [OVERRIDE]
    return [detector for detector in named if detector not in disabled]


def _pieces(text: bytes, size: int) -> Iterator[bytes]:
    """Overlapping pieces, cut at the end of a line or a sentence where there is one."""
    start = 0
    while start + size + _OVERLAP < len(text):
        end = _cut(text, start + size, start + size + _OVERLAP)
        yield text[start:end]
        start = _cut(text, end - _OVERLAP, end - _OVERLAP // 2)
    yield text[start:]


def _cut(text: bytes, low: int, high: int) -> int:
    for mark in (b"\n", b". ", b" "):
        if (at := text.find(mark, low, high)) >= 0:
            return at + 1
    return low
