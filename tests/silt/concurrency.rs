//! Many threads on one database, with flushes and merges under way.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, Result, params};
use tempfile::TempDir;

use crate::library::Sql;

const THREADS: u64 = 8;

fn open(folder: &TempDir) -> Database {
    Database::builder().set("memtable_size", "16KB").open(folder.path()).unwrap()
}

/// Runs `write` on each of eight threads, and each of `others` over and over until those end.
fn alongside(
    database: &Database,
    write: impl Fn(Connection, u64) + Sync,
    others: &[fn(&Connection)],
) {
    let (done, write) = (&AtomicBool::new(false), &write);
    thread::scope(|scope| {
        for other in others {
            scope.spawn(move || {
                while !done.load(Ordering::SeqCst) {
                    other(&database.connect());
                }
            });
        }
        let writers: Vec<_> =
            (0..THREADS).map(|n| scope.spawn(move || write(database.connect(), n))).collect();
        let outcomes: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        done.store(true, Ordering::SeqCst);
        assert!(outcomes.iter().all(|outcome| outcome.is_ok()));
    });
}

fn transfer(connection: &mut Connection, from: u8, to: u8, cents: i64) -> Result<()> {
    let transaction = connection.transaction()?;
    for (id, change) in [(from, -cents), (to, cents)] {
        let id = i32::from(id);
        let row = transaction.query_row("SELECT cents FROM account WHERE id = ?", params![id])?;
        let balance = row.get::<i64>(0)? + change;
        transaction.execute("INSERT INTO account VALUES (?, ?)", params![id, balance])?;
    }
    transaction.execute("INSERT INTO journal (cents) VALUES (?)", params![cents])?;
    transaction.commit()
}

#[test]
fn every_snapshot_has_the_same_total_while_money_moves() {
    const TRANSFERS: u64 = 150;
    let folder = TempDir::new().unwrap();
    let database = open(&folder);
    database.connect().run(
        "CREATE TABLE account (id INTEGER PRIMARY KEY, cents BIGINT NOT NULL);
         CREATE TABLE journal (id BIGSERIAL PRIMARY KEY, cents BIGINT);
         INSERT INTO account SELECT i, 100 FROM generate_series(0, 39) s(i)",
    );
    let write = |mut connection: Connection, seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..TRANSFERS {
            let (from, to, cents) = (random.u8(..40), random.u8(..40), random.i64(1..50));
            while let Err(error) = transfer(&mut connection, from, to, cents) {
                assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
            }
        }
    };
    let scan: fn(&Connection) =
        |c| assert_eq!(c.text("SELECT count(*), sum(cents) FROM account"), "40,4000");
    let look_up: fn(&Connection) = |c| {
        c.run("BEGIN");
        let balances =
            (0..40).map(|id| c.number(&format!("SELECT cents FROM account WHERE id = {id}")));
        assert_eq!(balances.sum::<i64>(), 4000);
    };
    alongside(&database, write, &[scan, look_up, |c| c.run("FLUSH; FLUSH account; VACUUM")]);
    assert!(database.connect().number("SELECT value FROM silt.metrics WHERE name = 'merges'") > 0);

    database.close().unwrap();
    let connection = open(&folder).connect();
    scan(&connection);
    assert_eq!(connection.number("SELECT count(*) FROM journal") as u64, THREADS * TRANSFERS);
}

#[test]
fn a_lone_update_never_fails_and_loses_no_count() {
    for (short_path, times) in [(true, 1000), (false, 50)] {
        let folder = TempDir::new().unwrap();
        let database = open(&folder);
        database
            .connect()
            .run("CREATE TABLE t (id INTEGER PRIMARY KEY, n BIGINT); INSERT INTO t VALUES (1, 0)");
        let write = |connection: Connection, _| {
            connection.run(&format!("SET short_path = {short_path}"));
            let update = connection.prepare("UPDATE t SET n = n + 1").unwrap();
            (0..times).for_each(|_| assert_eq!(update.execute(&[]).unwrap(), 1));
        };
        alongside(&database, write, &[]);
        assert_eq!(database.connect().number("SELECT n FROM t") as u64, THREADS * times);
    }
}

#[test]
fn racing_inserts_get_distinct_keys_and_one_wins_each_unique_value() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder);
    database.connect().run("CREATE TABLE t (id INTEGER PRIMARY KEY, name INTEGER UNIQUE)");
    let write = |connection: Connection, _| {
        for name in 0..200 {
            if let Err(error) = connection.execute("INSERT INTO t (name) VALUES (?)", params![name])
            {
                assert_eq!(error.kind(), ErrorKind::Constraint, "{error}");
            }
        }
    };
    alongside(&database, write, &[|c| c.run("COMPACT")]);
    assert_eq!(database.connect().text("SELECT count(*), count(DISTINCT name) FROM t"), "200,200");
}

#[test]
fn writes_go_on_while_the_schema_changes() {
    let folder = TempDir::new().unwrap();
    let database = open(&folder);
    database.connect().run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, a INTEGER)");
    let write = |connection: Connection, thread: u64| {
        let insert = connection.prepare("INSERT INTO t (id, n) VALUES (?, 1)").unwrap();
        (0..200).for_each(|i| assert_eq!(insert.execute(params![thread * 200 + i]).unwrap(), 1));
    };
    let change: fn(&Connection) = |c| {
        c.run("ALTER TABLE t DROP COLUMN a, ADD COLUMN a INTEGER DEFAULT 2");
        c.run("ALTER TABLE t ALTER COLUMN a TYPE TEXT; ALTER TABLE t ALTER COLUMN a TYPE INTEGER");
    };
    alongside(&database, write, &[change]);
    assert_eq!(database.connect().text("SELECT count(*), sum(n), sum(a) FROM t"), "1600,1600,3200");
}
