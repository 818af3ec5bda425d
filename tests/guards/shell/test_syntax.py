"""The short way for plain lines gives what the grammar gives."""

import random

from burnguard.guards.shell import syntax
from burnguard.guards.shell.limits import WorkMeter
from tests.faults.mutate import TIMES
from tests.guards.world import labelled_commands

PIECES = """git rm a 2 12 é -f --x=y X=1 *.py ~/a a:b,c 'a;b' "c|d" '' 'x>y' "it's" '"' a'b'"c" if do time export
    && || ; | ; | > >> 2> 1>> 2>&1 >&2 >&- >| &> & ;; |& < # ! $a "$a" ' " ( {
    {} \\; \\' \\ '\\' "\\"" "$a/b" $1 ?""".split()


def outline(script):
    return [
        [(c.block, c.follows, [w.text for w in c.words], [(op, w.text) for op, w in c.redirections]) for c in pipeline]
        for pipeline in script
    ]


def compared(lines):
    """How many of the lines took the short way."""
    plain = {line: script for line in lines if (script := syntax._plain_line(line))}
    for line, script in plain.items():
        by_grammar, understood = syntax._parse_with_grammar(line, WorkMeter(in_child_process=True))
        assert not understood or outline(script) == outline(by_grammar), line
    return len(plain)


def test_labelled_commands():
    assert compared(line for lines in labelled_commands("[sd]*.txt").values() for line in lines) > 1000


def test_random_lines():
    chance = random.Random(TIMES)
    lines = (
        "p " + "".join(chance.choice(PIECES) + chance.choice([" ", " ", " ", ""]) for _ in range(chance.randint(1, 7)))
        for _ in range(10_000 * TIMES)
    )
    assert compared(lines) > 1000
