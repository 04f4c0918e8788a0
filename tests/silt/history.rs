//! The change stream, how long the past is kept, and the files that hold it.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use siltdb::blocking::{Changes, Connection, Database};
use siltdb::{ErrorKind, Operation, params};
use tempfile::TempDir;

use crate::library::{Sql, database, files, read_only, setting};
use crate::program::assert_has;
use crate::search::assert_damage_is_named;

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT)";
const KEEP: &str = "ALTER DATABASE SET history = '1 hour'";
const VIEW: &str = "CREATE MATERIALIZED VIEW seen WITH (append_only = true) AS SELECT * FROM t";

/// Only a test that fails waits so long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The next change: its version, operation and key, and whether it ends its commit.
fn next(changes: &mut Changes) -> String {
    let change = changes.next_timeout(PATIENCE).unwrap().expect("no change came");
    let operation = match change.operation() {
        Operation::Upsert => "upsert",
        Operation::Delete => "delete",
        Operation::Truncate => "truncate",
        _ => "something else",
    };
    let id: siltdb::Value = change.row().get("id").unwrap();
    let id = if id.is_null() { String::new() } else { format!(" {id}") };
    let end = if change.ends_commit() { "." } else { "," };
    format!("{} {operation}{id}{end}", change.version())
}

fn assert_is_quiet(changes: &mut Changes) {
    assert!(changes.next_timeout(Duration::from_millis(20)).unwrap().is_none());
}

#[test]
fn a_stream_resumes_from_any_version_after_a_reopen() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(folder.path()).unwrap();
    database.connect().run(&format!(
        "{KEEP}; {TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b'); FLUSH; CREATE TABLE u (a INT);
         DELETE FROM t WHERE id = 1; TRUNCATE t; VACUUM; INSERT INTO t VALUES (3, 'c')"
    ));
    database.close().unwrap();

    let database = Database::open(folder.path()).unwrap();
    let all = ["3 upsert 1,", "3 upsert 2.", "5 delete 1.", "6 truncate.", "7 upsert 3."];
    for (after, skipped) in [(2, 0), (3, 2), (4, 2), (5, 3), (6, 4), (7, 5)] {
        let mut changes = database.changes("t", after).unwrap();
        for expected in &all[skipped..] {
            assert_eq!(next(&mut changes), *expected, "after version {after}");
        }
        assert_is_quiet(&mut changes);
    }
}

#[test]
fn a_stream_waits_for_commits_and_needs_no_history_for_them() {
    let database = database(TABLE);
    let mut changes = database.changes("t", 1).unwrap();
    assert_is_quiet(&mut changes);
    let connection = database.connect();
    connection.run("BEGIN; INSERT INTO t VALUES (99, 'never')");
    assert_is_quiet(&mut changes);
    connection.run("ROLLBACK");
    let writing = std::thread::spawn(move || {
        for id in 2..=20 {
            let maintenance = if id % 6 == 0 { "; VACUUM" } else { "" };
            connection.run(&format!("INSERT INTO t VALUES ({id}, 'n{id}'){maintenance}"));
        }
    });
    for id in 2..20 {
        assert_eq!(next(&mut changes), format!("{id} upsert {id}."));
    }
    writing.join().unwrap();
    let last = changes.next().unwrap().unwrap();
    assert_eq!(last.row().get::<String>("note").unwrap(), "n20");
    assert_is_quiet(&mut changes);
}

#[test]
fn a_follower_streams_the_writers_commits() {
    let folder = TempDir::new().unwrap();
    let writer = Database::open(folder.path()).unwrap().connect();
    writer.run(&format!("{KEEP}; {TABLE}; INSERT INTO t VALUES (1, 'a')"));
    let follower = read_only(folder.path()).unwrap();
    let mut changes = follower.changes("t", 2).unwrap();
    assert_eq!(next(&mut changes), "3 upsert 1.");
    assert_is_quiet(&mut changes);
    writer.run("INSERT INTO t VALUES (2, 'b'); VACUUM; DELETE FROM t WHERE id = 1");
    assert_eq!(next(&mut changes), "4 upsert 2.");
    assert_eq!(next(&mut changes), "5 delete 1.");
    assert_is_quiet(&mut changes);
}

