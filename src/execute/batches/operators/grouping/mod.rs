//! The first step of a grouping whose keys take few values, with an array in place of a hash table.
//!
//! Each core groups its own rows, and a second step merges what they give. So this one may give a
//! group twice. If its keys turn out to spread too far, or memory runs short, it gives the groups that
//! it has and leaves the other rows to the stock operator.

mod slots;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use futures::{StreamExt, TryStreamExt, stream};

use self::slots::Slots;
use super::substitute::{Batches, Feed, Operator, Task, evaluate, once_started};
use crate::execute::batches::Physical;
use crate::plan::source::trim::batch_of;

pub(super) struct DenseGrouping {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    calls: Vec<Arc<AggregateFunctionExpr>>,
    /// The `FILTER` of each call.
    filters: Vec<Option<Arc<dyn PhysicalExpr>>>,
}

impl DenseGrouping {
    pub fn of(stock: &Physical) -> Option<Self> {
        let stock = stock.downcast_ref::<AggregateExec>()?;
        let (by, input) = (stock.group_expr(), stock.input().schema());
        let keys: Vec<_> = by.expr().iter().map(|(key, _)| key.clone()).collect();
        let has_small_state = |call: &Arc<AggregateFunctionExpr>| {
            call.groups_accumulator_supported()
                && call.order_bys().is_empty()
                && call
                    .state_fields()
                    .is_ok_and(|all| all.iter().all(|f| f.data_type().is_primitive()))
        };
        let applies = *stock.mode() == AggregateMode::Partial
            && *stock.input_order_mode() == InputOrderMode::Linear
            && stock.limit_options().is_none()
            && !(by.has_grouping_set() || keys.is_empty())
            && keys.iter().all(|key| key.data_type(&input).is_ok_and(|ty| slots::takes(&ty)))
            && stock.aggr_expr().iter().all(has_small_state);
        let (calls, filters) = (stock.aggr_expr().to_vec(), stock.filter_expr().to_vec());
        applies.then_some(Self { keys, calls, filters })
    }

    async fn run(self: Arc<Self>, task: Task) -> Result<Batches> {
        let (mut input, memory) =
            (task.input(0, task.partition)?, task.spillable_memory("grouping"));
        let states = self.calls.iter().map(|call| call.create_groups_accumulator());
        let mut groups = Groups {
            slots: Slots::new(self.keys.len()),
            states: states.collect::<Result<_>>()?,
            memory,
        };
        while let Some(batch) = input.try_next().await? {
            if !self.add(&mut groups, &batch, &task)? {
                let own = groups.finish(&task)?;
                let rest = stream::iter([Ok(batch)]).chain(input).boxed();
                return Ok(own.chain(once_started(hand_over(task, rest))).boxed());
            }
        }
        groups.finish(&task)
    }

    /// Adds `batch` to its groups, or says that it cannot.
    fn add(&self, groups: &mut Groups, batch: &RecordBatch, task: &Task) -> Result<bool> {
        let _timer = task.baseline.elapsed_compute().timer();
        let Groups { slots, states, memory } = groups;
        let bytes = slots.bytes() + states.iter().map(|state| state.size()).sum::<usize>();
        // The states double as they grow.
        if memory.try_resize(2 * bytes).is_err() {
            return Ok(false);
        }
        let Some(numbers) = slots.number(&evaluate(&self.keys, batch)?)? else { return Ok(false) };
        for ((state, call), filter) in states.iter_mut().zip(&self.calls).zip(&self.filters) {
            let filter = evaluate(filter, batch)?.pop();
            let filter = filter.as_ref().map(AsArray::as_boolean);
            let arguments = evaluate(&call.expressions(), batch)?;
            state.update_batch(&arguments, &numbers, filter, slots.groups())?;
        }
        Ok(true)
    }
}

impl Operator for DenseGrouping {
    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        Ok(once_started(self.run(task)))
    }
}

struct Groups {
    slots: Slots,
    states: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
}

impl Groups {
    /// A row for each group, with its keys and its states.
    fn finish(self, task: &Task) -> Result<Batches> {
        let Self { slots, states, memory } = self;
        let (count, batch_rows) = (slots.groups(), task.batch_rows());
        if count == 0 {
            return Ok(stream::empty().boxed());
        }
        let mut columns = slots.keys()?;
        for mut state in states {
            columns.extend(state.state(EmitTo::All)?);
        }
        let all = batch_of(&task.stock.schema(), columns, count)?;
        let slice = move |start: usize| {
            let _held = &memory;
            Ok(all.slice(start, batch_rows.min(count - start)))
        };
        Ok(stream::iter((0..count).step_by(batch_rows).map(slice)).boxed())
    }
}

async fn hand_over(task: Task, rest: Batches) -> Result<Batches> {
    let input = Feed::once(task.stock.children()[0], rest);
    let stock = replace_children_if_necessary(task.stock.clone(), vec![input])?;
    Ok(stock.execute(task.partition, task.context)?.boxed())
}
