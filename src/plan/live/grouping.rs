//! What a stage that groups must remember.
//!
//! ```text
//! states    a row for each group: its keys, its number of rows, and a count and a value for each call
//! values    for min, max and DISTINCT, how often each group has each value
//! ```
//!
//! With `values`, a group that loses its least value finds the next one with one seek.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};

use super::{Splitter, bound, columns_of, passed_on, refusal, with_inputs};
use crate::catalog::Table;
use crate::error::Result;
use crate::functions::aggregates::sum;
use crate::functions::needs_key;
use crate::plan::node::{self, Names};
use crate::plan::query::BoundQuery;
use crate::plan::rows::operator::AggregateFunction;
use crate::plan::source::supplied::Supplied;
use crate::plan::stack::DeepTree;
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Field, Type};

/// The stage's input has the keys first, and then the calls' arguments.
pub(crate) struct Grouping {
    pub keys: usize,
    pub calls: Vec<Call>,
    /// The columns of the input whose values are counted in `values`.
    pub counted: Vec<usize>,
    /// The columns of the stage's table that show a key, in the order of the keys.
    pub shown_keys: Vec<usize>,
    pub states: Arc<Table>,
    pub values: Option<Arc<Table>>,
}

pub(crate) struct Call {
    pub function: AggregateFunction,
    /// A column of the stage's input. It is null in the rows that `FILTER` leaves out.
    pub argument: usize,
    pub is_distinct: bool,
    /// The type of its total or its extreme in `states`. That of a sum of floats is a list.
    pub state: Type,
    pub result: Type,
}

impl Grouping {
    pub fn sums_floats(&self) -> bool {
        self.calls.iter().any(|call| matches!(call.state, Type::List(_)))
    }
}

impl Call {
    pub fn is_extreme(&self) -> bool {
        matches!(self.function, AggregateFunction::Min | AggregateFunction::Max)
    }

    pub fn needs_values(&self) -> bool {
        self.is_distinct || self.is_extreme()
    }
}

/// The grouping that `plan` is, or whose groups it only filters and computes from.
pub(super) fn beneath_expressions(plan: &LogicalPlan) -> Option<&Aggregate> {
    match plan {
        LogicalPlan::Aggregate(aggregate) => Some(aggregate),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => {
            beneath_expressions(plan.inputs()[0])
        }
        _ => None,
    }
}

/// `plan` with `groups` in the place of the grouping beneath its expressions.
fn over_groups(plan: &LogicalPlan, groups: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Aggregate(_) => Ok(groups),
        _ => with_inputs(plan, vec![over_groups(plan.inputs()[0], groups)?]),
    }
}

/// The column of the grouping beneath that `plan` shows as `column`.
fn origin(plan: &LogicalPlan, column: &Column) -> Option<usize> {
    match plan {
        LogicalPlan::Projection(own) => origin(&own.input, passed_on(own, column)?),
        LogicalPlan::Filter(filter) => origin(&filter.input, column),
        _ => plan.schema().maybe_index_of_column(column),
    }
}

impl Splitter<'_> {
    /// For the `aggregate` of `rows` that is beneath `plan`: the stage's input, the grouping, and the
    /// plan that makes the rows of `plan` from supplied groups.
    pub(super) fn grouping(
        &mut self,
        rows: LogicalPlan,
        aggregate: &Aggregate,
        plan: &LogicalPlan,
    ) -> Result<(LogicalPlan, Grouping, LogicalPlan)> {
        let groups = LogicalPlan::Aggregate(aggregate.clone());
        let (results, keys) = (columns_of(&groups)?, aggregate.group_expr.len());
        let delocalize = |key: &Expr| node::delocalize(key.clone(), &rows);
        let mut inputs = aggregate.group_expr.iter().map(delocalize).collect::<Result<Vec<_>>>()?;
        let mut calls = Vec::new();
        for (call, result) in aggregate.aggr_expr.iter().zip(&results[keys..]) {
            calls.push(call_of(delocalize(call)?.unalias(), &result.ty, &mut inputs, keys)?);
        }
        let named = |input| node::named(input, &self.names.column("<input>"));
        let input = node::project(rows, inputs.into_iter().map(named).collect())?;

        results[..keys].iter().try_for_each(|key| require_one_spelling("a group", &key.ty))?;
        let mut counted: Vec<_> =
            calls.iter().filter(|c| c.needs_values()).map(|c| c.argument).collect();
        counted.sort_unstable();
        counted.dedup();
        let of_calls = calls.iter().flat_map(|call| [Type::BigInt, call.state.clone()]);
        let of_keys = results[..keys].iter().map(|key| key.ty.clone());
        let states = (self.hidden)(numbered(of_keys.chain([Type::BigInt]).chain(of_calls)))?;
        let arguments = columns_of(&input)?;
        let of_values = counted.iter().map(|&column| arguments[column].ty.clone());
        let values = (!counted.is_empty())
            .then(|| (self.hidden)(numbered([Type::BigInt].into_iter().chain(of_values))))
            .transpose()?;

        let shown: Vec<_> = plan.schema().columns().iter().map(|c| origin(plan, c)).collect();
        let shown_keys = (0..keys).filter_map(|key| shown.iter().position(|s| *s == Some(key)));
        let shown_keys = shown_keys.collect();
        let supplied = node::scan("<groups>".into(), Arc::new(Supplied::new(results.iter())))?;
        let result = over_groups(plan, node::rename(supplied, &groups.schema().columns())?)?;
        Ok((input, Grouping { keys, calls, counted, shown_keys, states, values }, result))
    }
}

