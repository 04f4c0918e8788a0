//! Writes of so many rows that they stay in columns, beside the same work row by row.

use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Database};

use crate::library::Sql;

const COLUMNS: &str = "id BIGINT PRIMARY KEY, n INTEGER NOT NULL DEFAULT 7 CHECK (n < 1000000),
    note TEXT, tags INTEGER[], twice BIGINT GENERATED ALWAYS AS (2 * n) STORED";

/// The tables `bulk` and `single` have the same rows, in all kinds of layer. A trigger has `single`
/// written row by row.
fn twins(memory_limit: &str) -> Connection {
    let database = Database::builder().set("memory_limit", memory_limit).open(":memory:").unwrap();
    let connection = database.connect();
    connection.run("ALTER DATABASE SET auto_compact = false; CREATE TABLE never (n INTEGER)");
    for table in ["bulk", "single"] {
        connection.run(&format!(
            "CREATE TABLE {table} ({COLUMNS});
             INSERT INTO {table} (id, n, note, tags) SELECT i, i % 97, 'a note that is long ' || i, ARRAY[i]
                 FROM generate_series(1, 20000) s (i);
             COMPACT;
             DELETE FROM {table} WHERE id % 7 = 0;
             UPDATE {table} SET note = NULL WHERE id % 5 = 0;
             FLUSH;
             ALTER TABLE {table} ADD COLUMN later INTEGER DEFAULT 3;
             DELETE FROM {table} WHERE id BETWEEN 100 AND 130;
             UPDATE {table} SET n = -1 WHERE id BETWEEN 200 AND 300"
        ));
    }
    connection
        .run("CREATE TRIGGER idle AFTER DELETE ON single WHEN false BEGIN DELETE FROM never; END");
    connection
}

/// Runs `sql` on each twin in the place of `$`, and compares what it gives and what it leaves.
#[track_caller]
fn assert_alike(connection: &Connection, sql: &str) {
    let [bulk, single] = ["bulk", "single"].map(|table| {
        connection.run(&format!("SET short_path = {}", table == "single"));
        let result = connection.query(&sql.replace('$', table), &[]).unwrap();
        let changed = result.changed().unwrap();
        let mut returned: Vec<_> =
            result.map(|row| format!("{:?}", row.unwrap().values())).collect();
        returned.sort();
        (changed, returned, connection.values(&format!("TABLE {table} ORDER BY id")))
    });
    assert!(bulk.0 > 0, "{sql} changes nothing");
    assert!(bulk == single, "{sql}");
}

#[test]
fn an_upsert_in_columns_does_what_one_row_by_row_does() {
    for memory_limit in ["1GB", "16MB"] {
        let connection = twins(memory_limit);
        let insert = |keys: &str, step: u32| {
            format!(
                "INSERT INTO $ AS t (id, note) SELECT {keys}, 'new ' || i
                 FROM generate_series(1, 24000, {step}) s (i) ORDER BY -i ON CONFLICT (id) DO"
            )
        };
        for sql in [
            insert("i", 3) + " UPDATE SET n = t.n + excluded.n, note = t.note || excluded.note",
            insert("i", 401) + " UPDATE SET n = DEFAULT, tags = t.tags || t.later",
            insert("i", 2) + " UPDATE SET later = (SELECT count(*) FROM never) WHERE t.n % 2 = 0",
            insert("i + 5000", 5) + " NOTHING",
            insert("i / 20 + 29000", 5) + " NOTHING",
        ] {
            assert_alike(&connection, &sql);
        }
    }
}

#[test]
fn an_upsert_in_columns_that_fails_leaves_nothing() {
    let connection = twins("16MB");
    let before = connection.values("TABLE bulk ORDER BY id");
    connection.run("SET short_path = false");
    let upsert = |key: &str, n: &str| {
        format!(
            "INSERT INTO bulk (id, note) SELECT {key}, repeat('x', 300) FROM generate_series(1, 30000) s (i)
             ON CONFLICT (id) DO UPDATE SET n = {n}"
        )
    };
    for (sql, problem) in [
        (upsert("i % 29999", "1"), "twice"),
        (upsert("i % 29999 + 50000", "1"), "twice"),
        (upsert("nullif(i, 29000)", "1"), "null"),
        (upsert("i", "nullif(bulk.n, 96)"), "null"),
        (upsert("i", "bulk.id * 60"), "check"),
    ] {
        let error = connection.execute(&sql, &[]).unwrap_err();
        assert!(error.to_string().to_lowercase().contains(problem), "{sql}: {error}");
        assert!(connection.values("TABLE bulk ORDER BY id") == before, "{sql}");
    }
}

#[test]
fn an_upsert_in_columns_has_read_the_rows_that_it_left_alone() {
    let database = crate::library::database(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 500)",
    );
    let (first, second) = (database.connect(), database.connect());
    first.run("SET short_path = false; BEGIN");
    first.run("INSERT INTO t SELECT generate_series(1, 1000) ON CONFLICT DO NOTHING");
    second.run("DELETE FROM t WHERE id = 250");
    first.fails("COMMIT", ErrorKind::Conflict);
}

#[test]
fn returning_in_columns_gives_what_it_gives_row_by_row() {
    let connection = twins("16MB");
    connection
        .run("CREATE TABLE other AS SELECT i, i / 8.0 AS part FROM generate_series(1, 9000) s (i)");
    for sql in [
        "UPDATE $ SET n = n + 1 WHERE id % 2 = 0 RETURNING *, n / 4.0, to_json(tags)",
        "UPDATE $ SET n = 0 FROM other WHERE i = id RETURNING twice, part",
        "DELETE FROM $ WHERE id > 12000 RETURNING *, (SELECT count(*) FROM other WHERE i = n)",
        "WITH gone AS (DELETE FROM $ WHERE id > 9500 RETURNING id, note, tags)
         INSERT INTO $ (id, note, tags) SELECT id + 90000, note, tags FROM gone RETURNING *",
        "INSERT INTO $ (id) SELECT i + 50000 FROM other RETURNING id, twice, note",
        "MERGE INTO $ USING other ON i = id WHEN MATCHED AND i % 2 = 0 THEN DELETE
         WHEN MATCHED THEN UPDATE SET n = 2 RETURNING id, twice, part",
    ] {
        assert_alike(&connection, sql);
    }
    connection.run("SET short_path = false");
    let keys =
        connection.text("INSERT INTO bulk (id) SELECT -i FROM other ORDER BY i RETURNING -id");
    assert_eq!(keys, connection.text("SELECT i FROM other ORDER BY i"));
}

#[test]
fn an_error_late_in_the_large_result_of_a_write_undoes_it() {
    let connection = twins("16MB");
    for sql in [
        "DELETE FROM bulk RETURNING 1 / (id - 19997)",
        "WITH gone AS (DELETE FROM bulk) SELECT 1 / (i - 400000) FROM generate_series(1, 400000) s (i)",
    ] {
        let error = connection.query(sql, &[]).map(drop).unwrap_err();
        assert!(error.to_string().contains("division by zero"), "{sql}: {error}");
        assert_eq!(connection.number("SELECT count(*) FROM bulk WHERE id = 1"), 1);
    }
}
