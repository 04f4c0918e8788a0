//! Which type a column of SQLite's gets, and what its values have shown.
//!
//! A column is *open* if its declared type does not say what it holds. Its values then decide:
//!
//! ```text
//! integers               BIGINT, or NUMERIC if the type has numeric affinity, as MONEY does
//! floats among them      DOUBLE, or NUMERIC while that holds them exactly
//! text, with or without numbers   TEXT
//! blobs, with or without others   BYTEA
//! ```

use crate::dumps::translate::{Affinity, Collation, Column, Kind, Spelling};
use crate::functions::sqlite::numbers::EXACT_IN_FLOAT;
use crate::functions::sqlite::time::Unit;
use crate::value::cast::{Cast, cast_value};
use crate::value::{Field, Type, Value, text};

#[derive(Clone)]
pub(super) struct Observed {
    pub affinity: Affinity,
    pub is_open: bool,
    seen: Classes,
    /// How its times, or other values of a type that SQLite lacks, were written.
    spelling: Option<Spelling>,
    /// What the numbers in a column of times count.
    pub unit: Option<Unit>,
}

/// Which classes of values a column has held.
#[derive(Clone, Copy, Default)]
struct Classes {
    integer: bool,
    /// An integer that no float holds.
    wide_integer: bool,
    real: bool,
    /// A float that no `NUMERIC` holds.
    extreme_real: bool,
    text: bool,
    blob: bool,
}

impl Observed {
    /// A column of which only its type here is known.
    pub fn of_type(ty: &Type) -> Self {
        let affinity = match ty {
            Type::Bytes => Affinity::Blob,
            _ if ty.is_text() => Affinity::Text,
            _ => Affinity::Numeric,
        };
        let seen = Classes::default();
        Self { affinity, is_open: false, seen, spelling: None, unit: None }
    }

    pub fn see(&mut self, value: &Value) {
        let seen = &mut self.seen;
        match value {
            Value::Integer(_) | Value::Double(_) if self.affinity == Affinity::Text => {
                seen.text = true
            }
            Value::Integer(whole) => {
                seen.integer = true;
                seen.wide_integer |= whole.unsigned_abs() > EXACT_IN_FLOAT;
            }
            Value::Double(float) => {
                seen.real = true;
                seen.extreme_real |= self.is_open && !fits_numeric(*float);
            }
            Value::Text(_) => seen.text = true,
            Value::Bytes(_) => seen.blob = true,
            _ => {}
        }
    }

    /// Notes the classes of the values that a query's column of type `ty` gives.
    pub fn see_type(&mut self, ty: &Type) {
        self.see(&match ty {
            Type::Bytes => Value::Bytes(Vec::new()),
            _ if ty.is_integer() || *ty == Type::Boolean => Value::Integer(0),
            _ if ty.is_float() => Value::Double(f64::MAX),
            _ if ty.is_number() => Value::Double(0.5),
            _ => Value::Text(String::new()),
        });
    }

    /// Notes the classes of the values that an expression of this `kind` gives.
    pub fn see_kind(&mut self, kind: &Kind) {
        let types: &[Type] = match kind {
            Kind::Null => &[],
            Kind::Boolean | Kind::Integer => &[Type::BigInt],
            Kind::Real => &[Type::Double],
            Kind::Numeric | Kind::Number => &[Type::BigInt, Type::Double],
            Kind::Mixed => &[Type::BigInt, Type::Text],
            Kind::Blob => &[Type::Bytes],
            Kind::Text | Kind::Typed(..) => &[Type::Text],
        };
        types.iter().for_each(|ty| self.see_type(ty));
    }

    pub fn see_spelling(&mut self, spelling: Spelling) {
        use Spelling::{Count, Padded, Template, Unknown, Usual, Varied};
        // These differ from Silt's own spelling only by the zeros that end a fraction.
        let is_padded = |spelling: &Spelling| match spelling {
            Template(template) => template.ends_with("S") && template.contains(" HH24:MI:SS."),
            other => matches!(other, Usual | Padded),
        };
        self.spelling = Some(match (self.spelling.take(), spelling) {
            (None, new) => new,
            (Some(old), new) if old == new => new,
            (Some(Count(_) | Unknown), _) | (_, Count(_) | Unknown) => Unknown,
            (Some(old), new) if is_padded(&old) && is_padded(&new) => Padded,
            _ => Varied,
        });
    }

    /// The type that holds all that an open column has been given, if it has been given anything.
    pub fn wanted_type(&self) -> Option<Type> {
        let Classes { integer, wide_integer, real, extreme_real, text, blob } = self.seen;
        Some(match () {
            () if !self.is_open => return None,
            () if blob => Type::Bytes,
            () if text => Type::Text,
            () if !integer && !real => return None,
            () if self.affinity == Affinity::Numeric && !extreme_real => Type::Numeric,
            () if !real => Type::BigInt,
            () if wide_integer => Type::Text,
            () => Type::Double,
        })
    }

    /// What the user should know, if `ty` holds some of the values only as their text or bytes.
    pub fn mixture(&self, ty: &Type) -> Option<&'static str> {
        let has_numbers = self.seen.integer || self.seen.real;
        match ty {
            Type::Text | Type::NoCase(_) if has_numbers => {
                Some("holds its numbers as text, since it is TEXT")
            }
            Type::Bytes if has_numbers || self.seen.text && self.seen.blob => {
                Some("holds all its values as bytes, since it is BYTEA")
            }
            _ => None,
        }
    }

    pub fn column(&self, field: &Field) -> Column {
        let (ty, seen) = (field.ty.base(), self.seen);
        let typed = |spelling| Kind::Typed(ty.clone(), spelling);
        let kind = match ty {
            Type::Boolean if seen.text => typed(Spelling::Unknown),
            Type::Boolean => Kind::Boolean,
            Type::Bytes if seen.text || seen.integer || seen.real => typed(Spelling::Unknown),
            Type::Bytes => Kind::Blob,
            Type::Decimal { .. } => Kind::Numeric,
            Type::Double if self.is_open && self.affinity == Affinity::Numeric => Kind::Numeric,
            Type::Double if self.is_open && seen.integer => Kind::Number,
            _ if ty.is_float() => Kind::Real,
            _ if ty.is_integer() => Kind::Integer,
            _ if ty.is_text() && (seen.integer || seen.real) => Kind::Mixed,
            // With no type and no values yet, it may be meant for numbers.
            _ if ty.is_text() && self.affinity == Affinity::Blob && !seen.text => Kind::Mixed,
            _ if ty.is_text() => Kind::Text,
            _ => typed(self.spelling.clone().unwrap_or(Spelling::Usual)),
        };
        Column {
            name: field.name.clone(),
            kind,
            affinity: self.affinity,
            collation: match field.ty {
                Type::NoCase(_) => Collation::NoCase,
                _ => Collation::Binary,
            },
        }
    }
}

/// Whether a `NUMERIC` holds the digits of `float`, or its first 15, after which noise begins.
fn fits_numeric(float: f64) -> bool {
    let stored = text::number(&format!("{float:.14e}")).and_then(|digits| {
        let stored = cast_value(digits, &Type::Numeric, Cast::Explicit)?;
        cast_value(stored, &Type::Double, Cast::Explicit)
    });
    matches!(stored, Ok(Value::Double(kept)) if (kept - float).abs() <= float.abs() * 1e-14)
}
