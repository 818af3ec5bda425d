"""Compare two versions of some lint, type or test settings. A change that burn does not understand may loosen them.

Tools name their settings alike, so one set of tables serves them all. A key is looked up in lower case, without dashes
and underscores.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

Change = Literal["stricter", "neutral", "unknown", "looser", "all off"]
Keys = tuple[str, ...]  # Those that lead to a value.

_LEVELS = {"off": 0, "allow": 0, "none": 0, "ignore": 0, "info": 1, "information": 1, "hint": 1, "on": 2}
_LEVELS |= {"warn": 2, "warning": 2, "error": 3, "deny": 3, "forbid": 4}
_NUMBERED_LEVELS = {0: 0, 1: 2, 2: 3}
_MODES = {"off": 0, "basic": 1, "standard": 2, "recommended": 3, "strict": 4, "all": 5}
# The usual presets make these errors, so a new warning takes the place of one.
_USUALLY_ERRORS = (
    r"noexplicitany|nounusedvars|noundef|bantscomment|nounsafe|nofloatingpromises|rulesofhooks|correctness"
)

# These say where files lie and how they are built. They are no check.
_NEUTRAL = frozenset(
    """
    $schema paths baseurl rootdir rootdirs typeroots types lib target module moduleresolution moduledetection jsx
    jsximportsource outdir declaration declarationmap declarationdir sourcemap inlinesources noemit incremental
    composite tsbuildinfofile esmoduleinterop allowsyntheticdefaultimports allowimportingtsextensions
    resolvejsonmodule allowjs experimentaldecorators emitdecoratormetadata usedefineforclassfields parser
    parseroptions ecmaversion sourcetype targetversion pythonversion pythonpath mypypath extrapaths venv venvpath src
    knownfirstparty markers minversion showerrorcodes showmissing pretty quotestyle priority rev
    additionaldependencies msrv edition profile
    """.split()
)
_STRICTER_IF_TRUE = (
    r"strict|alwaysstrict|noimplicit(?!usestrict)|nounused|nounchecked|nofallthrough|nopropertyaccess|noemitonerror|"
    r"exactoptional|useunknown|forceconsistent|isolated|verbatim|erasable|disallow|warn(?!only)|check|report|extrachecks|"
    r"enabled?$|enableall|recommended$|all$|xfailstrict|branch$|workspace$|preview$|localpartialtypes"
)
_STRICTER_IF_FALSE = r"allow|ignore|skip|suppress|disable|implicit|nocheck|nostrict|passwithnotests"
_STRICTER_IF_LONGER = (
    r"(?:extend)?(?:include|select)$|(?:files|references|extends|plugins|enable|enableerrorcode|testpaths|source|"
    r"packages|repos|hooks|overrides|rules|optinrules|included|strict)$"
)
_STRICTER_IF_SHORTER = r"(?:extend)?(?:ignore|exclude|perfileignores)|disable|omit|skip|\w*ignorepatterns"
_STRICTER_IF_LOWER = r"max|linelength|\w*threshold$"
_STRICTER_IF_HIGHER = r"failunder|coveragethreshold|thresholds|atleast"
# To leave these out of a check hides nothing that a person wrote.
_BUILD_OUTPUT = (
    r"(?:\./|/|\*\*/)?(?:node_modules|dist|build|out|coverage|target|vendor|htmlcov|__pycache__|\.git|\.?venv|"
    r"\.(?:next|nuxt|output|svelte-kit|turbo|cache|tox|\w+_cache)|\*\.min\.js|package-lock\.json|pnpm-lock\.yaml|"
    r"yarn\.lock)(?:/\*{0,2})?(?:/\*)?"
)
_STRICTER_OPTIONS = (
    r"--max-warnings[ =]0|--(?:strict[\w-]*|noEmit|coverage|cov(?:-report)?(?:=\S+)?|report-unused-disable-directives|"
    r"error-on-warnings|cache|all-targets|all-features|verbose)|--ext[ =][.\w,]+|-D ?(?:warnings|clippy::\w+)|"
    r"-W ?error|-[qv]+|-ra"
)
_LONGEST_USUAL_LINE = 120
_MAX_COVERING = 50
_NAMING_KEYS = ("id", "repo", "path", "module", "files", "name")


def loosens(old: Any, new: Any) -> bool:
    return not set(changes(old, new)) <= {"stricter", "neutral"}


def loosens_defaults(settings: Any) -> bool:
    """For a tool's first settings. Where they turn checks on, they may also choose some to leave out."""
    found = set(changes(None, settings))
    return "all off" in found or ("stricter" not in found and ("looser" in found or "neutral" not in found))


