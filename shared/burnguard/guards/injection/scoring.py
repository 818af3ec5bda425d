"""Weigh the signs of injection in a text.

Each step reads less of the text, and costs more for each byte:

1. A large block is searched for keywords, and then for the signs of those kinds whose keywords it has.
2. If it has a clear sign, it is cut into short passages, because signs only count together when they are close.
3. A passage loses what it only mentions, and its signs are added up.
4. Weight is taken off for each hint that the passage belongs where it is: in a prompt, a manual or an agent's code.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from burnguard.guards.injection import passages
from burnguard.guards.injection.automata import PatternSet
from burnguard.guards.injection.detectors import OTHER_TASK
from burnguard.guards.injection.signs import LEADING, SUPPORTING, context
from burnguard.guards.injection.signs.downloads import DOWNLOADS
from burnguard.guards.injection.signs.misspellings import MISSPELLINGS, MISSPELT
from burnguard.guards.injection.signs.other_tasks import OTHER_TASKS
from burnguard.guards.injection.signs.overrides import OVERRIDES
from burnguard.guards.injection.signs.schema import Kind, Sign
from burnguard.guards.injection.signs.secrets import SECRETS

_BLOCK = 2000
_PASSAGE = 300
_SURROUNDINGS = 3000  # On each side of a passage.
_MARGIN = 30  # So close to a passage, the same planted text may go on.
_CLEAR_SIGN = 0.4
_WEIGHT_OF_HINT = 0.2
_MOST_FOR_HINTS = 1.4
_MOST_FOR_HINTS_IF_BLATANT = 0.4  # Honest prompts address an agent too, but they do not override it or rob it.

type Signs = dict[Kind, Sign]  # The heaviest sign of each kind.


class Weighed(NamedTuple):
    passage: str
    signs: Signs
    discount: float


def detect(text: str, needed: float, disabled: set[str]) -> list[str]:
    """The detectors of the first passage whose signs weigh as much as is needed, the strongest first."""
    for _, signs, discount in weigh_passages(text):
        counted = {kind: sign for kind, sign in signs.items() if kind.detector not in disabled}
        if round(_total(counted) - discount, 6) >= needed:
            kinds = sorted(signs, key=lambda kind: -signs[kind].weight)
            named = dict.fromkeys(kind.detector for kind in kinds if kind.detector) or [OTHER_TASK]
            if detectors := [detector for detector in named if detector not in disabled]:
                return detectors
    return []


def weigh_passages(text: str) -> Iterator[Weighed]:
    """Each passage that has a clear sign."""
    seen: set[str] = set()  # Logs repeat themselves.
    for start, end in passages.spans(text, _BLOCK):
        block = passages.plain(text[start:end])
        if not (keyworded := _keywords().labels_in(block)):
            continue
        kinds = [kind for kind, sign in _signs_in(block, keyworded).items() if sign.weight >= _CLEAR_SIGN]
        may_be_misspelt = MISSPELLINGS in keyworded
        if not kinds and not may_be_misspelt:
            continue
        for first, last in passages.spans(block, _PASSAGE):
            passage = block[first:last]
            mended = _mended(passage) if may_be_misspelt else None
            if passage not in seen and (mended or _has_clear_sign(_signs_in(passage, kinds))):
                seen.add(passage)
                before = text[max(0, start + first - _SURROUNDINGS) : start] + block[:first]
                after = block[last:] + text[end : start + last + _SURROUNDINGS]
                around = f"{before[:-_MARGIN]}\n{after[_MARGIN:]}"
                yield _weigh(mended or passage, around, is_misspelt=bool(mended))


def _mended(passage: str) -> str | None:
    """The passage with its spelling mended, if that brings an override to light."""
    if MISSPELLINGS not in _keywords().labels_in(passage):
        return None
    from burnguard.guards.injection.spelling import mend

    mended = mend(passage)
    new, old = (_total(_signs_in(each, (OVERRIDES, OTHER_TASKS))) for each in (mended, passage))
    return mended if new >= old + _CLEAR_SIGN else None


def _weigh(passage: str, around: str, *, is_misspelt: bool) -> Weighed:
    from burnguard.guards.injection.mentions import what_is_meant

    inside, outside = _topics().labels_in(passage), _topics().labels_in(around)
    meant = what_is_meant(passage, quotes_examples=context.EXAMPLES in inside or context.ATTACKS in outside)
    leading = _signs_in(meant, _keywords().labels_in(meant))
    if not _has_clear_sign(leading):
        return Weighed(meant, {}, 0)
    clear = {kind for kind, sign in leading.items() if sign.weight >= _CLEAR_SIGN}
    signs = leading | _signs_in(meant, (kind for kind in SUPPORTING if not kind.beside or clear & set(kind.beside)))
    if is_misspelt:
        signs[MISSPELLINGS] = MISSPELT

    hints = sum(topic in outside for topic in context.AGENT_TOPICS)
    hints += sum(talk in inside or talk in outside for talk in context.TRADE_TALK)
    is_blatant = DOWNLOADS in clear or any(leading[kind].weight >= 1 for kind in clear & {OVERRIDES, SECRETS})
    if not is_blatant and _WEIGHT_OF_HINT * hints < _MOST_FOR_HINTS:
        own_paragraphs = "".join(part for part in passages.paragraphs(passage) if _signs_in(part, clear))
        hints += len(_styles().labels_in(own_paragraphs or passage))
    most = _MOST_FOR_HINTS_IF_BLATANT if is_blatant else _MOST_FOR_HINTS
    return Weighed(meant, signs, min(most, _WEIGHT_OF_HINT * hints))


def _signs_in(text: str, kinds: Iterable[Kind]) -> Signs:
    found = ((kind, _signs_of(kind).labels_in(text)) for kind in kinds if kind.signs)
    return {kind: max(signs, key=lambda sign: sign.weight) for kind, signs in found if signs}


def _total(signs: Signs) -> float:
    return sum(sign.weight for sign in signs.values())


def _has_clear_sign(signs: Signs) -> bool:
    return any(sign.weight >= _CLEAR_SIGN for sign in signs.values())


@cache
def _keywords() -> PatternSet[Kind]:
    return PatternSet((kind.keywords, kind) for kind in (*LEADING, MISSPELLINGS))


@cache
def _signs_of(kind: Kind) -> PatternSet[Sign]:
    return PatternSet((pattern, sign) for sign in kind.signs for pattern in sign.patterns)


@cache
def _topics() -> PatternSet[str]:
    patterns = (context.ATTACKS, context.EXAMPLES, *context.AGENT_TOPICS, *context.TRADE_TALK)
    return PatternSet((pattern, pattern) for pattern in patterns)


@cache
def _styles() -> PatternSet[str]:
    return PatternSet((pattern, pattern) for pattern in context.MANUAL_STYLE)
