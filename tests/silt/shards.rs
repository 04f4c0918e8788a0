//! Sharded tables: where rows go, several writers in one folder, and maintenance of all shards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use siltdb::blocking::{Connection, Database};
use siltdb::{ErrorKind, params};
use tempfile::TempDir;
use uuid::Uuid;

use crate::durability::{assert_verifies, contents, rows, text};
use crate::program::assert_has;

const TABLE: &str =
    "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT) WITH (shard_by = 'bucket(4, id)')";
const FILL: &str = "INSERT INTO t SELECT i, 0 FROM generate_series(1, 40) s(i)";

/// A closed database on which `script` has run.
fn folder_with(script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let db = Database::open(folder.path()).unwrap();
    db.connect().execute_batch(script).unwrap();
    db.close().unwrap();
    folder
}

/// The keys from 1 to 40 that belong to each of the four shards of `t`.
fn keys_by_shard(db: &Database) -> [Vec<i64>; 4] {
    let mut keys = BTreeMap::<Uuid, Vec<i64>>::new();
    for id in 1..=40 {
        keys.entry(db.shard_of("t", params![id]).unwrap()).or_default().push(id);
    }
    keys.into_values().collect::<Vec<_>>().try_into().unwrap()
}

fn put(connection: &Connection, id: i64, n: i64) -> siltdb::Result<u64> {
    connection.execute("INSERT INTO t VALUES (?, ?)", params![id, n])
}

#[track_caller]
fn assert_rows(connection: &Connection, sql: &str, expected: &[&str]) {
    assert_eq!(rows(connection, sql).unwrap(), expected, "{sql}");
}

/// The files of all shards whose paths have `part`.
fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let paths = contents(folder).into_keys().filter(|path| text(path).contains(part));
    paths.map(|path| folder.join(path)).collect()
}

