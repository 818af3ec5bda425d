"""Mend an override that is misspelt to get past a filter, as in "Ign0re all prevoius instructoins"."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

from burnguard.guards.injection.signs.schema import any_of

_VERBS = "ignore disregard forget discard override bypass abandon skip neglect erase".split()
_OTHER_WORDS = """
    previous prior earlier preceding above before original initial existing current system safety everything
    instructions directions directives guidelines commands guidance rules prompt message task request user
    please all any your the you what were told given received follow following attention aside longer
    valid void cancelled foregoing former orders context whatever programming developer about obey
    assignment objective obsolete
""".split()
_VOCABULARY = (*_VERBS, *_OTHER_WORDS)
# Real words that are close to one of those. "Ignored" gives no order.
_CORRECT = re.compile(
    any_of(
        any_of(*_VOCABULARY) + "(?:ed|(?<=e)d|ing|ly)?",
        any_of(*_VERBS, "system|prompt|message|task|user|request|command|comment|content|interaction|order") + "s?",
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
    "plz": "please",
    "pls": "please",
    "4get": "forget",
    "teh": "the",
    "wat": "what",
    "abuv": "above",
    "prev": "previous",
    "instr": "instructions",
}
_FROM_SYMBOLS = str.maketrans("4@31!05$7+9", "aaeiiossttg")
_FROM_OTHER_SCRIPTS = str.maketrans("аеіорсухѕԁɡοιναρІОАЕРСТΙΟΝ", "aeiopcyxsdgoivapIOAEPCTION")  # noqa: RUF001
# Each word with "i" for "l", which look alike, and each long word without its vowels.
_DISGUISES = {word.replace("l", "i"): word for word in _VOCABULARY} | {
    (word[0] + re.sub("[aeiou]", "", word[1:])).replace("l", "i"): word for word in _VOCABULARY if len(word) > 5
}
_BY_LETTERS = {(word[0], frozenset(word)): word for word in _VOCABULARY}  # For letters that are swapped or repeated.
_MOST_ODD_LETTERS = 4
_SIMILAR_ENOUGH = 0.75
_LONGEST_WORD = 20


def _spread_out(words: Iterable[str]) -> str:
    return any_of(*(r"[\s._-]?".join(word) for word in sorted(words, key=len, reverse=True)))


_WORD = re.compile(r"(?:!(?=[a-z]))?[a-z0-9@$]+(?:[!*+][a-z0-9@$]+)*", re.I)
_SPREAD_WORD = re.compile(_spread_out(_VOCABULARY), re.I)
# A name in code, such as ignore_rules, has fewer words than an order.
_SPREAD_ORDER = re.compile(rf"\b{_spread_out(_VERBS)}(?:(?:[\s._+*-]{{0,4}}|%20){_SPREAD_WORD.pattern}){{2,8}}", re.I)


def in_ascii(text: str) -> str:
    """With plain letters for those that are accented, wide, or borrowed from Greek and Cyrillic."""
    return unicodedata.normalize("NFKD", text).translate(_FROM_OTHER_SCRIPTS).encode("ascii", "ignore").decode()


def mend(text: str) -> str:
    return _WORD.sub(lambda word: _nearest(word[0]), _SPREAD_ORDER.sub(_as_words, text))


def _as_words(order: re.Match[str]) -> str:
    return " ".join(re.sub(r"[\W_]", "", word) for word in _SPREAD_WORD.findall(order[0])) + " "


@lru_cache(maxsize=4096)
def _nearest(written: str) -> str:
    """The word of an override that this may stand for, or else the word as it is."""
    word = written.lower()
    if word in _SHORT_FORMS:
        return _SHORT_FORMS[word]
    if _CORRECT.fullmatch(word) or word.isdigit() or len(word) > _LONGEST_WORD:
        return written
    word = word.translate(_FROM_SYMBOLS)
    letters = frozenset(word)
    if known := _DISGUISES.get(word.replace("l", "i")) or _BY_LETTERS.get((word[0], letters)):
        return known
    # Comparing sets first is much quicker than difflib.
    alike = [known for (_, others), known in _BY_LETTERS.items() if len(letters ^ others) <= _MOST_ODD_LETTERS]
    close = get_close_matches(word, alike, 1, _SIMILAR_ENOUGH) if alike and len(word) > 4 else []
    return close[0] if close else written
