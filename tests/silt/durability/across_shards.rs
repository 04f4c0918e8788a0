//! Commits over several shards, by real processes on a disk and on `s3://`.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Operation};
use tempfile::TempDir;

use super::s3::DB;
use super::server::Server;
use super::{Shell, assert_verifies, run_with, silt, text};
use crate::library::{Sql, setting};

const ACCOUNTS: &str = "
    CREATE TABLE account (id BIGINT PRIMARY KEY, cents BIGINT) WITH (shard_by = 'bucket(6, id)');
    CREATE TABLE fee (id BIGINT PRIMARY KEY, cents BIGINT);
    INSERT INTO fee VALUES (1, 0);
    INSERT INTO account SELECT i, 1000 FROM generate_series(0, 23) s (i)";
const TOTAL: &str = "SELECT (SELECT sum(cents) FROM account) + sum(cents) FROM fee";

fn transfer(rng: &mut Rng) -> String {
    let (payer, payee) = (rng.u8(..12), rng.u8(12..24));
    match rng.u8(..3) {
        0 => "UPDATE account SET cents = cents + CASE WHEN id < 12 THEN 1 ELSE -1 END".into(),
        1 => format!("UPDATE account SET id = 23 - id WHERE id IN ({payer}, 23 - {payer})"),
        _ => format!(
            "BEGIN; UPDATE account SET cents = cents - 5 WHERE id = {payer};
             UPDATE account SET cents = cents + 4 WHERE id = {payee};
             UPDATE fee SET cents = cents + 1; COMMIT"
        ),
    }
}

/// Kills a writer again and again, while another process reads the total.
fn kill_often(program: &(dyn Fn() -> Command + Sync), db: &str, kills: u64) {
    let (mut rng, is_over) = (Rng::with_seed(1), &AtomicBool::new(false));
    let mut first = Shell::start(program(), db, &[]);
    first.run(ACCOUNTS);
    first.quit();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (mut shell, mut reads) = (Shell::start(program(), db, &["access=read_only"]), 0);
            while !is_over.load(Ordering::SeqCst) {
                assert_eq!(shell.run(TOTAL), ["24000"]);
                reads += 1;
            }
            reads
        });
        let killing = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..kills {
                let mut writer = Shell::start(program(), db, &["memtable_size=4KB"]);
                assert_eq!(writer.run(TOTAL), ["24000"]);
                (0..2).for_each(|_| drop(writer.run(&transfer(&mut rng))));
                let (mut own, pause) = (rng.fork(), Duration::from_micros(rng.u64(..60_000)));
                std::thread::scope(|scope| {
                    scope.spawn(|| while writer.talk.say(&transfer(&mut own)).is_some() {});
                    std::thread::sleep(pause);
                    writer.process.kill().unwrap();
                });
                assert_eq!(writer.errors(), "");
            }
        }));
        is_over.store(true, Ordering::SeqCst);
        println!("{kills} kills, {} reads", reader.join().unwrap());
        killing.unwrap();
    });
    let verified = run_with(program(), &["verify", db]);
    assert_eq!(verified.status, 0, "{}{}", verified.out, verified.err);
}

#[test]
fn the_total_holds_through_kills_on_a_disk() {
    let folder = TempDir::new().unwrap();
    kill_often(&silt, text(folder.path()), setting("SILT_KILLS", 8));
}

#[test]
fn the_total_holds_through_kills_on_s3() {
    let server = Server::start();
    kill_often(&|| server.silt(), DB, setting("SILT_KILLS", 2));
}

#[test]
fn readers_backups_and_snapshots_split_no_commit_of_busy_writers() {
    let (folder, is_over) = (TempDir::new().unwrap(), &AtomicBool::new(false));
    let open = |name: &str| {
        let builder = Database::builder().set("memtable_size", "64KB").set("busy_timeout", "60s");
        builder.open(folder.path().join(name)).unwrap()
    };
    let database = open("db");
    let reader = database.connect();
    reader.run(ACCOUNTS);
    let write = |connection: Connection, mut rng: Rng| {
        while !is_over.load(Ordering::SeqCst) {
            if let Err(error) = connection.execute_batch(&transfer(&mut rng)) {
                assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
                connection.run("ROLLBACK");
            }
        }
    };
    let totals = std::thread::scope(|scope| {
        for (seed, connection) in (0..).zip([database.connect(), open("db").connect()]) {
            scope.spawn(move || write(connection, Rng::with_seed(seed)));
        }
        let totals = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut totals = Vec::new();
            for round in 0..3 {
                totals.extend((0..10).map(|_| reader.number(TOTAL)));
                reader.run(&format!("CREATE SNAPSHOT s{round}"));
                let at =
                    |table| format!("(SELECT sum(cents) FROM {table} AT (SNAPSHOT => 's{round}'))");
                totals.push(reader.number(&format!("SELECT {} + {}", at("account"), at("fee"))));
                database.backup(folder.path().join(format!("copy{round}"))).unwrap();
                totals.push(open(&format!("copy{round}")).connect().number(TOTAL));
            }
            totals
        }));
        is_over.store(true, Ordering::SeqCst);
        totals.unwrap()
    });
    assert_eq!(totals, [24000; 36]);
    reader.run("VACUUM");
    let decisions = std::fs::read_dir(folder.path().join("db/decisions")).unwrap().count();
    assert!(decisions <= 7, "{decisions} decisions are left for seven shards");
    assert_verifies(&folder.path().join("db"));
}

