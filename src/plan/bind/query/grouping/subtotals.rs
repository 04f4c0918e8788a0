//! Grouping sets whose aggregates can be put together from those of finer groups.
//!
//! The input is then read and grouped only once, by all keys. Each set is made from the groups of a
//! finer one, which in a `ROLLUP` is the one before it:
//!
//! ```text
//! rows -> (year, month, day) -> (year, month) -> (year) -> ()
//! ```

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::error::Result;
use crate::functions::aggregates::sum::{AVG, SUM};
use crate::functions::registry::{REGISTRY, Registry};
use crate::functions::{arithmetic, cast_to};
use crate::plan::bind::{Binder, typing};
use crate::plan::{node, shared};
use crate::value::Type;

/// An aggregate whose result for a group can be computed from its results for finer groups.
struct Partial {
    /// The call over rows, and the column that has its result.
    call: Expr,
    column: Column,
    ty: Type,
    is_count: bool,
    /// The aggregate that puts results together.
    merged_by: &'static str,
}

impl Partial {
    fn reference(&self) -> Result<Expr> {
        Ok(node::reference(self.column.clone(), &node::field_of(&self.call)?))
    }
}

impl Binder<'_> {
    /// For each of `sets`, a plan with those of `keys` and then a column for each of `calls`, which
    /// are named. `None` unless all calls can be put together.
    pub(super) fn subtotals(
        &mut self,
        input: &LogicalPlan,
        (keys, sets): (&[Expr], &[Vec<usize>]),
        calls: &[Expr],
    ) -> Result<Option<Vec<LogicalPlan>>> {
        let (mut partials, mut results) = (Vec::new(), Vec::new());
        for call in calls {
            let Some(result) = self.split_call(call, &mut partials)? else { return Ok(None) };
            results.push(result);
        }
        let chosen = |set: &[usize]| -> Vec<Expr> {
            (0..keys.len()).filter(|key| set.contains(key)).map(|key| keys[key].clone()).collect()
        };
        let all: Vec<usize> = (0..keys.len()).collect();
        let finest = partials.iter().map(|p| node::named(p.call.clone(), &p.column)).collect();
        let finest = node::aggregate(input.clone(), keys.to_vec(), finest)?;
        let is_within = |set: &[usize], finer: &[usize]| set.iter().all(|key| finer.contains(key));

        let mut made = vec![(&all[..], shared::share(finest, &mut self.names)?)];
        let mut plans = Vec::new();
        for (position, set) in sets.iter().enumerate() {
            let (finer, source) =
                made.iter().rfind(|(finer, _)| is_within(set, finer)).unwrap_or(&made[0]);
            let mut groups = source.clone();
            if !is_within(finer, set) {
                groups = self.merge_groups(groups, chosen(set), &partials)?;
                if sets.get(position + 1).is_some_and(|next| is_within(next, set)) {
                    groups = shared::share(groups, &mut self.names)?;
                    made.push((set, groups.clone()));
                }
            }
            plans.push(node::project(groups, [chosen(set), results.clone()].concat())?);
        }
        Ok(Some(plans))
    }

    /// Adds the partials that the `named` call needs, and gives its result over those, by that name.
    fn split_call(&mut self, named: &Expr, partials: &mut Vec<Partial>) -> Result<Option<Expr>> {
        let Expr::Alias(alias) = named else { return Ok(None) };
        let Expr::AggregateFunction(call) = &*alias.expr else { return Ok(None) };
        let ([argument], false, []) =
            (&call.params.args[..], call.params.distinct, &call.params.order_by[..])
        else {
            return Ok(None);
        };
        // A sum of `REAL` would be rounded at each step.
        let is_number =
            typing::type_of_expr(argument).is_ok_and(|ty| ty.is_number() && ty != Type::Real);
        let mut partial = |name: &str, merged_by| {
            let mut call = call.clone();
            call.func = Registry::required(&REGISTRY.aggregate, name)?;
            let (call, column) = (Expr::AggregateFunction(call), self.names.column(name));
            let (ty, is_count) = (typing::type_of_expr(&call)?, name == "count");
            partials.push_mut(Partial { call, column, ty, is_count, merged_by }).reference()
        };
        let result = match call.func.name() {
            "count" => partial("count", "sum")?,
            SUM if is_number => partial("sum", "sum")?,
            "min" if is_number => partial("min", "min")?,
            "max" if is_number => partial("max", "max")?,
            AVG if is_number => {
                let (total, count) = (partial("sum", "sum")?, partial("count", "sum")?);
                let ty = typing::type_of_expr(&alias.expr)?;
                arithmetic::plan(total, arithmetic::Operator::Divide, count, &ty)
            }
            _ => return Ok(None),
        };
        Ok(Some(node::named(result, &Column::new(alias.relation.clone(), &alias.name))))
    }

    /// Groups `finer` groups by `keys`. The partials keep their columns and their types.
    fn merge_groups(
        &mut self,
        finer: LogicalPlan,
        keys: Vec<Expr>,
        partials: &[Partial],
    ) -> Result<LogicalPlan> {
        let (mut calls, mut outputs) = (Vec::new(), keys.clone());
        for partial in partials {
            let call = node::aggregate_call(partial.merged_by, partial.reference()?, Vec::new())?;
            let column = self.names.column(partial.merged_by);
            let mut merged =
                cast_to(node::reference(column.clone(), &node::field_of(&call)?), &partial.ty);
            if partial.is_count {
                merged = node::coalesce(merged, lit(0_i64));
            }
            calls.push(node::named(call, &column));
            outputs.push(node::named(merged, &partial.column));
        }
        node::project(node::aggregate(finer, keys, calls)?, outputs)
    }
}
