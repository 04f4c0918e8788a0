//! Reading in one process while another writes.

use std::time::{Duration, Instant};

use siltdb::ErrorKind;
use siltdb::blocking::Database;
use tempfile::TempDir;

use super::{Shell, contents, ledger, rows, silt, text};
use crate::library::{Sql, read_only, setting};

fn writer(folder: &TempDir) -> Shell {
    let mut shell = Shell::start(silt(), text(folder.path()), &[ledger::SMALL]);
    shell.run(ledger::SCHEMA);
    shell
}

#[test]
fn a_reader_sees_only_whole_commits() {
    let folder = TempDir::new().unwrap();
    let (mut writer, last) = (writer(&folder), setting("SILT_FOLLOWED_COMMITS", 60));
    let reader = read_only(folder.path()).unwrap();
    let mut seen = vec![0];
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| ledger::write(&mut writer.talk, 0, last));
        while !writing.is_finished() {
            // A handle that keeps up, and one that starts from nothing.
            seen.push(ledger::read(reader.connect()));
            seen.push(ledger::read(read_only(folder.path()).unwrap().connect()));
        }
    });
    assert!(seen.is_sorted(), "{seen:?}");
    assert_eq!(ledger::read(reader.connect()), last);
    writer.quit();
    seen.dedup();
    println!("{} different versions were read", seen.len());
}

#[test]
fn a_statement_sees_every_commit_acknowledged_before_it() {
    let folder = TempDir::new().unwrap();
    let mut writer = writer(&folder);
    let reader = Database::open(folder.path()).unwrap().connect();
    for n in 1..=40 {
        assert_eq!(ledger::write(&mut writer.talk, n - 1, n), n);
        assert_eq!(rows(&reader, "SELECT n FROM progress WHERE id = 0").unwrap(), [n.to_string()]);
    }
}

#[test]
fn a_transaction_keeps_its_files_through_vacuum_and_then_lets_them_go() {
    let folder = TempDir::new().unwrap();
    let mut writer = writer(&folder);
    ledger::write(&mut writer.talk, 0, 18);
    let mut reader = read_only(folder.path()).unwrap().connect();
    let transaction = reader.transaction().unwrap();
    ledger::write(&mut writer.talk, 18, 30);
    writer.run("DROP TABLE this; DROP TABLE that; DROP TABLE progress");
    // The pin must outlast the handle's own, and the writer that it was taken from.
    std::thread::sleep(Duration::from_millis(1600));
    writer.quit();
    let vacuum =
        || Database::open(folder.path()).unwrap().connect().execute("VACUUM", &[]).unwrap();
    vacuum();
    assert_eq!(ledger::check(|sql| rows(&transaction, sql).unwrap()), 18);

    drop(transaction);
    let deadline = Instant::now() + Duration::from_secs(30);
    while contents(folder.path()).keys().any(|path| text(path).ends_with(".parquet")) {
        assert!(Instant::now() < deadline, "an idle reader keeps files for ever");
        std::thread::sleep(Duration::from_millis(100));
        vacuum();
    }
}

#[test]
fn a_second_writer_is_told_who_has_the_turn_and_gets_it_when_that_dies() {
    let folder = TempDir::new().unwrap();
    let mut first = writer(&folder);
    first.run("BEGIN IMMEDIATE");
    let second = Database::builder().set("busy_timeout", "20ms").open(folder.path()).unwrap();
    let error = second.connect().execute_batch(&ledger::commit(1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Busy);
    assert!(error.to_string().contains(&format!("process {}", first.process.id())), "{error}");
    drop(first);
    second.connect().execute_batch(&ledger::commit(1)).unwrap();
    assert_eq!(ledger::read(second.connect()), 1);
}

#[test]
fn reading_changes_no_byte() {
    let folder = TempDir::new().unwrap();
    ledger::write(&mut writer(&folder).talk, 0, 15);
    let before = contents(folder.path());
    assert_eq!(ledger::read(Database::open(folder.path()).unwrap().connect()), 15);
    let refused = read_only(folder.path()).unwrap().connect().execute("VACUUM", &[]);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::ReadOnly);
    assert!(before == contents(folder.path()));
}

#[test]
fn a_transaction_from_before_the_claim_is_checked_against_what_replay_found() {
    let cases = [
        ("INSERT INTO t VALUES (1); FLUSH", true),
        ("INSERT INTO t VALUES (2)", false),
        ("INSERT INTO t VALUES (2); FLUSH", false),
        ("INSERT INTO t VALUES (2); DELETE FROM t; VACUUM", false),
    ];
    for (meanwhile, commits) in cases {
        let folder = TempDir::new().unwrap();
        let [first, late] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
        first.run("CREATE TABLE t (id INTEGER PRIMARY KEY)");
        late.run("BEGIN");
        first.run(meanwhile);
        drop(first);
        late.run("INSERT INTO t VALUES (2)");
        let outcome = late.execute("COMMIT", &[]).map(drop).map_err(|error| error.kind());
        assert_eq!(outcome, if commits { Ok(()) } else { Err(ErrorKind::Conflict) }, "{meanwhile}");
    }
}

/// The follower has rows 1 and 2 in one memtable, which its claim cannot keep.
#[test]
fn a_transaction_from_before_the_claim_sees_conflicts_after_it() {
    let folder = TempDir::new().unwrap();
    let first = Database::open(folder.path()).unwrap().connect();
    first.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
    let second = Database::open(folder.path()).unwrap();
    first.run("FLUSH; INSERT INTO t VALUES (2)");
    let (early, late) = (second.connect(), second.connect());
    early.run("BEGIN");
    drop(first);
    late.run("INSERT INTO t VALUES (3); FLUSH");
    early.run("INSERT INTO t VALUES (3)");
    early.fails("COMMIT", ErrorKind::Conflict);
}

#[test]
fn a_timeout_ends_the_wait_for_another_writer() {
    let folder = TempDir::new().unwrap();
    let [first, second] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
    first.run("CREATE TABLE t (id INTEGER PRIMARY KEY); BEGIN IMMEDIATE");
    second.run("SET busy_timeout = '5 minutes'; SET statement_timeout = '50ms'");
    second.fails("INSERT INTO t VALUES (1)", ErrorKind::Cancelled);
}
