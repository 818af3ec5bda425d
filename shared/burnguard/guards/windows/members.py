"""What properties, methods and operators give, and what .NET's methods do to files and the environment."""

import base64
import json
import posixpath
import re
from contextlib import suppress

from burnguard.errors import BurnError
from burnguard.guards.paths import is_absolute
from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN, UNSET, is_known
from burnguard.guards.shell.jq_filter import with_value
from burnguard.guards.shell.options import names
from burnguard.guards.windows.session import MAX_ITEMS, Session, Value, derived, marks_in, without_marks
from burnguard.guards.windows.syntax import program_arguments
from burnguard.policy.patterns import compile_pattern

_SAME_VALUE = "fullname path providerpath pspath source tostring value getenumerator"
# These tell something about a text without showing it.
_SHOW_NO_VALUE = "length count keys key name linenumber filename contains containskey startswith endswith indexof"
_COMPARISON = r"-[ci]?(?:eq|ne|[gl][te]|(?:not)?(?:like|match|contains|in))|-(?:and|or|xor|is|isnot)"
_FOLDERS = {
    "userprofile": "~",
    "desktop": "~/Desktop",
    "mydocuments": "~/Documents",
    "personal": "~/Documents",
    "mypictures": "~/Pictures",
    "applicationdata": "~/AppData/Roaming",
    "localapplicationdata": "~/AppData/Local",
}
_SHORT_PART = 16  # This many characters tell one key from another, and do not give it away.


def of_value(session: Session, value: Value, name: str, arguments: list[Value] | None = None) -> Value:
    """A property of each object, or the result of a method."""
    first, second, *_ = [" ".join(each) for each in arguments or []] + ["", ""]
    if name in names(_SAME_VALUE) or (value == [UNSET] and arguments is None):
        return value
    if name == "name" and not marks_in(*value):
        return [posixpath.basename(item) if is_absolute(item) and is_known(item) else item for item in value]
    if name in names(_SHOW_NO_VALUE) and not (name == "name" and _are_programs(session, value)):
        return [UNKNOWN]
    match name:
        case "trim" | "trimend" | "trimstart":
            return [item.strip() for item in value]
        case "parent" | "directory" | "directoryname":
            return [posixpath.dirname(item.rstrip("/")) or UNKNOWN for item in value]
        case "substring" if first == "0" and second.isdecimal() and len(second) < 3 and int(second) <= _SHORT_PART:
            return [UNKNOWN]
        case "[]" if first.isdecimal() and len(first) < 4 and int(first) < len(value) > 1:
            return [value[int(first)]]
        case "[]" if first in ("0", "-1") and len(value) == 1 and not marks_in(*value):
            return value
        case "split":
            return operate(session, value, "-split", [first])
        case "replace" if is_known(first + second + "".join(value)) and first and first in "".join(value):
            session.walker.meter.count_work(sum(item.count(first) for item in value) * len(second))
            return [item.replace(first, second) for item in value]
        case "delete" if arguments is not None:
            with session.acting_as("Delete", value) as call:
                call.remove(*map(session.path, value), recursive=first == "True")
            return []
        case "deletefolder" | "deletefile":
            return of_value(session, [first], "delete", [[str(name == "deletefolder")]])
        case "kill" | "terminate" if arguments is not None:
            return session.run(["stop-process", *value])
        case "downloadstring" | "downloaddata" | "getstringasync":
            session.run(["curl", "--", first])
            return [DOWNLOAD]
        case "downloadfile":
            return session.run(["curl", "-o", session.path(second), "--", first])
        case "uploadfile":
            return session.run(["curl", "-T", session.path((arguments or [[]])[-1][0]), "--", first])
        case "uploadstring" | "uploaddata":
            return session.run(["curl", "--", *(item for each in arguments or [] for item in each)])
        case "matches" if session.matches_only_names:
            return [UNKNOWN]
        case "getstring":
            return [first]
        case "add" | "remove" | "removeat" | "clear" | "insert":
            session.forget_text(value)
    return derived(*value, first, second)


def _are_programs(session: Session, value: Value) -> bool:
    return any(marked.receivers for marked in session.walker.marks.found_in("".join(value)).values())


