//! Values as text, in PostgreSQL's forms. [`parse`] reads back whatever `Display` writes.

mod bytes;
mod datetime;
mod interval;
pub(crate) mod json;
mod nested;
mod numbers;

use std::time::Duration;

use std::fmt;

pub(crate) use numbers::{Written, decimal_digits, number};

use super::cast::{Cast, cast_value};
use super::{Type, Value};
use crate::error::{Error, Result};

/// The value as PostgreSQL prints it, but with booleans as `true` and `false`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(v) => write!(f, "{v}"),
            Self::Integer(v) => write!(f, "{v}"),
            Self::Real(v) => numbers::write_float(f, *v, f32::DIGITS),
            Self::Double(v) => numbers::write_float(f, *v, f64::DIGITS),
            Self::Decimal(v) => write!(f, "{v}"),
            Self::Text(v) | Self::Json(v) => f.write_str(v),
            Self::Bytes(v) => write!(f, "\\x{}", hex::encode(v)),
            Self::Date(v) => datetime::write_date(f, *v),
            Self::Time(v) => datetime::write_clock(f, v.unsigned_abs()),
            Self::Timestamp(v) => datetime::write_timestamp(f, *v, ""),
            Self::TimestampTz(v) => datetime::write_timestamp(f, *v, "+00"),
            Self::Interval(v) => write!(f, "{v}"),
            Self::Uuid(v) => write!(f, "{v}"),
            Self::List(items) => nested::write_list(f, items),
            Self::Struct(fields) => nested::write_struct(f, fields),
            Self::Map(entries) => nested::write_map(f, entries),
        }
    }
}

/// The value of type `ty` that `text` spells. Too long a text for a `VARCHAR` is an error.
pub(crate) fn parse(text: &str, ty: &Type) -> Result<Value> {
    let word = text.trim_ascii();
    let value = match ty {
        Type::Boolean => boolean(word).map(Value::Boolean),
        Type::TinyInt | Type::SmallInt | Type::Integer | Type::BigInt => {
            return numbers::integer(word, ty);
        }
        Type::Real => return numbers::float(word, ty).map(Value::Real),
        Type::Double => return numbers::float(word, ty).map(Value::Double),
        Type::Decimal { precision, scale } => return numbers::decimal(word, *precision, *scale),
        Type::Text => Some(Value::Text(text.into())),
        Type::Numeric => return numbers::numeric(word),
        Type::Varchar(_) | Type::Char(_) | Type::Jsonb | Type::Rounded(..) => {
            return cast_value(Value::Text(text.into()), ty, Cast::Assignment);
        }
        Type::Bytes => bytes::parse(text).map(Value::Bytes),
        Type::Date => datetime::date(word).map(Value::Date),
        Type::Time => datetime::time(word).map(Value::Time),
        Type::Timestamp => datetime::timestamp(word).map(Value::Timestamp),
        Type::TimestampTz => datetime::instant(word).map(Value::TimestampTz),
        Type::Interval => interval::parse(word).map(Value::Interval),
        Type::Uuid => uuid::Uuid::try_parse(word).ok().map(Value::Uuid),
        Type::Json => return json::validate(text).map(|()| Value::Json(text.into())),
        Type::Vector(_) | Type::List(_) | Type::Map(_) | Type::Struct(_) => {
            return nested::parse(word, ty);
        }
    };
    value.ok_or_else(|| invalid_input(text, ty))
}

/// SQL that reads back as `value`.
pub(crate) fn literal(value: &Value) -> String {
    fn list<'a>(values: impl Iterator<Item = &'a Value>) -> String {
        values.map(literal).collect::<Vec<_>>().join(", ")
    }
    let quoted = || format!("'{}'", value.to_string().replace('\'', "''"));
    let cast = |ty: Type| format!("CAST({} AS {ty})", quoted());
    match value {
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Decimal(_) => {
            value.to_string()
        }
        Value::Text(_) => quoted(),
        Value::Real(_) => cast(Type::Real),
        Value::Double(_) => cast(Type::Double),
        Value::Bytes(_) => cast(Type::Bytes),
        Value::Date(_) => cast(Type::Date),
        Value::Time(_) => cast(Type::Time),
        Value::Timestamp(_) => cast(Type::Timestamp),
        Value::TimestampTz(_) => cast(Type::TimestampTz),
        Value::Interval(_) => cast(Type::Interval),
        Value::Uuid(_) => cast(Type::Uuid),
        Value::Json(_) => cast(Type::Json),
        Value::List(items) => format!("ARRAY[{}]", list(items.iter())),
        Value::Struct(fields) => format!("ROW({})", list(fields.iter().map(|field| &field.1))),
        Value::Map(entries) => format!(
            "MAP(ARRAY[{}], ARRAY[{}])",
            list(entries.iter().map(|entry| &entry.0)),
            list(entries.iter().map(|entry| &entry.1))
        ),
    }
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

