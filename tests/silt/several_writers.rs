//! Several handles that write one folder. Each has its own memory and locks, as a process does.

use std::fs::File;

use siltdb::ErrorKind::{Busy, Conflict, Constraint, Io};
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

use crate::durability::{assert_verifies, contents, text};
use crate::library::Sql;
use crate::program::assert_has;

fn connect<const N: usize>(folder: &TempDir) -> [Connection; N] {
    let builder =
        || Database::builder().set("memtable_size", "4KB").set("busy_timeout", "1 minute");
    [(); N].map(|()| builder().open(folder.path()).unwrap().connect())
}

fn find(folder: &TempDir, pattern: &str) -> Vec<std::path::PathBuf> {
    glob::glob(&format!("{}/shards/*/{pattern}", text(folder.path())))
        .unwrap()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn keys_sequences_and_constraints_hold_through_flushes_and_merges() {
    let folder = TempDir::new().unwrap();
    let connections = connect::<4>(&folder);
    connections[0].run(
        "CREATE SEQUENCE ticket;
         CREATE TABLE t (id BIGINT PRIMARY KEY, ticket BIGINT DEFAULT nextval('ticket'), slot INTEGER UNIQUE);
         CREATE TABLE keyless (n INTEGER);
         CREATE MATERIALIZED VIEW seen WITH (append_only = true) AS SELECT n FROM keyless",
    );
    std::thread::scope(|scope| {
        for (number, connection) in connections.iter().enumerate() {
            scope.spawn(move || {
                for slot in 0..150 {
                    connection.run(&format!(
                        "INSERT INTO t (slot) VALUES (NULL); INSERT INTO keyless VALUES ({slot})"
                    ));
                    if let Err(error) =
                        connection.execute(&format!("INSERT INTO t (slot) VALUES ({slot})"), &[])
                    {
                        assert_eq!(error.kind(), Constraint, "{error}");
                    }
                    if slot % 50 == 49 {
                        connection.run(
                            ["FLUSH", "COMPACT", "VACUUM", "CREATE INDEX ON t (ticket)"][number],
                        );
                    }
                }
            });
        }
    });
    for connection in connections.iter().chain(&connect::<1>(&folder)) {
        assert_eq!(
            connection.text("SELECT count(*), count(DISTINCT ticket), count(slot) FROM t"),
            "750,750,150"
        );
        assert_eq!(
            connection.text("SELECT count(*), (SELECT count(*) FROM seen) FROM keyless"),
            "600,600"
        );
    }
    assert_verifies(folder.path());
    drop(connections);
    assert_eq!(find(&folder, "writers/*"), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_handle_joins_one_whose_threads_are_committing() {
    for _ in 0..10 {
        let folder = TempDir::new().unwrap();
        let first = Database::open(folder.path()).unwrap();
        let watcher = first.connect();
        watcher.run("CREATE TABLE t (id INTEGER PRIMARY KEY)");
        let add = |connection: Connection, start: i64| {
            (start..start + 40)
                .for_each(|id| connection.run(&format!("INSERT INTO t VALUES ({id})")));
        };
        std::thread::scope(|scope| {
            let threads = [0, 40, 80, 120].map(|start| {
                let connection = first.connect();
                scope.spawn(move || add(connection, start))
            });
            while watcher.number("SELECT count(*) FROM t") < 8 && !threads[0].is_finished() {}
            let [newcomer] = connect(&folder);
            add(newcomer, 160);
        });
        assert_eq!(watcher.text("SELECT count(*), max(id) FROM t"), "200,199");
        assert_verifies(folder.path());
    }
}

#[test]
fn definitions_settings_and_snapshots_reach_the_others_at_once() {
    let folder = TempDir::new().unwrap();
    let [a, b] = connect(&folder);
    a.run("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    b.run("INSERT INTO t VALUES (1)");
    a.run(
        "ALTER DATABASE SET on_conflict = 'error'; CREATE SNAPSHOT one; INSERT INTO t VALUES (2)",
    );
    b.fails("INSERT INTO t VALUES (2)", Constraint);
    assert_eq!(b.text("SELECT * FROM t AT (SNAPSHOT => 'one')"), "1");
    a.run("CREATE TABLE spread (id INTEGER PRIMARY KEY) WITH (shard_by = 'bucket(2, id)')");
    b.run("INSERT INTO spread VALUES (1), (2), (3)");
    a.run("INSERT INTO spread VALUES (4), (5), (6)");
    assert_eq!(b.number("SELECT sum(id) FROM spread"), 21);
}

#[test]
fn a_sequence_starts_afresh_after_another_handles_was_rolled_back() {
    let folder = TempDir::new().unwrap();
    let [a, b] = connect(&folder);
    a.run("BEGIN; CREATE SEQUENCE s; SELECT setval('s', 40); ROLLBACK");
    b.run("CREATE SEQUENCE s MINVALUE -9223372036854775808 START -9223372036854775808");
    assert_eq!([&a, &b].map(|each| each.number("SELECT nextval('s')")), [i64::MIN, i64::MIN + 1]);
}

#[test]
fn a_transaction_keeps_its_snapshot_and_its_files_while_another_handle_vacuums() {
    let folder = TempDir::new().unwrap();
    let [a, b] = connect(&folder);
    a.run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); CREATE TABLE u (id INTEGER PRIMARY KEY)");
    a.run("INSERT INTO t SELECT i, 1 FROM generate_series(1, 500) s(i); COMPACT");
    a.run("BEGIN; INSERT INTO u SELECT * FROM generate_series(1, 5000)");
    for _ in 0..3 {
        b.run("UPDATE t SET n = n + 1; VACUUM");
    }
    assert_eq!(a.text("SELECT sum(n), (SELECT count(*) FROM u) FROM t"), "500,5000");
    a.fails("COMMIT", Conflict);
    a.run("BEGIN; INSERT INTO u SELECT * FROM generate_series(1, 5000)");
    b.run("UPDATE t SET n = n + 1; VACUUM");
    a.run("COMMIT");
    assert_eq!(b.text("SELECT sum(n), (SELECT count(*) FROM u) FROM t"), "2500,5000");
    assert_verifies(folder.path());
}

#[test]
fn an_idle_writer_does_not_keep_what_vacuum_erases() {
    let folder = TempDir::new().unwrap();
    let [idle, busy] = connect(&folder);
    idle.run("CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT)");
    idle.run("INSERT INTO t VALUES (1, 'a secret'); FLUSH; INSERT INTO t VALUES (2, 'a secret')");
    busy.run("DELETE FROM t");
    let is_erased = |_| {
        busy.run("VACUUM");
        !contents(folder.path())
            .values()
            .any(|bytes| bytes.windows(8).any(|run| run == b"a secret"))
    };
    assert!((0..20).any(is_erased));
    assert_eq!(idle.text("TABLE t"), "");
}

/// The first release takes this lock exclusively before it writes, and keeps it.
#[test]
fn the_first_release_and_this_one_do_not_both_write() {
    let folder = TempDir::new().unwrap();
    let connection =
        Database::builder().set("busy_timeout", "20ms").open(folder.path()).unwrap().connect();
    let old_release = File::open(folder.path().join("SILT")).unwrap();
    old_release.lock().unwrap();
    let error = connection.fails("CREATE TABLE t (n INTEGER)", Busy);
    assert_has(&error.to_string(), &["is writing to", "Silt 0.1"]);
    old_release.unlock().unwrap();
    connection.run("CREATE TABLE t (n INTEGER)");
    assert!(old_release.try_lock().is_err());
    drop(connection);
    old_release.try_lock().unwrap();
}

#[test]
fn deleting_the_writers_files_lets_nobody_take_the_turn_from_its_holder() {
    let folder = TempDir::new().unwrap();
    let [a, b] = connect(&folder);
    b.run("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    a.run("BEGIN IMMEDIATE; INSERT INTO t VALUES (1)");
    find(&folder, "writers/*").iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_has(&b.fails("INSERT INTO t VALUES (2)", Io).to_string(), &[".pin", "missing"]);
    a.run("COMMIT");
    drop((a, b));
    assert_eq!(connect::<1>(&folder)[0].text("TABLE t"), "1");
}

#[test]
fn a_file_that_another_writer_met_before_its_commit_stays_for_its_readers() {
    let folder = TempDir::new().unwrap();
    let [loader, idle, reader] = connect(&folder);
    idle.run("CREATE TABLE t (id BIGINT PRIMARY KEY); CREATE TABLE other (id BIGINT)");
    loader.run("BEGIN; INSERT INTO t SELECT * FROM generate_series(1, 5000)");
    idle.run("INSERT INTO other VALUES (1); VACUUM");
    loader.run("COMMIT; FLUSH");
    reader.run("BEGIN READ ONLY; SELECT * FROM other");
    loader.run("DELETE FROM t WHERE id = 5; VACUUM");
    idle.run("VACUUM");
    assert_eq!(reader.number("SELECT sum(id) FROM t"), 5000 * 5001 / 2);
}
