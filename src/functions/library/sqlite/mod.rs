//! The helpers by which a definition from SQLite keeps its meaning, where Silt's functions differ.
//!
//! The translator in `dumps` writes calls of them into views, defaults and checks, so each must
//! keep its name and its answers for good. It gives them arguments of exactly the types they take.

mod json;
pub(crate) mod numbers;
pub(crate) mod printf;
mod strings;
pub(crate) mod time;

use datafusion::logical_expr::Volatility;

use super::check_length;
use crate::error::Result;
use crate::functions::overload::{Overload, Param, row};
use crate::functions::scalar::Function;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Type, Value};

pub(super) fn functions() -> Vec<Function> {
    let random = row!([], Type::BigInt, Ok(Value::Integer(fastrand::i64(i64::MIN + 1..))));
    let of_text = row!([Text(text), Boolean(is_number)], Type::Bytes, {
        key(&if *is_number { numbers::prefix(text) } else { Value::Text(text.clone()) })
    });
    let own = [
        Function::new("sqlite_random", [random]).volatility(Volatility::Volatile),
        Function::new("sqlite_randomblob", [row!([Integer(n)], Type::Bytes, random_bytes(*n))])
            .volatility(Volatility::Volatile),
        Function::new(
            "sqlite_key",
            [Overload::row(&[Param::Any], Type::Bytes, |args| key(&args[0])), of_text],
        ),
    ];
    let groups = [json::functions(), numbers::functions(), strings::functions(), time::functions()];
    own.into_iter().chain([printf::function()]).chain(groups.into_iter().flatten()).collect()
}

/// Applications make tokens of these, so they come from the system's generator.
fn random_bytes(length: i64) -> Result<Value> {
    let length = usize::try_from(length).unwrap_or(0).max(1);
    check_length(length)?;
    // The first six bytes of such a UUID are all random.
    let bytes = std::iter::repeat_with(uuid::Uuid::new_v4)
        .flat_map(|uuid| uuid.into_bytes().into_iter().take(6));
    Ok(Value::Bytes(bytes.take(length).collect()))
}

/// Bytes that sort as SQLite sorts values of different classes: numbers, then text, then blobs.
fn key(value: &Value) -> Result<Value> {
    let number = |float: f64, excess: i64| {
        let bits = (float + 0.0).to_bits();
        let ordered = if float < 0.0 { !bits } else { bits | 1 << 63 };
        [&[1][..], &ordered.to_be_bytes(), &(excess as u64 ^ 1 << 63).to_be_bytes()].concat()
    };
    Ok(Value::Bytes(match value {
        Value::Text(text) => [&[2], text.as_bytes()].concat(),
        Value::Bytes(bytes) => [&[3], &bytes[..]].concat(),
        // A float cannot tell large integers apart, so what it rounds off comes after it.
        Value::Integer(whole) => {
            number(*whole as f64, (i128::from(*whole) - *whole as f64 as i128) as i64)
        }
        Value::Double(float) => number(*float, 0),
        Value::Null => return Ok(Value::Null),
        other => return key(&cast_value(other.clone(), &Type::Double, Cast::Explicit)?),
    }))
}
