"""Alembic's operations for Silt. Importing this module registers them."""

import re
from typing import Any

from alembic.ddl import base, postgresql
from sqlalchemy import Column, Identity, Index
from sqlalchemy.ext.compiler import compiles


def _is_serial(identity: object) -> bool:
    """Whether it is a plain identity, which Silt does not tell from `SERIAL`."""
    if not isinstance(identity, Identity) or identity.always:
        return False
    return {identity.start, identity.increment, identity.minvalue} <= {None, 1}


class SiltImpl(postgresql.PostgresqlImpl):
    __dialect__ = "silt"

    def compare_type(self, inspector_column: Column[Any], metadata_column: Column[Any]) -> bool:
        # Silt keeps a `VARCHAR` that has no length as `TEXT`.
        declared = metadata_column.type.compile(self.dialect)
        found = inspector_column.type.compile(self.dialect)
        if re.sub(r"^VARCHAR(?!\()", "TEXT", declared) == found:
            return False
        if bits := re.fullmatch(r"FLOAT\((\d+)\)", declared):
            return found != ("REAL" if int(bits[1]) <= 24 else "DOUBLE PRECISION")
        return bool(super().compare_type(inspector_column, metadata_column))

    def autogen_column_reflect(self, inspector: Any, table: Any, column_info: Any) -> None:
        """Does nothing. PostgreSQL's looks for the sequence of a `SERIAL` in `pg_catalog`."""

    def _compare_identity_default(self, metadata_identity: Any, inspector_identity: Any) -> Any:
        if all(own is None or _is_serial(own) for own in (metadata_identity, inspector_identity)):
            return set(), set(), False
        return super()._compare_identity_default(metadata_identity, inspector_identity)

    def _cleanup_index_expr(self, index: Index, expr: str) -> str:
        # An index serves both directions, so Silt keeps no order for its columns.
        unordered = re.sub(r"( (asc|desc))?( nulls (first|last))?$", "", expr, flags=re.IGNORECASE)
        return super()._cleanup_index_expr(index, unordered)


compiles(base.RenameTable, "silt")(postgresql.visit_rename_table)
compiles(base.ColumnComment, "silt")(postgresql.visit_column_comment)
compiles(base.IdentityColumnDefault, "silt")(postgresql.visit_identity_column)
compiles(postgresql.PostgresqlColumnType, "silt")(postgresql.visit_column_type)
