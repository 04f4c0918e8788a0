import gc
import sqlite3
import weakref

import pytest

import siltdb


def count(connection):
    return connection.execute("SELECT count(*) FROM t").fetchone()[0]


def test_a_write_begins_a_transaction_and_a_query_does_not(conn, path):
    other = siltdb.connect(path)
    assert count(conn) == 0 and not conn.in_transaction
    conn.execute("INSERT INTO t VALUES (1, 'a')")
    assert conn.in_transaction and (count(conn), count(other)) == (1, 0)
    conn.commit()
    assert count(other) == 1


@pytest.mark.parametrize(
    "sql", ["DROP TABLE t", "SAVEPOINT s", "SELECT * FROM t FOR UPDATE", "SET LOCAL timezone = 2"]
)
def test_what_else_begins_one(conn, sql):
    conn.execute(sql)
    assert conn.in_transaction
    conn.rollback()
    assert count(conn) == 0


def test_a_serializable_transaction_protects_the_reads_before_its_first_write(conn, path):
    first, second = (siltdb.connect(path, isolation="serializable") for _ in range(2))
    for key, connection in enumerate([first, second]):
        assert count(connection) == 0
        connection.execute("INSERT INTO t VALUES (?, 'the only one')", (key,))
    first.commit()
    with pytest.raises(siltdb.OperationalError) as caught:
        second.commit()
    assert caught.value.sqlstate == "40001"


def test_with_commits_or_rolls_back(conn):
    with conn:
        conn.execute("INSERT INTO t VALUES (1, 'a')")
    with pytest.raises(ZeroDivisionError), conn:
        conn.execute("INSERT INTO t VALUES (2, 'b')")
        raise ZeroDivisionError
    assert count(conn) == 1 and not conn.in_transaction


def test_turning_autocommit_on_commits(conn):
    conn.execute("INSERT INTO t VALUES (1, 'a')")
    conn.autocommit = True
    conn.execute("INSERT INTO t VALUES (2, 'b')")
    conn.rollback()
    assert count(conn) == 2


def test_a_duplicate_key_is_an_error_unless_someone_says_otherwise(conn, path):
    insert = "INSERT INTO t VALUES (1, ?)"
    with conn:
        conn.execute(insert, ("a",))
        with pytest.raises(siltdb.IntegrityError) as caught:
            conn.execute(insert, ("b",))
    error = caught.value
    assert (error.sqlstate, error.table, error.constraint) == ("23505", "t", "t_pkey")
    with siltdb.connect(path, on_conflict="replace") as replacing:
        replacing.execute(insert, ("c",))
    with pytest.raises(siltdb.IntegrityError), conn:
        conn.execute(insert, ("d",))
    conn.execute("ALTER DATABASE SET on_conflict = 'replace'")
    conn.execute(insert, ("e",))
    assert conn.execute("SELECT name FROM t").fetchall() == [("e",)]


@pytest.mark.parametrize("module", [sqlite3, siltdb])
def test_the_habits_of_sqlite3(module):
    conn = module.connect(":memory:", timeout=1.5, check_same_thread=False)
    conn.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, price REAL);")
    cursor = conn.execute("INSERT INTO t (name, price) VALUES (?, ?)", ["a", 19.99])
    assert (cursor.lastrowid, cursor.rowcount, cursor.description) == (1, 1, None)
    named = ({"name": name, "unused": 0} for name in "bcd")
    assert conn.executemany("INSERT INTO t (name) VALUES (:name)", named).rowcount == 3
    with pytest.raises(module.IntegrityError):
        conn.executemany("INSERT INTO t (name) VALUES (?)", [("e",), ("a",), ("f",)])
    conn.row_factory = module.Row
    cursor = conn.execute("SELECT name, price FROM t ORDER BY name")
    assert cursor.rowcount == -1 and cursor.connection is conn
    row = cursor.fetchone()
    assert (row["NAME"], row[-1], row[:1], len(row)) == ("a", 19.99, ("a",), 2)
    assert dict(row) == {"name": "a", "price": 19.99}
    assert [row[0] for row in cursor.fetchmany(2)] == ["b", "c"]
    assert [name for name, _ in cursor] == ["d", "e"]
    assert (cursor.fetchone(), cursor.fetchall()) == (None, [])


