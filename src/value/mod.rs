//! SQL values and their types, one at a time and as Arrow columns.

pub(crate) mod array;
pub(crate) mod calendar;
pub(crate) mod cast;
pub(crate) mod decimal;
mod enum_type;
pub(crate) mod jsonb;
pub(crate) mod order;
pub(crate) mod power;
pub(crate) mod prefetch;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod text;
mod types;

pub(crate) use enum_type::EnumType;
pub(crate) use types::{Field, FieldId, Type, same_name};

/// One SQL value.
///
/// `==` compares representations, as derived. It is not SQL's equality.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's `NULL`.
    #[default]
    Null,
    /// `BOOLEAN`.
    Boolean(bool),
    /// An integer of any width.
    Integer(i64),
    /// `REAL`.
    Real(f32),
    /// `DOUBLE`.
    Double(f64),
    /// `DECIMAL` or `NUMERIC`.
    Decimal(Decimal),
    /// `TEXT`, `VARCHAR` or `CHAR`.
    Text(String),
    /// `BYTEA`.
    Bytes(Vec<u8>),
    /// `DATE`, in days since 1970-01-01.
    Date(i32),
    /// `TIME`, in microseconds since midnight.
    Time(i64),
    /// `TIMESTAMP`, in microseconds since 1970-01-01 00:00.
    Timestamp(i64),
    /// `TIMESTAMPTZ`, in microseconds since 1970-01-01 00:00 UTC.
    TimestampTz(i64),
    /// `INTERVAL`.
    Interval(Interval),
    /// `UUID`.
    Uuid(uuid::Uuid),
    /// `JSON` or `JSONB`, as its text.
    Json(String),
    /// A list or a vector.
    List(Vec<Value>),
    /// A struct's fields, in order, with their names.
    Struct(Vec<(String, Value)>),
    /// A map's keys and values.
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// Whether this is SQL's `NULL`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Takes the padding zeros off each `NUMERIC` in a value of type `ty`, as users must see it.
    /// Rows and keys need all 18 places, so the value must be cast again before it is stored.
    pub(crate) fn unpad(&mut self, ty: &Type) {
        match (self, ty) {
            (Self::Decimal(number), Type::Numeric) => *number = number.trimmed(),
            (Self::List(items), Type::List(element)) => {
                items.iter_mut().for_each(|item| item.unpad(&element.ty));
            }
            (Self::Struct(values), Type::Struct(fields)) => {
                for ((_, value), field) in values.iter_mut().zip(fields) {
                    value.unpad(&field.ty);
                }
            }
            (Self::Map(entries), Type::Map(entry)) => {
                for (key, value) in entries {
                    key.unpad(&entry[0].ty);
                    value.unpad(&entry[1].ty);
                }
            }
            _ => {}
        }
    }
}

/// An exact number: `digits` × 10<sup>−`scale`</sup>.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    /// The number without its decimal point.
    pub digits: i128,
    /// How many of the digits follow the point.
    pub scale: u8,
}

/// A span of time. The parts are kept apart because months and days vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    /// Whole months.
    pub months: i32,
    /// Whole days.
    pub days: i32,
    /// Microseconds.
    pub micros: i64,
}

impl Interval {
    /// The length by which intervals compare: a month counts as 30 days, a day as 24 hours.
    pub(crate) fn length_in_micros(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(calendar::DAY) + i128::from(self.micros)
    }
}
