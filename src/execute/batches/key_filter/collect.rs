//! The operator that watches a join's keys go by, and then sets the scans' filters.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{NullEquality, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

use super::Physical;
use super::key_set::KeySet;
use crate::plan::source::spool::query_bytes;

/// One of a join's keys, over the side that is held in memory.
#[derive(Debug)]
pub(super) struct Key {
    pub expr: Arc<dyn PhysicalExpr>,
    pub nulls: NullEquality,
    pub targets: Vec<Target>,
}

/// A scan's filter on one column. It passes every row until the keys are known.
#[derive(Debug)]
pub(super) struct Target {
    column: Arc<dyn PhysicalExpr>,
    data_type: DataType,
    filter: Arc<DynamicFilterPhysicalExpr>,
}

impl Target {
    pub fn new(schema: &Schema, position: usize) -> Self {
        let field = schema.field(position);
        let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), position));
        let filter = DynamicFilterPhysicalExpr::new(vec![Arc::clone(&column)], lit(true));
        Self { column, data_type: field.data_type().clone(), filter: Arc::new(filter) }
    }

    pub fn filter(&self) -> Arc<dyn PhysicalExpr> {
        Arc::clone(&self.filter) as _
    }
}

impl Key {
    fn publish(&self, values: &[ArrayRef]) -> Result<()> {
        let has_null = values.iter().any(|values| values.logical_null_count() > 0);
        if has_null && self.nulls == NullEquality::NullEqualsNull {
            return Ok(());
        }
        let keys = Arc::new(KeySet::of(values)?);
        self.targets.iter().try_for_each(|target| {
            target.filter.update(keys.condition(&target.column, &target.data_type))
        })
    }
}

/// The values of the keys so far.
struct Seen {
    keys: Arc<[Key]>,
    /// For each key. Once they have taken all their room they are dropped, and no filter is set.
    values: Vec<Vec<ArrayRef>>,
    room: usize,
}

impl Seen {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        for (key, values) in self.keys.iter().zip(&mut self.values) {
            let more = key.expr.evaluate(batch)?.into_array(batch.num_rows())?;
            self.room = self.room.saturating_sub(more.get_buffer_memory_size());
            values.push(more);
        }
        if self.room == 0 {
            self.values.clear();
        }
        Ok(())
    }
}

/// The operator that passes on its input's one partition, and collects the keys in it.
#[derive(Debug)]
pub(super) struct CollectKeys {
    input: Physical,
    keys: Arc<[Key]>,
}

impl CollectKeys {
    pub fn over(input: Physical, keys: Vec<Key>) -> Physical {
        Arc::new(Self { input, keys: keys.into() })
    }
}

impl DisplayAs for CollectKeys {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(|key| key.expr.to_string()).collect();
        write!(f, "{}: [{}]", self.name(), keys.join(", "))
    }
}

impl ExecutionPlan for CollectKeys {
    fn name(&self) -> &str {
        "CollectKeys"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self { input: children.swap_remove(0), keys: Arc::clone(&self.keys) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, keys) = (Arc::clone(&self.input), Arc::clone(&self.keys));
        let seen =
            Seen { values: vec![Vec::new(); keys.len()], keys, room: query_bytes(&context) / 8 };
        // The input starts at the first poll, by when the joins above have set their filters.
        let start = stream::once(async move { input.execute(partition, context) });
        let state = (Box::pin(start.try_flatten()), seen);
        let batches = stream::try_unfold(state, |(mut input, mut seen)| async move {
            let Some(batch) = input.try_next().await? else {
                let mut all = seen.keys.iter().zip(&seen.values);
                return all.try_for_each(|(key, values)| key.publish(values)).map(|()| None);
            };
            seen.add(&batch)?;
            Ok(Some((batch, (input, seen))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
