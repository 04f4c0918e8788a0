//! Building blocks for logical plans.
//!
//! Within a statement every column has a name of its own, so a name means the same at any depth.
//! While a query is being bound, an expression holds its columns as *references*, which carry their
//! type. Putting the expression in a node makes plain columns of those that the node's input has.
//! Those that remain are *free*: they belong to an outer query.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullEquality, ScalarValue, TableReference};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{
    self as df, Case, Expr, ExprSchemable, JoinConstraint, JoinType, LogicalPlan, Operator,
    SortExpr, WindowFrame, binary_expr, lit,
};

use super::source::work_table::WorkTable;
use crate::error::Result;
use crate::functions::registry::{REGISTRY, Registry};
use crate::functions::workarounds;

/// The schema to give DataFusion for an expression that holds only references.
pub(crate) static NO_COLUMNS: LazyLock<DFSchema> = LazyLock::new(DFSchema::empty);

/// Hands out the names of a statement's columns and tables.
#[derive(Default)]
pub(crate) struct Names {
    count: usize,
    tables: HashSet<String>,
    /// The names that tables' columns have kept.
    stored: HashSet<String>,
}

impl Names {
    pub fn number(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    /// A new column. `hint` makes `EXPLAIN` readable.
    pub fn column(&mut self, hint: &str) -> Column {
        let stem = hint.split('#').next().unwrap_or(hint);
        Column::new_unqualified(format!("{stem}#{}", self.number()))
    }

    /// `scan` with new names for those of its columns that an earlier table has too.
    ///
    /// A physical plan has no qualifiers, and DataFusion moves filters through it by column name.
    pub fn disambiguate(&mut self, scan: LogicalPlan) -> Result<LogicalPlan> {
        let stored = scan.schema().columns();
        let unique = |column: &Column| match self.stored.insert(column.name.clone()) {
            true => column.clone(),
            false => Column::new(column.relation.clone(), self.column(&column.name).name),
        };
        let unique: Vec<Column> = stored.iter().map(unique).collect();
        if unique == stored { Ok(scan) } else { rename(scan, &unique) }
    }

    pub fn table(&mut self, hint: &str) -> TableReference {
        let mut name = hint.to_owned();
        while !self.tables.insert(name.clone()) {
            name = format!("{hint}_{}", self.number());
        }
        TableReference::bare(name)
    }
}

/// A reference to `column`. It counts as nullable, since an outer join may yet make it so.
pub(crate) fn reference(column: Column, field: &FieldRef) -> Expr {
    let field = if field.is_nullable() && *field.name() == column.name {
        Arc::clone(field)
    } else {
        Arc::new(field.as_ref().clone().with_name(&column.name).with_nullable(true))
    };
    Expr::OuterReferenceColumn(field, column)
}

/// A reference to each of a plan's columns.
pub(crate) fn references(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().iter().map(|(table, field)| reference((table, field).into(), field)).collect()
}

/// The column that `expr` is, as a reference or not.
pub(crate) fn as_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::OuterReferenceColumn(_, column) | Expr::Column(column) => Some(column),
        _ => None,
    }
}

/// The position of the parameter that `expr` is the placeholder for.
pub(crate) fn parameter(expr: &Expr) -> Option<usize> {
    let Expr::Placeholder(placeholder) = expr else { return None };
    parameter_position(&placeholder.id)
}

