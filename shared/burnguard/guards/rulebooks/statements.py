"""The statements that a command sends to a database, in one spelling, so that a short pattern can tell what they do.

A statement has lower case, single blanks and no comments. A string in it is emptied, unless it is one word. Statements
that can lose nothing are left out: those that are rolled back, and those on a temporary table or a test database.
This is made for SQL, and serves as well for the JavaScript of MongoDB and the commands of Redis.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from burnguard.guards.placeholders import replace_placeholders
from burnguard.guards.rulebooks.disposable import is_named_so

_TOKEN = r"""(?msx)
    (?P<comment> --(?:[ \t][^\n]*+|[^\n]*+$) | /\*.*?(?:\*/|\Z) | (?<![^\s;])(?:\#[ \t]|//)[^\n]*+ )
  | (?P<line> (?:(?<![^\s;])\\[a-z]++|^[ \t]*+(?:\.[a-z]++|(?i:use|source))(?=[ \t]|$))[^\n;]*+ | ^[ \t]*+(?i:go)\s*?$ )
  | (?P<string> '(?:[^'\\]++|''|\\'(?=\w|\ \w)|\\)*+'? | "(?:[^"\\]++|\\.)*+"? | `[^`]*+`? )
  | (?P<body> (?P<quote>\$[a-zA-Z_]*+\$) (?P<inside>.*?) (?:(?P=quote)|\Z) )
  | (?P<end> ; )
  | [^-/\#\\'"`$;\n]++ | .
"""
_FILE_OPTIONS = ("-f", "--file", "-i", "--input-file", "-init", "--queries-file", "--filename")
_FILE_ENDINGS = (".sql", ".psql", ".pgsql", ".ddl", ".cql", ".cypher", ".js", ".mjs")
_INCLUDE = r"""(?im)(?:^|;)[ \t]*+(?:(?:\\ir?|\\include|\\\.|\.read|source)[ \t]++|@|load\()['"]?([^\s;'"]++)"""
_MAX_FILES = 16
_MAX_CHARACTERS = 256 << 10  # Of each text. A dump drops its first table long before that.
_TARGETS = (
    r"(?:drop (?P<kind>table|database|schema|keyspace)|truncate(?: table)?|delete(?: from)?|alter table|update)"
    r"(?: if exists)?(?: only)? (?P<names>[^ ]+)"
)
_NEW_COLUMN = r"[ ,]add (?:column )?(?:if not exists )?(\w+)"
_TEMPORARY_TABLE = r"^(?:#|_*(?:tmp|temp|scratch|pg_temp)(?:[_.\d]|$))|[_.](?:tmp|temp|scratch)\d*$"


def sent(args: list[str], inputs: list[str], read: Callable[[str], str]) -> list[str]:
    """All statements in the arguments, in the inputs, and in the files that either of them names."""
    texts = []
    for before, arg in pairwise(["", *args]):
        texts.append(read(_value(arg)) if _is_file(before, arg) else _value(arg))
    texts += inputs
    texts = [text[:_MAX_CHARACTERS] for text in texts]
    included = [name for text in texts for name in re.findall(_INCLUDE, text)]
    texts += map(read, list(dict.fromkeys(included))[:_MAX_FILES])
    texts = [replace_placeholders(text[:_MAX_CHARACTERS], "x") for text in texts]
    return _that_can_lose_data(statement for text in texts for statement in _split(text))


def other_arguments(args: list[str]) -> list[str]:
    """The arguments that are neither statements nor files of them. They say where the statements go."""
    return [
        arg
        for before, arg in pairwise(["", *args])
        if not _is_file(before, arg) and (not re.search(r"[\s;(]", arg) or re.match(r"[\w ]+=|/[^*]|\./", arg))
    ]


def _value(arg: str) -> str:
    """What is left of `--command=TEXT` or `-eTEXT` without the option."""
    return re.sub(r"^--[\w-]++(?:=|$)|^-[a-zA-Z]|^@(?=\S+$)", "", arg)


def _is_file(before: str, arg: str) -> bool:
    is_named = before in _FILE_OPTIONS or ("=" in arg and arg.partition("=")[0] in _FILE_OPTIONS)
    return (is_named and "." in arg and not arg.endswith((".db", ".yml", ".yaml")) and " " not in arg) or (
        arg.endswith(_FILE_ENDINGS) and not re.match(r"\S+ ", arg)
    )


def _split(text: str, *, is_program: bool = False) -> Iterator[str]:
    """In a program, as in the body of PostgreSQL's DO, a statement may follow a keyword or be built from a string."""
    pieces: list[str] = []
    runs_strings = "\\gexec" in text or (is_program and "execute" in text.lower())
    for token in re.finditer(_TOKEN, text + "\n;"):
        kind, written = token.lastgroup, token[0]
        if kind in ("end", "line"):
            statement = _tidy("".join(pieces))
            yield from re.split(r"\b(?:begin|loop|then|else) ", statement) if is_program else [statement]
            yield _tidy(written.strip(";"))
            pieces = []
        elif kind == "string":
            inside = written[1:-1]
            if runs_strings and " " in inside:
                yield from _split(inside.replace("'", "") + "x")
            word = inside if re.fullmatch(r"[\w.$-]{1,128}", inside) else ""
            pieces.append(f"'{word}'" if written[0] == "'" or not word else word)
        elif kind == "body" and not is_program and "".join(pieces[:20]).strip().lower().startswith("do"):
            yield from _split(token["inside"], is_program=True)
        else:
            pieces.append({"comment": " ", "body": "''"}.get(kind or "", written))
    yield _tidy("".join(pieces))


def _tidy(statement: str) -> str:
    statement = " ".join(statement.lower().split())
    statement = re.sub(r" ?([,=]) ?|([({]) | ([)}])", r"\1\2\3", statement)
    return re.sub(r" where (?:true|1|1=1|id>=? ?0|id is not null)(?=$| returning )", "", statement)


def _that_can_lose_data(statements: Iterator[str]) -> list[str]:
    kept: list[str] = []
    created: set[str] = set()
    transaction_start, in_test_database, in_definition = None, False, False
    for statement in filter(None, statements):
        if in_definition or re.match(r"create [^(]{0,80}?(?:trigger|procedure|function) .*\bbegin\b", statement):
            in_definition = not re.search(r"(?:^| )end\W*$", statement)  # Its body is only stored.
        elif re.match(r"(?:begin|start transaction)\b", statement) and not re.search("drop|delete|trunc", statement):
            transaction_start = len(kept)
        elif re.fullmatch(r"(?:rollback|commit|end)(?: work| tran\w*)?", statement):
            if statement.startswith("rollback") and transaction_start is not None:
                del kept[transaction_start:]
            transaction_start = None
        elif chosen := re.match(r"(?:use|\\c|\\connect)[ (]([^ ]+)", statement):
            in_test_database = is_named_so(chosen[1])
        elif not (in_test_database and "drop database" not in statement) and not _is_harmless(statement, created):
            kept.append(statement)
        is_temporary = re.match(r"create (?:\w+ )?temp(?:orary)? table (?:if not exists )?([^ (]+)", statement)
        if new := is_temporary or re.match(r"create (?:unlogged )?(?:table|database|schema) ([^ (]+)", statement):
            created.add(new[1])
        elif altered := re.match(r"alter table (?:if exists )?(?:only )?([^ ]+)", statement):
            created.update(f"{altered[1]} {column}" for column in re.findall(_NEW_COLUMN, statement))
    return kept


def _is_harmless(statement: str, created: set[str]) -> bool:
    if other := re.search(r"getsiblingdb\(([^)]*)\)", statement):
        return is_named_so(other[1])
    targets = re.match(_TARGETS, statement)
    if not targets:
        return False
    assigned = re.findall(r"(?: set |,)(\w+)=", statement) if statement.startswith("update ") else []
    if assigned and all(f"{targets['names']} {column}" in created for column in assigned):
        return True  # It fills new columns, as a migration does.
    if targets["kind"] in ("database", "schema", "keyspace"):
        return all(name in created or is_named_so(name) for name in targets["names"].split(","))
    return all(
        name in created or re.search(_TEMPORARY_TABLE, name) or is_named_so(name.rpartition(".")[0])
        for name in targets["names"].split(",")
    )
