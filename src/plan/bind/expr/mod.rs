//! Binding an expression: each form of syntax, with its operands given their types.
//!
//! Binding goes from the leaves up. A name becomes a reference to a column, and each operator or
//! call then converts its operands to types that it takes:
//!
//! ```text
//! price > '5'    ->    price#1 > Decimal(5)      the quoted literal takes the column's type
//! ```
//!
//! This file tells the forms apart. Calls, casts, comparisons and windows each have their own file.

pub(crate) mod arguments;
pub(crate) mod call;
pub(crate) mod cast;
pub(crate) mod compare;
pub(crate) mod inline;
pub(crate) mod overloads;
mod shorthand;
pub(crate) mod special_form;
mod trigger;
pub(crate) mod window;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Operator, binary_expr};
use sqlparser::ast::{self, BinaryOperator, CastKind, UnaryOperator};

use self::compare::{Quantifier, compare};
use super::typing::{self, condition, describe, known_type};
use super::workarounds::deep_expressions;
use super::{Binder, access, literal, opaque, place, refuse, unsupported};
use crate::catalog::Metric;
use crate::error::{Error, Result};
use crate::plan::node;
use crate::plan::unnest::{self, Kind};
use crate::syntax::types::{Collation, collation};
use crate::value::Type;

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr::{Exists, InSubquery, Subquery};
        // A call of a user's function may stand for a subquery.
        let is_call = matches!(expr, ast::Expr::Function(_));
        let is_subquery =
            is_call || matches!(expr, Subquery(_) | Exists { .. } | InSubquery { .. });
        let mut earlier = self.level()?.subqueries.iter().flatten();
        if is_subquery && let Some((_, value)) = earlier.find(|(other, _)| other == expr) {
            return Ok(value.clone());
        }
        let value = self.at_operands_of(expr, |binder| binder.expr_by_form(expr));
        let value = value.and_then(deep_expressions::limit_depth).map_err(|e| place(e, expr))?;
        self.infer_parameters(&value);
        if is_subquery
            && let Some(subqueries) = &mut self.level()?.subqueries
            && (!is_call || unnest::has_subquery(&value))
        {
            subqueries.push((expr.clone(), value.clone()));
        }
        Ok(value)
    }

    pub(super) fn exprs(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, clause: &str) -> Result<Expr> {
        condition(self.expr(expr)?, clause).map_err(|error| place(error, expr))
    }

    /// Binds `expr` as its form of syntax asks. The caller gives an error its position.
    fn expr_by_form(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        let negate = |test: Expr, negated: &bool| if *negated { !test } else { test };
        Ok(match expr {
            E::Identifier(name) => self.name(std::slice::from_ref(name))?,
            E::CompoundIdentifier(parts) => self.name(parts)?,
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            E::Value(value) => self.literal(&value.value)?,
            E::Nested(inner) => self.expr(inner)?,
            E::QualifiedWildcard(table, _) => self.whole_row(super::last_part(table)?)?,
            E::UnaryOp { op, expr: operand } => self.unary(op, operand)?,
            E::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            E::Function(call) => self.call(call)?,
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            E::Cast { kind, expr, data_type, array, format } => {
                refuse(&[(format.is_some(), "FORMAT in a cast"), (*array, "ARRAY in a cast")])?;
                let value = self.cast_operand(expr, data_type, kind)?;
                self.cast(value, data_type, kind)?
            }
            E::TypedString(typed) => {
                let value = self.literal(&typed.value.value)?;
                self.cast(value, &typed.data_type, &CastKind::Cast)?
            }
            E::IsNull(row) => self.each_field(row, Expr::is_null)?,
            E::IsNotNull(row) => self.each_field(row, Expr::is_not_null)?,
            E::IsTrue(test) => self.condition(test, "IS TRUE")?.is_true(),
            E::IsNotTrue(test) => self.condition(test, "IS NOT TRUE")?.is_not_true(),
            E::IsFalse(test) => self.condition(test, "IS FALSE")?.is_false(),
            E::IsNotFalse(test) => self.condition(test, "IS NOT FALSE")?.is_not_false(),
            E::IsUnknown(test) => self.condition(test, "IS UNKNOWN")?.is_null(),
            E::IsNotUnknown(test) => self.condition(test, "IS NOT UNKNOWN")?.is_not_null(),
            E::IsDistinctFrom(a, b) => self.comparison(a, Operator::IsDistinctFrom, b)?,
            E::IsNotDistinctFrom(a, b) => self.comparison(a, Operator::IsNotDistinctFrom, b)?,
            E::Between { expr, negated, low, high } => {
                negate(self.between(expr, low, high)?, negated)
            }
            E::InList { expr, list, negated } => negate(self.in_list(expr, list)?, negated),
            E::InSubquery { expr, subquery, negated } => {
                let (row, rows) = (self.row(expr)?, self.query(subquery)?.plan);
                negate(self.any_row(row, Operator::Eq, rows)?, negated)
            }
            E::AnyOp { left, compare_op, right, .. } => {
                self.quantified(left, compare_op, Quantifier::Any, right)?
            }
            E::AllOp { left, compare_op, right } => {
                self.quantified(left, compare_op, Quantifier::All, right)?
            }
            E::Exists { subquery, negated } => {
                negate(self.subquery(Kind::Exists, subquery)?, negated)
            }
            E::Subquery(query) => self.subquery(Kind::Scalar, query)?,
            E::Tuple(fields) => access::row(self.exprs(fields)?)?,
            E::Array(array) => access::list(self.exprs(&array.elem)?)?,
            E::Struct { values, fields } if fields.is_empty() => self.structure(values)?,
            E::Dictionary(fields) => {
                let field =
                    |f: &ast::DictionaryField| Ok((f.key.value.clone(), self.expr(&f.value)?));
                access::structure(fields.iter().map(field).collect::<Result<_>>()?)?
            }
            E::Map(map) => {
                let entry = |e: &ast::MapEntry| Ok((self.expr(&e.key)?, self.expr(&e.value)?));
                let (keys, values) = map.entries.iter().map(entry).collect::<Result<_>>()?;
                node::call("map", vec![access::list(keys)?, access::list(values)?])?
            }
            E::Collate { expr, collation: name } => match (collation(name)?, self.expr(expr)?) {
                (Collation::NoCase, text) => opaque::collated(text)?,
                (Collation::Binary, text) if opaque::ignores_case(&text)? => {
                    typing::cast_as(text, &Type::Text)?
                }
                (Collation::Binary, text) => text,
            },
            E::Like { any: false, .. }
            | E::ILike { any: false, .. }
            | E::Extract { .. }
            | E::Ceil { .. }
            | E::Floor { .. }
            | E::Position { .. }
            | E::Substring { .. }
            | E::Trim { .. }
            | E::Overlay { .. } => self.special_form(expr)?,
            other => return Err(unsupported(format_args!("the expression {other}"))),
        })
    }

    fn subquery(&mut self, kind: Kind, query: &ast::Query) -> Result<Expr> {
        let plan = self.query(query)?.plan;
        match kind {
            Kind::Scalar => self.scalar_subquery(plan),
            _ => self.subquery_call(kind, plan, Vec::new()),
        }
    }

    /// The value in the only row of `plan`.
    pub(super) fn scalar_subquery(&mut self, plan: LogicalPlan) -> Result<Expr> {
        if let [value] = node::references(&plan).as_mut_slice()
            && let Some(list) = typing::unmark_elements(value)?
        {
            let value = node::named(value.clone(), &self.names.column("list"));
            let plan = node::project(plan, vec![value])?;
            return typing::cast_as(self.subquery_call(Kind::Scalar, plan, Vec::new())?, &list);
        }
        self.subquery_call(Kind::Scalar, plan, Vec::new())
    }

    /// A row is null if all of its fields are, and not null if none is.
    fn each_field(&mut self, row: &ast::Expr, test: fn(Expr) -> Expr) -> Result<Expr> {
        let mut fields = self.row(row)?;
        if let ast::Expr::Identifier(name) = row
            && self.whole_row(name).is_ok_and(|whole| fields == [whole])
        {
            fields = self.columns_of(name)?.into_iter().map(|(_, value)| value).collect();
        }
        Ok(node::combine(Operator::And, fields.into_iter().map(test).collect()))
    }

    fn structure(&mut self, values: &[ast::Expr]) -> Result<Expr> {
        let field = |(n, value): (usize, &ast::Expr)| match value {
            ast::Expr::Named { expr, name } => Ok((name.value.clone(), self.expr(expr)?)),
            unnamed => Ok((format!("f{n}"), self.expr(unnamed)?)),
        };
        access::structure((1..).zip(values).map(field).collect::<Result<_>>()?)
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        let is_minus = match op {
            UnaryOperator::Not => return Ok(!self.condition(operand, "NOT")?),
            UnaryOperator::Minus => true,
            UnaryOperator::Plus => false,
            _ => return Err(unsupported(format_args!("the operator {op}"))),
        };
        if let ast::Expr::Value(value) = operand
            && let ast::Value::Number(digits, false) = &value.value
            && is_minus
        {
            return literal::number(&format!("-{digits}"));
        }
        let mut value = self.expr(operand)?;
        if typing::is_untyped_text(&value) {
            value = typing::adopt(value, &Type::Double.to_arrow())?;
        }
        match node::type_of(&value)? {
            DataType::Null => Ok(value),
            // SQLite's scripts put a plus before anything.
            _ if !is_minus => Ok(value),
            ty if ty.is_numeric()
                || matches!(ty, DataType::Interval(_) | DataType::Duration(_)) =>
            {
                Ok(Expr::Negative(Box::new(value)))
            }
            other => Err(Error::no_overload(format!("cannot negate a {} value", describe(&other)))),
        }
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        use BinaryOperator as B;
        if let Some(op) = compare::operator(op) {
            return self.comparison(left, op, right);
        }
        if let B::And | B::Or = op {
            let (op, word) =
                if *op == B::And { (Operator::And, "AND") } else { (Operator::Or, "OR") };
            return Ok(binary_expr(self.condition(left, word)?, op, self.condition(right, word)?));
        }
        let (mut left, mut right) = match op {
            B::StringConcat => self.concatenated(left, right)?,
            _ => (self.expr(left)?, self.expr(right)?),
        };
        if let Some(metric) = metric_of(op) {
            return distance(left, op, right, metric);
        }
        if matches!(op, B::Plus | B::Minus | B::Multiply | B::Divide | B::Modulo | B::PGExp)
            || matches!(op, B::BitwiseAnd | B::BitwiseOr | B::PGBitwiseXor)
        {
            let (left_type, right_type) = (known_type(&left)?, known_type(&right)?);
            if left_type.is_null() {
                left = operand_beside(left, op, &right_type)?;
            }
            if right_type.is_null() {
                right = operand_beside(right, op, &left_type)?;
            }
        }
        self.operator(left, op, right)
    }

    /// The operands of `||`. Beside a list or JSON, how a text is read depends on the text itself.
    fn concatenated(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<(Expr, Expr)> {
        let operands = [self.expr(left)?, self.expr(right)?];
        if operands.iter().all(|operand| typing::untyped_placeholder(operand).is_none()) {
            return Ok(operands.into());
        }
        let is_text = |operand| matches!(typing::type_of_expr(operand), Ok(Type::Text));
        if operands.iter().all(is_text) {
            return Ok(operands.map(typing::settle).into());
        }
        self.inlining(|binder| Ok((binder.expr(left)?, binder.expr(right)?)))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let mut operand = operand.map(|operand| self.expr(operand)).transpose()?;
        // Comparing `random()` with each value in turn would draw it anew each time.
        let mut drawn_once = operand.take_if(|operand| operand.is_volatile());
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        for branch in branches {
            tests.push(match &operand {
                Some(value) => compare(value.clone(), Operator::Eq, self.expr(&branch.condition)?)?,
                None if drawn_once.is_some() => self.expr(&branch.condition)?,
                None => self.condition(&branch.condition, "WHEN")?,
            });
            results.push(self.expr(&branch.result)?);
        }
        results.push(otherwise.map_or(Ok(node::null()), |otherwise| self.expr(otherwise))?);
        if let Some(operand) = drawn_once {
            tests = typing::unify([tests, vec![operand]].concat(), "CASE")?;
            drawn_once = tests.pop();
        }
        typing::choice(results, "CASE", |mut results| {
            let otherwise = results.pop().map(Box::new);
            let branches = tests.into_iter().map(Box::new).zip(results.into_iter().map(Box::new));
            Ok(Expr::Case(Case::new(drawn_once.map(Box::new), branches.collect(), otherwise)))
        })
    }
}

