//! A scalar expression that is evaluated for one row at a time, and planned at most once.
//!
//! Literals, parameters and columns need no planning. Anything else is compiled by the same planner
//! as a query's expressions and run on the same kernels, so the short path has no arithmetic of its
//! own to disagree with. Parameters are compiled as columns, so one plan serves all their values.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use datafusion::logical_expr::Volatility;
use parking_lot::Mutex;
use sqlparser::ast::{self, Expr, Ident, UnaryOperator};

use super::context::{Context, table_of};
use super::resolver::Resolver;
use crate::error::{Error, ErrorKind, Result};
use crate::functions::registry::REGISTRY;
use crate::plan::bind::height_of;
use crate::plan::row_expr::RowExpr;
use crate::plan::stack::Height;
use crate::syntax::{tree, walk};
use crate::value::array::{build, repeat, unpadded_at};
use crate::value::{Field, Type, Value, same_name, text};

/// The columns that an expression may name, each with its qualifier.
pub(crate) type Inputs = Arc<[(Option<String>, Field)]>;

pub(crate) fn inputs(tables: &[(&str, &[Field])]) -> Inputs {
    tables
        .iter()
        .flat_map(|(name, fields)| {
            fields.iter().map(|field| (Some(name.to_string()), field.clone()))
        })
        .collect()
}

/// A literal or a parameter.
#[derive(Clone)]
pub(crate) enum Operand {
    Literal(Value),
    Parameter(usize),
}

