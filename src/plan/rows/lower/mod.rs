//! From a bound query to a row plan.
//!
//! Each node of the logical plan becomes an operator that does the same in the plainest way: a scan
//! reads its whole table, and a join tests every pair. Each column gets a slot, in order, so the
//! slots of a node and of all beneath it form one range. The [`Chooser`] then improves on that.

mod relations;
mod scalars;
mod subqueries;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::Column;
use datafusion::logical_expr::Operator::Eq;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan};

use self::scalars::{are_comparable, without_widening};
use super::choose::{Chooser, Costed, Goal};
use super::declined::{Attempt, Declined};
use super::delta::DeltaPlan;
use super::operator::Operator;
use super::prune::prune;
use super::row_plan::{Output, RowPlan, cost, stored_rows};
use super::scalar::{Function, Scalar, Slot};
use crate::catalog::Table;
use crate::plan::node;
use crate::plan::query::BoundQuery;
use crate::plan::stack::Height;
use crate::txn::Reader;
use crate::value::{Field, Type, Value};

/// Operators and expressions are evaluated recursively, on the caller's stack. A deeper expression
/// becomes a kernel, which finds its own stack, and a deeper query runs on batches.
const MAX_DEPTH: usize = 48;

struct Lowering<'a> {
    chooser: Chooser<'a>,
    /// The columns in reach, innermost last.
    scope: Vec<(Column, FieldRef, Slot)>,
    slot_names: Vec<String>,
    /// The slots of each scan's columns, and those of its key if the query can name all of that.
    keys: Vec<(Range<Slot>, Vec<Slot>)>,
    height: Height,
    depth: usize,
    /// Whether the expression at hand runs once for each row of the result. Elsewhere a plan may
    /// evaluate it more often than the query says, so it must not be volatile.
    runs_once_per_row: bool,
}

/// An operator, and the slot of each column that its logical node has.
struct Lowered {
    operator: Operator,
    columns: Vec<Slot>,
}

/// The row plan for `query`, whose subqueries have not been unnested. `reader` and `params` serve
/// only to estimate: the plan is right for any snapshot, and any parameters of the same types.
pub(crate) fn plan(query: &BoundQuery, reader: &Reader, params: &[Value]) -> Attempt<RowPlan> {
    query.logical.height.run(|| {
        let mut lowering = Lowering::new(query, reader, params);
        let Lowered { operator, columns } = lowering.relation(&query.logical.tree)?;
        let Lowering { mut chooser, slot_names, .. } = lowering;
        let planned = chooser.plan(&operator, Vec::new(), &Goal::default())?;
        let Chooser { tables, subqueries, kernels, derived, .. } = chooser;

        let sized = |(table, stack): (_, Option<_>)| (table, stack.as_ref().map_or(0, stored_rows));
        let tables: Vec<_> = tables.into_iter().map(sized).collect();
        let once = subqueries.iter().filter(|subquery| !subquery.is_correlated);
        let estimated_cost = planned.cost + once.map(|s| s.estimated_cost).sum::<f64>();
        let on_batches = cost_on_batches(&planned, &tables);
        let only_computes = query.reads_no_table() && subqueries.is_empty();
        if estimated_cost > on_batches && !only_computes {
            return Err(Declined::TooLarge);
        }

        let mut plan = RowPlan {
            root: planned.operator,
            outputs: columns.into_iter().map(|slot| Output { slot, can_move: false }).collect(),
            subqueries,
            kernels,
            derived,
            budget: if only_computes { u64::MAX } else { (2.0 * on_batches) as u64 },
            tables,
            slot_names,
            estimated_cost,
        };
        require_no_text_search(&plan)?;
        prune(&mut plan);
        Ok(plan)
    })
}

