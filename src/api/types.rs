//! SQL types as callers see them, without the field ids and stored defaults of the engine's own.

use std::fmt;

use arrow::datatypes::{DataType, Field as ArrowField};

use crate::error::Result;
use crate::value::{self, EnumType, Field};

/// The SQL type of a column or a parameter. It displays as SQL writes it.
///
/// ```
/// use siltdb::{Type, blocking::Database};
///
/// let conn = Database::open(":memory:")?.connect();
/// let rows = conn.query("SELECT 1.5::DECIMAL(10,2), [true]", &[])?;
/// assert_eq!(rows.columns()[0].data_type(), &Type::Decimal { precision: 10, scale: 2 });
/// assert_eq!(rows.columns()[1].data_type().to_string(), "BOOLEAN[]");
/// # Ok::<(), siltdb::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// `BOOLEAN`
    Boolean,
    /// `TINYINT`: 8 bits, signed.
    TinyInt,
    /// `SMALLINT`: 16 bits, signed.
    SmallInt,
    /// `INTEGER`: 32 bits, signed.
    Integer,
    /// `BIGINT`: 64 bits, signed.
    BigInt,
    /// `REAL`: a 32-bit float.
    Real,
    /// `DOUBLE`: a 64-bit float.
    Double,
    /// `DECIMAL(precision, scale)`
    Decimal {
        /// The number of digits in all.
        precision: u8,
        /// The number of digits after the point.
        scale: u8,
    },
    /// `NUMERIC` with no precision.
    Numeric,
    /// `TEXT`
    Text,
    /// `VARCHAR(n)`: text of at most this many characters.
    Varchar(u32),
    /// `CHAR(n)`: text whose spaces at the end do not count, with its length if that is known.
    Char(Option<u32>),
    /// `BYTEA`
    Bytes,
    /// `DATE`
    Date,
    /// `TIME`, with its places of seconds if they were declared.
    Time(Option<u8>),
    /// `TIMESTAMP`, with its places of seconds if they were declared.
    Timestamp(Option<u8>),
    /// `TIMESTAMPTZ`, with its places of seconds if they were declared.
    TimestampTz(Option<u8>),
    /// `INTERVAL`
    Interval,
    /// `UUID`
    Uuid,
    /// `JSON`, which keeps its text as it was given.
    Json,
    /// `JSONB`, which is kept in a normal form.
    Jsonb,
    /// An enum. Its values are [`Value::Text`](crate::Value::Text).
    Enum {
        /// Its name, as SQL writes it.
        name: String,
        /// Its values, in their order.
        labels: Vec<String>,
    },
    /// `INET`. Its values are text.
    Inet,
    /// `CIDR`. Its values are text.
    Cidr,
    /// `TSVECTOR`. Its values are text.
    TsVector,
    /// `FLOAT[n]`: exactly this many 32-bit floats.
    Vector(u32),
    /// `T[]`, with the type of its elements.
    List(Box<Type>),
    /// `MAP(K, V)`, with the types of its keys and of its values.
    Map(Box<Type>, Box<Type>),
    /// `STRUCT(…)`, with the name and the type of each field.
    Struct(Vec<(String, Type)>),
}

