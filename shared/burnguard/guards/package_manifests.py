"""Whether an edit to a package manifest, such as package.json, keeps its lint, type and test settings as strict."""

import re
from typing import Any

from burnguard.guards.shield import comparison, documents

_PACKAGE_KEYS = """
    eslintConfig eslintIgnore prettier stylelint xo standard ts-standard typeCoverage jest vitest mocha ava tap c8 nyc
    lint-staged husky simple-git-hooks pre-commit commitlint compilerOptions lint fmt test
""".split()
_PYTHON_TOOLS = """
    ruff mypy pyright basedpyright ty pyrefly pytype pylint flake8 black isort bandit pydocstyle importlinter vulture
    pytest coverage tox
""".split()
_CHECK_SCRIPT = r"lint|test|spec\b|types?\b|typecheck|tsc|check|verify|validate|coverage|^ci\b|^pre-?(?:commit|push)"
_CHECK_SECTION = r"flake8|mypy|pytest|coverage|pylint|isort|pycodestyle|pydocstyle|bandit|^tox$|^testenv"
_CHECK_BLOCK = (
    r"(?i)\b(?:\w*lint(?:er|options)?|detekt|spotless|checkstyle|pmd|spotbugs|jacoco\w*|kover|test|testoptions|"
    r"unittests|withtype\W+test)\b[^{\n]{0,80}\{"
)
_CHECK_LINE = (
    r"(?i)lint|detekt|spotless|checkstyle|warning|werror|-w[\"']|abortonerror|ignorefailures|nowarn|tools:ignore|"
    r"strict_?concurrency|swiftlanguage|swift_version|unsafeflags|testtarget|skiptests|explicitapi|clang_warn|gcc_warn|"
    r"rustflags|clippy::"
)
_DEPENDENCY = (
    r"\s*(?:id\b|\w*(?:[iI]mplementation|[aA]pi|Only)\b|classpath\b|kapt\b|ksp\b|pod\s|\.package\(|require\s|"
    r"[\w./-]+:?\s+[\^v\"']?\d)"
)


def keeps_checks(name: str, before: str, after: str) -> bool:
    after = after.removeprefix("\ufeff").replace("\r\n", "\n")
    if (read := _READERS.get(name)) is None:
        lines = _lines(before)
        known = set(lines)  # A new linter loosens nothing.
        return lines == [line for line in _lines(after) if line in known or not line.startswith("uses ")]
    try:
        old = read(before)
    except documents.UNREADABLE:  # The file is broken, as in the middle of a merge. Repairing it must stay possible.
        return set(_lines(after)) <= set(_lines(before))
    try:
        new = read(after)
        return not any(_loosens(part, old.get(part), new.get(part)) for part in old.keys() | new.keys())
    except documents.UNREADABLE:
        return False


def _loosens(part: str, old: Any, new: Any) -> bool:
    """`part` is one script, or one tool's settings."""
    if old == new:
        return False
    if part.startswith("script "):  # A new script loosens nothing.
        return old is not None and not (new and comparison.extends_command(old, new))
    if not isinstance(new, dict):
        return True
    return comparison.loosens_defaults(new) if old is None else comparison.loosens(old, new)


def is_check(key: str, package: str) -> bool:
    """Whether a dotted key of this package.json is a lint, type or test setting."""
    section, _, name = key.partition(".")
    try:
        return section in _PACKAGE_KEYS or key == "scripts" or f"script {name}" in _package(package)
    except documents.UNREADABLE:
        return False


def _package(text: str) -> dict[str, Any]:
    import json

    package = json.loads(text)
    scripts = (package.get("scripts") or package.get("tasks") or {}).items()
    return {key: package.get(key) for key in _PACKAGE_KEYS} | {
        f"script {name}": line
        for name, line in scripts
        if re.search(_CHECK_SCRIPT, name.lower()) and "no test specified" not in line  # What `npm init` writes.
    }


def _toml(text: str) -> dict[str, Any]:
    import tomllib

    manifest = tomllib.loads(text)
    tools = manifest.get("tool", {})
    targets = [manifest.get("lib", {}), *manifest.get("test", []), *manifest.get("bin", [])]
    return {name: tools.get(name) for name in _PYTHON_TOOLS} | {
        "lints": manifest.get("lints"),
        "workspace lints": manifest.get("workspace", {}).get("lints"),
        "test profile": manifest.get("profile", {}).get("test"),
        "untested": [
            (each.get("name"), key) for each in targets for key in ("test", "doctest") if each.get(key) is False
        ],
    }


def _ini(text: str) -> dict[str, Any]:
    """Sections such as [mypy] and [mypy-tests.*] belong to one tool."""
    tools: dict[str, Any] = {}
    for name, section in documents.read(".ini", text).items():
        if tool := re.search(_CHECK_SECTION, name):
            tools.setdefault(tool[0], {})[name] = {key: value for key, value in section.items() if key != "deps"}
    return tools


def _lines(text: str) -> list[str]:
    """Gradle, Swift and Ruby manifests are programs: take the lines and blocks that mention a check."""
    found, depth = [], 0
    for line in text.splitlines():
        if depth > 0 or re.search(_CHECK_BLOCK, line):
            depth = max(0, depth + line.count("{") - line.count("}"))
            found.append(line.strip())
        elif re.search(_CHECK_LINE, line) and not line.lstrip().startswith(("#", "//")):
            # A linter's version may change, but the linter may not be removed.
            is_dependency = re.match(_DEPENDENCY, line)
            found.append("uses " + re.sub(r"\d[\w.+-]*", "", line.strip()) if is_dependency else line.strip())
    return [line for line in found if line]


_READERS: dict[str, Any] = {
    "package.json": _package,
    "deno.json": _package,
    "pyproject.toml": _toml,
    "Cargo.toml": _toml,
    "setup.cfg": _ini,
    "tox.ini": _ini,
}