impl Operand {
    pub fn of(expr: &Expr) -> Option<Self> {
        let (sign, value) = match expr {
            Expr::Value(value) => ("", &value.value),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                Expr::Value(value) if matches!(value.value, ast::Value::Number(..)) => {
                    ("-", &value.value)
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(Self::Literal(match value {
            ast::Value::Null => Value::Null,
            ast::Value::Boolean(value) => Value::Boolean(*value),
            ast::Value::Number(digits, _) if sign.is_empty() => text::number(digits).ok()?,
            ast::Value::Number(digits, _) => text::number(&format!("{sign}{digits}")).ok()?,
            ast::Value::SingleQuotedString(text) | ast::Value::NationalStringLiteral(text) => {
                Value::Text(text.clone())
            }
            ast::Value::Placeholder(name) => {
                return Some(Self::Parameter(
                    name.get(1..)?.parse::<usize>().ok()?.checked_sub(1)?,
                ));
            }
            _ => return None,
        }))
    }

    pub fn value<'a>(&'a self, params: &'a [Value]) -> Result<&'a Value> {
        match self {
            Self::Literal(value) => Ok(value),
            Self::Parameter(i) => params
                .get(*i)
                .ok_or_else(|| Error::invalid(format!("parameter ${} has no value", i + 1))),
        }
    }
}

/// The input that `expr` names, if it is just a name. Of several with that name, the first.
pub(crate) fn column_in<'a>(
    expr: &Expr,
    mut inputs: impl Iterator<Item = (Option<&'a str>, &'a Field)>,
) -> Option<usize> {
    let (qualifier, name) = match expr {
        Expr::Identifier(name) => (None, name),
        Expr::CompoundIdentifier(parts) if parts.len() == 2 => (Some(&parts[0].value), &parts[1]),
        _ => return None,
    };
    let fits = |table: Option<&str>| {
        qualifier.is_none_or(|wanted| table.is_some_and(|table| same_name(table, wanted)))
    };
    inputs.position(|(table, field)| fits(table) && same_name(&field.name, &name.value))
}

/// Whether `expr` calls a function whose name `is_wanted`.
fn calls(expr: &Expr, is_wanted: impl Fn(&str) -> bool) -> bool {
    let found = walk::expressions(expr, |expr| {
        let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let name =
            call.name.0.last().map(|part| part.to_string().to_lowercase()).unwrap_or_default();
        if is_wanted(name.trim_matches('"')) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    found.is_break()
}

/// Whether `expr` may give each row another value.
pub(crate) fn is_volatile(expr: &Expr) -> bool {
    calls(expr, |name| {
        let function = REGISTRY.scalar.get(name);
        name == "nextval"
            || function.is_some_and(|f| f.signature().volatility == Volatility::Volatile)
    })
}

pub(crate) enum Expression {
    Operand(Operand),
    Input(usize, Type),
    Computed(Box<Computed>),
}

pub(crate) struct Computed {
    expr: Expr,
    /// Of a stored one. Any other lives on a stack that was sized for its statement.
    height: Height,
    inputs: Inputs,
    /// The parameters that it uses.
    parameters: Vec<usize>,
    has_subquery: bool,
    /// Worked out when it is first asked.
    is_volatile: OnceLock<bool>,
    /// With the types of the parameters that it was compiled for.
    compiled: Mutex<Option<(Vec<Type>, Arc<RowExpr>)>>,
}

impl Expression {
    pub fn new(cx: &Context<'_>, expr: &Expr, inputs: &Inputs) -> Self {
        if cx.settings().short_path {
            let named =
                || column_in(expr, inputs.iter().map(|(table, field)| (table.as_deref(), field)));
            let input = || named().map(|i| Self::Input(i, inputs[i].1.ty.clone()));
            if let Some(plain) = Operand::of(expr).map(Self::Operand).or_else(input) {
                return plain;
            }
        }
        let mut parameters = Vec::new();
        let _ = walk::expressions(expr, |expr| {
            if let Some(Operand::Parameter(i)) =
                matches!(expr, Expr::Value(_)).then(|| Operand::of(expr)).flatten()
            {
                parameters.extend((!parameters.contains(&i)).then_some(i));
            }
            ControlFlow::<()>::Continue(())
        });
        let (has_subquery, compiled) = (tree::has_subquery(expr), Mutex::new(None));
        Self::Computed(Box::new(Computed {
            height: Height::default(),
            expr: expr.clone(),
            inputs: inputs.clone(),
            parameters,
            has_subquery,
            is_volatile: OnceLock::new(),
            compiled,
        }))
    }

    pub fn has_subquery(&self) -> bool {
        matches!(self, Self::Computed(computed) if computed.has_subquery)
    }

    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::Computed(c) if *c.is_volatile.get_or_init(|| is_volatile(&c.expr)))
    }

    pub fn uses_sequence(&self) -> bool {
        let is_one = |name: &str| matches!(name, "nextval" | "currval" | "setval" | "lastval");
        matches!(self, Self::Computed(computed) if calls(&computed.expr, is_one))
    }

    /// Raises the errors that need no row, as planning a query does even if it will find none.
    pub fn validate(&self, cx: &Context<'_>) -> Result<()> {
        match self {
            Self::Computed(computed) if !computed.has_subquery => computed.compile(cx).map(drop),
            _ => Ok(()),
        }
    }

    /// The positions of the inputs that it reads. It must have no subquery.
    pub fn inputs_used(&self, cx: &Context<'_>) -> Result<Vec<usize>> {
        Ok(match self {
            Self::Operand(_) => Vec::new(),
            Self::Input(i, _) => vec![*i],
            Self::Computed(c) => c
                .compile(cx)?
                .inputs_used()
                .iter()
                .copied()
                .filter(|&i| i < c.inputs.len())
                .collect(),
        })
    }

    /// Its value for `row`, which has one for each input.
    pub fn evaluate(&self, cx: &Context<'_>, row: &[Value]) -> Result<Value> {
        match self {
            Self::Operand(operand) => operand.value(cx.params).cloned(),
            Self::Input(i, ty) => {
                let mut value = row[*i].clone();
                value.unpad(ty);
                Ok(value)
            }
            Self::Computed(computed) if computed.has_subquery => computed.query(cx, row),
            Self::Computed(computed) => {
                let (array, ty) =
                    computed.run(cx, 1, &|i| build(&computed.inputs[i].1.ty, [&row[i]]))?;
                Ok(unpadded_at(&array, 0, &ty))
            }
        }
    }

    /// Its values, and their type, for `rows` rows with a column for each input.
    pub fn evaluate_columns(
        &self,
        cx: &Context<'_>,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(ArrayRef, Type)> {
        match self {
            Self::Computed(computed) => computed.run(cx, rows, &|i| Ok(columns[i].clone())),
            _ => Err(Error::internal("a plain expression was evaluated by columns")),
        }
    }

    /// An expression that the catalog stores. It may be evaluated by columns.
    pub fn stored(mut expr: Expr, inputs: &Inputs) -> Self {
        let compiled = Mutex::new(None);
        Self::Computed(Box::new(Computed {
            height: height_of(&mut expr),
            expr,
            inputs: inputs.clone(),
            parameters: Vec::new(),
            has_subquery: false,
            is_volatile: OnceLock::new(),
            compiled,
        }))
    }

    /// Whether a condition holds for `row`. `None` if it is null.
    pub fn test(&self, cx: &Context<'_>, row: &[Value]) -> Result<Option<bool>> {
        match self.evaluate(cx, row)? {
            Value::Null => Ok(None),
            Value::Boolean(holds) => Ok(Some(holds)),
            other => {
                Err(Error::type_mismatch(format!("a condition must be a boolean, not {other}")))
            }
        }
    }
}

/// The type of a column that stands for `value`, where that behaves as the literal would.
fn type_as_column(value: &Value) -> Option<Type> {
    Some(match value {
        Value::Boolean(_) => Type::Boolean,
        Value::Integer(value) if i32::try_from(*value).is_ok() => Type::Integer,
        Value::Integer(_) => Type::BigInt,
        Value::Double(_) => Type::Double,
        Value::Text(_) => Type::Text,
        Value::Date(_) => Type::Date,
        Value::Timestamp(_) => Type::Timestamp,
        Value::TimestampTz(_) => Type::TimestampTz,
        _ => return None,
    })
}

impl Drop for Computed {
    fn drop(&mut self) {
        let expr = std::mem::replace(&mut self.expr, Expr::value(ast::Value::Null));
        self.height.run(|| drop(expr));
    }
}

impl Computed {
    fn plan(
        &self,
        cx: &Context<'_>,
        expr: Expr,
        inputs: &[(Option<String>, Field)],
    ) -> Result<Arc<RowExpr>> {
        let resolver = Resolver { is_reused: true, ..Resolver::new(cx) };
        resolver.planner().expression(expr, inputs).map(Arc::new)
    }

