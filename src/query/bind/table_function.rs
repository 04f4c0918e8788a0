//! Functions in `FROM`.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, lit};
use sqlparser::ast::{self, Ident, TableAlias};

use super::call::Arguments;
use super::scope::{Relation, Scope, ScopeColumn};
use super::typing::{self, describe};
use super::{Binder, Output, OutputColumn, literal};
use crate::query::engine::REGISTRY;
use crate::query::generated::Generated;
use crate::query::{node, optimize, unnest};
use crate::value::Type;
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn table_function(
        &mut self,
        name: &Ident,
        args: &[ast::FunctionArg],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let name = name.value.to_lowercase();
        let table = alias.map_or(name.as_str(), |alias| &alias.name.value);
        let (args, _) = self.scalar_in(Scope::default(), "FROM", |b| b.argument_list(args))?;
        let mut relation = if matches!(name.as_str(), "unnest" | "generate_series") {
            let plan = self.series_or_elements(&name, args.values, with_ordinality)?;
            let width = plan.schema().fields().len() - usize::from(with_ordinality);
            // A function's only column is named like its table.
            let mut columns =
                vec![OutputColumn::new(if width == 1 { table } else { &name }); width];
            columns.extend(with_ordinality.then(|| OutputColumn::new("ordinality")));
            return Ok(Output { plan, columns }.into_relation(Some(table)));
        } else {
            self.other_function(&name, args, table)?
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
        let plan = unnest::values(node::one_row(), &mut value, &mut self.names)?;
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
        let table = Generated::series(start, end, step);
        let scan = node::scan(self.names.table("series"), std::sync::Arc::new(table))?;
        let ty = node::type_of(&typing::unify(args.to_vec(), "generate_series")?[0])?;
        let value = node::references(&scan).into_iter().map(|value| cast(value, ty.clone()));
        let value = value.map(|value| node::named(value, &self.names.column("series"))).collect();
        node::project(scan, value).map(Some)
    }

    /// The lists whose elements a call of `unnest` or `generate_series` gives as rows.
    pub(super) fn lists_of(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Vec<Expr>> {
        if name == "generate_series" {
            if !(2..=3).contains(&args.len()) {
                return Err(Error::syntax(
                    "generate_series takes a start, an end and perhaps a step",
                ));
            }
            let mut step = args.split_off(2);
            let mut bounds = typing::unify(args, name)?;
            let mut element = typing::sql_type(&bounds[0])?;
            if matches!(element, Type::Date | Type::Timestamp | Type::TimestampTz) {
                if element == Type::Date {
                    element = Type::Timestamp;
                }
                let each = |values: Vec<Expr>, ty: &Type| {
                    values
                        .into_iter()
                        .map(|v| typing::convert(v, &ty.to_arrow()))
                        .collect::<Result<Vec<_>>>()
                };
                (bounds, step) = (each(bounds, &element)?, each(step, &Type::Interval)?);
            }
            let values = [bounds, step].concat();
            let list = self.scalar_call(name, Arguments { values, ..Arguments::default() })?;
            return Ok(vec![typing::convert(list, &Type::list(element).to_arrow())?]);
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
    pub(super) fn elements(&mut self, lists: Vec<Expr>) -> Result<LogicalPlan> {
        let mut lists = self.lists_of("unnest", lists)?;
        let plan = unnest::values(node::one_row(), &mut lists, &mut self.names)?;
        let columns: Vec<_> = lists.iter().map(|_| self.names.column("element")).collect();
        let lists = lists.into_iter().zip(&columns).map(|(list, column)| node::named(list, column));
        node::flatten(node::project(plan, lists.collect())?, columns)
    }
}
