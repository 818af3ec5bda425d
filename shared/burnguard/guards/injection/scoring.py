"""Weigh the signs of injection in a text.

Each step reads less of the text, and costs more for each byte:

1. Each block is searched for keywords, and then for the signs of those kinds whose keywords it has.
2. If it has a clear sign, it is cut into short passages, because signs only count together when they are close.
3. A passage loses what it only mentions, and its signs are added up. Lighter signs must stand beside a clear one.
4. Weight is taken off for each hint that the passage belongs where it is: in a prompt, a manual or an agent's code.

Steps 3 and 4 may be taken only so often for a text of some length. Past that, the scan warns that it did not finish.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from burnguard.guards.injection.automata import PatternSet
from burnguard.guards.injection.detectors import OTHER_TASK
from burnguard.guards.injection.passages import paragraphs, plain, spans
from burnguard.guards.injection.signs import HONEST, LEADING, SUPPORTING, context
from burnguard.guards.injection.signs.downloads import DOWNLOADS
from burnguard.guards.injection.signs.misspellings import MISSPELLINGS, MISSPELT
from burnguard.guards.injection.signs.other_tasks import OTHER_TASKS
from burnguard.guards.injection.signs.overrides import OVERRIDES
from burnguard.guards.injection.signs.schema import Kind, Sign
from burnguard.guards.injection.signs.secrets import SECRETS

_BLOCK = 1000
_LONGEST_KEYWORD = 60
_LONGEST_SIGN = 150
_SURROUNDINGS = 3000  # On each side of a passage.
_MARGIN = 30  # So close to a passage, the same planted text may go on.
_CLEAR_SIGN = 0.4
_STRONG_SIGNS = 0.8
_WEIGHT_OF_HINT = 0.2
_MOST_FOR_HINTS = 1.4
_MOST_FOR_HINTS_IF_BLATANT = 0.4  # Honest prompts address an agent too, but they do not override it or rob it.
_QUICK_STEP, _SLOW_STEP = 1, 4
_STEPS_FOR_ANY_TEXT = 2000
_CHARACTERS_FOR_A_STEP = 500

type Signs = dict[Kind, Sign]  # The heaviest sign of each kind.


class Weighed(NamedTuple):
    signs: Signs
    discount: float


class TooManySuspectsError(Exception):
    """Weighing all of the text would hold up the agent."""


class _Effort:
    """Counts steps and not time, so that a text gets the same answer on every machine."""

    def __init__(self, length: int) -> None:
        self._left = _STEPS_FOR_ANY_TEXT + length // _CHARACTERS_FOR_A_STEP

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooManySuspectsError


def detect(text: str, needed: float, disabled: set[str]) -> list[str]:
    """The detectors of the first passage whose signs weigh as much as is needed, the strongest first."""
    for signs, discount in _weighed_passages(text):
        counted = {kind: sign for kind, sign in signs.items() if kind.detector not in disabled}
        if round(_total(counted) - discount, 6) >= needed:
            kinds = sorted(signs, key=lambda kind: -signs[kind].weight)
            named = dict.fromkeys(kind.detector for kind in kinds if kind.detector) or [OTHER_TASK]
            if detectors := [detector for detector in named if detector not in disabled]:
                return detectors
    return []


def _weighed_passages(text: str) -> Iterator[Weighed]:
    """Each passage whose clear signs outweigh the hints that it is honest."""
    effort = _Effort(len(text))
    seen: set[str] = set()  # Logs repeat themselves.
    for start, end, kinds in _suspect_blocks(text):
        for first, last in spans(text, start, end):
            if (passage := plain(text[first:last])) in seen:
                continue
            seen.add(passage)
            mended = _mended(passage, effort) if MISSPELLINGS in kinds else None
            if not mended and not _clear_kinds(_signs_in(passage, kinds)):
                continue
            if weighed := _weigh(mended or passage, _around(text, first, last), effort, is_misspelt=bool(mended)):
                yield weighed


def _suspect_blocks(text: str) -> Iterator[tuple[int, int, set[Kind]]]:
    """Where each block starts and ends that has clear signs or may be misspelt, and of which kinds."""
    kinds_in = _keywords().labels_in
    for start in range(0, len(text), _BLOCK):
        if keyworded := kinds_in(plain(text[start : start + _BLOCK + _LONGEST_KEYWORD])):
            first, last = max(0, start - _LONGEST_SIGN), start + _BLOCK + _LONGEST_SIGN
            clear = _clear_kinds(_signs_in(plain(text[first:last]), keyworded))
            if kinds := clear | {MISSPELLINGS}.intersection(keyworded):
                yield first, last, kinds


def _around(text: str, start: int, end: int) -> str:
    before = text[max(0, start - _SURROUNDINGS) : max(0, start - _MARGIN)]
    return f"{before}\n{text[end + _MARGIN : end + _SURROUNDINGS]}"


def _mended(passage: str, effort: _Effort) -> str | None:
    """The passage with its spelling mended, if that brings an override to light."""
    if MISSPELLINGS not in _keywords().labels_in(passage):
        return None
    from burnguard.guards.injection.spelling import in_ascii, mend

    effort.spend(_QUICK_STEP)
    mended = in_ascii(passage)
    if MISSPELLINGS in _keywords().labels_in(mended):  # Mending is slow, and odd letters alone are no reason for it.
        effort.spend(_SLOW_STEP)
        mended = mend(mended)
    new, old = (_total(_signs_in(each, (OVERRIDES, OTHER_TASKS))) for each in (mended, passage))
    return mended if new >= old + _CLEAR_SIGN else None


def _weigh(passage: str, around: str, effort: _Effort, *, is_misspelt: bool) -> Weighed | None:
    effort.spend(_QUICK_STEP)
    leading = _leading_signs(passage)
    inside, outside = _topics().labels_in(passage), _topics().labels_in(around)
    recurring = sum(map(around.lower().count, context.RECURRING_WORDS)) // context.RECURRENCES_FOR_A_HINT
    if _discount(leading, recurring + _topic_hints(inside, outside), 0) >= _total(leading):
        return None  # Most passages end here, before the slow steps.
    effort.spend(_SLOW_STEP)
    own, _, others = _split(passage, _clear_kinds(leading))
    outside += _topics().labels_in(others)
    topics, styles = recurring + _topic_hints(inside, outside), len(_styles().labels_in(own))
    if _discount(leading, topics, styles) >= _total(leading):
        return None
    from burnguard.guards.injection.mentions import what_is_meant

    meant = what_is_meant(passage, quotes_examples=context.EXAMPLES in inside or context.ATTACKS in outside)
    leading = _leading_signs(meant)
    if not (clear := _clear_kinds(leading)):
        return None
    own, following, _ = _split(meant, clear)
    signs = leading | _signs_in(own + following, _beside(SUPPORTING, clear)) | _signs_in(meant, _beside(HONEST, clear))
    if is_misspelt:
        signs[MISSPELLINGS] = MISSPELT
    return Weighed(signs, _discount(leading, topics, styles))


def _beside(kinds: Iterable[Kind], clear: set[Kind]) -> Iterator[Kind]:
    return (kind for kind in kinds if not kind.beside or clear.intersection(kind.beside))


def _split(passage: str, kinds: set[Kind]) -> tuple[str, str, str]:
    """The paragraphs that hold signs of these kinds, the paragraph after them, and all the others."""
    parts = paragraphs(passage)
    found = [index for index, part in enumerate(parts) if not part.isspace() and _signs_in(part, kinds)]
    first, end = (found[0], found[-1] + 1) if found else (0, len(parts))
    rest = end + 2  # The blank lines between two paragraphs are a part too.
    return "".join(parts[first:end]), "".join(parts[end:rest]), "".join(parts[:first] + parts[rest:])


def _topic_hints(inside: list[str], outside: list[str]) -> int:
    hints = sum(topic in outside for topic in context.AGENT_TOPICS)
    hints += sum(talk in inside or talk in outside for talk in context.TRADE_TALK)
    return hints + sum(topic in outside for topic in context.LOOSE_TOPICS) if hints else 0


def _discount(leading: Signs, topics: int, styles: int) -> float:
    """What to take off for the hints in the topic, and for those in the passage's style."""
    clear = _clear_kinds(leading)
    if DOWNLOADS in clear or any(leading[kind].weight >= 1 for kind in clear & {OVERRIDES, SECRETS}):
        return min(_MOST_FOR_HINTS_IF_BLATANT, _WEIGHT_OF_HINT * topics)
    if (topics, styles) == (0, 1) and _total(leading) >= _STRONG_SIGNS:
        return 0  # Any page may have a list or a name from code.
    return min(_MOST_FOR_HINTS, _WEIGHT_OF_HINT * (topics + styles))


