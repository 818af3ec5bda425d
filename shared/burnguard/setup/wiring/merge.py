"""The edits that put burn's settings into a user's, or take them out. Nothing here knows a host or a syntax.

Mappings merge by key, and a value that the user has set stays. In a list, burn's entries are replaced where they
stand or else appended: a host may record its trust in a hook by the hook's index.
"""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from burnguard.hook_scripts import MARK
from burnguard.setup.wiring.command import users_command
from burnguard.setup.wiring.contract import Keys


class Edit(NamedTuple):
    verb: Literal["add", "replace", "remove"]
    keys: Keys
    value: Any = None


def to_wire(have: Any, want: Any, keys: Keys = ()) -> Iterator[Edit]:
    """The edits that add burn's settings. The keys of each assume that the edits before it have been made."""
    if isinstance(want, dict | list) and not isinstance(have, type(want)):
        kind = "an object" if isinstance(want, dict) else "a list"
        raise ValueError(f"{'.'.join(map(str, keys)) or 'the whole file'} must be {kind}")
    if isinstance(want, list):
        yield from _merge_list(have, want, keys)
    elif _is_hook(want) and users_command(want) and users_command(want) == users_command(have):
        # burn's command wraps the user's, as in a status line, and their other keys stay as they are.
        yield from [Edit("replace", (*keys, "command"), want["command"])] if have["command"] != want["command"] else []
    elif _is_hook(want):
        if not _is_hook(have):
            raise ValueError(f"{'.'.join(map(str, keys))} is already set to something else")
        yield from [Edit("replace", keys, want)] if have != want else []
    elif isinstance(want, dict):
        for key, value in want.items():
            yield from to_wire(have[key], value, (*keys, key)) if key in have else [Edit("add", (*keys, key), value)]
        for key in have if keys else ():  # An event that an earlier version wired.
            if key not in want and isinstance(have[key], list):
                yield from _take_out(have[key], None, (*keys, key), ())


def to_unwire(have: Any, want: Any, kept: Collection[Keys] = ()) -> list[Edit]:
    """The edits that take burn's settings out. `kept` lists the keys that the user had before burn was wired.

    A single edit with no keys means that nothing else is left in the file.
    """
    return _take_out(have, want, (), kept)


def commands(settings: Any) -> Iterator[str]:
    """All of burn's commands in the settings, at any depth."""
    return (text for text in strings(settings) if MARK in text)


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for _, item in _items(value):
        yield from strings(item)


def common_keys(have: Any, want: Any, keys: Keys = ()) -> Iterator[Keys]:
    yield keys
    if isinstance(have, dict) and isinstance(want, dict):
        for key in want.keys() & have.keys():
            yield from common_keys(have[key], want[key], (*keys, key))


def _merge_list(have: list[Any], want: list[Any], keys: Keys) -> Iterator[Edit]:
    ours = [index for index, item in enumerate(have) if item in want or any(commands(item))]
    surplus, end = [], len(have)
    for index, item in zip_longest(ours, want):
        if index is not None and item is not None:
            if have[index] == item:
                continue
            if _all_ours(have[index]):
                yield Edit("replace", (*keys, index), item)
                continue
            if have[index].get("matcher", "*") in ("*", ""):  # The user has put a hook into burn's group.
                yield from to_wire(have[index], item, (*keys, index))
                continue
        if item is not None:
            yield Edit("add", (*keys, end), item)
            end += 1
        if index is not None:
            surplus.append(index)
    for index in reversed(surplus):
        yield from _take_out(have[index], None, (*keys, index), ())


def _take_out(have: Any, want: Any, keys: Keys, kept: Collection[Keys]) -> list[Edit]:
    """The edits that take burn out of one value. If that would leave it empty, the value itself is removed."""
    whole = [Edit("remove", keys)]
    if _is_hook(have) and (own := users_command(have)) and MARK in have["command"]:
        return [Edit("replace", (*keys, "command"), own)]
    if keys and (_is_hook(have) or (isinstance(keys[-1], int) and _all_ours(have))):
        return whole
    edits, scalar_edits = list[Edit](), list[Edit]()
    removed, still_needed = 0, False
    for key, item in reversed(_items(have)):
        inner, wanted = (*keys, key), want.get(key) if isinstance(want, dict) else None
        listed = isinstance(want, list) and item in want
        if listed or isinstance(item, dict | list):
            found = [Edit("remove", inner)] if listed else _take_out(item, wanted, inner, kept)
            edits += found
            removed += (emptied := found == [Edit("remove", inner)])
            still_needed |= wanted is not None and not emptied and inner not in kept
        elif wanted is not None and item == wanted and inner not in kept:
            scalar_edits.append(Edit("remove", inner))
    if not still_needed:  # A key such as `version` must stay if the user has added hooks of their own since.
        edits += scalar_edits
        removed += len(scalar_edits)
    return whole if edits and removed == len(have) and keys not in kept else edits


def _is_hook(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(item, str) and MARK in item for item in value.values())


def _all_ours(entry: Any) -> bool:
    """Whether this is one of burn's hooks, or a group that holds nothing else."""
    if not isinstance(entry, dict) or _is_hook(entry):
        return any(commands(entry))
    hooks = [hook for item in entry.values() if isinstance(item, list) for hook in item]
    return bool(hooks) and all(map(_is_hook, hooks))


def _items(value: Any) -> list[tuple[Any, Any]]:
    return list(value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ())