/// Refuses a type whose equal values can differ, as `'Ann'` and `'ann'` do without case. A group would
/// go on showing the spelling of a row that has left it. The two zeros of a float do no such harm.
fn require_one_spelling(what: &str, ty: &Type) -> Result<()> {
    if !needs_key(ty) || matches!(ty, Type::Real | Type::Double) {
        return Ok(());
    }
    Err(refusal(format_args!(
        "{what} that compares values of type {ty}, which have several spellings, unless it casts them to TEXT"
    )))
}

fn numbered(types: impl Iterator<Item = Type>) -> Vec<Field> {
    types.enumerate().map(|(position, ty)| Field::new(position.to_string(), ty)).collect()
}

/// Adds the call's argument to `inputs`, unless another call has it. The first `keys` are no arguments.
fn call_of(call: Expr, result: &Type, inputs: &mut Vec<Expr>, keys: usize) -> Result<Call> {
    let Expr::AggregateFunction(call) = call else { return Err(refusal(call)) };
    let name = call.func.name();
    let unknown = || {
        refusal(format_args!("{name}(), but only count, sum, avg, min, max, bool_and and bool_or"))
    };
    let [argument] = &call.params.args[..] else { return Err(unknown()) };
    let ty = Field::from_arrow(&*node::field_of(argument)?)?.ty;
    let total = match ty.digits() {
        Some((_, scale)) => Type::Decimal { precision: MAX_PRECISION, scale },
        None if ty == Type::Interval => Type::Interval,
        None => Type::list(Type::Double),
    };
    let (function, state) = match name {
        "count" => (AggregateFunction::Count, Type::Boolean),
        sum::SUM => (AggregateFunction::Sum, total),
        sum::AVG => (AggregateFunction::Avg, total),
        "min" | "bool_and" if ty.is_key() => (AggregateFunction::Min, ty.clone()),
        "max" | "bool_or" if ty.is_key() => (AggregateFunction::Max, ty.clone()),
        "min" | "max" => return Err(refusal(format_args!("{name}() of {ty}"))),
        _ => return Err(unknown()),
    };
    // The least or the greatest interval may be given in any of its spellings.
    let is_extreme = matches!(function, AggregateFunction::Min | AggregateFunction::Max);
    if is_extreme && ty != Type::Interval || !is_extreme && call.params.distinct {
        require_one_spelling(&format!("{name}()"), &ty)?;
    }
    let argument = match call.params.filter.clone() {
        Some(filter) => node::case(vec![(*filter, argument.clone())], None),
        None => argument.clone(),
    };
    let known = inputs[keys..].iter().position(|other| *other == argument);
    let argument = known.map_or_else(
        || {
            inputs.push(argument);
            inputs.len() - 1
        },
        |position| keys + position,
    );
    Ok(Call {
        function,
        argument,
        is_distinct: call.params.distinct,
        state,
        result: result.clone(),
    })
}

/// What the batch executor can make of a stage's `input` with no loss: a row for each group, with
/// its keys, its number of rows, and each call's count and total. `None` if single values matter.
pub(crate) fn summary(input: &BoundQuery, grouping: &Grouping) -> Result<Option<BoundQuery>> {
    if !grouping.counted.is_empty() || grouping.sums_floats() {
        return Ok(None);
    }
    let DeepTree { tree: rows, height } = &input.logical;
    height.run(|| {
        let (columns, mut names) = (node::references(rows), Names::default());
        let mut calls = vec![node::count_rows()?];
        for call in &grouping.calls {
            let adds = call.function != AggregateFunction::Count;
            for function in ["count", if adds { sum::SUM } else { "count" }] {
                let argument = columns[call.argument].clone();
                calls.push(node::aggregate_call(function, argument, Vec::new())?);
            }
        }
        let calls = calls.into_iter().map(|call| node::named(call, &names.column("<summary>")));
        let groups =
            node::aggregate(rows.clone(), columns[..grouping.keys].to_vec(), calls.collect())?;
        bound(groups, *height).map(Some)
    })
}
