//! What each way of writing a type means.

use std::sync::Arc;

use sqlparser::ast::{
    ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, ObjectName, StructField,
    TimezoneInfo,
};

use super::names::{last_part, qualify};
use crate::catalog::{Catalog, ObjectId, UserType};
use crate::error::{Error, Result};
use crate::value::{Field, Type, same_name};

/// The name of what `NUMERIC` means in stored SQL of the first edition: a `DECIMAL(38,10)`, but for
/// a cast of a number, which keeps its digits.
pub(crate) const FIXED_NUMERIC: &str = "FIXED_NUMERIC";
const MAX_VECTOR_LENGTH: u64 = 65_535;

/// The built-in type that `written` names.
pub(crate) fn sql_type(written: &DataType) -> Result<Type> {
    type_in(&Catalog::default(), written)
}

/// The type of the values that `written` names, and their domain if it names one.
pub(crate) fn declared_type(
    catalog: &Catalog,
    written: &DataType,
) -> Result<(Type, Option<ObjectId>)> {
    match written {
        DataType::Custom(name, modifiers)
            if let Some(found) = user_type(catalog, name).filter(|_| modifiers.is_empty()) =>
        {
            Ok((found.ty.clone(), found.domain.as_ref().map(|_| found.id)))
        }
        _ => Ok((type_in(catalog, written)?, None)),
    }
}

pub(crate) fn user_type<'a>(catalog: &'a Catalog, name: &ObjectName) -> Option<&'a Arc<UserType>> {
    catalog.user_type(qualify(name).ok()?)
}

fn type_in(catalog: &Catalog, written: &DataType) -> Result<Type> {
    use DataType as D;
    let inner_type = |inner: &DataType| type_in(catalog, inner);
    Ok(match written {
        D::Bool | D::Boolean => Type::Boolean,
        D::TinyInt(_) => Type::TinyInt,
        D::SmallInt(_) | D::Int2(_) => Type::SmallInt,
        D::Int(_) | D::Integer(_) | D::Int4(_) | D::MediumInt(_) => Type::Integer,
        D::BigInt(_) | D::Int8(_) | D::Int64 => Type::BigInt,
        D::Real | D::Float4 | D::Float(ExactNumberInfo::Precision(1..=24)) => Type::Real,
        D::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53))
        | D::Double(ExactNumberInfo::None)
        | D::DoublePrecision
        | D::Float8
        | D::Float64 => Type::Double,
        D::Decimal(size) | D::Numeric(size) | D::Dec(size) => decimal(size)?,
        D::Text | D::TinyText | D::MediumText | D::LongText | D::String(None) => Type::Text,
        D::Clob(_) | D::CharacterLargeObject(_) | D::CharLargeObject(_) => Type::Text,
        D::Char(None) | D::Character(None) => Type::Char(Some(1)),
        D::Char(Some(length)) | D::Character(Some(length)) => match length {
            CharacterLength::IntegerLength { length, .. } => {
                Type::Char(Some(text_length(*length)?))
            }
            CharacterLength::Max => Type::Text,
        },
        D::Varchar(length)
        | D::Nvarchar(length)
        | D::CharacterVarying(length)
        | D::CharVarying(length) => match length {
            Some(CharacterLength::IntegerLength { length, .. }) => {
                Type::Varchar(text_length(*length)?)
            }
            Some(CharacterLength::Max) | None => Type::Text,
        },
        D::Bytea | D::Blob(_) | D::TinyBlob | D::MediumBlob | D::LongBlob => Type::Bytes,
        D::Binary(None) | D::Varbinary(_) | D::Bytes(None) => Type::Bytes,
        D::Date => Type::Date,
        D::Time(places, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            with_precision(Type::Time, *places)
        }
        D::Timestamp(places, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
            with_precision(Type::TimestampTz, *places)
        }
        D::Timestamp(places, _) | D::Datetime(places) => with_precision(Type::Timestamp, *places),
        D::Interval { fields: None, precision: None | Some(6) } => Type::Interval,
        D::Uuid => Type::Uuid,
        D::JSON => Type::Json,
        D::JSONB => Type::Jsonb,
        D::TsVector => Type::TsVector,
        D::Array(ArrayElemTypeDef::SquareBracket(element, Some(length)))
            if matches!(inner_type(element)?, Type::Real) || matches!(**element, D::Float(_)) =>
        {
            vector(*length)?
        }
        D::Array(
            ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::AngleBracket(element),
        ) => Type::list(inner_type(element)?),
        D::Map(key, value) => match inner_type(key)? {
            key if key.is_key() => Type::map(key, inner_type(value)?),
            key => return Err(Error::invalid(format!("a map's keys cannot be of type {key}"))),
        },
        D::Struct(fields, _) => structure(catalog, fields)?,
        D::Custom(name, modifiers)
            if let Some(found) = user_type(catalog, name).filter(|_| modifiers.is_empty()) =>
        {
            if found.domain.is_some() {
                return Err(Error::unsupported(format!(
                    "the domain {name} cannot be inside a list, a map or a struct; use {}",
                    found.ty
                )));
            }
            found.ty.clone()
        }
        D::Custom(name, modifiers) => {
            named(catalog, last_part(name).map_or("", |ident| &ident.value), modifiers)?
        }
        _ => return Err(Error::unsupported(format!("type {written} is not supported"))),
    })
}