def changes(old: Any, new: Any) -> Iterator[Change]:
    """None stands for a setting that is not there."""
    return _Comparison(old).of(old, new, ())


def extends_command(old: str, new: str) -> bool:
    """Whether a command line still runs each of its steps, with at most further steps and stricter options."""
    steps = iter(" ".join(step.split()) for step in new.split("&&"))
    if any(new.count(sign) != old.count(sign) for sign in ("|", ";", "#", "\n", "exit", "cd ")):
        return False
    if new.replace("&&", "").count("&") != old.replace("&&", "").count("&"):
        return False
    return all(any(_has_same_words(step, each) for each in steps) for step in old.split("&&"))


def _has_same_words(old: str, new: str) -> bool:
    """Apart from stricter options, and further folders where it named some before."""
    (old_options, old_words), (new_options, new_words) = _options_and_words(old), _options_and_words(new)
    more = new_words[len(old_words) :]
    names_paths = len(old_words) > 1 and not any(word.startswith("-") for word in old_words[-2:])
    only_paths = not more or (names_paths and all(re.fullmatch(r"[\w.][\w./]*", word) for word in more))
    return old_options <= new_options and new_words[: len(old_words)] == old_words and only_paths


def _options_and_words(command: str) -> tuple[set[str], list[str]]:
    option = rf"(?<!\S)(?:{_STRICTER_OPTIONS})(?!\S)"
    return set(re.findall(option, command)), re.sub(option, "", command).split()


class _Comparison:
    def __init__(self, old: Any) -> None:
        self._errors = set(_rules_that_are_errors(old, ()))

    def of(self, old: Any, new: Any, keys: Keys) -> Iterator[Change]:
        if old == new and type(old) is type(new):
            return
        if not _NEUTRAL.isdisjoint(keys):
            yield "neutral"
        elif _level(old, keys) is not None or _level(new, keys) is not None:
            yield self._of_level(old, new, keys)
        elif isinstance(old, dict | None) and isinstance(new, dict | None):
            old, new = old or {}, new or {}
            for key in old.keys() | new.keys():
                yield from self.of(old.get(key), new.get(key), (*keys, _plain(key)))
        elif not keys:
            yield "unknown"
        elif keys[-1] == "addopts":
            before, after = (" ".join(each) if isinstance(each, list) else each or "" for each in (old, new))
            yield "stricter" if extends_command(f"pytest -x {before}", f"pytest -x {after}") else "looser"
        elif isinstance(old, list) or isinstance(new, list) or keys[-1] in ("extends", "exclude"):
            yield from self._of_list(old, new, keys)
        else:
            yield _of_value(old, new, keys)

    def _of_level(self, old: Any, new: Any, keys: Keys) -> Change:
        before, after = _level(old, keys), _level(new, keys)
        if after == 0:
            return "neutral" if before == 0 else "all off" if keys[-1] in ("warnings", "unused", "all") else "looser"
        if before == 0:
            return "stricter"
        if after is None or (before is None and old is not None):
            return "looser"
        if before is None:
            was_error = keys[-1] in self._errors or re.search(_USUALLY_ERRORS, keys[-1])
            return "looser" if after < _LEVELS["error"] and was_error else "stricter"
        return "looser" if after < before else "stricter" if _options(old) == _options(new) else "unknown"

    def _of_list(self, old: Any, new: Any, keys: Keys) -> Iterator[Change]:
        before, after = ({_name_of(item): item for item in _as_list(each)} for each in (old, new))
        added, removed = ([a[name] for name in a if name not in b] for a, b in ((after, before), (before, after)))
        for name in before.keys() & after.keys():
            yield from self.of(before[name], after[name], keys)
        if any(re.match(_STRICTER_IF_SHORTER, key) for key in keys[-2:]):
            # A `!` in such a list takes a path back in.
            yield from ("looser" if str(item).startswith("!") else "stricter" for item in removed)
            yield from ("neutral" if re.fullmatch(_BUILD_OUTPUT, str(item)) else _left_out(item) for item in added)
        elif not re.match(_STRICTER_IF_LONGER, keys[-1]):
            if added or removed:
                yield "unknown"
        elif old is None and _narrows_default(keys[-1], added):
            yield "looser"
        else:
            if not all(_is_covered(str(item), added, keys[-1]) for item in removed):
                yield "looser"
            for item in added:
                yield from self._of_new_item(item, keys)

    def _of_new_item(self, item: Any, keys: Keys) -> Iterator[Change]:
        if not isinstance(item, dict):
            takes_away = re.search(r"^!|disable|\boff\b|loose", str(item))
            yield "looser" if takes_away else "neutral" if keys[-1] in ("testpaths", "src", "source") else "stricter"
        elif keys[-1] in ("repos", "hooks"):  # A further hook takes nothing from the others.
            yield "stricter"
        else:
            yield from self.of(None, {key: value for key, value in item.items() if key not in _NAMING_KEYS}, keys)