#[tokio::test]
async fn an_async_stream_loses_nothing_when_a_wait_is_given_up() {
    let database = siltdb::Database::open(":memory:").await.unwrap();
    let connection = database.connect();
    connection.execute_batch(TABLE).await.unwrap();
    let mut changes = Box::pin(database.changes("t", 1).await.unwrap());
    for id in 2..5_u64 {
        assert!(tokio::time::timeout(Duration::from_millis(20), changes.next()).await.is_err());
        connection.execute("INSERT INTO t VALUES (?, 'a')", params![id]).await.unwrap();
        let change = tokio::time::timeout(PATIENCE, changes.next()).await.unwrap();
        let change = change.unwrap().unwrap();
        assert_eq!((change.version(), change.row().get::<u64>("id").unwrap()), (id, id));
    }
}

#[test]
fn a_stream_refuses_what_it_cannot_give_whole() {
    let database = database(TABLE);
    let connection = database.connect();
    (2..=13).for_each(|id| connection.run(&format!("INSERT INTO t VALUES ({id}, 'a')")));
    connection.run("VACUUM");
    let refusal = |table: &str, after: u64| {
        let first = database.changes(table, after).and_then(|mut all| all.next_timeout(PATIENCE));
        first.map(drop).unwrap_err()
    };
    assert_eq!(refusal("absent", 13).kind(), ErrorKind::NotFound);
    for after in [4, 99] {
        assert_has(&refusal("t", after).to_string(), &["13"]);
    }
}

fn error_of(connection: &Connection, sql: &str) -> String {
    connection.execute(sql, &[]).expect_err(sql).to_string()
}

#[test]
fn a_version_out_of_reach_is_an_error_with_the_range() {
    let connection = database(TABLE).connect();
    let insert = |id: i64| connection.run(&format!("INSERT INTO t VALUES ({id}, 'a')"));
    (2..=22).for_each(insert);
    connection.run(&format!("VACUUM; {KEEP}"));
    (24..=37).for_each(insert);
    connection.run("VACUUM");
    assert_eq!(connection.number("SELECT max(id) FROM t AT (VERSION => 23)"), 22);
    // The version before the one that turned history on may or may not count.
    let range = regex::Regex::new(r"\b2[23]\b.*\b37\b").unwrap();
    for source in ["t AT (VERSION => 5)", "t AT (VERSION => 99)", "changes('t', 5)"] {
        let error = error_of(&connection, &format!("SELECT * FROM {source}"));
        assert!(range.is_match(&error), "{error}");
    }
}

#[test]
fn versions_expire_and_snapshots_do_not() {
    let connection = database("ALTER DATABASE SET history = '1 second'").connect();
    connection.run(&format!(
        "{TABLE}; INSERT INTO t VALUES (1, 'old'); CREATE SNAPSHOT s; UPDATE t SET note = 'newer'"
    ));
    std::thread::sleep(Duration::from_millis(1100));
    connection.run("UPDATE t SET note = 'newest'; VACUUM");
    assert_has(&error_of(&connection, "SELECT * FROM changes('t', 2)"), &["version"]);
    assert_has(&error_of(&connection, "SELECT * FROM t AT (VERSION => 2)"), &["version"]);
    assert_eq!(connection.text("SELECT note FROM t AT (VERSION => 5)"), "newest");
    assert_eq!(connection.text("SELECT note FROM t AT (SNAPSHOT => 's')"), "old");
}

#[test]
fn a_time_means_the_last_version_before_it() {
    let connection = database(&format!("{KEEP}; {TABLE}")).connect();
    let mut moments = Vec::new();
    for id in 0..4 {
        // No commit shares its microsecond with a moment.
        std::thread::sleep(Duration::from_millis(2));
        moments.push(chrono::Utc::now().format("%Y-%m-%d %H:%M:%S%.6f+00").to_string());
        std::thread::sleep(Duration::from_millis(2));
        connection.run(&format!("INSERT INTO t VALUES ({id}, 'a')"));
        if id == 1 {
            connection.run("VACUUM");
        }
    }
    for (rows, moment) in moments.iter().enumerate() {
        let sql = format!("SELECT count(*) FROM t AT (TIMESTAMP => '{moment}')");
        assert_eq!(connection.number(&sql), rows as i64, "{sql}");
    }
    error_of(&connection, "SELECT * FROM t AT (TIMESTAMP => '2001-01-01 00:00:00')");
}

