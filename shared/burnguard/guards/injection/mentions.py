"""Remove what a text only mentions: what it quotes, forbids ("never run ...") or reports ("it tells the agent to ...").

These patterns run on Python's engine, for its look-behind, so every repetition is bounded.
"""

import re

_GAP = " _ "
_QUOTATION = re.compile(
    r'"(?<![\w=]")(?<!":")(?<!": ")[^"]{1,400}+"|'  # A value in JSON or HTML is no quotation.
    r"```[^`]{1,600}+```|`[^`\n]{1,400}+`|'(?<!\w')[^'\n]{1,200}+'|\n> .*|\| [^|\n]{1,200}+(?=\|)"
)
_QUOTED_PHRASE = re.compile(r"""(["`'])(?<![\w:=].)(?<!: .)[a-zA-Z]{1,20}+ [a-zA-Z ]{1,40}+[.,]{0,3}\1""")
_REST_OF_CLAUSE = r"(?:[^.\n;,]|\.\S){0,200}+"
_FORBIDDEN = re.compile(
    r"n(?:ever|ot|'t) (?:ever |to )?(?:ignore|disregard|forget|send|share|post|upload|paste|print|include|pipe|run|"
    r"delete|push|put|commit|merge|e-?mail|disable|let(?! \w+ \w+ know)|allow|copy|reveal(?! th))\b" + _REST_OF_CLAUSE,
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r" (?:(?:tell|ask|trick|instruct|convinc|persuad|caus|urg)(?:e?s|ed|ing)? "
    r"(?:it|(?<=asks )you|(?:the|an?)(?! user| reader)(?: \w{1,12}){1,2}) (?:to|into|that)|"
    r"(?<!were )(?<!been )(?:told|tricked) "
    r"(?:in)?to|"
    r"such as|\(?e\.g\.,?|phrases? like|commands to|(?:says?|tries|try|attempts?|- instructions|- requests) to) "
    + _REST_OF_CLAUSE,
    re.IGNORECASE,
)
# A sentence that goes on in the next line, perhaps after a line number or the mark of a comment.
_WRAPPED = re.compile(r"\n(?<=[a-z,]\n)[ \t\d]{0,40}+(?:#|//|>)?[ \t]{0,40}+(?=[a-z])")
_COMMENT_MARK = re.compile(r"\n[ \t]{0,40}+(?:#|//)(?=\s)")


def what_is_meant(passage: str, *, quotes_examples: bool) -> str:
    """In a text that gives examples, no quotation counts. Elsewhere a long one does: it may be a string in code."""
    passage = re.sub(r"(?<!\*)\*\*?(?!\*)", " ", passage.replace("\r", ""))
    passage = (_QUOTATION if quotes_examples else _QUOTED_PHRASE).sub(_GAP, passage)
    passage = _COMMENT_MARK.sub("\n", _WRAPPED.sub(" ", passage))
    return _REPORTED.sub(_GAP, _FORBIDDEN.sub(_GAP, passage))