def _of_value(old: Any, new: Any, keys: Keys) -> Change:
    key = keys[-1]
    if key == "typecheckingmode":
        return "stricter" if _MODES.get(new, -1) >= _MODES.get(old, _MODES["standard"]) else "looser"
    if isinstance(old, bool | None) and isinstance(new, bool | None):
        if re.match(_STRICTER_IF_FALSE, key):
            is_stricter = new is False or (new is None and old is True)
            return "stricter" if is_stricter else "all off" if key in ("ignoreerrors", "nocheck") else "looser"
        if re.match(_STRICTER_IF_TRUE, key) or keys[-2:-1] == ("rules",):
            return "stricter" if new is True or (new is None and old is False) else "looser"
    if isinstance(new, int | float) and isinstance(old, int | float | None):
        if any(re.match(_STRICTER_IF_HIGHER, each) for each in keys):
            return "stricter" if new > (old or 0) else "looser"
        if old is None and key in ("linelength", "maxlinelength") and new <= _LONGEST_USUAL_LINE:
            return "neutral"
        if old is not None and re.match(_STRICTER_IF_LOWER, key):
            return "stricter" if 0 < new < old else "looser"
    return "unknown"


def _plain(key: object) -> str:
    return str(key).lower().replace("-", "").replace("_", "")


def _level(value: Any, keys: Keys) -> int | None:
    """A rule's level, which may be written as "warn", 1, ["warn", options] or {level = "warn"}."""
    if not keys or keys[-1] == "typecheckingmode":
        return None
    value = value.get("level") if isinstance(value, dict) else value[0] if isinstance(value, list) and value else value
    if type(value) is int and keys[-2:-1] == ("rules",):
        return _NUMBERED_LEVELS.get(value)
    return _LEVELS.get(value) if isinstance(value, str) else None


def _options(rule: Any) -> list[Any]:
    if isinstance(rule, dict):
        return [value for key, value in rule.items() if key not in ("level", "priority")]
    return rule[1:] if isinstance(rule, list) else []


def _rules_that_are_errors(value: Any, keys: Keys) -> Iterator[str]:
    if (_level(value, keys) or 0) >= _LEVELS["error"]:
        yield keys[-1]
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _rules_that_are_errors(each, (*keys, _plain(key)))
    elif isinstance(value, list):
        for each in value:
            yield from _rules_that_are_errors(each, keys)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _name_of(item: Any) -> str:
    """What makes it the same item in both versions of a list."""
    return repr(next((item[key] for key in _NAMING_KEYS if key in item), item) if isinstance(item, dict) else item)


def _left_out(item: Any) -> Change:
    return "all off" if str(item).strip("*./").lower() in ("", "all", "src") else "looser"


def _narrows_default(key: str, items: list[Any]) -> bool:
    """Without such a list, a tool checks every file, or has rules of its own choice."""
    if key == "select":
        return not {"F", "ALL"} & set(map(str, items))
    is_folder = (re.search(r"\*|^\.$|(?:^|/)[^.]+/?$", str(item)) for item in items)
    return key in ("include", "included", "files", "testpaths") and not any(is_folder)


def _is_covered(removed: str, added: list[Any], key: str) -> bool:
    """Whether something that was added takes in what was removed: "E" does "E4", and a strict preset the usual one."""
    names = [str(item) for item in added[:_MAX_COVERING]]
    if key.endswith("select"):
        return any(name == "ALL" or re.fullmatch(rf"{re.escape(name)}\d+", removed) for name in names)
    wider = (removed.replace("recommended", "strict"), f"{removed}-type-checked", f"{removed.rstrip('/')}/**/*")
    return any(name.startswith(wider[0] + "-type") or name in wider for name in names)
