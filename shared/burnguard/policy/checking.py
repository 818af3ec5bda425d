"""Check the keys of a policy file, one by one."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import fields

from burnguard.errors import BurnError
from burnguard.policy import Budget, Policy, spelling
from burnguard.policy.actions import MAX_RULES, rule_problem
from burnguard.policy.document import REPEATED, Place
from burnguard.policy.patterns import MAX_PATTERNS, compile_pattern
from burnguard.policy.section import Keys, Section
from burnguard.policy.spelling import Invalid


def read_section(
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
                yield from read_section(value, types[key], valid.setdefault(key, {}), here, (*path, key))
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