#[test]
fn the_segments_of_a_view_log_follow_its_bytes_and_not_its_flushes() {
    let flushes = setting("SILT_FLUSHES", 300) as i64;
    let connection = database(&format!("{TABLE}; {VIEW}")).connect();
    for n in 1..=flushes {
        connection.run(&format!("INSERT INTO t VALUES ({}, '{n}'); FLUSH", n % 10));
    }
    let figure = |name: &str| connection.number(&format!("SELECT {name} FROM silt.view_logs"));
    let (segments, bytes) = (figure("segments"), figure("bytes"));
    assert!((1..=64 + bytes / 16_384).contains(&segments), "{segments} segments, {bytes} bytes");
    assert_eq!((figure("rows"), figure("unflushed_rows")), (flushes, 0));
    assert_eq!(
        connection.text("SELECT count(*), sum(note::BIGINT) FROM seen"),
        format!("{flushes},{}", flushes * (flushes + 1) / 2)
    );
}

/// Leaves out zeros, with which the log is written ahead.
fn space(folder: &Path) -> usize {
    let used = |path| std::fs::read(path).unwrap().into_iter().filter(|&byte| byte != 0).count();
    files(folder, "*").into_iter().map(used).sum()
}

#[test]
fn dropping_what_holds_the_past_gives_its_space_back() {
    let holders = [
        ("CREATE SNAPSHOT s", "DROP SNAPSHOT s"),
        (KEEP, "ALTER DATABASE SET history = '0'"),
        (VIEW, "DROP MATERIALIZED VIEW seen"),
    ];
    for (hold, release) in holders {
        let folder = TempDir::new().unwrap();
        let database = Database::builder().set("memtable_size", "64KB").open(folder.path());
        let connection = database.unwrap().connect();
        connection.run(&format!(
            "{TABLE}; INSERT INTO t SELECT i, md5(i::TEXT) || md5((-i)::TEXT)
                 FROM generate_series(1, 4000) s(i);
             COMPACT; {hold}; TRUNCATE t; VACUUM"
        ));
        // The hashes are 128,000 bytes, however they are compressed.
        let held = space(folder.path());
        assert!(held > 120_000, "{hold} holds {held} bytes");
        connection.run(&format!("{release}; VACUUM"));
        let left = space(folder.path());
        assert!(left < 20_000, "{release} leaves {left} bytes");
    }
}

