//! A join on inequalities, such as `sale.day BETWEEN offer.first AND offer.last`.
//!
//! Each row of the build side is taken as an interval. The intervals are sorted by their starts, so
//! those that start early enough for a probing row are a prefix. A tree with the latest end under
//! each of its nodes then leads to those in the prefix that end late enough. Only such pairs are
//! tested against the whole condition.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use futures::{StreamExt, TryStreamExt, stream};

use super::build_side::{BuildSide, Common, common};
use super::inequalities::Inequalities;
use super::intervals::Intervals;
use crate::error::Error;
use crate::execute::batches::Physical;
use crate::execute::batches::operators::substitute::{
    Batches, Feed, Operator, Task, evaluate, once_started,
};
use crate::plan::source::trim::batch_of;

pub(in crate::execute::batches::operators) struct RangeJoin {
    kind: JoinType,
    condition: JoinFilter,
    inequalities: Inequalities,
    /// Where each column of the result comes from.
    outputs: Vec<ColumnIndex>,
    built: OnceLock<Common<Built>>,
}

#[derive(Clone)]
enum Built {
    InMemory(Arc<Held>),
    /// The stock join, which is left to deal with it.
    TooLarge(Physical),
}

struct Held {
    rows: RecordBatch,
    intervals: Intervals,
    matched: Vec<AtomicBool>,
    /// How many partitions are still probing.
    probing: AtomicUsize,
    _memory: MemoryReservation,
}

/// The rows of one side that a semi, anti or outer join gives by themselves.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    Matched,
    Unmatched,
}

impl RangeJoin {
    pub fn of(stock: &Physical) -> Option<Self> {
        let join = stock.downcast_ref::<NestedLoopJoinExec>()?;
        let (kind, condition) = (*join.join_type(), join.filter()?.clone());
        if matches!(kind, JoinType::LeftMark | JoinType::RightMark) {
            return None;
        }
        let (_, all) = build_join_schema(&join.left().schema(), &join.right().schema(), &kind);
        let outputs = match join.projection() {
            Some(kept) => kept.iter().map(|&position| all[position].clone()).collect(),
            None => all,
        };
        let inequalities = Inequalities::of(&condition)?;
        Some(Self { kind, condition, inequalities, outputs, built: OnceLock::new() })
    }

    /// Whether the result has the pairs that pass, and not only rows of one side.
    fn gives_pairs(&self) -> bool {
        self.kind == JoinType::Inner || self.kind.is_outer()
    }

    /// Which rows of `side` the result has without a row of the other side, if any.
    fn gives_alone(&self, side: JoinSide) -> Option<Alone> {
        use JoinType::{Full, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
        match (side, self.kind) {
            (JoinSide::Left, LeftSemi) | (JoinSide::Right, RightSemi) => Some(Alone::Matched),
            (JoinSide::Left, Left | LeftAnti) | (JoinSide::Right, Right | RightAnti) => {
                Some(Alone::Unmatched)
            }
            (_, Full) => Some(Alone::Unmatched),
            _ => None,
        }
    }

    /// The result for the rows of `side` that [`gives_alone`](Self::gives_alone) asks for.
    fn alone(
        &self,
        task: &Task,
        (side, rows): (JoinSide, &RecordBatch),
        is_matched: impl Fn(usize) -> bool,
    ) -> Vec<Result<RecordBatch>> {
        let Some(alone) = self.gives_alone(side) else { return Vec::new() };
        let wanted = alone == Alone::Matched;
        let chosen = (0..rows.num_rows() as u32).filter(|&row| is_matched(row as usize) == wanted);
        let schema = task.stock.schema();
        let batch = |chosen: &[u32]| {
            let chosen = UInt32Array::from(chosen.to_vec());
            let columns = self.outputs.iter().zip(schema.fields()).map(|(column, field)| {
                match column.side == side {
                    true => take(rows.column(column.index), &chosen, None),
                    false => Ok(new_null_array(field.data_type(), chosen.len())),
                }
            });
            batch_of(&schema, columns.collect::<Result<_, _>>()?, chosen.len())
        };
        Vec::from_iter(chosen).chunks(task.batch_rows()).map(batch).collect()
    }
}

/// A build side that does not fit is left to a nested loop, which spills but tests every pair. That is
/// bearable only if its rows are wide and few.
fn few_enough(rows: Batches) -> Batches {
    const MAX_ROWS: usize = 30_000;
    let mut count = 0;
    let check = move |batch: Result<RecordBatch>| {
        count += batch.as_ref().map_or(0, RecordBatch::num_rows);
        if count > MAX_ROWS {
            let problem =
                "a range join needs more memory than memory_limit allows; raise the setting";
            return Err(Error::out_of_memory(problem).into());
        }
        batch
    };
    rows.map(check).boxed()
}

async fn build(task: Task, inequalities: Inequalities) -> Result<Built> {
    let (left, right) = (task.stock.children()[0], task.stock.children()[1]);
    Ok(match BuildSide::read(task.input(0, 0)?, &task, 0).await? {
        BuildSide::TooLarge(rows) => {
            let inputs = vec![Feed::once(left, few_enough(rows)), right.clone()];
            Built::TooLarge(replace_children_if_necessary(task.stock.clone(), inputs)?)
        }
        BuildSide::Fits(batches, _memory) => {
            let rows = concat_batches(&left.schema(), &batches)?;
            Built::InMemory(Arc::new(Held {
                intervals: Intervals::new(inequalities.spans(JoinSide::Left, &rows)?),
                matched: (0..rows.num_rows()).map(|_| AtomicBool::new(false)).collect(),
                probing: right.output_partitioning().partition_count().into(),
                rows,
                _memory,
            }))
        }
    })
}

impl Operator for RangeJoin {
    fn name(&self) -> Option<&'static str> {
        Some("RangeJoin")
    }

