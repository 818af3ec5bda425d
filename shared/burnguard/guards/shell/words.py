"""Expand a word as the shell would: quotes, variables, substitutions, `~` and braces. Globs stay as they are."""

import re
from collections.abc import Callable, Iterator

from burnguard.guards.globs import braces
from burnguard.guards.placeholders import UNKNOWN, UNSET
from burnguard.guards.shell.limits import WorkMeter
from burnguard.guards.shell.syntax import SUBSTITUTION, ZSH_QUALIFIERS
from burnguard.guards.workspace import Workspace

PLAIN = re.compile(r"[\w./:=,@%+*-]*")
_DEFAULT_VARIABLES = {"TMPDIR": "/tmp", "SHELL": "/bin/sh", "IFS": " "}
_ONLY_QUOTED = re.compile(rf"""'[^']+'|"[^"\\$`{SUBSTITUTION}]+\"""")
_VARIABLE = r"\$\{(?:[^{}]++|\{[^{}]*+\})*+\}|\$[A-Za-z_]\w*|\$[\d@*#?$!]"
_UNQUOTED_PIECE = rf"""(?s)'[^']*+'|\$'(?:[^'\\]++|\\.)*+'|\$?"|\\.|{_VARIABLE}|[^'"\\${SUBSTITUTION}]++|."""
_QUOTED_PIECE = rf"""(?s)\\[$`"\\]|{_VARIABLE}|[^"\\${SUBSTITUTION}]++|."""
_HEREDOC_EXPANSION = rf"\\[$`\\]|{_VARIABLE}|\$\((?:[^()]++|\([^()]*+\))*+\)|`[^`]*+`"
_FIELD_BREAK = "\U0010ff12"  # Marks where an expanded word splits into two arguments.


