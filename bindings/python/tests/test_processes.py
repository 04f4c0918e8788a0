"""Threads, signals, forks, and the command."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest

import siltdb

ENDLESS = "SELECT count(*) FROM generate_series(1, 1000000000000000) s(n) WHERE n % 7 = 8"


@pytest.fixture(autouse=True)
def hears_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def soon(action):
    timer = threading.Timer(0.2, action)
    timer.start()
    return timer


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_cancels_a_query(conn):
    conn.execute("INSERT INTO t VALUES (1, 'a')")
    soon(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        conn.execute(ENDLESS)
    assert conn.execute("SELECT name FROM t").fetchall() == [("a",)]


def test_ctrl_c_cancels_a_stream(conn):
    cursor = conn.execute(f"SELECT 1 UNION ALL {ENDLESS}")
    soon(ctrl_c)
    # The reader gets an error, and the interrupt follows as soon as Python code runs again.
    with pytest.raises(KeyboardInterrupt), contextlib.suppress(pyarrow.ArrowInvalid):
        pyarrow.table(cursor)


def test_ctrl_c_ends_a_wait_for_a_shared_connection(conn):
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(conn.execute, ENDLESS)
        soon(ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            while True:
                conn.execute("SELECT 1")
        conn.interrupt()
        assert isinstance(endless.exception(), siltdb.OperationalError)


def test_ctrl_c_ends_a_wait(conn, path):
    conn.execute("INSERT INTO t VALUES (1, 'a')")
    waiting = siltdb.connect(path, timeout=3600)
    for wait in (
        lambda: waiting.execute("INSERT INTO t VALUES (2, 'b')"),
        waiting.changes("t").__next__,
    ):
        soon(ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            wait()


def test_a_signal_handler_that_uses_the_connection_gets_an_error(conn):
    previous = signal.signal(signal.SIGUSR1, lambda *_: conn.execute("SELECT 1"))
    soon(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    with pytest.raises(siltdb.ProgrammingError, match="signal handler"):
        conn.execute(ENDLESS)
    signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("method", ["interrupt", "close"])
def test_another_thread_runs_meanwhile_and_can_cancel(conn, method):
    soon(getattr(conn, method))
    with pytest.raises(siltdb.OperationalError, match="cancelled"):
        conn.execute(ENDLESS)


def test_threads_take_turns_without_conflicts(conn, path):
    with conn:
        conn.execute("INSERT INTO t VALUES (1, '')")

    def add(_):
        with siltdb.connect(path, timeout=60) as own:
            own.execute("UPDATE t SET name = name || 'x'")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(200)))
    assert conn.execute("SELECT length(name) FROM t").fetchone() == (200,)


def test_threads_that_share_a_cursor_get_errors_at_worst(conn):
    cursor = conn.cursor()

    def insert(key):
        try:
            cursor.execute("INSERT INTO t VALUES (?, 'a')", (key,))
        except siltdb.ProgrammingError as error:
            assert "in use" in str(error)
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        inserted = sum(pool.map(insert, range(500)))
    assert conn.execute("SELECT count(*) FROM t").fetchone() == (inserted,)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parent_alone_and_opens_its_own(conn, path):
    conn.execute("INSERT INTO t VALUES (1, 'parent')")
    cursor = conn.execute("SELECT * FROM generate_series(1, 1000000)")
    child = os.fork()
    if child == 0:
        status = 1
        try:
            for use in (conn.commit, cursor.fetchall, lambda: conn.execute("SELECT 1")):
                with pytest.raises(siltdb.Error, match="fork"):
                    use()
            cursor.close()
            conn.close()
            with siltdb.connect(path, timeout=60) as own:
                own.execute("INSERT INTO t VALUES (2, 'child')")
            status = 0
        finally:
            os._exit(status)
    time.sleep(0.2)
    assert len(cursor.fetchall()) == 1_000_000
    conn.commit()
    assert os.waitpid(child, 0)[1] == 0
    assert conn.execute("SELECT * FROM t ORDER BY id").fetchall() == [(1, "parent"), (2, "child")]


def test_a_program_may_end_with_everything_open(path):
    program = f"""
import siltdb, threading, time
conn = siltdb.connect({str(path)!r}, durability="buffered", autocommit=True)
conn.execute("CREATE TABLE t AS SELECT 1 AS id")
unread = conn.execute("SELECT * FROM generate_series(1, 1000000000)")
threading.Thread(target=lambda: siltdb.connect(conn).execute({ENDLESS!r}), daemon=True).start()
time.sleep(0.1)
"""
    ended = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, check=False, timeout=60
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert siltdb.connect(path).execute("SELECT * FROM t").fetchall() == [(1,)]


def test_the_command(conn, path):
    def silt(sql):
        command = [sys.executable, "-m", "siltdb", path, "--format", "csv", "-c", sql]
        ended = subprocess.run(command, capture_output=True, check=False, text=True)
        return ended.returncode, ended.stdout.split()

    assert silt("INSERT INTO t VALUES (1, 'a') RETURNING name") == (0, ["name", "a"])
    assert silt("SELECT nothing") == (1, [])
    assert conn.execute("SELECT * FROM t").fetchall() == [(1, "a")]
