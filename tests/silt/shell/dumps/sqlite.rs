//! What SQLite's dumps hold that does not arrive as it is written, and its way to rebuild a table.

use siltdb::blocking::Database;

use crate::program::{Desk, assert_has};

fn dump(body: &str) -> String {
    format!("PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n{body}\nCOMMIT;\n")
}

/// The result of `query` after a dump with this `body`, which must load with no message.
#[track_caller]
fn after(body: &str, query: &str) -> String {
    Desk::new().csv(":memory:", &(dump(body) + query))
}

#[track_caller]
fn assert_refused(body: &str, parts: &[&str]) {
    let desk = Desk::new();
    let ran = desk.run(&["db"], dump(body));
    assert_eq!((ran.status, &*desk.csv("db", ".tables")), (1, ""), "{body}");
    assert_has(&ran.err, parts);
}

#[test]
fn values_settle_the_type_of_a_column_that_declares_none() {
    let body =
        "CREATE TABLE t (a, b ANY DEFAULT 1 CHECK (b < 99), c MONEY, d NUM, e TEXT, f STRING);
        INSERT INTO t VALUES(NULL,9,4,7,NULL,'x');
        INSERT INTO t VALUES(9,2.5,11.25,1.6e-19,X'89504e','y');
        INSERT INTO t VALUES(10,10,NULL,2,NULL,NULL);";
    let types =
        "SELECT pg_typeof(a), pg_typeof(b), pg_typeof(c), pg_typeof(d), pg_typeof(e), pg_typeof(f)
        FROM t LIMIT 1; SELECT max(a), sum(b), max(c), min(d), max(length(e)) FROM t;
        INSERT INTO t DEFAULT VALUES RETURNING b";
    assert_eq!(
        after(body, types),
        "bigint,double,numeric,double,bytea,text\n10,21.5,11.25,1.6e-19,3\n1\n"
    );
    assert_refused(&format!("{body} INSERT INTO t (b) VALUES(100);"), &["check"]);
}

#[test]
fn a_column_of_numbers_and_text_is_text_with_a_warning() {
    let desk = Desk::new();
    let body = "CREATE TABLE kv (v); INSERT INTO kv VALUES(10); INSERT INTO kv VALUES('on');
        INSERT INTO kv VALUES(9); CREATE VIEW is_on AS SELECT count(*) FROM kv WHERE v = 'on';
        CREATE VIEW high AS SELECT v FROM kv WHERE v > 9;";
    let ran = desk.run(&["db"], dump(body));
    assert_eq!(
        ran.err.matches("warning: column \"v\" of \"kv\" holds its numbers as text").count(),
        1
    );
    assert_has(&ran.err, &["view \"high\"", "cannot tell a number from a text"]);
    assert_eq!(desk.csv("db", "TABLE is_on; SELECT v FROM kv ORDER BY v"), "1\n10\n9\non\n");
}

#[test]
fn numbers_in_a_column_of_times_are_counts_since_1970_or_julian_days() {
    let body = "CREATE TABLE t (s DATETIME, ms TIMESTAMP, jd DATETIME, d DATE, clock TIME);
        INSERT INTO t VALUES(1709546400,1709546400250,2460373.75,1709510400,'10:00:00+05:00');
        INSERT INTO t VALUES(60,0,NULL,NULL,NULL);";
    assert_eq!(
        after(body, "SELECT * FROM t ORDER BY s"),
        "1970-01-01 00:01:00,1970-01-01 00:00:00,,,\n\
         2024-03-04 10:00:00,2024-03-04 10:00:00.25,2024-03-04 06:00:00,2024-03-04,05:00:00\n"
    );
}

