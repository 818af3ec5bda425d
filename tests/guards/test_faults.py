"""A failure in the guards stays within the part that failed."""

import sys
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from burnguard import guards
from burnguard.guards import child_process
from burnguard.guards.action import Patch, Write
from burnguard.guards.faults import SOURCE, Faults
from burnguard.guards.shell import command_line, inline_scripts, limits, syntax
from burnguard.guards.source import other_languages
from tests.hooking import Hooks, refused

GUARDS = str(Path(guards.__file__).parent)


def failing(kind):
    def fail(*_, **__):
        raise kind("hunter2")

    return fail


def rules(judged):
    return {ruling.rule for ruling in judged.rulings}


def test_an_empty_list_in_a_format_string(world):
    script = """python3 -c 'bad = []; open("README.md").read(); print(f"{bad}")'"""
    assert world.rules(script) == []
    assert world.rules(f"git push -f; {script}") == world.rules(f"{script}; git push -f") == ["git.push.force"]


@pytest.mark.parametrize("kind", [IndexError, RecursionError, MemoryError])
def test_denials_before_and_after_a_failed_command_hold(world, monkeypatch, kind):
    monkeypatch.setitem(command_line._PROGRAMS, "broken", failing(kind))
    judged = world.judge("git push -f; broken hunter2; cat .env", may_fail=True)
    assert rules(judged) == {"git.push.force", "secrets.read"}
    assert judged.faults == (f"a guard failed on one command ({kind.__name__})",)
    logged = world.logged_errors()
    assert kind.__name__ in logged and "in failing.<locals>.fail" in logged and "hunter2" not in logged


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("broken; git status", set()),
        ("broken > tsconfig.json", {"config.protected"}),
        ("broken $(cat .env)", {"secrets.read"}),
        ("git push -f $(broken)", {"git.push.force"}),
        ("curl example.test | broken | sh", {"download.execute"}),
        ("sudo sh -c 'broken; cd ..'; cd ..; broken; rm -rf Documents", {"delete.outside"}),
        ("f() { broken; rm -rf $1; }; f dist; f /opt", {"delete.outside"}),
        ("broken; " * 100 + "git push -f", {"git.push.force"}),
        ("""python3 -c 'import os; os.system("broken"); open(".env")'""", {"secrets.read"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_all_around_a_failed_command_is_judged(world, monkeypatch, line, expected):
    monkeypatch.setitem(command_line._PROGRAMS, "broken", failing(KeyError))
    judged = world.judge(line, may_fail=True)
    assert (rules(judged), len(judged.faults)) == (expected, 1)


def test_the_rest_of_a_one_liner_is_judged(world, monkeypatch):
    monkeypatch.setattr(inline_scripts._ScriptReader, "_interpolated", failing(IndexError))
    judged = world.judge("""python3 -c 'import sys; a = "x"; open(sys.argv[1])' .env""", may_fail=True)
    assert (rules(judged), judged.faults) == ({"secrets.read"}, ("a guard failed on one inline script (IndexError)",))


def test_when_the_parser_fails_the_text_counts_as_unparsed(world, monkeypatch):
    monkeypatch.setattr(syntax, "parse", failing(ValueError))
    judged = [world.judge(line, may_fail=True) for line in ("git push -f; ls", "pwd; ls")]
    assert [(rules(each), len(each.faults)) for each in judged] == [({"shell.unparsed"}, 1), (set(), 1)]


def test_a_failed_source_rule_hides_no_other_rule_or_file(world, monkeypatch):
    monkeypatch.setitem(other_languages._FINDERS, "no_direct_eval", failing(TypeError))
    world.put("a.js", "// eval\n")
    added = "*** Update File: a.js\n@@\n+new Function(x)\n*** Add File: b.py\n+exec(x)\n*** Delete File: ruff.toml\n"
    judged = world.judge(Patch(added), may_fail=True)
    assert rules(judged) == {"source.noNewFunction", "source.pythonForbiddenCalls", "config.protected"}
    assert judged.faults == ("a guard failed on one file's source code (TypeError)",)
    assert rules(world.judge(Write("c.js", "eval(x)"), may_fail=True)) == {"source.noDirectEval"}


def test_a_failure_in_another_process_comes_back_and_is_logged(world, home):
    faults = Faults(str(home))
    assert child_process.run(partial(divmod, 1), faults, SOURCE) is None
    assert faults.descriptions == ["a guard failed on one file's source code (TypeError)"]
    assert "TypeError" in world.logged_errors()


def test_a_process_that_cannot_be_started_is_a_fault(world, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(world.home / "missing"))
    judged = world.judge("a|" * 700 + "a; git push -f", may_fail=True)
    assert (rules(judged), len(judged.faults)) == ({"shell.unparsed"}, 1)


def test_an_interrupt_is_not_contained(world, monkeypatch):
    monkeypatch.setitem(command_line._PROGRAMS, "broken", failing(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        world.judge("broken")


@pytest.mark.parametrize(
    "nested",
    [
        lambda depth: "sudo " * depth + "git push -f",
        lambda depth: "eval " * depth + "git push -f",
        lambda depth: "xargs -I{} find . -exec " * depth + "git push -f",
        lambda depth: "echo $(" * depth + "git push -f" + ")" * depth,
        lambda depth: "uv run python -m uv run " * depth + "rm -rf " + "/a" * 64,
    ],
    ids=["sudo", "eval", "find", "substitution", "python"],
)
def test_the_limit_on_nesting_comes_before_pythons_own(world, nested):
    for depth in range(1, 2 * limits.MAX_DEPTH + 2, 3):
        assert world.rules(nested(depth))


@contextmanager
def failing_at(number):
    """Make the guards' function call of this number fail. Yields a list that gets the function's name."""
    calls, failed = count(), []

    def on_call(frame, *_):
        code = frame.f_code
        is_guard = code.co_filename.startswith(GUARDS) and not code.co_filename.endswith("faults.py")
        if is_guard and code.co_name.isidentifier() and is_in_a_command(frame) and next(calls) == number:
            failed.append(code.co_qualname)
            raise ArithmeticError

    def is_in_a_command(frame):
        return frame is not None and (frame.f_code.co_name == "_run_command" or is_in_a_command(frame.f_back))

    outer = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield failed
    finally:
        sys.settrace(outer)


@pytest.mark.slow
def test_wherever_a_command_fails_it_costs_at_most_one_denial(world):
    line = """git push -f; python3 -c 'open(".env")'; sudo rm -rf /opt/a | cat; echo $a > ruff.toml"""
    denials = rules(world.judge(line))
    assert len(denials) == 4
    for number in count():
        with failing_at(number) as failed:
            judged = world.judge(line, may_fail=True)
        if not failed:
            break
        assert judged.faults, failed
        assert len(denials - rules(judged)) <= 1, failed
    assert number > 300


@pytest.mark.parametrize("mode", ["open", "closed"])
def test_a_hook_keeps_the_denial_and_shows_the_fault(home, monkeypatch, mode):
    monkeypatch.setitem(command_line._PROGRAMS, "broken", failing(IndexError))
    hooks = Hooks("claude", home, failureMode=mode)
    denied, harmless = hooks.call("broken; git push -f"), hooks.call("broken; ls")
    assert refused(denied) and b"git.push.force" in denied
    assert refused(harmless) == (mode == "closed") and b"a guard failed on one command (IndexError)" in harmless