/// The plan for the changes of `query`, which has no subqueries.
pub(crate) fn delta_plan(query: &BoundQuery, reader: &Reader) -> Attempt<DeltaPlan> {
    query.logical.height.run(|| {
        let mut lowering = Lowering::new(query, reader, &[]);
        let Lowered { operator, columns } = lowering.relation(&query.logical.tree)?;
        let Chooser { tables, subqueries, kernels, derived, .. } = lowering.chooser;
        let mut plan = RowPlan {
            root: operator,
            outputs: columns.into_iter().map(|slot| Output { slot, can_move: false }).collect(),
            subqueries,
            kernels,
            derived,
            tables: tables.into_iter().map(|(table, _)| (table, 0)).collect(),
            slot_names: lowering.slot_names,
            estimated_cost: 0.0,
            budget: 0,
        };
        require_no_text_search(&plan)?;
        prune(&mut plan);
        DeltaPlan::new(plan)
    })
}

/// The operands of `condition` as the row executor compares them, if it is an equality by which a
/// key or an index could be searched. Its columns are references.
pub(crate) fn lookup_operands(condition: &Expr) -> Option<[&Expr; 2]> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Eq, right }) = condition else { return None };
    let operands = [&**left, &**right];
    are_comparable(operands.into_iter()).then(|| operands.map(without_widening))
}

/// About what the batch executor would spend on the query that `planned` is for.
fn cost_on_batches(planned: &Costed, tables: &[(Arc<Table>, u64)]) -> f64 {
    let stored: u64 = tables.iter().map(|(_, rows)| rows).sum();
    let scans = u64::from(cost::BATCH_START) + stored / cost::BATCH_ROWS;
    let mut expressions = 0.0;
    planned.operator.visit_scalars(&mut |scalar| scalar.visit(&mut |_| expressions += 1.0));
    scans.min(cost::MAX_BATCH_SCAN.into()) as f64
        + expressions * f64::from(cost::BATCH_EXPRESSION)
        + planned.pairs / cost::BATCH_PAIRS
}

/// Outside a ranked search, `matches` and `bm25` need what only the batch executor's scan knows.
fn require_no_text_search(plan: &RowPlan) -> Attempt<()> {
    let is_search =
        |part: &Scalar| matches!(part, Scalar::Call(Function::Matches | Function::Score, _));
    let mut found = false;
    for root in plan.subqueries.iter().map(|subquery| &subquery.root).chain([&plan.root]) {
        root.visit_scalars(&mut |scalar| found |= scalar.contains(&is_search));
    }
    if found { Err(Declined::Unsupported) } else { Ok(()) }
}

impl<'a> Lowering<'a> {
    fn new(query: &BoundQuery, reader: &'a Reader, params: &'a [Value]) -> Self {
        Self {
            chooser: Chooser::new(reader, params),
            scope: Vec::new(),
            slot_names: Vec::new(),
            keys: Vec::new(),
            height: query.logical.height,
            depth: 0,
            runs_once_per_row: true,
        }
    }

    fn new_slot(&mut self, name: String) -> Slot {
        self.slot_names.push(name);
        self.slot_names.len() - 1
    }

    /// Calls `lower` with the columns of `node`, which are in `slots`, in reach.
    fn seeing<T>(
        &mut self,
        node: &LogicalPlan,
        slots: &[Slot],
        lower: impl FnOnce(&mut Self) -> Attempt<T>,
    ) -> Attempt<T> {
        let outer = self.scope.len();
        for ((table, field), slot) in node.schema().iter().zip(slots) {
            self.scope.push(((table, field).into(), field.clone(), *slot));
        }
        let lowered = lower(self);
        self.scope.truncate(outer);
        lowered
    }

    /// Calls `lower` for a part of the plan that may run any number of times.
    fn repeating<T>(&mut self, lower: impl FnOnce(&mut Self) -> Attempt<T>) -> Attempt<T> {
        let outer = std::mem::replace(&mut self.runs_once_per_row, false);
        let lowered = lower(self);
        self.runs_once_per_row = outer;
        lowered
    }

    fn find(&self, column: &Column) -> Attempt<(&FieldRef, Slot)> {
        let found = self.scope.iter().rfind(|(other, ..)| other == column);
        found.map(|(_, field, slot)| (field, *slot)).ok_or(Declined::Unsupported)
    }
}

/// The SQL type of `expr`, whose columns are references.
fn type_of(expr: &Expr) -> Attempt<Type> {
    Ok(Field::from_arrow(&*node::field_of(expr)?)?.ty)
}