impl Type {
    /// The type that holds every value of an Arrow field.
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        Ok(Self::from_internal(&Field::from_arrow(field)?.ty))
    }

    /// The type that its values have in Arrow batches.
    pub fn to_arrow(&self) -> DataType {
        self.to_internal().to_arrow()
    }

    pub(super) fn from_internal(ty: &value::Type) -> Self {
        use value::Type as Internal;
        let nested = |field: &Field| Self::from_internal(&field.ty);
        match ty {
            Internal::Boolean => Self::Boolean,
            Internal::TinyInt => Self::TinyInt,
            Internal::SmallInt => Self::SmallInt,
            Internal::Integer => Self::Integer,
            Internal::BigInt => Self::BigInt,
            Internal::Real => Self::Real,
            Internal::Double => Self::Double,
            &Internal::Decimal { precision, scale } => Self::Decimal { precision, scale },
            Internal::Numeric => Self::Numeric,
            Internal::Text => Self::Text,
            Internal::Varchar(length) => Self::Varchar(*length),
            Internal::Char(length) => Self::Char(*length),
            Internal::Bytes => Self::Bytes,
            Internal::Date => Self::Date,
            Internal::Time => Self::Time(None),
            Internal::Timestamp => Self::Timestamp(None),
            Internal::TimestampTz => Self::TimestampTz(None),
            Internal::Rounded(clock, places) => match **clock {
                Internal::Time => Self::Time(Some(*places)),
                Internal::Timestamp => Self::Timestamp(Some(*places)),
                Internal::TimestampTz => Self::TimestampTz(Some(*places)),
                _ => Self::from_internal(clock),
            },
            Internal::Interval => Self::Interval,
            Internal::Uuid => Self::Uuid,
            Internal::Json => Self::Json,
            Internal::Jsonb => Self::Jsonb,
            Internal::Enum(found) => {
                Self::Enum { name: found.name.clone(), labels: found.labels.clone() }
            }
            Internal::Inet => Self::Inet,
            Internal::Cidr => Self::Cidr,
            Internal::TsVector => Self::TsVector,
            Internal::NoCase(length) => length.map_or(Self::Text, Self::Varchar),
            Internal::Vector(length) => Self::Vector(*length),
            Internal::List(element) => Self::List(Box::new(nested(element))),
            Internal::Map(entry) => {
                Self::Map(Box::new(nested(&entry[0])), Box::new(nested(&entry[1])))
            }
            Internal::Struct(fields) => {
                Self::Struct(fields.iter().map(|f| (f.name.clone(), nested(f))).collect())
            }
        }
    }

    pub(super) fn to_internal(&self) -> value::Type {
        use value::Type as Internal;
        let clock = |base, places: &Option<u8>| match places {
            Some(places) => Internal::Rounded(Box::new(base), *places),
            None => base,
        };
        match self {
            Self::Boolean => Internal::Boolean,
            Self::TinyInt => Internal::TinyInt,
            Self::SmallInt => Internal::SmallInt,
            Self::Integer => Internal::Integer,
            Self::BigInt => Internal::BigInt,
            Self::Real => Internal::Real,
            Self::Double => Internal::Double,
            &Self::Decimal { precision, scale } => Internal::Decimal { precision, scale },
            Self::Numeric => Internal::Numeric,
            Self::Text => Internal::Text,
            Self::Varchar(length) => Internal::Varchar(*length),
            Self::Char(length) => Internal::Char(*length),
            Self::Bytes => Internal::Bytes,
            Self::Date => Internal::Date,
            Self::Time(places) => clock(Internal::Time, places),
            Self::Timestamp(places) => clock(Internal::Timestamp, places),
            Self::TimestampTz(places) => clock(Internal::TimestampTz, places),
            Self::Interval => Internal::Interval,
            Self::Uuid => Internal::Uuid,
            Self::Json => Internal::Json,
            Self::Jsonb => Internal::Jsonb,
            Self::Enum { name, labels } => {
                let (name, labels) = (name.clone(), labels.clone());
                Internal::Enum(EnumType { id: 0, name, labels }.into())
            }
            Self::Inet => Internal::Inet,
            Self::Cidr => Internal::Cidr,
            Self::TsVector => Internal::TsVector,
            Self::Vector(length) => Internal::Vector(*length),
            Self::List(element) => Internal::list(element.to_internal()),
            Self::Map(key, value) => Internal::map(key.to_internal(), value.to_internal()),
            Self::Struct(fields) => Internal::Struct(
                fields.iter().map(|(name, ty)| Field::new(name, ty.to_internal())).collect(),
            ),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.to_internal(), f)
    }
}
