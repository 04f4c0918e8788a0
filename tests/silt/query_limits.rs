//! Very long and very deep queries, run from a thread with a small stack.

use siltdb::ErrorKind;
use siltdb::blocking::Database;

const STACK_BYTES: usize = 256 << 10;

/// The first value that `sql` gives, where the table `t` has the ids 1 to 3, each with `n` = 10 × id.
fn first_value(sql: &str) -> siltdb::Result<String> {
    let database = Database::open(":memory:").unwrap();
    let connection = database.connect();
    connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)", &[]).unwrap();
    connection.execute("INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)", &[]).unwrap();
    let run = |sql| {
        let row = connection.query(sql, &[])?.next().expect("a row")?;
        Ok(row.values()[0].to_string())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let both = thread.spawn_scoped(scope, || (run(sql), run("SELECT count(*) FROM t")));
        let (value, afterwards) = both.unwrap().join().unwrap();
        assert_eq!(afterwards.unwrap(), "3");
        value
    })
}

fn series(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn a_condition_may_have_10_000_parts() {
    let count =
        |condition: String| first_value(&format!("SELECT count(*) FROM t WHERE {condition}"));
    assert_eq!(count(series(10_000, " OR ", |i| format!("n = {}", i + 20))).unwrap(), "2");
    assert_eq!(count(series(10_000, " OR ", |i| format!("n > {}", i + 20))).unwrap(), "1");
    assert_eq!(count(series(10_000, " AND ", |i| format!("n <> {}", i + 20))).unwrap(), "1");
}

#[test]
fn a_union_may_have_500_parts() {
    let parts = series(500, " UNION ALL ", |i| format!("SELECT n FROM t WHERE id = {}", i % 5));
    assert_eq!(first_value(&format!("SELECT sum(n) FROM ({parts})")).unwrap(), "6000");
}

#[test]
fn a_list_may_have_100_000_items() {
    let items = series(100_000, ", ", |i| (i + 20).to_string());
    assert_eq!(first_value(&format!("SELECT sum(id) FROM t WHERE n IN ({items})")).unwrap(), "5");
    let rows = series(100_000, ", ", |i| format!("({i})"));
    let sum = first_value(&format!("SELECT sum(x) FROM (VALUES {rows}) v (x)"));
    assert_eq!(sum.unwrap(), "4999950000");
}

/// `inner` within 1,000 levels of `open` and `close` gives `expected`. Twice as many are refused.
fn check_nesting([before, open, inner, close, after]: [&str; 5], expected: &str) {
    let nested = |depth| [before, &open.repeat(depth), inner, &close.repeat(depth), after].concat();
    assert_eq!(first_value(&nested(1_000)).unwrap(), expected, "{open}");
    let error = first_value(&nested(2_000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{open}: {error}");
    assert!(error.to_string().contains("1000"), "{open}: {error}");
}

#[test]
fn expressions_nest_1_000_deep() {
    for (open, close, expected) in [
        ("(", ")", "10"),
        ("- ", "", "10"),
        ("abs(", ")", "10"),
        ("(1 + ", ")", "1010"),
        ("coalesce(", ", 0)", "10"),
        ("CAST(", " AS BIGINT)", "10"),
    ] {
        check_nesting(["SELECT ", open, "n", close, " FROM t WHERE id = 1"], expected);
    }
}

#[test]
fn queries_nest_1_000_deep() {
    check_nesting(["SELECT ", "(SELECT ", "n", ")", " FROM t WHERE id = 1"], "10");
    let table = ["SELECT max(n) FROM ", "(SELECT n + 1 AS n FROM ", "t", ") q", ""];
    check_nesting(table, "1030");
}
