//! Comparisons of values, rows and lists.
//!
//! DataFusion compares rows as structs, in which a null equals a null. SQL compares them field by
//! field, so a null makes the result null unless another field has decided it.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, lit};
use sqlparser::ast::{self, BinaryOperator};

use crate::error::{Error, Result};
use crate::functions::{is_statement_time, zone};
use crate::plan::bind::typing::{convert, describe, known_type};
use crate::plan::bind::{Binder, Output, access, last_part, opaque, typing, unsupported};
use crate::plan::unnest::Kind;
use crate::plan::{node, optimize, unnest};
use crate::syntax::types::{Collation, collation};
use crate::value::{Type, same_name};

/// A longer list of rows after `IN` is joined as a table, where there is a query to join it to.
const MAX_ROWS_AS_TESTS: usize = 100;

/// Whether a comparison must hold for one of some values, or for each.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantifier {
    Any,
    All,
}

/// The comparison that `op` is, if it is one.
pub(crate) fn operator(op: &BinaryOperator) -> Option<Operator> {
    Some(match op {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}

impl Binder<'_> {
    /// The fields of a row constructor, or else the one value that `expr` is.
    pub(crate) fn row(&mut self, expr: &ast::Expr) -> Result<Vec<Expr>> {
        match expr {
            ast::Expr::Nested(inner) => self.row(inner),
            ast::Expr::Tuple(fields) => self.exprs(fields),
            ast::Expr::QualifiedWildcard(table, _) => Ok(self
                .columns_of(last_part(table)?)?
                .into_iter()
                .map(|(_, value)| value)
                .collect()),
            ast::Expr::Function(call) if is_row(expr) => self.row_arguments(call),
            other => Ok(vec![self.expr(other)?]),
        }
    }

    pub(crate) fn comparison(
        &mut self,
        left: &ast::Expr,
        op: Operator,
        right: &ast::Expr,
    ) -> Result<Expr> {
        match (left, right) {
            (ast::Expr::Subquery(_), row) if is_row(row) => {
                self.comparison(right, op.swap().unwrap_or(op), left)
            }
            (row, ast::Expr::Subquery(query)) if is_row(row) => {
                let (fields, Output { plan, .. }) = (self.row(row)?, self.query(query)?);
                let outcome = compare_rows(fields, op, node::references(&plan))?;
                let outcome = node::named(outcome, &self.names.column("comparison"));
                let plan = node::project(plan, vec![outcome])?;
                self.subquery_call(Kind::Scalar, plan, Vec::new())
            }
            _ if is_collated_by_bytes(left) || is_collated_by_bytes(right) => {
                let [left, right] = [left, right].map(|side| match self.expr(side)? {
                    text if opaque::ignores_case(&text)? => typing::cast_as(text, &Type::Text),
                    other => Ok(other),
                });
                compare(left?, op, right?)
            }
            _ => compare_rows(self.row(left)?, op, self.row(right)?),
        }
    }

    pub(crate) fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Expr> {
        let value = self.row(value)?;
        let above = compare_rows(value.clone(), Operator::GtEq, self.row(low)?)?;
        Ok(above.and(compare_rows(value, Operator::LtEq, self.row(high)?)?))
    }

    pub(crate) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        let mut value = self.row(value)?;
        if value.len() == 1 {
            return in_values(value.swap_remove(0), self.exprs(list)?);
        }
        let rows = list.iter().map(|item| self.row(item)).collect::<Result<Vec<_>>>()?;
        if rows.len() > MAX_ROWS_AS_TESTS
            && !self.level()?.scope.is_one_row
            && rows.iter().all(|row| row.len() == value.len())
        {
            let types = value.iter().map(known_type).collect::<Result<Vec<_>>>()?;
            let typed = |row: Vec<Expr>| {
                row.into_iter().zip(&types).map(|(v, ty)| typing::adopt(v, ty)).collect()
            };
            let table = self.rows(rows.into_iter().map(typed).collect::<Result<_>>()?)?;
            return self.any_row(value, Operator::Eq, table.plan);
        }
        let tests = rows.into_iter().map(|row| compare_rows(value.clone(), Operator::Eq, row));
        Ok(node::combine(Operator::Or, tests.collect::<Result<_>>()?))
    }

    /// `left op ANY (right)`, or `ALL`, which holds when the opposite holds for none.
    pub(crate) fn quantified(
        &mut self,
        left: &ast::Expr,
        written: &BinaryOperator,
        quantifier: Quantifier,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let Some(op) = operator(written) else {
            return self.quantified_pattern(left, written, quantifier, right);
        };
        let all = quantifier == Quantifier::All;
        let op = if all { op.negate() } else { Some(op) };
        let op = op.ok_or_else(|| unsupported(format_args!("{written} with ANY or ALL")))?;
        let left = self.row(left)?;
        let any = match right {
            ast::Expr::Subquery(query) => {
                let rows = self.query(query)?.plan;
                self.any_row(left, op, rows)?
            }
            ast::Expr::Array(array) => {
                let test = |item| compare_rows(left.clone(), op, self.row(item)?);
                node::combine(Operator::Or, array.elem.iter().map(test).collect::<Result<_>>()?)
            }
            list => {
                let list = self.expr(list)?;
                self.any_element(single(left)?, op, list)?
            }
        };
        Ok(if all { !any } else { any })
    }

    /// `text op ANY (patterns)`, or `ALL`, where `op` is an operator such as `LIKE` or `~`.
    fn quantified_pattern(
        &mut self,
        text: &ast::Expr,
        op: &BinaryOperator,
        quantifier: Quantifier,
        patterns: &ast::Expr,
    ) -> Result<Expr> {
        let all = quantifier == Quantifier::All;
        let text = typing::settle(self.expr(text)?);
        let (rows, is_known) = match patterns {
            ast::Expr::Array(array) => {
                let patterns = self.exprs(&array.elem)?.into_iter();
                let tests = patterns.map(|pattern| self.operator(text.clone(), op, pattern));
                let joiner = if all { Operator::And } else { Operator::Or };
                return Ok(node::combine(joiner, tests.collect::<Result<_>>()?));
            }
            ast::Expr::Subquery(query) => (self.query(query)?.plan, lit(true)),
            list => {
                let list = typing::adopt(self.expr(list)?, &Type::list(Type::Text).to_arrow())?;
                (self.elements(vec![list.clone()])?, list.is_not_null())
            }
        };
        let Ok([pattern]) = <[Expr; 1]>::try_from(node::references(&rows)) else {
            return Err(Error::syntax("the subquery must have one column"));
        };
        let mut test = [node::named(self.operator(text, op, pattern)?, &self.names.column("test"))];
        let rows = self.join_subqueries(rows, &mut test)?;
        let any = self.any_row(vec![lit(!all)], Operator::Eq, node::project(rows, test.into())?)?;
        Ok(node::case(vec![(is_known, if all { !any } else { any })], None))
    }

    /// `left op ANY (rows)`.
    pub(crate) fn any_row(
        &mut self,
        left: Vec<Expr>,
        op: Operator,
        rows: LogicalPlan,
    ) -> Result<Expr> {
        let columns = node::references(&rows);
        if columns.len() != left.len() {
            let (found, wanted) = (columns.len(), left.len());
            return Err(Error::syntax(format!("the subquery has {found} columns, not {wanted}")));
        }
        let pairs = left.into_iter().zip(columns).map(|(left, right)| comparable(left, op, right));
        let (left, right): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        let right = right.into_iter().map(|expr| node::named(expr, &self.names.column("item")));
        let rows = node::project(rows, right.collect())?;
        self.subquery_call(Kind::Any(op), rows, left)
    }

    fn any_element(&mut self, value: Expr, op: Operator, list: Expr) -> Result<Expr> {
        let list_type = Type::list(typing::type_of_expr(&value)?).to_arrow();
        let mut list = optimize::fold(typing::adopt(list, &list_type)?);
        if let Expr::Literal(ScalarValue::List(array), _) = &list
            && arrow::array::Array::null_count(array.as_ref()) == 0
            && op == Operator::Eq
        {
            let items = array.value(0);
            let item = |i| Ok(typing::settle(lit(ScalarValue::try_from_array(&items, i)?)));
            return in_values(value, (0..items.len()).map(item).collect::<Result<_>>()?);
        }
        if let (Expr::Literal(..), Some(ty)) = (&list, typing::opaque_type(&value)?) {
            list = typing::cast_as(list, &Type::list(ty))?;
        }
        let rows = self.elements(vec![list.clone()])?;
        let any = self.any_row(vec![value], op, rows)?;
        Ok(node::case(vec![(list.is_not_null(), any)], None))
    }
}

