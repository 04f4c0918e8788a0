"""Connecting, transactions, and where Silt's SQL differs from PostgreSQL's."""

import os
import re
from typing import Any

from sqlalchemy import URL, exc
from sqlalchemy.dialects.postgresql import base as postgresql
from sqlalchemy.sql.compiler import InsertmanyvaluesSentinelOpts

import siltdb
from siltdb._native import SHARED_SETTINGS

from .column_types import COLSPECS
from .reflection import Reflection

# Words that PostgreSQL allows as names, and that begin a clause or an expression in Silt.
_OWN_RESERVED_WORDS = {
    "directory",
    "exists",
    "interval",
    "lateral",
    "local",
    "replace",
    "trim",
    "unnest",
}

_LEVELS = {
    "READ COMMITTED": "read committed",
    "REPEATABLE READ": "snapshot",
    "SERIALIZABLE": "serializable",
}


class SiltCompiler(postgresql.PGCompiler):
    def visit_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"matches({self.process(binary.left, **kw)}, {self.process(binary.right, **kw)})"

    def for_update_clause(self, select: Any, **kw: Any) -> str:
        # Every kind of row lock takes the writer's turn, so the stronger spelling means the same.
        clause: str = super().for_update_clause(select, **kw)
        return clause.replace("FOR NO KEY UPDATE", "FOR UPDATE").replace("FOR KEY", "FOR")

    def fetch_clause(self, select: Any, *_: Any, **kw: Any) -> str:
        # Silt takes no brackets around a count here, and takes any expression after `LIMIT`.
        offset, count = select._offset_clause, self.process(select._fetch_clause, **kw)
        skipped = "" if offset is None else f"\n OFFSET {self.process(offset, **kw)}"
        options = select._fetch_clause_options
        if not options["percent"] and not options["with_ties"]:
            return f"{skipped}\n LIMIT {count}"
        unit = "PERCENT ROWS" if options["percent"] else "ROWS"
        ties = "WITH TIES" if options["with_ties"] else "ONLY"
        return f"{skipped}\n FETCH FIRST {count} {unit} {ties}"


class SiltDDLCompiler(postgresql.PGDDLCompiler):
    def visit_computed_column(self, generated: Any, **kw: Any) -> str:
        sql = self.sql_compiler.process(generated.sqltext, include_table=False, literal_binds=True)
        return f"GENERATED ALWAYS AS ({sql}) STORED"


class SiltTypeCompiler(postgresql.PGTypeCompiler):
    def visit_INTERVAL(self, type_: Any, **kw: Any) -> str:
        # An interval always keeps microseconds, which is also the most that PostgreSQL keeps.
        if type_.fields is None and (type_.precision or 0) >= 6:
            return "INTERVAL"
        return str(super().visit_INTERVAL(type_, **kw))


class SiltIdentifierPreparer(postgresql.PGIdentifierPreparer):
    reserved_words = postgresql.PGIdentifierPreparer.reserved_words | _OWN_RESERVED_WORDS


class SiltDialect(Reflection, postgresql.PGDialect):  # type: ignore[misc]
    name = "silt"
    driver = "siltdb"
    supports_statement_cache = True

    statement_compiler = SiltCompiler
    ddl_compiler = SiltDDLCompiler
    type_compiler_cls = SiltTypeCompiler
    preparer = SiltIdentifierPreparer
    colspecs = COLSPECS

    # Options keep the names that they have for PostgreSQL, so `silt_where` is an error.
    construct_arguments = ()  # type: ignore[assignment]

    max_identifier_length = 255
    supports_native_decimal = True
    supports_native_json_serialization = False
    supports_native_json_deserialization = True
    dialect_injects_custom_json_deserializer = True
    _supports_jsonb_subscripting = False
    # The rows of `VALUES` draw their keys in order.
    insertmanyvalues_implicit_sentinel = InsertmanyvaluesSentinelOpts.ANY_AUTOINCREMENT

    def __init__(self, paramstyle: str = "numeric_dollar", **options: Any) -> None:
        # With `$1`, a parameter that is used twice is known to be the same, as `GROUP BY` needs.
        super().__init__(paramstyle=paramstyle, **options)
        self._memory: siltdb.Connection | None = None

    @classmethod
    def import_dbapi(cls) -> Any:
        return siltdb

    def create_connect_args(self, url: URL) -> tuple[list[str], dict[str, Any]]:
        if url.host or url.port or url.username or url.password:
            raise exc.ArgumentError(
                "Silt has no server. Write silt:///relative/path, silt:////absolute/path, "
                "silt:///s3://bucket/prefix, or silt:// for a database in memory."
            )
        location = url.database or ":memory:"
        if location != ":memory:" and "://" not in location:
            location = os.path.abspath(location)
        settings: dict[str, Any] = dict(url.query)
        if "timeout" in settings:
            settings["timeout"] = float(settings["timeout"])
        return [location], settings

    def connect(self, *args: Any, **settings: Any) -> Any:
        if args == (":memory:",):
            # All connections of an engine are to one database, which lasts as long as the engine.
            self._memory = self._memory or siltdb.connect(":memory:", **settings)
            shared = (*SHARED_SETTINGS, "timeout")
            args = (self._memory,)
            settings = {name: value for name, value in settings.items() if name not in shared}
        connection = siltdb.connect(*args, **settings)
        connection.json_loads = self._json_deserializer
        return connection

    def initialize(self, connection: Any) -> None:
        # PostgreSQL's own step would turn features off by comparing our version with its.
        super(postgresql.PGDialect, self).initialize(connection)

    def _get_server_version_info(self, connection: Any) -> tuple[int, ...]:
        return tuple(int(number) for number in re.findall(r"\d+", siltdb.__version__))

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        return isinstance(e, siltdb.Error) and e.sqlstate == "08003"

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return ("AUTOCOMMIT", *_LEVELS)

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        (setting,) = dbapi_connection.cursor().execute("SHOW isolation").fetchone()
        return next(level for level, own in _LEVELS.items() if own == setting)

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"
        if level != "AUTOCOMMIT":
            dbapi_connection.execute(f"SET isolation = '{_LEVELS[level]}'")

    def detect_autocommit_setting(self, dbapi_conn: Any) -> bool:
        return bool(dbapi_conn.autocommit)
