//! SQL types, and the one Arrow type that stands for each.
//!
//! Some types only narrow another, their [base](Type::base): a cast brings each value to one form,
//! and from then on it is stored, sorted and compared like any value of the base.
//!
//! ```text
//! CHAR(n)        TEXT             no spaces at the end
//! NUMERIC        DECIMAL(38,18)   never rounded to fit, and shown without padding zeros
//! JSONB          JSON             in the normal form
//! TIMESTAMP(p)   TIMESTAMP        rounded; likewise TIME(p) and TIMESTAMPTZ(p)
//! ```
//!
//! Enums, `INET`, `CIDR` and `TSVECTOR` are stored as text in one form too, so equal values have
//! equal text. But they are [opaque](Type::is_opaque): the order of that text, and what functions
//! make of it, mean nothing.
//!
//! Text with `COLLATE NOCASE` is stored as it was written, so equal values may differ in their bytes.
//!
//! In a query, a field's metadata *marks* the types that share their Arrow type with another and
//! yet behave differently. Lengths and a time's precision matter only to a cast, and are dropped.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Fields, IntervalUnit, TimeUnit};

use super::decimal::{MAX_PRECISION, NUMERIC_SCALE};
use super::{EnumType, Value};
use crate::error::{Error, Result};

const EXTENSION_KEY: &str = "ARROW:extension:name";
const JSON_EXTENSION: &str = "arrow.json";
/// The metadata that tells a type from its base. Its value is the type's name.
const MARK_KEY: &str = "silt.type";
/// The metadata that has the name and the labels of an enum.
const ENUM_KEY: &str = "silt.enum";

/// Names keep their letter case and match without it.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.to_lowercase() == b.to_lowercase()
}

/// What identifies a column or a nested field through renames. A table never uses one twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FieldId(pub u32);

/// A column, or a part of a nested type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    /// Zero until the field joins a table.
    pub id: FieldId,
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
    /// What rows that are older than the field hold in it.
    pub initial: Value,
}

impl Field {
    /// A nullable field that belongs to no table yet.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { id: FieldId(0), name: name.into(), ty, nullable: true, initial: Value::Null }
    }

    /// The field as queries see it. JSON is text that carries Arrow's JSON extension name.
    pub fn to_arrow(&self) -> ArrowField {
        let mut metadata = HashMap::new();
        if self.ty.is_json() {
            metadata.insert(EXTENSION_KEY.into(), JSON_EXTENSION.into());
        }
        let mark = match self.ty {
            Type::Char(_) => Some("bpchar"),
            Type::Numeric => Some("numeric"),
            Type::Jsonb => Some("jsonb"),
            Type::Inet => Some("inet"),
            Type::Cidr => Some("cidr"),
            Type::TsVector => Some("tsvector"),
            Type::NoCase(_) => Some("nocase"),
            _ => None,
        };
        metadata.extend(mark.map(|mark| (MARK_KEY.into(), mark.into())));
        if let Type::Enum(definition) = &self.ty {
            metadata.insert(ENUM_KEY.into(), definition.to_json());
        }
        ArrowField::new(&self.name, self.ty.to_arrow(), self.nullable).with_metadata(metadata)
    }

    /// A nullable field of the SQL type that holds every value of an Arrow field.
    pub fn from_arrow(field: &ArrowField) -> Result<Self> {
        let note = |key| field.metadata().get(key).map(String::as_str);
        let ty = match (Type::from_arrow(field.data_type())?, note(MARK_KEY)) {
            (Type::Text, Some("bpchar")) => Type::Char(None),
            (Type::Text, Some("jsonb")) => Type::Jsonb,
            (Type::Text, Some("inet")) => Type::Inet,
            (Type::Text, Some("cidr")) => Type::Cidr,
            (Type::Text, Some("tsvector")) => Type::TsVector,
            (Type::Text, Some("nocase")) => Type::NoCase(None),
            (Type::Text, _) if let Some(found) = note(ENUM_KEY).and_then(EnumType::from_json) => {
                Type::Enum(Arc::new(found))
            }
            (Type::Text, _) if note(EXTENSION_KEY) == Some(JSON_EXTENSION) => Type::Json,
            (ty, Some("numeric")) if ty == *Type::Numeric.base() => Type::Numeric,
            (ty, _) => ty,
        };
        Ok(Self::new(field.name(), ty))
    }

    /// Nested fields are nullable to Arrow, so that `NOT NULL` does not make types differ.
    fn nested_arrow(&self, name: &str) -> ArrowField {
        self.to_arrow().with_name(name).with_nullable(true)
    }
}

