//! What a scan reads and skips, as `EXPLAIN ANALYZE` and `silt.metrics` show it.

use siltdb::blocking::Connection;

use crate::library::{Sql, database};
use crate::program::assert_has;

/// A base of three files, a generation and a memtable.
fn layered() -> Connection {
    let connection = database(
        "SET auto_compact = false;
         CREATE TABLE t (id INTEGER PRIMARY KEY, day INTEGER, tag INTEGER); CREATE INDEX by_tag ON t (tag)",
    )
    .connect();
    for start in [0, 10_000, 20_000] {
        let rows = format!("generate_series({start}, {start} + 9999) s(i)");
        connection.run(&format!("INSERT INTO t SELECT i, i / 100, i % 997 FROM {rows}; COMPACT"));
    }
    connection.run("UPDATE t SET tag = 0 WHERE id < 5; FLUSH; DELETE FROM t WHERE id IN (0, 7)");
    connection
}

/// What the batch executor does for `query`.
fn explain(connection: &Connection, query: &str) -> String {
    connection.run("SET short_path = false");
    let plan = connection.text(&format!("EXPLAIN ANALYZE {query}"));
    connection.run("RESET short_path");
    plan
}

#[test]
fn explain_shows_the_layers_and_their_dead_rows() {
    let plan = explain(&layered(), "SELECT sum(day) FROM t");
    // Six rows of the base, one of the generation, and two tombstones.
    assert_has(
        &plan,
        &["memtables=1, generations=1, base_files=3", "files_pruned=0", "dead_rows=9"],
    );
}

#[test]
fn files_are_pruned_by_key_and_by_statistics_also_after_a_rename() {
    let connection = layered();
    assert_has(
        &explain(&connection, "SELECT sum(day) FROM t WHERE id >= 20000"),
        &["files_pruned=3"],
    );
    connection.run("ALTER TABLE t RENAME day TO x, RENAME tag TO day, RENAME x TO tag");
    let query = "SELECT count(*) FROM t WHERE tag = 150";
    assert_has(&explain(&connection, query), &["files_pruned=3"]);
    assert_eq!(connection.number(query), 100);
}

#[test]
fn a_column_is_not_widened_to_meet_a_constant() {
    let connection = database("CREATE TABLE t AS SELECT DATE '2024-03-01' AS day").connect();
    let query = "SELECT count(*) FROM t WHERE day::TIMESTAMP < TIMESTAMP '2024-06-01'";
    assert_has(&explain(&connection, query), &["filters=[day@0 < 2024-06-01]"]);
}

#[test]
fn an_index_serves_equality_lists_and_ranges() {
    let connection = layered();
    for (condition, count) in [("= 7", 30), ("IN (1, 500)", 60), ("BETWEEN 100 AND 102", 90)] {
        let query = format!("SELECT count(*) FROM t WHERE tag {condition}");
        assert_has(&explain(&connection, &query), &["lookup=index by_tag"]);
        assert_eq!(connection.number(&query), count, "{query}");
    }
}

#[test]
fn a_second_lookup_reads_no_file() {
    let connection = layered();
    let misses_after_lookup = || {
        assert_eq!(connection.number("SELECT day FROM t WHERE id = 12345"), 123);
        connection.number("SELECT value FROM silt.metrics WHERE name = 'cache_misses'")
    };
    assert_eq!(misses_after_lookup(), misses_after_lookup());
}

#[test]
fn a_sort_and_an_aggregation_larger_than_memory_spill() {
    let connection = database(
        "CREATE TABLE t AS SELECT repeat('x', 200) || i AS note FROM generate_series(1, 200000) s(i);
         SET memory_limit = '96MB'",
    )
    .connect();
    for query in [
        "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY note DESC) AS n FROM t)",
        "SELECT sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY note)",
    ] {
        assert_eq!(connection.number(query), 200_000);
    }
}

/// Enough rows for several sorted runs, which threads then merge by ranges of keys.
#[test]
fn a_large_unsorted_load_keeps_the_last_row_of_each_key() {
    let conn = database("SET threads = 3; SET memtable_size = '3MB'; CREATE TABLE big (id BIGINT PRIMARY KEY, n BIGINT)").connect();
    conn.run("INSERT INTO big SELECT i * 7919 % 200000, i FROM generate_series(0, 249999) s(i) ORDER BY i");
    assert_eq!(conn.text("SELECT count(*), min(n), max(n) FROM big"), "200000,50000,249999");
    assert_eq!(conn.number("SELECT sum(rows) FROM silt.layers"), 200_000);
}
