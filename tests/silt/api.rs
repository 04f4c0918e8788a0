//! The Rust API as an application uses it.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, Utc};
use futures::TryStreamExt;
use siltdb::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use siltdb::arrow::datatypes::Int64Type;
use siltdb::{Database, ErrorKind, Result, Type, Value, params};
use uuid::Uuid;

use crate::library::{Sql, database};
use crate::program::assert_has;

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, n BIGINT DEFAULT 7)";
const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 1000000000000) s(i) WHERE i % 7 = 9";

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn ids(ids: impl IntoIterator<Item = i64>) -> (&'static str, ArrayRef) {
    ("id", Arc::new(Int64Array::from_iter_values(ids)))
}

#[tokio::test]
async fn the_async_api_writes_reads_and_reopens() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::open(folder.path()).await?;
    let mut conn = db.connect();
    conn.execute(TABLE, params![]).await?;
    let put = conn.prepare("INSERT INTO t (id, name) VALUES (?, ?)").await?;
    assert_eq!(put.execute(params![1, "a"]).await?, 1);

    let tx = conn.transaction().await?;
    put.execute(params![2, "dropped"]).await?;
    drop(tx);
    let tx = conn.transaction().await?;
    assert_eq!(tx.append("t", batch(vec![ids(3..20_000)])).await?, 19_997);
    assert_eq!(tx.delete("t", batch(vec![ids([3, 4, -1])])).await?, 2);
    tx.commit().await?;
    db.close().await?;
    assert!(put.execute(params![9, "closed"]).await.is_err());

    let conn = Database::open(folder.path()).await?.connect();
    let rows = conn.query("SELECT n FROM t WHERE id > $1", params![0]).await?;
    let batches: Vec<_> = rows.batches().try_collect().await?;
    let values = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>());
    assert_eq!(values.flatten().sum::<i64>(), 7 * 19_996);
    Ok(())
}

#[test]
fn append_matches_columns_by_name_and_stores_nothing_of_a_bad_batch() {
    let conn = database(TABLE).connect();
    let names = |name| (name, Arc::new(StringArray::from(vec!["a", "b"])) as ArrayRef);
    conn.append("t", batch(vec![names("NAME"), ids([1, 2])])).unwrap();
    let unknown = conn.append("t", batch(vec![ids([3, 4]), names("nmae")])).unwrap_err();
    assert_has(&unknown.to_string(), &["nmae", "did you mean \"name\""]);
    let too_large = conn.append("t", batch(vec![ids([5, 1 << 40])])).unwrap_err();
    assert_eq!(too_large.kind(), ErrorKind::InvalidValue);
    assert!(conn.append("t; DROP TABLE t", batch(vec![ids([6])])).is_err());
    assert_eq!(conn.text("SELECT * FROM t ORDER BY id"), "1,a,7 2,b,7");
}