fn is_collated_by_bytes(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Collate { collation: name, .. }
        if matches!(collation(name), Ok(Collation::Binary)))
}

fn is_row(expr: &ast::Expr) -> bool {
    match expr {
        ast::Expr::Function(call) => {
            last_part(&call.name).is_ok_and(|name| same_name(&name.value, "row"))
        }
        other => matches!(other, ast::Expr::Tuple(_)),
    }
}

/// A row as one value.
fn single(mut fields: Vec<Expr>) -> Result<Expr> {
    if fields.len() == 1 { Ok(fields.swap_remove(0)) } else { access::row(fields) }
}

fn in_values(value: Expr, items: Vec<Expr>) -> Result<Expr> {
    if opaque::ignores_case(&value)? {
        let items = items.into_iter().map(opaque::folded).collect::<Result<_>>()?;
        return in_values(opaque::folded(value)?, items);
    }
    let items: Vec<Expr> = items.into_iter().map(optimize::fold).collect();
    if items.len() <= 1 || !items.iter().all(is_constant) {
        let tests = items.into_iter().map(|item| compare(value.clone(), Operator::Eq, item));
        return Ok(node::combine(Operator::Or, tests.collect::<Result<_>>()?));
    }
    let own_type = known_type(&value)?;
    let mut items = typing::unify([value.clone()].into_iter().chain(items).collect(), "IN")?;
    let converted = items.remove(0);
    if known_type(&converted)?.is_null() {
        return node::null_of(&DataType::Boolean);
    }
    if typing::opaque_type(&converted)?.is_some() {
        return Ok(converted.in_list(items, false));
    }
    let narrowed = items.iter().map(|item| narrow(item, &own_type)).collect::<Option<Vec<_>>>();
    Ok(match narrowed {
        Some(items) => value.in_list(items, false),
        None => converted.in_list(items, false),
    })
}

