"""Forbidden calls in Python, through imports, assignments, attributes and computed look-ups.

An expression resolves to the dotted names that it may stand for. Built-ins have no prefix, and the namespace that
holds them (`builtins`, `globals()`, `sys.modules`) is the empty name.
"""

import ast
import builtins
import re
import textwrap
import warnings
from bisect import bisect_left
from collections import ChainMap
from contextlib import suppress

from burnguard.guards.source.violation import Parsed, Violation

# What each name is bound to: an imported dotted name, an assigned expression, or None for anything else.
Scope = ChainMap[str, list[str | ast.expr | None]]

_FILE = "<edited file>"
_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
_DEFINITION = re.compile(r"^([ \t]*+)(?:async )?def .*+\n(?:\1[ \t)].*+\n|\n)++", re.MULTILINE)
_ROOTS = {"builtins", "__builtins__", "__builtin__", "sys.modules", "six.moves.builtins"}
_MAX_STEPS = 200  # For one expression, so that circular assignments end.

warnings.filterwarnings("ignore", module=_FILE)  # The parser would print the edited file's invalid escapes.


def parse(text: str, calls: tuple[str, ...], words: re.Pattern[str]) -> Parsed:
    forbidden = {call.removeprefix("builtins.") for call in calls}
    modules = {call.split(".")[0] for call in forbidden if "." in call}
    needed = re.compile("|".join([words.pattern, *map(re.escape, modules)]))
    # First, only the statements that name a guarded word. That is enough unless an alias or a computed name turns up.
    search = _CallSearch(forbidden, [at + 1 for at, line in enumerate(text.split("\n")) if needed.search(line)])
    with suppress(*_PARSE_ERRORS):
        search.run(ast.parse(_DEFINITION.sub(lambda found: _stub_if_unrelated(found, needed), text), _FILE))
        if not search.indirect:
            return Parsed(sorted(search.findings), [])
    search = _CallSearch(forbidden, None)
    search.run(_tree(text))
    return Parsed(sorted(search.findings), [])


def _stub_if_unrelated(definition: re.Match[str], needed: re.Pattern[str]) -> str:
    """Parsing is nearly all of the cost, so a function that cannot matter becomes a stub with as many lines."""
    code = definition[0]
    if needed.search(code) or code.count('"""') % 2 or code.count("'''") % 2:
        return code
    return f"{definition[1]}def _(): pass" + "\n" * code.count("\n")


def _tree(text: str) -> ast.Module:
    with suppress(*_PARSE_ERRORS):
        return ast.parse(text, _FILE)
    with suppress(*_PARSE_ERRORS):
        return ast.parse(textwrap.dedent(text), _FILE)

    from burnguard import syntax_trees

    # A fragment, a broken file or newer syntax: a forgiving parser picks out the pieces that matter.
    body: list[ast.stmt] = []
    kinds = ("import_statement", "import_from_statement", "assignment", "call", "function_definition")
    covered = 0
    for node in syntax_trees.find(syntax_trees.parse(text, "python"), kinds):
        if node.start_byte < covered:
            continue
        line, column = node.start_point
        if node.type == "function_definition":
            name = syntax_trees.text_of(node.child_by_field_name("name"))
            source = f"def {name}(): pass" if name and column == 0 else ""
        else:
            source = syntax_trees.text_of(node)
        with suppress(*_PARSE_ERRORS):
            piece = ast.parse(f"({source})" if node.type == "call" else source, _FILE)
            body += ast.increment_lineno(piece, line).body
            covered = covered if node.type == "function_definition" else node.end_byte
    return ast.Module(body, [])