#[cold]
fn invalid_input(text: &str, ty: &Type) -> Error {
    let message = format!("invalid input for type {ty}: \"{}\"", excerpt(text));
    match ty.base() {
        Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval => {
            Error::invalid_datetime(message)
        }
        _ => Error::invalid_text(message),
    }
}

/// Any unambiguous prefix of the usual words counts.
fn boolean(word: &str) -> Option<bool> {
    let begins = |full: &str, least: usize| {
        word.len() >= least && full.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word))
    };
    if begins("true", 1) || begins("yes", 1) || begins("on", 2) || word == "1" {
        return Some(true);
    }
    (begins("false", 1) || begins("no", 1) || begins("off", 2) || word == "0").then_some(false)
}

/// A length of time in a setting or an option. As in PostgreSQL, a bare number is milliseconds.
pub(crate) fn duration(value: &str) -> Result<Duration> {
    let micros = match (value.parse::<u32>(), parse(value, &Type::Interval)) {
        _ if value.eq_ignore_ascii_case("none") => Some(0),
        (Ok(millis), _) => Some(u64::from(millis) * 1000),
        (_, Ok(Value::Interval(interval))) => interval.length_in_micros().try_into().ok(),
        _ => None,
    };
    micros
        .map(Duration::from_micros)
        .ok_or_else(|| Error::invalid(format!("'{value}' is not a time such as '5s'")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::value::{Decimal, Interval, samples};

    /// `Debug` tells -0.0 from 0.0 and finds NaN equal to itself, which `==` does not.
    fn assert_round_trip(value: &Value, ty: &Type) {
        let read = parse(&value.to_string(), ty).unwrap_or_else(|error| panic!("{value}: {error}"));
        assert_eq!(format!("{read:?}"), format!("{value:?}"));
    }

    #[test]
    fn extremes_read_back_alone_and_nested() {
        for (ty, values) in samples::extremes() {
            values.iter().for_each(|value| assert_round_trip(value, &ty));
            let list = Value::List(values.iter().cloned().chain([Value::Null]).collect());
            let list_type = Type::list(ty);
            let row = Value::Struct(vec![("a".into(), list.clone()), ("b".into(), Value::Null)]);
            let fields = ["a", "b"].map(|name| crate::value::Field::new(name, list_type.clone()));
            let map = Value::Map(vec![(Value::Text("k=,{".into()), row)]);
            assert_round_trip(&list, &list_type);
            assert_round_trip(&map, &Type::map(Type::Text, Type::Struct(fields.into())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn random_values_read_back(
            double: f64,
            digits in -(10_i128.pow(38) - 1)..10_i128.pow(38),
            scale in 0..=38_u8,
            (months, days) in any::<(i32, i32)>(),
            micros in i64::MIN / 1000..i64::MAX / 1000,
            text in r#"[ a"\\{},=()]{0,6}"#,
        ) {
            assert_round_trip(&Value::Double(double), &Type::Double);
            let ty = Type::Decimal { precision: 38, scale };
            assert_round_trip(&Value::Decimal(Decimal { digits, scale }), &ty);
            assert_round_trip(&Value::Interval(Interval { months, days, micros }), &Type::Interval);
            assert_round_trip(&Value::TimestampTz(micros * 100 + 7), &Type::TimestampTz);
            assert_round_trip(&Value::List(vec![Value::Text(text)]), &Type::list(Type::Text));
        }

        /// Whatever is accepted must be a value that can be printed and read again.
        #[test]
        fn odd_text_is_refused_or_stable(text in r#"([0-9]{1,5}|[-+:./, TPe{}()="é\\]|jan|pm|bc|day|9{19}){0,9}"#) {
            for (ty, _) in samples::extremes() {
                if let Ok(value) = parse(&text, &ty) {
                    assert_round_trip(&value, &ty);
                }
            }
        }
    }
}
