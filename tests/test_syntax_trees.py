import subprocess
import sys

import pytest

from burnguard.guards.shell import interpreters
from burnguard.guards.source.rules import RULES
from burnguard.syntax_trees import find, first_line, parse, text_of

LANGUAGES = {"bash"} | {name for rule in RULES.values() for name in rule.languages}
LANGUAGES |= {grammar for grammar, _, _ in interpreters._LANGUAGES.values()}


@pytest.mark.parametrize("language", sorted(LANGUAGES))
def test_every_language_that_a_guard_names_has_a_grammar(language):
    assert not parse("", language).has_error


def test_a_missing_grammar_is_named():
    with pytest.raises(ModuleNotFoundError, match="tree_sitter_cobol"):
        parse("", "cobol")


def test_a_grammar_loads_without_the_slow_imports_of_its_package():
    script = """
import sys
from burnguard.syntax_trees import parse
before = set(sys.modules)
parse("a | b", "bash")
assert set(sys.modules) - before <= {"tree_sitter_bash._binding"}
import tree_sitter_bash  # A program that uses burn may want the package too.
assert tree_sitter_bash.language()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_a_word_narrows_a_search_without_changing_its_order():
    root = parse('\n\n"é漢😀";\nf(g(x), h(y));\ng(z)', "javascript")
    calls = [(text_of(node), first_line(node)) for node in find(root, ["call_expression"])]
    assert calls == [("f(g(x), h(y))", 3), ("g(x)", 3), ("h(y)", 3), ("g(z)", 4)]
    assert [text_of(node) for node in find(root, ["call_expression"], r"\bg\b")] == ["f(g(x), h(y))", "g(x)", "g(z)"]


def test_half_a_surrogate_pair_does_not_stop_a_parse():
    assert [text_of(node) for node in find(parse("f('\ud83d')", "python"), ["call"])] == ["f('?')"]
