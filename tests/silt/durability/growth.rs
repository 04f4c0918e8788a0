//! What stays on the disk: nothing that was deleted, and no more than the work calls for.

use std::path::Path;

use siltdb::ErrorKind;
use siltdb::blocking::Database;
use tempfile::TempDir;

use super::{assert_verifies, contents, rows, text};
use crate::library::{Sql, read_only};

fn bytes_in(folder: &Path) -> usize {
    contents(folder).values().map(Vec::len).sum()
}

fn newest_manifest(folder: &Path) -> u64 {
    let paths = contents(folder).into_keys().filter(|path| text(path).ends_with(".manifest"));
    paths.map(|path| text(path.file_stem().unwrap().as_ref()).parse().unwrap()).max().unwrap()
}

#[test]
fn vacuum_leaves_no_trace_of_deleted_rows_and_dropped_tables() {
    let folder = TempDir::new().unwrap();
    let connection = Database::open(folder.path()).unwrap().connect();
    connection.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT); CREATE TABLE secret_plans (a TEXT);
         INSERT INTO t VALUES (1, 'secret word'), (2, 'kept'), (3, 'secret draft');
         INSERT INTO secret_plans VALUES ('secret plan');
         DELETE FROM t WHERE id = 1; UPDATE t SET a = 'final' WHERE id = 3; DROP TABLE secret_plans",
    );
    let with_secrets = || {
        let files = contents(folder.path()).into_iter();
        let found = files.filter(|(_, bytes)| memchr::memmem::find(bytes, b"secret").is_some());
        found.map(|(path, _)| path).collect::<Vec<_>>()
    };
    assert!(!with_secrets().is_empty());
    connection.run("VACUUM; INSERT INTO t VALUES (4, 'later')");
    assert_eq!(with_secrets(), [""; 0].map(Path::new));
    let reader = read_only(folder.path()).unwrap().connect();
    assert_eq!(rows(&reader, "SELECT a FROM t ORDER BY id").unwrap(), ["kept", "final", "later"]);
    assert_verifies(folder.path());
}

#[test]
fn a_large_value_is_not_copied_when_its_row_changes() {
    let folder = TempDir::new().unwrap();
    let open = || Database::open(folder.path()).unwrap().connect();
    open().run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, body TEXT);
         INSERT INTO t VALUES (1, 0, repeat('ab', 1000000))",
    );
    let connection = open();
    for between in ["", "FLUSH", "COMPACT"] {
        (0..4).for_each(|_| connection.run("UPDATE t SET n = n + 1 WHERE id = 1"));
        connection.run(between);
        assert!(bytes_in(folder.path()) < 3 << 20);
    }
    connection.run("VACUUM");
    let found = rows(&connection, "SELECT n, body = repeat('ab', 1000000) FROM t");
    assert_eq!(found.unwrap(), ["12,true"]);
    assert_verifies(folder.path());
}

#[test]
fn large_values_that_were_replaced_go_without_a_vacuum() {
    let folder = TempDir::new().unwrap();
    let connection = Database::open(folder.path()).unwrap().connect();
    connection.run("CREATE TABLE t (id INTEGER PRIMARY KEY, body TEXT)");
    (0..12).for_each(|n| {
        connection.run(&format!("INSERT INTO t VALUES (1, repeat('{n:02}', 1000000))"))
    });
    drop(connection);
    assert!(bytes_in(folder.path()) < 3 << 20);
}

#[test]
fn many_small_tables_share_their_manifests() {
    let folder = TempDir::new().unwrap();
    let connection = Database::open(folder.path()).unwrap().connect();
    let each = |sql: &str| (0..60).map(|n| sql.replace('#', &n.to_string())).collect::<String>();
    connection.run(&format!("BEGIN; {} COMMIT", each("CREATE TABLE t# (a INTEGER);")));
    for maintenance in ["FLUSH", "COMPACT", "VACUUM"] {
        connection.run(&format!("BEGIN; {} COMMIT", each("INSERT INTO t# VALUES (#);")));
        let before = newest_manifest(folder.path());
        connection.run(maintenance);
        assert!((1..=4).contains(&(newest_manifest(folder.path()) - before)), "{maintenance}");
    }
    assert_eq!(rows(&connection, "SELECT sum(a) FROM t59").unwrap(), ["177"]);
}

#[test]
fn a_statement_that_fails_uses_up_no_shards() {
    let folder = TempDir::new().unwrap();
    let connection = Database::open(folder.path()).unwrap().connect();
    connection.run(
        "CREATE TABLE s (id INTEGER PRIMARY KEY, n INTEGER CHECK (n > 0))
           WITH (shard_by = 'identity(id)');
         INSERT INTO s VALUES (-1, 1)",
    );
    let insert = |count: i32, last: i32| {
        let rows: String = (1..count).map(|id| format!("({id}, 1), ")).collect();
        format!("INSERT INTO s VALUES {rows} (0, {last})")
    };
    connection.fails(&insert(1025, 1), ErrorKind::Limit);
    connection.fails(&insert(1024, 1), ErrorKind::Limit);
    connection.fails(&insert(1000, 0), ErrorKind::Constraint);
    connection
        .fails("INSERT INTO s SELECT i, 1 FROM generate_series(1, 1024) g (i)", ErrorKind::Limit);
    assert_eq!(folder.path().join("shards").read_dir().unwrap().count(), 2);
    connection.run("INSERT INTO s VALUES (5000, 1)");
}

#[test]
fn a_later_writer_erases_what_a_reader_of_the_log_kept_from_vacuum() {
    let folder = TempDir::new().unwrap();
    let open = || Database::open(folder.path()).unwrap().connect();
    let has_secret = || {
        contents(folder.path())
            .values()
            .any(|bytes| memchr::memmem::find(bytes, b"secret").is_some())
    };
    open().run("CREATE TABLE t (a TEXT); INSERT INTO t VALUES ('secret'); DELETE FROM t");
    let feed = read_only(folder.path()).unwrap().changes("t", 3).unwrap();
    open().run("VACUUM");
    assert!(has_secret());
    drop(feed);
    open().run("INSERT INTO t VALUES ('later')");
    assert!(!has_secret());
}
