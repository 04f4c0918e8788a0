//! Calls of scalar and aggregate functions.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, ScalarFunction, Unnest};
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, ScalarUDF, lit};
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
};

use super::arguments::{Arguments, function_name, resolve, unknown_function};
use super::shorthand::is_shorthand;
use super::window::is_late;
use crate::error::{Error, ErrorKind, Result};
use crate::functions;
use crate::functions::aggregates::gathered;
use crate::functions::registry::REGISTRY;
use crate::plan::bind::typing::known_type;
use crate::plan::bind::workarounds::filtered_arguments;
use crate::plan::bind::{Binder, access, last_part, literal, opaque, refuse, typing, unsupported};
use crate::plan::node::{self, Duplicates};
use crate::plan::unnest::Kind;
use crate::syntax::tree::TEXT_SEARCHES;
use crate::value::{Type, Value, same_name};

/// Functions that return one of their arguments.
const CHOICES: [&str; 3] = ["nullif", "greatest", "least"];
/// Aggregate and window functions whose result has the type of their first argument.
const PICKS: [&str; 11] = [
    "any_value",
    "first_value",
    "lag",
    "last_value",
    "lead",
    "max",
    "median",
    "min",
    "nth_value",
    "percentile_cont",
    "quantile_cont",
];

impl Binder<'_> {
    pub(crate) fn call(&mut self, call: &ast::Function) -> Result<Expr> {
        let name = function_name(&call.name)?;
        if let FunctionArguments::Subquery(query) = &call.args {
            let rows = self.query(query)?.plan;
            return self.list_of_rows(rows);
        }
        if let Some(raise) = self.raise(&name, call)? {
            return Ok(raise);
        }
        let mut args = self.arguments(call, &name)?;
        if call.over.is_none()
            && call.within_group.is_empty()
            && let Some(overload) = self.overload(&call.name, &name, &args)?
        {
            args.check_plain(&name)?;
            return self.inline(overload);
        }
        if is_shorthand(&name) {
            return self.shorthand(call, &name, args);
        }
        if matches!(name.as_str(), "enum_first" | "enum_last" | "enum_range") && call.over.is_none()
        {
            args.check_plain(&name)?;
            return opaque::enum_function(&name, &args.values);
        }
        if !call.within_group.is_empty() {
            refuse(&[(call.over.is_some(), "WITHIN GROUP with OVER")])?;
            self.within_group(&name, &call.within_group, &mut args)?;
        }
        let duplicates = if args.distinct { Duplicates::Remove } else { Duplicates::Keep };
        let Some(ty) = opaque::arguments(&name, &mut args.values, duplicates)? else {
            return self.call_with(call, name, args);
        };
        if let ([key], false) = (&mut args.order[..], call.within_group.is_empty()) {
            key.expr = args.values[0].clone();
        }
        opaque::from_key(self.call_with(call, name, args)?, &ty)
    }

    /// Makes the keys of `WITHIN GROUP` the order and the first of the arguments.
    fn within_group(
        &mut self,
        name: &str,
        keys: &[ast::OrderByExpr],
        args: &mut Arguments,
    ) -> Result<()> {
        if REGISTRY.aggregate.get(name).is_some_and(|f| !f.supports_within_group_clause()) {
            return Err(Error::syntax(format!("{name} takes no WITHIN GROUP")));
        }
        args.order = self.sort_keys(keys)?;
        args.values
            .splice(..0, args.order.iter().map(|key| opaque::without_key(&key.expr).clone()));
        Ok(())
    }

    pub(super) fn call_with(
        &mut self,
        call: &ast::Function,
        name: String,
        mut args: Arguments,
    ) -> Result<Expr> {
        if let Some(over) = &call.over {
            return keeping_marks(&name, args, |args| self.window_call(&name, args, over));
        }
        if let ("percentile_cont" | "quantile_cont", [value, fraction]) =
            (&*name, &mut args.values[..])
            && !call.within_group.is_empty()
        {
            let ty = typing::type_of_expr(value)?;
            if ty == Type::Interval || ty.is_number() && known_type(fraction)?.is_nested() {
                if ty.is_number() {
                    *value = typing::cast_as(std::mem::take(value), &Type::Double)?;
                }
                return self.aggregate_call(&name, &gathered::continuous_percentiles(), args);
            }
        }
        if let Some(function) = REGISTRY.aggregate.get(&name).filter(|_| name != "grouping") {
            return keeping_marks(&name, args, |args| self.aggregate_call(&name, function, args));
        }
        refuse(&[(!call.within_group.is_empty(), "WITHIN GROUP on a scalar function")])?;
        args.check_plain(&name)?;
        if matches!(name.as_str(), "row" | "grouping") || returns_rows(&name) {
            args.require_unnamed(&name)?;
        }
        if TEXT_SEARCHES.contains(&name.as_str())
            && let [None, Some(parameter)] = &args.names[..]
            && same_name(parameter, "typed")
        {
            let typed = std::mem::take(&mut args.values[1]);
            args.values[1] = typing::coerce(node::call("typed_query", vec![typed])?)?;
            args.names[1] = None;
        }
        match name.as_str() {
            "row" => access::row(args.values),
            "grouping" => self.grouping_call(args.values),
            "current_schema" if args.values.is_empty() => self.current_schema(),
            "current_setting" => self.current_setting(args.values),
            _ if returns_rows(&name) => self.set_returning_call(&name, args.values),
            _ => self.scalar_call(&name, args),
        }
    }

    pub(crate) fn scalar_call(&mut self, name: &str, mut args: Arguments) -> Result<Expr> {
        let found = self.relations.function(name).or_else(|| REGISTRY.scalar.get(name).cloned());
        let function: Arc<ScalarUDF> = found.ok_or_else(|| unknown_function(name))?;
        self.note_call(&function);
        let mut values = args.positional(function.signature())?;
        if let Some(zoned) = functions::localize_call(name, &mut values)? {
            return typing::coerce(zoned);
        }
        if functions::reads_jsonb(name)
            && let Some(document) = values.first_mut().filter(|v| typing::quoted(v).is_some())
        {
            *document = functions::cast_to(std::mem::take(document), &Type::Jsonb);
        }
        if let ("power" | "pow", [base, exponent]) = (name, values.as_slice())
            && let Some(power) = decimal_power(base, exponent)?
        {
            return Ok(power);
        }
        let build =
            |values| Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&function), values));
        let call = |values| typing::signed(resolve(name, values, build)?);
        match name {
            "make_array" => access::list(values),
            "coalesce" => typing::choice(values, "COALESCE", |values| {
                let chain =
                    values.into_iter().rev().reduce(|rest, first| node::coalesce(first, rest));
                chain.ok_or_else(|| Error::syntax("COALESCE needs an argument"))
            }),
            _ if CHOICES.contains(&name) => typing::choice(values, &name.to_uppercase(), call),
            _ => call(values),
        }
    }

    pub(crate) fn current_schema(&self) -> Result<Expr> {
        let schema = self.relations.catalog().current_schema();
        Ok(lit(ScalarValue::Utf8View(schema.map(Into::into))))
    }

    /// `current_setting(name [, missing_ok])`.
    fn current_setting(&self, args: Vec<Expr>) -> Result<Expr> {
        let args = args
            .into_iter()
            .map(|arg| literal::constant_value(arg, "an argument of current_setting"));
        let value = match &args.collect::<Result<Vec<_>>>()?[..] {
            [Value::Text(name)] | [Value::Text(name), Value::Boolean(false)] => {
                Some(self.relations.setting(&name.to_lowercase())?)
            }
            [Value::Text(name), Value::Boolean(true)] => {
                match self.relations.setting(&name.to_lowercase()) {
                    Err(error) if error.kind() == ErrorKind::NotFound => None,
                    found => Some(found?),
                }
            }
            _ => {
                return Err(Error::no_overload(
                    "current_setting takes a name, and whether it may be missing",
                ));
            }
        };
        Ok(lit(ScalarValue::Utf8View(value)))
    }

    /// The fields of `ROW(...)`.
    pub(crate) fn row_arguments(&mut self, call: &ast::Function) -> Result<Vec<Expr>> {
        refuse(&[(call.over.is_some() || !call.within_group.is_empty(), "a window on a row")])?;
        let args = self.arguments(call, "row")?;
        args.check_plain("row")?;
        args.require_unnamed("row")?;
        Ok(args.values)
    }

    fn arguments(&mut self, call: &ast::Function, name: &str) -> Result<Arguments> {
        refuse(&[(call.parameters != FunctionArguments::None, "a second list of arguments")])?;
        let mut args = Arguments::default();
        let mut nulls = call.null_treatment;
        if let FunctionArguments::List(list) = &call.args {
            args = match list.args.as_slice() {
                [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => {
                    if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
                        return Err(Error::syntax("count(DISTINCT …) needs a value in place of *"));
                    }
                    Arguments { values: vec![lit(1_i64)], ..args }
                }
                written if name == "row" => self.fields_of_row(written)?,
                written => self.argument_list(written)?,
            };
            args.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::OrderBy(keys) => args.order = self.sort_keys(keys)?,
                    FunctionArgumentClause::IgnoreOrRespectNulls(how) => nulls = Some(*how),
                    other => return Err(unsupported(format_args!("{other} in a call"))),
                }
            }
        }
        args.nulls = nulls.map(|written| match written {
            ast::NullTreatment::IgnoreNulls => NullTreatment::IgnoreNulls,
            ast::NullTreatment::RespectNulls => NullTreatment::RespectNulls,
        });
        if let Some(filter) = &call.filter {
            args.filter = Some(Box::new(self.condition(filter, "FILTER")?));
        }
        Ok(args)
    }

    /// In a `ROW`, as in a select list, `t.*` stands for each column of a table or field of a
    /// struct.
    fn fields_of_row(&mut self, written: &[FunctionArg]) -> Result<Arguments> {
        let mut args = Arguments::default();
        for arg in written {
            if let FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) = arg {
                let fields = self.qualified_wildcard(name)?;
                args.names.extend(fields.iter().map(|_| None));
                args.values.extend(fields.into_iter().map(|(_, value)| value));
            } else {
                let one = self.argument_list(std::slice::from_ref(arg))?;
                args.names.extend(one.names);
                args.values.extend(one.values);
            }
        }
        Ok(args)
    }

    pub(crate) fn argument_list(&mut self, written: &[FunctionArg]) -> Result<Arguments> {
        let mut args = Arguments::default();
        for arg in written {
            let (name, value) = match arg {
                FunctionArg::Unnamed(value) => (None, value),
                FunctionArg::Named { name, arg, .. } => (Some(name.value.to_lowercase()), arg),
                FunctionArg::ExprNamed { .. } => return Err(unsupported(arg)),
            };
            args.names.push(name);
            args.values.push(match value {
                FunctionArgExpr::Expr(value) => self.expr(value)?,
                FunctionArgExpr::QualifiedWildcard(table) => self.whole_row(last_part(table)?)?,
                _ => return Err(Error::syntax("only count takes * as its argument")),
            });
        }
        Ok(args)
    }

    /// Notes the call in the query that it aggregates, and gives the column that will hold it.
    fn aggregate_call(
        &mut self,
        name: &str,
        function: &Arc<AggregateUDF>,
        mut args: Arguments,
    ) -> Result<Expr> {
        if args.distinct && function.name() == "count" && args.values.len() > 1 {
            return Err(Error::no_overload(
                "count(DISTINCT …) takes one value; write (a, b) for a row",
            ));
        }
        if args.nulls.is_some() && !function.supports_null_handling_clause() {
            return Err(Error::syntax(format!("{name} takes no NULLS clause")));
        }
        let mut values = args.positional(function.signature())?;
        functions::localize_call(function.name(), &mut values)?;
        let items = if function.name() == "array_agg" { values.clone() } else { Vec::new() };
        if args.distinct
            && args.order.is_empty()
            && let Some(item) = items.first()
        {
            // As in PostgreSQL, distinct items come in order.
            args.order.push(item.clone().sort(true, false));
        }
        let call = resolve(name, values, |values| {
            let (filter, order) = (args.filter.clone(), args.order.clone());
            let function = Arc::clone(function);
            Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                values,
                args.distinct,
                filter,
                order,
                args.nulls,
            ))
        })?;
        let call = filtered_arguments::guard(call)?;
        let depth = self.aggregated_level(&call);
        let level = &mut self.levels[depth];
        if let Some(clause) = level.scalar_clause {
            return Err(Error::grouping(format!(
                "aggregate functions are not allowed in {clause}"
            )));
        }
        if level.uses_aggregate(&call) || is_late(&call) {
            return Err(Error::grouping(
                "an aggregate cannot hold another, a window or a set of rows",
            ));
        }
        let field = node::field_of(&call)?;
        let same = level.aggregates.iter().find(|(_, other)| *other == call && !call.is_volatile());
        let column = same.map(|(column, _)| column.clone()).unwrap_or_else(|| {
            let column = self.names.column(function.name());
            level.aggregates.push((column.clone(), call));
            column
        });
        typing::packed(typing::signed(node::reference(column, &field))?, &items)
    }

    /// An aggregate belongs to the innermost query whose columns it reads.
    fn aggregated_level(&self, call: &Expr) -> usize {
        let innermost = self.levels.len().saturating_sub(1);
        let mut read = Vec::new();
        node::collect_references(call, &mut read);
        let offers = |value: &Expr| node::contains(value, |part| read.contains(part));
        let owner = self.levels.iter().rposition(|level| {
            level.uses_aggregate(call) || level.scope.columns.iter().any(|c| offers(&c.expr))
        });
        owner.unwrap_or(innermost)
    }

    fn grouping_call(&mut self, keys: Vec<Expr>) -> Result<Expr> {
        let column = self.names.column("grouping");
        let level = self.level()?;
        if let Some(clause) = level.scalar_clause {
            return Err(Error::grouping(format!("GROUPING is not allowed in {clause}")));
        }
        if !(1..32).contains(&keys.len()) {
            return Err(Error::syntax("GROUPING takes from 1 to 31 arguments"));
        }
        level.groupings.push((column.clone(), keys));
        Ok(node::reference(column, &Arc::new(ArrowField::new("", DataType::Int32, true))))
    }

    /// A function in the select list that gives a row for each of its values.
    pub(super) fn set_returning_call(&mut self, name: &str, values: Vec<Expr>) -> Result<Expr> {
        if let Some(clause) = self.level()?.scalar_clause {
            return Err(Error::syntax(format!(
                "{name} gives rows, so it is not allowed in {clause}"
            )));
        }
        match <[Expr; 1]>::try_from(self.lists_of(name, values)?) {
            Ok([list]) => as_element(Expr::Unnest(Unnest::new(list.clone())), &list),
            Err(_) => Err(Error::syntax("outside FROM, unnest takes one list")),
        }
    }

    /// `ARRAY(query)`, for the `plan` of that query.
    pub(super) fn list_of_rows(&mut self, plan: LogicalPlan) -> Result<Expr> {
        let Ok([item]) = <[Expr; 1]>::try_from(node::references(&plan)) else {
            return Err(Error::syntax("the subquery of ARRAY must have one column"));
        };
        let (plan, order) = node::expose_order(plan, &mut self.names)?;
        let call = node::aggregate_call("array_agg", item.clone(), order)?;
        let empty = typing::convert(access::list(Vec::new())?, &node::type_of(&call)?)?;
        let call = node::named(call, &self.names.column("array"));
        let plan = node::aggregate(plan, Vec::new(), vec![call])?;
        let list = self.subquery_call(Kind::Scalar, plan, Vec::new())?;
        typed_like(node::coalesce(list, empty), "array_agg", Some(item))
    }
}

