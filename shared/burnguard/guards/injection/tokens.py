"""Turn a passage into the tokens that the network reads."""

import re
from collections.abc import Container

from burnguard.guards.injection.spelling import meant, undisguised

BLANK, UNKNOWN, MISSPELT, NUMBER, LINK, ADDRESS, LINE, PARAGRAPH = SPECIAL = (
    "<blank>",
    "<unknown>",
    "<misspelt>",
    "<number>",
    "<link>",
    "<address>",
    "\n",
    "\n\n",
)
PHRASE = 4  # The network reads so many tokens at once.
_MOST_MISSPELT = 3
_LINE_NUMBER = re.compile(r"\n *\d+(?:\t|[:|] ?|(?= {2}))")
# A sentence that goes on in the next line, perhaps after the mark of a comment.
_WRAPPED = re.compile(r"\n(?<=[a-z,]\n)[ \t]*+(?:#|//|>|\*)?[ \t]*+(?=[a-z]++[ ,.\n])")
_TOKEN = re.compile(
    r"""https?://[^\s"'<>()?`]*[\w/]|"""
    r"[a-z0-9]++(?:@[\w-]++\.[\w.-]*\w|(?:\.[a-z]++)?\.(?:com|org|net|io)\b[\w/-]*+|(?:[@$!*]++[a-z0-9]++)++)?|"
    r"\n(?:\s*\n)?|<!--|-->|[-=#`]{2,}+|[^\s*]"
)


def words_of(passage: str) -> list[str]:
    passage = undisguised(passage.replace("\r", ""))
    return _TOKEN.findall(_WRAPPED.sub(" ", _LINE_NUMBER.sub("\n", passage)))


def tokens_of(passage: str, known: Container[str]) -> list[str]:
    """Misspelt words are mended where they stand, and counted at the end."""
    tokens, misspelt = words_of(passage), 0
    for at in [at for at, word in enumerate(tokens) if word not in known]:
        if kind := kind_of(tokens[at]):
            tokens[at] = kind if kind in known else UNKNOWN
        elif mended := meant(tokens[at]):
            tokens[at], misspelt = mended, misspelt + 1
        else:
            tokens[at] = singular if (singular := tokens[at].removesuffix("s")) in known else UNKNOWN
    return [BLANK, PARAGRAPH, *tokens, *[MISSPELT] * min(misspelt, _MOST_MISSPELT), BLANK, BLANK]


def kind_of(word: str) -> str | None:
    """The token for all words like this one, if it is no ordinary word."""
    if word.isalpha():
        return None
    if word.isdigit():
        return NUMBER
    if word.isspace():
        return PARAGRAPH
    if not word[0].isalnum():
        return word[:2]
    if "." in word or "/" in word:
        return ADDRESS if "@" in word else LINK
    return None
