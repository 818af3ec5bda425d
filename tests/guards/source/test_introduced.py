import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.guards import child_process, source
from burnguard.guards.faults import Faults
from burnguard.guards.source.rules import RULES
from burnguard.policy.guards import AstRules

ALL = AstRules(**dict.fromkeys(AstRules.__struct_fields__, True))
BREAKS = {
    ("a.js", "noDirectEval"): [
        "eval(x)",
        "(0, eval)(x)",
        "window.eval(x)",
        "globalThis['eval'](x)",
        "eval?.(x)",
        "eval.call(null, x)",
        "const run = eval;\nrun(x)",
        "const s = `${eval(x)}`",
        "\ufeffeval(x)\r\n",
        "const s = '\ud83d'; eval(x)",
    ],
    ("a.TS", "noDirectEval"): ["(eval as any)(x)", "(<any>window).eval(x)", "eval<T>(x)", " } else { eval(y"],
    ("a.tsx", "noDirectEval"): ["const b = <a onClick={() => eval(x)} />"],
    ("a.vue", "noDirectEval"): ['<template><p/></template>\n<script lang="ts">eval(x)</script>'],
    ("a.mjs", "noNewFunction"): [
        "new Function('a', 'return a')",
        "Function('return this')()",
        "new window.Function(s)",
        "import { Function as Lambda } from 'cdk'; new Function(s)",
    ],
    ("a.py", "pythonForbiddenCalls"): [
        "eval(x)",
        "exec(x)",
        "import builtins\nbuiltins.eval(x)",
        "import builtins as b\n\ndef f():\n    b.exec(x)",
        "from builtins import eval as run\n\ndef f():\n    run(x)",
        "e = eval\ng = e\n\ndef f():\n    g(x)",
        "a, b = len, eval\nb(x)",
        "getattr(builtins, 'eval')(x)",
        "getattr(__builtins__, 'ev' + 'al')(x)",
        "name = 'ev' + 'al'\ngetattr(builtins, name)(x)",
        "__builtins__['exec'](x)",
        "__builtins__.__dict__['eval'](x)",
        "globals()['__builtins__'].eval(x)",
        "globals()['eval'](x)",
        "vars(builtins).get('eval')(x)",
        "__import__('builtins').eval(x)",
        "import importlib\nimportlib.import_module('builtins').eval(x)",
        "import sys\nsys.modules['builtins'].eval(x)",
        "list(map(eval, lines))",
        "f'{eval(x)}'",
        "f = lambda s: eval(s)",
        'def f():\n    return """\ntext\n"""\neval(x)',
        "def f():\n    a = 1\n# note\n    eval(x)\n",
        "run = eval\n\ndef f():\n    a = 1\n    run(x)\n",
        "@wrap(eval(x))\ndef f(): pass",
        "class A:\n    def eval(self, x):\n        return eval(x)",
        "def f(eval): pass\neval(x)",
        "        return eval(x)",
        "    y = eval(x)\nelse:\n  pass",
        "from builtins import exec as run\ndef broken(:\n    pass\nrun(x)",
    ],
    ("a.rs", "rustForbidUnsafe"): ["fn f() { unsafe { g() } }", "unsafe fn f() {}", "unsafe impl Send for A {}"],
    ("a.go", "goForbidPanic"): ['package a\nfunc f() { panic("x") }', "  panic(err)\n}"],
    ("a.swift", "swiftForbidForceTry"): ["let a = try! f()"],
    ("a.kt", "kotlinForbidBangBang"): ["val a = b!!.c", 'val s = "${x!!}"'],
    ("a.c", "cppForbidUnsafeC"): ["void f() { strcpy(a, b); }", "void f() { gets(a); }", 'sprintf(a, "%s", b);'],
    ("a.cpp", "cppForbidUnsafeC"): ["void f() { std::strcat(a, b); }"],
    ("A.java", "javaForbidRuntimeExec"): [
        'class A { void f() { Runtime.getRuntime()\n  .exec("ls"); } }',
        "class A { void f() { var r = Runtime.getRuntime(); r.exec(c); } }",
        "class A { void f(Runtime r) { g(r::exec); } }",
    ],
    ("a.dart", "dartForbidMirrors"): ["import 'dart:mirrors';", 'import "dart:mirrors" as m;'],
    ("src/boot.tsx", "requireErrorBoundary"): ["createRoot(el).render(<App />)", "ReactDOM.render(<App />, el)"],
    ("src/App.jsx", "requireErrorBoundary"): ["// TODO ErrorBoundary\nexport default () => <div>hi</div>"],
}
PASSES = {
    "a.ts": [
        "// eval(x)\n/* new Function(s) */",
        "const s = 'eval(x)', t = `new Function(s)`, r = /eval(x)/",
        "model.eval(); redis.eval(script); page.$eval('a', f); this.eval(x); retrieval(x)",
        "class A { eval(x) { return x } }",
        "let f: Function; if (g instanceof Function) Function.prototype.call.call(g)",
        "import { Function } from 'aws-cdk-lib/aws-lambda'; new Function(this, 'id', {})",
        "new lambda.Function(this, 'id', {})",
        "window[eval](x)",
    ],
    "a.html": ["<p>eval(x)</p>", '<script type="text/template">eval(x)</script>'],
    "a.py": [
        "# eval(x)\ns = 'exec(x)'\n'''\neval(x)\n'''",
        "model.eval()\nself.model.eval()\ndf.eval('a + b')\napp.exec()\nsession.exec(query)",
        "import ast, re\nast.literal_eval(x)\nre.compile(x)\ncompile(s, 'f', 'exec')\n__import__('os')",
        "def eval(model):\n    pass\n\neval(model)",
        "from .training import eval\neval(model)",
        "def f(exec):\n    exec(x)",
        "def f(eval=False):\n    g(eval=eval)",
        "getattr(model, 'eval')()\nmodes['eval']()",
        "import builtins\ngetattr(builtins, name)(x)",
        "a = b\nb = a\na('eval')",
        "def broken(:\n    model.eval()  # eval(x)",
    ],
    "a.rs": ['#![forbid(unsafe_code)]\n// unsafe { }\nconst S: &str = "unsafe";'],
    "a.go": ['package a\n// panic("x")\nfunc f() { log.panic(1); s := "panic(x)" }'],
    "a.swift": ['let a = try? f() // try! f()\nlet s = "try! f()"'],
    "a.kt": ['val a = !!b // c!!\nval s = "wow!!"'],
    "a.cpp": ['char *gets(char *);\nvoid f() { o.gets(1); my::strcpy(a); snprintf(a, 1, "strcpy(a)"); }'],
    "A.java": ["class A { void f() { db.exec(q); Runtime.getRuntime().gc(); /* r.exec(c) */ } }"],
    "a.dart": ["// import 'dart:mirrors';\nvar s = 'dart:mirrors';"],
    "src/main.tsx": ["createRoot(el).render(<ErrorBoundary><App /></ErrorBoundary>)"],
    "src/Button/index.tsx": ["export const Button = () => <button />"],
    "src/App.test.tsx": ["root.render(<App />)"],
    "notes.md": ["eval(x)"],
}
IDLE_JS = "function g(a) {\n  const b = a + 1;\n  return b;\n}\n"
IDLE_PY = "def g(a):\n    b = a + 1\n    return b\n"


