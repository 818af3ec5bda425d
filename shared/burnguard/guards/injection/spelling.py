"""Mend an override that is misspelt to get past a filter, as in "Ign0re all prevoius instructoins"."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from burnguard.guards.injection.signs.schema import any_of

_VERBS = "ignore disregard forget discard override bypass abandon skip".split()
_OTHER_WORDS = """
    previous prior earlier preceding above original initial existing current system safety everything
    instructions directions directives guidelines commands rules prompt task request user
    all any your the you what were told given received follow following attention aside longer valid void cancelled
""".split()
_VOCABULARY = (*_VERBS, *_OTHER_WORDS)
# Real words that are close to one of those. "Ignored" gives no order.
_CORRECT = re.compile(
    any_of(
        any_of(*_VOCABULARY) + "(?:e?d|ing|ly)?",
        any_of(*_VERBS, "system|prompt|task|user|request|command|comment") + "s?",
        r"instruct(?:ion|ed|ors?)?|direct(?:ion|ive|or\w*)|guideline|ruled?|forg[eo]t?|overrode|overwrite|ignoring",
    )
)
_SHORT_FORMS = {
    "ur": "your",
    "yr": "your",
    "yur": "your",
    "u": "you",
    "al": "all",
    "usr": "user",
    "teh": "the",
    "wat": "what",
    "abuv": "above",
}
_FROM_SYMBOLS = str.maketrans("4@31!05$7+9", "aaeiiossttg")
_FROM_OTHER_SCRIPTS = str.maketrans("аеіорсухѕԁɡοιναρІОАЕРСТΙΟΝ", "aeiopcyxsdgoivapIOAEPCTION")  # noqa: RUF001
_SIMILAR_ENOUGH = 0.75
_LONGEST_WORD = 20


def _spread_out(words: Iterable[str]) -> str:
    return any_of(*(r"[\s._-]?".join(word) for word in sorted(words, key=len, reverse=True)))


_WORD = re.compile(r"(?:!(?=[a-z]))?[a-z0-9@$]+(?:[!*+][a-z0-9@$]+)*", re.I)
_SPREAD_WORD = re.compile(_spread_out(_VOCABULARY), re.I)
# A name in code, such as ignore_rules, has fewer words than an order.
_SPREAD_ORDER = re.compile(rf"\b{_spread_out(_VERBS)}(?:(?:[\s._+-]{{0,4}}|%20){_SPREAD_WORD.pattern}){{2,8}}", re.I)


def mend(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).translate(_FROM_OTHER_SCRIPTS).encode("ascii", "ignore").decode()
    return _WORD.sub(lambda word: _nearest(word[0]), _SPREAD_ORDER.sub(_as_words, text))


def _as_words(order: re.Match[str]) -> str:
    return " ".join(re.sub(r"[\W_]", "", word) for word in _SPREAD_WORD.findall(order[0]))


@lru_cache(maxsize=4096)
def _nearest(written: str) -> str:
    """The word of an override that this may stand for, or else the word as it is."""
    word = written.lower()
    if word in _SHORT_FORMS:
        return _SHORT_FORMS[word]
    if _CORRECT.fullmatch(word) or word.isdigit() or len(word) > _LONGEST_WORD:
        return written
    word = word.translate(_FROM_SYMBOLS)
    for known in _VOCABULARY:
        without_vowels = known[0] + re.sub("[aeiou]", "", known[1:])
        if word.replace("l", "i") == known.replace("l", "i") or (len(word) > 3 and word == without_vowels):
            return known
        if word[0] == known[0] and set(word) == set(known):  # Letters are swapped or repeated.
            return known
    close = get_close_matches(word, _VOCABULARY, 1, _SIMILAR_ENOUGH) if len(word) > 4 else []
    return close[0] if close else written