/// Whether `item` is a literal, or would be one if its parameters and the time were known.
fn is_constant(item: &Expr) -> bool {
    let is_given = |part: &Expr| matches!(part, Expr::Placeholder(_)) || is_statement_time(part);
    let varies = |part: &Expr| {
        node::as_column(part).is_some() || unnest::is_subquery(part) || part.is_volatile_node()
    };
    matches!(item, Expr::Literal(..))
        || node::contains(item, is_given)
            && !node::contains(item, |part| varies(part) && !is_given(part))
}

fn compare_rows(left: Vec<Expr>, op: Operator, right: Vec<Expr>) -> Result<Expr> {
    if left.len() == 1 || right.len() == 1 {
        return compare(single(left)?, op, single(right)?);
    }
    if left.len() != right.len() {
        let (left, right) = (left.len(), right.len());
        return Err(Error::syntax(format!("cannot compare rows of {left} and {right} fields")));
    }
    let pairs = left.into_iter().zip(right).map(|(left, right)| comparable(left, op, right));
    Ok(node::row_comparison(pairs.collect::<Result<_>>()?, op))
}

pub(crate) fn compare(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    let (left, right) = comparable(left, op, right)?;
    Ok(binary_expr(left, op, right))
}

/// Both values in one type. Where it can, a constant takes the type of the other side, which
/// leaves a column bare for the scan to prune by.
fn comparable(left: Expr, op: Operator, right: Expr) -> Result<(Expr, Expr)> {
    let (left, right) = opaque::compared(left, op, right)?;
    let left = unpadded_beside(left, &right)?;
    let right = unpadded_beside(right, &left)?;
    let left = typing::adopt(left, &known_type(&right)?)?;
    let right = typing::adopt(right, &known_type(&left)?)?;
    let (a, b) = (known_type(&left)?, known_type(&right)?);
    if a.is_null() {
        return Ok((convert(left, &DataType::Utf8View)?, convert(right, &DataType::Utf8View)?));
    }
    if a == b {
        return Ok((left, right));
    }
    let Some(common) = comparison_type(&a, &b) else {
        let (a, b) = (describe(&a), describe(&b));
        return Err(Error::no_overload(format!("cannot compare {a} with {b}; cast one of them")));
    };
    let wide_right = optimize::fold(convert(right.clone(), &common)?);
    if let Some(right) = narrow(&wide_right, &a) {
        return Ok((left, right));
    }
    let wide_left = optimize::fold(convert(left, &common)?);
    Ok(match narrow(&wide_left, &b) {
        Some(left) => (left, right),
        None => (wide_left, wide_right),
    })
}

/// A quoted literal that meets a `CHAR` is one too, and so loses the spaces at its end.
fn unpadded_beside(value: Expr, other: &Expr) -> Result<Expr> {
    match typing::quoted(&value) {
        Some(text)
            if text.ends_with(' ') && typing::marked_type(other)? == Some(Type::Char(None)) =>
        {
            Ok(lit(text.trim_end_matches(' ')))
        }
        None if typing::untyped_placeholder(&value).is_some()
            && typing::marked_type(other)? == Some(Type::Char(None)) =>
        {
            typing::cast_as(value, &Type::Char(None))
        }
        _ => Ok(value),
    }
}

/// Like the common type, but wide enough to lose no digits.
fn comparison_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let digits = |data_type| Type::from_arrow(data_type).ok()?.digits();
    Some(match typing::common_type(a, b)? {
        DataType::Float32 => DataType::Float64,
        DataType::Decimal128(38, scale) => {
            let precision = digits(a)?.0.max(digits(b)?.0) + scale.unsigned_abs();
            if precision > 38 {
                DataType::Decimal256(precision, scale)
            } else {
                DataType::Decimal128(precision, scale)
            }
        }
        other => other,
    })
}

/// The literal `wide` in the narrower type `to`, if comparing there gives the same answers.
fn narrow(wide: &Expr, to: &DataType) -> Option<Expr> {
    let Expr::Literal(value, _) = wide else { return None };
    let from = value.data_type();
    // Several exact numbers may equal the same float, so such a comparison stays among floats.
    if to.is_null() || to.is_nested() || (from.is_floating() && !to.is_floating()) {
        return None;
    }
    if Type::from_arrow(to).is_ok_and(|to| zone::matters_for(wide, &to)) {
        return None;
    }
    let narrow = value.cast_to(to).ok()?;
    (narrow.cast_to(&from).ok()? == *value).then(|| lit(narrow))
}
