//! `GROUP BY` and the aggregation that it leads to.
//!
//! Several grouping sets become a union of one aggregation each. DataFusion's own operator for them
//! gives no row for the empty set when there is no input, and reads each row once for each set.

mod subtotals;

use datafusion::common::{Column, Constraint};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use sqlparser::ast::{self, GroupByExpr};

use crate::error::{Error, Result};
use crate::functions::aggregates::LISTING_AGGREGATES;
use crate::plan::bind::expr::window;
use crate::plan::bind::scope::Level;
use crate::plan::bind::{Binder, place, typing, unsupported};
use crate::plan::{node, shared};

const MAX_SETS: usize = 4_096;

pub(crate) struct Grouping {
    keys: Vec<Key>,
    /// The grouping sets, each as the positions of its keys in `keys`.
    sets: Vec<Vec<usize>>,
}

/// Two outputs with the same value are two keys, and a grouping set can have one without the other.
#[derive(PartialEq)]
struct Key {
    value: Expr,
    /// Its position in the select list.
    output: Option<usize>,
}

impl Default for Grouping {
    fn default() -> Self {
        Self { keys: Vec::new(), sets: vec![Vec::new()] }
    }
}

impl Level {
    /// Whether `expr` uses the result of one of this level's aggregates.
    pub fn uses_aggregate(&self, expr: &Expr) -> bool {
        let results =
            || self.aggregates.iter().map(|a| &a.0).chain(self.groupings.iter().map(|g| &g.0));
        node::contains(expr, |part| {
            node::as_column(part).is_some_and(|c| results().any(|r| r == c))
        })
    }
}

