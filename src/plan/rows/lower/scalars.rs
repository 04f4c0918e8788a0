//! Lowering expressions.
//!
//! Comparisons, logic, casts and arithmetic on plain values are evaluated directly. Any other
//! function, with all that is beneath it, becomes a kernel: the batch executor's own code, called
//! with one row. So the two executors cannot disagree about a function.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, Volatility};

use super::{Lowering, MAX_DEPTH, type_of};
use crate::functions::arithmetic::Chain;
use crate::functions::cast::{CastTo, OnFailure};
use crate::functions::is_statement_time;
use crate::functions::text_search::TextCall;
use crate::plan::bind::RowExpression;
use crate::plan::placeholder::is_subquery;
use crate::plan::row_expr::RowExpr;
use crate::plan::rows::declined::{Attempt, Declined};
use crate::plan::rows::row_plan::Kernel;
use crate::plan::rows::scalar::{Comparison, Function, Scalar};
use crate::plan::{node, optimize};
use crate::value::array::value_at;
use crate::value::cast::{Cast, cast_array};
use crate::value::{Field, Type, Value};

impl Lowering<'_> {
    pub(super) fn scalar(&mut self, expr: &Expr) -> Attempt<Scalar> {
        let expr = self.with_references(expr)?;
        self.expr(&expr)
    }

    /// `expr` with references in the place of its columns, so that it knows its own type.
    pub(super) fn with_references(&self, expr: &Expr) -> Attempt<Expr> {
        let reference = |column: &Column| {
            self.find(column).ok().map(|(field, _)| node::reference(column.clone(), field))
        };
        Ok(node::replace(expr.clone().unalias(), |part| match part {
            Expr::Column(column) => Ok(reference(column)),
            _ => Ok(None),
        })?)
    }

    pub(super) fn expr(&mut self, expr: &Expr) -> Attempt<Scalar> {
        match expr {
            Expr::OuterReferenceColumn(_, column) => return Ok(Scalar::Slot(self.find(column)?.1)),
            Expr::Literal(..) => return constant(expr),
            Expr::Placeholder(_) => {
                let position = node::parameter(expr).ok_or(Declined::Unsupported)?;
                return match self.is_number_as_text(expr) {
                    true => Err(Declined::NeedsValues),
                    false => Ok(Scalar::Parameter(position)),
                };
            }
            _ if is_subquery(expr) => return self.subquery(expr),
            _ => {}
        }
        self.depth += 1;
        let direct = if self.depth < MAX_DEPTH { self.direct(expr)? } else { None };
        let scalar = match direct {
            Some(scalar) => scalar,
            None => self.kernel(expr)?,
        };
        self.depth -= 1;
        Ok(scalar)
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Attempt<Vec<Scalar>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// A call. If it has the same value throughout a run, that is derived once before the run.
    fn call(&mut self, function: Function, args: Vec<Scalar>) -> Scalar {
        let is_given = |arg: &Scalar| matches!(arg, Scalar::Parameter(_) | Scalar::Derived(_));
        let is_fixed = |arg: &Scalar| is_given(arg) || matches!(arg, Scalar::Constant(_));
        if args.iter().all(is_fixed) && args.iter().any(is_given) {
            return self.derive(Scalar::Call(function, args));
        }
        Scalar::Call(function, args)
    }

    fn derive(&mut self, value: Scalar) -> Scalar {
        self.chooser.derived.push(value);
        Scalar::Derived(self.chooser.derived.len() - 1)
    }

    /// `expr` as a call that needs no kernel, if it is one.
    fn direct(&mut self, expr: &Expr) -> Attempt<Option<Scalar>> {
        let mut test = |function: Function, operand: &Expr| -> Attempt<Scalar> {
            let operand = self.expr(operand)?;
            Ok(self.call(function, vec![operand]))
        };
        Ok(Some(match expr {
            Expr::Alias(alias) => self.expr(&alias.expr)?,
            Expr::Not(operand) => test(Function::Not, operand)?,
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => test(Function::IsNull, operand)?,
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => {
                test(Function::IsNull, operand)?.not()
            }
            Expr::IsTrue(operand) => test(Function::Is(true), operand)?,
            Expr::IsNotTrue(operand) => test(Function::Is(true), operand)?.not(),
            Expr::IsFalse(operand) => test(Function::Is(false), operand)?,
            Expr::IsNotFalse(operand) => test(Function::Is(false), operand)?.not(),
            Expr::BinaryExpr(binary) => return self.binary(binary),
            Expr::InList(list) if are_comparable([&*list.expr].into_iter().chain(&list.list)) => {
                let args = [&*list.expr].into_iter().chain(&list.list).map(|e| self.compared(e));
                let found = Scalar::Call(Function::In, args.collect::<Attempt<_>>()?);
                if list.negated { found.not() } else { found }
            }
            Expr::Like(like) if !like.case_insensitive && like.escape_char.is_none() => {
                if !is_steady(expr) || !is_plain_text(&like.expr) {
                    return Ok(None);
                }
                let mut positive = like.clone();
                positive.negated = false;
                let mut args = self.exprs([&*like.expr, &*like.pattern])?;
                args.push(self.kernel(&Expr::Like(positive))?);
                let matches = Scalar::Call(Function::Like, args);
                if like.negated { matches.not() } else { matches }
            }
            Expr::Case(case) if case.expr.is_none() => {
                let otherwise = case.else_expr.as_deref().cloned().unwrap_or_else(node::null);
                let results = case.when_then_expr.iter().map(|(_, then)| &**then);
                if !are_alike(expr, results.chain([&otherwise])) {
                    return Ok(None);
                }
                let arms = case.when_then_expr.iter().flat_map(|(when, then)| [&**when, &**then]);
                Scalar::Call(Function::Case, self.exprs(arms.chain([&otherwise]))?)
            }
            Expr::Cast(cast) => {
                let (from, to) = (node::type_of(&cast.expr)?, cast.field.data_type());
                let width = DataType::primitive_width;
                let widens =
                    from.is_signed_integer() && to.is_signed_integer() && width(&from) <= width(to);
                let is_text = to.is_string() && from.is_string() && is_plain_text(&cast.expr);
                if !(widens || is_text) {
                    return Ok(None);
                }
                self.expr(&cast.expr)?
            }
            Expr::ScalarFunction(call) => return self.function(expr, call),
            _ => return Ok(None),
        }))
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Attempt<Option<Scalar>> {
        let operands = [&*binary.left, &*binary.right];
        if let Operator::And | Operator::Or = binary.op {
            let joiner = if binary.op == Operator::And { Function::And } else { Function::Or };
            let parts = Scalar::Call(joiner.clone(), self.exprs(operands)?).split(&joiner);
            let as_list = if joiner == Function::Or { as_in_list(&parts) } else { None };
            return Ok(Some(as_list.unwrap_or(Scalar::Call(joiner, parts))));
        }
        let function = match (binary.op, comparison(binary.op)) {
            (_, Some(comparison)) => Function::Compare(comparison),
            (Operator::IsDistinctFrom | Operator::IsNotDistinctFrom, _) => Function::IsDistinct,
            _ => return Ok(None),
        };
        if !are_comparable(operands.into_iter()) {
            return Ok(None);
        }
        let args = vec![self.compared(operands[0])?, self.compared(operands[1])?];
        let test = self.call(function, args);
        Ok(Some(if binary.op == Operator::IsNotDistinctFrom { test.not() } else { test }))
    }

    /// An operand of a comparison. Numbers are compared by value, so it need not be widened, and a
    /// column stays bare for an index to serve.
    pub(super) fn compared(&mut self, operand: &Expr) -> Attempt<Scalar> {
        let operand = without_widening(operand);
        match node::parameter(operand) {
            Some(position) if self.is_number_as_text(operand) => {
                Ok(self.call(Function::ParseNumber, vec![Scalar::Parameter(position)]))
            }
            _ => self.expr(operand),
        }
    }

    /// Whether `expr` is a text parameter that has met a decimal. Such a text has the scale that it
    /// is written with, which only a comparison can disregard.
    fn is_number_as_text(&self, expr: &Expr) -> bool {
        let value = node::parameter(expr).and_then(|i| self.chooser.params.get(i));
        matches!(value, Some(Value::Text(_))) && node::type_of(expr).is_ok_and(|t| t.is_decimal())
    }

    fn function(&mut self, expr: &Expr, call: &ScalarFunction) -> Attempt<Option<Scalar>> {
        let function = call.func.inner();
        if let Some(chain) = function.downcast_ref::<Chain>() {
            if chain.steps.len() + self.depth > MAX_DEPTH {
                return Ok(None);
            }
            let mut result = self.expr(&call.args[0])?;
            for ((operator, ty), operand) in chain.steps.iter().zip(&call.args[1..]) {
                let args = vec![result, self.expr(operand)?];
                result = self.call(Function::Arithmetic(*operator, ty.clone()), args);
            }
            return Ok(Some(result));
        }
        if let Some(CastTo { to, on_failure: OnFailure::Error, .. }) = function.downcast_ref() {
            let Ok(from) = type_of(&call.args[0]) else { return Ok(None) };
            if !(from.is_key() && to.is_key()) {
                return Ok(None);
            }
            let operand = self.expr(&call.args[0])?;
            return Ok(Some(match operand {
                _ if from == *to => operand,
                Scalar::Constant(_)
                    if let folded @ Expr::Literal(..) = optimize::fold(expr.clone()) =>
                {
                    constant(&folded)?
                }
                _ => self.call(Function::Cast { from, to: to.clone() }, vec![operand]),
            }));
        }
        if let Some((search, args)) = TextCall::of(expr) {
            let function = if search.scores { Function::Score } else { Function::Matches };
            return Ok(Some(Scalar::Call(function, self.exprs(args)?)));
        }
        if call.name() == "coalesce" && are_alike(expr, call.args.iter()) {
            return Ok(Some(Scalar::Call(Function::Coalesce, self.exprs(&call.args)?)));
        }
        Ok(None)
    }

    fn kernel(&mut self, expr: &Expr) -> Attempt<Scalar> {
        if let folded @ Expr::Literal(..) = optimize::fold(expr.clone()) {
            return constant(&folded);
        }
        let is_steady = is_steady(expr);
        if !(is_steady || self.runs_once_per_row) || node::contains(expr, is_text_search) {
            return Err(Declined::Unsupported);
        }
        let (mut leaves, mut fields) = (Vec::<Expr>::new(), Vec::new());
        let body = node::replace(expr.clone(), |part| {
            if !(matches!(part, Expr::OuterReferenceColumn(..) | Expr::Placeholder(_))
                || is_subquery(part))
            {
                return Ok(None);
            }
            let position = leaves.iter().position(|leaf| leaf == part).unwrap_or(leaves.len());
            if position == leaves.len() {
                let field = node::field_of(part)?.as_ref().clone().with_nullable(true);
                fields.push(Arc::new(field.with_name(format!("<input {position}>"))));
                leaves.push(part.clone());
            }
            let field = &fields[position];
            Ok(Some(node::reference(Column::new_unqualified(field.name()), field)))
        })?;
        let args = self.exprs(&leaves)?;
        let inputs = fields.iter().map(|f| Ok((Field::from_arrow(f)?.ty, f.data_type().clone())));
        let inputs = inputs.collect::<Attempt<_>>()?;
        let description = node::replace(body.clone(), |part| {
            Ok(node::as_column(part).map(|column| Expr::Column(column.clone())))
        })?;
        let expression = RowExpression { expr: body, inputs: (0..args.len()).collect(), fields };
        let code = RowExpr::compile(expression, self.height)?;
        self.chooser.kernels.push(Kernel { code, inputs, description: description.to_string() });

        let function = Function::Kernel(self.chooser.kernels.len() - 1);
        let is_fixed = |arg: &Scalar| matches!(arg, Scalar::Parameter(_));
        let reads_clock = node::contains(expr, |part| {
            matches!(part, Expr::ScalarFunction(call)
                if call.func.signature().volatility != Volatility::Immutable)
        });
        Ok(match is_steady && args.iter().all(is_fixed) && (reads_clock || !args.is_empty()) {
            true => self.derive(Scalar::Call(function, args)),
            false => Scalar::Call(function, args),
        })
    }
}

pub(super) fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn constant(literal: &Expr) -> Attempt<Scalar> {
    let Expr::Literal(value, _) = literal else { return Err(Declined::Unsupported) };
    if value.is_null() {
        return Ok(Scalar::Constant(Value::Null));
    }
    let (ty, mut array) = (type_of(literal)?, value.to_array()?);
    if *array.data_type() != ty.to_arrow() {
        array = cast_array(&array, &ty, Cast::Explicit)?;
    }
    Ok(Scalar::Constant(value_at(&array, 0, &ty)))
}

/// Whether `expr` has the same value for the same inputs throughout a statement.
fn is_steady(expr: &Expr) -> bool {
    !node::contains(expr, |part| part.is_volatile_node() && !is_statement_time(part))
}

fn is_text_search(expr: &Expr) -> bool {
    TextCall::of(expr).is_some()
}

fn is_plain_text(expr: &Expr) -> bool {
    matches!(type_of(expr), Ok(Type::Text))
}

/// Whether the row executor can compare `operands`, which the binder has given one type.
pub(super) fn are_comparable<'e>(mut operands: impl Iterator<Item = &'e Expr>) -> bool {
    operands.all(|operand| type_of(without_widening(operand)).is_ok_and(|ty| ty.is_key()))
}