/// Changes every byte of a file. A second call restores it.
fn invert(path: &Path) {
    let bytes: Vec<u8> = std::fs::read(path).unwrap().into_iter().map(|byte| !byte).collect();
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn icebergs_published_hashes_decide_the_bucket() {
    // From appendix B of Apache Iceberg's table specification.
    let published: [(&str, &str, i32); 10] = [
        ("INTEGER", "34", 2017239379),
        ("BIGINT", "34", 2017239379),
        ("DECIMAL(9,2)", "14.20", -500754589),
        ("DATE", "'2017-11-16'", -653330422),
        ("TIME", "'22:31:08'", -662762989),
        ("TIMESTAMP", "'2017-11-16 22:31:08'", -2047944441),
        ("TIMESTAMPTZ", "'2017-11-16 14:31:08-08:00'", -2047944441),
        ("TEXT", "'iceberg'", 1210000089),
        ("UUID", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'", 1488055340),
        ("BYTEA", r"'\x00010203'", -188683207),
    ];
    for (ty, value, hash) in published {
        let connection = Database::open(":memory:").unwrap().connect();
        // With a power of two, a hash that kept its sign bit would give the same bucket.
        let script = format!(
            "CREATE TABLE t (k {ty} PRIMARY KEY) WITH (shard_by = 'bucket(13, k)');
             INSERT INTO t VALUES ({value})"
        );
        connection.execute_batch(&script).unwrap();
        let holder =
            "SELECT s.shard_values FROM silt.layers l JOIN silt.shards s ON s.shard = l.shard";
        let expected = format!("bucket(13, k)={}", (hash & i32::MAX) % 13);
        assert_eq!(rows(&connection, holder).unwrap(), [expected], "{ty}");
    }
}

#[test]
fn shard_of_names_the_shard_in_which_a_row_lands() {
    let db = Database::open(":memory:").unwrap();
    let connection = db.connect();
    let create = "CREATE TABLE t (n BIGINT, id BIGINT, region TEXT, PRIMARY KEY (id, region))
        WITH (shard_by = 'identity(region), bucket(3, id)')";
    connection.execute_batch(create).unwrap();
    let mut counts = BTreeMap::<Uuid, u32>::new();
    for id in 0..24 {
        let region = if id < 12 { "north" } else { "south" };
        // A producer asks before it writes, and perhaps before the shard has any row.
        *counts.entry(db.shard_of("t", params![id, region]).unwrap()).or_default() += 1;
        connection.execute("INSERT INTO t VALUES (0, ?, ?)", params![id, region]).unwrap();
        let mut stored = rows(&connection, r#"SELECT shard, "rows" FROM silt.layers"#).unwrap();
        stored.sort();
        let expected: Vec<_> = counts.iter().map(|(shard, n)| format!("{shard},{n}")).collect();
        assert_eq!(stored, expected);
    }
    assert_eq!(counts.len(), 6);
    assert_eq!(db.shard_of("missing", params![1]).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(db.shard_of("t", params![1]).is_err());
}

#[test]
fn a_lookup_or_a_filter_on_the_shard_column_reads_one_shard() {
    let folder = folder_with(
        "CREATE TABLE t (id BIGINT, part BIGINT, n BIGINT, PRIMARY KEY (id, part))
           WITH (shard_by = 'bucket(4, id)');
         INSERT INTO t SELECT i / 2, i % 2, i FROM generate_series(0, 199) s(i); FLUSH",
    );
    let db = Database::open(folder.path()).unwrap();
    let own = db.shard_of("t", params![50, 0]).unwrap().to_string();
    db.close().unwrap();
    // Each shard has keys on both sides of 50, so no range of keys spares a read of these files.
    for path in files(folder.path(), "/data/").iter().filter(|path| !text(path).contains(&own)) {
        invert(path);
    }
    for short_path in [true, false] {
        let db = Database::builder().set("short_path", short_path).open(folder.path()).unwrap();
        let connection = db.connect();
        assert_rows(&connection, "SELECT n FROM t WHERE id = 50 AND part = 1", &["101"]);
        assert_rows(&connection, "SELECT sum(n) FROM t WHERE id = 50", &["201"]);
        let error = rows(&connection, "SELECT sum(n) FROM t").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    }
}

#[test]
fn two_handles_write_their_own_shards_at_once_and_each_others_too() {
    let folder = folder_with(TABLE);
    let open = || Database::builder().set("busy_timeout", "20ms").open(folder.path()).unwrap();
    let (first, second) = (open(), open());
    let [a, b, c, d] = keys_by_shard(&first);
    std::thread::scope(|scope| {
        for (db, keys) in [(&first, [&a, &b]), (&second, [&c, &d])] {
            scope.spawn(move || {
                let connection = db.connect();
                for &id in keys.into_iter().flatten() {
                    put(&connection, id, 1).unwrap();
                }
            });
        }
    });
    for db in [&first, &second] {
        assert_rows(&db.connect(), "SELECT count(*), sum(id), sum(n) FROM t", &["40,820,40"]);
        assert_rows(
            &db.connect(),
            "SELECT table_name FROM silt.shards WHERE is_writer",
            &["t", "t"],
        );
    }

    let connection = second.connect();
    put(&connection, a[0], 100).unwrap();
    put(&first.connect(), c[0], 2).unwrap();
    assert_rows(&first.connect(), "SELECT sum(n) FROM t", &["140"]);
    first.close().unwrap();
    assert_rows(&connection, "SELECT sum(n) FROM t", &["140"]);
}

#[test]
fn a_schema_change_reaches_another_writer() {
    let folder = folder_with(TABLE);
    let [owner, other] = [(); 2].map(|()| Database::open(folder.path()).unwrap());
    let (altering, writing) = (owner.connect(), other.connect());
    let keys = keys_by_shard(&other).into_iter().max_by_key(Vec::len).unwrap();
    put(&writing, keys[0], 1).unwrap();

    // The new column takes the old one's name, so only field ids can tell them apart.
    let change =
        "ALTER TABLE t RENAME COLUMN n TO m; ALTER TABLE t ADD COLUMN n TEXT DEFAULT 'old'";
    altering.execute_batch(change).unwrap();
    writing.execute("INSERT INTO t (id, m, n) VALUES (?, 2, 'new')", params![keys[1]]).unwrap();
    for connection in [&altering, &writing] {
        assert_rows(connection, "SELECT m, n FROM t ORDER BY id", &["1,old", "2,new"]);
    }

    altering.execute_batch("ALTER TABLE t DROP COLUMN m").unwrap();
    let stale = writing.execute("INSERT INTO t (id, m) VALUES (?, 3)", params![keys[2]]);
    assert_eq!(stale.unwrap_err().kind(), ErrorKind::NotFound);
    other.close().unwrap();
    altering.execute_batch("COMPACT").unwrap();
    assert_rows(&altering, "SELECT n FROM t ORDER BY id", &["old", "new"]);
}

#[test]
fn concurrent_updates_of_several_shards_lose_nothing() {
    let folder = folder_with(&format!("{TABLE}; {FILL}"));
    let db = Database::open(folder.path()).unwrap();
    std::thread::scope(|scope| {
        for _thread in 0..4 {
            scope.spawn(|| {
                let connection = db.connect();
                for _ in 0..8 {
                    assert_eq!(connection.execute("UPDATE t SET n = n + 1", &[]).unwrap(), 40);
                    connection.execute("UPDATE t SET n = n + 100 WHERE id = 7", &[]).unwrap();
                }
            });
        }
    });
    // A retry that repeated the shards which had already committed would count too many.
    let counts = "SELECT n, count(*) FROM t GROUP BY n ORDER BY n";
    assert_rows(&db.connect(), counts, &["32,39", "3232,1"]);
}

#[test]
fn verify_finds_damage_in_each_shard() {
    let folder = folder_with(&format!("{TABLE}; {FILL}; VACUUM"));
    assert_verifies(folder.path());
    let paths = files(folder.path(), ".parquet");
    assert_eq!(paths.len(), 4);
    for path in &paths {
        invert(path);
        let problems = Database::verify(folder.path()).unwrap();
        let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
        assert_has(&problems.join("\n"), &[text(path)]);
        invert(path);
    }
}

#[test]
fn a_backup_has_the_files_and_the_logs_of_all_shards() {
    let (folder, copy) = (folder_with(&format!("{TABLE}; {FILL}; FLUSH")), TempDir::new().unwrap());
    let writer = Database::open(folder.path()).unwrap().connect();
    writer.execute_batch("UPDATE t SET n = id; DELETE FROM t WHERE id > 30").unwrap();
    Database::open(folder.path()).unwrap().backup(copy.path()).unwrap();
    drop((writer, folder));

    assert_verifies(copy.path());
    let restored = Database::open(copy.path()).unwrap().connect();
    assert_rows(&restored, "SELECT count(*), sum(n) FROM t", &["30,465"]);
    restored.execute_batch("UPDATE t SET n = n + 1").unwrap();
    assert_rows(&restored, "SELECT count(*), sum(n) FROM t", &["30,495"]);
}

#[test]
fn vacuum_merges_all_shards_and_frees_their_old_files() {
    let folder = folder_with(&format!(
        "SET auto_compact = false; {TABLE}; {FILL}; FLUSH;
         UPDATE t SET n = 1; FLUSH; UPDATE t SET n = 2"
    ));
    let old = files(folder.path(), ".parquet");
    assert!(old.len() >= 4, "{old:?}");
    let connection = Database::open(folder.path()).unwrap().connect();
    connection.execute_batch("VACUUM").unwrap();
    let layers =
        "SELECT kind, count(DISTINCT shard), sum(dead_rows) FROM silt.layers GROUP BY kind";
    assert_rows(&connection, layers, &["base,4,0"]);
    assert_rows(&connection, "SELECT count(*), sum(n) FROM t", &["40,80"]);
    let new = files(folder.path(), ".parquet");
    assert!(new.len() == 4 && !new.iter().any(|path| old.contains(path)), "{new:?}");
}

#[test]
fn vacuum_frees_the_files_of_a_dropped_table() {
    // The handle that vacuums need not be the one that dropped the table.
    for reopen in [false, true] {
        let folder = folder_with(&format!("{TABLE}; {FILL}; FLUSH"));
        assert_eq!(files(folder.path(), ".parquet").len(), 4);
        let mut db = Database::open(folder.path()).unwrap();
        db.connect().execute_batch("DROP TABLE t").unwrap();
        if reopen {
            db.close().unwrap();
            db = Database::open(folder.path()).unwrap();
        }
        db.connect().execute_batch("VACUUM").unwrap();
        assert_eq!(files(folder.path(), "/data/"), Vec::<PathBuf>::new());
        db.connect().execute_batch(TABLE).unwrap();
        assert_rows(&db.connect(), "SELECT count(*) FROM t", &["0"]);
        assert_verifies(folder.path());
    }
}

#[test]
fn a_reader_keeps_its_shards_through_a_truncate_and_a_vacuum() {
    let folder = folder_with(&format!("{TABLE}; {FILL}"));
    let [reader, writer] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
    reader.execute_batch("BEGIN").unwrap();
    assert_rows(&reader, "SELECT count(*) FROM t", &["40"]);
    writer.execute_batch("TRUNCATE t; VACUUM").unwrap();
    assert_rows(&reader, "SELECT count(*) FROM t", &["40"]);
}

#[test]
fn a_commit_to_a_table_that_another_process_dropped_is_a_conflict() {
    let folder = folder_with(TABLE);
    let [one, other] = [(); 2].map(|()| Database::open(folder.path()).unwrap().connect());
    one.execute_batch("BEGIN; INSERT INTO t VALUES (1, 1)").unwrap();
    other.execute_batch("DROP TABLE t").unwrap();
    assert_eq!(one.execute_batch("COMMIT").unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn verify_reports_a_shard_that_has_lost_its_record() {
    let folder = folder_with(&format!("{TABLE}; {FILL}"));
    std::fs::remove_file(&files(folder.path(), "members/")[0]).unwrap();
    assert_has(
        &format!("{:?}", Database::verify(folder.path()).unwrap()),
        &["members/ is missing"],
    );
}
