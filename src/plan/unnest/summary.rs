//! Subqueries as values.
//!
//! Each is aggregated to one row for each outer row, which is then left-joined. An outer row that
//! finds none gets what the aggregates give for no input; forgetting that is the "count bug".

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::logical_expr::{
    ColumnarValue, Expr, JoinType, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, binary_expr, lit,
};

use super::domain::or_empty;
use super::{Decorrelated, OuterQuery, carry, guard, hoist, mentions, substitute, substitute_all};
use crate::error::{Error, Result};
use crate::plan::{node, optimize};

/// Decorrelated rows, of which each outer row matches at most one group with equal `keys`.
struct Groups {
    rows: LogicalPlan,
    keys: Vec<Expr>,
    conditions: Vec<Expr>,
}

impl OuterQuery<'_> {
    pub(super) fn scalar(&mut self, rows: LogicalPlan) -> Result<Expr> {
        let correlated = !self.outer_references(&rows)?.is_empty();
        if let LogicalPlan::Projection(select) = &rows
            && let LogicalPlan::Aggregate(aggregate) = &*select.input
            && aggregate.group_expr.is_empty()
        {
            // What may fail is computed only where it is used.
            if !correlated && !optimize::may_fail(&select.expr[0]) {
                let mut exprs = Vec::new();
                let value = carry(&node::references(&rows), &mut exprs, self.names)?.swap_remove(0);
                self.join(node::project(rows, exprs)?, JoinType::Inner, Vec::new())?;
                return Ok(value);
            }
            let call = |call: &Expr| node::delocalize(call.clone().unalias(), &aggregate.input);
            let calls = aggregate.aggr_expr.iter().map(call).collect::<Result<_>>()?;
            let results = self.summarize(node::take(Arc::clone(&aggregate.input)), calls)?;
            return substitute(
                select.expr[0].clone().unalias(),
                &node::references(&select.input),
                &results,
            );
        }
        let value = node::references(&rows).swap_remove(0);
        let calls =
            vec![node::count_rows()?, node::aggregate_call("first_value", value, Vec::new())?];
        let rows = if correlated { rows } else { node::limit(rows, 0, Some(2)) };
        Ok(only_row().call(self.summarize(rows, calls)?))
    }

    pub(super) fn exists(&mut self, rows: LogicalPlan) -> Result<Expr> {
        let rows = self.for_existence(rows)?;
        Ok(self.summarize(rows, vec![node::count_rows()?])?.swap_remove(0).gt(lit(0_i64)))
    }

    /// Whether a row equals `operands`. Never null.
    pub(super) fn found_in(&mut self, operands: Vec<Expr>, rows: LogicalPlan) -> Result<Expr> {
        let items = node::references(&rows);
        let mut groups = self.groups(rows, &mut [])?;
        groups.conditions.extend(operands.into_iter().zip(&items).map(|(a, b)| a.eq(b.clone())));
        groups.keys.extend(items);
        Ok(self.join_groups(groups, vec![node::count_rows()?])?.swap_remove(0).gt(lit(0_i64)))
    }

    /// True if the comparison holds for a row, else null if it is null for one, else false.
    pub(super) fn any(
        &mut self,
        operands: Vec<Expr>,
        op: Operator,
        rows: LogicalPlan,
    ) -> Result<Expr> {
        if op == Operator::Eq && !self.may_be_null(&operands, &rows)? {
            return self.found_in(operands, rows);
        }
        let items = node::references(&rows);
        let ([operand], [item]) = (operands.as_slice(), items.as_slice()) else {
            return self.any_by_pairs(operands, op, rows);
        };
        let of_items = |name| node::aggregate_call(name, item.clone(), Vec::new());
        let extremes: &[&str] = match op {
            Operator::Eq => &[],
            Operator::Lt | Operator::LtEq => &["max"],
            Operator::Gt | Operator::GtEq => &["min"],
            Operator::NotEq => &["min", "max"],
            _ => return self.any_by_pairs(operands, op, rows),
        };
        let mut calls = vec![node::count_rows()?, of_items("count")?];
        calls.extend(extremes.iter().map(|name| of_items(name)).collect::<Result<Vec<_>>>()?);
        let results = self.summarize(rows.clone(), calls)?;
        let holds = if op == Operator::Eq {
            self.found_in(operands.clone(), rows)?
        } else {
            let tests = results[2..].iter().map(|e| binary_expr(operand.clone(), op, e.clone()));
            node::combine(Operator::Or, tests.collect())
        };
        let (all, known) = (results[0].clone(), results[1].clone());
        let unknown = operand.clone().is_null().or(known.lt(all.clone()));
        Ok(three_valued(holds, all.gt(lit(0_i64)).and(unknown)))
    }

    /// Like [`Self::any`], but by comparing each outer value with every row.
    fn any_by_pairs(
        &mut self,
        operands: Vec<Expr>,
        op: Operator,
        rows: LogicalPlan,
    ) -> Result<Expr> {
        let test =
            node::row_comparison(operands.into_iter().zip(node::references(&rows)).collect(), op);
        let rank = node::case(vec![(test.clone(), lit(2)), (test.is_null(), lit(1))], None);
        let best = self
            .summarize(rows, vec![node::aggregate_call("max", rank, Vec::new())?])?
            .swap_remove(0);
        Ok(three_valued(best.clone().eq(lit(2)), best.is_not_null()))
    }

    /// The aggregate `calls` over the `rows` of each outer row.
    fn summarize(&mut self, rows: LogicalPlan, mut calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let groups = self.groups(rows, &mut calls)?;
        self.join_groups(groups, calls)
    }

    /// Frees `rows` and the `calls` on them of the outer row.
    fn groups(&mut self, rows: LogicalPlan, calls: &mut [Expr]) -> Result<Groups> {
        let mut outer = self.outer_references(&rows)?;
        calls.iter().for_each(|call| node::collect_references(call, &mut outer));
        outer.retain(|reference| self.has(reference));
        // Grouping by equalities also computes groups that no outer row asks for.
        let may_fail = guard::may_fail(&rows) || calls.iter().any(optimize::may_fail);
        if !calls.iter().any(|call| mentions(call, &outer))
            && (outer.is_empty() || !may_fail)
            && let Some(hoisted) = hoist::hoist(&rows, &outer, self.names)?
            && let Some(groups) = self.by_equalities(hoisted, &outer)?
        {
            return Ok(groups);
        }
        let (Decorrelated { rows, conditions }, keys) = self.for_all_values(rows, outer.clone())?;
        for call in calls {
            *call = substitute(std::mem::take(call), &outer, &keys)?;
        }
        Ok(Groups { rows, keys, conditions })
    }

    /// If the rows are tied to the outer row only by equalities, their sides of those are the keys.
    fn by_equalities(&mut self, hoisted: Decorrelated, outer: &[Expr]) -> Result<Option<Groups>> {
        let inner = node::references(&hoisted.rows);
        let (mut conditions, mut values, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for condition in hoisted.conditions {
            match condition {
                _ if !mentions(&condition, &inner) => conditions.push(condition),
                Expr::BinaryExpr(test)
                    if matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom) =>
                {
                    let (a, b) = (*test.left, *test.right);
                    let (own, other) = if mentions(&a, &inner) { (a, b) } else { (b, a) };
                    if mentions(&own, outer) || mentions(&other, &inner) {
                        return Ok(None);
                    }
                    values.push(own);
                    tests.push((other, test.op));
                }
                _ => return Ok(None),
            }
        }
        let (rows, keys) = node::extend(hoisted.rows, values, self.names)?;
        conditions.extend(
            tests
                .into_iter()
                .zip(&keys)
                .map(|((other, op), key)| binary_expr(other, op, key.clone())),
        );
        Ok(Some(Groups { rows, keys, conditions }))
    }

    fn join_groups(&mut self, groups: Groups, calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let Groups { rows, keys, conditions } = groups;
        let mut exprs = Vec::new();
        let new_keys = carry(&keys, &mut exprs, self.names)?;
        let mut named = Vec::new();
        let results = carry(&calls, &mut named, self.names)?;
        exprs.extend_from_slice(&results);
        let summary = node::project(node::aggregate(rows, keys.clone(), named)?, exprs)?;
        if conditions.is_empty() {
            return self.join(summary, JoinType::Inner, conditions).map(|()| results);
        }
        self.join(summary, JoinType::Left, substitute_all(conditions, &keys, &new_keys)?)?;
        results.into_iter().zip(&calls).map(|(result, call)| or_empty(result, call)).collect()
    }
}

