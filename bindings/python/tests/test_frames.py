import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest

import siltdb

MAKERS = [pandas.DataFrame, polars.DataFrame, pyarrow.table]
TYPED = """SELECT * FROM (VALUES
    (9007199254740993, 19.99, DATE '2026-01-02', INTERVAL '36 hours', true, 'a',
     '00000000-0000-0000-0000-000000000007'::UUID, '{"a": 1}'::JSON, ['x']),
    (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) v(big, price, day, span, flag, name, id, doc, tags)"""


@pytest.mark.parametrize("make", MAKERS)
def test_append_upserts_and_delete_takes_keys(conn, make):
    assert conn.append("t", make({"name": ["a", "b", "c"], "id": [1, 2, 3]})) == 3
    assert conn.append("t", make({"id": [3, 4]})) == 2
    assert conn.delete("t", make({"id": [1, 9]})) == 1
    assert conn.execute("SELECT * FROM t ORDER BY id").fetchall() == [
        (2, "b"),
        (3, None),
        (4, None),
    ]
    conn.rollback()
    assert conn.execute("SELECT * FROM t").fetchall() == []


@pytest.mark.parametrize("make", MAKERS)
def test_a_registered_frame_is_a_table_for_one_connection(conn, path, make):
    name = 'x"; DROP TABLE t; --'
    conn.register("f", make({"id": [1, 2], name: ["a", "b"]}))
    conn.execute("INSERT INTO t SELECT * FROM f")
    cursor = conn.execute(
        "SELECT a.* FROM f a JOIN f b USING (id) JOIN t USING (id) WHERE id = ?", (2,)
    )
    assert cursor.description[1][0] == name and cursor.fetchall() == [(2, "b")]
    with pytest.raises(siltdb.NotSupportedError, match="registered frame"):
        conn.execute("CREATE VIEW v AS SELECT * FROM f")
    with pytest.raises(siltdb.ProgrammingError, match="already exists"):
        conn.register("T", make({"id": [1]}))
    conn.unregister("f")
    for connection in (conn, siltdb.connect(path)):
        with pytest.raises(siltdb.ProgrammingError, match="not found"):
            connection.execute("SELECT * FROM f")


def test_the_labels_and_categories_of_pandas(conn):
    frame = pandas.DataFrame(
        {"id": [1, 2, 3, 4], "name": pandas.Categorical(["a", None, "c", "a"])}
    )
    conn.append("t", frame[frame.id != 3])
    conn.append("t", frame[frame.id == 3].set_index("id"))
    assert conn.execute("SELECT name FROM t ORDER BY id").fetchall() == [
        ("a",),
        (None,),
        ("c",),
        ("a",),
    ]


def test_pandas_gets_columns_to_compute_with(conn):
    frame = conn.execute(TYPED).to_pandas()
    assert frame.iloc[0, :8].tolist() == [
        9007199254740993,
        19.99,
        datetime(2026, 1, 2),
        timedelta(hours=36),
        True,
        "a",
        "00000000-0000-0000-0000-000000000007",
        '{"a": 1}',
    ]
    assert [dtype.kind for dtype in frame.dtypes[:5]] == ["i", "f", "M", "m", "b"]
    assert frame.iloc[1].isna().all()
    assert conn.execute(TYPED).to_pandas(exact_decimals=True).price[0] == Decimal("19.99")
    assert conn.execute("SELECT id, id FROM t").to_pandas().columns.tolist() == ["id", "id"]
    with pytest.raises(siltdb.DataError, match='"span", which has months'):
        conn.execute("SELECT INTERVAL '1 month' AS span").to_pandas()


@pytest.mark.parametrize("method", ["to_arrow", "to_pandas", "to_polars"])
def test_a_frame_goes_back_as_it_came(conn, method):
    conn.execute(f"CREATE TABLE typed AS {TYPED}")
    frame = getattr(conn.execute("SELECT * FROM typed"), method)()
    conn.execute("DELETE FROM typed")
    conn.append("typed", frame)
    assert (
        conn.execute("SELECT * FROM typed ORDER BY big").fetchall()
        == conn.execute(TYPED).fetchall()
    )