/// The position of the parameter called `name`, such as `$1`.
pub(crate) fn parameter_position(name: &str) -> Option<usize> {
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

pub(crate) fn placeholder(name: &str, data_type: DataType) -> Expr {
    let field = Arc::new(Field::new(name, data_type, true));
    Expr::Placeholder(df::expr::Placeholder::new_with_field(name.to_owned(), Some(field)))
}

pub(crate) fn field_of(expr: &Expr) -> Result<FieldRef> {
    Ok(expr.to_field(&*NO_COLUMNS)?.1)
}

pub(crate) fn type_of(expr: &Expr) -> Result<DataType> {
    Ok(expr.get_type(&*NO_COLUMNS)?)
}

/// Replaces each outermost part of `expr` for which `replacement` gives something.
pub(crate) fn replace(
    expr: Expr,
    mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<Expr> {
    let replaced = expr.transform_down(|part| match replacement(&part)? {
        Some(new) => Ok(Transformed::new(new, true, TreeNodeRecursion::Jump)),
        None => Ok(Transformed::no(part)),
    });
    Ok(replaced?.data)
}

/// Makes plain columns of the references that `inputs` have.
pub(crate) fn localize(expr: Expr, inputs: &[&LogicalPlan]) -> Result<Expr> {
    replace(expr, |part| match part {
        Expr::OuterReferenceColumn(_, column) if inputs.iter().any(|input| has(input, column)) => {
            Ok(Some(Expr::Column(column.clone())))
        }
        _ => Ok(None),
    })
}

/// Makes references of the plain columns in `expr`, which are `input`'s.
pub(crate) fn delocalize(expr: Expr, input: &LogicalPlan) -> Result<Expr> {
    replace(expr, |part| match part {
        Expr::Column(column) => {
            let (_, field) = input.schema().qualified_field_from_column(column)?;
            Ok(Some(reference(column.clone(), field)))
        }
        _ => Ok(None),
    })
}

pub(crate) fn has(plan: &LogicalPlan, column: &Column) -> bool {
    plan.schema().is_column_from_schema(column)
}

/// Whether `test` holds for any part of `expr`.
pub(crate) fn contains(expr: &Expr, mut test: impl FnMut(&Expr) -> bool) -> bool {
    matches!(expr.exists(|part| Ok(test(part))), Ok(true))
}

/// Whether `test` holds for one of the node's own expressions.
pub(crate) fn any_expression(node: &LogicalPlan, mut test: impl FnMut(&Expr) -> bool) -> bool {
    let outcome = node.apply_expressions(|expr| {
        Ok(if test(expr) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    matches!(outcome, Ok(TreeNodeRecursion::Stop))
}

/// Whether `expr` is a reference to the same column as one of `references`.
pub(crate) fn is_among(expr: &Expr, references: &[Expr]) -> bool {
    matches!(expr, Expr::OuterReferenceColumn(_, column)
        if references.iter().any(|other| as_column(other) == Some(column)))
}

/// Adds the references in `expr` that `found` lacks.
pub(crate) fn collect_references(expr: &Expr, found: &mut Vec<Expr>) {
    contains(expr, |part| {
        if matches!(part, Expr::OuterReferenceColumn(..)) && !is_among(part, found) {
            found.push(part.clone());
        }
        false
    });
}

/// The references to outer queries anywhere in `plan`.
pub(crate) fn free_references(plan: &LogicalPlan) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            collect_references(expr, &mut found);
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(found)
}

/// The provider that `node` scans, if it is a scan.
pub(crate) fn provider(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    match node {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        _ => None,
    }
}

pub(crate) fn null() -> Expr {
    lit(ScalarValue::Null)
}

pub(crate) fn null_of(data_type: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(data_type)?))
}

pub(crate) fn case(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}

/// Joins `parts` with `AND` or `OR`, as a tree whose depth is logarithmic.
pub(crate) fn combine(op: Operator, mut parts: Vec<Expr>) -> Expr {
    if parts.len() <= 1 {
        return parts.pop().unwrap_or_else(|| lit(op == Operator::And));
    }
    let right = parts.split_off(parts.len().div_ceil(2));
    binary_expr(combine(op, parts), op, combine(op, right))
}

/// The operands of a chain of `op`.
pub(crate) fn split(op: Operator, expr: Expr) -> Vec<Expr> {
    let (mut parts, mut rest) = (Vec::new(), vec![expr]);
    while let Some(expr) = rest.pop() {
        match expr {
            Expr::BinaryExpr(binary) if binary.op == op => {
                rest.extend([*binary.right, *binary.left])
            }
            other => parts.push(other),
        }
    }
    parts
}

/// `first`, or `second` where that is null. Both have one type.
pub(crate) fn coalesce(first: Expr, second: Expr) -> Expr {
    let is_atom = |expr: &Expr| as_column(expr).is_some() || expr.as_literal().is_some();
    // Only `CASE` keeps an error in `second` from rows that do not need it.
    if !is_atom(&first) && (is_atom(&second) || first.is_volatile()) {
        return workarounds::coalesce::eager().call(vec![first, second]);
    }
    case(vec![(first.clone().is_not_null(), first)], Some(second))
}

/// Compares two rows, given as pairs of fields whose types agree.
pub(crate) fn row_comparison(mut pairs: Vec<(Expr, Expr)>, op: Operator) -> Expr {
    let each = |pairs: Vec<_>| pairs.into_iter().map(|(a, b)| binary_expr(a, op, b)).collect();
    let strict = match op {
        Operator::Lt | Operator::LtEq => Operator::Lt,
        Operator::Gt | Operator::GtEq => Operator::Gt,
        Operator::Eq | Operator::IsNotDistinctFrom => {
            return combine(Operator::And, each(pairs));
        }
        _ => return combine(Operator::Or, each(pairs)),
    };
    let last = pairs.pop().map_or_else(null, |(a, b)| binary_expr(a, op, b));
    pairs
        .into_iter()
        .rfold(last, |rest, (a, b)| binary_expr(a.clone(), strict, b.clone()).or(a.eq(b).and(rest)))
}

pub(crate) fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let function = Registry::required(&REGISTRY.scalar, name)?;
    Ok(Expr::ScalarFunction(ScalarFunction::new_udf(function, args)))
}

pub(crate) fn aggregate_call(name: &str, arg: Expr, order: Vec<SortExpr>) -> Result<Expr> {
    let function = Registry::required(&REGISTRY.aggregate, name)?;
    let call = AggregateFunction::new_udf(function, vec![arg], false, None, order, None);
    Ok(Expr::AggregateFunction(call))
}

pub(crate) fn count_rows() -> Result<Expr> {
    aggregate_call("count", lit(1_i64), Vec::new())
}

/// A call of `row_number` or `rank`, as a `BIGINT`, and the plan that has it.
pub(crate) fn number_rows(
    input: LogicalPlan,
    function: &str,
    window: (Vec<Expr>, Vec<SortExpr>),
    names: &mut Names,
) -> Result<(LogicalPlan, Expr)> {
    let call = WindowFunction::new(Registry::required(&REGISTRY.window, function)?, Vec::new());
    let (plan, number) = over_rows(input, call, window, names)?;
    Ok((plan, df::cast(number, DataType::Int64)))
}

/// How many rows up to each one have a `value`, and the plan that has that count.
pub(crate) fn running_count(
    input: LogicalPlan,
    value: Expr,
    window: (Vec<Expr>, Vec<SortExpr>),
    names: &mut Names,
) -> Result<(LogicalPlan, Expr)> {
    let call = WindowFunction::new(Registry::required(&REGISTRY.aggregate, "count")?, vec![value]);
    over_rows(input, call, window, names)
}

/// `call` over the rows up to each one, and the plan that has it.
fn over_rows(
    input: LogicalPlan,
    mut call: WindowFunction,
    (partition, order): (Vec<Expr>, Vec<SortExpr>),
    names: &mut Names,
) -> Result<(LogicalPlan, Expr)> {
    call.params.partition_by = partition;
    call.params.window_frame = WindowFrame::new(Some(true));
    call.params.order_by = order;
    let column = names.column(call.fun.name());
    let call = Expr::from(call);
    let value = reference(column.clone(), &field_of(&delocalize(call.clone(), &input)?)?);
    Ok((window(input, vec![named(call, &column)])?, value))
}

/// `expr` under the name of `column`.
pub(crate) fn named(expr: Expr, column: &Column) -> Expr {
    if as_column(&expr) == Some(column) {
        return expr;
    }
    expr.alias_qualified(column.relation.clone(), &column.name)
}

fn localize_all(exprs: Vec<Expr>, input: &LogicalPlan) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| localize(expr, &[input])).collect()
}

