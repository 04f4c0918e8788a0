//! Random views and random writes, by threads of two processes. Each live view `live<n>` has a plain
//! twin `plain<n>`, and after every commit, and inside transactions, the two must have the same rows.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Database};

use super::queries::{TABLES, pick, query};
use crate::library::{Sql, setting};

const VIEWS: usize = 4;
const KEYS: i32 = 10;
/// By each of four threads, for each set of views.
const COMMITS: u64 = 26;
/// Tells the test that it is the second process, and gives it its folder and its seed.
const HELPER: &str = "SILT_LIVE_HELPER";

fn definition(rng: &mut Rng, number: usize) -> [String; 2] {
    let query = query(rng, number, 1);
    [
        format!("CREATE VIEW plain{number} AS {}", query.replace("{}", "plain")),
        format!(
            "CREATE MATERIALIZED VIEW live{number} WITH (live = true) AS {}",
            query.replace("{}", "live")
        ),
    ]
}

fn write(rng: &mut Rng) -> String {
    let (table, key) = (pick(rng, &TABLES), rng.i32(0..KEYS));
    let mut value =
        |most| if rng.u8(..6) == 0 { "NULL".into() } else { rng.u8(..most).to_string() };
    let (g, x) = (value(4), value(9));
    match rng.u8(..20) {
        0..=8 => format!("INSERT INTO {table} (k, g, x) VALUES ({key}, {g}, {x})"),
        9 | 10 => format!("UPDATE {table} SET x = {x} WHERE g = {key} % 4"),
        11 => format!("UPDATE {table} SET g = {g} WHERE k > {key}"),
        12 => format!("UPDATE {table} SET k = {KEYS} - 1 - k"),
        13..=15 => format!("DELETE FROM {table} WHERE k = {key}"),
        16 => format!("DELETE FROM {table} WHERE g = {g}"),
        17 => format!(
            "INSERT INTO {table} (k, g, x) SELECT k, x % 4, {x} FROM {}",
            pick(rng, &TABLES)
        ),
        18 => format!(
            "INSERT INTO {table} (k, g, x) VALUES ({key}, 1, 1) ON CONFLICT (k) DO UPDATE SET x = {x}"
        ),
        _ => format!("INSERT INTO fed VALUES ({key}, {x})"),
    }
}

fn change_of_schema(rng: &mut Rng) -> Vec<String> {
    let (table, last) = (pick(rng, &TABLES), VIEWS - 1);
    let alter = |action: &str| format!("ALTER TABLE {table} {action}");
    match rng.u8(..7) {
        0 => vec![format!("TRUNCATE {table}"), write(rng)],
        1 => vec![
            alter("RENAME x TO y"),
            format!("UPDATE {table} SET y = g"),
            alter("RENAME y TO x"),
        ],
        2 => vec![write(rng), alter("ALTER x TYPE BIGINT"), write(rng)],
        3 => vec![
            alter("DROP COLUMN IF EXISTS extra"),
            write(rng),
            alter("ADD extra TEXT DEFAULT 'e'"),
        ],
        4 => vec![format!("CREATE INDEX IF NOT EXISTS {table}_g ON {table} (g, x)")],
        5 => vec![format!("DROP INDEX IF EXISTS {table}_g")],
        _ => {
            let dropped =
                [format!("DROP VIEW plain{last}"), format!("DROP MATERIALIZED VIEW live{last}")];
            [&[write(rng)][..], &dropped, &definition(rng, last), &[write(rng)]].concat()
        }
    }
}

/// The connection must be in a transaction.
fn check(connection: &Connection) {
    for number in 0..VIEWS {
        let sorted = |prefix: &str| {
            let rows = connection.values(&format!("SELECT * FROM {prefix}{number}"));
            let mut rows: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
            rows.sort();
            rows
        };
        let (live, plain) = (sorted("live"), sorted("plain"));
        assert_eq!(live, plain, "{}", connection.text(&format!("SHOW CREATE VIEW plain{number}")));
    }
}

