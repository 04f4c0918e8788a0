//! Queries, updates and deletes in SQLite's dialect. They are Silt's SQL, with two of SQLite's habits:
//! `LIKE` ignores case, and a boolean is compared with, or set to, 0 or 1.
//!
//! The 0 or 1 is put in quotes. A quoted literal takes the type of what it meets, so that is right
//! even where the name turns out to mean another table's integer.

use std::ops::ControlFlow;

use sqlparser::ast::{self, BinaryOperator, Expr, Statement};

use crate::catalog::Catalog;
use crate::dumps::client::Client;
use crate::error::Result;
use crate::functions::syntax::{cast, take};
use crate::session::Prepared;
use crate::statements::output::Output;
use crate::syntax::names::{last_part, qualify};
use crate::syntax::{tree, walk};
use crate::value::{Type, same_name};

/// Runs a statement that is neither a definition nor an `INSERT`.
pub(in crate::dumps) fn run_other(
    client: &mut Client<'_>,
    prepared: &Prepared,
    statement: &Statement,
) -> Result<Output> {
    use Statement::{Delete, Merge, Query, Update};
    if !matches!(statement, Query(_) | Update(_) | Delete(_) | Merge(_)) {
        return client.execute(prepared);
    }
    let (catalog, mut rewritten) = (client.catalog()?, statement.clone());
    let changed = quote_booleans(&mut rewritten, &catalog)
        | cast_assigned_booleans(&mut rewritten, &catalog)
        | like_any_case(&mut rewritten);
    match changed {
        true => client.execute(&Prepared::new(prepared.parsed.with(rewritten))),
        // This one keeps its plan from one run to the next.
        false => client.execute(prepared),
    }
}

/// Turns each `LIKE` into `ILIKE`. Says whether there was one.
fn like_any_case(statement: &mut Statement) -> bool {
    let mut changed = false;
    let _ = walk::expressions_mut(statement, |part| {
        if matches!(part, Expr::Like { .. })
            && let Expr::Like { negated, any, expr, pattern, escape_char } = take(part)
        {
            (*part, changed) = (Expr::ILike { negated, any, expr, pattern, escape_char }, true);
        }
        ControlFlow::<()>::Continue(())
    });
    changed
}

/// Casts what a `SET` gives to a boolean column. Says whether there was any.
pub(super) fn cast_assigned_booleans(statement: &mut Statement, catalog: &Catalog) -> bool {
    let table =
        tree::written_table(statement).and_then(|name| catalog.table(qualify(name).ok()?).ok());
    let Some(table) = table else { return false };
    let assignments = match statement {
        Statement::Update(update) => &mut update.assignments,
        Statement::Insert(ast::Insert { on: Some(ast::OnInsert::OnConflict(clause)), .. }) => {
            let ast::OnConflictAction::DoUpdate(update) = &mut clause.action else { return false };
            &mut update.assignments
        }
        _ => return false,
    };
    let mut changed = false;
    for ast::Assignment { target, value } in assignments {
        if let ast::AssignmentTarget::ColumnName(name) = target
            && let Some(at) = last_part(name).and_then(|name| table.schema.find(&name.value))
            && table.schema.fields[at].ty == Type::Boolean
            && !tree::is_default(value)
        {
            (*value, changed) = (cast(take(value), ast::DataType::Boolean), true);
        }
    }
    changed
}

/// Quotes each 0 or 1 that is compared with a boolean column. Says whether there was one.
fn quote_booleans(statement: &mut Statement, catalog: &Catalog) -> bool {
    let stored = catalog.tables().flat_map(|table| table.columns());
    let booleans: Vec<_> =
        stored.filter(|field| field.ty == Type::Boolean).map(|field| field.name.clone()).collect();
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
