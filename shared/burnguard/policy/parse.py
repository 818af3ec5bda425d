"""From the bytes of a policy file to its valid keys, and to a line and a reason for each of the others."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args, get_origin

import msgspec
from msgspec.structs import fields

from burnguard.errors import BurnError
from burnguard.policy import Budget, Policy, document, spelling
from burnguard.policy.actions import MAX_RULES, rule_problem
from burnguard.policy.document import REPEATED, Place
from burnguard.policy.patterns import MAX_PATTERNS, compile_pattern
from burnguard.policy.section import Section
from burnguard.policy.spelling import Invalid

MAX_BYTES = 1 << 20
_MAX_MISTAKES = 100  # A file with more is hardly a policy.

Keys = tuple[str, ...]


class PolicyError(BurnError):
    pass


class Mistake(NamedTuple):
    text: str
    keys: Keys  # The key that was probably meant, in its usual spelling. Empty if there is no telling.

    @property
    def is_in_budget(self) -> bool:
        return self.keys[:1] == ("budget",)


class Reading(NamedTuple):
    settings: dict[str, Any]  # The valid keys that the file sets, in their usual spelling.
    mistakes: list[Mistake]


def read(data: bytes, name: str, kind: type[Policy] = Policy) -> Reading:
    """Raises PolicyError only if none of the file can be read."""
    if len(data) > MAX_BYTES:
        raise PolicyError(f"{name}: a policy may have at most {MAX_BYTES:,} bytes")
    try:
        written = document.load(text := document.decode(data))
    except ValueError as error:
        raise PolicyError(f"{name}: {error}") from None
    if not isinstance(written, dict):
        raise PolicyError(f"{name}: line 1: a policy must be keys in {{ }}")
    written.pop("$schema", None)
    valid: dict[str, Any] = {}
    line_of, mistakes = None, list[Mistake]()
    for invalid, keys in _read_section(written, kind, valid, (), ()):
        line_of = line_of or document.lines(text)
        mistakes.append(Mistake(f"{name}: {invalid.describe(line_of)}", keys))
        if len(mistakes) > _MAX_MISTAKES:
            raise PolicyError(f"{mistakes[0].text}, and over {_MAX_MISTAKES} keys are invalid")
    return Reading(valid, mistakes)


def settings(data: bytes, name: str, kind: type[Policy] = Policy) -> dict[str, Any]:
    """The keys that a file sets. Any mistake in it raises PolicyError."""
    valid, mistakes = read(data, name, kind)
    if mistakes:
        raise PolicyError("; ".join(mistake.text for mistake in mistakes[:10]))
    return valid


def parse(data: bytes, name: str, kind: type[Policy] = Policy) -> Policy:
    return msgspec.convert(settings(data, name, kind), Policy)


def _read_section(
    written: dict[str, Any], kind: Any, valid: dict[str, Any], place: Place, path: Keys
) -> Iterator[tuple[Invalid, Keys]]:
    """Put each valid key into `valid`, and yield each invalid one. `kind` is a Section, or a map like `prices`."""
    is_mapping = get_origin(kind) is dict
    types = dict.fromkeys(written, get_args(kind)[1]) if is_mapping else {f.encode_name: f.type for f in fields(kind)}
    if not path:
        del types["system"]  # burn sets it.
    seen = set()
    for spelt, value in written.items():
        here = (*place, spelt)
        if (key := spelling.meant_key(spelt, types)) is None:
            yield _unknown(here, value, path, types)
            continue
        try:
            if key in seen or value is REPEATED:
                valid.pop(key, None)
                raise spelling.set_twice(here)
            seen.add(key)
            spelling.checked(key, str, here)
            if isinstance(value, dict) and _is_read_key_by_key(types[key]):
                _check_in_its_section((*path, key), {}, here)
                yield from _read_section(value, types[key], valid.setdefault(key, {}), here, (*path, key))
            else:
                usual, converted = spelling.checked(value, types[key], here)
                _check_entries(".".join((*path, key)), converted, here)
                _check_in_its_section((*path, key), usual, here)
                valid[key] = usual
        except Invalid as invalid:
            yield invalid, (*path, key)


def _is_read_key_by_key(kind: Any) -> bool:
    """Not so a section that needs certain keys, such as a price. It is valid or invalid as a whole."""
    if isinstance(kind, type) and issubclass(kind, Section):
        return len(kind.__struct_defaults__) == len(kind.__struct_fields__)
    return get_origin(kind) is dict


def _check_in_its_section(path: Keys, value: Any, place: Place) -> None:
    """A section may have checks of its own, in `__post_init__`."""
    for key in reversed(path):
        value = {key: value}
    try:
        msgspec.convert(value, Policy)
    except msgspec.ValidationError as error:
        raise Invalid(place, str(error).partition(" - at `$")[0].removeprefix(f"{path[-2:][0]}: ")) from None


def _unknown(place: Place, value: Any, path: Keys, known: dict[str, Any]) -> tuple[Invalid, Keys]:
    """A cap that is misspelt or out of place counts as a mistake in `budget`, since the user relies on it."""
    spelt, caps = str(place[-1]), [field.encode_name for field in fields(Budget)]
    close = spelling.closest(spelt, known)
    if not path and spelt == "administrator":
        return Invalid(place, "only the administrator's policy has this key; check that with --system"), ()
    if path[:1] == ("budget",):
        return spelling.unknown_key(place, known), (*path, close) if close else path
    if cap := spelling.meant_key(spelt.rpartition(".")[2], caps):
        return Invalid(place, f'it belongs in the budget, as "budget": {{"{cap}": ...}}'), ("budget", cap)
    holds_a_cap = isinstance(value, dict) and any(spelling.meant_key(key, caps) for key in value)
    if holds_a_cap or "budget" in spelling.folded(spelt):
        return Invalid(place, 'unknown key; caps go in "budget", at the top of the file'), ("budget",)
    return spelling.unknown_key(place, known), (*path, close) if close else ()


def _check_entries(key: str, entries: Any, place: Place) -> None:
    """What the type of a list cannot say about it."""
    match key:
        case "guards.actions":
            most, problems = MAX_RULES, map(rule_problem, entries)
        case "guards.forbiddenBashPatterns":
            most, problems = MAX_PATTERNS, map(_pattern_problem, entries)
        case "guards.injectionPatterns":
            most, problems = MAX_PATTERNS, map(lambda each: _pattern_problem(each.pattern, True), entries)  # noqa: C417
        case "administrator.mayLift" if isinstance(entries, tuple):
            most, problems = MAX_RULES, map(_liftable_problem, entries)
        case _:
            return
    if len(entries) > most:
        raise Invalid(place, f"at most {most} {'patterns' if key.endswith('Patterns') else 'rules'} are allowed")
    for index, problem in enumerate(problems):
        if problem:
            raise Invalid((*place, index), problem)


def _liftable_problem(name: str) -> str:
    """A name outside the limits is a guard's rule. Those can come from rulebooks, so any is accepted."""
    defaults = msgspec.to_builtins(Policy())
    known = ["budget", "thresholds", *(f"{part}.{key}" for part in ("budget", "thresholds") for key in defaults[part])]
    if name in known or not name.startswith(("budget", "threshold")):
        return ""
    close = spelling.closest(name, known)
    return f"{name!r} is not a cap or a threshold" + (f"; did you mean {close!r}?" if close else "")


def _pattern_problem(pattern: str, ignore_case: bool = False) -> str:
    try:
        compile_pattern(pattern, ignore_case=ignore_case)
    except BurnError as error:
        return str(error)
    return ""
