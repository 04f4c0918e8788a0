"""Silt's Python module beside `sqlite3` and `duckdb`, with the answers compared.

python benches/python_module.py [ROWS]

Each figure is the median of five runs, in which Silt and its peer alternate. All databases are
files with durable commits, and SQLite is in WAL mode.
"""

import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import pandas
import polars

import siltdb

RUNS = 5
CALLS = 100_000
COLUMNS = "(id BIGINT PRIMARY KEY, customer INTEGER, note TEXT, total DOUBLE PRECISION)"
INSERT = "INSERT INTO orders VALUES (?, ?, ?, ?)"

Rows = list[tuple[int, int, str, float]]
# The time that each piece of work took, with its answer.
Results = dict[str, tuple[float, Any]]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = work()
    return time.perf_counter() - started, answer


def statements(conn: Any, rows: Rows) -> Results:
    columns = COLUMNS
    if isinstance(conn, sqlite3.Connection):
        conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        conn.execute("PRAGMA cache_size = -1000000")
        # Only so is the table stored in the order of its key.
        columns = columns.replace("BIGINT", "INTEGER")
    conn.executescript(f"""CREATE TABLE orders {columns};
                           CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT)""")
    with conn:
        conn.executemany(
            "INSERT INTO customer VALUES (?, ?)", [(n, f"c{n}") for n in range(10_000)]
        )
    keys = [(key,) for key in random.Random(1).choices(range(len(rows)), k=CALLS)]
    more = [(len(rows) + n, *row[1:]) for n, row in enumerate(rows[:CALLS])]

    def load() -> int:
        with conn:
            return int(conn.executemany(INSERT, rows).rowcount)

    def look_up(sql: str) -> tuple[float, Any]:
        def run() -> list[Any]:
            return [conn.execute(sql, key).fetchone() for key in keys]

        run()
        return timed(run)

    def insert() -> None:
        for start in range(0, CALLS, 1000):
            with conn:
                for row in more[start : start + 1000]:
                    conn.execute(INSERT, row)

    join = "SELECT name, total FROM orders o JOIN customer c ON c.id = o.customer WHERE o.id = ?"
    results = {"executemany": timed(load)}
    seconds, found = timed(lambda: conn.execute("SELECT * FROM orders").fetchall())
    return results | {
        "fetchall": (seconds, sorted(found)),
        f"{CALLS:,} key reads": look_up("SELECT * FROM orders WHERE id = ?"),
        f"{CALLS:,} joins by key": look_up(join),
        f"{CALLS:,} inserts, 1,000 to a transaction": timed(insert),
    }


def frames(conn: Any, rows: Rows) -> Results:
    is_silt, names = isinstance(conn, siltdb.Connection), ["id", "customer", "note", "total"]

    def write(frame: Any) -> None:
        if is_silt:
            conn.append("orders", frame)
        else:
            conn.register("frame", frame)
            conn.execute("INSERT INTO orders SELECT * FROM frame")

    def read(method: str) -> tuple[float, Any]:
        query = conn.execute if is_silt else conn.sql
        seconds, frame = timed(lambda: getattr(query("SELECT * FROM orders"), method)())
        return seconds, (len(frame), frame["id"].sum(), frame["note"].max())

    results = {}
    for library, frame, method in [
        ("pandas", pandas.DataFrame(rows, columns=names), "to_pandas" if is_silt else "df"),
        ("Polars", polars.DataFrame(rows, names, orient="row"), "to_polars" if is_silt else "pl"),
    ]:
        conn.execute(f"CREATE OR REPLACE TABLE orders {COLUMNS}")
        results[f"from {library}"] = timed(lambda frame=frame: write(frame))  # type: ignore[misc]
        results[f"to {library}"] = read(method)
    return results


def compare(
    work: Callable[[Any, Rows], Results], rows: Rows, connects: list[Callable[[Path], Any]]
) -> None:
    times: dict[str, list[tuple[float, float]]] = {}
    for _ in range(RUNS):
        sides = []
        for connect in connects:
            with (
                tempfile.TemporaryDirectory() as folder,
                closing(connect(Path(folder, "db"))) as conn,
            ):
                sides.append(work(conn, rows))
        for name, (seconds, answer) in sides[0].items():
            if answer != sides[1][name][1]:
                raise RuntimeError(f"the answers to {name} differ")
            times.setdefault(name, []).append((seconds, sides[1][name][0]))
    for name, pairs in times.items():
        own, peer = (statistics.median(side) * 1000 for side in zip(*pairs, strict=True))
        ratios = sorted(ours / theirs for ours, theirs in pairs)
        spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f}–{ratios[-1]:.2f})"
        print(f"| {name} | {own:.0f} ms | {peer:.0f} ms | {spread} |")


def main(count: int) -> None:
    rows = [(n, n * 7919 % 10_000, f"order number {n}", n % 9973 / 4) for n in range(count)]
    print("| Work | Silt | sqlite3 | Ratio |")
    compare(statements, rows, [siltdb.connect, sqlite3.connect])
    print("| Work | Silt | duckdb | Ratio |")
    compare(frames, rows, [lambda path: siltdb.connect(path, autocommit=True), duckdb.connect])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