/// The one row, of no columns, that a `SELECT` without `FROM` reads.
pub(crate) fn one_row() -> LogicalPlan {
    let schema = Arc::new(DFSchema::empty());
    LogicalPlan::EmptyRelation(df::EmptyRelation { produce_one_row: true, schema })
}

pub(crate) fn is_one_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::EmptyRelation(empty) if empty.produce_one_row)
}

pub(crate) fn scan(name: TableReference, table: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(df::LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?)
}

pub(crate) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    let exprs = localize_all(exprs, &input)?;
    Ok(LogicalPlan::Projection(df::Projection::try_new(exprs, Arc::new(input))?))
}

/// `input` with its columns under new names.
pub(crate) fn rename(input: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
    let pairs = input.schema().columns().into_iter().zip(columns);
    let exprs = pairs.map(|(old, new)| named(Expr::Column(old), new)).collect();
    project(input, exprs)
}

/// `input` with a column for each of `exprs` that is not one already, and references to them all.
pub(crate) fn extend(
    input: LogicalPlan,
    exprs: Vec<Expr>,
    names: &mut Names,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let (mut added, mut columns) = (Vec::new(), Vec::new());
    for expr in exprs {
        let expr = delocalize(expr, &input)?;
        if as_column(&expr).is_some_and(|column| has(&input, column)) {
            columns.push(expr);
        } else {
            let column = names.column("value");
            columns.push(reference(column.clone(), &field_of(&expr)?));
            added.push(named(expr, &column));
        }
    }
    if added.is_empty() {
        return Ok((input, columns));
    }
    let all = input.schema().columns().into_iter().map(Expr::Column).chain(added).collect();
    Ok((project(input, all)?, columns))
}

