//! Copies between folders, and out of memory. Those to and from S3 are in `s3`.

use siltdb::blocking::Database;
use siltdb::{ErrorKind, params};
use tempfile::TempDir;

use super::damage::{SAMPLE, answers, lay_out, of_kind};
use super::{Shell, assert_verifies, contents, ledger, rows, run_with, silt, text};
use crate::library::read_only;
use crate::program::assert_has;

#[test]
fn a_backup_of_a_live_database_has_whole_commits_and_takes_more() {
    let folder = TempDir::new().unwrap();
    let db = folder.path().join("db");
    let mut writer = Shell::start(silt(), text(&db), &[ledger::SMALL]);
    writer.run(ledger::SCHEMA);
    for round in 0..3 {
        let (before, copy) = (round * 20, folder.path().join(format!("copy{round}")));
        std::thread::scope(|scope| {
            ledger::write(&mut writer.talk, before, before + 8);
            scope.spawn(|| ledger::write(&mut writer.talk, before + 8, before + 20));
            let ran = run_with(silt(), &["backup", text(&db), text(&copy)]);
            assert_eq!((ran.status, &*ran.out, &*ran.err), (0, "", ""));
        });
        let restored = Database::open(&copy).unwrap();
        let done = ledger::read(restored.connect());
        assert!(done >= before + 8);
        restored.connect().execute_batch(&format!("{}; VACUUM", ledger::commit(done + 1))).unwrap();
        assert_eq!(ledger::read(restored.connect()), done + 1);
        assert_verifies(&copy);
    }
    assert_eq!(ledger::read_in(&mut writer), 60);
}

#[test]
fn every_kind_of_file_is_copied() {
    let (source, copy) = (lay_out(&SAMPLE.unclosed), TempDir::new().unwrap());
    read_only(source.path()).unwrap().backup(copy.path()).unwrap();
    assert!(answers(&read_only(copy.path()).unwrap().connect()).unwrap() == SAMPLE.answers);
}

#[test]
fn a_database_in_memory_can_be_saved() {
    let (db, folder) = (Database::open(":memory:").unwrap(), TempDir::new().unwrap());
    db.backup(folder.path().join("empty")).unwrap();
    assert_verifies(&folder.path().join("empty"));
    let script = "SET durability = 'buffered'; CREATE TABLE t (id SERIAL PRIMARY KEY, a TEXT);
        INSERT INTO t (a) VALUES ('flushed'); FLUSH; INSERT INTO t (a) VALUES ('buffered')";
    db.connect().execute_batch(script).unwrap();
    db.backup(folder.path().join("copy")).unwrap();
    assert_eq!(db.backup(":memory:").unwrap_err().kind(), ErrorKind::InvalidValue);

    let copy = Database::open(folder.path().join("copy")).unwrap().connect();
    copy.execute("INSERT INTO t (a) VALUES (?)", params!["new"]).unwrap();
    assert_eq!(
        rows(&copy, "SELECT * FROM t WHERE id > 0").unwrap(),
        ["1,flushed", "2,buffered", "3,new"]
    );
}

#[test]
fn a_backup_overwrites_nothing() {
    let (source, other) = (lay_out(&SAMPLE.closed), lay_out(&SAMPLE.unclosed));
    for destination in [&source, &other] {
        let before = contents(destination.path());
        let error = read_only(source.path()).unwrap().backup(destination.path()).unwrap_err();
        assert_has(&error.to_string(), &[text(destination.path()), "is not empty"]);
        assert!(before == contents(destination.path()));
    }
}

#[test]
fn damage_fails_a_backup_whose_remains_cannot_be_opened() {
    let mut files = SAMPLE.closed.clone();
    let path = of_kind(&SAMPLE.closed, ".parquet")[0];
    files.get_mut(path).unwrap()[20] ^= 1;
    let (source, copy) = (lay_out(&files), TempDir::new().unwrap());
    let error = read_only(source.path()).unwrap().backup(copy.path()).unwrap_err();
    assert_has(&error.to_string(), &[text(&source.path().join(path)), "is damaged"]);
    assert_has(&Database::open(copy.path()).unwrap_err().to_string(), &["is not a Silt database"]);
}
