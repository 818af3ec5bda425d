"""Find violations in every language but Python, with ast-grep's syntax trees."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

from ast_grep_py import SgNode, SgRoot

from burnguard.guards.source.rules import GLOBALS, RULES, UNSAFE_C, language_of
from burnguard.guards.source.violation import Parsed, Violation

Hits = Iterator[tuple[SgNode, str, str]]  # A node, with the name and the code of its finding.

_TRANSPARENT = {"parenthesized_expression", "as_expression", "non_null_expression", "satisfies_expression"}
_STATEMENTS = ("declaration", "definition", "statement", "_item")
_BOUNDARY = r"(?i)error_?boundary|^errorElement$|^componentDidCatch$|^getDerivedStateFromError$"
_APP = re.compile(r"(?:(?:^|[/\\])(?:_?app|root|main)|(?:^|src[/\\])index)\.[jt]sx$", re.IGNORECASE)
_TEST = re.compile(r"\.(?:test|spec|stories)\.|__tests__")


def parse(text: str, path: str, names: list[str]) -> Parsed:
    language = language_of(path) or ""
    if language == "html":
        text, language = _scripts(text), "typescript"
    root = SgRoot(text, language).root()
    findings = [
        Violation(rule, node.range().start.line, name, code)
        for rule in names
        for node, name, code in (
            _root_without_boundary(root, path) if rule == "require_error_boundary" else _FINDERS[rule](root)
        )
    ]
    if not findings or language_of(path) == "html":
        return Parsed(findings, [])
    lines = text.split("\n")
    needed = re.compile("|".join([*(RULES[name].words for name in names), "Runtime|rrorBoundary"]))
    return Parsed(
        findings, list(_unrelated_statements(root, lines, [at for at, line in enumerate(lines) if needed.search(line)]))
    )


def _scripts(page: str) -> str:
    """The page's scripts, each on the line where it stands."""
    parts, line = [], 0
    for script in SgRoot(page, "html").root().find_all(kind="script_element"):
        tag, *rest = script.children()
        if rest and rest[0].kind() == "raw_text" and not re.search(r"json|template|text/(?!\w+script)", tag.text()):
            span = rest[0].range()
            parts.append("\n" * (span.start.line - line) + rest[0].text() + ";")
            line = span.end.line
    return "".join(parts)


def _unrelated_statements(root: SgNode, lines: list[str], relevant_lines: list[int]) -> Iterator[tuple[int, int]]:
    pending = root.named_children()
    while pending:
        node = pending.pop()
        span = node.range()
        first, last = span.start.line, span.end.line
        if last - first < 2:
            continue
        if bisect_left(relevant_lines, first) != bisect_left(relevant_lines, last + 1):
            pending += node.named_children()
        elif node.kind().endswith(_STATEMENTS) and "\n".join(lines[first : last + 1]).strip() == node.text():
            yield first, last


def _code(node: SgNode | None) -> str:
    if node is None:
        return ""
    code = node.text()
    if "//" in code or "/*" in code:
        for comment in node.find_all(regex=r"^/[/*]"):
            if comment.kind().endswith("comment"):
                code = code.replace(comment.text(), " ", 1)
    return code


def _unwrapped(node: SgNode | None) -> SgNode | None:
    """See through (x), (0, x), x! and casts."""
    while node and (node.kind() in _TRANSPARENT or node.kind() in ("sequence_expression", "type_assertion")):
        inner = [child for child in node.named_children() if child.kind() != "comment"]
        node = inner[0 if node.kind() in _TRANSPARENT else -1] if inner else None
    return node


def _member(node: SgNode) -> tuple[SgNode | None, str]:
    key = node.field("property") or node.field("index")
    if key is None or key.kind() == "identifier":
        return None, ""
    return _unwrapped(node.field("object")), key.text().strip("'\"`")


def _global_name(node: SgNode | None) -> str:
    """`eval` for eval, window.eval, globalThis["eval"] and eval.call; nothing for model.eval."""
    if (node := _unwrapped(node)) is None:
        return ""
    owner, key = _member(node)
    if owner and key in ("call", "apply"):
        node = owner
        owner, key = _member(node)
    if owner:
        return key if owner.text() in GLOBALS else ""
    return node.text() if node.kind() == "identifier" else ""