pub(crate) fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    if conditions.is_empty() {
        return Ok(input);
    }
    let predicate = localize(combine(Operator::And, conditions), &[&input])?;
    Ok(LogicalPlan::Filter(df::Filter::try_new(predicate, Arc::new(input))?))
}

pub(crate) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    let condition = (!conditions.is_empty() || kind != JoinType::Inner)
        .then(|| localize(combine(Operator::And, conditions), &[&left, &right]))
        .transpose()?;
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    let join =
        df::Join::try_new(left, right, vec![], condition, kind, JoinConstraint::On, nulls, false);
    Ok(LogicalPlan::Join(join?))
}

pub(crate) fn is_inner_join(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(join) if join.join_type == JoinType::Inner)
}

/// `groups` are columns of `input`, and `calls` are [`named`].
pub(crate) fn aggregate(
    input: LogicalPlan,
    groups: Vec<Expr>,
    calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    let (mut groups, calls) = (localize_all(groups, &input)?, localize_all(calls, &input)?);
    let mut seen = HashSet::new();
    groups.retain(|group| seen.insert(as_column(group).cloned()));
    Ok(LogicalPlan::Aggregate(df::Aggregate::try_new(Arc::new(input), groups, calls)?))
}

pub(crate) fn distinct(input: LogicalPlan) -> Result<LogicalPlan> {
    let columns = input.schema().columns().into_iter().map(Expr::Column).collect();
    aggregate(input, columns, Vec::new())
}

/// `calls` are [`named`], and share their partitions and order.
pub(crate) fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    let calls = localize_all(calls, &input)?;
    Ok(LogicalPlan::Window(df::Window::try_new(calls, Arc::new(input))?))
}

pub(crate) fn sort(input: LogicalPlan, keys: Vec<SortExpr>) -> Result<LogicalPlan> {
    if keys.is_empty() {
        return Ok(input);
    }
    let local = |key: SortExpr| Ok(SortExpr { expr: localize(key.expr, &[&input])?, ..key });
    let expr = keys.into_iter().map(local).collect::<Result<_>>()?;
    Ok(LogicalPlan::Sort(df::Sort { expr, input: Arc::new(input), fetch: None }))
}

pub(crate) fn limit(input: LogicalPlan, skip: i64, fetch: Option<i64>) -> LogicalPlan {
    if skip == 0 && fetch.is_none() {
        return input;
    }
    let count = |n: i64| Box::new(lit(n));
    let (skip, fetch) = ((skip > 0).then(|| count(skip)), fetch.map(count));
    LogicalPlan::Limit(df::Limit { skip, fetch, input: Arc::new(input) })
}

