//! What SQLite spells or types differently: `LIKE`, the time in a default, and untyped columns.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, DataType, ForeignKeyConstraint, TableConstraint};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::syntax::names::qualify;
use crate::syntax::parse::UNTYPED;
use crate::syntax::{parse, walk};

use crate::value::same_name;

/// SQLite's `LIKE` is `ILIKE`. Says whether there was one.
pub(super) fn like_any_case(statement: &mut ast::Statement) -> bool {
    let mut changed = false;
    let _ = walk::expressions_mut(statement, |part| {
        if matches!(part, ast::Expr::Like { .. })
            && let ast::Expr::Like { negated, any, expr, pattern, escape_char } = part.clone()
        {
            (*part, changed) =
                (ast::Expr::ILike { negated, any, expr, pattern, escape_char }, true);
        }
        ControlFlow::<()>::Continue(())
    });
    changed
}

/// SQLite's ways of saying "now" in a default, as expressions that give the same text here.
pub(super) fn respell_clocks(create: &mut ast::CreateTable) -> Result<()> {
    for option in create.columns.iter_mut().flat_map(|column| &mut column.options) {
        let ColumnOption::Default(default) = &mut option.option else { continue };
        let mut inner = &*default;
        while let ast::Expr::Nested(nested) = inner {
            inner = nested;
        }
        *default = parse::expression(match inner.to_string().to_lowercase().as_str() {
            "current_timestamp" | "datetime('now')" => "date_trunc('second', LOCALTIMESTAMP)",
            "current_time" | "time('now')" => "strftime('%H:%M:%S', 'now')",
            "date('now')" => "CURRENT_DATE",
            _ => continue,
        })?;
    }
    Ok(())
}

/// An untyped column is text, unless it is a foreign key, which needs its parent's type. A parent
/// that is still to come is taken to have SQLite's usual key.
pub(super) fn type_untyped_columns(create: &mut ast::CreateTable, catalog: &Catalog) {
    let refers_to_text = |key: &ForeignKeyConstraint, at: usize| {
        let parent = catalog.table(qualify(&key.foreign_table).ok()?).ok()?;
        let position = match key.referred_columns.get(at) {
            Some(name) => parent.schema.find(&name.value)?,
            None => *parent.schema.key.get(at)?,
        };
        Some(!parent.schema.fields[position].ty.is_integer())
    };
    for column in create.columns.iter_mut().filter(|c| c.data_type.to_string() == UNTYPED) {
        let own = column.options.iter().find_map(|option| match &option.option {
            ColumnOption::ForeignKey(key) => Some((key, 0)),
            _ => None,
        });
        let listed = create.constraints.iter().find_map(|constraint| {
            let TableConstraint::ForeignKey(key) = constraint else { return None };
            Some((key, key.columns.iter().position(|c| same_name(&c.value, &column.name.value))?))
        });
        let is_text = own.or(listed).is_none_or(|(key, at)| refers_to_text(key, at) == Some(true));
        column.data_type = if is_text { DataType::Text } else { DataType::BigInt(None) };
    }
}
