//! Reading a value of a given type from text. [`parse_text`] reads back whatever `Display` writes.

mod nested;

use std::num::IntErrorKind;
use std::time::Duration;

use super::{Cast, cast_value};
use crate::error::{Error, Result};
use crate::value::calendar::Zone;
use crate::value::text::network::Network;
use crate::value::text::{
    bytes, datetime, interval, invalid_input, json, numbers, out_of_range, ts_vector,
};
use crate::value::{Type, Value};

/// The value of type `ty` that `text` spells. Too long a text for a `VARCHAR` is an error.
pub(crate) fn parse_text(text: &str, ty: &Type) -> Result<Value> {
    let word = text.trim_ascii();
    let value = match ty {
        Type::Boolean => boolean(word).map(Value::Boolean),
        Type::TinyInt | Type::SmallInt | Type::Integer | Type::BigInt => {
            return integer(word, ty);
        }
        Type::Real => return numbers::float(word, ty).map(Value::Real),
        Type::Double => return numbers::float(word, ty).map(Value::Double),
        Type::Decimal { precision, scale } => return numbers::decimal(word, *precision, *scale),
        Type::Text => Some(Value::Text(text.into())),
        Type::Numeric => return numbers::numeric(word),
        Type::Enum(definition) => definition.has(text).then(|| Value::Text(text.into())),
        Type::Inet => Network::parse(word).map(|network| Value::Text(network.to_string())),
        Type::Cidr => Network::parse(word)
            .filter(|network| *network == network.without_host())
            .map(|network| Value::Text(network.with_length())),
        Type::TsVector => ts_vector::normalize(text).map(Value::Text),
        Type::Varchar(_) | Type::Char(_) | Type::NoCase(_) | Type::Jsonb | Type::Rounded(..) => {
            return cast_value(Value::Text(text.into()), ty, Cast::Assignment);
        }
        Type::Bytes => bytes::parse(text).map(Value::Bytes),
        Type::Date => datetime::date(word).map(Value::Date),
        Type::Time => datetime::time(word).map(Value::Time),
        Type::Timestamp => datetime::timestamp(word).map(Value::Timestamp),
        Type::TimestampTz => datetime::instant(word, Zone::Fixed(0)).map(Value::TimestampTz),
        Type::Interval => interval::parse(word).map(Value::Interval),
        Type::Uuid => uuid::Uuid::try_parse(word).ok().map(Value::Uuid),
        Type::Json => return json::validate(text).map(|()| Value::Json(text.into())),
        Type::Vector(_) | Type::List(_) | Type::Map(_) | Type::Struct(_) => {
            return nested::parse(word, ty);
        }
    };
    value.ok_or_else(|| invalid_input(text, ty))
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
pub(crate) fn parse_duration(value: &str) -> Result<Duration> {
    let micros = match (value.parse::<u32>(), parse_text(value, &Type::Interval)) {
        _ if value.eq_ignore_ascii_case("none") => Some(0),
        (Ok(millis), _) => Some(u64::from(millis) * 1000),
        (_, Ok(Value::Interval(interval))) => interval.length_in_micros().try_into().ok(),
        _ => None,
    };
    micros
        .map(Duration::from_micros)
        .ok_or_else(|| Error::invalid(format!("'{value}' is not a time such as '5s'")))
}

fn integer(text: &str, ty: &Type) -> Result<Value> {
    match text.parse::<i64>() {
        Ok(integer) => cast_value(Value::Integer(integer), ty, Cast::Assignment),
        Err(error) => Err(match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => out_of_range(text, ty),
            _ => invalid_input(text, ty),
        }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::value::{Decimal, Interval, samples};

    /// `Debug` tells -0.0 from 0.0 and finds NaN equal to itself, which `==` does not.
    fn assert_round_trip(value: &Value, ty: &Type) {
        let read =
            parse_text(&value.to_string(), ty).unwrap_or_else(|error| panic!("{value}: {error}"));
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
                if let Ok(value) = parse_text(&text, &ty) {
                    assert_round_trip(&value, &ty);
                }
            }
        }
    }
}
