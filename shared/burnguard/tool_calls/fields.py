"""From what a caller wrote to an intent's fields. Nothing is rounded, guessed or dropped."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from burnguard.guards.intents import InvalidIntent

Number = Decimal | str | int | float


def text(what: str, value: object) -> str:
    if not isinstance(value, str | None):
        raise InvalidIntent(f"the {what} must be a string")
    return value or ""


def texts(what: str, value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple | set | frozenset) else [value]
    found = [each for one in given if (each := text(what, one))]
    return tuple(sorted(found) if isinstance(value, set | frozenset) else found)


def chain(value: object) -> str:
    return str(value) if type(value) is int and abs(value) < 1 << 256 else text("chain", value)


def decimal(what: str, value: object) -> Decimal | None:
    """A float counts as the digits that it prints as."""
    if value is None:
        return None
    if isinstance(value, Number) and not isinstance(value, bool):
        with suppress(InvalidOperation):
            number = Decimal(repr(value) if isinstance(value, float) else value)
            if number.is_finite() and not number.is_signed() and max(abs(number.adjusted()), len(str(number))) <= 100:
                return number
    raise InvalidIntent(f'the {what} must be a decimal of 0 or more, such as "0.25"')