/// A SQL type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    /// Text of at most this many characters.
    Varchar(u32),
    Bytes,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Uuid,
    Json,
    /// Text of at most this many characters, whose spaces at the end are dropped.
    Char(Option<u32>),
    /// `NUMERIC` with no precision.
    Numeric,
    Jsonb,
    /// A time or a timestamp with this many places of seconds.
    Rounded(Box<Type>, u8),
    Enum(Arc<EnumType>),
    Inet,
    Cidr,
    TsVector,
    /// Text of at most this many characters, whose ASCII letters compare without their case.
    NoCase(Option<u32>),
    /// Exactly this many 32-bit floats.
    Vector(u32),
    List(Box<Field>),
    /// The key, then the value.
    Map(Box<[Field; 2]>),
    Struct(Vec<Field>),
}

impl Type {
    pub fn list(element: Self) -> Self {
        Self::List(Box::new(Field::new("element", element)))
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new([Field::new("key", key), Field::new("value", value)]))
    }

    /// The type that this one narrows, or else itself.
    pub fn base(&self) -> &Self {
        match self {
            Self::Char(_) | Self::NoCase(_) => &Self::Text,
            Self::Enum(_) | Self::Inet | Self::Cidr | Self::TsVector => &Self::Text,
            Self::Numeric => &Self::Decimal { precision: MAX_PRECISION, scale: NUMERIC_SCALE },
            Self::Jsonb => &Self::Json,
            Self::Rounded(clock, _) => clock,
            other => other,
        }
    }

    /// Whether it takes a mark to tell an array of this type from one of plain text or decimals.
    pub fn is_marked(&self) -> bool {
        matches!(self, Self::Json | Self::Jsonb | Self::Char(_) | Self::Numeric | Self::NoCase(_))
            || self.is_opaque()
    }

    /// Whether its values are held as text, and yet are not text to SQL.
    pub fn is_opaque(&self) -> bool {
        matches!(self, Self::Enum(_) | Self::Inet | Self::Cidr | Self::TsVector)
    }

    /// Whether `test` holds for this type or for one at any depth inside it.
    pub fn contains(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.ty.contains(test))
    }

    /// Calls `change` with each type at any depth that has none inside it.
    pub fn change_leaves(&mut self, change: &mut dyn FnMut(&mut Self)) {
        if self.children().is_empty() {
            return change(self);
        }
        self.children_mut().iter_mut().for_each(|child| child.ty.change_leaves(change));
    }

    /// The type that shares its Arrow type with this one, and needs no mark.
    pub fn unmarked(&self) -> &Self {
        if self.is_json() { &Self::Text } else { self.base() }
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_) | Self::NoCase(_))
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::Json | Self::Jsonb)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self.base(), Self::Decimal { .. })
    }

    /// The digits before and after the point that an exact number can have.
    pub fn digits(&self) -> Option<(u8, u8)> {
        Some(match *self.base() {
            Self::TinyInt => (3, 0),
            Self::SmallInt => (5, 0),
            Self::Integer => (10, 0),
            Self::BigInt => (19, 0),
            Self::Decimal { precision, scale } => (precision.saturating_sub(scale), scale),
            _ => return None,
        })
    }

    /// Whether it may be in a key or an index, or be a map's key. Equal values of JSON, or of
    /// text without case, may differ in their bytes.
    pub fn is_key(&self) -> bool {
        self.is_scalar() && !self.is_json() && !matches!(self, Self::NoCase(_))
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Vector(_) | Self::List(_) | Self::Map(_) | Self::Struct(_))
    }

    /// The fields directly inside this type.
    pub fn children(&self) -> &[Field] {
        match self {
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => &entry[..],
            Self::Struct(fields) => fields,
            _ => &[],
        }
    }

    pub fn children_mut(&mut self) -> &mut [Field] {
        match self {
            Self::List(element) => std::slice::from_mut(element),
            Self::Map(entry) => &mut entry[..],
            Self::Struct(fields) => fields,
            _ => &mut [],
        }
    }

    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Text | Self::Varchar(_) | Self::Json => DataType::Utf8View,
            Self::Enum(_) | Self::Inet | Self::Cidr | Self::TsVector | Self::NoCase(_) => {
                DataType::Utf8View
            }
            Self::Char(_) | Self::Numeric | Self::Jsonb | Self::Rounded(..) => {
                self.base().to_arrow()
            }
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Vector(n) => DataType::new_fixed_size_list(DataType::Float32, *n as i32, true),
            Self::List(element) => DataType::List(Arc::new(element.nested_arrow("item"))),
            Self::Map(entry) => {
                let key = entry[0].nested_arrow("key").with_nullable(false);
                let fields = Fields::from(vec![key, entry[1].nested_arrow("value")]);
                DataType::Map(Arc::new(ArrowField::new_struct("entries", fields, false)), false)
            }
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|f| f.nested_arrow(&f.name)).collect())
            }
        }
    }

    /// The SQL type for the values of an Arrow type. A column of untyped nulls is text.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        use DataType as A;
        Ok(match data_type {
            A::Boolean => Self::Boolean,
            A::Int8 => Self::TinyInt,
            A::Int16 | A::UInt8 => Self::SmallInt,
            A::Int32 | A::UInt16 => Self::Integer,
            A::Int64 | A::UInt32 => Self::BigInt,
            A::UInt64 => Self::Decimal { precision: 20, scale: 0 },
            A::Float16 | A::Float32 => Self::Real,
            A::Float64 => Self::Double,
            A::Decimal32(p, s) | A::Decimal64(p, s) | A::Decimal128(p, s) | A::Decimal256(p, s) => {
                let precision = p.saturating_add((*s).min(0).unsigned_abs()).min(MAX_PRECISION);
                Self::Decimal { precision, scale: (*s).clamp(0, 38) as u8 }
            }
            A::Null | A::Utf8 | A::LargeUtf8 | A::Utf8View => Self::Text,
            A::FixedSizeBinary(16) => Self::Uuid,
            A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => Self::Bytes,
            A::Date32 | A::Date64 => Self::Date,
            A::Time32(_) | A::Time64(_) => Self::Time,
            A::Timestamp(_, None) => Self::Timestamp,
            A::Timestamp(_, Some(_)) => Self::TimestampTz,
            A::Interval(_) | A::Duration(_) => Self::Interval,
            A::FixedSizeList(item, n) if item.data_type() == &A::Float32 && *n > 0 => {
                Self::Vector(*n as u32)
            }
            A::List(item)
            | A::LargeList(item)
            | A::ListView(item)
            | A::LargeListView(item)
            | A::FixedSizeList(item, _) => Self::list(Field::from_arrow(item)?.ty),
            A::Map(entries, _) => match Field::from_arrow(entries)?.ty.children() {
                [key, value] => Self::map(key.ty.clone(), value.ty.clone()),
                _ => return Err(Error::invalid("a map's entries must have two fields")),
            },
            A::Struct(fields) if !fields.is_empty() => {
                Self::Struct(fields.iter().map(|f| Field::from_arrow(f)).collect::<Result<_>>()?)
            }
            A::Dictionary(_, values) => Self::from_arrow(values)?,
            A::RunEndEncoded(_, values) => Field::from_arrow(values)?.ty,
            A::Struct(_) | A::Union(..) => {
                return Err(Error::unsupported(format!("Arrow's {data_type} has no SQL type")));
            }
        })
    }
}