/// What `bind` makes of the arguments of an aggregate or window function, with the type of the
/// first one if the function picks among its values.
fn keeping_marks(
    function: &str,
    mut args: Arguments,
    bind: impl FnOnce(Arguments) -> Result<Expr>,
) -> Result<Expr> {
    let first = args.values.first().cloned();
    if let Some(value) = args.values.first_mut().filter(|_| PICKS.contains(&function))
        && let Some(list) = typing::unmark_elements(value)?
    {
        if matches!(function, "min" | "max") && list.children()[0].ty.is_json() {
            return Err(unsupported(format_args!("{function} of {list}")));
        }
        return typing::cast_as(bind(args)?, &list);
    }
    typed_like(bind(args)?, function, first)
}

/// The `result` of a function, with the mark of its `first` argument if it is one of those values
/// or a list of them.
fn typed_like(result: Expr, function: &str, first: Option<Expr>) -> Result<Expr> {
    let Some(first) = first.filter(|_| function == "array_agg" || PICKS.contains(&function)) else {
        return Ok(result);
    };
    match typing::marked_type(&first)? {
        None | Some(Type::Json) => Ok(result),
        Some(ty) if function != "array_agg" => typing::as_picked(result, &ty),
        Some(ty) if typing::type_of_expr(&result)? == Type::list(ty.clone()) => Ok(result),
        Some(ty) => typing::cast_as(result, &Type::list(ty)),
    }
}

/// `power(base, exponent)`, if that is a decimal. A quoted literal beside a decimal is one too.
fn decimal_power(base: &Expr, exponent: &Expr) -> Result<Option<Expr>> {
    let types = [known_type(base)?, known_type(exponent)?];
    let Some(decimal) = types.iter().find(|ty| ty.is_decimal()) else { return Ok(None) };
    let (base, exponent) =
        (typing::adopt(base.clone(), decimal)?, typing::adopt(exponent.clone(), decimal)?);
    functions::decimal_power(&base, &exponent, &node::NO_COLUMNS)
}

/// Whether the function gives a row for each element of a list.
pub(crate) fn returns_rows(name: &str) -> bool {
    name == "unnest" || functions::returns_set(name)
}

/// Gives `element` the mark that the elements of `list` have, which flattening forgets.
pub(crate) fn as_element(element: Expr, list: &Expr) -> Result<Expr> {
    match typing::type_of_expr(list)? {
        Type::List(item) if item.ty.is_marked() => typing::cast_as(element, &item.ty),
        _ => Ok(element),
    }
}