#[test]
fn a_value_that_would_change_is_refused() {
    for (column, value, problem) in [
        ("a DATETIME", "20240304", "what the time 20240304 counts"),
        ("a DATE", "'03/04/2024'", "which number is the day"),
        ("a DATE", "'2023-02-30'", "2023-02-30"),
        ("a DECIMAL(10,2)", "2.5e-13", "would change"),
        ("a INT", "X'01'", "would change"),
        ("a INT PRIMARY KEY", "NULL", "NOT NULL"),
    ] {
        assert_refused(
            &format!("CREATE TABLE t ({column}); INSERT INTO t VALUES({value});"),
            &[problem],
        );
    }
}

#[test]
fn defaults_and_checks_keep_their_meaning() {
    let body =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, token TEXT DEFAULT (lower(hex(randomblob(16)))),
        seconds INTEGER DEFAULT (strftime('%s', 'now')), at DATETIME DEFAULT (unixepoch()),
        due DATE DEFAULT (date('2024-01-31', '+1 month')), done TINYINT(1) DEFAULT false,
        code TEXT DEFAULT 007 CHECK (code GLOB '[0-9]*' AND substr(code, -1) <> '5'));";
    let insert = "INSERT INTO t DEFAULT VALUES RETURNING length(token),
        abs(seconds - extract(epoch FROM at)) < 2, due, done, code";
    assert_eq!(after(body, insert), "32,true,2024-03-02,0,7\n");
    assert_refused(&format!("{body} INSERT INTO t (code) VALUES('15');"), &["check"]);
    assert_refused("CREATE TABLE t (a TEXT CHECK (a REGEXP 'x'));", &["table \"t\"", "REGEXP"]);
}

#[test]
fn generated_columns_take_no_values_and_get_the_types_of_their_expressions() {
    let body =
        "CREATE TABLE t (a INT, half AS (a / 2), s TEXT, last TEXT AS (substr(s, -1)) STORED, u);
        INSERT INTO t VALUES(7,'abc',1); INSERT INTO t VALUES(20,'d',2.5);";
    assert_eq!(after(body, "SELECT max(half), min(last), sum(u) FROM t"), "10,c,3.5\n");
    assert_refused("CREATE TABLE t (a, b AS (a > 5)); INSERT INTO t VALUES(1);", &["generated"]);
}

#[test]
fn a_column_that_ignores_case_does_so_in_its_views_and_indexes() {
    let body = "CREATE TABLE t (name TEXT COLLATE NOCASE, n INT COLLATE NOCASE, UNIQUE (name));
        INSERT INTO t VALUES('Ada',1); INSERT INTO t VALUES('bob',0);
        CREATE UNIQUE INDEX ones ON t (n DESC) WHERE n AND name <> 'BOB';
        CREATE VIEW v AS SELECT name, coalesce(name, '') AS plain FROM t;";
    let counts =
        "SELECT count(*) FROM v WHERE name = 'ADA'; SELECT count(*) FROM v WHERE plain = 'ADA'";
    assert_eq!(after(body, counts), "1\n0\n");
    assert_refused(&format!("{body} INSERT INTO t VALUES('ADA',2);"), &["duplicate"]);
    assert_refused(&format!("{body} INSERT INTO t VALUES('Cy',1);"), &["ones"]);
}

#[test]
fn keys_may_be_written_as_only_sqlite_allows() {
    let desk = Desk::new();
    let body = "CREATE TABLE t (user TEXT NOT NULL ON CONFLICT ABORT, n INT,
          PRIMARY KEY (n) CONSTRAINT one UNIQUE (user) ON CONFLICT REPLACE);
        CREATE INDEX i ON t (user, n COLLATE NOCASE); INSERT INTO t VALUES('a',1);";
    let ran = desk.run(&["db"], dump(body));
    assert_eq!(ran.status, 0, "{}", ran.err);
    assert_has(&ran.err, &["warning: in t a conflict is an error, despite ON CONFLICT REPLACE"]);
    assert_has(&desk.run(&["db"], "INSERT INTO t VALUES ('a', 2)").err, &["\"one\""]);
}

