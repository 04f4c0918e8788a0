//! SQL that is too long to be parsed whole.

use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Value};

use crate::program::assert_has;

const ROWS: usize = 4000;

fn connect() -> Connection {
    let connection = Database::open(":memory:").unwrap().connect();
    connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, s TEXT DEFAULT 'd')", &[]).unwrap();
    connection
}

fn value(connection: &Connection, sql: &str) -> String {
    connection.query_row(sql, &[]).unwrap().values()[0].to_string()
}

/// More than 2 MB of rows, a line each, whose text is one of `cells` in turn.
fn rows(cells: &[&str]) -> String {
    let comment = format!("/* ); /* ' */ {} */", "é".repeat(300));
    let row = |id| format!("({id}, {}) {comment}", cells[id % cells.len()]);
    (0..ROWS).map(row).collect::<Vec<_>>().join(", -- ');\n")
}

#[test]
fn a_long_insert_is_cut_only_between_rows() {
    let cells = ["'),(;'''", r"E'\'),;'", "$q$'),$$($q$", "DEFAULT", "0"];
    let (c, rows) = (connect(), rows(&cells));
    assert_eq!(c.execute(&format!("INSERT INTO t (id, \"s\") VALUES {rows};"), &[]).unwrap(), 4000);
    let groups = "SELECT s || count(*) AS g FROM t GROUP BY s";
    let all = value(&c, &format!("SELECT string_agg(g, ' ' ORDER BY g) FROM ({groups})"));
    assert_eq!(all, "'),$$(800 '),;800 ),(;'800 0800 d800");
}

#[test]
fn plain_literals_mean_what_they_mean_to_the_parser() {
    let plain = [
        "1, 'it''s', -0.5, TRUE, '2024-02-29'",
        "-9223372036854775808, '', 1., false, NULL",
        "'7', 12, 99.999, 't', null",
        r"2.5, '\', '1e2', NULL, '1999-01-01'",
        "-0, True, -1, 'no', NULL",
    ];
    let others =
        ["- 1, N'a', 1e1, NOT true, DEFAULT", "1_0, 'a' || 'b', .5, NULL, DATE '2000-01-01'"];
    let row = |i: usize| {
        let cells =
            if i >= 25_000 && i % 2000 < 2 { others[i % 2] } else { plain[i % plain.len()] };
        format!("({}, {cells})", i % 20_001)
    };
    let rows = (0..30_000).map(row).collect::<Vec<_>>().join(",");
    let drawn = "id INTEGER PRIMARY KEY DEFAULT nextval('s'), f BIGINT DEFAULT currval('s')";
    for (more, clause, count) in [
        ("PRIMARY KEY (k)", "", 20_001),
        ("PRIMARY KEY (k)", "ON CONFLICT DO NOTHING", 20_001),
        ("id INTEGER PRIMARY KEY, f TEXT DEFAULT 'f', g BOOLEAN DEFAULT (0)", "", 30_000),
        (drawn, "", 30_000),
    ] {
        // A parameter keeps the statement in one piece.
        let cut = stored(more, &format!("{rows}, (-1, 1, 1, 1, NULL, NULL) {clause}"), &[]);
        let whole =
            stored(more, &format!("{rows}, (-1, 1, 1, 1, NULL, ?) {clause}"), &[Value::Null]);
        assert_eq!(cut.len(), count + 1);
        assert!(cut == whole, "{more} {clause}");
    }
}

/// The rows that inserting `values` leaves in a table that has `more` in its definition.
fn stored(more: &str, values: &str, params: &[Value]) -> Vec<String> {
    let columns = "k INTEGER, a BIGINT, b TEXT, c DECIMAL(6, 2), d BOOLEAN, e DATE";
    let c = connect();
    // With a small memtable, a bulk write of this size goes straight to files.
    c.execute_batch("SET memtable_size = '4MB'; CREATE SEQUENCE s").unwrap();
    c.execute(&format!("CREATE TABLE u ({columns}, {more})"), &[]).unwrap();
    c.execute(&format!("INSERT INTO u (k, a, b, c, d, e) VALUES {values}"), params).unwrap();
    let all = c.query("SELECT * FROM u", &[]).unwrap();
    let mut all: Vec<_> = all.map(|row| format!("{:?}", row.unwrap().values())).collect();
    all.sort();
    all
}

#[test]
fn the_last_row_of_a_key_wins_in_a_bulk_write() {
    let c = connect();
    c.execute("SET memtable_size = '4MB'", &[]).unwrap();
    let rows: Vec<_> = (0..100_000).map(|i| format!("({}, '{i}')", i % 1000)).collect();
    c.execute(&format!("INSERT INTO t VALUES {}", rows.join(",")), &[]).unwrap();
    assert_eq!(value(&c, "SELECT count(*) FROM t WHERE s::INTEGER = 99000 + id"), "1000");
    assert_eq!(
        value(&c, "SELECT count(*) FROM silt.layers WHERE kind = 'memtable' AND rows > 0"),
        "0"
    );
}

