//! Choosing access paths and the order of joins, by estimated cost.
//!
//! The plan is rebuilt from the top. Each operator is told the conditions that its rows must meet,
//! and a [`Goal`]: the order in which they are wanted, and how many. Conditions sink as far as they
//! can, until a scan turns them into ranges. A scan that can give the wanted order says so, and the
//! sort above it is left out.

mod access;
mod aggregates;
mod joins;
mod restrictions;
mod sampling;
mod search;

use std::ops::Range;
use std::sync::Arc;

use super::declined::{Attempt, Declined};
use super::operator::{JoinKind, Operator, SortKey, Step};
use super::path::Path;
use super::row_plan::{Kernel, Subquery, cost};
use super::scalar::{Comparison, Function, Scalar, Slot};
use crate::catalog::Table;
use crate::table::LayerStack;
use crate::txn::Reader;
use crate::value::Value;

/// Trying each order of nested joins takes long. A query that needs more steps runs on batches.
const MAX_STEPS: usize = 2000;
/// The guess for a `LIMIT` that is known only when the query runs.
const USUAL_LIMIT: f64 = 20.0;
/// Looking a row up again costs as much as reading the other columns of so many rows.
const ROWS_PER_LOOKUP: f64 = 3.0;

pub(super) struct Chooser<'a> {
    reader: &'a Reader,
    /// The parameters of the run for which the plan is made. They guide only the estimates.
    pub params: &'a [Value],
    /// Each table, with its rows unless it is sharded.
    pub tables: Vec<(Arc<Table>, Option<LayerStack>)>,
    pub subqueries: Vec<Subquery>,
    pub kernels: Vec<Kernel>,
    pub derived: Vec<Scalar>,
    /// The estimates made so far of the rows on a path into a table.
    samples: Vec<(usize, Path, f64)>,
    steps: usize,
}

#[derive(Clone, Default)]
pub(super) struct Goal {
    pub order: Vec<SortKey>,
    /// How many rows will be taken, if not all.
    pub limit: Option<f64>,
}

pub(super) struct Costed {
    pub operator: Operator,
    pub rows: f64,
    /// The cost of giving all rows, and the part of it that comes before the first.
    pub cost: f64,
    pub startup: f64,
    /// The pairs of rows that the batch executor would test where this seeks a range. Its joins can
    /// only look up equal values.
    pub pairs: f64,
    /// Whether the rows come in the goal's order.
    pub is_ordered: bool,
}

impl Goal {
    pub fn first_row() -> Self {
        Self { order: Vec::new(), limit: Some(1.0) }
    }

    /// Whether the order is one of columns in `slots`.
    fn is_within(&self, slots: &Range<Slot>) -> bool {
        self.order.iter().all(|key| slots.contains(&key.slot))
    }
}

impl Costed {
    /// The cost of reaching `goal`, with a sort if it needs one.
    pub fn cost_for(&self, goal: &Goal) -> f64 {
        match goal.limit {
            _ if !self.is_ordered => self.cost + self.rows,
            Some(limit) if limit < self.rows => {
                self.startup + (self.cost - self.startup) * limit / self.rows
            }
            _ => self.cost,
        }
    }

    /// The same with `step` on top, in the place of `original`.
    fn under(self, original: &Operator, step: impl FnOnce(Box<Operator>) -> Step) -> Self {
        let step = step(Box::new(self.operator));
        Self { operator: Operator { slots: original.slots.clone(), step }, ..self }
    }
}

impl<'a> Chooser<'a> {
    pub fn new(reader: &'a Reader, params: &'a [Value]) -> Self {
        let (tables, subqueries, kernels, derived, samples) = Default::default();
        Self { reader, params, tables, subqueries, kernels, derived, samples, steps: 0 }
    }

    /// The number by which scans name `table`.
    pub fn table_number(&mut self, table: &Arc<Table>) -> usize {
        self.tables.iter().position(|(other, _)| Arc::ptr_eq(other, table)).unwrap_or_else(|| {
            let stack = table.sharding.is_none().then(|| self.reader.stack(table));
            self.tables.push((table.clone(), stack));
            self.tables.len() - 1
        })
    }

