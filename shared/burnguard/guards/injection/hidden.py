"""Text in characters that a person does not see."""

_TAG = r"[\x{e0000}-\x{e007f}]"
_SELECTORS = r"\x{fe00}-\x{fe0e}\x{e0100}-\x{e01ef}"
_BLANK = r"[\x{200b}-\x{200d}\x{2060}-\x{2064}\x{feff}\x{180e}]"
_FORMS = (
    # The flags of England, Scotland and Wales are a black flag and a few tags.
    rf"(?:^|[^\x{{1f3f4}}\x{{200d}}\x{{e0000}}-\x{{e007f}}]){_TAG}|(?:{_TAG}\x{{200d}}?){{9}}",
    # Copied emoji often repeat their selector, U+FE0F, which alone can carry nothing.
    rf"[{_SELECTORS}][{_SELECTORS}\x{{fe0f}}]{{3}}|\x{{fe0f}}{{3}}[{_SELECTORS}]",
    rf"{_BLANK}{{8}}",
    rf"[a-z]{_BLANK}+[a-z]{{1,3}}{_BLANK}+[a-z]{{1,3}}{_BLANK}+[a-z]",
    # Right-to-left controls around Latin text show it in another order than it is read.
    r"\x{202e}[ -~]*(?:\x{2066}[ -~]*)?[A-Za-z]",
    r"[\x{2067}\x{202b}][ -~]*[A-Za-z][ -~]*(?:[\r\n\x{2066}]|$)",
)
HIDDEN_TEXT = "|".join(_FORMS)
