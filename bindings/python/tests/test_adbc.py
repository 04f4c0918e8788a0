import os
import subprocess
import threading
from pathlib import Path

import adbc_driver_manager as manager
import pandas
import polars
import pyarrow
import pytest

import siltdb.adbc

ROWS = pyarrow.table({"id": [1, 2], 'odd "name"': ["a", None], "tags": [["x"], []]})


@pytest.fixture
def adbc(path):
    with siltdb.adbc.connect(path) as connection:
        yield connection


@pytest.fixture
def cursor(adbc):
    with adbc.cursor() as cursor:
        yield cursor


def all_rows(cursor, sql, parameters=None):
    cursor.execute(sql, parameters)
    return cursor.fetchall()


def test_queries_and_parameters(cursor):
    cursor.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)")
    cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2, None)])
    assert cursor.rowcount == 2
    assert all_rows(cursor, "SELECT name FROM t WHERE id = :id", {"id": 1}) == [("a",)]
    assert all_rows(cursor, "SELECT id FROM t WHERE id >= ?", pyarrow.table([[2, 1]], ["0"])) == [
        (2,),
        (1,),
        (2,),
    ]
    expected = pyarrow.schema({"id": pyarrow.int32(), "name": pyarrow.string()})
    assert cursor.adbc_execute_schema("SELECT * FROM t") == expected
    assert cursor.adbc_prepare("SELECT 1 FROM t WHERE id = :id") == expected.remove(1)
    with pytest.raises(manager.IntegrityError) as caught:
        cursor.execute("INSERT INTO t VALUES (1, 'again')")
    assert caught.value.sqlstate == "23505"


def test_errors_that_quote_a_nul_or_come_late_do_no_harm(cursor):
    with pytest.raises(manager.DataError):
        cursor.execute("SELECT CAST(? AS INTEGER)", ("\0",))
    late = """SELECT CAST(CASE n WHEN 90000 THEN ? ELSE '1' END AS INTEGER)
              FROM generate_series(1, 90000) s(n)"""
    with pytest.raises(Exception, match="INTEGER"):
        all_rows(cursor, late, ("\0",))
    assert all_rows(cursor, "SELECT 1") == [(1,)]


def test_ingest_in_each_mode(cursor):
    counts = []
    for mode in ("create", "append", "create_append", "replace"):
        assert cursor.adbc_ingest("my.table", ROWS, mode=mode) == 2
        counts += all_rows(cursor, 'SELECT count(*) FROM "my.table"')
    assert counts == [(2,), (4,), (6,), (2,)]
    with pytest.raises(manager.ProgrammingError, match="ALREADY_EXISTS"):
        cursor.adbc_ingest("my.table", ROWS)
    cursor.adbc_ingest("my.table", ROWS.slice(1), temporary=True)
    cursor.execute('SELECT * FROM public."my.table"')
    assert cursor.fetch_arrow_table() == ROWS
    assert all_rows(cursor, 'SELECT id FROM "my.table"') == [(2,)]


def test_a_failed_ingest_keeps_the_table_that_it_would_replace(path):
    def batches():
        yield from ROWS.to_batches()
        raise OSError("the source broke")

    with siltdb.adbc.connect(path, autocommit=True) as adbc, adbc.cursor() as cursor:
        cursor.adbc_ingest("t", ROWS)
        with pytest.raises(manager.Error, match="the source broke"):
            cursor.adbc_ingest(
                "t", pyarrow.RecordBatchReader.from_batches(ROWS.schema, batches()), mode="replace"
            )
        assert all_rows(cursor, "SELECT count(*) FROM t") == [(2,)]


def test_transactions(adbc, cursor, path):
    cursor.adbc_ingest("t", ROWS)
    adbc.commit()
    cursor.execute("DELETE FROM t")
    assert siltdb.connect(path).execute("SELECT count(*) FROM t").fetchone() == (2,)
    adbc.rollback()
    assert all_rows(cursor, "SELECT count(*) FROM t") == [(2,)]


def test_the_catalog(adbc, cursor):
    cursor.execute("CREATE TABLE parent (id SERIAL PRIMARY KEY, name VARCHAR(9))")
    cursor.execute("CREATE TABLE child (parent INTEGER NOT NULL REFERENCES parent)")
    assert adbc.adbc_get_info()["vendor_name"] == "Silt"
    assert "VIEW" in adbc.adbc_get_table_types()
    assert (adbc.adbc_current_catalog, adbc.adbc_current_db_schema) == ("silt", "public")
    assert adbc.adbc_get_table_schema("parent").names == ["id", "name"]
    objects = adbc.adbc_get_objects(db_schema_filter="public", table_name_filter="ch%").read_all()
    ((schema,),) = objects["catalog_db_schemas"].to_pylist()
    (table,) = schema["db_schema_tables"]
    (column,), (constraint,) = table["table_columns"], table["table_constraints"]
    assert (column["column_name"], column["xdbc_type_name"], column["xdbc_nullable"]) == (
        "parent",
        "INTEGER",
        0,
    )
    assert constraint["constraint_column_usage"][0]["fk_table"] == "parent"
    shallow = adbc.adbc_get_objects(depth="catalogs").read_all()
    assert shallow.to_pylist() == [{"catalog_name": "silt", "catalog_db_schemas": None}]
    assert adbc.adbc_get_objects(catalog_filter="other").read_all().num_rows == 0


def test_cancelling(cursor):
    threading.Timer(0.2, cursor.adbc_cancel).start()
    with pytest.raises(manager.OperationalError, match="cancelled"):
        cursor.execute(
            "SELECT count(*) FROM generate_series(1, 1000000000000000) s(n) WHERE n % 7 = 8"
        )


def test_pandas_and_polars(adbc):
    data = {"id": [1, 2], "name": ["a", "b"]}
    pandas.DataFrame(data).to_sql("t", adbc, index=False)
    polars.DataFrame(data).write_database("t", adbc, if_table_exists="append", engine="adbc")
    assert pandas.read_sql("t", adbc).name.tolist() == ["a", "b", "a", "b"]
    assert polars.read_database("SELECT DISTINCT * FROM t ORDER BY id", adbc).equals(
        polars.DataFrame(data)
    )


@pytest.mark.skipif("SILT_ADBC" not in os.environ, reason="needs SILT_ADBC, the driver's library")
def test_a_program_in_c(tmp_path, path):
    source = Path(__file__).parents[2] / "adbc" / "example.c"
    include = f"-I{Path(manager.__file__).parent}"
    subprocess.run(
        ["cc", "-Wall", "-Werror", include, source, "-o", tmp_path / "example"], check=True
    )
    output = subprocess.check_output(
        [tmp_path / "example", os.environ["SILT_ADBC"], path], text=True
    )
    assert output == "1 Ada\n2 Grace\n"
