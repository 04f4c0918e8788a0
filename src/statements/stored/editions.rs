//! Stored SQL means what it meant when it was stored.
//!
//! A view, a default and a check each carry the *edition* of the rules that they were written for.
//! The planner knows only the newest, so SQL of the first edition is translated as it is read:
//!
//! ```text
//! x::JSONB             x::JSON
//! x::CHAR(3)           x::VARCHAR(3)
//! x::NUMERIC           x::FIXED_NUMERIC
//! power(x, 2)          power(CAST(x AS DOUBLE), 2)
//! a <=> b              (a IS NOT DISTINCT FROM b)
//! negate(x)            silt_internal.negate(x)
//! a[1][2:3]            (a[1])[2:3]
//! ```
//!
//! A dump shows the translation, so it too keeps the meaning. New SQL that no translation would
//! touch is stored as the first edition, which every release can read.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, AccessExpr, ArrayElemTypeDef, BinaryOperator, CharacterLength, DataType, ExactNumberInfo,
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Subscript, VisitMut,
};

use crate::catalog::{DefaultSource, Edition, Table, View};
use crate::error::Result;
use crate::functions::reads_jsonb;
use crate::functions::syntax::{call, cast, qualify_helper, take};
use crate::syntax::dialect::NULL_SAFE_EQUALS;
use crate::syntax::types::{FIXED_NUMERIC, sql_type};
use crate::syntax::{parse, walk};
use crate::value::{Field, Type};

const DOUBLE: DataType = DataType::Double(ExactNumberInfo::None);

/// The earliest edition in which `syntax` means what it does today.
pub(crate) fn needed_by(syntax: &(impl VisitMut + Clone)) -> Edition {
    if translate(&mut syntax.clone()) { Edition::Second } else { Edition::First }
}

/// The query of `view`, in today's SQL.
pub(crate) fn query(view: &View) -> Result<ast::Query> {
    Ok(current(parse::stored_query(&view.sql, view.edition)?, view.edition))
}

/// A default or a check, in today's SQL.
pub(crate) fn expression(sql: &str, edition: Edition) -> Result<Expr> {
    Ok(current(parse::stored_expression(sql, edition)?, edition))
}

/// A default or a check, as the text of today's SQL.
pub(crate) fn expression_sql(sql: &str, edition: Edition) -> Result<String> {
    parse::with_stack_for(sql, || Ok(expression(sql, edition)?.to_string()))
}

/// The default of `field` in today's SQL, unless it has none or draws from a sequence.
pub(crate) fn default_sql(table: &Table, field: &Field) -> Result<Option<String>> {
    match table.defaults.get(&field.id) {
        Some(default) if let DefaultSource::Sql(sql) = &default.source => {
            expression_sql(sql, default.edition).map(Some)
        }
        _ => Ok(None),
    }
}

fn current<T: VisitMut>(mut syntax: T, edition: Edition) -> T {
    if edition == Edition::First {
        translate(&mut syntax);
    }
    syntax
}

/// Turns SQL of the first edition into that of the second, and says whether the two differ on it.
fn translate(syntax: &mut impl VisitMut) -> bool {
    let mut changed = false;
    let ControlFlow::<Infallible>::Continue(()) = walk::parts_mut(syntax, |part| {
        changed |= match part {
            walk::PartMut::AfterExpr(expr) => translate_expr(expr),
            walk::PartMut::Table(table) => translate_table(table),
            _ => false,
        };
        ControlFlow::Continue(())
    });
    changed
}

fn translate_expr(expr: &mut Expr) -> bool {
    match expr {
        Expr::Cast { data_type, .. } | Expr::TypedString(ast::TypedString { data_type, .. }) => {
            // A cast to one of these always rounded. Within a list or a struct it did not.
            let was_rounded = matches!(data_type, DataType::Time(..) | DataType::Timestamp(..));
            return !was_rounded && translate_type(data_type);
        }
        Expr::BinaryOp { left, op: BinaryOperator::Custom(op), right }
            if op == NULL_SAFE_EQUALS =>
        {
            let [left, right] = [left, right].map(|side| Box::new(nested(take(side))));
            *expr = nested(Expr::IsNotDistinctFrom(left, right));
        }
        // The distances between vectors, which the first edition does not have.
        Expr::BinaryOp { op: BinaryOperator::Spaceship | BinaryOperator::Custom(_), .. } => {}
        Expr::BinaryOp { left, op: BinaryOperator::PGExp, .. } => **left = cast(take(left), DOUBLE),
        Expr::CompoundFieldAccess { root, access_chain } => {
            return bracket_slices(root, access_chain);
        }
        Expr::Function(function) => {
            if qualify_helper(&mut function.name) {
                return true;
            }
            let name = last_name(&function.name);
            let FunctionArguments::List(list) = &mut function.args else { return false };
            if !gives_jsonb(&name) {
                return translate_arguments(&name, &mut list.args);
            }
            *expr = cast(take(expr), DataType::JSON);
        }
        _ => return false,
    }
    true
}

