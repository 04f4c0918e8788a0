//! The constants of statements. They come from small sets, so that conditions meet rows.

use fastrand::Rng;
use siltdb::uuid::Uuid;
use siltdb::{Decimal, Value};

use super::schema::{Column, Family, OUTSIDE_DOMAIN, Role, Type};

/// A few days before 1970, so that dates and timestamps have both signs.
const FIRST_DAY: i64 = -4;
const HALF_DAY: i64 = 12 * 3600 * 1_000_000;
const LETTERS: [char; 5] = ['a', 'b', 'é', '_', 'Z'];

/// A place in a template that takes a new constant in each run.
#[derive(Clone)]
pub enum Slot {
    /// It is compared with the column, and may have another type.
    Compared(Column),
    /// It is stored in the column, and fits its type.
    Stored(Column),
    /// It is stored in the column, and on rare occasions does not fit. Only `VALUES` has these:
    /// elsewhere PostgreSQL would refuse it even if no row were written.
    Inserted(Column),
    /// It is in a row that `ON CONFLICT` may leave out, and the column accepts it. PostgreSQL checks
    /// `NOT NULL` before it looks for a conflict, and Silt only in a row that it stores.
    Proposed(Column),
    /// The pattern of a `LIKE`.
    Pattern,
    /// A `LIMIT` or an `OFFSET`.
    Count,
}

impl Slot {
    pub fn draw(&self, random: &mut Rng) -> Value {
        match self {
            Self::Compared(column) => compared(column, random),
            Self::Inserted(column) if random.u8(..100) == 0 => match column.data_type {
                Type::SmallInt | Type::Integer | Type::Decimal => Value::Integer(1 << 40),
                Type::Domain => Value::Integer(OUTSIDE_DOMAIN),
                Type::Enum => Value::Text("no label".into()),
                Type::Varchar | Type::Char => Value::Text("much too long".into()),
                _ => stored(column, random),
            },
            Self::Stored(column) | Self::Inserted(column) => {
                let is_missing = column.role == Role::Required && random.u8(..40) == 0;
                if is_missing { Value::Null } else { stored(column, random) }
            }
            Self::Proposed(column) => stored(column, random),
            Self::Pattern if random.u8(..20) == 0 => Value::Null,
            Self::Pattern => {
                let prefix = word(random.i64(..).rem_euclid(20));
                let prefix = if random.bool() { prefix.replace('_', "\\_") } else { prefix };
                Value::Text(prefix + random.choice(["%", "%", "%", "%a%"]).unwrap())
            }
            Self::Count => Value::Integer(random.choice([0, 1, 1, 2, 3, 5, 21, 1000]).unwrap()),
        }
    }
}

/// A value that the column accepts.
pub fn stored(column: &Column, random: &mut Rng) -> Value {
    match random.u8(..40) {
        0..6 if matches!(column.role, Role::Unique | Role::Optional) => Value::Null,
        6 => extreme(column.data_type, random).unwrap_or_else(|| ordinary(column, random)),
        _ => ordinary(column, random),
    }
}

fn compared(column: &Column, random: &mut Rng) -> Value {
    let (family, number) = (column.family(), random.i64(0..column.spread));
    let other = match random.u8(..32) {
        0 => Some(Value::Null),
        1 => extreme(column.data_type, random),
        2 | 3 => Some(Value::Text(ordinary(column, random).to_string())),
        // These fall between the values that the column can hold, or beyond them.
        4 if family.is_number() => Some(decimal(number * 1000 - 2495, 3)),
        5 if family.is_number() => Some(Value::Integer(random.choice([-1, 1]).unwrap() << 40)),
        6 if family.is_number() => Some(Value::Double(number as f64 / 2.0)),
        7 if family.is_number() => Some(decimal(number * 10, 1)),
        8 if family.is_number() => Some(Value::Integer(number / 4)),
        4..7 if family == Family::Date => {
            Some(nth(Family::Timestamp, number * 2 + random.i64(0..2)))
        }
        4..7 if family == Family::Timestamp => Some(nth(Family::Date, number / 2)),
        4 if matches!(family, Family::Text | Family::Char) => Some(Value::Text(word(number) + " ")),
        5 if matches!(family, Family::Text | Family::Char) => {
            Some(Value::Text(word(number) + "aaaaaaaaa"))
        }
        _ => None,
    };
    other.unwrap_or_else(|| nth(family, number))
}

pub fn ordinary(column: &Column, random: &mut Rng) -> Value {
    nth(column.family(), random.i64(0..column.spread))
}

/// Fractions are quarters, so that a sum of doubles is the same in any order.
fn nth(family: Family, number: i64) -> Value {
    match family {
        Family::Integer => Value::Integer(number - 2),
        Family::Decimal => decimal((number - 2) * 25, 2),
        Family::Double => Value::Double((number - 2) as f64 / 4.0),
        Family::Text | Family::Char | Family::Enum => Value::Text(word(number)),
        Family::Inet => {
            let length = [32, 32, 24, 8][number as usize % 4];
            Value::Text(format!("{}.1.{}.{}/{length}", 9 + number % 3, number / 200, number % 200))
        }
        Family::Date => Value::Date((FIRST_DAY + number) as i32),
        Family::Timestamp => Value::Timestamp((FIRST_DAY * 2 + number) * HALF_DAY),
        Family::Boolean => Value::Boolean(number % 2 == 1),
        Family::Uuid => {
            let high = (number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            Value::Uuid(Uuid::from_u64_pair(high, number as u64))
        }
    }
}

fn extreme(data_type: Type, random: &mut Rng) -> Option<Value> {
    let mut either = |most: i64| Value::Integer(if random.bool() { most } else { -most - 1 });
    Some(match data_type {
        Type::TinyInt => either(i8::MAX.into()),
        Type::SmallInt => either(i16::MAX.into()),
        Type::Integer | Type::Domain => either(i32::MAX.into()),
        Type::Inet => Value::Text("2001:db8::1".into()),
        Type::BigInt => either(1 << 45),
        // A `DECIMAL(8,2)` rounds it.
        Type::Decimal | Type::WideDecimal | Type::Numeric => decimal(1125, 3),
        Type::Double => Value::Double(random.choice([-0.0, f64::NAN, f64::INFINITY])?),
        Type::Varchar | Type::Text | Type::Char => {
            Value::Text(random.choice(["a ", "a'b", "a%", "a\u{1F600}"])?.into())
        }
        Type::Uuid => Value::Uuid(Uuid::max()),
        Type::Date | Type::Timestamp | Type::Boolean | Type::Enum => return None,
    })
}

fn decimal(digits: i64, scale: u8) -> Value {
    Value::Decimal(Decimal { digits: digits.into(), scale })
}

/// The empty word, then those of one letter, and so on. Many are prefixes of others.
pub fn word(mut number: i64) -> String {
    let (mut word, base) = (String::new(), LETTERS.len() as i64);
    while number > 0 {
        word.push(LETTERS[((number - 1) % base) as usize]);
        number = (number - 1) / base;
    }
    word
}

/// SQL that means in both dialects what the value means as a parameter.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
        Value::Double(_) => format!("CAST('{value}' AS DOUBLE PRECISION)"),
        Value::Date(_) => format!("DATE '{value}'"),
        Value::Timestamp(_) => format!("TIMESTAMP '{value}'"),
        Value::Uuid(_) => format!("CAST('{value}' AS UUID)"),
        _ => value.to_string(),
    }
}