def _global_calls(root: SgNode, name: str) -> Hits:
    word = rf"\b{name}\b"
    aliases, calls = set(), []
    kinds: list[Any] = [
        {"kind": "call_expression", "has": {"field": "function", "regex": word}},
        {"kind": "new_expression", "has": {"field": "constructor", "regex": word}},
        *({"kind": kind, "regex": word} for kind in ("variable_declarator", "import_clause", "ERROR")),
        *({"kind": f"{it}_declaration", "has": {"field": "name", "regex": word}} for it in ("class", "function")),
    ]
    shadowed = False  # Whether the file defines the name itself, as one does that imports the AWS CDK's Function.
    for node in root.find_all(any=kinds):
        if node.kind() in ("call_expression", "new_expression"):
            calls.append(node)
        elif node.kind() == "ERROR":
            yield from ((child, "", "") for child in _unfinished_calls(node, name))
        elif (bound := node.field("name") or node) and _global_name(node.field("value")) == name:
            aliases.add(bound.text())
        elif name in re.findall(r"([\w$]+)\b(?!\s*:|\s+as\b)", bound.text()):
            shadowed = True
    if aliases:
        kinds = [{"kind": "call_expression"}, {"kind": "new_expression"}]
        calls = root.find_all(any=kinds)
    for call in calls:
        callee = call.field("function") or call.field("constructor")
        called = _global_name(callee)
        if called in aliases or (called == name and not (shadowed and callee and callee.text() == name)):
            yield call, "", _code(call.field("arguments"))


def _unfinished_calls(error: SgNode, name: str) -> Iterator[SgNode]:
    tokens = error.children()
    for at, token in enumerate(tokens[:-1]):
        if token.text() == name and tokens[at + 1].text() == "(" and (at == 0 or tokens[at - 1].text() != "."):
            yield token


def _root_without_boundary(root: SgNode, path: str) -> Hits:
    if _TEST.search(path) or root.find(regex=_BOUNDARY, any=[{"kind": "identifier"}, {"kind": "property_identifier"}]):
        return
    element: Any = {"any": [{"kind": "jsx_element"}, {"kind": "jsx_self_closing_element"}]}
    mounts: list[Any] = [
        {"has": {"field": "function", "regex": r"(?s)(ReactDOM|[rR]oot\b.*)\.(render|hydrate)$|hydrateRoot$"}},
        {"has": {"field": "arguments", "has": element}},
    ]
    node = root.find(kind="call_expression", all=mounts) or (root.find(**element) if _APP.search(path) else None)
    if node:
        yield node, "", ""


def _unsafe_c(root: SgNode) -> Hits:
    callee: Any = {"field": "function", "regex": rf"^(std)?(::)?({UNSAFE_C})$"}
    for call in root.find_all(kind="call_expression", has=callee):
        yield call, call.children()[0].text().rpartition(":")[2], _code(call.field("arguments"))


def _runtime_exec(root: SgNode) -> Hits:
    calls = root.find_all(any=[{"kind": "method_invocation"}, {"kind": "method_reference"}], has={"regex": "^exec$"})
    if not calls:
        return
    declared = r"\bRuntime\s+(\w+)|\b(\w+)\s*=\s*(?:[\w.]*Runtime\.)?getRuntime\(\)\s*;"
    runtimes = {typed or assigned for typed, assigned in re.findall(declared, root.text())}
    for call in calls:
        owner = "".join(call.children()[0].text().split()).removeprefix("this.")
        if owner in runtimes or re.fullmatch(r"\(?((java\.lang\.)?Runtime\.)?getRuntime\(\)\)?", owner):
            yield call, "", _code(call.field("arguments"))


def _every_match(**rule: Any) -> Callable[[SgNode], Hits]:
    return lambda root: ((node, "", "") for node in root.find_all(**rule))


def _rust_unsafe(root: SgNode) -> Hits:
    return ((node, "", "") for node in root.find_all(regex="^unsafe$") if node.kind() == "unsafe")


_FINDERS: dict[str, Callable[[SgNode], Hits]] = {
    "no_direct_eval": lambda root: _global_calls(root, "eval"),
    "no_new_function": lambda root: _global_calls(root, "Function"),
    "rust_forbid_unsafe": _rust_unsafe,
    "go_forbid_panic": _every_match(kind="call_expression", has={"field": "function", "regex": "^panic$"}),
    "swift_forbid_force_try": _every_match(kind="try_operator", regex="!"),
    "kotlin_forbid_bang_bang": _every_match(kind="postfix_expression", regex="!!$"),
    "cpp_forbid_unsafe_c": _unsafe_c,
    "java_forbid_runtime_exec": _runtime_exec,
    "dart_forbid_mirrors": _every_match(kind="uri", regex=r"^r?['\"]+dart:mirrors['\"]+$"),
}
