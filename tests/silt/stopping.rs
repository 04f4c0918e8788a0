//! A statement that is stopped ends its work, and not only its caller's wait.
//!
//! Each statement here would run for minutes or hours. It is started once for each of the threads
//! that run queries, so the next query can finish only if the work has let go of one.

use std::thread::{available_parallelism, scope, sleep};
use std::time::Duration;

use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Database};

use crate::library::{Sql, database};

/// Time for a statement to get into its long loop.
const HEAD_START: Duration = Duration::from_millis(700);

fn open() -> Database {
    database("CREATE TABLE one AS SELECT repeat('a', 2000000) AS long, 300000 AS n")
}

/// Calls `start_and_stop` on a connection for each core, all at once.
fn assert_work_ends(database: &Database, sql: &str, start_and_stop: impl Fn(Connection) + Sync) {
    scope(|scope| {
        for _ in 0..available_parallelism().unwrap().get() {
            scope.spawn(|| start_and_stop(database.connect()));
        }
    });
    let connection = database.connect();
    connection.run("SET statement_timeout = '1 minute'");
    let count = connection.query_row("SELECT count(*) FROM generate_series(1, 9)", &[]);
    assert!(count.is_ok(), "the work of this went on: {sql}");
}

fn assert_each_times_out(statements: &[&str]) {
    let database = open();
    for sql in statements {
        assert_work_ends(&database, sql, |connection| {
            connection.run(&format!("SET statement_timeout = '{}ms'", HEAD_START.as_millis()));
            connection.fails(sql, ErrorKind::Cancelled);
        });
    }
}

const MANY: &str = "(SELECT k, k / 100000000 AS same FROM generate_series(1, 400000) k)";

fn fruitless_join() -> String {
    format!("SELECT count(*) FROM {MANY} a, {MANY} b WHERE a.k + b.k = 1")
}

#[test]
fn joins_that_give_no_rows_stop() {
    assert_each_times_out(&[
        &fruitless_join(),
        &format!("SELECT count(*) FROM {MANY} a FULL JOIN {MANY} b ON a.k + b.k = 1"),
        &format!(
            "SELECT count(*) FROM {MANY} a JOIN {MANY} b ON a.same = b.same AND a.k + b.k = 1"
        ),
        &format!(
            "SELECT count(*) FROM {MANY} a WHERE EXISTS (SELECT 1 FROM {MANY} b WHERE a.k + b.k = 1)"
        ),
        &format!(
            "SELECT count(*) FROM {MANY} a WHERE a.same NOT IN (SELECT same FROM {MANY} b WHERE a.k + b.k = 1)"
        ),
    ]);
}

#[test]
fn a_long_join_lets_other_queries_run() {
    let database = open();
    let sql =
        "SELECT count(a + b) FROM generate_series(1, 2000000) a, generate_series(1, 2000000) b";
    let cores = available_parallelism().unwrap().get();
    let connections: Vec<_> = (0..cores).map(|_| database.connect()).collect();
    let _running: Vec<_> = connections
        .iter()
        .map(|connection| connection.query(&format!("SELECT 0 UNION ALL {sql}"), &[]).unwrap())
        .collect();
    sleep(4 * HEAD_START);
    let connection = database.connect();
    connection.run("SET statement_timeout = '1 minute'");
    assert_eq!(connection.text("SELECT count(*) FROM generate_series(1, 9)"), "9");
}

#[test]
fn windows_stop() {
    let over = |call: &str, frame: &str| {
        let rows = "generate_series(1, 300000) k";
        format!("SELECT count(w) FROM (SELECT {call} OVER (ROWS BETWEEN {frame}) AS w FROM {rows})")
    };
    assert_each_times_out(&[
        &over("stddev(k)", "CURRENT ROW AND UNBOUNDED FOLLOWING"),
        &over("median(k)", "UNBOUNDED PRECEDING AND CURRENT ROW"),
        &over("last_value(nullif(k % 9, 0)) IGNORE NULLS", "1 PRECEDING AND UNBOUNDED FOLLOWING"),
    ]);
}

#[test]
fn sorts_recursions_and_series_stop() {
    assert_each_times_out(&[
        "SELECT k FROM generate_series(1, 1000000000000) k ORDER BY k % 1000 OFFSET 5",
        "SELECT k FROM generate_series(1, 1000000000000) k WHERE k % 7 = 9",
        "WITH RECURSIVE r (k) AS (SELECT 1 UNION ALL SELECT k FROM r) SELECT k FROM r WHERE k = 2",
    ]);
}

#[test]
fn a_costly_expression_on_one_row_stops() {
    let list = |first: &str| format!("ARRAY(SELECT {first} + generate_series(1, n) FROM one)");
    assert_each_times_out(&[
        "SELECT levenshtein(long, long || 'b') FROM one",
        "SELECT levenshtein(repeat('a', 2000000), repeat('b', 2000000))",
        "SELECT long LIKE '%' || repeat('a_', n) || 'b%' FROM one",
        "SELECT long ~~* ('%' || repeat('a_', n) || 'b%') FROM one",
        r"SELECT long || 'é' ~ '(\b|a){1,500}(a{1,100}){1,500}[bc]' FROM one",
        "SELECT regexp_count(long, '.*[^a]|a') FROM one",
        "SELECT ltrim(long, repeat('b', 9000000) || 'a') FROM one",
        &format!("SELECT {} && {}", list("0"), list("n")),
        &format!("SELECT array_has_any({}, {})", list("0"), list("n")),
    ]);
}

#[test]
fn a_costly_expression_on_one_batch_stops() {
    let sum = |term| format!("SELECT sum({term}) FROM generate_series(1, 1000000) k");
    assert_each_times_out(&[
        &sum("strpos(repeat('ab', 9000000), 'ba' || k)"),
        &sum("length(split_part(repeat('a,', 9000000), ',', 8000000 + k))"),
        &sum("ascii(substr(repeat('é', 9000000), 8000000 + k, 1))"),
    ]);
}

#[test]
fn cancelling_stops_the_work() {
    let sql = fruitless_join();
    assert_work_ends(&open(), &sql, |connection| {
        let handle = connection.cancel_handle();
        scope(|scope| {
            let running = scope.spawn(|| connection.fails(&sql, ErrorKind::Cancelled));
            while !running.is_finished() {
                sleep(HEAD_START);
                handle.cancel();
            }
        });
    });
}

#[test]
fn dropping_the_rows_stops_the_work() {
    let sql = format!("SELECT 0 UNION ALL {}", fruitless_join());
    assert_work_ends(&open(), &sql, |connection| {
        let _rows = connection.query(&sql, &[]).unwrap();
        sleep(HEAD_START);
    });
}
