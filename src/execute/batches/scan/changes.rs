//! `changes()`: the change feed as a table.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::Expr;
use parking_lot::Mutex;

use super::stream::{Batches, StreamPlan, StreamSource};
use crate::catalog::Table;
use crate::catalog::row::size_of_value;
use crate::error::Result;
use crate::plan::source::{hidden, to_arrow};
use crate::shard::{Change, Feed, FeedPosition, Operation, Shard, ShardFeeds, Snapshot};
use crate::value::array::build;
use crate::value::{Field, Type, Value};

/// A batch ends at about this size.
const BATCH_BYTES: usize = 1 << 20;

/// Gives the next change as a row, if there is one.
type NextRow = Box<dyn FnMut() -> Result<Option<Vec<Value>>> + Send>;

pub(crate) fn changes(
    shard: &Arc<Shard>,
    present: &Snapshot,
    table: &Arc<Table>,
    after: i64,
) -> Result<Arc<dyn TableProvider>> {
    let (shard, present, own) = (shard.clone(), present.clone(), table.clone());
    let open = move || {
        let mut feed = Feed::new(&shard, &present, &own, after)?;
        Ok(Box::new(move || Ok(feed.next()?.map(|change| row_of(change, Vec::new())))) as NextRow)
    };
    as_table(table, &[], after.to_string(), open)
}

pub(crate) fn changes_in_shards(
    shards: Vec<(Arc<Shard>, Snapshot)>,
    table: &Arc<Table>,
    after: FeedPosition,
) -> Result<Arc<dyn TableProvider>> {
    let (own, description) = (table.clone(), after.to_string());
    let open = move || {
        let mut feeds = ShardFeeds::new(&shards, &own, after.clone())?;
        let mut position = Value::Text(feeds.position.to_string());
        let next = move || {
            let Some((shard, change)) = feeds.next()? else { return Ok(None) };
            if change.ends_commit {
                position = Value::Text(feeds.position.to_string());
            }
            let shard = shard.map_or(Value::Null, |id| Value::Text(id.to_string()));
            Ok(Some(row_of(change, vec![shard, position.clone()])))
        };
        Ok(Box::new(next) as NextRow)
    };
    as_table(table, &["_shard", "_position"], description, open)
}

/// `more` names the columns of text that come between `_op` and the table's own.
fn as_table(
    table: &Table,
    more: &[&str],
    after: String,
    open: impl Fn() -> Result<NextRow> + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    // Opened now, to fail early and to keep the log. A plan that runs twice opens another.
    let first = Mutex::new(Some(open()?));
    let open = Arc::new(move || first.lock().take().map_or_else(&open, Ok));

    let texts = ["_op"].iter().chain(more).map(|name| (*name, Type::Text));
    let added = [("_version", Type::BigInt)].into_iter().chain(texts);
    let added: Vec<_> =
        added.map(|(name, ty)| Field::new(table.schema.unused_name(name), ty)).collect();
    let shown = &table.schema.fields[..table.schema.visible().end];
    let stored =
        shown.iter().enumerate().map(|(i, field)| match table.schema.visible().contains(&i) {
            true => to_arrow(field),
            false => to_arrow(field).with_name(table.schema.unused_name(&field.name)),
        });
    let time = Field::new(table.schema.unused_name("_time"), Type::TimestampTz);
    let columns = [hidden(time.to_arrow())].into_iter().chain(added.iter().map(Field::to_arrow));
    let columns = columns.chain(stored.map(|field| field.with_nullable(true)));
    let schema = Arc::new(Schema::new(columns.collect::<Vec<_>>()));
    let types: Vec<Type> =
        [&time].into_iter().chain(&added).chain(shown).map(|field| field.ty.clone()).collect();
    let description = format!("changes={}, after={after}", table.name);
    let plan = move |columns: Vec<usize>, _: &[Expr]| {
        let (open, columns): (_, Vec<_>) =
            (open.clone(), columns.into_iter().map(|i| (i, types[i].clone())).collect());
        StreamPlan {
            description: description.clone(),
            start: Box::new(move || Ok(batches(open()?, columns.clone()))),
        }
    };
    Ok(Arc::new(StreamSource { schema, rows: Precision::Absent, plan: Box::new(plan) }))
}

fn batches(mut next_row: NextRow, columns: Vec<(usize, Type)>) -> Batches {
    let mut next = move || {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(row) = next_row()?
        {
            bytes += 64 + row.iter().map(size_of_value).sum::<usize>();
            rows.push(row);
        }
        let arrays = columns.iter().map(|(i, ty)| build(ty, rows.iter().map(|row| &row[*i])));
        let arrays = arrays.collect::<Result<_>>()?;
        Ok((!rows.is_empty()).then_some((arrays, rows.len())))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

fn row_of(change: Change, more: Vec<Value>) -> Vec<Value> {
    let operation = match change.operation {
        Operation::Upsert => "upsert",
        Operation::Delete => "delete",
        Operation::Truncate => "truncate",
    };
    let time = change.time.map_or(Value::Null, Value::TimestampTz);
    [time, Value::Integer(change.version.0 as i64), Value::Text(operation.into())]
        .into_iter()
        .chain(more)
        .chain(change.values)
        .collect()
}