def test_executemany_takes_any_statement_and_any_number_of_sets(conn):
    rows = [(key, str(key)) for key in range(20_000)]
    assert conn.executemany("INSERT INTO t VALUES (?, ?)", rows).rowcount == 20_000
    assert conn.executemany("DELETE FROM t WHERE id < ?", [(5,), (7,)]).rowcount == 7
    assert conn.executemany("DELETE FROM t WHERE id < ?", []).rowcount == 0
    assert conn.execute("SELECT * FROM t ORDER BY id").fetchall() == rows[7:]


@pytest.mark.parametrize(
    ("sql", "parameters", "error", "message"),
    [
        ("SELECT ?, ?", (1,), siltdb.ProgrammingError, "takes 2 parameters, but was given 1"),
        ("SELECT ?", None, siltdb.ProgrammingError, "takes 1 parameters, but was given 0"),
        ("SELECT ?", "a", siltdb.ProgrammingError, "sequence or a mapping, not str"),
        ("SELECT ?", {"a": 1}, siltdb.ProgrammingError, "written :name"),
        ("SELECT :a, :b", {"a": 1}, siltdb.ProgrammingError, "parameter :b has no value"),
        ("SELECT 1; SELECT 2", None, siltdb.ProgrammingError, "one statement"),
        ("SELECT nmae FROM t", None, siltdb.ProgrammingError, 'did you mean "name"'),
        ("INSERT INTO t VALUES (?, 'a')", (2**31,), siltdb.DataError, '"id"'),
        ("SELECT 1 / ?", (0,), siltdb.DataError, "division by zero"),
        ("SELECT * FROM t TABLESAMPLE SYSTEM (1)", None, siltdb.NotSupportedError, "TABLESAMPLE"),
    ],
)
def test_errors(conn, sql, parameters, error, message):
    with pytest.raises(error, match=message):
        conn.execute(sql, parameters)
    assert count(conn) == 0


def test_what_is_closed_says_so(conn):
    cursor, closed = conn.execute("SELECT 1"), conn.cursor()
    closed.close()
    with pytest.raises(siltdb.ProgrammingError, match="cursor is closed"):
        closed.execute("SELECT 1")
    conn.close()
    for use in (cursor.fetchone, conn.commit, conn.cursor, lambda: conn.execute("SELECT 1")):
        with pytest.raises(siltdb.ProgrammingError, match="connection is closed"):
            use()


def test_a_dropped_connection_rolls_back_and_gives_up_the_turn(conn, path):
    other = siltdb.connect(path)
    other.execute("INSERT INTO t VALUES (1, 'a')")
    other.row_factory = lambda cursor, row, cycle=other: row
    gone = weakref.ref(other)
    del other
    gc.collect()
    assert gone() is None
    conn.execute("INSERT INTO t VALUES (1, 'b')")


def test_warnings_reach_the_module_of_that_name(conn):
    with pytest.warns(siltdb.Warning, match="no transaction"):
        conn.execute("COMMIT")


def test_connections_can_share_a_database_in_memory():
    first = siltdb.connect(autocommit=True)
    first.execute("CREATE TABLE t AS SELECT 1 AS id")
    assert count(siltdb.connect(first)) == 1
    with pytest.raises(siltdb.ProgrammingError, match="not found"):
        count(siltdb.connect())


def test_settings_are_checked(path):
    with pytest.raises(siltdb.ProgrammingError, match='did you mean "durability"'):
        siltdb.connect(path, durabilty="buffered")
    with pytest.raises(siltdb.OperationalError, match="read.only"):
        siltdb.connect(path, access="read_only").execute("CREATE TABLE u (a INTEGER)")


def test_changes_and_backups(conn, tmp_path):
    changes = conn.changes("t", timeout=0.1)
    with conn:
        conn.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    with conn:
        conn.execute("DELETE FROM t WHERE id = 1")
    assert [(change.operation, change.row["id"], change.ends_commit) for change in changes] == [
        ("upsert", 1, False),
        ("upsert", 2, True),
        ("delete", 1, True),
    ]
    conn.backup(tmp_path / "copy")
    assert count(siltdb.connect(tmp_path / "copy")) == 1
