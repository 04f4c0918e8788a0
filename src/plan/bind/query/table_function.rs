//! Functions in `FROM`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, lit};
use sqlparser::ast::{self, ObjectName, TableAlias};

use crate::error::{Error, Result};
use crate::functions::registry::REGISTRY;
use crate::plan::bind::expr::arguments::{Arguments, function_name};
use crate::plan::bind::expr::call::{as_element, returns_rows};
use crate::plan::bind::scope::{Relation, Scope, ScopeColumn, Visibility};
use crate::plan::bind::typing::describe;
use crate::plan::bind::{Binder, Output, OutputColumn, access, literal, typing};
use crate::plan::source::generated::GeneratedTable;
use crate::plan::{node, optimize};
use crate::syntax::parse::SUMMARIZE;

impl Binder<'_> {
    pub(crate) fn table_function(
        &mut self,
        written: &ObjectName,
        args: &[ast::FunctionArg],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let name = function_name(written)?;
        let table = alias.map_or(name.as_str(), |alias| &alias.name.value);
        if name == SUMMARIZE {
            return Ok(self.summarize(args)?.into_relation(None));
        }
        let (args, _) = self.scalar_in(Scope::default(), "FROM", |b| b.argument_list(args))?;
        let overload = self.overload(written, &name, &args)?;
        if overload.is_none() && returns_rows(&name) {
            args.require_unnamed(&name)?;
            let plan = self.series_or_elements(&name, args.values, with_ordinality)?;
            return element_columns(plan, &name, table, with_ordinality);
        }
        let mut relation = match overload {
            Some(overload) => {
                let is_unnamed =
                    matches!(&overload.function.columns[..], [only] if only.name.is_empty());
                let mut rows = self.inline_rows(overload)?;
                if is_unnamed {
                    rows.columns = vec![OutputColumn::new(table)];
                }
                rows.into_relation(Some(table))
            }
            None => self.other_function(&name, args, table)?,
        };
        if with_ordinality {
            let (plan, number) = node::number_rows(
                relation.plan,
                "row_number",
                Default::default(),
                &mut self.names,
            )?;
            relation.plan = plan;
            relation.scope.columns.push(ScopeColumn::new(Some(table.into()), "ordinality", number));
        }
        Ok(relation)
    }

    /// One of the database's own table functions, or a scalar function as a table of one row.
    fn other_function(&mut self, name: &str, args: Arguments, table: &str) -> Result<Relation> {
        if !REGISTRY.scalar.contains_key(name) {
            let clause = format!("an argument of {name}");
            let values =
                args.values.iter().map(|value| literal::constant_value(value.clone(), &clause));
            let values = args.names.iter().cloned().zip(values.collect::<Result<Vec<_>>>()?);
            if let Some(provider) = self.relations.table_function(name, values.collect())? {
                return self.provided(provider, table);
            }
        }
        let mut value = [node::named(self.scalar_call(name, args)?, &self.names.column(name))];
        let plan = self.join_subqueries(node::one_row(), &mut value)?;
        let plan = node::project(plan, value.into())?;
        Ok(Output { plan, columns: vec![OutputColumn::new(table)] }.into_relation(Some(table)))
    }

    fn series_or_elements(
        &mut self,
        name: &str,
        args: Vec<Expr>,
        with_ordinality: bool,
    ) -> Result<LogicalPlan> {
        let args: Vec<Expr> = args.into_iter().map(optimize::fold).collect();
        if name == "generate_series"
            && !with_ordinality
            && let Some(plan) = self.integer_series(&args)?
        {
            return Ok(plan);
        }
        let mut lists = self.lists_of(name, args)?;
        if with_ordinality {
            let length = |list: &Expr| {
                Ok(cast(node::call("array_length", vec![list.clone()])?, DataType::Int64))
            };
            let longest = node::call("greatest", lists.iter().map(length).collect::<Result<_>>()?)?;
            lists.push(typing::coerce(node::call("generate_series", vec![lit(1_i64), longest])?)?);
        }
        self.elements(lists)
    }

    /// A series between constant integers, which is streamed instead of being built as a list.
    fn integer_series(&mut self, args: &[Expr]) -> Result<Option<LogicalPlan>> {
        let integer = |arg: &Expr| match arg {
            Expr::Literal(ScalarValue::Int32(Some(n)), _) => Some(i64::from(*n)),
            Expr::Literal(ScalarValue::Int64(Some(n)), _) => Some(*n),
            _ => None,
        };
        let (start, end, step) =
            match args.iter().map(integer).collect::<Option<Vec<_>>>().as_deref() {
                Some(&[start, end]) => (start, end, 1),
                Some(&[_, _, 0]) => {
                    return Err(Error::invalid("the step of generate_series cannot be zero"));
                }
                Some(&[start, end, step]) => (start, end, step),
                _ => return Ok(None),
            };
        let table = GeneratedTable::series(start, end, step);
        let scan = node::scan(self.names.table("series"), Arc::new(table))?;
        let ty = node::type_of(&typing::unify(args.to_vec(), "generate_series")?[0])?;
        let value = node::references(&scan).into_iter().map(|value| cast(value, ty.clone()));
        let value = value.map(|value| node::named(value, &self.names.column("series"))).collect();
        node::project(scan, value).map(Some)
    }

    /// The lists whose elements a call of a function that [`returns_rows`] gives.
    pub(crate) fn lists_of(&mut self, name: &str, args: Vec<Expr>) -> Result<Vec<Expr>> {
        if name != "unnest" {
            let args = Arguments { values: args, ..Arguments::default() };
            return Ok(vec![self.scalar_call(name, args)?]);
        }
        for list in &args {
            let ty = typing::known_type(list)?;
            if !matches!(
                ty,
                DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)
            ) {
                return Err(Error::invalid(format!("unnest needs a list, not {}", describe(&ty))));
            }
        }
        if args.is_empty() {
            return Err(Error::syntax("unnest needs a list"));
        }
        Ok(args)
    }

    /// A row for each element of `lists`, which are walked in step.
    pub(crate) fn elements(&mut self, lists: Vec<Expr>) -> Result<LogicalPlan> {
        let mut lists = self.lists_of("unnest", lists)?;
        let plan = self.join_subqueries(node::one_row(), &mut lists)?;
        let columns: Vec<_> = lists.iter().map(|_| self.names.column("element")).collect();
        let named = lists.iter().zip(&columns).map(|(list, c)| node::named(list.clone(), c));
        let plan = node::flatten(node::project(plan, named.collect())?, columns.clone())?;
        let mut elements = Vec::new();
        for ((element, list), column) in
            node::references(&plan).into_iter().zip(&lists).zip(&columns)
        {
            elements.push(node::named(as_element(element, list)?, column));
        }
        node::project(plan, elements)
    }
}

/// Names the columns of `plan`, which are elements. A struct gives a column for each field.
fn element_columns(
    plan: LogicalPlan,
    function: &str,
    table: &str,
    with_ordinality: bool,
) -> Result<Relation> {
    let column = |name: &str, value| ScopeColumn::new(Some(table.into()), name, value);
    let mut elements = node::references(&plan);
    let ordinality =
        elements.pop_if(|_| with_ordinality).map(|number| column("ordinality", number));
    let mut columns = Vec::new();
    for element in &elements {
        if let Ok(fields) = access::fields(element) {
            columns.extend(fields.into_iter().map(|(name, value)| column(&name, value)));
        } else if function.contains("array_elements") {
            columns.push(column("value", element.clone()));
            if table != "value" {
                let alias = column(table, element.clone());
                columns.push(ScopeColumn { visibility: Visibility::Hidden, ..alias });
            }
        } else {
            columns
                .push(column(if elements.len() == 1 { table } else { function }, element.clone()));
        }
    }
    columns.extend(ordinality);
    Ok(Relation { plan, scope: Scope { columns, is_one_row: false } })
}