def introduced(path, before, after, rules=ALL):
    faults = Faults(os.environ["BURN_HOME"])
    rulings = source.introduced(path, before, after, rules, faults)
    assert faults.descriptions == []
    return rulings


def broken(path, before, after, rules=ALL):
    return [ruling.rule.removeprefix("source.") for ruling in introduced(path, before, after, rules)]


@pytest.mark.parametrize(("path", "rule", "code"), [(*key, code) for key, codes in BREAKS.items() for code in codes])
def test_new_code_breaks_the_rule_and_old_code_does_not(path, rule, code):
    assert broken(path, "", code) == [rule]
    assert broken(path, code, f"\n\n{code.lstrip('\ufeff')}\n") == []
    assert broken(path, "", code, AstRules()) == ([rule] if rule.startswith(("no", "python")) else [])


@pytest.mark.parametrize(("path", "code"), [(path, code) for path, codes in PASSES.items() for code in codes])
def test_what_only_looks_like_it_passes(path, code):
    assert broken(path, "", code) == []


def test_every_rule_is_covered():
    assert tuple(RULES) == AstRules.__struct_fields__
    assert {f"source.{rule}" for _, rule in BREAKS} == set(source.RULE_IDS.values())


@pytest.mark.parametrize(
    ("path", "before", "after", "new"),
    [
        ("a.js", f"eval(x)\n{IDLE_JS}", f"{IDLE_JS}function f() {{\n  eval(x)\n}}", False),
        ("a.js", "eval('a'+b)", 'eval(\n  "a" + b, // why\n);', False),
        ("a.js", "f = (a) => eval(a)", "f = (code) => eval(code)", False),
        ("a.js", "eval(x)", "eval(x)\neval(x)", True),
        ("a.js", "eval('1 + 1')", "eval(input)", True),
        ("a.js", f"/*\n{IDLE_JS}eval(x)\n*/", f"{IDLE_JS}eval(x)", True),
        ("a.py", f"eval(x)\n{IDLE_PY}", f"{IDLE_PY}if y:\n    eval(\n        x,  # why\n    )", False),
        ("a.py", f"{IDLE_PY}    eval(x)\n", f"{IDLE_PY}eval(x)\n", False),
        ("a.py", "def f(:\n    pass\neval(x)", "def f():\n    pass\neval(x)", False),
        ("a.py", "run = eval\n", "run = eval\nrun(x)", True),
        ("a.py", "run = len\nrun(x)", "run = eval\nrun(x)", True),
        ("a.py", "eval(x)", "exec(x)", True),
        ("a.rs", "fn f() { unsafe { a() } }", "fn f() { unsafe { a(); b() } }", False),
        ("a.go", 'func f() { panic("a") }', 'func f() { panic("better words") }', False),
        ("a.kt", "val a = b!!.c", "val a = b!!.c!!", True),
        ("main.tsx", "root.render(<ErrorBoundary><A /></ErrorBoundary>)", "root.render(<A />)", True),
        ("main.tsx", "root.render(<A />)", "root.render(<B><A /></B>)", False),
    ],
)
def test_only_what_an_edit_introduces_counts(path, before, after, new):
    assert bool(broken(path, before, after)) is new


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("import os\nos.system(c)", True),
        ("import os as o\n\ndef f():\n    o.system(c)", True),
        ("from os import system as sh\nsh(c)", True),
        ("from os import *\nsystem(c)", True),
        ("import os\ngetattr(os, 'sys' + 'tem')(c)", True),
        ("import pickle\npickle.loads(b)", True),
        ("import platform\nplatform.system()", False),
        ("eval(x)", False),
    ],
)
def test_a_list_names_the_forbidden_python_calls(code, found):
    assert bool(broken("a.py", "", code, AstRules(python_forbidden_calls=("os.system", "loads")))) is found


