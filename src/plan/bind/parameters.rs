//! Parameters.
//!
//! A plan that runs once has their values as constants. A plan that is kept has *placeholders*, which
//! have only a type. A text is typed like a quoted literal, so its placeholder takes the type of what
//! it meets, and the text is converted when the plan runs.
//!
//! Some functions work differently with a constant: the type of `round(x, 2)` depends on the 2. So
//! there are placeholders only in the places that are known to be safe. Elsewhere the value is
//! inlined, and the plan serves only runs that have the same value.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

use super::syntax::written_column;
use super::value_type::type_of;
use super::{Binder, literal};
use crate::error::{Error, Result};
use crate::functions::cast::CastTo;
use crate::plan::node;
use crate::plan::relations::Purpose;
use crate::plan::statement::ParameterUse;
use crate::syntax::names::last_part;
use crate::value::{Type, Value, same_name};

/// Functions that treat a constant argument like any other.
const PLAIN_FUNCTIONS: [&str; 18] = [
    "abs",
    "avg",
    "bm25",
    "coalesce",
    "count",
    "greatest",
    "least",
    "length",
    "like_escape",
    "lower",
    "matches",
    "max",
    "md5",
    "min",
    "nullif",
    "row",
    "sum",
    "upper",
];

impl ParameterUse {
    /// Whether a plan that assumes this is right for `value`.
    pub fn admits(&self, value: &Value) -> bool {
        match self {
            Self::Unused | Self::Assigned(_) => true,
            Self::Typed(ty) => placeholder_type(value).is_some_and(|found| found == *ty),
            // The text forms tell -0.0 from 0.0.
            Self::Inlined(inlined) => inlined == value && inlined.to_string() == value.to_string(),
        }
    }
}

/// The type of the placeholder for `value`, if one can stand for it.
fn placeholder_type(value: &Value) -> Option<Type> {
    match value {
        Value::Null | Value::Json(_) | Value::List(_) | Value::Struct(_) | Value::Map(_) => None,
        _ => Some(type_of(&[value])),
    }
}

/// Whether the operands of `expr` may be placeholders.
fn takes_placeholders(expr: &ast::Expr) -> bool {
    use BinaryOperator::*;
    use ast::Expr as E;
    match expr {
        E::BinaryOp { op, .. } => matches!(
            op,
            Eq | NotEq
                | Lt
                | LtEq
                | Gt
                | GtEq
                | And
                | Or
                | Plus
                | Minus
                | Multiply
                | Divide
                | Modulo
                | StringConcat
        ),
        E::UnaryOp { op, .. } => matches!(op, UnaryOperator::Not | UnaryOperator::Minus),
        E::Function(call) => last_part(&call.name)
            .is_some_and(|name| PLAIN_FUNCTIONS.iter().any(|plain| same_name(plain, &name.value))),
        E::Value(_)
        | E::TypedString(_)
        | E::Nested(_)
        | E::Tuple(_)
        | E::Cast { .. }
        | E::Case { .. }
        | E::Between { .. }
        | E::InList { .. }
        | E::Like { .. }
        | E::ILike { .. }
        | E::Subquery(_)
        | E::InSubquery { .. }
        | E::Exists { .. }
        | E::IsNull(_)
        | E::IsNotNull(_)
        | E::IsTrue(_)
        | E::IsNotTrue(_)
        | E::IsFalse(_)
        | E::IsNotFalse(_)
        | E::IsDistinctFrom(..)
        | E::IsNotDistinctFrom(..) => true,
        _ => false,
    }
}

