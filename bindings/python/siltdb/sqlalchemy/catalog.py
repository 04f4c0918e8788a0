"""Reading the system tables for reflection, each once for an inspector."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.engine.reflection import ObjectKind, ObjectScope

TEMPORARY = "pg_temp"

# A row of a system table, whose columns are its attributes.
CatalogRow = Any
# A schema, and a name in it.
Name = tuple[str, str]


class Catalog:
    """What the database says of itself. `options` are those that an inspector passes along."""

    def __init__(self, connection: Connection, options: dict[str, Any]) -> None:
        self._connection = connection
        cache = options.get("info_cache")
        self._cache: dict[Any, Any] = {} if cache is None else cache
        self.default_schema: str = connection.dialect.default_schema_name or "public"

    def rows(self, sql: str) -> Sequence[CatalogRow]:
        if ("silt", sql) not in self._cache:
            self._cache["silt", sql] = self._connection.exec_driver_sql(sql).all()
        rows: Sequence[CatalogRow] = self._cache["silt", sql]
        return rows

    def by_table(self, sql: str) -> dict[Name, list[CatalogRow]]:
        """The rows of a query whose first two columns name a table."""
        if ("silt", "by table", sql) not in self._cache:
            grouped = self._cache["silt", "by table", sql] = defaultdict(list)
            for row in self.rows(sql):
                grouped[row[0], row[1]].append(row)
        found: dict[Name, list[CatalogRow]] = self._cache["silt", "by table", sql]
        return found

    def comment(self, table: Name, kind: str, part: str | None = None) -> str | None:
        sql = "SELECT schema_name, object_name, kind, part_name, comment FROM silt.comments"
        own = (row for row in self.by_table(sql)[table] if row.part_name == part)
        return next((row.comment for row in own if part is None or row.kind == kind), None)

    def is_in(self, own: str, schema: str | None, scope: ObjectScope = ObjectScope.ANY) -> bool:
        """Whether an object of the schema `own` is among those that SQLAlchemy asks for."""
        if own == TEMPORARY:
            return ObjectScope.TEMPORARY in scope and schema in (None, TEMPORARY)
        wanted = schema or self.default_schema
        return ObjectScope.DEFAULT in scope and own.lower() == wanted.lower()

    def tables(
        self,
        schema: str | None,
        names: Sequence[str] | None = None,
        scope: ObjectScope = ObjectScope.ANY,
        kind: ObjectKind = ObjectKind.ANY,
    ) -> Iterator[tuple[str, Name]]:
        """Each table or view that is asked for: its name as it was asked for, and its real one.

        A temporary one comes after a permanent one of its name, and so wins in a dictionary.
        """
        asked = {name.lower(): name for name in names or ()}
        sql = f"""
            SELECT table_schema, table_name, table_type, view_definition IS NOT NULL AS is_view
            FROM information_schema.tables
            LEFT JOIN information_schema.views USING (table_schema, table_name)
            ORDER BY table_schema = '{TEMPORARY}', table_name"""
        for own_schema, name, table_type, is_view in self.rows(sql):
            if table_type == "MATERIALIZED VIEW":
                own_kind = ObjectKind.MATERIALIZED_VIEW
            else:
                own_kind = ObjectKind.VIEW if is_view else ObjectKind.TABLE
            is_named = not names or name.lower() in asked
            if is_named and own_kind in kind and self.is_in(own_schema, schema, scope):
                yield asked.get(name.lower(), name), (own_schema, name)

    def constraints(self, table: Name, kind: str) -> list[CatalogRow]:
        sql = "SELECT * FROM silt.constraints ORDER BY constraint_name"
        return [row for row in self.by_table(sql)[table] if row.kind == kind]