def test_a_result_streams_from_where_fetching_stopped(conn):
    cursor = conn.execute("SELECT * FROM generate_series(1, 1000000000000) s(n)")
    assert cursor.fetchone() == (1,)
    assert pyarrow.RecordBatchReader.from_stream(cursor).read_next_batch()["n"][0].as_py() == 2
    with pytest.raises(siltdb.ProgrammingError, match="read already"):
        cursor.to_arrow()
    assert (
        conn.append("t", conn.execute("SELECT n AS id FROM generate_series(1, 20000) s(n)"))
        == 20_000
    )


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_long_stream_that_fails_leaves_nothing(conn, autocommit):
    conn.autocommit = autocommit
    large = pyarrow.record_batch({"id": range(140), "name": ["x" * 1_000_000] * 140})

    def batches():
        yield from (large, large.slice(0, 1))
        raise OSError("the source broke")

    with pytest.raises(siltdb.Error, match="the source broke"):
        conn.append("t", pyarrow.RecordBatchReader.from_batches(large.schema, batches()))
    assert conn.execute("SELECT count(*) FROM t").fetchone() == (0,)


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        ([(1, "a")], siltdb.ProgrammingError, "list is not a data frame"),
        (pandas.DataFrame({"id": [1, "a"]}), siltdb.DataError, "column id"),
        (pandas.DataFrame({"id": [pandas.Period("2026-01")]}), siltdb.DataError, '"id" holds'),
        (polars.DataFrame({"id": [object()]}), siltdb.DataError, '"id" is of the type Object'),
        (polars.Series([1]), siltdb.DataError, "not one of rows"),
        (pyarrow.table({"id": [2**40]}), siltdb.DataError, '"id"'),
        (pyarrow.table({"id) --": [1]}), siltdb.ProgrammingError, "not found"),
        (pyarrow.table({"id": [1, None]}), siltdb.IntegrityError, '"id"'),
    ],
)
def test_a_bad_frame(conn, frame, error, message):
    with pytest.raises(error, match=message):
        conn.append("t", frame)
    assert conn.execute("SELECT count(*) FROM t").fetchone() == (0,)


@pytest.mark.parametrize("order", ["siltdb, pyarrow", "pyarrow, siltdb"])
def test_two_copies_of_the_allocator_get_along(order):
    program = f"import {order}; print(siltdb.connect().execute('SELECT 1').to_arrow().num_rows)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1\n"


def test_a_named_index_is_a_column_even_when_it_is_a_range(conn):
    conn.append("t", pandas.DataFrame({"name": ["a", "b"]}, pandas.RangeIndex(7, 9, name="id")))
    conn.append("t", pandas.DataFrame({"id": [9], "name": ["c"]}).set_index("id", drop=False))
    assert conn.execute("SELECT * FROM t ORDER BY id").fetchall() == [(7, "a"), (8, "b"), (9, "c")]


def test_columns_of_polars_that_hold_only_nulls(conn):
    conn.execute("CREATE TABLE n (a INT, b INT[], c STRUCT(d DATE))")
    conn.append("n", polars.DataFrame({"a": [None], "b": [[None]], "c": [{"d": None}]}))
    assert conn.execute("SELECT * FROM n").fetchall() == [(None, [None], {"d": None})]


def test_polars_gets_distinct_names(conn):
    frame = conn.execute("SELECT 1 AS a, 2 AS a, 3 AS a_1").to_polars()
    assert frame.to_dicts() == [{"a": 1, "a_1": 2, "a_1_1": 3}]


def test_nested_values_are_converted_as_others_are(conn):
    uuid = "00000000-0000-0000-0000-000000000007"
    sql = f"SELECT ['{uuid}'::UUID] AS ids, {{'span': INTERVAL '1 day', 'price': 1.5}} AS pair"
    pair = {"span": timedelta(days=1), "price": 1.5}
    assert conn.execute(sql).to_polars().row(0) == ([uuid], pair)
    frame = conn.execute(sql).to_pandas()
    assert (list(frame.ids[0]), frame.pair[0]) == ([uuid], pair)
    assert isinstance(frame.pair[0]["price"], float)