/// The type as it is written in SQL.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::TinyInt => "TINYINT",
            Self::SmallInt => "SMALLINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::Real => "REAL",
            Self::Double => "DOUBLE",
            Self::Text => "TEXT",
            Self::Bytes => "BYTEA",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampTz => "TIMESTAMPTZ",
            Self::Interval => "INTERVAL",
            Self::Uuid => "UUID",
            Self::Json => "JSON",
            Self::Jsonb => "JSONB",
            Self::Numeric => "NUMERIC",
            Self::Char(None) => "BPCHAR",
            Self::Enum(definition) => &definition.name,
            Self::Inet => "INET",
            Self::Cidr => "CIDR",
            Self::TsVector => "TSVECTOR",
            Self::NoCase(None) => "TEXT COLLATE NOCASE",
            Self::NoCase(Some(n)) => return write!(f, "VARCHAR({n}) COLLATE NOCASE"),
            Self::Char(Some(n)) => return write!(f, "CHAR({n})"),
            Self::Rounded(clock, places) => return write!(f, "{clock}({places})"),
            Self::Decimal { precision, scale } => return write!(f, "DECIMAL({precision},{scale})"),
            Self::Varchar(n) => return write!(f, "VARCHAR({n})"),
            Self::Vector(n) => return write!(f, "FLOAT[{n}]"),
            Self::List(element) => return write!(f, "{}[]", element.ty),
            Self::Map(entry) => return write!(f, "MAP({}, {})", entry[0].ty, entry[1].ty),
            Self::Struct(fields) => {
                let field = |x: &Field| format!("\"{}\" {}", x.name.replace('"', "\"\""), x.ty);
                let fields: Vec<_> = fields.iter().map(field).collect();
                return write!(f, "STRUCT({})", fields.join(", "));
            }
        })
    }
}
