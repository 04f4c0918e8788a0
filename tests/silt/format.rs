//! Databases of format 1, kept as they were written, must open for good.
//!
//! `tests/fixtures/format-1` has one from a disk and one from an object store, the scripts that made
//! them, and the rows to expect. `format-1-features` has one with each feature that came after 0.1.

use std::path::Path;
use std::time::{Duration, Instant};

use siltdb::blocking::Database;
use tempfile::TempDir;

use crate::durability::server::Server;
use crate::durability::{contents, text};
use crate::library::Sql;
use crate::program::{Desk, assert_has, run};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const FEATURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1-features");

fn copy_local(fixture: &str, folder: &Path) {
    for (path, bytes) in contents(&Path::new(fixture).join("db")) {
        let path = folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
}

/// Calls `check` for a copy of each database, with its location and a way to run the program.
fn for_each_copy(check: impl Fn(&str, &dyn Fn(&[&str]) -> String)) {
    let (folder, server) = (TempDir::new().unwrap(), Server::start());
    copy_local(FIXTURE, folder.path());
    for (path, bytes) in contents(&Path::new(FIXTURE).join("objects")) {
        server.put(&format!("db/{}", text(&path)), bytes);
    }
    let silt = |arguments: &[&str]| {
        let mut command = server.silt();
        command.args(arguments);
        let ran = run(command, b"");
        assert_eq!(ran.status, 0, "{arguments:?}: {}{}", ran.out, ran.err);
        ran.out
    };
    [text(folder.path()), "s3://bucket/db"].into_iter().for_each(|db| check(db, &silt));
}

fn assert_intact(db: &str, silt: &dyn Fn(&[&str]) -> String) {
    silt(&["verify", db]);
    silt(&["slt", "--db", db, &format!("{FIXTURE}/rows.slt")]);
}

#[test]
fn format_1_gives_every_row() {
    for_each_copy(|db, silt| {
        assert_intact(db, silt);
        let layers = "SELECT kind FROM silt.layers WHERE table_name = 'notes' ORDER BY kind";
        assert_eq!(silt(&[db, "--format=csv", "-c", layers]), "kind\nbase\ngeneration\nmemtable\n");
    });
}

#[test]
fn format_1_is_recovered_and_merged_by_a_new_writer() {
    for_each_copy(|db, silt| {
        silt(&["slt", "--db", db, &format!("{FIXTURE}/writes.slt")]);
        silt(&[db, "-c", "VACUUM"]);
        assert_intact(db, silt);
    });
}

#[test]
fn format_1_search_parts_are_passed_over_until_a_writer_has_rebuilt_them() {
    let folder = TempDir::new().unwrap();
    copy_local(FIXTURE, folder.path());
    let database = Database::open(folder.path()).unwrap();
    let connection = database.connect();
    let outdated = "SELECT kind FROM silt.indexes WHERE files_outdated > 0 ORDER BY kind";
    let search = "SELECT id FROM notes WHERE matches(body, 'run OR settles OR mud') ORDER BY id";
    let plan = || connection.text(&format!("EXPLAIN {search}"));
    assert_eq!(connection.text(outdated), "fts hnsw hnsw ivf_pq");
    assert_has(&plan(), &["scanned=[base"]);
    let scanned = connection.text(search);

    connection.run("CREATE TABLE unrelated (n INTEGER)");
    let deadline = Instant::now() + Duration::from_secs(120);
    while !connection.text(outdated).is_empty() {
        assert!(Instant::now() < deadline, "still outdated: {}", connection.text(outdated));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_has(&plan(), &["scanned=[]"]);
    assert_eq!(connection.text(search), scanned);
    database.close().unwrap();
    assert!(Database::verify(folder.path()).unwrap().is_empty());
}

#[test]
fn the_later_features_give_their_rows_and_keep_their_rules() {
    let desk = Desk::new();
    copy_local(FEATURES, &desk.path("db"));
    let (rows, writes) = (format!("{FEATURES}/rows.slt"), format!("{FEATURES}/writes.slt"));
    let (verify, read) = (["verify", "db"], ["slt", "--db", "db", &rows]);
    let write = ["slt", "--db", "db", &writes];
    for arguments in [&verify[..], &read, &write, &["db", "VACUUM"], &verify, &read, &write] {
        let ran = desk.run(arguments, "");
        assert_eq!(ran.status, 0, "{arguments:?}: {}{}", ran.out, ran.err);
    }
}

#[test]
fn a_sharded_table_of_format_1_gains_commits_snapshots_views_and_changes() {
    let folder = TempDir::new().unwrap();
    copy_local(FIXTURE, folder.path());
    let database = Database::open(folder.path()).unwrap();
    let connection = database.connect();
    let (rows, total) = ("SELECT count(*) FROM spread", "SELECT sum(n) FROM spread");
    let (rows, before) = (connection.number(rows), connection.number(total));
    connection.run(
        "ALTER DATABASE SET history = '1 hour'; CREATE SNAPSHOT unmoved;
         CREATE MATERIALIZED VIEW moves WITH (append_only = true) AS SELECT id FROM spread",
    );
    let position = connection.text(
        "SELECT string_agg(shard || ':' || version, ',') FROM silt.shards WHERE table_name = 'spread'",
    );
    let logged = connection.number("SELECT count(*) FROM moves");
    connection.run("UPDATE spread SET id = id + 101, n = n + 1");

    assert_eq!(connection.number(total), before + rows);
    assert_eq!(connection.number(&format!("{total} AT (SNAPSHOT => 'unmoved')")), before);
    assert_eq!(connection.number("SELECT count(*) FROM moves"), logged + rows);
    let changes = format!("SELECT count(_time) FROM changes('spread', '{position}')");
    assert_eq!(connection.number(&changes), 2 * rows);
    drop(connection);
    database.close().unwrap();
    assert!(Database::verify(folder.path()).unwrap().is_empty());
}
