"""Compare two versions of a linter's settings that are a JavaScript program, such as eslint.config.js.

Its rules and its lists of paths are compared by value. Of the rest, nothing may go, and nothing that is added may
speak of switching off.
"""

import re
from collections import Counter
from typing import Any

from burnguard.guards.shield import comparison

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|`[^`]*+`"""
_TOKEN = rf"(?s){_STRING}|//[^\n]*+|/\*.*?(?:\*/|\Z)|[\w$]++|\S"
_LEVEL = r"'(?:off|warn|error)'|[012]"
# These read tokens that are joined by blanks.
_RULE = rf"(?<!\S)(\S++) : (?:({_LEVEL})(?!\S)|\[ ({_LEVEL}) ((?:[^][]|\[[^][]*+\])*+)\])"
_PATHS = r"(?:\{ )?(ignores|ignorePatterns|ignoreFiles|globalIgnores|files) [:(] (?:\[ ((?:'[^']*' )*+)\]|('[^']*'))"
_PRESETS = ("recommended", "recommendedTypeChecked", "strict", "strictTypeChecked")
_LOOSENING = r"(?i)\boff\b|false|null|disable|ignore|exclude|allow|^(?:filter|map|slice|splice|pop|delete|if|[?&|])$"


def loosens(before: str, after: str) -> bool:
    (old, old_rest), (new, new_rest) = _read(before), _read(after)
    remaining = iter(new_rest)
    if not all(any(_stands_for(token, each) for each in remaining) for token in old_rest):
        return True
    added = Counter(new_rest) - Counter(old_rest)
    if any(re.search(_LOOSENING, token) for token in added):
        return True
    if old == new and not old_rest:  # There was nothing here that burn could read.
        return True
    return comparison.loosens(old, new)


def _read(text: str) -> tuple[dict[str, Any], list[str]]:
    """The values that burn understands, and the other tokens. Commas and semicolons are a matter of style."""
    tokens = (token for token in re.findall(_TOKEN, text) if not token.startswith(("//", "/*")) and token not in ",;")
    line = " ".join(f"'{''.join(token[1:-1].split())}'" if token[0] in "'\"`" else token for token in tokens)
    rules: list[dict[str, Any]] = [{}]  # A rule that is set again goes into a further set.
    paths: dict[str, list[str]] = {"ignores": [], "files": []}
    times = Counter[str]()

    def take_rule(found: re.Match[str]) -> str:
        name, level = found[1].strip("'"), (found[2] or found[3]).strip("'")
        rules.extend({} for _ in range(times[name] + 1 - len(rules)))
        rules[times[name]][name] = [int(level) if level.isdigit() else level, *(found[4] or "").split()]
        times[name] += 1
        return ""

    def take_paths(found: re.Match[str]) -> str:
        paths["files" if found[1] == "files" else "ignores"] += (
            path[1:-1] for path in (found[2] or found[3] or "").split()
        )
        return "{" * found[0].startswith("{")

    rest = re.sub(_PATHS, take_paths, re.sub(_RULE, take_rule, line)).split()
    values = {str(number): {"rules": each} for number, each in enumerate(rules) if each}
    return values | {key: listed for key, listed in paths.items() if listed}, [t for t in rest if t != "globalIgnores"]


def _stands_for(old: str, new: str) -> bool:
    """A stricter preset stands for the one that it replaces."""
    if old in _PRESETS and new in _PRESETS:
        return _PRESETS.index(new) >= _PRESETS.index(old) and old.endswith("Checked") <= new.endswith("Checked")
    return old == new or ("recommended" in old and new.startswith(old[:-1].replace("recommended", "strict")))