/// The distance between vectors that `op` stands for, if it is one of pgvector's operators.
fn metric_of(op: &BinaryOperator) -> Option<Metric> {
    match op {
        BinaryOperator::Spaceship => Some(Metric::Cosine),
        BinaryOperator::Custom(symbol) if symbol == "<->" => Some(Metric::L2),
        BinaryOperator::Custom(symbol) if symbol == "<#>" => Some(Metric::Dot),
        _ => None,
    }
}

fn distance(left: Expr, op: &BinaryOperator, right: Expr, metric: Metric) -> Result<Expr> {
    use DataType::{FixedSizeList, LargeList, List, Null};
    for ty in [known_type(&left)?, known_type(&right)?] {
        if !matches!(ty, FixedSizeList(..) | List(_) | LargeList(_) | Null) {
            let hint = match metric {
                Metric::Cosine => "; to compare with nulls, use IS NOT DISTINCT FROM",
                _ => "",
            };
            return Err(Error::invalid(format!("{op} takes vectors, not {}{hint}", describe(&ty))));
        }
    }
    node::call(metric.function(), vec![left, right])
}

/// Types the untyped operand of an arithmetic operator by the other operand's type.
fn operand_beside(operand: Expr, op: &BinaryOperator, other: &DataType) -> Result<Expr> {
    let interval = Type::Interval.to_arrow();
    match (op, other) {
        (_, DataType::Null) => typing::adopt(operand, &DataType::Int32),
        (BinaryOperator::Multiply | BinaryOperator::Divide, DataType::Interval(_)) => {
            typing::adopt(operand, &DataType::Float64)
        }
        (BinaryOperator::Minus, _) if other.is_temporal() => typing::adopt(operand.clone(), other)
            .or_else(|error| typing::adopt(operand, &interval).map_err(|_| error)),
        _ if other.is_temporal() => typing::adopt(operand, &interval),
        _ if other.is_numeric() => typing::adopt(operand, other),
        _ => Ok(operand),
    }
}