fn transaction(connection: &Connection, rng: &mut Rng) -> siltdb::Result<bool> {
    let run = |sql: &str| connection.execute(sql, &[]).map(drop);
    match rng.u8(..40) {
        0..=17 => return run(&write(rng)).map(|()| true),
        18 => return run(pick(rng, &["FLUSH", "FLUSH", "COMPACT"])).map(|()| false),
        _ => {}
    }
    let mut statements: Vec<_> = (0..rng.u8(1..5)).map(|_| write(rng)).collect();
    let level =
        pick(rng, &["SERIALIZABLE", "REPEATABLE READ", "REPEATABLE READ", "READ COMMITTED"]);
    match rng.u8(..10) {
        0 => statements = change_of_schema(rng),
        1 | 2 => statements.extend([
            "SAVEPOINT s".into(),
            write(rng),
            "ROLLBACK TO s".into(),
            write(rng),
        ]),
        _ => {}
    }
    run(&format!("BEGIN ISOLATION LEVEL {level}"))?;
    statements.iter().try_for_each(|sql| run(sql))?;
    if rng.u8(..4) == 0 && level != "READ COMMITTED" {
        check(connection);
    }
    let commits = rng.u8(..8) > 0;
    run(if commits { "COMMIT" } else { "ROLLBACK" }).map(|()| commits)
}

fn work(database: &Database, mut rng: Rng, commits: u64) {
    let (connection, mut committed) = (database.connect(), 0);
    while committed < commits {
        match transaction(&connection, &mut rng) {
            Ok(has_committed) => committed += u64::from(has_committed),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Conflict, "{error}"),
        }
        assert!(!connection.in_transaction());
        connection.run("BEGIN READ ONLY");
        check(&connection);
        connection.run("COMMIT");
    }
}

/// Two threads, which reopen the database half way.
fn process(folder: &Path, seed: u64) {
    let mut rng = Rng::with_seed(seed);
    for _ in 0..2 {
        let builder = Database::builder().set("busy_timeout", "120s").set("durability", "buffered");
        let database =
            builder.set("memtable_size", pick(&mut rng, &["4KB", "1MB"])).open(folder).unwrap();
        std::thread::scope(|scope| {
            for rng in [rng.fork(), rng.fork()] {
                scope.spawn(|| work(&database, rng, COMMITS / 2));
            }
        });
        database.close().unwrap();
    }
}

/// `SILT_COMMITS=100000` is the long run, and `SILT_SEED` starts it elsewhere.
#[test]
fn every_view_equals_its_query_after_every_commit() {
    if let Ok(given) = std::env::var(HELPER) {
        let (seed, folder) = given.split_once(' ').unwrap();
        return process(folder.as_ref(), seed.parse().unwrap());
    }
    let first = setting("SILT_SEED", 0);
    for seed in first..first + setting("SILT_COMMITS", 400).div_ceil(4 * COMMITS) {
        eprintln!("seed {seed}");
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let connection = Database::open(folder.path()).unwrap().connect();
        for table in TABLES {
            connection.run(&format!(
                "CREATE TABLE {table} (k INTEGER PRIMARY KEY, g INTEGER, x INTEGER)"
            ));
        }
        connection.run(
            "CREATE TABLE fed (k INTEGER, x INTEGER);
             CREATE TRIGGER feed AFTER INSERT ON fed BEGIN
                 DELETE FROM a WHERE k = NEW.k; UPDATE b SET g = NEW.x % 4 WHERE k >= NEW.k;
             END",
        );
        (0..20).for_each(|_| connection.run(&write(&mut rng)));
        (0..VIEWS)
            .flat_map(|number| definition(&mut rng, number))
            .for_each(|sql| connection.run(&sql));
        drop(connection);

        let mut helper = Command::new(std::env::current_exe().unwrap());
        helper.args(["--exact", "live::model::every_view_equals_its_query_after_every_commit"]);
        helper.env(HELPER, format!("{} {}", rng.u64(..), folder.path().display()));
        std::thread::scope(|scope| {
            let helper = scope.spawn(|| helper.output().unwrap());
            process(folder.path(), rng.u64(..));
            let (status, said) = helper.join().map(|ran| (ran.status, ran.stdout)).unwrap();
            let said = String::from_utf8_lossy(&said);
            assert!(status.success() && said.contains("1 passed"), "{said}");
        });
        let problems = Database::verify(folder.path()).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
    }
}