class Scope:
    """The working directory and the variables of one shell or subshell."""

    def __init__(self, cwd: str, workspace: Workspace, meter: WorkMeter, hide: Callable[[str], str]) -> None:
        self.cwd, self._workspace, self.meter = cwd, workspace, meter
        self.inherited = workspace.context.env
        self._hide = hide  # For a variable that holds a secret, it gives marked text to stand for the value.
        self.has_exited = False
        self.variables: dict[str, str] = {}  # Only those that the command itself has set.
        self.not_empty: frozenset[str] = frozenset()  # Variables that a test has shown to have a value.
        self.sourced = False  # After `source`, any variable may have a value.
        self.sourced_secret = ""  # The secrets file that was sourced, if one was.
        self.piped = False  # Whether its output goes to another program, and not to the agent.
        self.looked_up: list[str] = []  # The current command's variables that may come from a sourced file.

    def child(self) -> "Scope":
        child = Scope(self.cwd, self._workspace, self.meter, self._hide)
        child.variables, child.sourced, child.sourced_secret = dict(self.variables), self.sourced, self.sourced_secret
        child.not_empty = self.not_empty
        self.meter.count_work(4 * len(self.variables))
        return child

    def get(self, name: str) -> str:
        value = self._look_up(name)
        return UNKNOWN if name in self.not_empty and value in ("", UNSET) else value

    def _look_up(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name == "PWD":
            return self.cwd
        if name == "HOME":  # Git Bash may have one that is not the user's profile.
            own = self.inherited.get(name) if self._workspace.has_drives else ""
            return self._workspace.given_path(own) if own else self._workspace.home
        if (value := self.inherited.get(name, _DEFAULT_VARIABLES.get(name))) is not None:
            return value
        self.looked_up.append(name)
        return UNKNOWN if self.sourced or not name.isidentifier() or name in ("RANDOM", "UID", "_") else UNSET

    def printable(self, name: str) -> str:
        """Like `get`, but a secret from the environment is marked. `secrets.read` covers those of a sourced file."""
        value = self.get(name)
        is_covered = name in self.variables or (self.sourced_secret and not self.piped)
        return value if is_covered else self._hide(name) or value

    def fields(self, text: str, outputs: Iterator[str], *, split: bool = True) -> list[str]:
        """The arguments that a word becomes. `outputs` has the output of each of its substitutions."""
        if PLAIN.fullmatch(text):
            return [text]
        if text[0] == text[-1] and _ONLY_QUOTED.fullmatch(text):
            return [text[1:-1]]
        if text.endswith(")") and (glob := re.fullmatch(rf"([^(]*\*[^(*]*){ZSH_QUALIFIERS}", text[:500])):
            text = glob[1]  # They only narrow what the glob matches.
        if not split:
            return [self._expand(text, outputs).replace(_FIELD_BREAK, " ")]
        if "{" in text and "," in text and SUBSTITUTION not in text:
            expanded = _FIELD_BREAK.join(self._expand(each, outputs) for each in braces(text))
        else:
            expanded = self._expand(text, outputs)
        return [field for field in expanded.split(_FIELD_BREAK) if field] or [""] * (text[0] in "'\"")

    def expand_heredoc(self, body: str, run: Callable[[str], str]) -> str:
        """Expand a here-document whose marker is not quoted."""

        def replace(match: re.Match[str]) -> str:
            piece = match[0]
            if piece[0] == "\\":
                return piece[1]
            if piece.startswith("$(("):
                return UNKNOWN
            if piece.startswith(("`", "$(")):
                return run(piece.removeprefix("$")[1:-1]).rstrip("\n")
            return self._variable(piece, iter(()))

        return re.sub(_HEREDOC_EXPANSION, replace, body)

    def _expand(self, text: str, outputs: Iterator[str]) -> str:
        pieces, position, quoted = [], 0, False
        if "~" in text and (tilde := re.match(r"(\w+=)?~([\w.+-]*)(?=/|$)", text)):
            pieces, position = [tilde[1] or "", self._home(tilde[2])], tilde.end()
        while match := re.compile(_QUOTED_PIECE if quoted else _UNQUOTED_PIECE).match(text, position):
            piece, position = match[0], match.end()
            if piece in ('"', '$"'):
                quoted = not quoted
            elif piece == SUBSTITUTION or (piece[0] == "$" and len(piece) > 1 and piece[1] != "'"):
                value = next(outputs, UNKNOWN) if piece == SUBSTITUTION else self._variable(piece, outputs)
                pieces.append(value if quoted and "@" not in piece else re.sub(r"\s+", _FIELD_BREAK, value))
            elif piece[0] == "\\":
                pieces.append(piece[-1])
            elif quoted or len(piece) == 1:
                pieces.append(piece)
            else:
                pieces.append(piece[1:-1] if piece[0] == "'" else unescape(piece[2:-1]) if piece[0] == "$" else piece)
        return "".join(pieces)

    def _home(self, user: str) -> str:
        if user in ("", self.inherited.get("USER")):
            return self.get("HOME")
        return {"+": self.cwd, "-": UNKNOWN}.get(user, f"/home/{user}")

    def _variable(self, reference: str, outputs: Iterator[str]) -> str:
        self.meter.count_work(512)
        if reference[1] != "{":
            return self.meter.count_text(self.printable(reference[1:]))
        inner = [next(outputs, UNKNOWN) for _ in range(reference.count(SUBSTITUTION))]
        if indirect := re.match(r"\$\{!(\w+)(?=[:}-])", reference):
            name = self.get(indirect[1])
            reference = "${" + name + reference[indirect.end() :] if name.isidentifier() else reference
        reference = reference.replace("BASH_SOURCE[0]", "BASH_SOURCE")
        match = re.fullmatch(r"(?s)\$\{(\w+|[@*])(?:\[[@*]\])?(:?[-=?+]|%|)(.*)\}", reference)
        if match is None:
            return UNKNOWN
        value, operator, operand = self.meter.count_text(self.printable(match[1])), match[2].lstrip(":"), match[3]
        if operator in ("-", "="):
            return self._expand(operand, iter(inner)) if value in (UNSET, "") else value
        if operator == "+":
            self.looked_up.clear()
            return UNKNOWN
        if (operator, operand) == ("%", "/*"):
            return value.rpartition("/")[0] if "/" in value else value
        if operator == "?":
            return UNKNOWN if value in (UNSET, "") else value
        if operator == "%" and PLAIN.fullmatch(operand) and "*" not in operand:
            return value.removesuffix(operand)
        return UNKNOWN if operator or operand else value


def unescape(text: str) -> str:
    """Resolve the backslash escapes of `$'...'`, `printf` and most languages' strings."""
    known = {"n": "\n", "t": "\t", "r": "\r", "0": "\n", "\\": "\\", "'": "'", '"': '"'}
    return re.sub(r"\\x([0-9a-fA-F]{2})|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else known.get(m[2], m[0]), text)