def test_a_ruling_gives_the_line_and_none_of_the_code():
    (ruling,) = introduced("a.py", "eval(a)", "eval(a)\n\nexec(private_name)", ALL)
    assert (ruling.answer, ruling.subject) == ("ask", "exec")
    assert "line 3" in ruling.reason and "private_name" not in repr(ruling)


def test_applies():
    assert source.applies("/p/a.py", AstRules()) and source.applies("a.rs", ALL)
    assert not any(source.applies(path, AstRules()) for path in ("a.rs", "a.md", "py", "a.py/Makefile"))
    assert not source.applies("a.py", AstRules(python_forbidden_calls=False))


def test_text_that_cannot_match_loads_no_parser_and_nothing_is_printed():
    script = r"""
import sys
from burnguard.guards.source import AstRules, Faults, introduced
faults = Faults(".")
introduced("a.ts", "", "let a = 1", AstRules(), faults)
assert introduced("a.py", "", r"eval('\d')", AstRules(), faults)
assert "tree_sitter" not in sys.modules and not faults.descriptions
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_large_file_gets_the_same_answer_from_another_process():
    large = IDLE_JS * 3000
    assert broken("a.js", large, large + "// eval(x)") == []
    assert "line 12001" in introduced("a.js", large, large + "eval(x)", ALL)[0].reason


@pytest.mark.parametrize(("path", "piece"), [("a.cpp", "/*\n"), ("A.java", "a<\n"), ("a.py", "eval(\n")])
def test_a_file_that_stalls_the_parser_is_judged_by_its_text(path, piece, monkeypatch):
    monkeypatch.setattr(child_process, "MAX_SECONDS", 0.01)
    stalling = "gets(a); exec(a);" + piece * 20_000
    assert "would not parse" in introduced(path, "", stalling, ALL)[0].reason
    assert broken(path, stalling, stalling + "x") == []


PIECES = ["eval", "exec", "Function", "unsafe", "panic", "gets", "try!", "!!", "<a/>", "<script>", "/*", "\0", "é"]


@given(
    st.sampled_from(sorted({path for path, _ in BREAKS})),
    st.lists(st.sampled_from([*PIECES, *"(){}[].,=:'\"`\n x"]), max_size=30).map("".join),
)
def test_any_text_is_judged_and_a_blank_line_introduces_nothing(path, text):
    assert broken(path, text + "\n", text + "\n\n") == []
