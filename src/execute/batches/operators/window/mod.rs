//! Window functions over sorted rows.
//!
//! Rows wait until their partition has ended. Then [`calls`] computes each function for all the
//! finished partitions, and the results are added to the rows. Of a large partition only the
//! columns that the functions read must fit in memory, and the rows themselves spill. If even that
//! is too much, one of these happens:
//!
//! - Functions that look only a bounded way ahead go to the stock operator, which streams.
//! - Aggregates of the whole partition read the spilled rows once more.
//! - Any other is an error.

mod calls;
mod frames;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::execution_plan::{EmissionType, replace_children_if_necessary};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};
use futures::{StreamExt, TryStreamExt, stream};

pub(super) use self::calls::PlainCalls;
use self::calls::{Call, Partitions};
use self::frames::stretches;
use super::substitute::{Batches, Feed, Operator, Task, evaluate};
use crate::execute::batches::Physical;
use crate::interrupt;
use crate::plan::source::spool::{Spool, SpoolWriter, query_bytes};
use crate::plan::source::trim::{batch_of, trimmed};

/// What computing a call takes for each row, beside its arguments.
const BYTES_PER_ROW: usize = 32;

pub(super) struct Window {
    calls: Vec<Call>,
    /// The input's columns, with the type `Null` for each that no call reads.
    read: SchemaRef,
    stock_streams: bool,
}

impl Window {
    pub fn of(stock: &Physical, plain: &PlainCalls) -> Option<Self> {
        let bounded = stock.downcast_ref::<BoundedWindowAggExec>();
        let exprs = match bounded {
            Some(window) if window.input_order_mode != InputOrderMode::Sorted => return None,
            Some(window) => window.window_expr(),
            None => stock.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let (input, first) = (stock.children()[0], exprs.first()?);
        // With one partition and no sort, a `LIMIT` may need only the first rows of an endless input.
        let flows = input.pipeline_behavior() == EmissionType::Incremental;
        if bounded.is_some() && flows && first.partition_by().is_empty() {
            return None;
        }
        let calls: Vec<_> = exprs.iter().map(|expr| Call::new(expr, plain)).collect();
        let keys = first.partition_by().iter().chain(first.order_by().iter().map(|key| &key.expr));
        let used = calls.iter().flat_map(|call| call.arguments.iter().flatten()).chain(keys);
        let used: HashSet<_> = used.flat_map(collect_columns).map(|c| c.index()).collect();
        let reads_any = calls.iter().any(|call| call.arguments.is_none());
        let field =
            |(position, field): (usize, &FieldRef)| match reads_any || used.contains(&position) {
                true => field.as_ref().clone(),
                false => Field::new(field.name(), DataType::Null, true),
            };
        let read =
            Schema::new(Vec::from_iter(input.schema().fields().iter().enumerate().map(field)));
        Some(Self { calls, read: Arc::new(read), stock_streams: bounded.is_some() })
    }

    fn read_columns(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(column, field): (&ArrayRef, &FieldRef)| match field.data_type() {
            DataType::Null => Arc::new(NullArray::new(batch.num_rows())),
            _ => column.clone(),
        };
        let columns = batch.columns().iter().zip(self.read.fields()).map(column).collect();
        trimmed(&batch_of(&self.read, columns, batch.num_rows())?)
    }

    /// Each call's result for the one partition that is in `rows`. All calls are totals.
    async fn totals(&self, rows: &Spool) -> Result<Vec<ScalarValue>> {
        let totals = || self.calls.iter().filter_map(Call::total);
        let mut states = totals().map(|t| t.create_accumulator()).collect::<Result<Vec<_>>>()?;
        let mut batches = rows.read();
        while let Some(batch) = batches.try_next().await? {
            interrupt::check()?;
            for (state, total) in states.iter_mut().zip(totals()) {
                state.update_batch(&evaluate(&total.expressions(), &batch)?)?;
            }
        }
        states.iter_mut().map(|state| state.evaluate()).collect()
    }
}

impl Operator for Window {
    fn name(&self) -> Option<&'static str> {
        Some("Window")
    }

    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        let (input, memory) = (task.input(0, task.partition)?, task.spillable_memory("window"));
        let run = Run { window: self, task, input, unread: None, memory };
        let pieces = stream::try_unfold(run, |mut run| async move {
            Result::<_>::Ok(run.next_partitions().await?.map(|batches| (batches, run)))
        });
        Ok(pieces.try_flatten().boxed())
    }
}

struct Run {
    window: Arc<Window>,
    task: Task,
    input: Batches,
    /// The start of the next partition, which came in one batch with the end of the last.
    unread: Option<RecordBatch>,
    memory: MemoryReservation,
}

