"""Seeded changes to captured JSON. `FUZZ=20 pytest tests/faults/test_fuzz.py` tries twenty times as many."""

import json
import os

TIMES = int(os.environ.get("FUZZ", 1))
_ODD = [
    *(None, True, -1, 0, 0.5, 10**12, 2**63, 10**30, -(10**30), 1e308, float("nan"), float("inf")),
    *("", "\0", "\ud83d", "\x1b[2J", "x" * 3000, "/", "../..", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z"),
    *([], {}, [None], [[]], {"": {}}),
]


def _places(value):
    for key in value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def changed(data, chance):
    """The value of some JSON, with a few of its parts replaced or dropped."""
    value = json.loads(data)
    places = list(_places(value))
    for holder, key in chance.sample(places, min(len(places), chance.choice((1, 1, 2, 4)))):
        if isinstance(holder, dict) and chance.random() < 0.1:
            del holder[key]
        else:  # A value of the same type gets further than any other.
            alike = [odd for odd in _ODD if type(odd) is type(holder[key])]
            holder[key] = chance.choice(alike if alike and chance.random() < 0.6 else _ODD)
    return value


def mutated(data, chance):
    """Changed JSON. Now and then its bytes are spoilt too."""
    data = json.dumps(changed(data, chance), separators=(",", ":")).encode()
    return spoilt(data, chance) if chance.random() < 0.1 else data


def spoilt(data, chance):
    at = chance.randrange(len(data) + 1)
    new = chance.choice((b"", b"\n", b"\r", b"\xff", b'"', b"[" * 3000, chance.randbytes(3)))
    return data[:at] + new + data[at + chance.choice((0, 1, 50, len(data))) :]
