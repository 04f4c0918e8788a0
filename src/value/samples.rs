//! Awkward values of every type, for tests.

use super::cast::parse_text;
use super::{Field, Type, Value};

/// Each kind of type, with its extremes and a few ordinary values.
pub(crate) fn extremes() -> Vec<(Type, Vec<Value>)> {
    let nines = "9".repeat(38);
    let moments = ["0001-01-01", "9999-12-31 23:59:59.999999", "0044-03-15 12:00 BC", "-infinity"];
    let spellings: [(Type, &[&str]); 28] = [
        (Type::Boolean, &["true", "false"]),
        (Type::TinyInt, &["-128", "127"]),
        (Type::SmallInt, &["-32768", "2"]),
        (Type::Integer, &["-2147483648", "-1", "0", "1"]),
        (Type::BigInt, &["-9223372036854775808", "9223372036854775807"]),
        (Type::Real, &["-0", "NaN", "3.4e38", "0.1"]),
        (Type::Double, &["-0", "NaN", "-Infinity", "1.7e308", "5e-324", "2.5"]),
        (Type::Decimal { precision: 5, scale: 2 }, &["-999.99", "0.5"]),
        (Type::Decimal { precision: 38, scale: 0 }, &[&nines]),
        (Type::Decimal { precision: 38, scale: 38 }, &["-1e-38", "0.99"]),
        (Type::Text, &["", "NULL", " a,\"{é}\\", "12", "year", "FM0G9D9th %1$s HH é"]),
        (Type::Varchar(2), &["äö"]),
        (Type::Bytes, &["", "\\x00ff"]),
        (Type::Date, &["0001-01-01", "262142-12-31", "infinity"]),
        (Type::Time, &["00:00", "24:00"]),
        (Type::Timestamp, &moments),
        (Type::TimestampTz, &["1969-12-31 23:59:59.5", "infinity"]),
        (Type::Interval, &["0", "1 mon -30 days", "-2147483648 mons -2147483648 days -2562047:00"]),
        (Type::Uuid, &["ffffffff-0000-0000-0000-000000000001"]),
        (Type::Json, &["null", "1e999", r#"{"a": [1, "b"]}"#, "[]"]),
        (Type::Char(Some(3)), &["", " é "]),
        (Type::Numeric, &["-99999999999999999999.999999999999999999", "1e-18", "2.50"]),
        (Type::Jsonb, &["1e2", r#"{"b":[],"a":"é"}"#]),
        (Type::Rounded(Box::new(Type::Time), 0), &["23:59:59.5"]),
        (Type::Rounded(Box::new(Type::Timestamp), 2), &["1969-12-31 23:59:59.995", "infinity"]),
        (Type::Vector(2), &["[0, -3.4e38]"]),
        (Type::list(Type::Integer), &["{}", "{1,NULL}", "{0,-1}"]),
        (Type::Struct(vec![Field::new("a", Type::Text)]), &["()", "(\"\")"]),
    ];
    let values = |(ty, texts): (Type, &[&str])| {
        let values = texts.iter().map(|text| parse_text(text, &ty).unwrap()).collect();
        (ty, values)
    };
    spellings.into_iter().map(values).collect()
}
