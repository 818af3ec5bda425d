"""The walk is checked against bash itself, on scripts whose only program prints its arguments."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.guards.action import ActionContext
from burnguard.guards.review import Review
from burnguard.guards.settings import settings_for
from burnguard.guards.shell.limits import WorkMeter
from burnguard.guards.shell.walker import ScriptWalker
from burnguard.policy.guards import Guards

WORDS = r"""
    a -f --x=y 1 2x a.b/c = == === =~ != a=b % + , : @ ^ ] {} a#b é $a $a/$b/c $a-$b.x ${a}x "$a" ${n:-d} "${n:-$a}"
    '' "" 'a;b' "a|b" "it's" '"' '$a' \$a "\$a" \; \( \" \\ a\'b "a"b'c' "x"\y $'a\tb' {x,y}z a{1,2} "{x,y}" a$ "$"
    '<<E' "<<E" '#' '\' "a\\" $(p) "$(p)" `p` x$(p)y if done in ! time export
""".split()
WORDS += ['"a b"', "a\\ b", '"a"\\ b', "'a\nb'", '"a\nb"', "$c", '"$c"', "\\\n", "a\\\nb", '"$(p ")")"']
REDIRECTIONS = [">/dev/null", "2>&1", "> /dev/null", "</dev/null", "&>/dev/null", "<<< x", "2>/dev/null", ">>/dev/null"]

simple = st.builds(
    lambda prefix, words: " ".join([prefix + "p", *words]),
    st.sampled_from(["", "", "", "X=1 ", "X=$a/$b/c ", "2>&1 ", "X= Y='a b' "]),
    st.lists(st.sampled_from(WORDS + REDIRECTIONS), max_size=4),
)
SHAPES = [
    *("{}; {}", "{} && {}", "{}\n{}", "{} | {}", "p | p | {}\n{}", "{} |\n{}", "{} # it's $(p)\n{}", "{}\n\n{}"),
    *(
        "( {} ); {}",
        "{{ {}; }} 2>&1 && {}",
        "if {}; then {}; fi",
        "for i in 1; do {}\ndone\n{}",
        "v=1 >/dev/null; {}; {}",
    ),
    *("p <<E && p\np 'no\nE\n{}; {}", "p <<'E' | p\n$(p no) \"\nE\n{}; {}", "case a in a) {};; esac; {}"),
    *("[[ $a == A ]] && {}; {}", "p \"$(p <<'E'\n) ' `\nE\n)\"; {}; {}", "p <<E\n`p 1` $(p 2)\nE\n{}\n{}"),
]
scripts = st.recursive(simple, lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner), max_leaves=5)
VARIABLES = {"a": "A", "b": "B", "c": "C D"}


def walked(script):
    calls = []

    def note(call):
        calls.append(call.args) if call.name == "p" else None
        return "out\n"

    walker = ScriptWalker(
        Review(ActionContext("/", "/state", VARIABLES), settings_for(Guards())), WorkMeter(in_child_process=True), note
    )
    walker.run_text(script, walker.new_scope())
    return sorted(calls), not walker.unparsed


def run_by_bash(script):
    # One write a call, since the stages of a pipeline run at once.
    prelude = "exec 9>&1 >/dev/null; trap '' PIPE; p() { local s= w; for w; do s+=\"${w//$'\\n'/$'\\3'}\"$'\\1'; done; "
    prelude += "printf '%s\\2' \"$s\" >&9; echo out; true; }\n"
    done = subprocess.run([shutil.which("bash"), "-c", prelude + script], env=VARIABLES, capture_output=True, input=b"")
    return sorted(call.replace("\3", "\n").split("\1")[:-1] for call in done.stdout.decode().split("\2")[:-1])


def has_recent_bash():
    """macOS has Bash 3.2, which misreads quotes in a here-document within `$(...)`."""
    bash = shutil.which("bash")
    return bash and subprocess.run([bash, "-c", "((BASH_VERSINFO >= 4))"], capture_output=True).returncode == 0


@pytest.mark.skipif(not has_recent_bash(), reason="needs Bash 4 or newer")
@given(scripts)
def test_sees_the_calls_that_bash_makes(script):
    assert walked(script) == (run_by_bash(script), True)
