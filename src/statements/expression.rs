//! An expression that the catalog stores, such as a default or a `CHECK`.
//!
//! It is compiled when it is first needed, by the same binder as a query's expressions, and runs on
//! the same kernels: for one row, or for a batch.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use datafusion::logical_expr::Volatility;
use sqlparser::ast::{self, Expr};

use super::context::Context;
use super::resolver::Resolver;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::functions::registry::REGISTRY;
use crate::plan::bind::height_of;
use crate::plan::row_expr::RowExpr;
use crate::plan::stack::Height;
use crate::syntax::walk;
use crate::value::array::{build, unpadded_at};
use crate::value::{Field, Type, Value};

/// The columns that an expression may name, each with its qualifier.
pub(crate) type Inputs = Arc<[(Option<String>, Field)]>;

/// The `columns` of a table called `name`.
pub(crate) fn inputs(name: &str, columns: &[Field]) -> Inputs {
    columns.iter().map(|field| (Some(name.to_owned()), field.clone())).collect()
}

/// Whether `expr` calls a function whose name `is_wanted`.
fn calls(expr: &Expr, is_wanted: impl Fn(&str) -> bool) -> bool {
    let found = walk::expressions(expr, |expr| {
        let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let name = call.name.0.last().map(|part| part.to_string().to_lowercase());
        match is_wanted(name.unwrap_or_default().trim_matches('"')) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    found.is_break()
}

/// Whether `expr` may give each row another value. Any user-defined function is assumed to.
pub(crate) fn is_volatile(catalog: &Catalog, expr: &Expr) -> bool {
    calls(expr, |name| {
        let function = REGISTRY.scalar.get(name);
        name == "nextval"
            || catalog.functions_named(name).next().is_some()
            || function.is_some_and(|f| f.signature().volatility == Volatility::Volatile)
    })
}

pub(crate) struct Expression {
    expr: Expr,
    /// How much stack `expr` needs. It outlives the statement that parsed it, and that one's stack.
    height: Height,
    inputs: Inputs,
    follows_zone: bool,
    compiled: OnceLock<Arc<RowExpr>>,
}

impl Expression {
    pub fn stored(mut expr: Expr, inputs: &Inputs) -> Self {
        let (height, inputs) = (height_of(&mut expr), inputs.clone());
        Self { expr, height, inputs, follows_zone: false, compiled: OnceLock::new() }
    }

    /// Makes it use the connection's time zone. Otherwise it uses UTC, and so gives every
    /// connection the same value.
    pub fn in_session_zone(mut self) -> Self {
        self.follows_zone = true;
        self
    }

    pub fn uses_sequence(&self) -> bool {
        calls(&self.expr, |name| matches!(name, "nextval" | "currval" | "setval" | "lastval"))
    }

    /// Whether the same inputs always give the same value.
    pub fn is_steady(&self, cx: &Context<'_>) -> Result<bool> {
        Ok(self.compile(cx)?.is_steady() && !self.uses_sequence())
    }

    pub fn ty(&self, cx: &Context<'_>) -> Result<Type> {
        Ok(self.compile(cx)?.ty().clone())
    }

    /// The positions of the inputs that it reads.
    pub fn inputs_used(&self, cx: &Context<'_>) -> Result<Vec<usize>> {
        Ok(self.compile(cx)?.inputs_used().to_vec())
    }

    /// Its value for `row`, which has one for each input.
    pub fn evaluate(&self, cx: &Context<'_>, row: &[Value]) -> Result<Value> {
        let (array, ty) = self.run(cx, 1, &|i| build(&self.inputs[i].1.ty, [&row[i]]))?;
        Ok(unpadded_at(&array, 0, &ty))
    }

    /// Its values, and their type, for `rows` rows with a column for each input.
    pub fn evaluate_columns(
        &self,
        cx: &Context<'_>,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<(ArrayRef, Type)> {
        self.run(cx, rows, &|i| Ok(columns[i].clone()))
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

    fn compile(&self, cx: &Context<'_>) -> Result<Arc<RowExpr>> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled.clone());
        }
        let resolver =
            Resolver { is_reused: true, follows_zone: self.follows_zone, ..Resolver::new(cx) };
        let compile = || resolver.planner().expression(self.expr.clone(), &self.inputs);
        let compiled = Arc::new(self.height.run(compile)?);
        // A function of sequences belongs to the running statement.
        if !resolver.has_bound_function.get() {
            self.compiled.get_or_init(|| compiled.clone());
        }
        Ok(compiled)
    }

    fn run(
        &self,
        cx: &Context<'_>,
        rows: usize,
        input: &dyn Fn(usize) -> Result<ArrayRef>,
    ) -> Result<(ArrayRef, Type)> {
        let compiled = self.compile(cx)?;
        let columns =
            compiled.inputs_used().iter().map(|&i| input(i)).collect::<Result<Vec<_>>>()?;
        Ok((compiled.evaluate(&columns, rows)?, compiled.ty().clone()))
    }
}

impl Drop for Expression {
    fn drop(&mut self) {
        let expr = std::mem::replace(&mut self.expr, Expr::value(ast::Value::Null));
        self.height.run(|| drop(expr));
    }
}