impl Run {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.unread.as_ref().is_none_or(|batch| batch.num_rows() == 0) {
            let Some(batch) = self.input.try_next().await? else { return Ok(None) };
            self.unread = Some(batch);
        }
        Ok(self.unread.take())
    }

    /// The finished rows of one partition or more.
    async fn next_partitions(&mut self) -> Result<Option<Batches>> {
        let (window, context) = (self.window.clone(), self.task.context.clone());
        let room = query_bytes(&context) / 4 / context.session_config().target_partitions();
        let mut rows = SpoolWriter::new(self.task.stock.children()[0].schema(), &context, room);
        // The columns that the calls read, unless there was no room for them.
        let (mut read, mut last_key) = (Some(Vec::new()), None);
        self.memory.free();
        while let Some(batch) = self.next_batch().await? {
            let starts = self.partition_starts(&batch, &mut last_key)?;
            let cut = if read.is_some() { starts.last() } else { starts.first() };
            let length = cut.copied().unwrap_or(batch.num_rows());
            self.unread = Some(batch.slice(length, batch.num_rows() - length));
            let batch = batch.slice(0, length);
            rows.push(&batch)?;
            let Some(held) = &mut read else {
                if cut.is_some() {
                    break;
                }
                continue;
            };
            let columns = window.read_columns(&batch)?;
            let bytes = 2 * get_record_batch_memory_size(&columns) + length * BYTES_PER_ROW;
            held.push(columns);
            if cut.is_some() {
                break;
            }
            match self.memory.try_grow(bytes) {
                grown if window.stock_streams && (grown.is_err() || rows.has_spilled()) => {
                    return self.hand_over(&rows.finish()?).map(Some);
                }
                Err(_) if window.calls.iter().all(|call| call.total().is_some()) => {
                    read = None;
                    self.memory.free();
                }
                grown => grown?,
            }
        }
        if rows.has_spilled() {
            self.task.note_spill();
        }
        let rows = rows.finish()?;
        if rows.is_empty() {
            return Ok(None);
        }
        let Some(read) = read else {
            let totals = window.totals(&rows).await?;
            let repeated =
                move |_, count| totals.iter().map(|t| t.to_array_of_size(count)).collect();
            return Ok(Some(self.beside(rows, repeated)));
        };
        let _timer = self.task.baseline.elapsed_compute().timer();
        let partitions =
            Partitions::new(concat_batches(&window.read, &read)?, &*window.calls[0].stock)?;
        drop(read);
        let results = window.calls.iter().map(|call| call.compute(&partitions));
        let results = results.collect::<Result<Vec<_>>>()?;
        let slices =
            move |start, count| Ok(results.iter().map(|r| r.slice(start, count)).collect());
        Ok(Some(self.beside(rows, slices)))
    }

    /// The rows of `batch` with which a partition starts. `last_key` is that of the row before it.
    fn partition_starts(
        &self,
        batch: &RecordBatch,
        last_key: &mut Option<Vec<ArrayRef>>,
    ) -> Result<Vec<usize>> {
        let keys = evaluate(self.window.calls[0].stock.partition_by(), batch)?;
        let found = stretches(&keys, batch.num_rows())?;
        let last = keys.iter().map(|key| key.slice(key.len() - 1, 1)).collect();
        let is_new = match last_key.replace(last) {
            None => false,
            Some(before) => {
                let pairs = before.iter().zip(&keys).map(|(a, b)| concat(&[a, &b.slice(0, 1)]));
                stretches(&pairs.collect::<Result<Vec<_>, _>>()?, 2)?.len() > 1
            }
        };
        Ok(found.iter().skip(usize::from(!is_new)).map(|rows| rows.start).collect())
    }

    /// `rows`, with the `results` for each stretch of them, which is given by its start and length.
    fn beside(
        &self,
        rows: Spool,
        results: impl Fn(usize, usize) -> Result<Vec<ArrayRef>> + Send + 'static,
    ) -> Batches {
        let (schema, mut start) = (self.task.stock.schema(), 0);
        let batches = rows.read().map(move |batch| {
            let (batch, _held) = (batch?, &rows);
            let columns = [batch.columns(), &results(start, batch.num_rows())?].concat();
            start += batch.num_rows();
            batch_of(&schema, columns, batch.num_rows())
        });
        batches.boxed()
    }

    /// Leaves the rows that wait, and all that are still to come, to the stock operator.
    fn hand_over(&mut self, waiting: &Spool) -> Result<Batches> {
        self.memory.free();
        let Task { stock, partition, context, .. } = &self.task;
        let rest = std::mem::replace(&mut self.input, stream::empty().boxed());
        let input = Feed::once(stock.children()[0], waiting.read().chain(rest).boxed());
        let stock = replace_children_if_necessary(stock.clone(), vec![input])?;
        Ok(stock.execute(*partition, context.clone())?.boxed())
    }
}
