//! `active = 1` and `CHECK (active IN (0, 1))`, where `active` is a boolean here.
//!
//! The 0 or 1 is put in quotes. A quoted literal takes the type of what it meets, so that is right
//! even where the name turns out to mean another table's integer.

use std::ops::ControlFlow;

use sqlparser::ast::{self, BinaryOperator, Expr, Statement};

use crate::catalog::Catalog;
use crate::syntax::types::sql_type;
use crate::syntax::walk;
use crate::value::{Type, same_name};

/// Quotes each 0 or 1 that is compared with a boolean column. Says whether there was one.
pub(super) fn quote_truths(statement: &mut Statement, catalog: &Catalog) -> bool {
    let stored = catalog.tables().flat_map(|table| table.columns());
    let mut booleans: Vec<_> =
        stored.filter(|field| field.ty == Type::Boolean).map(|field| field.name.clone()).collect();
    if let Statement::CreateTable(create) = statement {
        let is_boolean = |ty| matches!(sql_type(ty), Ok(Type::Boolean));
        let declared = create.columns.iter().filter(|column| is_boolean(&column.data_type));
        booleans = declared.map(|column| column.name.value.clone()).chain(booleans).collect();
    }
    let mut changed = false;
    let mut compare = |column: &Expr, other: &mut Expr| {
        let name = match column {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(names) => names.last(),
            _ => None,
        };
        if name.is_some_and(|name| booleans.iter().any(|other| same_name(other, &name.value)))
            && let Expr::Value(literal) = other
            && let ast::Value::Number(digit, _) = &literal.value
            && matches!(digit.as_str(), "0" | "1")
        {
            literal.value = ast::Value::SingleQuotedString(digit.clone());
            changed = true;
        }
    };
    let _ = walk::expressions_mut(statement, |expr| {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right } => {
                compare(left, right);
                compare(right, left);
            }
            Expr::InList { expr, list, .. } => list.iter_mut().for_each(|item| compare(expr, item)),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    changed
}
