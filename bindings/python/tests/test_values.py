import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy
import pandas
import pytest

import siltdb

VALUES = [
    ("BOOLEAN", True),
    ("TINYINT", -128),
    ("BIGINT", 2**63 - 1),
    ("REAL", 19.99),
    ("DOUBLE", -math.inf),
    ("DECIMAL(38,2)", Decimal("123456789012345678901234567890123456.70")),
    ("NUMERIC", Decimal("-0.000125")),
    ("TEXT", "it's \0 ☃ 𝄞'); DROP TABLE t; --"),
    ("BYTEA", b"\0\xff"),
    ("DATE", date.min),
    ("TIME", time(23, 59, 59, 999_999)),
    ("TIMESTAMP", datetime.max),
    ("TIMESTAMPTZ", datetime(2026, 3, 1, 12, tzinfo=UTC)),
    ("INTERVAL", timedelta(days=-3, microseconds=1)),
    ("INTERVAL", siltdb.Interval(14, 2, 3)),
    ("UUID", UUID(int=7)),
    ("INET", "10.0.0.1"),
    ("JSON", {"a": [1, "é", None, {"A": 1.5}], "A": {}}),
    ("JSONB", [1, "a", [], {"b": False}]),
    ("JSONB", [1, 2]),
    ("FLOAT[2]", [0.1, 2.0]),
    ("INTEGER[][]", [[1, None], [], None]),
    ("TEXT[]", []),
    ("STRUCT(a INTEGER, b TEXT)", {"a": 1, "b": None}),
    ("STRUCT(a DATE, b DECIMAL(3,1))[]", [{"a": date(2026, 1, 2), "b": Decimal("1.5")}]),
    ("MAP(TEXT, INTEGER)", {"a": 1}),
    ("MAP(TEXT, DATE)", {"a": date(2026, 1, 2)}),
    ("MAP(INTEGER, TEXT)", {1: "a"}),
]


@pytest.mark.parametrize(("sql_type", "value"), VALUES)
def test_a_value_comes_back_as_it_went_in(conn, sql_type, value):
    conn.execute(f"CREATE TABLE v (k INTEGER PRIMARY KEY, v {sql_type})")
    conn.execute("INSERT INTO v VALUES (0, ?)", (value,))
    conn.executemany("INSERT INTO v VALUES (?, ?)", [(1, value), (2, None)])
    for short_path in ("true", "false"):
        conn.execute(f"SET short_path = {short_path}")
        found = [v for (v,) in conn.execute("SELECT v FROM v ORDER BY k")]
        assert repr(found) == repr([value, value, None])


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (2**70, Decimal(2**70)),
        (Decimal("1.5E+3"), Decimal(1500)),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"ab"), b"ab"),
        ((1, 2), [1, 2]),
        (
            datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=2))),
            datetime(2025, 12, 31, 22, tzinfo=UTC),
        ),
        (
            datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
            datetime(2026, 10, 25, 1, 30, tzinfo=UTC),
        ),
        (numpy.int32(5), 5),
        (numpy.bool_(True), True),
        (numpy.array([1.5, 2.5], dtype="float32"), [1.5, 2.5]),
        (numpy.datetime64("2026-01-02T03:04:05", "ns"), datetime(2026, 1, 2, 3, 4, 5)),
        (pandas.Timestamp("2026-01-02"), datetime(2026, 1, 2)),
        (pandas.NaT, None),
        (pandas.NA, None),
        (Decimal("0E-50"), Decimal(0)),
        (Decimal("1." + "6" * 40), Decimal("1." + "6" * 36 + "7")),
    ],
)
def test_other_values_become_their_nearest(conn, given, found):
    (value,) = conn.execute("SELECT ?", (given,)).fetchone()
    assert value == found and type(value) is type(found)


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [
        10**38,
        Decimal("NaN"),
        Decimal("1E+999999999"),
        "\ud800",
        time(1, tzinfo=UTC),
        numpy.datetime64("20000-01-01"),
        endless(),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_does_not_fit_names_its_parameter(conn, value):
    with pytest.raises(siltdb.DataError, match="parameter :b"):
        conn.execute("SELECT :a, :b", {"a": 1, "b": value})


def test_an_unknown_type_names_its_parameter(conn):
    with pytest.raises(siltdb.ProgrammingError, match="parameter 2: set has no SQL type"):
        conn.execute("SELECT ?, ?", (1, {2}))


@pytest.mark.parametrize("sql", ["DATE '10000-01-01'", "TIME '24:00'", "TIMESTAMP '20000-01-01'"])
def test_a_value_that_python_cannot_hold_names_its_column(conn, sql):
    with pytest.raises(siltdb.DataError, match='column "late"'):
        conn.execute(f"SELECT {sql} AS late").fetchall()


def test_the_description_has_types(conn):
    columns = conn.execute("SELECT name, 1.50 AS price, now(), [id] FROM t").description
    assert columns[1] == ("price", "DECIMAL(3,2)", None, None, 3, 2, None)
    assert [column[1] for column in columns[:3]] == [siltdb.STRING, siltdb.NUMBER, siltdb.DATETIME]
    assert columns[3][1] != siltdb.NUMBER


def test_json_can_stay_text(conn):
    conn.json_loads = str
    assert conn.execute("SELECT '[1,  2]'::JSON").fetchone() == ("[1,  2]",)
