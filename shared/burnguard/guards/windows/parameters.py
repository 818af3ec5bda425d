"""Bind a cmdlet's arguments to its parameters, whose names may be shortened and written in any case."""

from burnguard.guards.shell.options import names
from burnguard.guards.windows.session import Value

# An option with what follows its colon, or an empty name with a plain argument.
Argument = tuple[str, Value | None]

_SWITCHES = "recurse force whatif confirm verbose debug passthru"
_VALUED = (
    "erroraction errorvariable warningaction informationaction progressaction outvariable pipelinevariable "
    "literalpath filter include exclude encoding credential"
)
_ALIASES = {
    **dict.fromkeys(("lp", "pspath"), "literalpath"),
    "ea": "erroraction",
    "ev": "errorvariable",
    "wa": "warningaction",
    "ov": "outvariable",
    "wi": "whatif",
    "args": "argumentlist",
    "type": "itemtype",
    "processname": "name",
}


class Bound:
    """`signature` has the positional parameters, the other ones with a value, and the switches, between slashes."""

    def __init__(self, arguments: list[Argument], signature: str, piped: Value | None) -> None:
        positional, valued, switches = map(names, signature.split("/"))
        switches += names(_SWITCHES)
        self.piped = piped
        self.everything = [item for _, value in arguments for item in value or []]
        self.unknown: list[str] = []  # Options that the cmdlet does not have, as far as burn knows.
        self._values: dict[str, Value] = {}
        known = (*positional, *switches, *valued, *names(_VALUED))
        plain, waiting = [], ""
        for option, value in arguments:
            if option:
                given = option[1:].lower()
                given = given if given in known else _ALIASES.get(given, given)
                name = given if given in known else next((each for each in known if each.startswith(given)), "")
                self.unknown += [] if name else [option]
                waiting = name if value is None and name not in switches else ""
                self._values[name] = ["True"] if value is None else value
            elif waiting:
                self._values[waiting], waiting = value or [], ""
            else:
                plain.append(value or [])
        if "literalpath" in self._values:
            self._values["path"] = self._values["literalpath"]
        free = [name for name in positional if name not in self._values]
        for place, value in enumerate(plain if free else []):
            name = free[min(place, len(free) - 1)]
            self._values[name] = self._values.get(name, []) + value

    def __getitem__(self, listed: str) -> Value:
        return [item for name in names(listed) for item in self._values.get(name, [])]

    def has(self, listed: str) -> bool:
        return any(self._values.get(name, ["False"]) != ["False"] for name in names(listed))

    def first(self, listed: str, default: str = "") -> str:
        return next(iter(self[listed]), default)

    def or_piped(self, listed: str) -> Value:
        return self[listed] or self.piped or []