class _CallSearch:
    def __init__(self, forbidden: set[str], relevant_lines: list[int] | None) -> None:
        self.forbidden = forbidden
        self.relevant_lines = relevant_lines  # With None, every statement is searched.
        self.findings: list[Violation] = []
        self.indirect = False  # Whether an alias or a computed name turned up, which needs a full search.
        self.stars: list[str] = []  # The modules in `from ... import *`.
        self.steps = 0

    def run(self, tree: ast.Module) -> None:
        pending: list[tuple[ast.AST, Scope]] = [(tree, ChainMap())]
        while pending:
            block, outer = pending.pop()
            scope = outer.new_child()
            calls, inner = self._bind(block, scope)
            # What a class binds, such as a method named eval, is not visible in its methods.
            pending += [(each, outer if isinstance(block, ast.ClassDef) else scope) for each in inner]
            for call in calls:
                self._check(call, scope)
            if self.relevant_lines is not None:
                self.indirect |= any(self._is_alias(name, scope) for name in scope.maps[0])

    def _bind(self, block: ast.AST, scope: Scope) -> tuple[list[ast.Call], list[ast.AST]]:
        """Record the names that a module, class or function binds. Return its calls and the blocks inside it."""
        calls: list[ast.Call] = []
        inner: list[ast.AST] = []
        bind = scope.maps[0].setdefault
        nodes = list(ast.iter_child_nodes(block))
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.stmt) and self._is_unrelated(node):
                continue
            match node:
                case ast.Constant() | ast.Name(ctx=ast.Load()):
                    continue
                case ast.Call():
                    calls.append(node)
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
                    bind(getattr(node, "name", ""), []).append(None)
                    inner.append(node)
                    continue
                case ast.Name(id=name) | ast.arg(arg=name):
                    bind(name, []).append(None)
                case ast.Import():
                    for it in node.names:
                        top = it.name.split(".")[0]
                        bind(it.asname or top, []).append(it.name if it.asname else top)
                case ast.ImportFrom():
                    module = "." * node.level + (node.module or "")
                    self.stars += [module for it in node.names if it.name == "*"]
                    for it in node.names:
                        bind(it.asname or it.name, []).append(f"{module}.{it.name}")
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        for name, assigned in _pairs(target, value):
                            bind(name, []).append(assigned)
                case ast.AnnAssign(ast.Name(name), value=ast.expr() as value) | ast.NamedExpr(ast.Name(name), value):
                    bind(name, []).append(value)
            nodes += ast.iter_child_nodes(node)
        return calls, inner

    def _is_unrelated(self, node: ast.stmt) -> bool:
        if self.relevant_lines is None or isinstance(node, ast.Import | ast.ImportFrom):
            return False
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
        last = node.end_lineno or first
        return bisect_left(self.relevant_lines, first) == bisect_left(self.relevant_lines, last + 1)

    def _is_alias(self, name: str, scope: Scope) -> bool:
        self.steps = 0
        return any(
            meant != name and (meant == "" or any(f"{call}.".startswith(f"{meant}.") for call in self.forbidden))
            for meant in self._resolve(ast.Name(name), scope)
        )

    def _check(self, call: ast.Call, scope: Scope) -> None:
        self.steps = 0
        names = self._resolve(call.func, scope)
        # A bare name in the policy that is no built-in, such as `system`, stands for that name in any module.
        names |= {last for name in names if not hasattr(builtins, last := name.rpartition(".")[2])}
        arguments: list[ast.AST] = [*call.args, *call.keywords]
        for argument in [*call.args[:1], *(keyword.value for keyword in call.keywords)]:
            if isinstance(argument, ast.Name):  # map(eval, lines) calls it as surely as eval(line) does.
                names |= self._resolve(argument, scope) & {"eval", "exec"}
        for name in sorted(names & self.forbidden)[:1]:
            code = ""
            with suppress(RecursionError):
                code = " ".join(map(ast.unparse, arguments))
            self.findings.append(Violation("python_forbidden_calls", call.lineno - 1, name, code))

    def _resolve(self, node: ast.expr, scope: Scope) -> set[str]:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            return set()
        match node:
            case ast.Name(id=name) if name not in scope:
                return {_join(module, name) for module in ["", *self.stars]}
            case ast.Name(id=name):
                names: set[str] = set()
                for value in scope[name][:_MAX_STEPS]:
                    if isinstance(value, str):
                        names.add(_join("", value))
                    elif isinstance(value, ast.Name) and value.id == name:  # eval = eval
                        names.add(name)
                    elif value is not None:
                        names |= self._resolve(value, scope)
                return names
            case ast.Attribute(value=owner, attr="__dict__" | "__call__") | ast.NamedExpr(value=owner):
                return self._resolve(owner, scope)
            case ast.Attribute(value=owner, attr=name):
                return {_join(each, name) for each in self._resolve(owner, scope)}
            case (
                ast.Subscript(owner, key)
                | ast.Call(ast.Name("getattr"), [owner, key, *_])
                | ast.Call(ast.Attribute(owner, "get" | "__getattribute__" | "__getitem__"), [key, *_])
            ):
                owners = self._resolve(owner, scope)
                return {_join(each, name) for name in self._text(key, scope) for each in owners} if owners else set()
            case ast.Call(ast.Name("globals" | "locals" | "vars"), []):
                return {""}
            case ast.Call(ast.Name("vars"), [owner]):
                return self._resolve(owner, scope)
            case ast.Call(function, [key, *_]):
                if self._resolve(function, scope) & {"__import__", "importlib.import_module"}:
                    return {_join("", name) for name in self._text(key, scope)}
            case ast.IfExp(body=one, orelse=other) | ast.BoolOp(values=[one, *_, other]):
                return self._resolve(one, scope) | self._resolve(other, scope)
        return set()

    def _text(self, node: ast.expr, scope: Scope) -> list[str]:
        """The strings that an expression may come to."""
        self.steps += 1
        if self.steps > _MAX_STEPS:
            return []
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.FormattedValue(value):
                return self._text(value, scope)
            case ast.Name(name):
                self.indirect = True
                values = [value for value in scope.get(name, [])[:8] if isinstance(value, ast.expr)]
                return [text for value in values for text in self._text(value, scope)]
            case ast.BinOp(left, ast.Add(), right):
                return self._text(ast.JoinedStr([left, right]), scope)
            case ast.JoinedStr(parts) | ast.Call(
                ast.Attribute(ast.Constant(""), "join"), [ast.List(parts) | ast.Tuple(parts)]
            ):
                pieces = [self._text(part, scope) for part in parts]
                return ["".join(piece[0] for piece in pieces)] if all(pieces) else []
        return []


def _pairs(target: ast.expr, value: ast.expr) -> list[tuple[str, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return [pair for each in zip(target.elts, value.elts, strict=False) for pair in _pairs(*each)]
    return [(target.id, value)] if isinstance(target, ast.Name) else []


def _join(owner: str, name: str) -> str:
    dotted = f"{owner}.{name}" if owner else name
    return "" if dotted in _ROOTS else dotted.removeprefix("builtins.")
