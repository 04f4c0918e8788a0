//! Values from a database whose columns keep anything. One that its column would change is refused.

use std::ops::ControlFlow;

use sqlparser::ast::{self, ColumnOption, DataType, ForeignKeyConstraint, TableConstraint};

use crate::catalog::{Catalog, Table};
use crate::error::{Error, Result};
use crate::syntax::parse::{UNTYPED, object_name};
use crate::syntax::{parse, walk};
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value, same_name, text};

/// The error that sums of floats gather, as a share of the value.
const FLOAT_NOISE: f64 = 1e-12;

/// What `value` meant in the column at `position`, ready for the usual cast.
pub(crate) fn as_stored(table: &Table, position: usize, value: Value) -> Result<Value> {
    let field = &table.schema.fields[position];
    as_type(value, &field.ty)
        .map_err(|error| error.context(format!("column \"{}\" of \"{}\"", field.name, table.name)))
}

fn as_type(value: Value, ty: &Type) -> Result<Value> {
    let cast = |value: &Value, ty: &Type| cast_value(value.clone(), ty, Cast::Assignment);
    let changed = |value: &Value| {
        let value = text::excerpt(&text::literal(value));
        Err(Error::invalid(format!("{value} would change as {ty}; declare a type that holds it")))
    };
    match (&value, ty.base()) {
        (Value::Text(text), Type::Bytes) => Ok(Value::Bytes(text.as_bytes().into())),
        (Value::Integer(number), Type::Boolean) if !(0..=1).contains(number) => changed(&value),
        // SQLite's functions read an offset, where a cast to TIMESTAMP would drop it.
        (Value::Text(_), Type::Timestamp | Type::Date) => {
            let Ok(instant) = cast(&value, &Type::TimestampTz) else { return Ok(value) };
            let stored = cast(&instant, ty)?;
            if cast(&stored, &Type::TimestampTz)? == instant { Ok(stored) } else { changed(&value) }
        }
        // A price that was a float may be off in its last digits, and only there.
        (Value::Decimal(_) | Value::Double(_), Type::BigInt | Type::Decimal { .. }) => {
            let digits = |value: &Value| match cast(value, &Type::Double)? {
                Value::Double(float) => Ok::<_, Error>(float),
                _ => Ok(f64::NAN),
            };
            // A `NUMERIC` has room for the noise, so it is given the float, which has 15 digits.
            let source =
                if *ty == Type::Numeric { cast(&value, &Type::Double)? } else { value.clone() };
            let Ok(stored) = cast(&source, ty) else { return Ok(value) };
            let (given, kept) = (digits(&value)?, digits(&stored)?);
            let places =
                if let Type::Decimal { scale, .. } = ty.base() { i32::from(*scale) } else { 0 };
            let noise = (given.abs().max(1.0) * FLOAT_NOISE).min(0.1f64.powi(places.min(8) + 3));
            match (given - kept).abs() <= noise {
                true => Ok(stored),
                false if *ty == Type::Numeric && matches!(value, Value::Decimal(_)) => Ok(value),
                false => changed(&value),
            }
        }
        _ => Ok(value),
    }
}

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
        let parent = catalog.table(&object_name(&key.foreign_table).ok()?.value).ok()?;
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
