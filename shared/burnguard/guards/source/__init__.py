"""Source rules: judge the code that an edit adds to a file, by comparing the syntax trees before and after."""

import re

from burnguard.guards.action import Ruling
from burnguard.guards.faults import Faults
from burnguard.guards.source.rules import RULES, active, language_of, words
from burnguard.policy.guards import AstRules

_KEYS = dict(zip(AstRules.__struct_fields__, AstRules.__struct_encode_fields__, strict=True))
RULE_IDS = {name: f"source.{key}" for name, key in _KEYS.items()}


def applies(path: str, rules: AstRules) -> bool:
    """Whether any rule covers this file, so that it is worth reading."""
    language = language_of(path)
    return language is not None and any(language in RULES[name].languages for name in active(rules))


def introduced(path: str, before: str, after: str, rules: AstRules, faults: Faults) -> list[Ruling]:
    """One ruling for each rule that `after` breaks in a way that `before` did not."""
    language = language_of(path)
    before, after = _clean(before), _clean(after)
    names = [name for name in active(rules) if language in RULES[name].languages and words(name, rules).search(after)]
    if not names or before == after:
        return []

    from burnguard.guards.source.time_limit import new_findings

    file = re.split(r"[/\\]", path)[-1]
    return [
        Ruling(
            RULE_IDS[finding.rule],
            "ask",
            finding.name or file.rpartition(".")[2],
            f"this edit adds {RULES[finding.rule].what}{f' ({finding.name})' if finding.name else ''}"
            + (f" at line {finding.line + 1}" if finding.line >= 0 else ", judging by its text: it would not parse"),
            RULES[finding.rule].instead,
        )
        for finding in new_findings(path, before, after, names, rules, faults)
    ]


def _clean(text: str) -> str:
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else text.encode(errors="replace").decode()  # Parsers refuse lone surrogates.
