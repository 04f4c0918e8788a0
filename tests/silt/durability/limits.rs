//! Past a limit there is an error that names it, and the session goes on. Up to it things work,
//! and are still there after a restart. All on a thread with a small stack.

use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Value, params};
use tempfile::TempDir;

use super::{assert_verifies, rows, text};
use crate::library::setting;
use crate::program::assert_has;

const MB: usize = 1 << 20;

/// Runs `write`, then `check` three times: on the same handle, after a replay, and after a merge.
fn survives(write: impl FnOnce(&Connection) + Send, check: impl Fn(&Connection) + Send) {
    let folder = TempDir::new().unwrap();
    let open = || Database::open(folder.path()).unwrap().connect();
    let test = move || {
        let connection = open();
        write(&connection);
        check(&connection);
        drop(connection);
        check(&open());
        open().execute("VACUUM", &[]).unwrap();
        check(&open());
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, test).unwrap();
    });
    assert_verifies(folder.path());
}

#[track_caller]
fn assert_past_limit(connection: &Connection, sql: &str, params: &[Value], limit: &str) {
    let error = connection.execute(sql, params).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert_has(&error.to_string(), &[limit]);
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

#[test]
fn columns() {
    let create = |count| format!("CREATE TABLE t ({})", list(count, |i| format!("c{i} INTEGER")));
    let write = |c: &Connection| {
        assert_past_limit(c, &create(2001), &[], "2000");
        c.execute(&create(2000), &[]).unwrap();
        assert_past_limit(c, "ALTER TABLE t ADD COLUMN more INTEGER", &[], "2000");
        assert_past_limit(c, "CREATE TABLE u AS SELECT *, 1 AS more FROM t", &[], "2000");
        c.execute(&format!("INSERT INTO t VALUES ({})", list(2000, |i| i.to_string())), &[])
            .unwrap();
    };
    survives(write, |c| assert_eq!(rows(c, "SELECT c0, c1999 FROM t").unwrap(), ["0,1999"]));
}

#[test]
fn keys_and_index_entries() {
    let (fits, long) = ("k".repeat(8000), "k".repeat(8193));
    let write = |c: &Connection| {
        c.execute("CREATE TABLE t (k TEXT PRIMARY KEY, u TEXT UNIQUE, v TEXT)", &[]).unwrap();
        c.execute("INSERT INTO t VALUES ($1, $1, $2)", params![&*fits, &*long]).unwrap();
        for sql in [
            "INSERT INTO t (k) VALUES ($1)",
            "INSERT INTO t (k, u) VALUES ('a', $1)",
            "INSERT INTO t (k) SELECT $1 || i FROM generate_series(1, 3) AS s (i)",
            "INSERT INTO t (k, u) SELECT i::TEXT, $1 || i FROM generate_series(1, 3) AS s (i)",
            "UPDATE t SET k = $1",
            "UPDATE t SET u = $1",
        ] {
            assert_past_limit(c, sql, params![&*long], "8 KB");
        }
        assert_past_limit(c, "CREATE INDEX by_v ON t (v)", &[], "8 KB");
    };
    survives(write, |c| {
        assert!(rows(c, "SELECT * FROM t").unwrap() == [format!("{fits},{fits},{long}")]);
        assert!(c.query_row("SELECT k FROM t WHERE u = ?", params![&*fits]).is_ok());
        assert_eq!(c.query("SELECT k FROM t WHERE k = ?", params![&*long]).unwrap().count(), 0);
    });
}

#[test]
fn parameters() {
    let insert =
        |count| format!("INSERT INTO t VALUES {}", list(count, |_| "(?, ?, ?, ?, ?)".into()));
    let values: Vec<_> = (0..65_540).map(Value::Integer).collect();
    let write = |c: &Connection| {
        c.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, a INT, b INT, c INT, d INT)", &[])
            .unwrap();
        assert_past_limit(c, &insert(13_108), &values, "65535");
        assert_past_limit(c, "SELECT $65536", &[], "65535");
        c.execute(&insert(13_107), &values[..65_535]).unwrap();
    };
    survives(write, |c| {
        assert_eq!(rows(c, "SELECT count(*), max(d) FROM t").unwrap(), ["13107,65534"])
    });
}

#[test]
fn nested_types() {
    let create =
        |depth| format!("CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER{})", "[]".repeat(depth));
    let value = format!("{}7{}", "ARRAY[".repeat(31), "]".repeat(31));
    let write = |c: &Connection| {
        assert_past_limit(c, &create(200), &[], "32");
        c.execute(&create(31), &[]).unwrap();
        c.execute(&format!("INSERT INTO t VALUES (1, {value})"), &[]).unwrap();
    };
    survives(write, |c| assert_has(&rows(c, "SELECT a FROM t WHERE id = 1").unwrap()[0], &["7"]));
}

