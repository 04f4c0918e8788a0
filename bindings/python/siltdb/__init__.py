"""Silt, an embedded SQL database for fast writes and fast reports on the same rows.

The module follows PEP 249, and `sqlite3` where that is silent:

    with siltdb.connect("app.db") as conn:
        conn.execute("INSERT INTO t VALUES (?, ?)", (1, "Ada"))
    conn.execute("SELECT name, count(*) FROM t GROUP BY name").to_pandas()
"""

import os
from datetime import timedelta
from typing import Final

from . import _native
from ._errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)
from ._native import Changes, Connection, Cursor
from ._row import Row
from ._types import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Change,
    Date,
    DateFromTicks,
    Interval,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Change",
    "Changes",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "Interval",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Row",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "adbc_driver_path",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]

__version__: Final = _native.VERSION
apilevel: Final = "2.0"
paramstyle: Final = "qmark"
threadsafety: Final = 2

# PEP 249 offers the exceptions as attributes of a connection too.
_ERRORS: Final[list[type[Exception]]] = [Warning, Error, *Error.__subclasses__()]
for _class in (*_ERRORS, *DatabaseError.__subclasses__()):
    setattr(Connection, _class.__name__, _class)


def connect(
    database: str | os.PathLike[str] | Connection = ":memory:",
    timeout: float | None = None,
    *,
    autocommit: bool = False,
    check_same_thread: bool = False,
    **settings: str | int | timedelta,
) -> Connection:
    """Opens a folder (created if missing), `s3://bucket/prefix`, or `:memory:`.

    Given a connection, it makes another to the same database, which may be one in memory.

    Args:
        timeout: How many seconds a write waits for other writers. It sets `busy_timeout`.
        autocommit: If false, a write begins a transaction that lasts until `commit()`.
        check_same_thread: As `sqlite3` has it. There is nothing to check: any thread may use a
            connection.
        settings: Any of Silt's settings, as in `memory_limit="1GB"`.
    """
    if "isolation_level" in settings:
        raise ProgrammingError("write autocommit=True for sqlite3's isolation_level=None")
    if isinstance(database, str) and database.startswith("file:"):
        raise ProgrammingError(
            "give a path, not a file: URI; access='read_only' stands for mode=ro"
        )
    if timeout is not None:
        settings["busy_timeout"] = timedelta(seconds=timeout)
    return Connection(database, autocommit=autocommit, **settings)


def adbc_driver_path() -> str:
    """The library that ADBC's driver managers load. Its option `uri` is the location."""
    return _native.__file__
