"""From the bytes of a policy file to its valid keys, and to a line and a reason for each of the others."""

from typing import Any, NamedTuple

import msgspec

from burnguard.errors import BurnError
from burnguard.policy import Policy
from burnguard.policy.section import Keys as Keys

MAX_BYTES = 1 << 20
_MAX_MISTAKES = 100  # A file with more is hardly a policy.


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
    from burnguard.policy import checking, document  # Without a policy file, no command needs these.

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
    for invalid, keys in checking.read_section(written, kind, valid, (), ()):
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
