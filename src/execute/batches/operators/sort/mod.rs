//! Sorting any number of rows within a share of memory.
//!
//! Rows are held until the share is spent, and then go to a file in order, as a *run*. At the end
//! the runs are merged. Batches have a bounded number of bytes, however wide the rows are.

mod order;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::{StreamExt, TryStreamExt, stream};

use self::order::Key;
use super::substitute::{Batches, Operator, Task, evaluate, once_started};
use crate::execute::batches::Physical;
use crate::execute::batches::workarounds::merge_memory::{MERGE, RUNS_PER_MERGE};
use crate::interrupt;
use crate::plan::source::spool::{Spool, SpoolWriter};
use crate::plan::source::trim::{batch_of, trimmed};

/// A batch of rows that are wider than this has fewer of them.
const USUAL_ROW_BYTES: usize = 256;

/// A top-k of up to so many rows is left as it is. Beyond that its heap is slower than a sort.
const MAX_TOP_K: usize = 50_000;

pub(super) struct Sort {
    order: LexOrdering,
    limit: usize,
}

impl Sort {
    pub fn of(stock: &Physical) -> Option<Self> {
        let sort = stock.downcast_ref::<SortExec>()?;
        let limit = sort.fetch().unwrap_or(usize::MAX);
        (limit > MAX_TOP_K).then(|| Self { order: sort.expr().clone(), limit })
    }
}

impl Operator for Sort {
    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        let mut wanted = self.limit;
        let cut = move |batch: RecordBatch| {
            let rows = wanted.min(batch.num_rows());
            wanted -= rows;
            std::future::ready(Ok((rows > 0).then(|| batch.slice(0, rows))))
        };
        let rows = sorted(task.input(0, task.partition)?, self.order.clone(), task);
        Ok(Box::pin(rows.try_filter_map(cut)))
    }
}

/// The rows of `input`, which has the columns of the task's operator, in `order`.
pub(super) fn sorted(mut input: Batches, order: LexOrdering, task: Task) -> Batches {
    once_started(async move {
        let memory = task.spillable_memory("sort");
        let mut sorter = Sorter {
            task,
            order,
            held: Vec::new(),
            rows: 0,
            memory,
            row_bytes: 0,
            runs: Vec::new(),
        };
        while let Some(batch) = input.try_next().await? {
            sorter.push(&batch).await?;
        }
        drop(input);
        sorter.finish().await
    })
}

struct Sorter {
    task: Task,
    order: LexOrdering,
    held: Vec<RecordBatch>,
    rows: u32,
    memory: MemoryReservation,
    /// The mean size of a row, in the batch where that was greatest.
    row_bytes: usize,
    runs: Vec<Spool>,
}

impl Sorter {
    async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(());
        }
        let batch = trimmed(batch)?;
        let bytes = get_record_batch_memory_size(&batch);
        self.row_bytes = self.row_bytes.max(bytes / rows);
        let needed = bytes + rows * order::BYTES_PER_ROW;
        if self.rows >= u32::MAX / 2 || self.memory.try_grow(needed).is_err() {
            let held = self.take_sorted()?;
            self.spill(held).await?;
            self.memory.grow(needed);
        }
        self.rows += rows as u32;
        self.held.push(batch);
        Ok(())
    }

    async fn finish(mut self) -> Result<Batches> {
        let held = self.take_sorted()?;
        if self.runs.is_empty() {
            return Ok(held);
        }
        self.spill(held).await?;
        while self.runs.len() > RUNS_PER_MERGE {
            let runs = std::mem::take(&mut self.runs);
            for group in runs.chunks(RUNS_PER_MERGE) {
                let merged = self.merge(group)?;
                self.spill(merged).await?;
            }
        }
        self.merge(&self.runs)
    }

    fn batch_rows(&self) -> usize {
        let most = self.task.batch_rows();
        (most * USUAL_ROW_BYTES / self.row_bytes.max(1)).clamp(1, most)
    }

    /// The rows that are held, in order. They keep their memory until they have been read.
    fn take_sorted(&mut self) -> Result<Batches> {
        let (held, rows) = (std::mem::take(&mut self.held), std::mem::take(&mut self.rows));
        let (clock, memory) = (self.task.baseline.elapsed_compute().clone(), self.memory.take());
        let key = |key: &datafusion::physical_expr::PhysicalSortExpr| {
            let values = held.iter().map(|batch| Ok(evaluate([&key.expr], batch)?.remove(0)));
            Ok(Key { values: values.collect::<Result<_>>()?, options: key.options })
        };
        let positions = {
            let _timer = clock.timer();
            order::sorted_positions(&self.order.iter().map(key).collect::<Result<Vec<_>>>()?, rows)?
        };
        let starts: Vec<u32> = held
            .iter()
            .scan(0, |next, batch| Some(std::mem::replace(next, *next + batch.num_rows() as u32)))
            .collect();
        let (schema, step) = (self.task.stock.schema(), self.batch_rows());
        let gather = move |first: usize| {
            let (_timer, _memory) = (clock.timer(), &memory);
            let place = |&position: &u32| {
                let batch = starts.partition_point(|&start| start <= position) - 1;
                (batch, (position - starts[batch]) as usize)
            };
            let picks: Vec<_> = positions[first..].iter().take(step).map(place).collect();
            let column = |i: usize| {
                interleave(&Vec::from_iter(held.iter().map(|batch| &**batch.column(i))), &picks)
            };
            let columns = (0..schema.fields().len()).map(column).collect::<Result<_, _>>()?;
            batch_of(&schema, columns, picks.len())
        };
        Ok(stream::iter((0..rows as usize).step_by(step).map(gather)).boxed())
    }

    async fn spill(&mut self, mut sorted: Batches) -> Result<()> {
        let mut run = SpoolWriter::new(self.task.stock.schema(), &self.task.context, 0);
        while let Some(batch) = sorted.try_next().await? {
            interrupt::check()?;
            run.push(&batch)?;
        }
        self.task.note_spill();
        self.runs.push(run.finish()?);
        Ok(())
    }

    fn merge(&self, runs: &[Spool]) -> Result<Batches> {
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.iter().map(Spool::read).collect())
            .with_schema(self.task.stock.schema())
            .with_expressions(&self.order)
            .with_metrics(self.task.baseline.intermediate())
            .with_batch_size(self.batch_rows())
            .with_round_robin_tie_breaker(false)
            .with_reservation(MemoryConsumer::new(MERGE).register(self.task.context.memory_pool()));
        Ok(merge.build()?.boxed())
    }
}
