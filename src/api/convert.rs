//! Between Rust's types and SQL values.

use arrow::array::ArrayRef;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike, Utc};
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::value::cast::{Cast, cast_array, cast_value};
use crate::value::{Decimal, Interval, Type, Value, array};

/// A type that can be a statement's parameter. A parameter is always a value, never SQL.
pub trait ToValue {
    /// The SQL value.
    fn to_value(&self) -> Value;
}

/// A type that [`Row::get`](crate::api::Row::get) can give.
pub trait FromValue: Sized {
    /// Converts `value`, or fails if that would change it. A float takes the nearest number.
    /// Only an `Option` takes `NULL`.
    fn from_value(value: &Value) -> Result<Self>;
}

impl Value {
    /// The values of an Arrow array of any type.
    pub fn from_arrow(array: &ArrayRef) -> Result<Vec<Self>> {
        let ty = Type::from_arrow(array.data_type())?;
        Ok(array::values(&cast_array(array, &ty, Cast::Assignment)?, &ty))
    }
}

fn mismatch<T>(value: &Value) -> Error {
    let hint = if value.is_null() { "; ask for an Option" } else { "" };
    Error::invalid(format!(
        "cannot read {} as {}{hint}",
        crate::value::text::literal(value),
        std::any::type_name::<T>()
    ))
}

macro_rules! convert {
    ($ty:ty, |$this:ident| $to:expr, { $($pattern:pat $(if $guard:expr)? => $from:expr),* $(,)? }) => {
        impl ToValue for $ty {
            fn to_value(&self) -> Value {
                let $this = self;
                $to
            }
        }

        impl FromValue for $ty {
            fn from_value(value: &Value) -> Result<Self> {
                let converted: Option<Self> = match value {
                    $($pattern $(if $guard)? => $from,)*
                    _ => None,
                };
                converted.ok_or_else(|| mismatch::<Self>(value))
            }
        }
    };
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        convert!($ty, |v| integer(*v as i128), {
            Value::Integer(v) => i128::from(*v).try_into().ok(),
            Value::Decimal(v) => whole(*v).and_then(|whole| Self::try_from(whole).ok()),
        });
    )*};
}

fn integer(digits: i128) -> Value {
    digits.try_into().map_or(Value::Decimal(Decimal { digits, scale: 0 }), Value::Integer)
}

fn whole(number: Decimal) -> Option<i128> {
    let unit = 10i128.checked_pow(number.scale.into())?;
    (number.digits % unit == 0).then_some(number.digits / unit)
}

fn cast(number: &Value, to: Type) -> Option<Value> {
    cast_value(number.clone(), &to, Cast::Assignment).ok()
}

// `u8` is left out, so that `Vec<u8>` can be bytes rather than a list.
integers!(i8, i16, i32, i64, isize, u16, u32, u64, usize);
convert!(bool, |v| Value::Boolean(*v), { Value::Boolean(v) => Some(*v), Value::Integer(v @ (0 | 1)) => Some(*v == 1) });
convert!(f32, |v| Value::Real(*v), {
    Value::Real(v) => Some(*v),
    number @ (Value::Double(_) | Value::Integer(_) | Value::Decimal(_)) =>
        cast(number, Type::Real).and_then(|real| Self::from_value(&real).ok()),
});
convert!(f64, |v| Value::Double(*v), {
    Value::Double(v) => Some(*v),
    number @ (Value::Real(_) | Value::Integer(_) | Value::Decimal(_)) =>
        cast(number, Type::Double).and_then(|double| Self::from_value(&double).ok()),
});
convert!(String, |v| Value::Text(v.clone()), { Value::Text(v) | Value::Json(v) => Some(v.clone()) });
convert!(Vec<u8>, |v| Value::Bytes(v.clone()), { Value::Bytes(v) => Some(v.clone()) });
convert!(Uuid, |v| Value::Uuid(*v), { Value::Uuid(v) => Some(*v), Value::Text(v) => v.parse().ok() });
convert!(Interval, |v| Value::Interval(*v), { Value::Interval(v) => Some(*v) });
convert!(Decimal, |v| Value::Decimal(*v), {
    Value::Decimal(v) => Some(*v),
    Value::Integer(v) => Some(Decimal { digits: (*v).into(), scale: 0 }),
});
convert!(serde_json::Value, |v| Value::Json(v.to_string()), { Value::Json(v) | Value::Text(v) => serde_json::from_str(v).ok() });
convert!(NaiveDate, |v| Value::Date(v.to_epoch_days()), { Value::Date(v) => NaiveDate::from_epoch_days(*v) });
convert!(
    NaiveTime,
    |v| Value::Time(i64::from(v.num_seconds_from_midnight()) * 1_000_000 + i64::from(v.nanosecond().min(999_999_999) / 1000)),
    { Value::Time(v) if *v < 86_400_000_000 => DateTime::from_timestamp_micros(*v).map(|moment| moment.time()) }
);
convert!(NaiveDateTime, |v| Value::Timestamp(v.and_utc().timestamp_micros()), {
    Value::Timestamp(v) => DateTime::from_timestamp_micros(*v).map(|moment| moment.naive_utc()),
});

impl<Zone: TimeZone> ToValue for DateTime<Zone> {
    fn to_value(&self) -> Value {
        Value::TimestampTz(self.timestamp_micros())
    }
}

impl FromValue for DateTime<Utc> {
    fn from_value(value: &Value) -> Result<Self> {
        let (Value::TimestampTz(micros) | Value::Timestamp(micros)) = value else {
            return Err(mismatch::<Self>(value));
        };
        Self::from_timestamp_micros(*micros).ok_or_else(|| mismatch::<Self>(value))
    }
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}

impl FromValue for Value {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(value.clone())
    }
}

impl ToValue for str {
    fn to_value(&self) -> Value {
        Value::Text(self.into())
    }
}

impl ToValue for [u8] {
    fn to_value(&self) -> Value {
        Value::Bytes(self.into())
    }
}

impl<const N: usize> ToValue for [u8; N] {
    fn to_value(&self) -> Value {
        Value::Bytes(self.into())
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        (!value.is_null()).then(|| T::from_value(value)).transpose()
    }
}

impl<T: ToValue> ToValue for [T] {
    fn to_value(&self) -> Value {
        Value::List(self.iter().map(T::to_value).collect())
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn to_value(&self) -> Value {
        self.as_slice().to_value()
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        let Value::List(items) = value else { return Err(mismatch::<Self>(value)) };
        items.iter().map(T::from_value).collect()
    }
}