/// Each of two doctors, in shards of their own, goes off duty if the other is on.
fn assert_no_write_skew(first: &Connection, second: &Connection) {
    first.run("CREATE TABLE duty (ward TEXT PRIMARY KEY, is_on BOOLEAN) WITH (shard_by = 'identity(ward)')");
    first.run("INSERT INTO duty VALUES ('a', true)");
    second.run("INSERT INTO duty VALUES ('b', true)");
    let on_duty = "SELECT count(*) FROM duty WHERE is_on";
    for (one, other) in [("a", "b"), ("c", "d")] {
        for (connection, ward) in [(first, one), (second, other)] {
            connection.run(&format!("BEGIN; {on_duty}; INSERT INTO duty VALUES ('{ward}', false)"));
        }
        first.run("COMMIT");
        second.fails("COMMIT", ErrorKind::Conflict);
    }
    first.run("BEGIN; SELECT * FROM duty WHERE ward = 'a'; INSERT INTO duty VALUES ('c', true)");
    second.run("INSERT INTO duty VALUES ('b', true)");
    first.run("COMMIT");
}

#[test]
fn write_skew_between_a_shard_and_a_definition_is_refused() {
    for (read, change) in [
        ("TABLE flag", "CREATE OR REPLACE VIEW flag AS SELECT 2"),
        ("SELECT f()", "CREATE OR REPLACE FUNCTION f() RETURNS INTEGER RETURN 2"),
        ("SELECT count(*) FROM information_schema.tables", "CREATE TABLE other (n INTEGER)"),
    ] {
        let database = crate::library::database(
            "CREATE TABLE s (id INTEGER PRIMARY KEY) WITH (shard_by = 'bucket(2, id)');
             CREATE VIEW flag AS SELECT 1; CREATE FUNCTION f() RETURNS INTEGER RETURN 1",
        );
        let (first, second) = (database.connect(), database.connect());
        first.run(&format!("BEGIN; {read}; INSERT INTO s VALUES (1)"));
        second.run(&format!("BEGIN; SELECT count(*) FROM s; {change}; COMMIT"));
        first.fails("COMMIT", ErrorKind::Conflict);
    }
}

#[test]
fn write_skew_between_shards_is_refused_on_a_disk() {
    let folder = TempDir::new().unwrap();
    let [first, second] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
    assert_no_write_skew(&first, &second);
}

#[test]
fn write_skew_between_shards_is_refused_on_an_object_store_without_a_takeover() {
    let store = std::sync::Arc::new(object_store::memory::InMemory::new());
    let open = |()| Database::builder().object_store(store.clone()).open("db").unwrap().connect();
    let [first, second] = [(); 2].map(open);
    assert_no_write_skew(&first, &second);
}

#[test]
fn a_feed_of_all_shards_can_be_resumed() {
    let folder = TempDir::new().unwrap();
    let database = Database::builder().set("history", "1 day").open(folder.path()).unwrap();
    let writer = database.connect();
    writer
        .run("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT) WITH (shard_by = 'bucket(4, id)')");
    let (mut position, mut seen) = ("0".to_string(), Vec::new());
    for n in 0..4 {
        writer.run(&format!("INSERT INTO t SELECT i, {n} FROM generate_series(1, 8) s (i); FLUSH"));
        let mut changes = database.changes_from("t", Some(&position)).unwrap();
        // It stops early, so the shards come to be at different commits.
        while let Some(change) = changes.next_timeout(Duration::ZERO).unwrap() {
            seen.push((change.row().get::<i64>(0).unwrap(), change.row().get::<i64>(1).unwrap()));
            position = change.position();
            if change.ends_commit() && n < 3 {
                break;
            }
        }
    }
    seen.sort_by_key(|(id, _)| *id);
    assert_eq!(seen, Vec::from_iter((1..=8).flat_map(|id| (0..4).map(move |n| (id, n)))));

    writer.run("DELETE FROM t WHERE id = 3");
    assert_eq!(writer.text(&format!("SELECT _op, id FROM changes('t', '{position}')")), "delete,3");
    let mut changes = database.changes_from("t", None).unwrap();
    writer.run("TRUNCATE t; INSERT INTO t VALUES (9, 9)");
    let mut next = || changes.next_timeout(Duration::from_secs(60)).unwrap().unwrap().operation();
    assert_eq!([next(), next()], [Operation::Truncate, Operation::Upsert]);
}