/// The rows that a node made by [`limit`] skips, and the most that it gives.
pub(crate) fn limit_counts(limit: &df::Limit) -> (i64, Option<i64>) {
    let count = |expr: &Option<Box<Expr>>| match expr.as_deref() {
        Some(Expr::Literal(ScalarValue::Int64(count), _)) => *count,
        _ => None,
    };
    (count(&limit.skip).unwrap_or(0), count(&limit.fetch))
}

/// `inputs` have columns of the same names and types.
pub(crate) fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.swap_remove(0));
    }
    let inputs = inputs.into_iter().map(Arc::new).collect();
    Ok(LogicalPlan::Union(df::Union::try_new_with_loose_types(inputs)?))
}

/// A row for each element of the `lists`, which are walked in step and keep their names.
pub(crate) fn flatten(input: LogicalPlan, lists: Vec<Column>) -> Result<LogicalPlan> {
    let options = datafusion::common::UnnestOptions::new().with_preserve_nulls(false);
    Ok(LogicalPlan::Unnest(df::Unnest::try_new(Arc::new(input), lists, options)?))
}

/// `values` in columns named for their positions, as all parts of a recursion have them.
pub(crate) fn numbered_columns(input: LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan> {
    project(input, values.into_iter().enumerate().map(|(i, v)| v.alias(i.to_string())).collect())
}

/// A scan of the rows that the last round of the recursion `name` gave.
pub(crate) fn work_table<'t>(
    name: &str,
    types: impl Iterator<Item = &'t DataType>,
) -> Result<LogicalPlan> {
    let fields = types.enumerate().map(|(i, ty)| Field::new(i.to_string(), ty.clone(), true));
    let table =
        WorkTable { name: name.into(), schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())) };
    scan(TableReference::bare(name), Arc::new(table))
}

/// Whether a union or another set operation keeps rows that are equal, as it does with `ALL`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duplicates {
    Keep,
    Remove,
}

/// The rows of `start`, and of `step` for as long as it makes any from its [`work_table`].
pub(crate) fn recursion(
    name: String,
    start: LogicalPlan,
    step: LogicalPlan,
    duplicates: Duplicates,
) -> Result<LogicalPlan> {
    let is_distinct = duplicates == Duplicates::Remove;
    let query = df::RecursiveQuery::try_new(name, Arc::new(start), Arc::new(step), is_distinct)?;
    Ok(LogicalPlan::RecursiveQuery(query))
}

/// A node's input, to build a new node on.
pub(crate) fn take(input: Arc<LogicalPlan>) -> LogicalPlan {
    Arc::unwrap_or_clone(input)
}

/// The order that a subquery's `ORDER BY` gives its rows, and the plan with the columns for it.
///
/// DataFusion drops a sort that nothing above requires, so `array_agg` must ask for it again.
pub(crate) fn expose_order(
    plan: LogicalPlan,
    names: &mut Names,
) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    match &plan {
        LogicalPlan::Sort(sort) => {
            let key = |key: &SortExpr| Ok(key.with_expr(delocalize(key.expr.clone(), &plan)?));
            let keys = sort.expr.iter().map(key).collect::<Result<_>>()?;
            Ok((plan, keys))
        }
        LogicalPlan::Limit(_) | LogicalPlan::Filter(_) => {
            let (input, keys) = expose_order(plan.inputs()[0].clone(), names)?;
            Ok((plan.with_new_exprs(plan.expressions(), vec![input])?, keys))
        }
        LogicalPlan::Projection(projection) => {
            let (input, mut keys) = expose_order(take(Arc::clone(&projection.input)), names)?;
            if keys.is_empty() {
                return Ok((plan, keys));
            }
            let mut exprs = projection.expr.clone();
            for key in &mut keys {
                let column = names.column("key");
                let exposed = reference(column.clone(), &field_of(&key.expr)?);
                exprs.push(named(std::mem::replace(&mut key.expr, exposed), &column));
            }
            Ok((project(input, exprs)?, keys))
        }
        _ => Ok((plan, Vec::new())),
    }
}
