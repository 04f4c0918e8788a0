//! Evaluating a subquery for all outer values at once.
//!
//! This is the dependent join of Neumann and Kemper's "Unnesting Arbitrary Queries". The *domain*
//! is the set of values that the outer references take. It is joined to the subquery beneath the
//! last use of one, and each step above carries its columns along as *keys* and works within them:
//! grouping by them, partitioning by them, or matching them in a join.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{
    self as df, Expr, JoinType, LogicalPlan, Operator, binary_expr, lit,
};

use super::{carry, is_correlated, substitute, substitute_all};
use crate::error::{Error, Result};
use crate::functions::cast_to;
use crate::plan::node::{self, Duplicates, Names};
use crate::value::{Field, Type};

pub(super) struct Domain<'a> {
    values: LogicalPlan,
    outer: &'a [Expr],
    names: &'a mut Names,
    /// The work tables of the recursions being entered, each with its scan that has keys.
    work_tables: Vec<(String, Keyed)>,
}

/// A plan with no references to the outer row, and its columns that hold their values.
type Keyed = (LogicalPlan, Vec<Expr>);

/// Conditions that pair `left` with `right`, nulls included.
pub(super) fn same_values(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    let same =
        |(a, b): (&Expr, &Expr)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone());
    left.iter().zip(right).map(same).collect()
}

/// `result`, which is null where a left join found no group, as the aggregate `call` of no rows.
pub(super) fn or_empty(result: Expr, call: &Expr) -> Result<Expr> {
    let Expr::AggregateFunction(call) = call.clone().unalias() else { return Ok(result) };
    let empty = call.func.default_value(&node::type_of(&result)?)?;
    Ok(if empty.is_null() { result } else { node::coalesce(result, lit(empty)) })
}

/// The type of `value`, if only its field's metadata (its *mark*) tells that from its Arrow type.
fn marked_type(value: &Expr) -> Result<Option<Type>> {
    Ok(Field::from_arrow(&*node::field_of(value)?)
        .ok()
        .map(|field| field.ty)
        .filter(Type::is_marked))
}

impl<'a> Domain<'a> {
    pub fn new(source: LogicalPlan, outer: &'a [Expr], names: &'a mut Names) -> Result<Self> {
        let values = node::aggregate(source, outer.to_vec(), Vec::new())?;
        Ok(Self { values, outer, names, work_tables: Vec::new() })
    }

    /// Whether the rows of `plan` differ from one value of the domain to another.
    fn depends(&self, plan: &LogicalPlan) -> Result<bool> {
        let recurs = plan.exists(|part| Ok(self.work_table(part).is_some()))?;
        Ok(recurs || is_correlated(plan, self.outer)?)
    }

    fn work_table(&self, node: &LogicalPlan) -> Option<&Keyed> {
        let LogicalPlan::TableScan(scan) = node else { return None };
        let found = self.work_tables.iter().find(|(name, _)| name == scan.table_name.table());
        found.map(|(_, keyed)| keyed)
    }

    /// A copy of the domain, in new columns.
    fn instance(&mut self) -> Result<Keyed> {
        let mut exprs = Vec::new();
        let keys = carry(self.outer, &mut exprs, self.names)?;
        Ok((node::project(self.values.clone(), exprs)?, keys))
    }

    /// The rows that `plan` gives for each value of the domain, beside that value.
    pub fn push(&mut self, plan: LogicalPlan) -> Result<Keyed> {
        if !self.depends(&plan)? {
            let (values, keys) = self.instance()?;
            return Ok((node::join(values, plan, JoinType::Inner, Vec::new())?, keys));
        }
        let outer = self.outer;
        match plan {
            LogicalPlan::Filter(filter) => {
                let (input, keys) = self.push(node::take(filter.input))?;
                Ok((node::filter(input, vec![substitute(filter.predicate, outer, &keys)?])?, keys))
            }
            LogicalPlan::Projection(projection) => {
                let (input, keys) = self.push(node::take(projection.input))?;
                let mut exprs = substitute_all(projection.expr, outer, &keys)?;
                let keys = carry(&keys, &mut exprs, self.names)?;
                Ok((node::project(input, exprs)?, keys))
            }
            LogicalPlan::Window(window) => {
                let (input, keys) = self.push(node::take(window.input))?;
                let mut calls = substitute_all(window.window_expr, outer, &keys)?;
                for call in &mut calls {
                    if let Expr::Alias(alias) = call
                        && let Expr::WindowFunction(call) = &mut *alias.expr
                    {
                        call.params.partition_by.extend_from_slice(&keys);
                    }
                }
                Ok((node::window(input, calls)?, keys))
            }
            LogicalPlan::Unnest(unnest) => {
                let (input, keys) = self.push(node::take(unnest.input))?;
                Ok((node::flatten(input, unnest.exec_columns)?, keys))
            }
            LogicalPlan::Sort(sort) => self.push(node::take(sort.input)),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::RecursiveQuery(query) => self.recursion(query),
            other => (self.work_table(&other).cloned())
                .ok_or_else(|| Error::internal("a subquery has a step that cannot be unnested")),
        }
    }