    fn start(self: Arc<Self>, task: Task) -> Result<Batches> {
        let building = || common(build(task.clone(), self.inequalities.clone()));
        let built = self.built.get_or_init(building).clone();
        Ok(once_started(async move {
            let held = match built.await? {
                Built::InMemory(held) => held,
                Built::TooLarge(join) => {
                    return Ok(join.execute(task.partition, task.context)?.boxed());
                }
            };
            let input = task.input(1, task.partition)?;
            let prober = Arc::new(Prober { join: self, held, task });
            let at_end = prober.clone();
            let probed = input.and_then(move |rows| std::future::ready(prober.clone().probe(rows)));
            let unprobed = stream::once(async move { stream::iter(at_end.finish()) });
            Ok(probed.try_flatten().chain(unprobed.flatten()).boxed())
        }))
    }
}

/// One partition of the join.
struct Prober {
    join: Arc<RangeJoin>,
    held: Arc<Held>,
    task: Task,
}

/// A batch of the probe side, while its pairs are found.
struct Probe {
    rows: RecordBatch,
    matched: Vec<bool>,
    /// The rows that have not been looked up, with the span that an interval must reach into.
    spans: std::iter::Zip<Range<u32>, std::vec::IntoIter<Option<(i128, i128)>>>,
    /// The pairs that have not been tested, as rows of the build side and of this batch.
    candidates: [Vec<u32>; 2],
}

impl Prober {
    fn probe(self: Arc<Self>, rows: RecordBatch) -> Result<Batches> {
        let spans = match self.held.rows.num_rows() {
            0 => Vec::new(),
            _ => self.join.inequalities.spans(JoinSide::Right, &rows)?,
        };
        let (matched, spans) = (vec![false; rows.num_rows()], (0..spans.len() as u32).zip(spans));
        let mut probe = Some(Probe { rows, matched, spans, candidates: Default::default() });
        let steps =
            std::iter::from_fn(move || match self.next_pairs(probe.as_mut()?).transpose() {
                Some(pairs) => Some(vec![pairs]),
                None => {
                    let Probe { rows, matched, .. } = probe.take()?;
                    Some(self.join.alone(&self.task, (JoinSide::Right, &rows), |row| matched[row]))
                }
            });
        Ok(stream::iter(steps.flatten()).boxed())
    }

    /// Tests up to a batch of candidates, and gives the result for those. `None` after the last.
    fn next_pairs(&self, probe: &mut Probe) -> Result<Option<RecordBatch>> {
        let (join, most) = (&self.join, self.task.batch_rows());
        let _timer = self.task.baseline.elapsed_compute().timer();
        let [held, probing] = &mut probe.candidates;
        while held.len() < most
            && let Some((row, span)) = probe.spans.next()
        {
            if let Some(span) = span {
                self.held.intervals.meeting(span, held);
            }
            probing.resize(held.len(), row);
        }
        if held.is_empty() {
            return Ok(None);
        }
        let rest = held.len().saturating_sub(most);
        let pairs = [held, probing].map(|rows| UInt32Array::from(rows.split_off(rest)));
        let columns = |columns: &[ColumnIndex], [held, probing]: &[UInt32Array; 2]| {
            let column = |column: &ColumnIndex| match column.side {
                JoinSide::Left => take(self.held.rows.column(column.index), held, None),
                _ => take(probe.rows.column(column.index), probing, None),
            };
            columns.iter().map(column).collect::<Result<Vec<ArrayRef>, _>>()
        };
        let tested = columns(join.condition.column_indices(), &pairs)?;
        let tested = batch_of(join.condition.schema(), tested, pairs[0].len())?;
        let passed = evaluate([join.condition.expression()], &tested)?.remove(0);
        let pairs = pairs.map(|rows| {
            let rows = rows.values().iter().zip(passed.as_boolean());
            UInt32Array::from_iter_values(rows.filter(|row| row.1 == Some(true)).map(|row| *row.0))
        });
        if join.kind != JoinType::Inner {
            for (&held, &probing) in pairs[0].values().iter().zip(pairs[1].values()) {
                self.held.matched[held as usize].store(true, Ordering::Relaxed);
                probe.matched[probing as usize] = true;
            }
        }
        let schema = self.task.stock.schema();
        Ok(Some(match join.gives_pairs() {
            true => batch_of(&schema, columns(&join.outputs, &pairs)?, pairs[0].len())?,
            false => RecordBatch::new_empty(schema),
        }))
    }

    /// The last partition to finish gives the rows of the build side that stand alone.
    fn finish(&self) -> Vec<Result<RecordBatch>> {
        let held = &self.held;
        if held.probing.fetch_sub(1, Ordering::AcqRel) > 1 {
            return Vec::new();
        }
        let is_matched = |row: usize| held.matched[row].load(Ordering::Relaxed);
        self.join.alone(&self.task, (JoinSide::Left, &held.rows), is_matched)
    }
}