/// `SILT_LARGEST_MB=256` goes right up to the limits.
#[test]
fn statements_and_values() {
    let size = setting("SILT_LARGEST_MB", 2) as usize * MB;
    let insert = |size| format!("INSERT INTO t VALUES (2, '{}')", "s".repeat(size));
    let write = |c: &Connection| {
        c.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)", &[]).unwrap();
        assert_past_limit(c, &insert(256 * MB), &[], "256 MB");
        let value = |size| [Value::Text("v".repeat(size))];
        assert_past_limit(c, "INSERT INTO t VALUES (1, ?)", &value(256 * MB + 1), "256 MB");
        assert_past_limit(c, "SELECT repeat('silt', 100000000)", &[], "256 MB");
        c.execute("INSERT INTO t VALUES (1, ?)", &value(size)).unwrap();
        c.execute(&insert(size - insert(0).len()), &[]).unwrap();
    };
    survives(write, |c| {
        let expected = [size, size - insert(0).len()].map(|size| size.to_string());
        assert_eq!(rows(c, "SELECT octet_length(v) FROM t ORDER BY id").unwrap(), expected);
    });
}

#[test]
fn statement_timeout_undoes_the_statement_and_no_more() {
    let endless = "SELECT a.i FROM generate_series(1, 1000000) AS a (i), generate_series(1, 1000000) AS b (i)";
    let write = |c: &Connection| {
        c.execute_batch("CREATE TABLE t (i BIGINT); BEGIN; INSERT INTO t VALUES (-1)").unwrap();
        c.execute("SET statement_timeout = '100ms'", &[]).unwrap();
        let recursive =
            "WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i FROM r) SELECT sum(i) FROM r";
        for sql in [
            &format!("SELECT sum(i) FROM ({endless})"),
            &format!("INSERT INTO t {endless}"),
            recursive,
        ] {
            let error = c.execute(sql, &[]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
            assert_has(&error.to_string(), &["statement_timeout"]);
        }
        c.execute("SET statement_timeout = 'none'", &[]).unwrap();
        c.execute("COMMIT", &[]).unwrap();
        // None of them may still hold a thread that the next query needs.
        c.execute("SET statement_timeout = '60s'", &[]).unwrap();
    };
    survives(write, |c| assert_eq!(rows(c, "SELECT * FROM t").unwrap(), ["-1"]));
}

#[test]
fn without_file_access_sql_reaches_no_file() {
    let folder = TempDir::new().unwrap();
    let (input, output) = (folder.path().join("in.csv"), folder.path().join("out.csv"));
    std::fs::write(&input, "a\n1\n").unwrap();
    let (input, output) = (text(&input), text(&output));
    let db = folder.path().join("db");
    let script = format!("CREATE TABLE t (a INTEGER); COPY t FROM '{input}' (HEADER)");
    Database::open(&db).unwrap().connect().execute_batch(&script).unwrap();

    for how in ["builder", "SET file_access = false", "ALTER DATABASE SET file_access = false"] {
        let builder = Database::builder();
        let builder = if how == "builder" { builder.set("file_access", false) } else { builder };
        let db = builder.open(&db).unwrap();
        let connection = db.connect();
        connection.execute(if how == "builder" { "" } else { how }, &[]).unwrap();
        for sql in [
            "SET file_access = true".into(),
            "SET file_access = DEFAULT".into(),
            "RESET file_access".into(),
            "ALTER DATABASE SET file_access = true".into(),
            format!("COPY t FROM '{input}'"),
            format!("COPY t TO '{output}'"),
            format!("COPY (SELECT 1) TO '{output}'"),
            format!("SELECT * FROM '{input}'"),
            format!("SELECT (SELECT a FROM read_csv('{input}'))"),
            format!("EXPLAIN SELECT * FROM read_json('{input}')"),
            format!("INSERT INTO t SELECT * FROM read_parquet('{input}')"),
            format!("CREATE TABLE u AS SELECT * FROM '{input}'"),
        ] {
            assert_has(&connection.execute(&sql, &[]).unwrap_err().to_string(), &["file_access"]);
        }
        if how == "builder" {
            // Storing a default, and taking that back, must not lift what the program asked for.
            connection
                .execute_batch("BEGIN; ALTER DATABASE SET file_access = false; ROLLBACK")
                .unwrap();
            let error = db.connect().execute(&format!("COPY t FROM '{input}'"), &[]).unwrap_err();
            assert_has(&error.to_string(), &["file_access"]);
        }
    }
    assert!(!std::fs::exists(output).unwrap());
}
