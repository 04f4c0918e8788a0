"""Silt's types as SQLAlchemy's."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from sqlalchemy import types, util
from sqlalchemy.dialects import postgresql

_Processor = Callable[[Any], Any] | None


def _number_processor(number: types.Numeric[Any] | types.Float[Any], type_code: Any) -> _Processor:
    """Converts between floats and decimals where the column has the one and the model the other."""
    is_float = type_code in ("REAL", "DOUBLE")
    if number.asdecimal and is_float:
        places = number._effective_decimal_return_scale
        return lambda value: None if value is None else Decimal(f"{value:.{places}f}")
    if not number.asdecimal and not is_float:
        return lambda value: None if value is None else float(value)
    return None


class _Numeric(types.Numeric[Any]):
    def result_processor(self, dialect: Any, coltype: Any) -> _Processor:
        return _number_processor(self, coltype)


class _Float(types.Float[Any]):
    def result_processor(self, dialect: Any, coltype: Any) -> _Processor:
        return _number_processor(self, coltype)


COLSPECS = {**postgresql.base.PGDialect.colspecs, types.Numeric: _Numeric, types.Float: _Float}

# Each is called with the numbers in the brackets after its name.
_BY_NAME: dict[str, Callable[..., types.TypeEngine[Any]]] = {
    "BIGINT": types.BIGINT,
    "BOOLEAN": types.BOOLEAN,
    "BPCHAR": types.CHAR,
    "BYTEA": postgresql.BYTEA,
    "CHAR": types.CHAR,
    "CIDR": postgresql.CIDR,
    "DATE": types.DATE,
    "DECIMAL": types.NUMERIC,
    "DOUBLE": types.DOUBLE_PRECISION,
    "INET": postgresql.INET,
    "INTEGER": types.INTEGER,
    "INTERVAL": postgresql.INTERVAL,
    "JSON": postgresql.JSON,
    "JSONB": postgresql.JSONB,
    "NUMERIC": types.NUMERIC,
    "REAL": types.REAL,
    "SMALLINT": types.SMALLINT,
    "TEXT": types.TEXT,
    "TIME": lambda places=None: postgresql.TIME(precision=places),
    "TIMESTAMP": lambda places=None: postgresql.TIMESTAMP(precision=places),
    "TIMESTAMPTZ": lambda places=None: postgresql.TIMESTAMP(timezone=True, precision=places),
    "TINYINT": types.SMALLINT,
    "TSVECTOR": postgresql.TSVECTOR,
    "UUID": types.UUID,
    "VARCHAR": types.VARCHAR,
}
_SCALAR = re.compile(r"(?P<name>[A-Z]+)(\((?P<sizes>[\d,]+)\))?( COLLATE (?P<collation>\w+))?")


def parse(sql: str, enums: Mapping[str, Callable[[], postgresql.ENUM]]) -> types.TypeEngine[Any]:
    """The type that `information_schema.columns` calls `sql`."""
    if sql in enums:
        return enums[sql]()
    if sql.endswith("[]"):
        element = sql.rstrip("[]") if sql.count("[]") == sql.count("[") else sql[:-2]
        depth = (len(sql) - len(element)) // 2
        return postgresql.ARRAY(parse(element, enums), dimensions=depth if depth > 1 else None)
    if re.fullmatch(r"FLOAT\[\d+]", sql):
        return postgresql.ARRAY(types.REAL())
    scalar = _SCALAR.fullmatch(sql)
    if not scalar or scalar["name"] not in _BY_NAME:
        util.warn(f"SQLAlchemy has no type for {sql}")
        return types.NullType()
    sizes = map(int, scalar["sizes"].split(",")) if scalar["sizes"] else ()
    collation = {"collation": scalar["collation"]} if scalar["collation"] else {}
    return _BY_NAME[scalar["name"]](*sizes, **collation)