    /// Each row of the work table carries the keys of the row that it stems from.
    fn recursion(&mut self, query: df::RecursiveQuery) -> Result<Keyed> {
        let width = query.schema.fields().len();
        let start = self.recursive_term(node::take(query.static_term))?;
        let scan =
            node::work_table(&query.name, start.schema().fields().iter().map(|f| f.data_type()))?;
        let scan = self.with_marked_keys(scan, width)?;
        self.work_tables.push((query.name.clone(), scan));
        let step = self.recursive_term(node::take(query.recursive_term))?;
        self.work_tables.pop();
        let duplicates = if query.is_distinct { Duplicates::Remove } else { Duplicates::Keep };
        let plan = node::recursion(query.name, start, step, duplicates)?;
        self.with_marked_keys(plan, width)
    }

    /// `plan`, whose columns after the first `width` are keys that have gone round a recursion, with
    /// the types that those had before.
    fn with_marked_keys(&mut self, plan: LogicalPlan, width: usize) -> Result<Keyed> {
        let mut exprs = node::references(&plan);
        let mark = |(key, outer): (Expr, &Expr)| {
            Ok(match marked_type(outer)? {
                Some(ty) => cast_to(key, &ty),
                None => key,
            })
        };
        let keys = exprs.split_off(width).into_iter().zip(self.outer).map(mark);
        let keys = carry(&keys.collect::<Result<Vec<_>>>()?, &mut exprs, self.names)?;
        Ok((node::project(plan, exprs)?, keys))
    }

    fn recursive_term(&mut self, term: LogicalPlan) -> Result<LogicalPlan> {
        let own = node::references(&term);
        let (term, keys) = self.push(term)?;
        // DataFusion refuses a recursion whose parts differ in their marks.
        let unmark = |key: Expr| {
            Ok(match marked_type(&key)? {
                Some(ty) => cast_to(key, &Type::from_arrow(&ty.to_arrow())?),
                None => key,
            })
        };
        let keys = keys.into_iter().map(unmark).collect::<Result<_>>()?;
        node::numbered_columns(term, [own, keys].concat())
    }

    fn limit(&mut self, limit: df::Limit) -> Result<Keyed> {
        let (skip, fetch) = node::limit_counts(&limit);
        let (input, order) = node::expose_order(node::take(limit.input), self.names)?;
        let (input, keys) = self.push(input)?;
        let (input, number) =
            node::number_rows(input, "row_number", (keys.clone(), order), self.names)?;
        let mut range = vec![number.clone().gt(lit(skip))];
        if let Some(fetch) = fetch {
            range.push(number.lt_eq(lit(skip.saturating_add(fetch))));
        }
        Ok((node::filter(input, range)?, keys))
    }

    fn aggregate(&mut self, aggregate: df::Aggregate) -> Result<Keyed> {
        let (input, keys) = self.push(node::take(aggregate.input))?;
        let calls = substitute_all(aggregate.aggr_expr, self.outer, &keys)?;
        let grouped =
            node::aggregate(input, [&keys[..], &aggregate.group_expr].concat(), calls.clone())?;
        if !aggregate.group_expr.is_empty() {
            return Ok((grouped, keys));
        }
        // With no GROUP BY there is a row even for a value that has no input.
        let (values, all_keys) = self.instance()?;
        let mut exprs = all_keys.clone();
        for (result, call) in
            node::references(&grouped).split_off(keys.len()).into_iter().zip(&calls)
        {
            if let Some(column) = node::as_column(&result).cloned() {
                exprs.push(node::named(or_empty(result, call)?, &column));
            }
        }
        let joined = node::join(values, grouped, JoinType::Left, same_values(&all_keys, &keys))?;
        Ok((node::project(joined, exprs)?, all_keys))
    }

    fn join(&mut self, join: df::Join) -> Result<Keyed> {
        let (left, right, kind) = (node::take(join.left), node::take(join.right), join.join_type);
        let outer = self.outer;
        let on = |keys: &[Expr]| substitute_all(Vec::from_iter(join.filter.clone()), outer, keys);
        if kind != JoinType::Full && !self.depends(&right)? {
            let (left, keys) = self.push(left)?;
            return Ok((node::join(left, right, kind, on(&keys)?)?, keys));
        }
        if kind == JoinType::Inner && !self.depends(&left)? {
            let (right, keys) = self.push(right)?;
            return Ok((node::join(left, right, kind, on(&keys)?)?, keys));
        }
        let ((left, keys), (right, right_keys)) = (self.push(left)?, self.push(right)?);
        let joined =
            node::join(left, right, kind, [same_values(&keys, &right_keys), on(&keys)?].concat())?;
        if kind != JoinType::Full {
            return Ok((joined, keys));
        }
        let either =
            keys.into_iter().zip(right_keys).map(|(left, right)| node::coalesce(left, right));
        node::extend(joined, either.collect(), self.names)
    }

    fn union(&mut self, union: df::Union) -> Result<Keyed> {
        let mut added = Vec::new();
        let keys = carry(self.outer, &mut added, self.names)?;
        let mut inputs = Vec::new();
        for input in union.inputs {
            let own = node::references(&input);
            let (input, own_keys) = self.push(node::take(input))?;
            let exprs = [own, substitute_all(added.clone(), self.outer, &own_keys)?].concat();
            inputs.push(node::project(input, exprs)?);
        }
        Ok((node::union(inputs)?, keys))
    }
}
