//! The forms of a function, and the choice among them by the types of the arguments.

use arrow::array::ArrayRef;

use super::batch::Batch;
use crate::error::Result;
use crate::value::{Type, Value};

/// What a parameter takes. Each is named after the kind of [`Value`] that the body is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Param {
    Any,
    Boolean,
    Integer,
    Double,
    /// A decimal of any precision and scale.
    Decimal,
    Text,
    Bytes,
    Date,
    Time,
    /// Also a `TIMESTAMPTZ`, as its time in UTC.
    Timestamp,
    TimestampTz,
    Interval,
    Json,
    /// A list of any type, or a vector.
    List,
}

impl Param {
    /// How far an argument is from fitting exactly, if it fits. The order is PostgreSQL's.
    fn distance(self, argument: &Type) -> Option<u32> {
        let argument = argument.base();
        Some(match (self, argument) {
            (Self::Any, _) => 5,
            (Self::Decimal, Type::Decimal { .. }) => 0,
            (Self::List, Type::List(_) | Type::Vector(_)) => 0,
            (Self::List, _) => return None,
            (Self::Integer, ty) if ty.is_integer() => 0,
            (Self::Double, ty) if ty.is_number() => u32::from(!ty.is_float()),
            (Self::Decimal, ty) if ty.is_integer() => 2,
            (Self::Timestamp | Self::TimestampTz, Type::Date)
            | (Self::Timestamp, Type::TimestampTz)
            | (Self::TimestampTz, Type::Timestamp)
            | (Self::Interval, Type::Time)
            | (Self::Text, Type::Json)
            | (Self::Json, Type::Text) => 2,
            _ if self.target(None) == *argument => 0,
            _ => return None,
        })
    }

    /// The type that an argument is converted to.
    pub fn target(self, argument: Option<&Type>) -> Type {
        match (self, argument) {
            (Self::Any | Self::List, Some(ty))
            | (Self::Decimal, Some(ty @ (Type::Decimal { .. } | Type::Numeric))) => ty.clone(),
            (Self::Decimal, Some(_)) => Type::Decimal { precision: 19, scale: 0 },
            (Self::Decimal, None) => Type::Decimal { precision: 38, scale: 16 },
            (Self::List, None) => Type::list(Type::Text),
            (Self::Any | Self::Text, _) => Type::Text,
            (Self::Boolean, _) => Type::Boolean,
            (Self::Integer, _) => Type::BigInt,
            (Self::Double, _) => Type::Double,
            (Self::Bytes, _) => Type::Bytes,
            (Self::Date, _) => Type::Date,
            (Self::Time, _) => Type::Time,
            (Self::Timestamp, _) => Type::Timestamp,
            (Self::TimestampTz, _) => Type::TimestampTz,
            (Self::Interval, _) => Type::Interval,
            (Self::Json, _) => Type::Json,
        }
    }
}

/// What is known of an argument before the query runs.
pub(super) struct Argument {
    /// `None` for a `NULL` or a quoted literal.
    pub ty: Option<Type>,
    pub constant: Option<Value>,
}

/// The type of a result.
#[derive(Clone, Debug)]
pub(super) enum Returns {
    Always(Type),
    Derived(fn(&[Argument]) -> Result<Type>),
}

impl From<Type> for Returns {
    fn from(ty: Type) -> Self {
        Self::Always(ty)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Body {
    /// Computes one row. Its result is cast to the function's type, which checks its range.
    Row(fn(&[Value]) -> Result<Value>),
    /// Computes many rows, for speed.
    Batch(fn(&Batch) -> Result<ArrayRef>),
}

/// One form of a function.
#[derive(Clone, Debug)]
pub(super) struct Overload {
    params: &'static [Param],
    /// Whether the last parameter may be given any number of times, or not at all.
    variadic: bool,
    /// Whether a null argument gives a null without a look at the others.
    pub strict: bool,
    pub returns: Returns,
    pub body: Body,
}

/// A form that computes a row at a time: `row!([Text(s), Integer(n)], Type::Text, Ok(...))`.
macro_rules! row {
    ([$($kind:ident($binding:pat)),*], $returns:expr, $body:expr) => {
        $crate::functions::overload::Overload::row(
            &[$($crate::functions::overload::Param::$kind),*],
            $returns,
            |args| match args {
                [$($crate::value::Value::$kind($binding)),*] => $body,
                _ => Err($crate::error::Error::internal("a function's arguments were not converted")),
            },
        )
    };
}
pub(super) use row;

impl Overload {
    pub fn row(
        params: &'static [Param],
        returns: impl Into<Returns>,
        body: fn(&[Value]) -> Result<Value>,
    ) -> Self {
        Self {
            params,
            variadic: false,
            strict: true,
            returns: returns.into(),
            body: Body::Row(body),
        }
    }

    pub fn batch(
        params: &'static [Param],
        returns: impl Into<Returns>,
        body: fn(&Batch) -> Result<ArrayRef>,
    ) -> Self {
        let body = Body::Batch(body);
        Self { params, variadic: false, strict: true, returns: returns.into(), body }
    }

    pub fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    pub fn taking_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    pub fn params(&self) -> impl Iterator<Item = Param> {
        let repeated = self.params.last().filter(|_| self.variadic);
        self.params.iter().chain(repeated.into_iter().cycle()).copied()
    }

    /// The form that fits best. Among equals the first wins.
    pub fn choose<'a>(forms: &'a [Self], arguments: &[Option<Type>]) -> Option<&'a Self> {
        let fitting = forms.iter().filter_map(|form| Some((form.distance(arguments)?, form)));
        fitting.min_by_key(|(distance, _)| *distance).map(|(_, form)| form)
    }

    fn distance(&self, arguments: &[Option<Type>]) -> Option<u32> {
        let (given, wanted) = (arguments.len(), self.params.len());
        if given != wanted && !(self.variadic && given + 1 >= wanted) {
            return None;
        }
        let distance = |(param, argument): (Param, &Option<Type>)| match argument {
            Some(ty) => param.distance(ty).map(|distance| distance * 10),
            None => Some(u32::from(param != Param::Text)),
        };
        self.params().zip(arguments).map(distance).sum()
    }

    /// The parameters, for a message.
    pub fn describe(&self) -> String {
        let names: Vec<_> = self.params.iter().map(|p| format!("{p:?}").to_uppercase()).collect();
        format!("({}{})", names.join(", "), if self.variadic { ", ..." } else { "" })
    }
}