/// The types that the parser has no keyword for.
fn named(catalog: &Catalog, name: &str, modifiers: &[String]) -> Result<Type> {
    let size = match modifiers {
        [size] => size.parse::<u64>().ok(),
        _ => None,
    };
    Ok(match (name.to_lowercase().as_str(), size) {
        ("nchar" | "bpchar", Some(length)) => Type::Char(Some(text_length(length)?)),
        ("varchar2", Some(length)) => Type::Varchar(text_length(length)?),
        ("vector", Some(length)) => vector(length)?,
        _ if !modifiers.is_empty() => {
            return Err(Error::not_found(format!(
                "type {name}({}) not found",
                modifiers.join(",")
            )));
        }
        ("bool", _) => Type::Boolean,
        ("float4", _) => Type::Real,
        ("int2" | "smallserial" | "serial2", _) => Type::SmallInt,
        ("int4" | "serial" | "serial4", _) => Type::Integer,
        ("int8" | "bigserial" | "serial8", _) => Type::BigInt,
        ("int1", _) => Type::TinyInt,
        ("double" | "float8", _) => Type::Double,
        ("text" | "ntext" | "name", _) => Type::Text,
        ("bpchar", _) => Type::Char(None),
        ("inet", _) => Type::Inet,
        ("cidr", _) => Type::Cidr,
        ("tsvector", _) => Type::TsVector,
        _ if same_name(name, FIXED_NUMERIC) => Type::Decimal { precision: 38, scale: 10 },
        _ => {
            let known = "BOOLEAN TINYINT SMALLINT INTEGER BIGINT REAL DOUBLE FLOAT DECIMAL NUMERIC \
                TEXT VARCHAR CHAR BYTEA BLOB DATE TIME TIMESTAMP TIMESTAMPTZ INTERVAL UUID JSON \
                JSONB SERIAL INET CIDR TSVECTOR";
            let defined = catalog.user_types().map(|found| found.name.as_str());
            let what = format!("type \"{name}\" not found");
            return Err(Error::unknown_name(what, name, known.split_whitespace().chain(defined)));
        }
    })
}

fn decimal(size: &ExactNumberInfo) -> Result<Type> {
    let (precision, scale) = match *size {
        ExactNumberInfo::None => return Ok(Type::Numeric),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=38), Ok(scale)) if scale <= precision => {
            Ok(Type::Decimal { precision, scale })
        }
        _ => Err(Error::invalid(format!(
            "DECIMAL({precision},{scale}) needs a precision from 1 to 38, \
             and a scale from 0 to the precision"
        ))),
    }
}

/// The length of a `VARCHAR` or a `CHAR`.
fn text_length(length: u64) -> Result<u32> {
    u32::try_from(length).ok().filter(|length| *length > 0).ok_or_else(|| {
        Error::invalid(format!(
            "VARCHAR and CHAR need a length from 1 to {}, not {length}",
            u32::MAX
        ))
    })
}

/// Every time has at most six places of seconds, so more than five need no rounding.
fn with_precision(ty: Type, places: Option<u64>) -> Type {
    match places {
        Some(places @ 0..=5) => Type::Rounded(Box::new(ty), places as u8),
        _ => ty,
    }
}

/// Whether `written` is a decimal type with no precision.
pub(crate) fn is_unsized_decimal(written: &DataType) -> bool {
    match written {
        DataType::Custom(name, _) => same_name(&name.to_string(), FIXED_NUMERIC),
        _ => matches!(sql_type(written), Ok(Type::Numeric)),
    }
}

fn vector(length: u64) -> Result<Type> {
    match length {
        1..=MAX_VECTOR_LENGTH => Ok(Type::Vector(length as u32)),
        _ => Err(Error::invalid(format!(
            "FLOAT[{length}] needs a length from 1 to {MAX_VECTOR_LENGTH}"
        ))),
    }
}

fn structure(catalog: &Catalog, written: &[StructField]) -> Result<Type> {
    let mut fields: Vec<Field> = Vec::new();
    for field in written {
        let Some(name) = &field.field_name else {
            return Err(Error::syntax(format!("struct field \"{field}\" needs a name and a type")));
        };
        if field.options.is_some() {
            return Err(Error::unsupported("OPTIONS on a struct field is not supported"));
        }
        if fields.iter().any(|other| same_name(&other.name, &name.value)) {
            return Err(Error::syntax(format!("struct field \"{}\" is named twice", name.value)));
        }
        fields.push(Field::new(&name.value, type_in(catalog, &field.field_type)?));
    }
    if fields.is_empty() {
        return Err(Error::syntax("a struct needs at least one field"));
    }
    Ok(Type::Struct(fields))
}

/// How text is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Collation {
    /// By its bytes, as is usual in Silt.
    Binary,
    /// SQLite's `NOCASE`, which ignores the case of ASCII letters.
    NoCase,
}

pub(crate) fn collation(written: &ObjectName) -> Result<Collation> {
    match last_part(written).map(|name| name.value.to_lowercase()).as_deref() {
        Some("c" | "posix" | "binary" | "ucs_basic" | "default") => Ok(Collation::Binary),
        Some("nocase") => Ok(Collation::NoCase),
        _ => Err(Error::unsupported(format!(
            "COLLATE {written} is not supported; there are \"C\" and NOCASE"
        ))),
    }
}