impl Binder<'_> {
    pub(crate) fn group_by(&mut self, clause: &GroupByExpr) -> Result<Option<Grouping>> {
        let mut grouping = Grouping::default();
        match clause {
            GroupByExpr::Expressions(items, modifiers) if modifiers.is_empty() => {
                if items.is_empty() {
                    return Ok(None);
                }
                for item in items {
                    let sets = self.sets_of(item, &mut grouping.keys)?;
                    check_set_count(grouping.sets.len() * sets.len())?;
                    let product = |a: &Vec<usize>| {
                        sets.iter().map(|b| [&a[..], b].concat()).collect::<Vec<_>>()
                    };
                    grouping.sets = grouping.sets.iter().flat_map(product).collect();
                }
            }
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let level = self.level()?;
                for (position, (_, value)) in level.outputs.iter().enumerate() {
                    if !level.uses_aggregate(value) && !window::is_late(value) {
                        let value = typing::settle(value.clone());
                        grouping.keys.push(Key { value, output: Some(position) });
                    }
                }
                grouping.sets = vec![(0..grouping.keys.len()).collect()];
            }
            other => return Err(unsupported(other)),
        }
        Ok(Some(grouping))
    }

    /// The grouping sets that one item of `GROUP BY` stands for.
    fn sets_of(&mut self, item: &ast::Expr, keys: &mut Vec<Key>) -> Result<Vec<Vec<usize>>> {
        let mut positions = |exprs: &[ast::Expr]| -> Result<Vec<usize>> {
            exprs
                .iter()
                .map(|expr| self.group_key(expr, keys).map_err(|e| place(e, expr)))
                .collect()
        };
        match item {
            ast::Expr::GroupingSets(sets) => {
                let item = |set: &Vec<ast::Expr>| {
                    nested_sets(set).unwrap_or_else(|| ast::Expr::Tuple(set.clone()))
                };
                let sets = sets.iter().map(|set| self.sets_of(&item(set), keys));
                Ok(sets.collect::<Result<Vec<_>>>()?.concat())
            }
            ast::Expr::Rollup(parts) => {
                let parts = parts.iter().map(|part| positions(part)).collect::<Result<Vec<_>>>()?;
                Ok((0..=parts.len()).rev().map(|length| parts[..length].concat()).collect())
            }
            ast::Expr::Cube(parts) => parts.iter().try_fold(vec![Vec::new()], |sets, part| {
                check_set_count(2 * sets.len())?;
                let part = positions(part)?;
                Ok(sets.into_iter().flat_map(|set| [[&set[..], &part].concat(), set]).collect())
            }),
            ast::Expr::Tuple(exprs) => Ok(vec![positions(exprs)?]),
            expr => Ok(vec![positions(std::slice::from_ref(expr))?]),
        }
    }

    /// Unlike in `ORDER BY`, a bare name means an input column first.
    fn group_key(&mut self, written: &ast::Expr, keys: &mut Vec<Key>) -> Result<usize> {
        let is_input = match written {
            ast::Expr::Identifier(name) => self.level()?.scope.find(None, name)?.is_some(),
            _ => false,
        };
        let output = if is_input { None } else { self.output_position(written, "GROUP BY")? };
        let value = typing::settle(match output {
            Some(position) => self.level()?.outputs[position].1.clone(),
            None => self.expr(written)?,
        });
        if self.level()?.uses_aggregate(&value) || window::is_late(&value) {
            return Err(Error::grouping(
                "aggregate, window and set-returning functions are not allowed in GROUP BY",
            ));
        }
        let mut outputs = self.level()?.outputs.iter();
        let key = Key { output: output.or_else(|| outputs.position(|o| o.1 == value)), value };
        Ok(keys.iter().position(|other| *other == key).unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        }))
    }

    /// Groups `input`, and rewrites `later`, which are evaluated on the groups. They start with the
    /// select list.
    pub(crate) fn aggregate(
        &mut self,
        input: LogicalPlan,
        Grouping { keys, mut sets }: Grouping,
        level: &mut Level,
        later: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let (input, mut calls) =
            self.ordered_calls(input, std::mem::take(&mut level.aggregates))?;
        let mut values: Vec<Expr> = keys.iter().map(|key| key.value.clone()).collect();
        let input = self.join_subqueries(input, &mut values)?;
        let input = self.join_subqueries(input, &mut calls)?;
        let (mut input, mut columns) = node::extend(input, values, &mut self.names)?;
        if sets.len() > 1 {
            input = self.copy_repeated(input, &mut columns)?;
        }
        let mut read = Vec::new();
        for (output, expr) in later.iter_mut().enumerate() {
            // A constant is a key only as a whole output, never as a part of one.
            let own = keys.iter().position(|key| key.output == Some(output));
            if let Some(position) = own.or_else(|| key_with_value(&keys, expr)) {
                *expr = columns[position].clone();
                continue;
            }
            *expr = node::replace(std::mem::take(expr), |part| {
                Ok(key_with_value(&keys, part)
                    .filter(|_| !matches!(part, Expr::Literal(..)))
                    .map(|i| columns[i].clone()))
            })?;
            node::collect_references(expr, &mut read);
        }
        for value in read {
            if !columns.contains(&value)
                && node::as_column(&value).is_some_and(|c| node::has(&input, c))
            {
                self.check_determined(&value, level, &sets, &columns)?;
                sets.iter_mut().for_each(|set| set.push(columns.len()));
                columns.push(value);
            }
        }
        if calls.is_empty() && sets.iter().any(Vec::is_empty) {
            calls.push(node::named(node::count_rows()?, &self.names.column("count")));
        }
        let select =
            |set: &[usize]| set.iter().map(|position| columns[*position].clone()).collect();
        if let ([set], []) = (sets.as_slice(), level.groupings.as_slice()) {
            return node::aggregate(input, select(set), calls);
        }
        let input = self.same_for_each_set(input, &columns, &mut calls)?;
        let subtotals = match self.purpose.is_kept() || sets.len() == 1 {
            true => None,
            false => self.subtotals(&input, (&columns, &sets), &calls)?,
        };
        let of_input =
            |set: &Vec<usize>| node::aggregate(input.clone(), select(set), calls.clone());
        let plans = subtotals.map_or_else(|| sets.iter().map(of_input).collect(), Ok)?;
        let mut branches = Vec::new();
        let mut names = Vec::new();
        for (set, branch) in sets.iter().zip(plans) {
            let mut outputs = Vec::new();
            for (position, key) in columns.iter().enumerate() {
                let value = if set.contains(&position) {
                    key.clone()
                } else {
                    node::null_of(&node::type_of(key)?)?
                };
                outputs.extend(node::as_column(key).map(|column| (column.clone(), value)));
            }
            let results = node::references(&branch);
            for result in &results[results.len() - calls.len()..] {
                outputs
                    .extend(node::as_column(result).map(|column| (column.clone(), result.clone())));
            }
            for (column, args) in &level.groupings {
                outputs.push((column.clone(), lit(grouping_bits(args, &keys, set)?)));
            }
            let values: Vec<Expr>;
            (names, values) = outputs.into_iter().unzip();
            branches.push((branch, values));
        }
        let union = self.union_of(branches)?;
        node::rename(union, &names)
    }

    /// Gives a column of its own to each of `columns` that repeats an earlier one.
    fn copy_repeated(&mut self, input: LogicalPlan, columns: &mut [Expr]) -> Result<LogicalPlan> {
        let mut copies = Vec::new();
        for position in 0..columns.len() {
            if columns[..position].contains(&columns[position]) {
                let name = self.names.column("key");
                let copy = node::reference(name.clone(), &node::field_of(&columns[position])?);
                copies.push(node::named(std::mem::replace(&mut columns[position], copy), &name));
            }
        }
        if copies.is_empty() {
            return Ok(input);
        }
        let all = [node::references(&input), copies].concat();
        node::project(input, all)
    }

    /// `input` in a form that shows every grouping set the same rows, and `calls` the same values
    /// of `random()` and its like. Subtotals would otherwise not add up to the total.
    fn same_for_each_set(
        &mut self,
        input: LogicalPlan,
        keys: &[Expr],
        calls: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let mut drawn = Vec::new();
        for call in calls.iter_mut().filter(|call| call.is_volatile()) {
            *call = node::replace(std::mem::take(call), |part| {
                if matches!(part, Expr::Alias(_) | Expr::AggregateFunction(_))
                    || !part.is_volatile()
                {
                    return Ok(None);
                }
                let name = self.names.column("value");
                drawn.push(node::named(part.clone(), &name));
                Ok(Some(node::reference(name, &node::field_of(part)?)))
            })?;
        }
        if drawn.is_empty() && !shared::varies(&input)? {
            return Ok(input);
        }
        // Shared rows are materialized, so only the columns that are read are kept.
        let mut read = Vec::new();
        keys.iter().chain(&*calls).for_each(|expr| node::collect_references(expr, &mut read));
        let mut kept = node::references(&input);
        if !read.is_empty() {
            kept.retain(|column| node::is_among(column, &read));
        }
        shared::share(node::project(input, [kept, drawn].concat())?, &mut self.names)
    }

    /// The aggregate calls, named. One whose result depends on the order of its input, and that has
    /// no `ORDER BY`, gets the order of a sorted subquery.
    fn ordered_calls(
        &mut self,
        input: LogicalPlan,
        calls: Vec<(Column, Expr)>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let shows_order = |name: &str| {
            LISTING_AGGREGATES.contains(&name) || matches!(name, "first_value" | "last_value")
        };
        let wants_order = |call: &Expr| {
            matches!(call, Expr::AggregateFunction(call)
                if shows_order(call.func.name()) && call.params.order_by.is_empty() && !call.params.distinct)
        };
        let (input, order) = if calls.iter().any(|(_, call)| wants_order(call)) {
            node::expose_order(input, &mut self.names)?
        } else {
            (input, Vec::new())
        };
        let name = |(column, mut call): (Column, Expr)| {
            if wants_order(&call)
                && let Expr::AggregateFunction(call) = &mut call
            {
                call.params.order_by.clone_from(&order);
            }
            node::named(call, &column)
        };
        Ok((input, calls.into_iter().map(name).collect()))
    }

    /// A column that is not a key may be used only if its table's primary key is grouped by.
    fn check_determined(
        &self,
        value: &Expr,
        level: &Level,
        sets: &[Vec<usize>],
        keys: &[Expr],
    ) -> Result<()> {
        let columns = &level.scope.columns;
        let column = columns.iter().find(|column| column.expr == *value && column.source.is_some());
        let always_grouped = |source| {
            let column = columns.iter().find(|column| column.source == Some(source));
            column
                .is_some_and(|c| sets.iter().all(|set| set.iter().any(|key| keys[*key] == c.expr)))
        };
        if let Some((table, _)) = column.and_then(|column| column.source)
            && let Some(constraints) = self.mentions[table].0.constraints()
            && constraints.iter().any(|constraint| {
                let Constraint::PrimaryKey(key) = constraint else { return false };
                key.iter().all(|i| always_grouped((table, *i)))
            })
        {
            return Ok(());
        }
        let name = columns.iter().find(|column| column.expr == *value).map_or("?", |c| &c.name);
        Err(Error::grouping(format!(
            "column \"{name}\" must appear in GROUP BY or be used in an aggregate"
        )))
    }
}