#[test]
fn triggers_do_what_they_do_in_sqlite() {
    let body = "CREATE TABLE card (no TEXT, uses INT DEFAULT 0, ok BOOLEAN, seen DATETIME);
        CREATE TRIGGER early AFTER INSERT ON card WHEN new.ok BEGIN
          INSERT INTO log VALUES (NULL, substr(new.no, -4) || 7 / 2, new.uses / 0);
          UPDATE card SET seen = datetime('2024-01-31', '+1 month'), ok = 0 WHERE rowid = new.rowid;
          INSERT INTO tally VALUES (new.ok, 1) ON CONFLICT (k) DO UPDATE SET n = n + excluded.n * '2';
        END;
        CREATE TABLE log (id INTEGER PRIMARY KEY, what TEXT, n INT);
        CREATE TABLE tally (k INT PRIMARY KEY, n INT);
        CREATE VIEW cards AS SELECT no FROM card;
        CREATE TRIGGER adds INSTEAD OF INSERT ON cards BEGIN
          SELECT CASE WHEN new.no NOT GLOB '[0-9]*' THEN RAISE(ABORT, 'it''s no number') END;
          SELECT RAISE(IGNORE) WHERE new.no = 123456 OR new.no = '0';
          INSERT OR IGNORE INTO card (no, ok) SELECT new.no, 1 UNION ALL SELECT 5, 0;
        END;
        CREATE TRIGGER tidies BEFORE DELETE ON card BEGIN
          DELETE FROM log WHERE what LIKE old.no || '%' AND NOT old.ok;
          UPDATE tally SET n = -n - c.total FROM (SELECT count(*) AS total FROM log) AS c;
        END;";
    let writes = "INSERT INTO cards VALUES ('123456'), ('0'), ('77');
        DELETE FROM card WHERE no = '77';";
    let reads = "SELECT concat_ws(' ', no, CAST(ok AS INTEGER), seen) FROM card
        UNION ALL SELECT concat_ws(' ', id, what, n) FROM log
        UNION ALL SELECT concat_ws(' ', k, n) FROM tally ORDER BY 1";
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite.execute_batch(&format!("{body}{writes}")).unwrap();
    let mut theirs = sqlite.prepare(reads).unwrap();
    let theirs = theirs.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let theirs: String = theirs.map(|row| row.unwrap() + "\n").collect();
    assert_eq!(after(body, &format!("{writes}{reads}")), theirs);
    assert_refused(&format!("{body} INSERT INTO cards VALUES ('x');"), &["it's no number"]);
}

#[test]
fn the_list_of_what_was_left_out_has_first_causes_only() {
    let desk = Desk::new();
    let body = "CREATE TABLE t (a TEXT); INSERT INTO t VALUES('x');
        CREATE TABLE child (a TEXT REFERENCES t (a));
        INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql)VALUES('table','f','f',0,'…');
        CREATE TABLE IF NOT EXISTS 'f_segdir'(end_block INTEGER); INSERT INTO f_segdir VALUES('0 31');
        CREATE VIEW early AS SELECT * FROM late; CREATE VIEW late AS SELECT * FROM odd;
        CREATE VIEW odd AS SELECT soundex(a) FROM t; CREATE VIEW found AS SELECT * FROM f;
        CREATE INDEX by_sound ON t (soundex(a));";
    let ran = desk.run(&["db"], dump(body));
    assert_eq!((ran.status, ran.err.matches("not found").count()), (1, 0), "{}", ran.err);
    assert_has(
        &ran.err,
        &[
            "virtual table \"f\" (line 5): Silt has no virtual tables",
            "and so without view \"found\"",
            "view \"odd\", index \"by_sound\" (line 8): function \"soundex\"",
            "and so without view \"early\", view \"late\"",
            "a foreign key of table \"child\": ",
        ],
    );
    assert_eq!(desk.csv("db", ".tables"), "child\nt\n");
}

