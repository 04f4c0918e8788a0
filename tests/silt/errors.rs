//! What an error tells a program: its SQLSTATE, and the constraint that was violated.

use siltdb::Error;
use siltdb::blocking::Connection;

use crate::library::{Sql, database};

const SCHEMA: &str = "
    CREATE TABLE parent (id INTEGER PRIMARY KEY, code VARCHAR(3) CONSTRAINT one_code UNIQUE);
    CREATE TABLE child (id INTEGER PRIMARY KEY, n INTEGER NOT NULL CONSTRAINT positive CHECK (n > 0),
                        parent INTEGER CONSTRAINT has_parent REFERENCES parent);
    CREATE VIEW codes AS SELECT code FROM parent;
    INSERT INTO parent VALUES (1, 'a'), (2, 'b');
    INSERT INTO child VALUES (1, 1, 1)";

/// Each code is the one that PostgreSQL 15 gives.
const CODES: [(&str, &str); 33] = [
    ("0A000", "CREATE VIEW locked AS SELECT * FROM parent FOR UPDATE"),
    ("21000", "SELECT (SELECT id FROM parent)"),
    ("21000", "INSERT INTO parent VALUES (5), (5) ON CONFLICT (id) DO UPDATE SET code = 'z'"),
    ("22001", "INSERT INTO parent VALUES (3, 'long')"),
    ("22003", "SELECT 2147483647 + id FROM parent"),
    ("22003", "INSERT INTO parent VALUES (3000000000)"),
    ("22003", "SELECT '3000000000'::INTEGER"),
    ("22007", "SELECT 'soon'::DATE"),
    ("22008", "SELECT make_date(2024, 2, 30)"),
    ("22012", "SELECT 1 / (id - 1) FROM parent"),
    ("22012", "SELECT 1.5 % 0"),
    ("2201B", "SELECT code ~ '(' FROM parent"),
    ("22P02", "SELECT code::INTEGER FROM parent"),
    ("23502", "INSERT INTO child VALUES (2, NULL)"),
    ("23503", "INSERT INTO child VALUES (2, 1, 9)"),
    ("23505", "UPDATE parent SET code = 'a'"),
    ("23514", "UPDATE child SET n = 0"),
    ("25P01", "SAVEPOINT s"),
    ("2BP01", "DROP TABLE parent"),
    ("42601", "SELECT 'open"),
    ("42601", "SELEC 1"),
    ("42701", "ALTER TABLE parent ADD COLUMN code TEXT"),
    ("42702", "SELECT id FROM parent, child"),
    ("42703", "SELECT nothing FROM parent"),
    ("42703", "UPDATE parent SET nothing = 1"),
    ("42803", "SELECT code, count(*) FROM parent"),
    ("42804", "SELECT 1 FROM parent WHERE id"),
    ("42883", "SELECT nothing(1)"),
    ("42883", "SELECT id + true FROM parent"),
    ("42P01", "SELECT * FROM nothing"),
    ("42P01", "DELETE FROM nothing"),
    ("42P07", "CREATE TABLE parent (id INTEGER)"),
    ("42P10", "INSERT INTO child VALUES (2, 2, 2) ON CONFLICT (n) DO NOTHING"),
];

fn error_of(conn: &Connection, sql: &str) -> Error {
    conn.execute(sql, &[]).expect_err(sql)
}

#[test]
fn common_errors_have_the_sqlstate_of_postgresql() {
    let conn = database(SCHEMA).connect();
    for short_path in [true, false] {
        conn.run(&format!("SET short_path = {short_path}"));
        let found = CODES.map(|(_, sql)| (error_of(&conn, sql).sqlstate(), sql));
        let wrong: Vec<_> = found.iter().filter(|found| !CODES.contains(found)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

#[test]
fn errors_of_transactions_have_their_sqlstate() {
    let db = database(SCHEMA);
    let (first, second) = (db.connect(), db.connect());
    first.run("BEGIN READ ONLY");
    assert_eq!(error_of(&first, "DELETE FROM child").sqlstate(), "25006");
    assert_eq!(error_of(&first, "BEGIN").sqlstate(), "25001");
    first.run("ROLLBACK; BEGIN; UPDATE child SET n = 2");
    second.run("UPDATE child SET n = 3");
    assert_eq!(error_of(&first, "COMMIT").sqlstate(), "40001");
    first.run("SET statement_timeout = '10ms'");
    let endless = "SELECT count(*) FROM generate_series(1, 1000000000000) s(i) WHERE i % 7 = 9";
    assert_eq!(error_of(&first, endless).sqlstate(), "57014");
}

#[test]
fn a_violation_names_its_constraint_and_its_table() {
    let conn = database(SCHEMA).connect();
    conn.run("SET on_conflict = 'error'");
    for (sql, constraint, table) in [
        ("INSERT INTO parent VALUES (1, 'c')", Some("parent_pkey"), Some("parent")),
        ("INSERT INTO parent VALUES (3, 'a')", Some("one_code"), Some("parent")),
        ("INSERT INTO child VALUES (2, 0)", Some("positive"), Some("child")),
        ("INSERT INTO child VALUES (2, 1, 9)", Some("has_parent"), Some("child")),
        ("DELETE FROM parent", Some("has_parent"), Some("child")),
        ("INSERT INTO child VALUES (2, NULL)", None, Some("child")),
        ("SELECT 1 / 0", None, None),
    ] {
        let error = error_of(&conn, sql);
        assert_eq!((error.constraint(), error.table()), (constraint, table), "{sql}");
    }
}