/// The position of the key that has `value`. Of several, the one that is first in the select list.
fn key_with_value(keys: &[Key], value: &Expr) -> Option<usize> {
    let equal = keys.iter().enumerate().filter(|(_, key)| key.value == *value);
    equal.min_by_key(|(_, key)| key.output).map(|(position, _)| position)
}

/// A `ROLLUP` or a `CUBE` inside `GROUPING SETS`, which the parser takes for a call.
fn nested_sets(set: &[ast::Expr]) -> Option<ast::Expr> {
    let [ast::Expr::Function(call)] = set else { return None };
    let ast::FunctionArguments::List(list) = &call.args else { return None };
    let has_clause = list.duplicate_treatment.is_some() || !list.clauses.is_empty();
    if has_clause || call.filter.is_some() || call.over.is_some() {
        return None;
    }
    let part = |arg: &ast::FunctionArg| match arg {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(part)) => Some(match part {
            ast::Expr::Tuple(keys) => keys.clone(),
            key => vec![key.clone()],
        }),
        _ => None,
    };
    let build = match call.name.to_string().to_lowercase().as_str() {
        "rollup" => ast::Expr::Rollup,
        "cube" => ast::Expr::Cube,
        _ => return None,
    };
    list.args.iter().map(part).collect::<Option<_>>().map(build)
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_SETS {
        return Err(Error::limit(format!("a query is limited to {MAX_SETS} grouping sets")));
    }
    Ok(())
}

/// `GROUPING(args)`: a bit for each argument, set if `set` leaves it out.
fn grouping_bits(args: &[Expr], keys: &[Key], set: &[usize]) -> Result<i32> {
    args.iter().try_fold(0, |bits, arg| match keys.iter().position(|key| key.value == *arg) {
        Some(position) => Ok(bits << 1 | i32::from(!set.contains(&position))),
        None => Err(Error::grouping("the arguments of GROUPING must appear in GROUP BY")),
    })
}
