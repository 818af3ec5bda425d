"""Connect to the team's database for one short exchange, and put its failures into words."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from burnguard.errors import BurnError
from burnguard.events import OutageReason

if TYPE_CHECKING:
    import psycopg

type Connection = psycopg.Connection[tuple[Any, ...]]

VERSION = 1  # Of the schema. Each version has a script in `schema/`, which upgrades the one before it.
_SECONDS_TO_CONNECT = 3
_SETUP_LOCK = 0x6275726E
_BAD_ADDRESS = "the team's database must be named like postgresql://USER@HOST/DATABASE, or like service=NAME"


class TeamError(BurnError):
    def __init__(self, message: str, reason: OutageReason = "refused") -> None:
        super().__init__(message)
        self.reason = reason  # The journal gets only this, since the message may quote the address.


@contextmanager
def connect(address: str, seconds: float = 60) -> Iterator[Connection]:
    """A connection that commits each statement, and is cut if it is still in use after so many seconds."""
    try:
        import psycopg
    except ImportError:
        message = 'a team budget needs psycopg: install burn with its extra `team`, as in `uv tool install ".[team]"`'
        raise TeamError(message, "driver") from None
    try:
        given = psycopg.conninfo.conninfo_to_dict(address)
        for host in str(given.get("host", "")).split(","):
            if not host.startswith(("/", "@")):  # Those name sockets.
                host.encode("idna")  # Looking the name up would fail on this, and with no error of psycopg's.
    except (psycopg.Error, ValueError):  # Its message would quote the address, with any password in it.
        raise TeamError(_BAD_ADDRESS, "address") from None
    options: dict[str, Any] = {"connect_timeout": _SECONDS_TO_CONNECT, "application_name": "burn", **given}
    try:
        with (
            psycopg.connect(autocommit=True, prepare_threshold=None, **options) as connection,
            _cut_after(connection.fileno(), seconds),
        ):
            # Granting a lease relies on seeing the leases that were granted while it waited for its turn.
            connection.execute("set default_transaction_isolation = 'read committed'")
            yield connection
    except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
        raise TeamError("the team's database is not set up: run `burn team setup` as its owner", "schema") from None
    except psycopg.OperationalError as error:
        cause = _without_password(_first_line(error), address, given)
        reason: OutageReason = "refused" if "FATAL" in cause or "password" in cause else "unreachable"
        raise TeamError(f"the team's database cannot be used: {cause}", reason) from None
    except psycopg.Error as error:
        raise TeamError(f"the team's database refused: {_first_line(error)}") from None


@contextmanager
def opened(address: str, seconds: float = 60) -> Iterator[Connection]:
    """A connection to a database that has this release's schema."""
    with connect(address, seconds) as connection:
        if (version := value(connection, "select number from burn.version")) != VERSION:
            raise _other_version(version)
        yield connection


def value(connection: Connection, query: str, *parameters: object) -> Any:
    """The answer to a query that gives one value."""
    return connection.execute(query.encode(), parameters).fetchall()[0][0]


def set_up(address: str) -> int:
    """Make or upgrade the schema, in one transaction. Return the version that it had, or 0."""
    with connect(address) as connection, connection.transaction():
        value(connection, "select pg_advisory_xact_lock(%s)", _SETUP_LOCK)
        exists = value(connection, "select to_regclass('burn.version') is not null")
        before: int = value(connection, "select number from burn.version") if exists else 0
        if before > VERSION:
            raise _other_version(before)
        for version in range(before + 1, VERSION + 1):
            connection.execute(files(__package__).joinpath("schema", f"{version}.sql").read_bytes())
            connection.execute("update burn.version set number = %s", [version])
    return before


def _other_version(version: int) -> TeamError:
    fix = "upgrade burn on this machine" if version > VERSION else "run `burn team setup` as its owner"
    return TeamError(f"the team's database has schema version {version}, and this burn has {VERSION}: {fix}", "schema")


@contextmanager
def _cut_after(descriptor: int, seconds: float) -> Iterator[None]:
    """libpq has no time limit for a server that accepts a query and then says nothing."""
    with socket.socket(fileno=socket.dup(descriptor)) as twin:

        def cut() -> None:
            with suppress(OSError):
                twin.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].removeprefix("connection failed: ").split())


def _without_password(text: str, address: str, given: dict[str, Any]) -> str:
    """With an unescaped @ or / in a password, libpq takes a part of it for the host or the port, and quotes that."""
    if "://" in address and any("@" in str(given.get(key, "")) for key in ("host", "port", "dbname")):
        return "its address has a misplaced @; give the password in ~/.pgpass or PGPASSWORD"
    for password in filter(None, (given.get("password"), os.environ.get("PGPASSWORD"))):
        text = text.replace(password, "***")
    return text