impl Binder<'_> {
    pub(super) fn parameter(&mut self, name: &str) -> Result<Expr> {
        if !self.calls.is_empty() {
            let argument = node::parameter_position(name).and_then(|at| self.argument_at(at));
            return argument.ok_or_else(|| Error::syntax(format!("there is no parameter {name}")));
        }
        let position = self.parameter_position(name)?;
        let value = &self.params[position];
        let ty = match self.purpose {
            Purpose::Description => return Ok(node::placeholder(name, DataType::Utf8)),
            Purpose::Batches => return literal::of_value(value),
            Purpose::Rows if matches!(self.parameters[position], ParameterUse::Inlined(_)) => None,
            Purpose::Rows => placeholder_type(value).filter(|_| !self.inlines_parameters),
            Purpose::RowsWithValues => None,
        };
        let constant = literal::of_value(value)?;
        let Some(ty) = ty else {
            self.parameters[position] = ParameterUse::Inlined(value.clone());
            return Ok(constant);
        };
        self.parameters[position] = ParameterUse::Typed(ty);
        Ok(node::placeholder(name, node::type_of(&constant)?))
    }

    fn parameter_position(&self, name: &str) -> Result<usize> {
        let position =
            node::parameter_position(name).filter(|position| *position < self.params.len());
        position.ok_or_else(|| Error::invalid(format!("parameter {name} has no value")))
    }

    /// The position of a parameter that is written, as it is, to a column of type `ty`.
    pub(super) fn assigned_parameter(&mut self, name: &str, ty: &Type) -> Result<usize> {
        let position = self.parameter_position(name)?;
        if let unused @ ParameterUse::Unused = &mut self.parameters[position] {
            *unused = ParameterUse::Assigned(ty.clone());
        }
        Ok(position)
    }

    /// Calls `bind` for `expr`, with placeholders among its operands only where those are safe.
    pub(super) fn at_operands_of<T>(
        &mut self,
        expr: &ast::Expr,
        bind: impl FnOnce(&mut Self) -> T,
    ) -> T {
        // Whatever is around it, `name || $1` is no constant, so the value of `$1` shapes nothing.
        let has_column = matches!(expr, ast::Expr::BinaryOp { left, right, .. }
            if written_column(left).or(written_column(right)).is_some());
        let inlines = !takes_placeholders(expr) || self.inlines_parameters && !has_column;
        self.with_inlining(inlines, bind)
    }

    /// Calls `bind` with the values of parameters in the place of placeholders.
    pub(super) fn inlining<T>(&mut self, bind: impl FnOnce(&mut Self) -> T) -> T {
        self.with_inlining(true, bind)
    }

    /// Makes constants of the parameters in `expr`, wherever they are bound from now on, if
    /// `shapes_plan` holds for `expr` with their values.
    pub(super) fn inline_if(&mut self, expr: &ast::Expr, shapes_plan: impl FnOnce(&Expr) -> bool) {
        let before = self.parameters.clone();
        let purpose = std::mem::replace(&mut self.purpose, Purpose::RowsWithValues);
        // A mistake in `expr` is reported when the caller binds it again.
        if !self.expr(expr).is_ok_and(|bound| shapes_plan(&bound)) {
            self.parameters = before;
        }
        self.purpose = purpose;
    }

    fn with_inlining<T>(&mut self, inlines: bool, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.inlines_parameters, inlines);
        let bound = bind(self);
        self.inlines_parameters = outer;
        bound
    }

    /// For a description, notes the type that each parameter in `expr` has first been given.
    pub(super) fn infer_parameters(&mut self, expr: &Expr) {
        if self.purpose != Purpose::Description {
            return;
        }
        node::contains(expr, |part| {
            let (operand, ty) = match part {
                Expr::Placeholder(_) => {
                    let given = node::type_of(part).ok().filter(|ty| *ty != DataType::Utf8);
                    (part, given.and_then(|ty| Type::from_arrow(&ty).ok()))
                }
                Expr::Cast(cast) => (&*cast.expr, Type::from_arrow(cast.field.data_type()).ok()),
                Expr::ScalarFunction(call) => match call.func.inner().downcast_ref::<CastTo>() {
                    Some(cast) => (&call.args[0], Some(cast.to.clone())),
                    None => return false,
                },
                _ => return false,
            };
            if let (Some(position), Some(ty)) = (node::parameter(operand), ty)
                && let unused @ ParameterUse::Unused = &mut self.parameters[position]
            {
                *unused = ParameterUse::Typed(ty);
            }
            false
        });
    }
}
