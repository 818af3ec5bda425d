"""From what a caller wrote to an intent's fields. Nothing is rounded, guessed or dropped."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from burnguard.guards.intents import InvalidIntent

Number = Decimal | str | int | float
_COLLECTIONS = (list, tuple, set, frozenset)


def text(what: str, value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise InvalidIntent(f"the {what} must be a string")
    return value


def texts(what: str, value: object) -> tuple[str, ...]:
    """One string or a collection of them, without those that are empty."""
    if not isinstance(value, _COLLECTIONS):
        return (one,) if (one := text(what, value)) else ()
    found = [each for one in value if (each := text(what, one))]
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