fn three_valued(holds: Expr, unknown: Expr) -> Expr {
    let null = lit(datafusion::common::ScalarValue::Boolean(None));
    node::case(vec![(holds, lit(true)), (unknown, null)], Some(lit(false)))
}

/// `only_row(count, value)` is `value`, or an error if it is one of several.
///
/// The check is made where the value is used, so that a `CASE` can guard against it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyRow(Signature);

impl Default for OnlyRow {
    fn default() -> Self {
        Self(Signature::any(2, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for OnlyRow {
    fn name(&self) -> &str {
        "only_row"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, args: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(args[1].clone())
    }

    fn return_field_from_args(
        &self,
        args: ReturnFieldArgs,
    ) -> datafusion::common::Result<FieldRef> {
        Ok(Arc::clone(&args.arg_fields[1]))
    }

    fn invoke_with_args(
        &self,
        mut call: ScalarFunctionArgs,
    ) -> datafusion::common::Result<ColumnarValue> {
        let counts = call.args[0].to_array(call.number_rows)?;
        if arrow::compute::max(counts.as_primitive::<Int64Type>()) > Some(1) {
            return Err(
                Error::too_many_rows("a subquery used as a value gave more than one row").into()
            );
        }
        Ok(call.args.swap_remove(1))
    }
}

pub(crate) fn only_row() -> ScalarUDF {
    OnlyRow::default().into()
}