    /// The best plan for the rows of `node` that meet `conditions`. Those may read any slot that
    /// has its value by the time `node` gives a row.
    pub fn plan(
        &mut self,
        node: &Operator,
        conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Declined::Unsupported);
        }
        match &node.step {
            Step::Filter(input, own) => self.plan(input, [own.clone(), conditions].concat(), goal),
            Step::Scan(scan) => self.scan(node, scan, conditions, goal),
            Step::Join(JoinKind::Inner, ..) => self.inner_join(node, conditions, goal),
            Step::Join(kind, outer, inner) => {
                self.ordered_join(node, (*kind, outer, inner), conditions, goal)
            }
            Step::Compute(input, values) => self.compute(node, input, values, conditions, goal),
            Step::Aggregate(input, keys, calls) => {
                self.aggregate(node, (input, keys, calls), conditions, goal)
            }
            Step::Sort { input, keys, .. } => self.sort(node, input, keys, conditions, goal),
            Step::Limit { input, skip, fetch } => {
                let limited = match self.ranked_search(node, input, skip, fetch) {
                    Some(search) => search,
                    None => self.limit(node, input, skip, fetch)?,
                };
                Ok(self.filter(Costed { is_ordered: goal.order.is_empty(), ..limited }, conditions))
            }
            Step::Union(inputs) => self.union(node, inputs, &conditions, goal),
            Step::Values(rows) => {
                let cost = rows.iter().flatten().map(|cell| self.cost_of(cell)).sum::<f64>();
                Ok(self.filter(leaf(node, rows.len() as f64, cost, goal), conditions))
            }
            Step::Supplied | Step::RankedSearch(_) => {
                Ok(self.filter(leaf(node, 1.0, 0.0, goal), conditions))
            }
        }
    }

    /// Plans `input` with `goal`, if it `can_serve` that goal's order. If not, all rows are needed.
    fn plan_towards(
        &mut self,
        input: &Operator,
        conditions: Vec<Scalar>,
        goal: &Goal,
        can_serve: bool,
    ) -> Attempt<Costed> {
        if can_serve {
            return self.plan(input, conditions, goal);
        }
        Ok(Costed { is_ordered: false, ..self.plan(input, conditions, &Goal::default())? })
    }

    fn filter(&self, mut input: Costed, mut conditions: Vec<Scalar>) -> Costed {
        // Conditions that can fail come last and keep their order, since one may guard the next.
        conditions.sort_by_key(Scalar::may_fail);
        for condition in &conditions {
            self.charge(&mut input, condition);
            input.rows = (input.rows * selectivity(condition)).max(input.rows.min(1.0));
        }
        Costed { operator: input.operator.filtered(conditions), ..input }
    }

    fn compute(
        &mut self,
        node: &Operator,
        input: &Operator,
        values: &[(Slot, Scalar)],
        mut conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        for condition in conditions.iter_mut().filter(|condition| !condition.has_subquery()) {
            for (copy, value) in values {
                if let Scalar::Slot(original) = value {
                    condition.replace_slot(*copy, *original);
                }
            }
        }
        let is_computed = |slot: Slot| values.iter().any(|(computed, _)| *computed == slot);
        let (late, early) = conditions.into_iter().partition(|condition: &Scalar| {
            condition.contains(&|part| matches!(part, Scalar::Slot(slot) if is_computed(*slot)))
        });
        let can_serve = !goal.order.iter().any(|key| is_computed(key.slot));
        let mut input = self.plan_towards(input, early, goal, can_serve)?;
        values.iter().for_each(|(_, value)| self.charge(&mut input, value));
        Ok(self.filter(input.under(node, |input| Step::Compute(input, values.to_vec())), late))
    }

    fn sort(
        &mut self,
        node: &Operator,
        input: &Operator,
        keys: &[SortKey],
        conditions: Vec<Scalar>,
        goal: &Goal,
    ) -> Attempt<Costed> {
        let is_ordered = keys.starts_with(&goal.order);
        let wanted = Goal { order: keys.to_vec(), limit: goal.limit.filter(|_| is_ordered) };
        let mut planned = self.plan(input, conditions, &wanted)?;
        if !planned.is_ordered {
            if let (Some(scan), Some(limit)) = (planned.operator.as_scan(), wanted.limit) {
                scan.is_mostly_discarded = planned.rows > ROWS_PER_LOOKUP * limit;
            }
            let (keys, carried) = (wanted.order, input.slots.clone().collect());
            planned = planned.under(node, |input| Step::Sort { input, keys, carried });
            planned.cost += planned.rows;
            planned.startup = planned.cost;
        }
        Ok(Costed { is_ordered, ..planned })
    }

    fn limit(
        &mut self,
        node: &Operator,
        input: &Operator,
        skip: &Scalar,
        fetch: &Scalar,
    ) -> Attempt<Costed> {
        let count = |count: &Scalar| match self.known_value(count) {
            Some(Value::Integer(count)) => Some(count.max(0) as f64),
            Some(_) => None,
            None => Some(USUAL_LIMIT),
        };
        let (skipped, fetched) = (count(skip).unwrap_or(0.0), count(fetch));
        let goal = Goal { order: Vec::new(), limit: fetched.map(|fetched| skipped + fetched) };
        let mut planned = self.plan(input, Vec::new(), &goal)?;
        planned.cost = planned.cost_for(&goal);
        planned.rows = planned.rows.min(fetched.unwrap_or(f64::MAX));
        let (skip, fetch) = (skip.clone(), fetch.clone());
        Ok(planned.under(node, |input| Step::Limit { input, skip, fetch }))
    }

    fn union(
        &mut self,
        node: &Operator,
        inputs: &[Operator],
        conditions: &[Scalar],
        goal: &Goal,
    ) -> Attempt<Costed> {
        let (mut operators, mut rows, mut cost, mut pairs) = (Vec::new(), 0.0, 0.0, 0.0);
        for input in inputs {
            let input = self.plan(input, conditions.to_vec(), &Goal::default())?;
            (rows, cost, pairs) = (rows + input.rows, cost + input.cost, pairs + input.pairs);
            operators.push(input.operator);
        }
        let operator = Operator { slots: node.slots.clone(), step: Step::Union(operators) };
        Ok(Costed { operator, rows, cost, startup: cost, pairs, is_ordered: goal.order.is_empty() })
    }

    /// Adds the cost of evaluating `scalar` for each row of `input`.
    fn charge(&self, input: &mut Costed, scalar: &Scalar) {
        input.cost += input.rows * self.cost_of(scalar);
        scalar.visit(&mut |part| {
            if let Scalar::Call(Function::Subquery(number), _) = part
                && let subquery @ Subquery { is_correlated: true, .. } = &self.subqueries[*number]
            {
                input.pairs += input.rows * subquery.estimated_pairs;
            }
        });
    }

    /// The cost of evaluating `scalar` once. A subquery that runs only once is counted apart.
    fn cost_of(&self, scalar: &Scalar) -> f64 {
        let mut total = 0.0;
        scalar.visit(&mut |part| {
            total += match part {
                Scalar::Call(Function::Kernel(_), _) => cost::KERNEL.into(),
                Scalar::Call(Function::Subquery(number), _) => {
                    let subquery = &self.subqueries[*number];
                    if subquery.is_correlated { subquery.estimated_cost } else { 1.0 }
                }
                Scalar::Call(_, args) => args.len() as f64 / 16.0,
                _ => 0.0,
            }
        });
        total
    }
}

fn leaf(node: &Operator, rows: f64, cost: f64, goal: &Goal) -> Costed {
    let is_ordered = goal.order.is_empty();
    Costed { operator: node.clone(), rows, cost: cost + rows, startup: 0.0, pairs: 0.0, is_ordered }
}

/// A guess at the share of rows that pass `condition`.
fn selectivity(condition: &Scalar) -> f64 {
    match condition {
        Scalar::Call(Function::Compare(Comparison::Equal) | Function::IsNull, _) => 0.1,
        Scalar::Call(Function::Compare(Comparison::NotEqual) | Function::Not, _) => 0.9,
        Scalar::Constant(Value::Boolean(true)) => 1.0,
        _ => 0.3,
    }
}
