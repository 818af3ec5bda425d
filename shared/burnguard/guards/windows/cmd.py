"""Go through a `cmd` line or a batch file in order. Its syntax is flat enough to be judged as it is read."""

import posixpath
import re
from collections.abc import Callable

from burnguard.guards.faults import COMMAND
from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN, UNSET
from burnguard.guards.shell.limits import MAX_DEPTH, TooComplex
from burnguard.guards.shell.walker import ProgramCall, ScriptWalker
from burnguard.guards.shell.words import Scope
from burnguard.guards.windows.session import MAX_ITEMS, Session, Value
from burnguard.guards.workspace import is_glob

_TOKEN = re.compile(r'(?s)&&?|\|\|?|[\n()]|\d?>>?(?:&\d)?|<|(?:"[^"\n]*+"?|\^.|[^\s&|()<>"])++')
_COMMENT = r"(?im)^[ \t@]*+(?:rem\b|:).*"
_SEPARATORS = ("&", "&&", "||", "\n")
_VARIABLE = r"%~\w{0,8}?(\d)|%([A-Za-z_][\w()]*+)(:[^%\n]{0,80})?%|!([A-Za-z_]\w*+)!|%([\d*])"


def run(walker: ScriptWalker, text: str, scope: Scope, stdin: str) -> str:
    """Judge a line or a batch file, and return what it prints."""
    session = Session(walker, scope)
    if text.lstrip().startswith(DOWNLOAD):
        walker.review.flag("download.execute", "cmd")
        return UNKNOWN
    text = re.sub(_COMMENT, "", walker.meter.count_text(text).replace("\r", "").replace("^\n", ""))
    return session.finish(_Reader(session, _TOKEN.findall(text), 0).commands())