/// Whether each of `choices` is, as it stands, a value of the type of `whole`.
fn are_alike<'e>(whole: &Expr, mut choices: impl Iterator<Item = &'e Expr>) -> bool {
    let Ok(wanted) = node::type_of(whole) else { return false };
    choices.all(|choice| match node::type_of(choice) {
        Ok(DataType::Null) => true,
        Ok(found) => found == wanted && type_of(choice).is_ok_and(|ty| ty.is_key()),
        Err(_) => false,
    })
}

/// `expr` without the casts around it that keep each value's place in the order.
pub(super) fn without_widening(expr: &Expr) -> &Expr {
    let keeps_order = |from: &Type, to: &Type| match (from.digits(), to.digits()) {
        (Some(own), Some(wider)) => !to.is_integer() && own.0 <= wider.0 && own.1 <= wider.1,
        _ => matches!(
            (from, to),
            (Type::Real, Type::Double)
                | (
                    Type::Date | Type::Timestamp | Type::TimestampTz,
                    Type::Timestamp | Type::TimestampTz
                )
        ),
    };
    let operand = match expr {
        Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Decimal256(..)) => {
            Some(&*cast.expr)
        }
        Expr::ScalarFunction(call) => match call.func.inner().downcast_ref::<CastTo>() {
            Some(cast) => call
                .args
                .first()
                .filter(|operand| type_of(operand).is_ok_and(|from| keeps_order(&from, &cast.to))),
            None => None,
        },
        _ => None,
    };
    operand.map_or(expr, without_widening)
}

/// `a = x OR a = y OR …` as `a IN (x, y, …)`.
fn as_in_list(alternatives: &[Scalar]) -> Option<Scalar> {
    let mut list: Vec<Scalar> = Vec::new();
    for alternative in alternatives {
        let Scalar::Call(Function::Compare(Comparison::Equal) | Function::In, args) = alternative
        else {
            return None;
        };
        let [column @ Scalar::Slot(_), values @ ..] = &args[..] else { return None };
        match list.first() {
            None => list.push(column.clone()),
            Some(first) if first != column => return None,
            Some(_) => {}
        }
        list.extend_from_slice(values);
    }
    Some(Scalar::Call(Function::In, list))
}
