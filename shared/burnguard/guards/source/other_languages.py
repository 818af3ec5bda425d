"""Find violations in every language but Python, with tree-sitter's syntax trees."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator

from tree_sitter import Node

from burnguard import syntax_trees
from burnguard.guards.source.rules import GLOBALS, RULES, UNSAFE_C, language_of
from burnguard.guards.source.violation import Parsed, Violation
from burnguard.syntax_trees import find, first_line, last_line, text_of

Hits = Iterator[tuple[Node, str, str]]  # A node, with the name and the code of its finding.

_TRANSPARENT = {"parenthesized_expression", "as_expression", "non_null_expression", "satisfies_expression"}
_STATEMENTS = ("declaration", "definition", "statement", "_item")
_CALLEES = {"call_expression": "function", "new_expression": "constructor"}  # The field that says what is called.
_ELEMENTS = ("jsx_element", "jsx_self_closing_element")
_MOUNTS = r"(?s)(ReactDOM|[rR]oot\b.*)\.(render|hydrate)$|hydrateRoot$"
_BOUNDARY = r"(?i)error_?boundary|^errorElement$|^componentDidCatch$|^getDerivedStateFromError$"
_APP = re.compile(r"(?:(?:^|[/\\])(?:_?app|root|main)|(?:^|src[/\\])index)\.[jt]sx$", re.IGNORECASE)
_TEST = re.compile(r"\.(?:test|spec|stories)\.|__tests__")


def parse(text: str, path: str, names: list[str]) -> Parsed:
    language = language_of(path) or ""
    if language == "html":
        text, language = _scripts(text), "typescript"
    root = syntax_trees.parse(text, language)
    findings = [
        Violation(rule, first_line(node), name, code)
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
    for script in find(syntax_trees.parse(page, "html"), ["script_element"], "(?i)<script"):
        tag, *rest = script.children
        if rest and rest[0].type == "raw_text" and not re.search(r"json|template|text/(?!\w+script)", text_of(tag)):
            parts.append("\n" * (first_line(rest[0]) - line) + text_of(rest[0]) + ";")
            line = last_line(rest[0])
    return "".join(parts)


def _unrelated_statements(root: Node, lines: list[str], relevant_lines: list[int]) -> Iterator[tuple[int, int]]:
    pending = list(root.named_children)
    while pending:
        node = pending.pop()
        first, last = first_line(node), last_line(node)
        if last - first < 2:
            continue
        if bisect_left(relevant_lines, first) != bisect_left(relevant_lines, last + 1):
            pending += node.named_children
        elif node.type.endswith(_STATEMENTS) and "\n".join(lines[first : last + 1]).strip() == text_of(node):
            yield first, last


def _code(node: Node | None) -> str:
    if node is None:
        return ""
    code = text_of(node)
    for comment in find(node, ("comment", "line_comment", "block_comment"), "/(?=[/*])"):
        code = code.replace(text_of(comment), " ", 1)
    return code


def _unwrapped(node: Node | None) -> Node | None:
    """See through (x), (0, x), x! and casts."""
    while node and (node.type in _TRANSPARENT or node.type in ("sequence_expression", "type_assertion")):
        inner = [child for child in node.named_children if child.type != "comment"]
        node = inner[0 if node.type in _TRANSPARENT else -1] if inner else None
    return node


def _member(node: Node) -> tuple[Node | None, str]:
    key = node.child_by_field_name("property") or node.child_by_field_name("index")
    if key is None or key.type == "identifier":
        return None, ""
    return _unwrapped(node.child_by_field_name("object")), text_of(key).strip("'\"`")


def _global_name(node: Node | None) -> str:
    """`eval` for eval, window.eval, globalThis["eval"] and eval.call; nothing for model.eval."""
    if (node := _unwrapped(node)) is None:
        return ""
    owner, key = _member(node)
    if owner and key in ("call", "apply"):
        node = owner
        owner, key = _member(node)
    if owner:
        return key if text_of(owner) in GLOBALS else ""
    return text_of(node) if node.type == "identifier" else ""


def _field_text(node: Node, field: str) -> str:
    return text_of(node.child_by_field_name(field))


def _global_calls(root: Node, name: str) -> Hits:
    word = rf"\b{name}\b"
    aliases = set()
    shadowed = False  # Whether the file defines the name itself, as one does that imports the AWS CDK's Function.
    bindings = ("variable_declarator", "import_clause", "class_declaration", "function_declaration")
    calls = []
    for node in find(root, (*_CALLEES, *bindings, "ERROR"), word):
        if node.type in _CALLEES:
            calls.append(node)
        elif node.type == "ERROR":
            yield from ((child, "", "") for child in _unfinished_calls(node, name))
        elif (bound := node.child_by_field_name("name") or node) and _global_name(
            node.child_by_field_name("value")
        ) == name:
            aliases.add(text_of(bound))
        elif name in re.findall(r"([\w$]+)\b(?!\s*:|\s+as\b)", text_of(bound)):
            shadowed = True
    if aliases:
        calls = list(find(root, _CALLEES, "|".join(map(re.escape, {name, *aliases}))))
    for call in calls:
        callee = call.child_by_field_name(_CALLEES[call.type])
        called = _global_name(callee)
        if called in aliases or (called == name and not (shadowed and text_of(callee) == name)):
            yield call, "", _code(call.child_by_field_name("arguments"))


def _unfinished_calls(error: Node, name: str) -> Iterator[Node]:
    tokens = error.children
    for at, token in enumerate(tokens[:-1]):
        if text_of(token) == name and text_of(tokens[at + 1]) == "(" and (at == 0 or text_of(tokens[at - 1]) != "."):
            yield token


def _root_without_boundary(root: Node, path: str) -> Hits:
    names = find(root, ("identifier", "property_identifier"), "(?i)error|componentDidCatch")
    if _TEST.search(path) or any(re.search(_BOUNDARY, text_of(name)) for name in names):
        return
    node = next(filter(_mounts_an_element, find(root, ["call_expression"], "render|hydrate")), None)
    if node is None and _APP.search(path):
        node = next(find(root, _ELEMENTS, "<"), None)
    if node:
        yield node, "", ""


def _mounts_an_element(call: Node) -> bool:
    arguments = call.child_by_field_name("arguments")
    has_element = arguments is not None and any(argument.type in _ELEMENTS for argument in arguments.children)
    return has_element and bool(re.search(_MOUNTS, _field_text(call, "function")))


def _unsafe_c(root: Node) -> Hits:
    for call in find(root, ["call_expression"], UNSAFE_C):
        if callee := re.fullmatch(rf"(?:std)?(?:::)?({UNSAFE_C})", _field_text(call, "function")):
            yield call, callee[1], _code(call.child_by_field_name("arguments"))


def _runtime_exec(root: Node) -> Hits:
    methods = find(root, ("method_invocation", "method_reference"), "exec")
    calls = [call for call in methods if any(child.text == b"exec" for child in call.children)]
    if not calls:
        return
    declared = r"\bRuntime\s+(\w+)|\b(\w+)\s*=\s*(?:[\w.]*Runtime\.)?getRuntime\(\)\s*;"
    runtimes = {typed or assigned for typed, assigned in re.findall(declared, text_of(root))}
    for call in calls:
        owner = "".join(text_of(call.children[0]).split()).removeprefix("this.")
        if owner in runtimes or re.fullmatch(r"\(?((java\.lang\.)?Runtime\.)?getRuntime\(\)\)?", owner):
            yield call, "", _code(call.child_by_field_name("arguments"))


def _every_match(kind: str, word: str, matches: Callable[[Node], object] = bool) -> Callable[[Node], Hits]:
    """Finds the nodes of a type that hold the word and pass the test."""
    return lambda root: ((node, "", "") for node in find(root, [kind], word) if matches(node))


_FINDERS: dict[str, Callable[[Node], Hits]] = {
    "no_direct_eval": lambda root: _global_calls(root, "eval"),
    "no_new_function": lambda root: _global_calls(root, "Function"),
    "rust_forbid_unsafe": _every_match("unsafe", "unsafe"),
    "go_forbid_panic": _every_match("call_expression", "panic", lambda call: _field_text(call, "function") == "panic"),
    "swift_forbid_force_try": _every_match("try_operator", "!"),
    "kotlin_forbid_bang_bang": _every_match("!!", "!!"),
    "cpp_forbid_unsafe_c": _unsafe_c,
    "java_forbid_runtime_exec": _runtime_exec,
    "dart_forbid_mirrors": _every_match("uri", r"""['"]dart:mirrors['"]"""),
}