#[test]
fn rust_values_come_back_as_they_went_in() -> Result<()> {
    let conn = database(
        "CREATE TABLE t (id UUID PRIMARY KEY, day DATE, at TIMESTAMPTZ, data BYTEA, doc JSON,
                         tags TEXT[], missing INTEGER)",
    )
    .connect();
    let (id, day) = (Uuid::from_u128(77), NaiveDate::from_ymd_opt(2024, 2, 29).unwrap());
    let at = DateTime::from_timestamp_micros(1_700_000_000_123_456).unwrap();
    let (doc, tags) = (serde_json::json!({"a": [1, null]}), vec!["x".to_owned()]);
    let values = params![id, day, at, b"\0\xff", doc, tags, None::<i32>];
    conn.execute("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;

    let row = conn.query_row("SELECT * FROM t WHERE id = ?", params![id])?;
    assert_eq!((row.get::<Uuid>(0)?, row.get::<NaiveDate>("day")?), (id, day));
    assert_eq!((row.get::<DateTime<Utc>>("at")?, row.get::<Vec<u8>>("data")?), (at, vec![0, 255]));
    assert_eq!(
        (row.get::<serde_json::Value>("doc")?, row.get::<Vec<String>>("tags")?),
        (doc, tags)
    );
    assert_eq!(row.get::<Option<i32>>("missing")?, None);
    assert_has(&row.get::<i32>("missing").unwrap_err().to_string(), &["missing", "Option"]);
    assert_eq!(row.get::<i32>("day").unwrap_err().kind(), ErrorKind::InvalidValue);
    assert_eq!(row.get::<i32>(7).unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn a_parameter_is_a_value_and_never_sql() -> Result<()> {
    let conn = database(TABLE).connect();
    let text = "'); DROP TABLE t; -- $1 ? :a";
    let insert = conn.prepare("INSERT INTO t VALUES (:id, :name, :id)")?;
    insert.execute(
        &insert.named(&[("name", Value::Text(text.into())), (":id", Value::Integer(4))])?,
    )?;
    let row = conn.query_row("SELECT name, n FROM t WHERE name = $1", params![text])?;
    assert_eq!((row.get::<String>(0)?, row.get::<i64>(1)?), (text.to_owned(), 4));
    for sql in ["DELETE FROM t WHERE id = ?", "SELECT * FROM t LIMIT ?"] {
        assert!(conn.execute(sql, params!["1 OR true"]).is_err(), "{sql}");
    }
    assert_has(&insert.execute(params![1]).unwrap_err().to_string(), &["takes 2", "given 1"]);
    Ok(())
}

#[test]
fn prepared_statements_survive_schema_changes() -> Result<()> {
    let db = database(TABLE);
    let conn = db.connect();
    let put = conn.prepare("INSERT INTO t (id, name) VALUES (?, ?)")?;
    let get = conn.prepare("SELECT * FROM t WHERE id = ?")?;
    put.execute(params![1, "a"])?;
    assert_eq!(get.query_row(params![1])?.values(), params![1, "a", 7]);
    db.connect().run("ALTER TABLE t RENAME name TO old, DROP n, ADD name TEXT DEFAULT 'new'");
    put.execute(params![2, "b"])?;
    assert_eq!(get.query_row(params![1])?.values(), params![1, "a", "new"]);
    assert_eq!(get.query_row(params![2])?.values(), params![2, None::<i32>, "b"]);
    assert_eq!(get.query_row(params![3]).unwrap_err().kind(), ErrorKind::NoRow);
    db.connect().run("DROP TABLE t");
    assert_eq!(get.query(params![1]).unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn a_result_keeps_its_snapshot_while_it_is_read() {
    let conn = database(TABLE).connect();
    conn.run("INSERT INTO t (id) SELECT * FROM generate_series(1, 50000); FLUSH");
    let mut rows = conn.query("SELECT id FROM t", &[]).unwrap();
    rows.next().unwrap().unwrap();
    conn.run("TRUNCATE t; VACUUM");
    assert_eq!(rows.map(Result::unwrap).count(), 49_999);
}

#[test]
fn cancelling_undoes_the_statement_and_keeps_the_transaction() {
    let conn = database(TABLE).connect();
    conn.run("BEGIN; INSERT INTO t (id) VALUES (1)");
    let handle = conn.cancel_handle();
    std::thread::scope(|scope| {
        let endless = scope
            .spawn(|| conn.fails(&format!("INSERT INTO t (id) {ENDLESS}"), ErrorKind::Cancelled));
        while !endless.is_finished() {
            handle.cancel();
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    conn.run("COMMIT");
    assert_eq!(conn.text("SELECT id FROM t"), "1");
}

#[tokio::test]
async fn dropping_a_future_cancels_its_statement() -> Result<()> {
    let conn = Database::open(":memory:").await?.connect();
    conn.execute(TABLE, &[]).await?;
    let insert = format!("INSERT INTO t (id) {ENDLESS}");
    assert!(
        tokio::time::timeout(Duration::from_millis(50), conn.execute(&insert, &[])).await.is_err()
    );
    assert_eq!(conn.query_row("SELECT count(*) FROM t", &[]).await?.get::<i64>(0)?, 0);
    Ok(())
}

#[test]
fn the_blocking_api_works_inside_a_runtime() {
    use tokio::runtime::Builder;
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        builder.build().unwrap().block_on(async {
            let store = Arc::new(siltdb::object_store::memory::InMemory::new());
            let db = siltdb::blocking::Database::builder().object_store(store).open("db").unwrap();
            let conn = db.connect();
            conn.run(&format!("{TABLE}; INSERT INTO t (id) VALUES (1), (2); COMPACT"));
            assert_eq!(conn.text("SELECT sum(n) FROM t"), "14");
        });
    }
}

#[test]
fn a_transaction_larger_than_its_memory_spills_and_is_all_or_nothing() {
    let conn = database(&format!("{TABLE}; SET memtable_size = '32KB'")).connect();
    let put = conn.prepare("INSERT INTO t (id) VALUES (?)").unwrap();
    for (end, rows) in [("ROLLBACK", 0), ("COMMIT", 3000)] {
        conn.run("BEGIN");
        (0..5000).for_each(|i| assert_eq!(put.execute(params![i * 7 % 3000]).unwrap(), 1));
        assert!(conn.number("SELECT sum(bytes) FROM silt.layers WHERE kind = 'memtable'") < 64_000);
        assert_eq!(conn.number("SELECT count(*) FROM t"), 3000);
        conn.run(end);
        assert_eq!(conn.number("SELECT count(*) FROM t"), rows);
    }
}

#[tokio::test]
async fn a_task_can_own_a_database() -> Result<()> {
    let db = Database::open(":memory:").await?;
    let task = tokio::spawn(async move {
        let mut conn = db.connect();
        let tx = conn.transaction().await?;
        let row = tx.query_row("SELECT 1.5 AS small, 1e300::DOUBLE AS large", &[]).await?;
        tx.commit().await.map(|()| row)
    });
    let row = task.await.unwrap()?;
    assert_eq!(row.names().collect::<Vec<_>>(), ["small", "large"]);
    assert_eq!(row.get::<f32>("small")?, 1.5);
    assert_eq!(row.get::<f32>("large").unwrap_err().kind(), ErrorKind::InvalidValue);
    Ok(())
}

#[test]
fn both_paths_give_a_column_the_same_type() {
    let conn =
        database("CREATE TABLE v (id INTEGER PRIMARY KEY, a VARCHAR(3), b VARCHAR(3)[])").connect();
    let [short, planned] = [true, false].map(|short| {
        conn.run(&format!("SET short_path = {short}"));
        conn.query("SELECT * FROM v WHERE id = 1", &[]).unwrap().columns().to_vec()
    });
    assert_eq!(short, planned);
}

#[test]
fn a_long_check_runs_on_a_small_stack() {
    let terms: Vec<_> = (0..3000).map(|n| format!("a = {n}")).collect();
    let db = database(&format!("CREATE TABLE c (a INTEGER CHECK ({}))", terms.join(" OR ")));
    let write = move || {
        let conn = db.connect();
        conn.run("INSERT INTO c VALUES (2999); ALTER TABLE c RENAME COLUMN a TO b");
        conn.fails("INSERT INTO c VALUES (3000)", ErrorKind::Constraint);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(write).unwrap().join().unwrap();
}

#[test]
fn an_index_that_came_during_a_transaction_finds_its_large_value() {
    let db = database(TABLE);
    let (writer, other) = (db.connect(), db.connect());
    writer.run("BEGIN; INSERT INTO t (id, name) VALUES (1, repeat('z', 1100000))");
    other.run("CREATE INDEX by_name ON t (name)");
    writer.run("COMMIT; FLUSH");
    assert_eq!(other.text("SELECT id FROM t WHERE name > 'a'"), "1");
}

#[test]
fn columns_have_types_that_display_as_sql() {
    let table = "CREATE TABLE v (a TIMESTAMP(3), b MAP(TEXT, INTEGER[]), c STRUCT(x CHAR(2)))";
    let rows = database(table).connect().query("SELECT * FROM v", &[]).unwrap();
    let integers = Type::List(Box::new(Type::Integer));
    assert_eq!(rows.columns()[1].data_type(), &Type::Map(Box::new(Type::Text), Box::new(integers)));
    for column in rows.columns() {
        assert_eq!(column.data_type().to_string(), column.type_name());
    }
}

#[test]
fn a_script_is_run_as_split_cuts_it() {
    let script = "CREATE TABLE s (t TEXT); /* ; /* ; */ ; */ ;; INSERT INTO s VALUES ($a$;$$;$a$), -- ;
                  (E'\\';'); CREATE TRIGGER g AFTER INSERT ON s BEGIN DELETE FROM s; END; SELECT ';";
    let starts: Vec<_> = siltdb::split(script).map(|statement| &statement[..9]).collect();
    assert_eq!(starts, ["CREATE TA", "INSERT IN", "CREATE TR", "SELECT ';"]);
    let conn = database("").connect();
    let error = conn.execute_batch(script).unwrap_err();
    assert_eq!((error.kind(), error.position()), (ErrorKind::Syntax, Some((2, 97))));
    assert_eq!(conn.text("SELECT trigger_name FROM information_schema.triggers"), "g");
    assert_eq!(conn.text("SELECT string_agg(t, ' ' ORDER BY t) FROM s"), "'; ;$$;");
}

#[test]
fn comments_do_not_nest_in_the_dialect_of_sqlite() {
    let conn = database("").connect();
    conn.run("SET dialect = 'sqlite'");
    assert_eq!(conn.text("SELECT /* /* */ [a;'b] FROM (SELECT 1 AS \"a;'b\")"), "1");
}
