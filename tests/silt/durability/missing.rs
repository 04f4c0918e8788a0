//! A shard whose files are gone is an error, and never a table with fewer rows.

use std::fs;
use std::path::{Path, PathBuf};

use siltdb::ErrorKind;
use siltdb::blocking::Database;
use tempfile::TempDir;

use super::s3::{DB, shell};
use super::server::Server;
use super::{assert_verifies, contents, rows, run_with, text};
use crate::library::{Sql, read_only};
use crate::program::assert_has;

const SCRIPT: &str = "CREATE TABLE s (id BIGINT PRIMARY KEY) WITH (shard_by = 'identity(id)');
    INSERT INTO s VALUES (1), (2)";

/// The record and the folder of the shard with row 1.
fn make(db: &Path) -> (PathBuf, PathBuf) {
    let database = Database::open(db).unwrap();
    database.connect().run(SCRIPT);
    let id = database.shard_of("s", siltdb::params![1]).unwrap();
    database.close().unwrap();
    let record = glob::glob(&format!("{}/members/*-{id}.shard", text(db))).unwrap().next();
    (record.unwrap().unwrap(), db.join(format!("shards/{id}")))
}

#[test]
fn scans_backups_and_verify_all_fail() {
    let damages: [fn(&Path, &Path) -> std::io::Result<()>; 5] = [
        |record, _| fs::remove_file(record),
        |record, _| fs::remove_dir_all(record.parent().unwrap()),
        |_, shard| fs::remove_dir_all(shard),
        |_, shard| fs::remove_dir_all(shard.join("manifests")),
        |_, shard| contents(shard).keys().try_for_each(|file| fs::remove_file(shard.join(file))),
    ];
    for damage in damages {
        let folder = TempDir::new().unwrap();
        let db = folder.path().join("db");
        let (record, shard) = make(&db);
        damage(&record, &shard).unwrap();

        let database = Database::open(&db).unwrap();
        database.connect().fails("SELECT count(*) FROM s", ErrorKind::Corrupt);
        match rows(&database.connect(), "SELECT id FROM s WHERE id = 1") {
            Ok(found) => assert_eq!(found, ["1"]),
            Err(error) => {
                assert_has(&error.to_string(), &[text(&shard)]);
                database.connect().fails("INSERT INTO s VALUES (1)", ErrorKind::Corrupt);
            }
        }
        let error = database.backup(folder.path().join("copy")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert_has(&format!("{:?}", Database::verify(&db).unwrap()), &[text(&shard)]);
    }
}

#[test]
fn the_same_holds_on_s3() {
    for lost in ["/members/", "/shards/"] {
        let server = Server::start();
        let mut writer = shell(&server);
        writer.run(SCRIPT);
        let shard = writer.run("SELECT max(shard::TEXT) FROM silt.shards WHERE table_name = 's'");
        writer.quit();
        let mut keys = server.list("db");
        keys.retain(|key| key.contains(lost) && key.contains(&shard[0]));
        keys.iter().for_each(|key| server.delete(key));
        let calls: [&[&str]; 3] =
            [&[DB, "-c", "TABLE s"], &["verify", DB], &["backup", DB, "s3://bucket/copy"]];
        for arguments in calls {
            let ran = run_with(server.silt(), arguments);
            assert_eq!(ran.status, 1);
            assert_has(&(ran.out + &ran.err), &[&shard[0], "is damaged"]);
        }
    }
}

#[test]
fn a_home_shard_that_is_gone_does_not_leave_an_empty_database() {
    let folder = TempDir::new().unwrap();
    Database::open(folder.path()).unwrap().connect().run("CREATE TABLE t (a INTEGER)");
    fs::remove_dir_all(folder.path().join("shards")).unwrap();
    assert_eq!(read_only(folder.path()).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(Database::verify(folder.path()).unwrap().len(), 1);
}

#[test]
fn the_shards_of_a_dropped_table_stay_for_its_readers_and_then_go_whole() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let (writer, reader) = (database.connect(), database.connect());
    writer.run(SCRIPT);
    reader.run("BEGIN");
    writer.run("DROP TABLE s; VACUUM");
    assert_eq!(rows(&reader, "SELECT count(*) FROM s").unwrap(), ["2"]);
    reader.run("COMMIT");
    writer.run("VACUUM");
    assert_eq!(folder.path().join("shards").read_dir().unwrap().count(), 1);
    assert_verifies(folder.path());
}

#[test]
fn a_copy_restored_under_an_open_writer_is_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    let [db, old, copy] = ["db", "old", "copy"].map(|name| folder.path().join(name));
    let database = Database::open(&db).unwrap();
    let connection = database.connect();
    connection.run("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1); FLUSH");
    database.backup(&copy).unwrap();
    connection.run("DELETE FROM t; INSERT INTO t VALUES (2); VACUUM");
    let restored = contents(&copy);
    fs::rename(&db, &old).and_then(|()| fs::rename(&copy, &db)).unwrap();

    // A read looks at the folder only once in a millisecond.
    std::thread::sleep(std::time::Duration::from_millis(5));
    for statement in ["TABLE t", "SELECT 1", "VACUUM", "INSERT INTO t VALUES (3)"] {
        let error = connection.execute(statement, &[]).unwrap_err();
        assert_has(&error.to_string(), &["moved, deleted or replaced"]);
    }
    drop((connection, database));
    assert!(contents(&db) == restored);
    assert_eq!(rows(&read_only(&db).unwrap().connect(), "TABLE t").unwrap(), ["1"]);
}