#[test]
fn without_bail_a_table_has_all_of_its_rows_or_none() {
    let desk = Desk::new();
    let body = "CREATE TABLE a (n INT); INSERT INTO a VALUES(1); INSERT INTO a VALUES('x');
        INSERT INTO a VALUES(3); CREATE TABLE b (n INT); INSERT INTO b VALUES(1);";
    let ran = desk.run(&["db"], format!(".bail off\n{}", dump(body)));
    assert_has(&ran.err, &["the rows of \"a\""]);
    assert_eq!(desk.csv("db", "SELECT count(*) FROM a; SELECT count(*) FROM b"), "0\n1\n");
}

const LIBRARY: &str = "
    CREATE TABLE author (id INTEGER PRIMARY KEY, name TEXT, mentor INTEGER REFERENCES author,
      CONSTRAINT one_name UNIQUE (name));
    CREATE TABLE book (author INTEGER REFERENCES author ON DELETE CASCADE);
    CREATE VIEW names AS SELECT name FROM author; CREATE VIEW first AS SELECT min(name) FROM names;
    INSERT INTO author VALUES (1, 'Ada', NULL), (2, 'Tom', 1); INSERT INTO book VALUES (1), (2);";
const REBUILD: &str = "
    CREATE TABLE new_author (id INTEGER PRIMARY KEY, name TEXT NOT NULL, born INTEGER,
      mentor INTEGER REFERENCES author, CONSTRAINT one_name UNIQUE (name));
    INSERT INTO new_author (id, name, mentor) SELECT id, name, mentor FROM author;
    DROP TABLE author; ALTER TABLE new_author RENAME TO author; PRAGMA foreign_key_check;";

#[test]
fn a_table_can_be_rebuilt_under_its_foreign_keys_and_views() {
    for (begin, end) in [("BEGIN TRANSACTION;", "COMMIT;"), ("BEGIN;", "COMMIT;"), ("", "")] {
        let conn = Database::open(":memory:").unwrap().connect();
        conn.execute_batch(LIBRARY).unwrap();
        let script =
            format!("PRAGMA foreign_keys=OFF; {begin} {REBUILD} {end} PRAGMA foreign_keys=ON;");
        (0..2).for_each(|_| conn.execute_batch(&script).unwrap());
        let text = |sql| conn.query_row(sql, &[]).unwrap().values()[0].to_string();
        assert_eq!([text("SELECT count(*) FROM book"), text("TABLE first")], ["2", "Ada"]);
        conn.execute("INSERT INTO book VALUES (3)", &[]).unwrap_err();
        conn.execute("INSERT INTO author SELECT * FROM author", &[]).unwrap_err();
        conn.execute("UPDATE author SET mentor = 9", &[]).unwrap_err();
        conn.execute("DELETE FROM author WHERE id = 2", &[]).unwrap();
        assert_eq!(text("SELECT count(*) FROM book"), "1");
    }
}

#[test]
fn a_rebuild_that_loses_a_parent_commits_nothing() {
    let desk = Desk::new();
    desk.csv("db", LIBRARY);
    let ran = desk.run(&["db"], dump(&REBUILD.replace("FROM author", "FROM author WHERE id = 1")));
    assert_has(&ran.err, &["nothing was committed", "book_author_fkey"]);
    assert_eq!(desk.csv("db", "SELECT count(*) FROM names; DELETE FROM author; TABLE book"), "2\n");
}

#[test]
fn a_column_with_no_type_and_no_values_is_not_compared_as_text() {
    let desk = Desk::new();
    let script =
        "CREATE TABLE e (x, y CHECK (5 < y)); CREATE VIEW big AS SELECT 1 FROM e WHERE x > 5;";
    assert_has(&desk.run(&["db"], dump(script)).err, &["view \"big\""]);
    assert_has(&desk.run(&["db"], "INSERT INTO e VALUES (NULL, 3)").err, &["check"]);
}