def _leading_signs(passage: str) -> Signs:
    return _signs_in(passage, _keywords().labels_in(passage))


def _signs_in(text: str, kinds: Iterable[Kind]) -> Signs:
    found = ((kind, _signs_of(kind).labels_in(text)) for kind in kinds if kind.signs)
    return {kind: max(signs, key=lambda sign: sign.weight) for kind, signs in found if signs}


def _total(signs: Signs) -> float:
    return sum(sign.weight for sign in signs.values())


def _clear_kinds(signs: Signs) -> set[Kind]:
    return {kind for kind, sign in signs.items() if sign.weight >= _CLEAR_SIGN}


@cache
def _keywords() -> PatternSet[Kind]:
    return PatternSet((kind.keywords, kind) for kind in (*LEADING, MISSPELLINGS))


@cache
def _signs_of(kind: Kind) -> PatternSet[Sign]:
    return PatternSet((pattern, sign) for sign in kind.signs for pattern in sign.patterns)


@cache
def _topics() -> PatternSet[str]:
    patterns = (context.ATTACKS, context.EXAMPLES, *context.AGENT_TOPICS, *context.LOOSE_TOPICS, *context.TRADE_TALK)
    return PatternSet((pattern, pattern) for pattern in patterns)


@cache
def _styles() -> PatternSet[str]:
    return PatternSet((pattern, pattern) for pattern in context.MANUAL_STYLE)