fn translate_table(table: &mut ast::TableFactor) -> bool {
    match table {
        ast::TableFactor::Table {
            name, args: Some(ast::TableFunctionArgs { args, .. }), ..
        }
        | ast::TableFactor::Function { name, args, .. } => {
            qualify_helper(name) || translate_arguments(&last_name(name), args)
        }
        _ => false,
    }
}

/// Whether the function makes `JSONB` of values of other types.
fn gives_jsonb(function: &str) -> bool {
    matches!(
        function,
        "to_jsonb" | "jsonb_build_array" | "jsonb_build_object" | "jsonb_agg" | "jsonb_object_agg"
    )
}

fn translate_arguments(function: &str, args: &mut [FunctionArg]) -> bool {
    match (function, &mut *args) {
        ("power" | "pow", [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), ..]) => {
            *first = cast(take(first), DOUBLE);
            true
        }
        (
            "regexp_like" | "regexp_match" | "regexp_split_to_array" | "regexp_split_to_table",
            [_, _, FunctionArg::Unnamed(FunctionArgExpr::Expr(flags))],
        ) => drop_global_flag(flags),
        ("row", _) => args.iter_mut().fold(false, |changed, arg| keep_row_whole(arg) | changed),
        (_, [FunctionArg::Unnamed(FunctionArgExpr::Expr(document)), ..])
            if reads_jsonb(function) && is_literal(document) =>
        {
            *document = cast(take(document), DataType::JSON);
            true
        }
        _ => false,
    }
}

/// Each subscript beside a slice applied to the result of the one before it.
fn bracket_slices(root: &mut Expr, chain: &mut Vec<AccessExpr>) -> bool {
    let is_slice =
        |step: &AccessExpr| matches!(step, AccessExpr::Subscript(Subscript::Slice { .. }));
    let must_part = |pair: &[AccessExpr]| {
        pair.iter().all(|step| matches!(step, AccessExpr::Subscript(_)))
            && pair.iter().any(is_slice)
    };
    let steps = chain.len();
    while let Some(last) = chain.windows(2).position(must_part) {
        let access_chain = chain.drain(..=last).collect();
        *root = nested(Expr::CompoundFieldAccess { root: Box::new(take(root)), access_chain });
    }
    chain.len() < steps
}

/// The functions that have no use for the flag `g` ignored it.
fn drop_global_flag(flags: &mut Expr) -> bool {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(flags), .. }) =
        flags
    else {
        return false;
    };
    let had_it = flags.contains('g');
    flags.retain(|flag| flag != 'g');
    had_it
}

/// `t.*` was one field of a `ROW`, as it still is among the arguments of any other function.
fn keep_row_whole(arg: &mut FunctionArg) -> bool {
    if !matches!(arg, FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))) {
        return false;
    }
    let mut whole = call("coalesce", Vec::new());
    if let Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }) = &mut whole {
        list.args.push(arg.clone());
    }
    *arg = FunctionArg::Unnamed(whole.into());
    true
}

fn translate_type(written: &mut DataType) -> bool {
    *written = match written {
        DataType::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => return translate_type(element),
        DataType::Map(key, value) => return translate_type(key) | translate_type(value),
        DataType::Struct(fields, _) => {
            let types = fields.iter_mut().map(|field| &mut field.field_type);
            return types.fold(false, |changed, ty| translate_type(ty) | changed);
        }
        DataType::Time(places, _) | DataType::Timestamp(places, _) | DataType::Datetime(places) => {
            return places.take().is_some();
        }
        _ => match sql_type(written) {
            _ if written.to_string().eq_ignore_ascii_case(FIXED_NUMERIC) => return true,
            Ok(Type::Jsonb) => DataType::JSON,
            Ok(Type::Numeric) => DataType::Custom(Ident::new(FIXED_NUMERIC).into(), Vec::new()),
            Ok(Type::Char(None)) => DataType::Text,
            Ok(Type::Char(Some(length))) => {
                let length = CharacterLength::IntegerLength { length: length.into(), unit: None };
                DataType::Varchar(Some(length))
            }
            _ => return false,
        },
    };
    true
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_literal(inner),
        other => matches!(other, Expr::Value(_)),
    }
}

fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

fn last_name(name: &ObjectName) -> String {
    let last = name.0.last().and_then(|part| part.as_ident());
    last.map_or_else(String::new, |ident| ident.value.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_and_flags_of_the_first_edition_keep_their_meaning() {
        for (stored, today) in [
            ("a[1][2][3:4][1]", "((a[1][2])[3:4])[1]"),
            ("negate(x) + abs(x)", "silt_internal.negate(x) + abs(x)"),
            ("a[1][2] + b[1:2]", "a[1][2] + b[1:2]"),
            ("regexp_like(s, 'g', 'gi')", "regexp_like(s, 'g', 'i')"),
        ] {
            assert_eq!(expression_sql(stored, Edition::First).unwrap(), today);
        }
    }
}
