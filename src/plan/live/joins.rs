//! Giving each join of a live view an equality by which either side can look up the other.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Operator};

use super::{Splitter, passed_on, refusal};
use crate::error::{Error, Result};
use crate::plan::node;
use crate::plan::rows::lookup_operands;

fn no_equality() -> Error {
    refusal("a join without an equality between its sides, which no index could serve")
}

impl Splitter<'_> {
    pub(super) fn left_join(&mut self, join: &Join) -> Result<LogicalPlan> {
        let sides = [self.without_groupings(&join.left)?, self.without_groupings(&join.right)?];
        let joined = self.join(sides, JoinType::Left, conditions_of(join)?)?;
        node::project(joined, join.schema.columns().into_iter().map(Expr::Column).collect())
    }

    /// Inner joins and the filter above them, in an order in which each join has an equality.
    pub(super) fn inner_joins(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
        flatten(plan, &mut inputs, &mut conditions)?;
        let mut waiting = Vec::new();
        for input in inputs {
            let own = conditions.extract_if(.., |test| reads_only(test, &[input])).collect();
            waiting.push(node::filter(self.without_groupings(input)?, own)?);
        }
        let mut joined = waiting.remove(0);
        while !waiting.is_empty() {
            let is_linked =
                |next| conditions.iter().any(|test| keys(test, [&joined, next]).is_some());
            let next = waiting.iter().position(is_linked).ok_or_else(no_equality)?;
            let next = waiting.remove(next);
            let ready = conditions.extract_if(.., |test| reads_only(test, &[&joined, &next]));
            let ready = ready.collect();
            joined = self.join([joined, next], JoinType::Inner, ready)?;
        }
        node::project(joined, plan.schema().columns().into_iter().map(Expr::Column).collect())
    }

    /// A side none of whose keys is a column of a table is first stored with its keys.
    fn join(
        &mut self,
        mut sides: [LogicalPlan; 2],
        kind: JoinType,
        mut conditions: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let pairs = conditions.iter().filter_map(|test| keys(test, sides.each_ref()));
        let pairs: Vec<[Expr; 2]> = pairs.map(|pair| pair.map(Expr::clone)).collect();
        let is_stored = |side: usize, sides: &[LogicalPlan; 2]| {
            let mut columns = pairs.iter().filter_map(|pair| node::as_column(&pair[side]));
            columns.any(|column| stores(&sides[side], column))
        };
        if pairs.is_empty() {
            return Err(no_equality());
        }
        for side in 0..2 {
            if is_stored(side, &sides) {
                continue;
            }
            let mut outputs = node::references(&sides[side]);
            for key in pairs.iter().map(|pair| &pair[side]).filter(|k| node::as_column(k).is_none())
            {
                let column = self.names.column("<key>");
                let stored = node::reference(column.clone(), &node::field_of(key)?);
                outputs.push(node::named(key.clone(), &column));
                for test in &mut conditions {
                    let read = |part: &Expr| Ok((part == key).then(|| stored.clone()));
                    *test = node::replace(std::mem::take(test), read)?;
                }
            }
            let rows = node::project(sides[side].clone(), outputs)?;
            let table = self.hidden_table_for(&rows)?;
            let table = self.push(rows.clone(), None, table)?;
            sides[side] = self.scan_for(&rows, &table)?;
        }
        let [left, right] = sides;
        node::join(left, right, kind, conditions)
    }
}

/// The parts of the join's condition, with references for columns.
fn conditions_of(join: &Join) -> Result<Vec<Expr>> {
    let Some(condition) = join.filter.clone() else { return Ok(Vec::new()) };
    let condition = node::replace(condition, |part| {
        let Expr::Column(column) = part else { return Ok(None) };
        let side = if node::has(&join.left, column) { &join.left } else { &join.right };
        node::delocalize(part.clone(), side).map(Some)
    })?;
    Ok(node::split(Operator::And, condition))
}

fn flatten<'p>(
    plan: &'p LogicalPlan,
    inputs: &mut Vec<&'p LogicalPlan>,
    conditions: &mut Vec<Expr>,
) -> Result<()> {
    match plan {
        LogicalPlan::Join(join) if node::is_inner_join(plan) => {
            flatten(&join.left, inputs, conditions)?;
            flatten(&join.right, inputs, conditions)?;
            conditions.extend(conditions_of(join)?);
        }
        LogicalPlan::Filter(filter) if node::is_inner_join(&filter.input) => {
            flatten(&filter.input, inputs, conditions)?;
            let condition = node::delocalize(filter.predicate.clone(), &filter.input)?;
            conditions.extend(node::split(Operator::And, condition));
        }
        other => inputs.push(other),
    }
    Ok(())
}

fn reads_only(expr: &Expr, plans: &[&LogicalPlan]) -> bool {
    let is_foreign = |column| !plans.iter().any(|plan| node::has(plan, column));
    let mut read = Vec::new();
    node::collect_references(expr, &mut read);
    !read.iter().filter_map(node::as_column).any(is_foreign)
}

/// What `condition` compares of each of the `sides`, if it is an equality between them.
fn keys<'e>(condition: &'e Expr, sides: [&LogicalPlan; 2]) -> Option<[&'e Expr; 2]> {
    let [a, b] = lookup_operands(condition)?;
    let is_of = |key: &Expr, side| reads_only(key, &[side]) && !reads_only(key, &[]);
    [[a, b], [b, a]].into_iter().find(|[l, r]| is_of(l, sides[0]) && is_of(r, sides[1]))
}

/// Whether `plan` takes `column` unchanged from a table or from constant rows.
fn stores(plan: &LogicalPlan, column: &Column) -> bool {
    match plan {
        LogicalPlan::TableScan(_) | LogicalPlan::Values(_) => node::has(plan, column),
        LogicalPlan::Projection(projection) => {
            passed_on(projection, column).is_some_and(|own| stores(&projection.input, own))
        }
        LogicalPlan::Union(union) => union.schema.maybe_index_of_column(column).is_some_and(|at| {
            union.inputs.iter().all(|input| stores(input, &input.schema().columns()[at]))
        }),
        _ => plan.inputs().into_iter().any(|input| stores(input, column)),
    }
}
