//! An append-only view as a table. Segments are skipped by their event times.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::catalog::TableProvider;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::Expr;

use super::stream::{Batches, StreamPlan, StreamSource};
use crate::catalog::ViewLogSpec;
use crate::error::Result;
use crate::plan::source::conditions;
use crate::table::Condition;
use crate::table::view_log::{Segment, decode, event_time};
use crate::txn::Reader;
use crate::value::Field;

/// Segments are decoded together until they have this many rows.
const BATCH_ROWS: u64 = 8192;

pub(crate) fn view_log(
    reader: &Reader,
    name: &str,
    spec: &ViewLogSpec,
) -> Result<Arc<dyn TableProvider>> {
    let (segments, frontier) = reader.view_log(spec)?;
    let (name, spec, reader) = (name.to_owned(), Arc::new(spec.clone()), reader.clone());
    let schema = Arc::new(Schema::new(spec.fields.iter().map(Field::to_arrow).collect::<Vec<_>>()));
    let rows = Precision::Inexact(segments.iter().map(|segment| segment.info.rows as usize).sum());
    let plan = move |columns: Vec<usize>, filters: &[Expr]| {
        let horizon = spec.horizon(frontier);
        let time = spec.event_time.map_or(&[][..], |position| &spec.fields[position..=position]);
        let conditions = conditions::of(filters, time);
        let is_needed = |segment: &&Arc<Segment>| {
            segment.info.max_time >= horizon && conditions.iter().all(|(_, c)| may_meet(segment, c))
        };
        let needed: Vec<_> = segments.iter().filter(is_needed).cloned().collect();
        let (read, pruned) = (needed.len(), segments.len() - needed.len());
        let held = Arc::new((spec.clone(), columns, reader.clone()));
        StreamPlan {
            description: format!("view={name}, segments={read}, segments_pruned={pruned}"),
            start: Box::new(move || {
                let (held, mut rest) = (held.clone(), needed.clone().into_iter());
                let batches = std::iter::from_fn(move || {
                    let (mut group, mut rows) = (Vec::new(), 0);
                    while rows < BATCH_ROWS
                        && let Some(segment) = rest.next()
                    {
                        rows += segment.info.rows + segment.info.row_bytes / 512;
                        group.push(segment);
                    }
                    (rows > 0).then(|| decode(&group, &held.0, &held.1, horizon))
                });
                Ok(Box::new(batches) as Batches)
            }),
        }
    };
    Ok(Arc::new(StreamSource { schema, rows, plan: Box::new(plan) }))
}

fn may_meet(segment: &Segment, condition: &Condition) -> bool {
    let (min, max) = (segment.info.min_time, segment.info.max_time);
    match condition {
        Condition::OneOf(values) => {
            values.iter().any(|value| (min..=max).contains(&event_time(value)))
        }
        Condition::Above(value, true) => max >= event_time(value),
        Condition::Above(value, false) => max > event_time(value),
        Condition::Below(value, true) => min <= event_time(value),
        Condition::Below(value, false) => min < event_time(value),
    }
}
