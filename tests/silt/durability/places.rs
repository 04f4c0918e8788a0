//! What is not a Silt database is left alone, and a database stays inside its folder.

use std::fs;

use siltdb::ErrorKind;
use siltdb::blocking::Database;
use tempfile::TempDir;

use super::{contents, rows, run_with, silt, text};
use crate::library::read_only;
use crate::program::assert_has;

/// Every way into `db` must fail with `message`, and change nothing in `folder`.
#[track_caller]
fn assert_refused(folder: &TempDir, db: &str, message: &str) {
    let (before, db) = (contents(folder.path()), folder.path().join(db));
    let copy = folder.path().join("copy");
    let (db, copy) = (text(&db).trim_end_matches('/'), text(&copy));
    let calls: [&[&str]; 3] =
        [&[db, "-c", "CREATE TABLE u (a INT)"], &["verify", db], &["backup", db, copy]];
    for arguments in calls {
        let ran = run_with(silt(), arguments);
        assert_eq!(ran.status, 1);
        assert_has(&ran.err, &["error: ", db, message]);
    }
    assert!(before == contents(folder.path()));
}

#[test]
fn a_foreign_folder_or_file_is_refused_and_left_untouched() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("thesis.tex"), "mine").unwrap();
    assert_refused(&folder, "", "is not a Silt database");
    assert_refused(&folder, "thesis.tex", "is not a Silt database");
    fs::write(folder.path().join("SILT"), "notes on river beds").unwrap();
    assert_refused(&folder, "", "not the marker of a Silt database");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let folder = TempDir::new().unwrap();
    let db = folder.path().join("db");
    Database::open(&db).unwrap().connect().execute("CREATE TABLE t (a INT)", &[]).unwrap();
    let marker = fs::read_to_string(db.join("SILT")).unwrap();
    fs::write(db.join("SILT"), marker.replace("format 1", "format 2")).unwrap();
    assert_refused(&folder, "db", "upgrade Silt");
}

#[test]
fn only_a_writer_creates_a_database() {
    let folder = TempDir::new().unwrap();
    let db = folder.path().join("a/b/db");
    assert_eq!(read_only(&db).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(Database::verify(&db).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    Database::open(&db).unwrap().close().unwrap();
    assert!(Database::verify(&db).unwrap().is_empty());
}

#[test]
fn names_from_sql_never_become_paths() {
    let folder = TempDir::new().unwrap();
    let db = folder.path().join("a/b/db");
    let connection = Database::open(&db).unwrap().connect();
    for name in ["../../../escape", text(&folder.path().join("escape")), "..", "SILT"] {
        let script = format!(
            r#"CREATE TABLE "{name}" ("{name}" TEXT PRIMARY KEY, b INT);
               CREATE INDEX "{name}/index" ON "{name}" (b);
               INSERT INTO "{name}" VALUES ('{name}', 1); FLUSH"#
        );
        connection.execute_batch(&script).unwrap();
        assert_eq!(
            rows(&connection, &format!(r#"SELECT * FROM "{name}""#)).unwrap(),
            [format!("{name},1")]
        );
    }
    drop(connection);
    let own = r"^a/b/db/(SILT|members/home|shards/[0-9a-f-]{36}/(writer\.pid|(data|log|manifests)/[0-9-]+\.[a-z]+))$";
    let own = regex::Regex::new(own).unwrap();
    contents(folder.path()).keys().for_each(|path| assert!(own.is_match(text(path)), "{path:?}"));
}

#[test]
fn a_folder_that_a_file_manager_has_opened_counts_as_empty() {
    let folder = TempDir::new().unwrap();
    for name in [".DS_Store", "._.DS_Store", "Thumbs.db"] {
        fs::write(folder.path().join(name), "").unwrap();
    }
    Database::open(folder.path())
        .unwrap()
        .connect()
        .execute("CREATE TABLE t (a INT)", &[])
        .unwrap();
    assert!(Database::verify(folder.path()).unwrap().is_empty());
}
