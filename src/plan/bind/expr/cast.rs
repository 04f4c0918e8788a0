//! Casts, to built-in types, enums and domains.

use datafusion::logical_expr::{Expr, lit};
use sqlparser::ast::{self, ArrayElemTypeDef, CastKind};

use crate::catalog::ObjectId;
use crate::error::Result;
use crate::functions;
use crate::plan::bind::scope::{Scope, ScopeColumn};
use crate::plan::bind::{Binder, access, opaque, refuse, typing};
use crate::plan::node;
use crate::syntax::types::{declared_type, is_unsized_decimal};
use crate::value::Type;

/// As many as PostgreSQL's arrays can have.
const MAX_DIMENSIONS: usize = 6;

impl Binder<'_> {
    /// The operand of a cast. The items of `ARRAY[...]` are cast each, and so need not be alike.
    pub(super) fn cast_operand(
        &mut self,
        expr: &ast::Expr,
        to: &ast::DataType,
        kind: &CastKind,
    ) -> Result<Expr> {
        match (expr, to) {
            (
                ast::Expr::Array(array),
                ast::DataType::Array(ArrayElemTypeDef::SquareBracket(item, None)),
            ) => {
                let each = |expr| {
                    let value = self.cast_operand(expr, item, kind)?;
                    self.cast(value, item, kind)
                };
                access::list(array.elem.iter().map(each).collect::<Result<_>>()?)
            }
            _ => self.expr(expr),
        }
    }

    pub(crate) fn cast(
        &mut self,
        value: Expr,
        written: &ast::DataType,
        kind: &CastKind,
    ) -> Result<Expr> {
        let (to, domain) = declared_type(self.relations.catalog(), written)?;
        let value = if to.is_text() { opaque::for_text(value)? } else { value };
        let value = converted(value, written, to, kind)?;
        let Some(domain) = domain else { return Ok(value) };
        refuse(&[
            (matches!(kind, CastKind::TryCast | CastKind::SafeCast), "TRY_CAST to a domain"),
            (value.is_volatile(), "a cast to a domain of a value that differs each time"),
        ])?;
        self.in_domain(value, domain)
    }

    /// `value`, made to fail where it breaks a rule of `domain`.
    fn in_domain(&mut self, value: Expr, domain: ObjectId) -> Result<Expr> {
        let column = ScopeColumn::new(None, "value", value.clone());
        let scope = Scope { columns: vec![column], is_one_row: true };
        let (relations, mut checked) = (self.relations, value.clone());
        for (found, rules) in relations.catalog().domains_from(domain) {
            let mut tests = Vec::new();
            if rules.not_null {
                tests.push((value.clone().is_not_null(), "NOT NULL".to_owned()));
            }
            for check in &rules.checks {
                let holds =
                    typing::condition(self.stored_expr(&check.sql, scope.clone())?, "CHECK")?;
                tests.push((holds, format!("check constraint \"{}\"", check.name)));
            }
            for (holds, rule) in tests {
                let problem = format!("a value of domain \"{}\" violates {rule}", found.name);
                checked = node::call("check_domain", vec![checked, holds, lit(problem)])?;
            }
        }
        Ok(checked)
    }
}

fn converted(
    mut value: Expr,
    written: &ast::DataType,
    mut to: Type,
    kind: &CastKind,
) -> Result<Expr> {
    // As in PostgreSQL, the text says how many dimensions the array has.
    if let (Some(text), Type::List(element)) = (typing::quoted(&value), &to)
        && element.ty.is_key()
        && !element.ty.is_text()
    {
        let braces = text.chars().filter(|c| !c.is_whitespace()).take_while(|c| *c == '{');
        to = braces.skip(1).take(MAX_DIMENSIONS - 1).fold(to.clone(), |inner, _| Type::list(inner));
    }
    // With no precision given, an exact number keeps the digits that it has.
    if is_unsized_decimal(written) {
        let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
        value = match typing::adopt(value.clone(), &to.to_arrow()) {
            Err(_) if is_lenient => value,
            adopted => adopted?,
        };
        let from = typing::type_of_expr(&value)?;
        to = match (&from, from.digits()) {
            (Type::Numeric, _) => from,
            (_, Some((whole, scale))) => Type::Decimal { precision: whole + scale, scale },
            _ if from.is_float() && to != Type::Numeric => {
                Type::Decimal { precision: 38, scale: 15 }
            }
            _ => to,
        };
    }
    match (kind, &value) {
        (CastKind::Cast | CastKind::DoubleColon, Expr::Literal(..))
            if typing::quoted(&value).is_none() =>
        {
            // A cast that fails must wait until it is reached: it may be in a `CASE`.
            let deferred = || functions::cast_to(value.clone(), &to);
            Ok(typing::cast_as(value.clone(), &to).unwrap_or_else(|_| deferred()))
        }
        (CastKind::Cast | CastKind::DoubleColon, _) => typing::cast_as(value, &to),
        (CastKind::TryCast | CastKind::SafeCast, _) => Ok(functions::try_cast_to(value, &to)),
    }
}
