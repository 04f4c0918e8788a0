//! A live mirror on the async API: one task applies a stream of changes, as Arrow batches, while
//! others run reports. Each report sees whole changes only.
//!
//! ```sh
//! cargo run --example mirror [FOLDER]
//! ```

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use siltdb::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use siltdb::{Database, params};
use tokio::sync::watch;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, status TEXT, cents BIGINT);
    CREATE TABLE IF NOT EXISTS progress (source TEXT PRIMARY KEY, position BIGINT)";

/// One transaction of the system that is mirrored.
struct Change {
    position: i64,
    upserts: RecordBatch,
    deleted_keys: RecordBatch,
}

#[tokio::main]
async fn main() -> Result<()> {
    let database = Database::open(std::env::args().nth(1).as_deref().unwrap_or(":memory:")).await?;
    database.connect().execute_batch(SCHEMA).await?;

    let (finish, finished) = watch::channel(false);
    let reports = ["open", "paid"]
        .map(|status| tokio::spawn(report(database.clone(), status, finished.clone())));
    apply(&database).await?;
    finish.send(true)?;
    for report in reports {
        report.await??;
    }
    Ok(database.close().await?)
}

/// The position is committed with the rows, so a restart neither skips a change nor repeats one.
async fn apply(database: &Database) -> Result<()> {
    let mut connection = database.connect();
    let last =
        connection.query_row("SELECT coalesce(max(position), 0) FROM progress", params![]).await?;
    let mut changes = changes_after(last.get(0)?);
    while let Some(change) = changes.next().await.transpose()? {
        let transaction = connection.transaction().await?;
        transaction.append("orders", change.upserts).await?;
        transaction.delete("orders", change.deleted_keys).await?;
        transaction
            .execute("INSERT INTO progress VALUES ('shop', $1)", params![change.position])
            .await?;
        transaction.commit().await?;
    }
    Ok(())
}

async fn report(database: Database, status: &str, finished: watch::Receiver<bool>) -> Result<()> {
    let query = "SELECT (SELECT coalesce(max(position), 0) FROM progress), count(*), coalesce(sum(cents), 0)
                 FROM orders WHERE status = $1";
    let query = database.connect().prepare(query).await?;
    loop {
        let is_last = *finished.borrow();
        let row = query.query_row(params![status]).await?;
        let (position, orders, cents): (i64, i64, i64) = (row.get(0)?, row.get(1)?, row.get(2)?);
        println!("after change {position:3}: {orders:5} {status} orders, {cents} cents");
        if is_last {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Stands for a queue or a replication slot.
fn changes_after(position: i64) -> impl Stream<Item = Result<Change>> + Unpin {
    futures::stream::iter(position + 1..=position + 100).map(|position| {
        let mut random = fastrand::Rng::with_seed(position as u64);
        let mut numbers = |count: usize| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values((0..count).map(|_| random.i64(0..20_000))))
        };
        let statuses = StringArray::from_iter_values(["open", "paid"].iter().cycle().take(500));
        let upserts =
            [("id", numbers(500)), ("cents", numbers(500)), ("status", Arc::new(statuses))];
        let upserts = RecordBatch::try_from_iter(upserts)?;
        Ok(Change {
            position,
            upserts,
            deleted_keys: RecordBatch::try_from_iter([("id", numbers(20))])?,
        })
    })
}