class _Reader:
    def __init__(self, session: Session, tokens: list[str], depth: int) -> None:
        if depth > MAX_DEPTH:
            raise TooComplex
        session.walker.meter.count_words(len(tokens))
        self.session, self.depth = session, depth
        self.tokens = tokens[::-1]  # The next one is last.

    def next_is(self, *words: str) -> bool:
        return bool(self.tokens) and self.tokens[-1].lower().lstrip("@") in words

    def pop(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def inner(self, tokens: list[str]) -> Value:
        return _Reader(self.session, tokens, self.depth + 1).commands()

    def commands(self) -> Value:
        output: Value = []
        piped: Value | None = None
        while self.tokens:
            if self.next_is(*_SEPARATORS, ")", "|", "else"):
                self.pop()
                continue
            value = self.command(piped)
            piped = value if self.next_is("|") else None
            output += value if piped is None else []
        return output

    def body(self) -> list[str]:
        """What is in the brackets that come next, or else the rest of the line."""
        tokens: list[str] = []
        is_bracketed, depth = self.next_is("("), 0
        while self.tokens and (depth or not self.next_is("\n")):
            tokens.append(self.pop())
            depth += {"(": 1, ")": -1}.get(tokens[-1], 0)
            if is_bracketed and not depth:
                return tokens[1:-1]
        return tokens[is_bracketed:]

    def command(self, piped: Value | None) -> Value:
        if self.next_is("if"):
            return self.condition()
        if self.next_is("for"):
            return self.loop()
        output = self.inner(self.body()) if self.next_is("(") else None
        words, targets = [], []
        while self.tokens and not self.next_is(*_SEPARATORS, "|"):
            token = self.pop()
            if token == "<":
                piped = self.session.content(self.word(self.pop()))
            elif not re.match(r"\d?>", token):
                words.append(self.word(token))
            elif "&" not in token:
                targets.append((token, self.word(self.pop())))
        if output is None:
            output = [UNKNOWN]
            with self.session.review.faults.contain(COMMAND):
                output = run_words(self.session, words, piped)
        for operator, path in targets:
            is_output = operator[0] in ">1"
            self.session.write(path, output if is_output else [UNKNOWN], append=">>" in operator)
            output = [] if is_output else output
        return output

    def condition(self) -> Value:
        self.pop()
        is_negated, answer = False, None
        while self.next_is("/i", "not"):
            is_negated |= self.pop().lower() == "not"
        first = self.pop().lower()
        if first == "exist":
            exists = self.session.exists(self.word(self.pop()))
            answer = None if exists is None else exists != is_negated
        elif (
            first in ("defined", "errorlevel")
            or first.endswith("==")
            or ("==" not in first and len(self.pop()) <= len("equ"))
        ):
            self.pop()
        with self.session.branch(is_taken=answer):
            return self.inner(self.body())

    def loop(self) -> Value:
        head = []
        while self.tokens and not self.next_is("(", "\n"):
            head.append(self.pop())
        listed, options = self.body(), [word.lower() for word in head]
        variable = next((word for word in reversed(head) if re.fullmatch(r"%%?\w", word)), "%%_")
        items = [self.word(token) for token in listed]
        if "/f" in options and (quoted := re.fullmatch(r"(?s)(['`])(.*)\1", " ".join(listed))):
            items = self.inner(_TOKEN.findall(quoted[2].replace("^", "")))
        elif "/f" in options:
            items = [text for item in items for text in self.session.content(item)]
        elif "/r" in options:
            after = head[options.index("/r") + 1 :][:1]
            root = self.word(after[0]) if after and after[0][0] not in "%/" else "."
            items = self.session.search(self.session.path(root), items, recursive=True)
        self.pop()  # The word `do`.
        body, output = self.body(), []
        for item in items[:MAX_ITEMS] or [UNKNOWN]:
            reference = re.compile(rf"%%?(?:~[a-z]{{0,8}}?)?{variable[-1]}")
            self.session.walker.meter.count_work(len(item) * sum(token.count("%") for token in body))
            output += self.inner([item.join(reference.split(token)) for token in body])
        return output

    def word(self, token: str) -> str:
        return re.sub(_VARIABLE, self.variable, re.sub(r'(?s)"([^"]*)"?|\^(.)', r"\1\2", token))

    def variable(self, reference: re.Match[str]) -> str:
        scope, name = self.session.scope, reference[2] or reference[4]
        if reference[0].lower() == "%~dp0":
            return posixpath.dirname(self.session.absolute(scope.variables.get("BASH_SOURCE", UNKNOWN + "/"))) + "/"
        if not name:  # An argument, which only a batch file has.
            is_in_file = "BASH_SOURCE" in scope.variables
            return scope.variables.get(reference[1] or reference[5], UNKNOWN) if is_in_file else reference[0]
        if reference[3] or name.lower() in ("errorlevel", "random", "date", "time"):
            return UNKNOWN
        return scope.meter.count_text(scope.cwd if name.lower() == "cd" else self.session.environment(name))


def run_words(session: Session, words: Value, piped: Value | None) -> Value:
    if not words:
        return []
    name, *glued = re.split(r"(?=/)|(?<=^cd)(?=[.\\])|(?<=^echo)[.:]", words[0].lstrip("@").lower())
    if name not in COMMANDS:
        return session.run_program([words[0].lstrip("@"), *words[1:]], piped)
    with session.acting_as(name, [*filter(None, glued), *words[1:]]) as call:
        if name == "echo":
            return [" ".join(words[1:])]
        return COMMANDS[name](session, call)


def switches_and_paths(session: Session, args: Value) -> tuple[set[str], Value]:
    """Git Bash needs the slash of a switch doubled."""
    is_switch = re.compile(
        r"(?i)(?://?[a-z?-]{1,2}(?::\S*)?)+|//?(?:mir|purge|move?|grant|deny|reset|n[a-z]{2})"
    ).fullmatch
    switches = {each.lower() for arg in args if is_switch(arg) for each in arg.split("/") if each}
    return switches, [session.path(arg) for arg in args if not is_switch(arg)]


def _remove(session: Session, call: ProgramCall) -> Value:
    switches, paths = switches_and_paths(session, call.args)
    for path in paths:
        folder, name = posixpath.split(path)
        if call.name in ("rd", "rmdir"):
            call.remove(*[path] * ("s" in switches), recursive=True)  # Without /s, only an empty folder goes.
        elif session.is_folder(path):
            session.remove(call, [f"{path}/*"], recursive="s" in switches)
        elif "s" in switches and (is_glob(name) or session.is_file(path) or "." in name):
            call.remove(*session.search(folder or ".", [name], recursive=True))
        else:
            session.remove(call, [path], recursive="s" in switches)
    return []


def _copy(session: Session, call: ProgramCall) -> Value:
    _, paths = switches_and_paths(session, call.args)
    if paths[:1] == ["/dev/null"]:
        session.write(paths[-1], [])
    elif call.name.startswith("ren") and len(paths) == 2:
        session.run(["mv", "-n", "--", paths[0], posixpath.join(posixpath.dirname(paths[0]), paths[1])])
    else:
        session.run(["cp" if call.name == "copy" else "mv", "--", *paths, *["."] * (len(paths) == 1)])
    return []


def _type(session: Session, call: ProgramCall) -> Value:
    paths = switches_and_paths(session, call.args)[1]
    return [text for path in paths if path != "/dev/null" for text in session.content(path)]


def _cd(session: Session, call: ProgramCall) -> Value:
    if call.name == "pushd":
        session.folders.append(session.scope.cwd)
    if call.name == "popd" and session.folders:
        session.scope.cwd = session.folders.pop()
    elif paths := switches_and_paths(session, call.args)[1]:
        session.run(["cd", "--", " ".join(paths)])
    return []


def _set(session: Session, call: ProgramCall) -> Value:
    is_computed = bool(call.args) and call.args[0].lower() in ("/a", "/p")
    name, equals, value = " ".join(call.args[is_computed:]).partition("=")
    if not equals:
        return session.run(["grep", "-i", "--", name], session.run(["printenv"]))
    session.set_environment(name, UNKNOWN if is_computed else value or UNSET)
    return []


def _list(session: Session, call: ProgramCall) -> Value:
    switches, paths = switches_and_paths(session, call.args)
    folder, name = posixpath.split(path) if is_glob(path := next(iter(paths), ".")) else (path, "*")
    return session.search(folder or ".", [name], recursive="s" in switches)


def _start(session: Session, call: ProgramCall) -> Value:
    words = call.args
    while words and (not words[0] or re.fullmatch(r"/\w+", words[0]) or (" " in words[0] and "\\" not in words[0])):
        words = words[2 if words[0].lower() == "/d" else 1 :]  # Its switches, and the title of the window.
    return session.run(["cmd", "/c", *words]) if words else []


COMMANDS: dict[str, Callable[[Session, ProgramCall], Value]] = {
    **dict.fromkeys(("del", "erase", "rd", "rmdir"), _remove),
    **dict.fromkeys(("copy", "move", "ren", "rename"), _copy),
    **dict.fromkeys(("cd", "chdir", "pushd", "popd"), _cd),
    **dict.fromkeys(("start", "call"), _start),
    **dict.fromkeys("echo rem title setlocal endlocal goto exit pause cls md mkdir".split(), lambda session, call: []),
    "type": _type,
    "set": _set,
    "dir": _list,
}