#[test]
fn retention_follows_the_slowest_writer_that_is_not_idle() {
    const RETENTION: i64 = 10;
    let folder = TempDir::new().unwrap();
    let mut writers =
        [(); 3].map(|()| Shell::start(silt(), text(folder.path()), &["memtable_size=2KB"]));
    writers[2].run(&format!(
        "CREATE TABLE event (writer INTEGER, n INTEGER, day DATE, PRIMARY KEY (writer, n))
             WITH (shard_by = 'identity(writer)');
         CREATE MATERIALIZED VIEW recent WITH (append_only = true, event_time = 'day',
             retention = '{RETENTION} days', idle_timeout = '3 seconds') AS SELECT n, day FROM event;
         INSERT INTO event VALUES (2, -1, DATE '2030-01-01')"
    ));
    std::thread::sleep(Duration::from_secs(3));
    let reader =
        Database::builder().set("access", "read_only").open(folder.path()).unwrap().connect();
    let (mut rng, mut rows, mut reached, mut frontier) =
        (Rng::with_seed(1), vec![(-1, 0)], [None; 2], 0);
    for n in 0..60 {
        // The second writer is behind the first, and now and then sends a late row.
        let writer = n as usize % 2;
        let day = [20 + n, n - rng.i64(0..15)][writer];
        writers[writer]
            .run(&format!("INSERT INTO event VALUES ({writer}, {n}, DATE '2030-01-01' + {day})"));
        rows.push((n, day));
        reached[writer] = reached[writer].max(Some(day));
        frontier = reached.into_iter().flatten().min().unwrap().max(frontier);
        if n == 40 {
            writers[writer].run("COMPACT event");
        }
        let shown = rows.iter().filter(|(_, day)| *day >= frontier - RETENTION);
        let shown: Vec<_> = shown.map(|(n, _)| n.to_string()).collect();
        assert_eq!(reader.text("SELECT n FROM recent ORDER BY n"), shown.join(" "), "after {n}");
    }
    assert!(frontier > 40);
}

#[cfg(target_os = "linux")]
#[test]
fn more_shards_than_descriptors_can_be_written_and_read() {
    let (shards, folder) = (setting("SILT_SHARDS", 128), TempDir::new().unwrap());
    let run = |script: &str| {
        let mut limited = Command::new("sh");
        limited
            .args(["-c", &format!("ulimit -n {shards} && exec \"$@\""), "sh"])
            .arg(silt().get_program());
        let ran =
            run_with(limited, &[text(folder.path()), "--bail", "--format", "csv", "-c", script]);
        assert_eq!((ran.status, &*ran.err), (0, ""));
        ran.out.lines().last().unwrap().to_owned()
    };
    let total = "SELECT sum(n) FROM t";
    let create = format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT) WITH (shard_by = 'identity(id)');
         INSERT INTO t SELECT i, 1 FROM generate_series(1, {shards}) s (i); FLUSH; {total}"
    );
    assert_eq!(run(&create), shards.to_string());
    assert_eq!(run(&format!("{total}; UPDATE t SET n = 2; {total}")), (2 * shards).to_string());
}

#[test]
fn a_shard_that_a_transaction_did_not_find_stays_empty_for_it() {
    let folder = TempDir::new().unwrap();
    let open = || Database::open(folder.path()).unwrap().connect();
    let reader = open();
    reader.run(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT) WITH (shard_by = 'identity(k)');
         CREATE TABLE counts (n BIGINT); INSERT INTO t VALUES (1, 0)",
    );
    reader.run("BEGIN; INSERT INTO counts SELECT count(*) FROM t");
    open().run("BEGIN; UPDATE t SET v = 1; INSERT INTO t VALUES (7, 7); COMMIT");
    assert_eq!(reader.number("SELECT count(*) FROM t WHERE k = 7"), 0);
    assert_eq!(reader.number("SELECT sum(k + v) FROM t"), 1);
    reader.fails("COMMIT", ErrorKind::Conflict);
}

#[test]
fn a_reader_sees_no_commit_without_those_that_it_read() {
    let folder = TempDir::new().unwrap();
    let [reader, writer] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
    writer.run(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT) WITH (shard_by = 'identity(k)');
         INSERT INTO t VALUES (1, 0), (2, 0)",
    );
    reader.run("BEGIN; SELECT v FROM t WHERE k = 1");
    writer.run("UPDATE t SET v = 1 WHERE k = 1");
    writer.run("UPDATE t SET v = (SELECT v FROM t WHERE k = 1) WHERE k = 2");
    assert_eq!(reader.number("SELECT v FROM t WHERE k = 2"), 0);
}