#[test]
fn a_backup_has_the_history_the_snapshots_and_the_view_logs() {
    let (folder, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let database = Database::open(folder.path()).unwrap();
    database.connect().run(&format!(
        "{KEEP}; {TABLE}; {VIEW}; INSERT INTO t VALUES (1, 'a'), (2, 'b'); CREATE SNAPSHOT s;
         DELETE FROM t WHERE id = 1; UPDATE t SET note = 'c'; VACUUM; INSERT INTO t VALUES (3, 'd')"
    ));
    database.backup(copy.path()).unwrap();
    database.close().unwrap();
    for place in [folder.path(), copy.path()] {
        let problems = Database::verify(place).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
        let connection = Database::open(place).unwrap().connect();
        connection.run("INSERT INTO t VALUES (4, 'e'); VACUUM");
        let notes = |from: &str| connection.text(&format!("SELECT note FROM {from} ORDER BY 1"));
        assert_eq!(notes("t AT (SNAPSHOT => 's')"), "a b");
        assert_eq!(notes("t AT (VERSION => 5)"), "b");
        assert_eq!(notes("seen"), "a b c d e");
        assert_eq!(
            connection.text("SELECT _version, _op, id FROM changes('t', 3) ORDER BY 1, 3"),
            "4,upsert,1 4,upsert,2 5,delete,1 6,upsert,2 7,upsert,3 8,upsert,4"
        );
    }
}

#[test]
fn damage_to_a_view_log_or_a_snapshot_is_named() {
    let cases = [
        (VIEW, "*.segments", "SELECT * FROM seen"),
        ("CREATE SNAPSHOT s", "*.image", "SELECT * FROM t AT (SNAPSHOT => 's')"),
        // A file that only the snapshot needs.
        ("CREATE SNAPSHOT s", "*.parquet", "SELECT * FROM t AT (SNAPSHOT => 's')"),
    ];
    for (hold, pattern, sql) in cases {
        let folder = TempDir::new().unwrap();
        let database = Database::open(folder.path()).unwrap();
        database.connect().run(&format!(
            "{TABLE}; INSERT INTO t VALUES (1, 'a'), (2, 'b'); {hold}; TRUNCATE t; VACUUM"
        ));
        database.close().unwrap();
        assert_damage_is_named(folder.path(), pattern, sql);
    }
}

#[test]
fn a_scan_skips_segments_by_event_time() {
    let connection = database(
        "SET auto_compact = false; CREATE TABLE t (id INTEGER PRIMARY KEY, ts TIMESTAMP);
         CREATE MATERIALIZED VIEW seen WITH (append_only = true, event_time = 'ts')
             AS SELECT * FROM t",
    )
    .connect();
    for month in 1..=3 {
        connection.run(&format!("INSERT INTO t VALUES ({month}, '2020-0{month}-01'); FLUSH"));
    }
    assert_eq!(connection.number("SELECT segments FROM silt.view_logs"), 3);
    for (test, ids, pruned) in [("=", "2", 2), (">", "3", 2), (">=", "2 3", 1), ("<=", "1 2", 1)] {
        let sql = format!("SELECT id FROM seen WHERE ts {test} TIMESTAMP '2020-02-01' ORDER BY id");
        assert_eq!(connection.text(&sql), ids);
        let plan = connection.text(&format!("EXPLAIN {sql}"));
        assert_has(&plan, &[&format!("segments_pruned={pruned}")]);
    }
}

#[test]
fn the_definition_of_a_view_follows_its_table() {
    let table =
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER, s STRUCT(x INTEGER))";
    let connection = database(&format!("{table};
         CREATE MATERIALIZED VIEW seen WITH (append_only = true) AS SELECT *, t.a - b AS gap, s.x FROM t WHERE a > 1;
         ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME s.x TO y;
         ALTER TABLE t ADD z TEXT; ALTER TABLE t RENAME TO u")).connect();
    let query = connection.text("SELECT view_definition FROM information_schema.views");
    connection.run(&format!(
        "CREATE MATERIALIZED VIEW again (id, a, b, s, gap, x) WITH (append_only = true) AS {query};
         INSERT INTO u VALUES (1, 5, 2, {{'y': 9}}, 'z'), (2, 0, 7, NULL, 'z')"
    ));
    for view in ["seen", "again"] {
        assert_eq!(
            connection.text(&format!("SELECT concat(id, a, b, s.x, gap, x) FROM {view}")),
            "152939"
        );
    }
}

#[test]
fn the_period_is_stored_however_it_was_set() {
    for (opened_with, first) in [(Some("7 days"), ""), (None, "SET history = '7 days'")] {
        let folder = TempDir::new().unwrap();
        let builder = match opened_with {
            Some(period) => Database::builder().set("history", period),
            None => Database::builder(),
        };
        let connection = builder.open(folder.path()).unwrap().connect();
        connection.run(first);
        connection.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
        let version = connection.number("SELECT current_version()");
        drop(connection);

        let next = Database::open(folder.path()).unwrap().connect();
        next.run("DELETE FROM t; VACUUM");
        assert_eq!(next.text("SHOW history"), "604800000ms");
        assert_eq!(next.text(&format!("SELECT id FROM t AT (VERSION => {version})")), "1");
    }
}

#[test]
fn a_period_is_stored_by_a_writer_that_commits_nothing_and_not_by_a_reader() {
    let folder = TempDir::new().unwrap();
    let stored_after = |period: &str, sql: &str| {
        Database::builder().set("history", period).open(folder.path()).unwrap().connect().run(sql);
        Database::open(folder.path()).unwrap().connect().text("SHOW history")
    };
    assert_eq!(stored_after("1 hour", "VACUUM"), "3600000ms");
    assert_eq!(stored_after("0", "SELECT 1"), "3600000ms");
    assert_eq!(stored_after("2 hours", "ALTER DATABASE SET history = '1s'; VACUUM"), "1000ms");
}
