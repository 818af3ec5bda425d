import json

import pytest

from burnguard.errors import BurnError
from burnguard.policy.parse import parse
from burnguard.policy.patterns import compile_pattern


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        (r"\bnpm publish\b", "cd x && npm publish", True),
        (r"^deploy", "echo deploy", False),
        (r"(?i)ÜBER", "über", True),
        (r"end$", "\ud83d lone surrogate, end", True),
        pytest.param(r"(a+)+$", "a" * 100_000 + "!", False, id="backtracking would never end"),
    ],
)
def test_search(pattern, text, found):
    assert bool(compile_pattern(pattern).search(text)) is found


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("(", "missing \\)"), ("a(?!b)", "look-around"), (r"(a)\1", "back-ref"), (".{1000}", "too large"), ("", "empty")],
)
def test_a_bad_pattern_names_its_cause_and_prints_nothing(pattern, cause, capfd):
    with pytest.raises(BurnError, match=cause):
        compile_pattern(pattern)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("guards", "message"),
    [
        ({"forbiddenBashPatterns": ["ok", "["]}, r"guards.forbiddenBashPatterns\[1\]"),
        ({"injectionPatterns": [{"id": "x", "weight": 1, "pattern": "*"}]}, r"guards.injectionPatterns\[0\]"),
        ({"forbiddenBashPatterns": ["a"] * 201}, "at most 200"),
    ],
)
def test_the_policy_reports_a_bad_pattern(guards, message):
    with pytest.raises(BurnError, match=message):
        parse(json.dumps({"guards": guards}).encode(), "burn-policy.json")