    fn compile(&self, cx: &Context<'_>) -> Result<Arc<RowExpr>> {
        let types = self
            .parameters
            .iter()
            .map(|&i| cx.params.get(i).and_then(type_as_column))
            .collect::<Option<Vec<_>>>();
        // A quoted literal takes its type from its surroundings, which a text column cannot do.
        let Some(types) = types.filter(|types| {
            !types.contains(&Type::Text)
                || matches!(self.expr, Expr::BinaryOp { op: ast::BinaryOperator::StringConcat, .. })
        }) else {
            return self.plan(cx, self.expr.clone(), &self.inputs);
        };
        let mut compiled = self.compiled.lock();
        if let Some((_, plan)) =
            compiled.as_ref().filter(|(compiled_for, _)| *compiled_for == types)
        {
            return Ok(plan.clone());
        }
        self.height.run(|| self.compile_for(cx, types, &mut compiled))
    }

    fn compile_for(
        &self,
        cx: &Context<'_>,
        types: Vec<Type>,
        compiled: &mut Option<(Vec<Type>, Arc<RowExpr>)>,
    ) -> Result<Arc<RowExpr>> {
        let mut expr = self.expr.clone();
        let _ = walk::expressions_mut(&mut expr, |expr| {
            if let Some(Operand::Parameter(i)) =
                matches!(expr, Expr::Value(_)).then(|| Operand::of(expr)).flatten()
            {
                *expr = Expr::Identifier(Ident::with_quote('"', format!("silt.${i}")));
            }
            ControlFlow::<()>::Continue(())
        });
        let columns = self
            .parameters
            .iter()
            .zip(&types)
            .map(|(i, ty)| (None, Field::new(format!("silt.${i}"), ty.clone())));
        cx.binds_functions.set(false);
        match self.plan(cx, expr, &self.inputs.iter().cloned().chain(columns).collect::<Vec<_>>()) {
            Ok(plan) if cx.binds_functions.get() => Ok(plan),
            Ok(plan) => Ok(compiled.insert((types, plan)).1.clone()),
            // Some functions want a constant.
            Err(error) if !types.is_empty() && error.kind() != ErrorKind::Limit => {
                self.plan(cx, self.expr.clone(), &self.inputs)
            }
            Err(error) => Err(error),
        }
    }

    fn run(
        &self,
        cx: &Context<'_>,
        rows: usize,
        input: &dyn Fn(usize) -> Result<ArrayRef>,
    ) -> Result<(ArrayRef, Type)> {
        let plan = self.compile(cx)?;
        let column = |&i: &usize| match i
            .checked_sub(self.inputs.len())
            .map(|n| &cx.params[self.parameters[n]])
        {
            None => input(i),
            Some(value) if rows == 1 => {
                build(&type_as_column(value).unwrap_or(Type::Text), [value])
            }
            Some(value) => repeat(&type_as_column(value).unwrap_or(Type::Text), value, rows),
        };
        let columns = plan.inputs_used().iter().map(column).collect::<Result<Vec<_>>>()?;
        Ok((plan.evaluate(&columns, rows)?, plan.ty().clone()))
    }

    /// Only a query can hold a subquery, so the row becomes a table for each qualifier.
    fn query(&self, cx: &Context<'_>, mut row: &[Value]) -> Result<Value> {
        let (mut resolver, mut from) = (Resolver::new(cx), Vec::new());
        for table in self.inputs.chunk_by(|a, b| a.0 == b.0) {
            let (name, alias) =
                (format!("silt.row{}", from.len()), table[0].0.clone().unwrap_or_default());
            let fields: Vec<_> = table.iter().map(|(_, field)| field.clone()).collect();
            let values = row.split_off(..fields.len()).unwrap_or_default().to_vec();
            from.push(tree::table(&name, &alias));
            resolver.temporary.push((name, table_of(&fields, &[values])?));
        }
        let query =
            tree::select(vec![ast::SelectItem::UnnamedExpr(self.expr.clone())], from, None)?;
        let mut rows = cx.output(resolver.plan(query)?)?.collected()?.rows;
        Ok(rows.pop().and_then(|mut row| row.pop()).unwrap_or_default())
    }
}
