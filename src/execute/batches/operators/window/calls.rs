//! Computing a window function for whole partitions, a column at a time.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::Int64Type;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{EmitTo, Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::frames::{CountedFrame, is_whole_partition, stretches, with_partitions};
use crate::execute::batches::operators::substitute::evaluate;
use crate::functions::aggregates::framed;
use crate::interrupt;

/// By its name, whether each call lacks `FILTER`, `DISTINCT` and `IGNORE NULLS`. A physical plan
/// does not tell.
pub(in crate::execute::batches::operators) struct PlainCalls(HashMap<String, bool>);

impl PlainCalls {
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut calls = HashMap::new();
        plan.apply(|part| {
            let LogicalPlan::Window(window) = part else { return Ok(TreeNodeRecursion::Continue) };
            for named in &window.window_expr {
                let is_plain = matches!(named.clone().unalias(), Expr::WindowFunction(call)
                    if call.params.filter.is_none()
                        && !call.params.distinct
                        && call.params.null_treatment != Some(NullTreatment::IgnoreNulls));
                *calls.entry(named.qualified_name().1).or_insert(true) &= is_plain;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(Self(calls))
    }
}

pub(super) struct Call {
    pub stock: Arc<dyn WindowExpr>,
    /// `None` if it may read any column.
    pub arguments: Option<Vec<Arc<dyn PhysicalExpr>>>,
    method: Method,
}

enum Method {
    RowNumber,
    Rank,
    DenseRank,
    /// `lag` or `lead`, with the sign of its offset.
    Shift(isize),
    /// An aggregate of the whole partition.
    Total(AggregateFunctionExpr),
    Framed(AggregateFunctionExpr, CountedFrame),
    /// DataFusion computes it, for one partition after another.
    Stock,
}

/// Sorted rows that are whole partitions.
pub(super) struct Partitions {
    pub rows: RecordBatch,
    ranges: Vec<Range<usize>>,
    keys: Vec<ArrayRef>,
    peers: OnceCell<Vec<Range<usize>>>,
}

impl Partitions {
    pub fn new(rows: RecordBatch, window: &dyn WindowExpr) -> Result<Self> {
        let keys = evaluate(window.partition_by(), &rows)?;
        Ok(Self { ranges: stretches(&keys, rows.num_rows())?, rows, keys, peers: OnceCell::new() })
    }

    /// All calls of one operator have the same order.
    fn peers(&self, window: &dyn WindowExpr) -> Result<&[Range<usize>]> {
        if let Some(peers) = self.peers.get() {
            return Ok(peers);
        }
        let order = evaluate(window.order_by().iter().map(|key| &key.expr), &self.rows)?;
        let peers = stretches(&[&self.keys[..], &order].concat(), self.rows.num_rows())?;
        Ok(self.peers.get_or_init(|| peers))
    }
}

impl Call {
    pub fn new(stock: &Arc<dyn WindowExpr>, plain: &PlainCalls) -> Self {
        let (any, frame) = (stock.as_any(), stock.get_window_frame());
        let aggregate = any
            .downcast_ref()
            .map(PlainAggregateWindowExpr::get_aggregate_expr)
            .or_else(|| any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr));
        let function = any.downcast_ref::<StandardWindowExpr>().and_then(|call| {
            call.get_standard_func_expr().as_any().downcast_ref::<WindowUDFExpr>()
        });
        let is_plain = plain.0.get(stock.name()) == Some(&true);
        let method = match (function.map(|function| function.fun().name()), aggregate) {
            _ if !is_plain => Method::Stock,
            (Some("row_number"), _) => Method::RowNumber,
            (Some("rank"), _) => Method::Rank,
            (Some("dense_rank"), _) => Method::DenseRank,
            (Some("lag"), _) => Method::Shift(-1),
            (Some("lead"), _) => Method::Shift(1),
            (_, Some(aggregate)) if is_whole_partition(frame) => Method::Total(aggregate.clone()),
            (_, Some(aggregate)) if let Some(frame) = CountedFrame::of(frame) => {
                Method::Framed(aggregate.clone(), frame)
            }
            _ => Method::Stock,
        };
        let arguments = function.map_or_else(|| stock.expressions(), |f| f.args().to_vec());
        Self { stock: stock.clone(), arguments: is_plain.then_some(arguments), method }
    }

    /// The aggregate, if the call is one of the whole partition.
    pub fn total(&self) -> Option<&AggregateFunctionExpr> {
        if let Method::Total(aggregate) = &self.method { Some(aggregate) } else { None }
    }

    /// The call's result for each row.
    pub fn compute(&self, input: &Partitions) -> Result<ArrayRef> {
        let arguments = || evaluate(self.arguments.iter().flatten(), &input.rows);
        let peers = || input.peers(&*self.stock);
        let own = match &self.method {
            Method::RowNumber => {
                let numbers = input.ranges.iter().flat_map(|rows| 1..=rows.len() as u64);
                Some(Arc::new(UInt64Array::from_iter_values(numbers)) as _)
            }
            Method::Rank => Some(ranks(&input.ranges, peers()?, |before, _| before)),
            Method::DenseRank => Some(ranks(&input.ranges, peers()?, |_, ties| ties)),
            Method::Shift(sign) => Some(shifted(&arguments()?, *sign, &input.ranges)?),
            Method::Total(aggregate) => totals(aggregate, &arguments()?, &input.ranges)?,
            Method::Framed(aggregate, frame) => {
                let peers = if frame.needs_peers() { peers()? } else { &input.ranges };
                let frames = frame.of_each_row(&input.ranges, peers);
                match (&arguments()?[..], &aggregate.expressions()[..]) {
                    ([values], [argument]) => {
                        let field = argument.return_field(input.rows.schema_ref())?;
                        framed::aggregate(aggregate.fun().name(), values, &field, &frames)?
                    }
                    _ => None,
                }
            }
            Method::Stock => None,
        };
        own.map_or_else(|| self.by_stock(input), Ok)
    }

    fn by_stock(&self, input: &Partitions) -> Result<ArrayRef> {
        let compute = |rows: &Range<usize>| {
            interrupt::check()?;
            self.stock.evaluate(&input.rows.slice(rows.start, rows.len()))
        };
        let results = input.ranges.iter().map(compute).collect::<Result<Vec<_>>>()?;
        Ok(concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?)
    }
}

/// `ahead` picks between how many rows and how many stretches of peers come earlier in the partition.
fn ranks(
    partitions: &[Range<usize>],
    peers: &[Range<usize>],
    ahead: fn(usize, usize) -> usize,
) -> ArrayRef {
    let (mut ranks, mut ties) = (Vec::new(), 0);
    for (partition, peers) in with_partitions(partitions, peers) {
        ties = if peers.start == partition.start { 0 } else { ties + 1 };
        ranks.resize(peers.end, 1 + ahead(peers.start - partition.start, ties) as u64);
    }
    Arc::new(UInt64Array::from(ranks))
}

/// `arguments` are the values, and perhaps the offsets and the defaults.
fn shifted(arguments: &[ArrayRef], sign: isize, partitions: &[Range<usize>]) -> Result<ArrayRef> {
    let (values, null) = (&arguments[0], new_null_array(arguments[0].data_type(), 1));
    let offsets = arguments.get(1).map(|offsets| offsets.as_primitive::<Int64Type>());
    let defaults = arguments.get(2);
    let mut picks = Vec::with_capacity(values.len());
    for partition in partitions {
        picks.extend(partition.clone().map(|row| {
            let offset = offsets.map_or(Some(1), |all| all.is_valid(row).then(|| all.value(row)));
            let target =
                |offset: i64| row.checked_add_signed((offset as isize).saturating_mul(sign));
            match offset.map(target) {
                Some(Some(target)) if partition.contains(&target) => (0, target),
                Some(_) if defaults.is_some() => (2, row),
                _ => (1, 0),
            }
        }));
    }
    Ok(interleave(&[values, &null, defaults.unwrap_or(&null)].map(AsRef::as_ref), &picks)?)
}

/// `None` if the aggregate cannot compute many groups at once.
fn totals(
    aggregate: &AggregateFunctionExpr,
    arguments: &[ArrayRef],
    partitions: &[Range<usize>],
) -> Result<Option<ArrayRef>> {
    if !aggregate.groups_accumulator_supported() {
        return Ok(None);
    }
    let mut groups = Vec::new();
    partitions.iter().enumerate().for_each(|(group, rows)| groups.resize(rows.end, group));
    let mut accumulator = aggregate.create_groups_accumulator()?;
    accumulator.update_batch(arguments, &groups, None, partitions.len())?;
    let groups = UInt64Array::from_iter_values(groups.into_iter().map(|group| group as u64));
    Ok(Some(take(&accumulator.evaluate(EmitTo::All)?, &groups, None)?))
}
