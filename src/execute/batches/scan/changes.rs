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
use crate::plan::source::to_arrow;
use crate::shard::{Change, Feed, Operation, Shard, Snapshot};
use crate::value::array::build;
use crate::value::{Field, Type, Value};

/// A batch ends at about this size.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) fn changes(
    shard: &Arc<Shard>,
    present: &Snapshot,
    table: &Arc<Table>,
    after: i64,
) -> Result<Arc<dyn TableProvider>> {
    // Opened now, to fail early and to keep the log. A plan that runs twice opens another.
    let first = Mutex::new(Some(Feed::new(shard, present, table, after)?));
    let (shard, present, own) = (shard.clone(), present.clone(), table.clone());
    let open = Arc::new(move || {
        first.lock().take().map_or_else(|| Feed::new(&shard, &present, &own, after), Ok)
    });

    let added = [("_version", Type::BigInt), ("_op", Type::Text)]
        .map(|(name, ty)| Field::new(table.schema.unused_name(name), ty));
    let shown = &table.schema.fields[..table.schema.visible().end];
    let stored =
        shown.iter().enumerate().map(|(i, field)| match table.schema.visible().contains(&i) {
            true => to_arrow(field),
            false => to_arrow(field).with_name(table.schema.unused_name(&field.name)),
        });
    let columns =
        added.iter().map(Field::to_arrow).chain(stored.map(|field| field.with_nullable(true)));
    let schema = Arc::new(Schema::new(columns.collect::<Vec<_>>()));
    let types: Vec<Type> = added.iter().chain(shown).map(|field| field.ty.clone()).collect();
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

fn batches(mut feed: Feed, columns: Vec<(usize, Type)>) -> Batches {
    let mut next = move || {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(change) = (bytes < BATCH_BYTES).then(|| feed.next()).transpose()?.flatten() {
            bytes += 64 + change.values.iter().map(size_of_value).sum::<usize>();
            rows.push(row_of(change));
        }
        let arrays = columns.iter().map(|(i, ty)| build(ty, rows.iter().map(|row| &row[*i])));
        let arrays = arrays.collect::<Result<_>>()?;
        Ok((!rows.is_empty()).then_some((arrays, rows.len())))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

fn row_of(change: Change) -> Vec<Value> {
    let operation = match change.operation {
        Operation::Upsert => "upsert",
        Operation::Delete => "delete",
        Operation::Truncate => "truncate",
    };
    [Value::Integer(change.version.0 as i64), Value::Text(operation.into())]
        .into_iter()
        .chain(change.values)
        .collect()
}
