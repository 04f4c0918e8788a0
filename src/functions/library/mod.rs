//! Scalar functions of our own: those that DataFusion lacks, and those where it differs.
//!
//! A function is a name and its *forms*. Each form has the types that it takes and gives, and a
//! body for one row or for a batch. Arguments arrive converted, and a null gives a null unless the
//! form says otherwise:
//!
//! ```text
//! Function::new("twice", [row!([Text(s)], Type::Text, text(s.repeat(2)))])
//! ```

mod bytes;
pub(super) mod datetime;
mod edits;
mod elements;
pub(super) mod json;
mod lists;
mod math;
mod number_format;
mod opaque;
mod patterns;
mod raise;
mod regexp;
mod series;
pub(crate) mod sqlite;
mod strings;
mod vectors;

use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::{Expr, ScalarUDF, Volatility};
use uuid::Uuid;

use super::operand;
use super::overload::{Argument, Overload, Param, Returns, row};
use super::scalar::Function;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::value::{Type, Value};

/// The most bytes of text that a function builds by repeating what it is given.
const MAX_TEXT: usize = 256 << 20;

pub(super) static FUNCTIONS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let groups = [
        bytes::functions(),
        datetime::functions(),
        edits::functions(),
        elements::functions(),
        json::functions(),
        lists::functions(),
        math::functions(),
        opaque::functions(),
        patterns::functions(),
        raise::functions(),
        regexp::functions(),
        series::functions(),
        sqlite::functions(),
        strings::functions(),
        vectors::functions(),
        others(),
    ];
    let functions = groups.into_iter().flatten().map(Function::into_udf);
    functions
        .chain([super::cast::zone::CAST.clone(), datetime::clock_timestamp()])
        .chain(json::lenient::functions())
        .collect()
});

/// A call of the function of this library that has `name`, for a rule that rewrites a plan.
pub(super) fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let function = FUNCTIONS.iter().find(|function| function.name() == name);
    let function = function.ok_or_else(|| Error::internal(format!("{name} is missing")))?;
    Ok(operand::call(function, args))
}

/// Whether PostgreSQL's function of this name returns rows. Ours returns them as a list.
pub(crate) fn returns_set(name: &str) -> bool {
    let name = name.replacen("jsonb_", "json_", 1);
    matches!(
        name.as_str(),
        "generate_series"
            | "generate_subscripts"
            | "json_array_elements"
            | "json_array_elements_text"
            | "json_each"
            | "json_each_text"
            | "json_object_keys"
            | "regexp_matches"
            | "regexp_split_to_table"
            | "string_to_table"
    )
}

fn others() -> Vec<Function> {
    let type_name = Overload::batch(&[Param::Any], Type::Text, |batch| {
        batch.map_rows(|_| Ok(Value::Text(batch.operands[0].ty.to_string().to_lowercase())))
    });
    let of_any =
        |body| [Overload::row(&[Param::Any], Type::Integer, body).variadic().taking_nulls()];
    let row_count = row!(
        [Integer(rows), Text(clause)],
        Type::BigInt,
        match rows {
            0.. => Ok(Value::Integer(*rows)),
            _ => Err(Error::invalid(format!("{clause} must not be negative, but is {rows}"))),
        }
    );
    vec![
        super::key::function(),
        Function::new("row_count", [row_count]),
        Function::new(
            "num_nulls",
            of_any(|args| count(args.iter().filter(|v| v.is_null()).count())),
        ),
        Function::new(
            "num_nonnulls",
            of_any(|args| count(args.iter().filter(|v| !v.is_null()).count())),
        ),
        Function::new("gen_random_uuid", [row!([], Type::Uuid, Ok(Value::Uuid(Uuid::new_v4())))])
            .alias("uuidv4")
            .alias("uuid")
            .alias("uuid_generate_v4")
            .volatility(Volatility::Volatile),
        Function::new("uuidv7", [row!([], Type::Uuid, Ok(Value::Uuid(Uuid::now_v7())))])
            .volatility(Volatility::Volatile),
        Function::new("current_schema", [row!([], Type::Text, text("public"))]),
        Function::new("current_database", [row!([], Type::Text, text("silt"))])
            .alias("current_catalog"),
        Function::new("pg_typeof", [type_name.taking_nulls()]),
        Function::new(
            "version",
            [row!([], Type::Text, text(concat!("Silt ", env!("CARGO_PKG_VERSION"))))],
        ),
    ]
}

/// The type of the first argument.
const SAME: Returns = Returns::Derived(|args| Ok(first_type(args)));

fn first_type(args: &[Argument]) -> Type {
    args.first().and_then(|arg| arg.ty.clone()).unwrap_or(Type::Integer)
}

fn text(text: impl Into<String>) -> Result<Value> {
    Ok(Value::Text(text.into()))
}

fn count(count: usize) -> Result<Value> {
    Ok(Value::Integer(count as i64))
}

/// Fails if a list of so many `items` would take too much memory.
fn check_items(items: usize) -> Result<()> {
    interrupt::check_room(items.saturating_mul(2 * size_of::<Value>()))
}

fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_TEXT {
        return Err(Error::limit("the result would pass the limit of 256 MB for a value"));
    }
    interrupt::check_room(bytes)
}
