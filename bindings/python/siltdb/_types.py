"""Values that Python has no type for, and the constructors and type objects of PEP 249."""

import json
import re
from datetime import date, datetime, time
from typing import Any, Literal, NamedTuple


class Interval(NamedTuple):
    """An `INTERVAL` that has months, which vary in length. Any other is a `timedelta`."""

    months: int
    days: int = 0
    microseconds: int = 0


class Change(NamedTuple):
    """One key's last write in one commit.

    Attributes:
        version: The version that the commit made.
        row: The new row. For a delete only the key has values, and for a truncation nothing does.
        ends_commit: Whether it is the commit's last change. Only then is `version` safe to resume
            from.
        position: What `after` takes to go on from here. A sharded table needs it in place of
            `version`.
    """

    version: int
    operation: Literal["upsert", "delete", "truncate"]
    row: dict[str, Any]
    ends_commit: bool
    position: str


class TypeObject:
    """Equals the `type_code` of a cursor's description for each of some SQL types."""

    def __init__(self, names: str) -> None:
        self._pattern = re.compile(rf"({names})(\([\d,]+\))?( COLLATE NOCASE)?")

    def __eq__(self, other: object) -> bool:
        return self is other or isinstance(other, str) and bool(self._pattern.fullmatch(other))

    def __hash__(self) -> int:
        return hash(self._pattern)


STRING = TypeObject("TEXT|VARCHAR|CHAR|BPCHAR")
BINARY = TypeObject("BYTEA")
NUMBER = TypeObject("TINYINT|SMALLINT|INTEGER|BIGINT|REAL|DOUBLE|DECIMAL|NUMERIC")
DATETIME = TypeObject("DATE|TIME|TIMESTAMP|TIMESTAMPTZ|INTERVAL")
# No column has this type, since Silt shows no row ids.
ROWID = TypeObject("ROWID")

Binary = bytes
Date = date
Time = time
Timestamp = datetime
DateFromTicks = date.fromtimestamp
TimestampFromTicks = datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    """The local time of day, `ticks` seconds after the epoch."""
    return datetime.fromtimestamp(ticks).time()


def dump_json(value: object) -> str:
    """The JSON of a parameter, which may have NumPy's values inside."""
    return json.dumps(value, ensure_ascii=False, default=lambda item: item.tolist())
