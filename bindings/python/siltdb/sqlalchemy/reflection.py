"""Reflection: the catalog in the dictionaries that SQLAlchemy's inspector expects."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, exc, types
from sqlalchemy.dialects import postgresql
from sqlalchemy.engine.reflection import ObjectKind, ObjectScope

from . import column_types
from .catalog import Catalog, CatalogRow, Name

Description = dict[str, Any]


def _columns(catalog: Catalog, table: Name) -> list[Description]:
    sql = (
        "SELECT * EXCLUDE (table_catalog) FROM information_schema.columns ORDER BY ordinal_position"
    )
    enums = {
        row.type_sql: partial(
            postgresql.ENUM,
            *row.labels,
            name=row.type_name,
            schema=None if row.schema_name == catalog.default_schema else row.schema_name,
        )
        for row in catalog.rows("SELECT * FROM silt.enums")
    }
    key = [row.column_names for row in catalog.constraints(table, "PRIMARY KEY")]
    columns = []
    for row in catalog.by_table(sql)[table]:
        column_type = column_types.parse(row.data_type, enums)
        # Silt also numbers a lone integer key that a statement leaves out.
        is_numbered = key == [[row.column_name]] and isinstance(column_type, types.Integer)
        column = {
            "name": row.column_name,
            "type": column_type,
            "nullable": row.is_nullable == "YES",
            "default": row.column_default,
            "autoincrement": row.is_identity == "YES" or is_numbered and not row.column_default,
            "comment": catalog.comment(table, "column", row.column_name),
        }
        if row.generation_expression:
            column["computed"] = {"sqltext": row.generation_expression, "persisted": True}
        if row.is_identity == "YES":
            column |= {"default": None, "identity": _identity(row)}
        columns.append(column)
    return columns


def _identity(row: CatalogRow) -> Description:
    """Silt keeps `SERIAL` as an identity too."""
    return {
        "always": row.identity_generation == "ALWAYS",
        "start": row.identity_start,
        "increment": row.identity_increment,
        "minvalue": row.identity_minimum,
        "maxvalue": row.identity_maximum,
        "cycle": False,
        "cache": 1,
    }


def _constraint(catalog: Catalog, row: CatalogRow, **details: Any) -> Description:
    comment = catalog.comment((row.schema_name, row.table_name), "constraint", row.constraint_name)
    return {"name": row.constraint_name, "comment": comment, **details}


def _primary_key(catalog: Catalog, table: Name) -> Description:
    for row in catalog.constraints(table, "PRIMARY KEY"):
        return _constraint(catalog, row, constrained_columns=row.column_names)
    return {"name": None, "constrained_columns": []}


def _foreign_keys(catalog: Catalog, table: Name) -> list[Description]:
    def describe(row: CatalogRow) -> Description:
        options = {
            "ondelete": row.on_delete != "NO ACTION" and row.on_delete,
            "onupdate": row.on_update != "NO ACTION" and row.on_update,
            "deferrable": row.is_deferrable,
            "initially": row.is_deferred and "DEFERRED",
            "match": row.match_full and "FULL",
        }
        return _constraint(
            catalog,
            row,
            constrained_columns=row.column_names,
            referred_schema=None if catalog.is_in(row.parent_schema, None) else row.parent_schema,
            referred_table=row.parent_table,
            referred_columns=row.parent_columns,
            options={name: value for name, value in options.items() if value},
        )

    return [describe(row) for row in catalog.constraints(table, "FOREIGN KEY")]


def _unique_constraints(catalog: Catalog, table: Name) -> list[Description]:
    return [
        _constraint(catalog, row, column_names=row.column_names)
        | _postgresql_options(nulls_not_distinct=row.nulls_not_distinct)
        for row in catalog.constraints(table, "UNIQUE")
    ]


def _checks(catalog: Catalog, table: Name) -> list[Description]:
    rows = catalog.constraints(table, "CHECK")
    return [_constraint(catalog, row, sqltext=row.condition) for row in rows]


def _indexes(catalog: Catalog, table: Name) -> list[Description]:
    def describe(row: CatalogRow) -> Description:
        index = {"name": row.index_name, "unique": row.is_unique, "column_names": row.column_names}
        if None in row.column_names:
            parts = zip(row.column_names, row.expressions, strict=True)
            index["expressions"] = [name or sql for name, sql in parts]
        return index | _postgresql_options(
            using=row.kind != "ordered" and row.kind,
            where=row.condition,
            include=row.included,
            nulls_not_distinct=row.nulls_not_distinct,
            **{"with": dict(option.split(" = ") for option in row.options)},
        )

    sql = "SELECT * FROM silt.index_definitions ORDER BY index_name"
    return [describe(row) for row in catalog.by_table(sql)[table]]


def _postgresql_options(**options: Any) -> Description:
    given = {f"postgresql_{name}": value for name, value in options.items() if value}
    return {"dialect_options": given}


def _reflectors(describe: Callable[[Catalog, Name], Any]) -> tuple[Any, Any]:
    """The two methods that reflect something: of one table, and of many."""

    def of_many(
        self: object,
        connection: Connection,
        *,
        schema: str | None = None,
        filter_names: Sequence[str] | None = None,
        scope: ObjectScope = ObjectScope.DEFAULT,
        kind: ObjectKind = ObjectKind.TABLE,
        **options: Any,
    ) -> Iterator[tuple[tuple[str | None, str], Any]]:
        catalog = Catalog(connection, options)
        tables = dict(catalog.tables(schema, filter_names, scope, kind))
        return iter([((schema, name), describe(catalog, table)) for name, table in tables.items()])

    def of_one(
        self: object,
        connection: Connection,
        table_name: str,
        schema: str | None = None,
        **options: Any,
    ) -> Any:
        catalog = Catalog(connection, options)
        for table in dict(catalog.tables(schema, [table_name])).values():
            return describe(catalog, table)
        raise exc.NoSuchTableError(f"{schema}.{table_name}" if schema else table_name)

    return of_one, of_many


def _names(kind: ObjectKind, scope: ObjectScope = ObjectScope.DEFAULT) -> Any:
    """The method that lists the objects of a kind."""

    def names(
        self: object, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        return [name for name, _ in Catalog(connection, options).tables(schema, None, scope, kind)]

    return names


def _has(names: Sequence[str], name: str) -> bool:
    return name.lower() in map(str.lower, names)


class Reflection:
    """The methods of a dialect that reflect."""

    get_columns, get_multi_columns = _reflectors(_columns)
    get_pk_constraint, get_multi_pk_constraint = _reflectors(_primary_key)
    get_foreign_keys, get_multi_foreign_keys = _reflectors(_foreign_keys)
    get_unique_constraints, get_multi_unique_constraints = _reflectors(_unique_constraints)
    get_check_constraints, get_multi_check_constraints = _reflectors(_checks)
    get_indexes, get_multi_indexes = _reflectors(_indexes)
    get_table_options, get_multi_table_options = _reflectors(lambda catalog, table: {})
    get_table_comment, get_multi_table_comment = _reflectors(
        lambda catalog, table: {"text": catalog.comment(table, "table")}
    )

    get_table_names = _names(ObjectKind.TABLE)
    get_view_names = _names(ObjectKind.VIEW)
    get_materialized_view_names = _names(ObjectKind.MATERIALIZED_VIEW)
    get_temp_table_names = _names(ObjectKind.TABLE, ObjectScope.TEMPORARY)
    get_temp_view_names = _names(ObjectKind.VIEW, ObjectScope.TEMPORARY)

    def _get_default_schema_name(self, connection: Connection) -> str:
        return str(connection.exec_driver_sql("SELECT current_schema()").scalar())

    def get_schema_names(self, connection: Connection, **options: Any) -> list[str]:
        sql = """SELECT schema_name FROM information_schema.schemata
                 WHERE schema_name NOT IN ('pg_temp', 'silt') ORDER BY 1"""
        return [name for (name,) in Catalog(connection, options).rows(sql)]

    def has_schema(self, connection: Connection, schema: str, **options: Any) -> bool:
        return _has(self.get_schema_names(connection, **options), schema)

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **options: Any
    ) -> bool:
        return any(Catalog(connection, options).tables(schema, [table_name]))

    def has_multi_table(
        self,
        connection: Connection,
        table_names: Sequence[str],
        schema: str | None = None,
        **options: Any,
    ) -> list[tuple[tuple[str | None, str], bool]]:
        names = [name for name, _ in Catalog(connection, options).tables(schema)]
        return [((schema, name), _has(names, name)) for name in table_names]

    def get_view_definition(
        self, connection: Connection, view_name: str, schema: str | None = None, **options: Any
    ) -> str:
        catalog = Catalog(connection, options)
        sql = "SELECT schema_name, name, sql FROM silt.objects WHERE kind LIKE '%view'"
        for view in dict(catalog.tables(schema, [view_name], kind=ObjectKind.ANY_VIEW)).values():
            # The query follows the first `AS` that is outside quotes.
            head = r"""(?:"[^"]*"|'[^']*'|[^"'])*? AS """
            return re.sub(head, "", catalog.by_table(sql)[view][0].sql, count=1)
        raise exc.NoSuchTableError(f"{schema}.{view_name}" if schema else view_name)

    def get_sequence_names(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[str]:
        catalog = Catalog(connection, options)
        sql = "SELECT sequence_schema, sequence_name FROM information_schema.sequences ORDER BY 2"
        return [name for own, name in catalog.rows(sql) if catalog.is_in(own, schema)]

    def has_sequence(
        self, connection: Connection, sequence_name: str, schema: str | None = None, **options: Any
    ) -> bool:
        return _has(self.get_sequence_names(connection, schema, **options), sequence_name)

    def has_type(
        self, connection: Connection, type_name: str, schema: str | None = None, **options: Any
    ) -> bool:
        catalog = Catalog(connection, options)
        sql = """SELECT schema_name, type_name FROM silt.enums
                 UNION ALL SELECT domain_schema, domain_name FROM information_schema.domains"""
        rows = catalog.rows(sql)
        return _has(
            [n for own, n in rows if schema == "*" or catalog.is_in(own, schema)], type_name
        )

    def _load_enums(
        self, connection: Connection, schema: str | None = None, **options: Any
    ) -> list[Description]:
        """What the inspector's `get_enums` gives."""
        catalog = Catalog(connection, options)
        return [
            {
                "name": row.type_name,
                "schema": row.schema_name,
                "visible": catalog.is_in(row.schema_name, None),
                "labels": row.labels,
            }
            for row in catalog.rows("SELECT * FROM silt.enums")
            if schema == "*" or catalog.is_in(row.schema_name, schema)
        ]
