"""The table of source rules: the languages that each covers, the words that it needs, and its message."""

import re
from typing import NamedTuple

from burnguard.policy.guards import PYTHON_CALLS, AstRules

UNSAFE_C = "gets|strcpy|strcat|sprintf|vsprintf|stpcpy|wcscpy|wcscat"

_SUFFIXES = {
    "python": "py pyi pyw",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "html": "html htm vue svelte",
    "rust": "rs",
    "go": "go",
    "swift": "swift",
    "kotlin": "kt kts",
    "c": "c",
    "cpp": "h cc cpp cxx hh hpp hxx",
    "java": "java",
    "dart": "dart",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SCRIPTS = ("javascript", "typescript", "tsx", "html")
GLOBALS = ("window", "globalThis", "self", "global", "top", "parent")
# model.eval() is common, and not worth a parse.
_EVAL = r"eval\b(?<!\weval)(?:(?<!\w\.eval)|" + "|".join(rf"(?<={name}\.eval)" for name in GLOBALS) + ")"


class SourceRule(NamedTuple):
    languages: tuple[str, ...]
    words: str  # Text without a match for this is never parsed.
    what: str  # Completes "this edit adds ...".
    instead: str  # What the agent can do instead.
    default: bool = False


RULES = {
    "no_direct_eval": SourceRule(
        _SCRIPTS, _EVAL, "a call to eval", "Use JSON.parse for data, or a table of functions for dispatch.", True
    ),
    "no_new_function": SourceRule(
        _SCRIPTS,
        r"Function\b(?<!\wFunction)",
        "a call to the Function constructor",
        "Write an ordinary function or a closure.",
        True,
    ),
    "python_forbidden_calls": SourceRule(
        ("python",),
        "",  # They depend on the names in the policy.
        "a forbidden call",
        "Use ast.literal_eval or json.loads for data, or call the function you need directly.",
        True,
    ),
    "rust_forbid_unsafe": SourceRule(("rust",), r"unsafe\b", "unsafe code", "Use a safe API."),
    "go_forbid_panic": SourceRule(("go",), r"panic\b", "a call to panic", "Return an error."),
    "swift_forbid_force_try": SourceRule(("swift",), "try!", "a try!", "Use do and catch, or try?."),
    "kotlin_forbid_bang_bang": SourceRule(("kotlin",), "!!", "a !! assertion", "Use ?., ?: or requireNotNull."),
    "cpp_forbid_unsafe_c": SourceRule(
        ("c", "cpp"),
        rf"\b(?:{UNSAFE_C})\b",
        "a C function that does not check bounds",
        "Use snprintf, fgets or std::string.",
    ),
    "java_forbid_runtime_exec": SourceRule(
        ("java",), r"exec\b", "a call to Runtime.exec", "Use ProcessBuilder with a list of arguments."
    ),
    "dart_forbid_mirrors": SourceRule(("dart",), "dart:mirrors", "an import of dart:mirrors", "Use code generation."),
    "require_error_boundary": SourceRule(
        ("javascript", "tsx"),
        r"/>|</",
        "a React root without an error boundary",
        "Wrap the root element in an ErrorBoundary.",
    ),
}


def language_of(path: str) -> str | None:
    _, dot, suffix = path.rpartition(".")
    return _LANGUAGES.get(suffix.lower()) if dot else None


def active(rules: AstRules) -> list[str]:
    """The fields of `rules` that are on."""
    return [name for name, rule in RULES.items() if (rule.default if (on := getattr(rules, name)) is None else on)]


def python_calls(rules: AstRules) -> tuple[str, ...]:
    names = rules.python_forbidden_calls
    return names if isinstance(names, tuple) else PYTHON_CALLS


def words(name: str, rules: AstRules) -> re.Pattern[str]:
    """A pattern that any text must match if it is to break the rule."""
    if name != "python_forbidden_calls":
        return re.compile(RULES[name].words)
    named = []
    for call in python_calls(rules):
        word = re.escape(call.rpartition(".")[2])
        # As an attribute, a built-in needs its namespace named too.
        named.append(rf"{word}\b(?<![\w.]{word})" if call in PYTHON_CALLS else rf"{word}\b(?<!\w{word})")
    # A computed look-up can spell the name in pieces, but it needs a namespace to look in.
    modules = {call.split(".")[0] for call in python_calls(rules) if "." in call}
    lookups = ["builtin", r"globals\(", *([r"getattr\(", "__dict__", r"vars\("] if modules else [])]
    return re.compile("|".join(named + lookups))