#[test]
fn plain_literals_are_checked_like_any_others() {
    let c = connect();
    let columns = "id SMALLINT PRIMARY KEY CHECK (id <> -5), s VARCHAR(5) UNIQUE";
    c.execute(&format!("CREATE TABLE u ({columns})"), &[]).unwrap();
    for (verb, last, problem) in [
        ("INSERT", "(40000, NULL)", "out of range"),
        ("INSERT", "(-1, 'too long')", "column \"s\""),
        ("INSERT", "(-5, NULL)", "check constraint"),
        ("INSERT", "(-1, 'a'), (-2, 'a')", "unique"),
        ("INSERT", "(-1, -'a')", "\"a\""),
        ("INSERT", "(-1, nullable)", "nullable"),
        ("INSERT", "(-1, NULL, NULL)", "same length"),
        ("INSERT OR ABORT", "(0, NULL)", "duplicate"),
    ] {
        let sql = format!("{verb} INTO u VALUES {}, {last}", rows(&["NULL"]));
        assert_has(&c.execute(&sql, &[]).unwrap_err().to_string(), &[problem]);
        assert_eq!(value(&c, "SELECT count(*) FROM u"), "0");
    }
}

#[test]
fn the_clauses_of_a_long_insert_hold_for_all_its_rows() {
    let (c, insert) = (connect(), format!("INSERT INTO t VALUES {}", rows(&["'new'"])));
    assert_eq!(c.execute(&format!("{insert} LIMIT 3"), &[]).unwrap(), 3);
    assert_eq!(c.execute(&format!("{insert}, (-1, ?)"), &[Value::Null]).unwrap(), 4001);
    c.execute("DELETE FROM t WHERE id % 2 = 0", &[]).unwrap();
    let added = c.query(&format!("{insert} ON CONFLICT DO NOTHING RETURNING id"), &[]).unwrap();
    assert_eq!(added.count(), ROWS / 2);
    let twice = format!("{insert}, (0, '') ON CONFLICT (id) DO UPDATE SET s = ''");
    assert_has(&c.execute(&twice, &[]).unwrap_err().to_string(), &["twice"]);
}

#[test]
fn a_long_insert_is_one_statement() {
    let (c, insert) = (connect(), format!("INSERT INTO t VALUES {}", rows(&["''"])));
    c.execute("CREATE TABLE u (id INTEGER PRIMARY KEY, next INTEGER REFERENCES u)", &[]).unwrap();
    c.execute(&format!("INSERT INTO u VALUES {}", rows(&["3999"])), &[]).unwrap();
    c.execute(&format!("{insert}, (-1, (SELECT count(*) FROM t)::TEXT)"), &[]).unwrap();
    assert_eq!(value(&c, "DELETE FROM t WHERE id = -1 RETURNING s"), "0");
    c.execute("TRUNCATE t", &[]).unwrap();
    for (last, problem) in [
        ("(NULL, '')", "NOT NULL"),
        ("(1)", "same length"),
        ("(1, 2 3)", "found 3"),
        ("", "syntax error"),
    ] {
        let error = c.execute(&format!("{insert},\n{last}"), &[]).unwrap_err();
        assert_has(&error.to_string(), &[problem]);
        assert_eq!(value(&c, "SELECT count(*) FROM t"), "0");
    }
    let error = c.execute(&format!("{insert},\n('é', 2), (1, 2 3)"), &[]).unwrap_err();
    assert_eq!(error.position(), Some((4001, 17)));
    assert_has(&c.execute(&format!("{insert}; SELECT 1"), &[]).unwrap_err().to_string(), &["more"]);
}

#[test]
fn a_long_script_may_be_in_sqlites_dialect() {
    let (c, rows) = (connect(), rows(&[r"replace('a\nb','\n',char(10))"]).replace("/* ' */", ""));
    let create = "CREATE TABLE [a;'] (id INTEGER, s TEXT)";
    c.execute_batch(&format!(
        "PRAGMA foreign_keys=OFF; BEGIN TRANSACTION; {create}; INSERT INTO [a;'] VALUES {rows}; COMMIT"
    ))
    .unwrap();
    assert_eq!(value(&c, "SELECT count(*) FROM \"a;'\" WHERE s = 'a\nb'"), "4000");
}

#[test]
fn only_the_rows_of_an_insert_may_pass_the_limit_on_tokens() {
    let c = connect();
    let ones = "1,".repeat(1_000_000);
    for sql in [
        format!("SELECT 1 IN ({ones}1)"),
        format!("SELECT {}1", "(SELECT 1),".repeat(60_000)),
        format!("SELECT{}1", " ".repeat(8_000_000)),
        format!("INSERT INTO t VALUES {}, (0, ARRAY[{ones}1])", rows(&["''"])),
    ] {
        let error = c.execute(&sql, &[]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit);
        assert_has(&error.to_string(), &["2000000 tokens"]);
    }
}

#[test]
fn the_limit_on_tokens_is_for_each_statement_of_a_script() {
    let error = connect().execute_batch(&format!("DROP TABLE u; {}", "SELECT 1;".repeat(70_000)));
    assert_eq!(error.unwrap_err().kind(), ErrorKind::NotFound);
}