def of_type(session: Session, kind: str, name: str, arguments: list[Value]) -> Value:
    """A static member, such as `[IO.File]::Delete(...)`."""
    first, second, *_ = [" ".join(each) for each in arguments] + ["", ""]
    match kind.rpartition(".")[2], name:
        case "file" | "directory" | "filesystem", "delete" | "deletefile" | "deletedirectory":
            return of_value(session, [first], "delete", [["True"]] if second and second != "False" else [])
        case "file", _ if name.startswith(("read", "opentext", "openread")):
            return session.content(first, whole=name == "readalltext")
        case "file", _ if name.startswith(("write", "append", "create")):
            with session.acting_as("WriteAllText", [first]):
                session.write(first, arguments[1] if arguments[1:] else [], append=name.startswith("append"))
            return []
        case "file" | "directory", "copy" | "move":
            return session.run(["cp" if name == "copy" else "mv", "--", session.path(first), session.path(second)])
        case "file" | "directory", "exists":
            return [UNKNOWN if (found := session.exists(first)) is None else str(found)]
        case "directoryinfo" | "fileinfo", "new":
            return [first]
        case "process", "start":
            return derived(*session.run_program([first, *program_arguments(second)]))
        case "process", "getprocessesbyname":
            return session.run(["get-process", first])
        case "streamreader", "new":
            return derived(*session.content(first))
        case "directory", "getfiles" | "getdirectories" | "enumeratefiles" | "enumeratedirectories":
            return session.search(session.path(first), [second or "*"], recursive=len(arguments) > 2)
        case "path", "combine" | "join":
            return ["/".join(item.rstrip("\\/") for each in arguments for item in each)]
        case "path", "gettemppath":
            return [session.environment("TEMP") + "/"]
        case "path", "gettempfilename":
            return [session.temporary_file()]
        case "path", "getfullpath":
            return [session.absolute(first)]
        case "environment", "getfolderpath":
            return [session.path(_FOLDERS.get(first.lower(), UNKNOWN))]
        case "environment+specialfolder" | "environmentvariabletarget", _:
            return [name]
        case "environment", "getenvironmentvariable":
            return [session.environment(first)]
        case "environment", "getenvironmentvariables":
            return session.run(["printenv"])
        case "environment", "setenvironmentvariable":
            is_stored = "".join(map("".join, arguments[2:])).lower() in ("user", "machine")
            if is_stored and first.lower() == "path" and is_known(second):
                session.run(["setx", first, second])
            session.set_environment(first, second)
            return []
        case "console", "write" | "writeline":
            session.show([first, second])
            return []
        case "string", "isnullorempty" | "isnullorwhitespace":
            return [UNKNOWN]
        case "convert", "frombase64string":
            return [decoded(first)] if is_known(first) else derived(first)
    return derived(*(item for each in arguments for item in each))


def with_property(session: Session, value: Value, path: list[str], new: Value) -> Value:
    """An object after `$object.a.b = new`. One that was read from a JSON file stays known."""
    if len(value) == len(new) == 1 and is_known(value[0] + new[0]) and "[]" not in path:
        with suppress(ValueError, TypeError, AttributeError):
            part = document = json.loads(without_marks(value[0]))
            keys = []
            for name in path:
                keys.append(next((key for key in part if key.lower() == name), name))
                part = part.get(keys[-1])
            changed = with_value(document, keys, {"True": True, "False": False}.get(new[0], new[0]))
            return [json.dumps(changed, indent=2) + marks_in(*value)]
    session.forget_text(value)
    return derived(*value, *new)


def decoded(text: str) -> str:
    """Base64 of UTF-16, as PowerShell encodes a command, or of UTF-8."""
    with suppress(ValueError):
        data = base64.b64decode(text)
        return data.decode("utf-16-le" if b"\0" in data else "utf-8", errors="replace")
    return UNKNOWN


def operate(session: Session, left: Value, operator: str, right: Value) -> Value:
    meter = session.walker.meter
    if operator in ("-not", "!"):
        return [{"True": "False", "False": "True"}.get("".join(right), UNKNOWN)]
    if re.fullmatch(_COMPARISON, operator):
        # On the lines of a file, a comparison gives the lines that pass it.
        is_filter = (
            operator.endswith(("match", "like", "-ne")) and set(session.files_in("".join(left))) - session.read_whole
        )
        return derived(*left) if is_filter else [UNKNOWN]
    match operator.replace("-c", "-").replace("-i", "-"):
        case "+":
            return [meter.count_text(left[0] + right[0])] if len(left) == len(right) == 1 else left + right
        case "," | "?":
            return right
        case ":" | "??":
            return left + right
        case "-join":
            items, between = (left, "".join(right)) if left else (right, "")
            meter.count_work(len(items) * len(between))
            return [between.join(items)]
        case "-f" if len(left) == 1:
            values = dict(enumerate(right[:MAX_ITEMS]))
            return [re.sub(r"\{(\d\d?)[^{}]{0,20}\}", lambda m: meter.count_text(values.get(int(m[1]), "")), left[0])]
        case "-split" if right[:1] == ["="]:
            return [UNKNOWN, *derived(*left)]  # The name of a setting comes first, and is no secret.
        case "-replace" if right:
            return [_replaced(session, item, right[0], "".join(right[1:]), "-c" in operator) for item in left]
    return derived(*left, *right)


def _replaced(session: Session, item: str, pattern: str, replacement: str, keeps_case: bool) -> str:
    names_a_setting = re.search(r"[A-Za-z]{2}", re.sub(r"\[[^]]*\]|\\.", "", pattern[:200]))
    if re.search(r"=\)?\.[*+]\$?$", pattern) and not (names_a_setting or re.search(r"\$[02&]", replacement)):
        return UNKNOWN  # It hides the values of settings.
    if is_known(item + pattern + replacement) and "$" not in replacement:
        with suppress(BurnError):
            parts = compile_pattern(f"(?m){pattern}", ignore_case=not keeps_case).split(without_marks(item))
            session.walker.meter.count_work(len(parts) * (512 + len(replacement)))
            if parts[1:]:  # A pattern that matches nothing here was written for another text than burn sees.
                return replacement.join(parts) + marks_in(item)
    return derived(item, replacement)[0]
