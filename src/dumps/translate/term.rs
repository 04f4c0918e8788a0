//! A translated expression, what SQLite would hold in it, and SQLite's conversions of that.
//!
//! In SQLite each value has its own class, so one expression can be an integer in one row and a
//! float or a text in the next. Here it has one type. A [`Term`] then carries a second expression,
//! its *test*, which tells the classes apart in the few places where they behave differently.

use std::fmt::Display;

use sqlparser::ast;

use crate::error::{Error, Result};
use crate::functions::offered::HELPER_SCHEMA;
use crate::functions::sqlite::numbers;
use crate::functions::sqlite::time::Unit;
use crate::value::{Type, Value, text};

/// A test repeats its operands, so it can double at each level. A longer one is given up.
const MAX_TEST: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    /// SQLite's 0 and 1, as a `BOOLEAN`.
    Boolean,
    Integer,
    Real,
    /// A number that is an integer exactly if it is whole, as in a `NUMERIC` column.
    Numeric,
    /// An integer or a float. The test, if there is one, holds for an integer.
    Number,
    Text,
    /// A text or a number, as text. The test, if there is one, holds for a number.
    Mixed,
    Blob,
    /// A type that SQLite lacks, such as `TIMESTAMP`, and how its values were written there.
    Typed(Type, Spelling),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Spelling {
    /// As Silt writes them.
    Usual,
    /// As `to_char` writes them with this template.
    Template(String),
    /// As Silt writes them, but for zeros at the end of a fraction. So they compare alike.
    Padded,
    /// In several of the forms that SQLite's date functions read.
    Varied,
    Count(Unit),
    Unknown,
}

/// What SQLite converts the other side of a comparison to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Affinity {
    None,
    /// As `None`, of a text that never looks like a number, such as a date.
    NoneOfWords,
    /// That of a column with no type, which is not converted to text either.
    Blob,
    Text,
    Numeric,
}

/// How text compares. A `COLLATE` in an expression overrides that of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Collation {
    Unset,
    Binary,
    NoCase,
    ExplicitBinary,
    ExplicitNoCase,
}

/// A column of a table or of a query.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub kind: Kind,
    pub affinity: Affinity,
    pub collation: Collation,
}

#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// It needs no brackets to be an operand. A text is plain `TEXT`, whatever its `collation`.
    pub sql: String,
    pub kind: Kind,
    pub affinity: Affinity,
    pub collation: Collation,
    pub test: Option<String>,
    pub literal: Option<Value>,
}

pub(super) fn refusal(what: impl Display) -> Error {
    let what = text::excerpt(&what.to_string());
    Error::unsupported(format!("SQLite's {what} has no translation"))
}

/// A call of the helper `sqlite_NAME`.
pub(super) fn helper(name: &str, args: &[&str]) -> String {
    format!("{HELPER_SCHEMA}.sqlite_{name}({})", args.join(", "))
}

/// sqlparser would print some texts with quotes wrongly, unless they have escapes.
pub(super) fn string(text: &str) -> String {
    match text.contains('\'') {
        true => ast::Value::EscapedStringLiteral(text.into()).to_string(),
        false => format!("'{text}'"),
    }
}

/// `sql`, which is a text that ignores case, as one that does not. SQLite's functions drop a
/// column's collation, where Silt's may pass it on.
pub(super) fn plain_text(sql: &str) -> String {
    format!("({sql} COLLATE BINARY)")
}

impl Collation {
    /// `sql`, which is a plain text, as one that compares in this way.
    pub(super) fn applied_to(self, sql: &str) -> String {
        // A column itself, unlike an expression, can use its index and be grouped by.
        match sql.strip_prefix('(').and_then(|sql| sql.strip_suffix(" COLLATE BINARY)")) {
            _ if !self.ignores_case() => sql.into(),
            Some(original) => original.into(),
            None => format!("(({sql}) COLLATE NOCASE)"),
        }
    }

    pub(super) fn is_explicit(self) -> bool {
        matches!(self, Self::ExplicitBinary | Self::ExplicitNoCase)
    }

    pub(super) fn ignores_case(self) -> bool {
        matches!(self, Self::NoCase | Self::ExplicitNoCase)
    }
}

impl Kind {
    pub(super) fn is_number(&self) -> bool {
        matches!(self, Self::Integer | Self::Real | Self::Numeric | Self::Number)
    }
}

impl Column {
    /// The column, where `sql` names it.
    pub(super) fn term(&self, sql: String) -> Term {
        let sql = match self.kind {
            Kind::Null => "NULL".into(),
            Kind::Text | Kind::Mixed if self.collation.ignores_case() => plain_text(&sql),
            _ => sql,
        };
        let term = Term::new(sql, self.kind.clone());
        Term { affinity: self.affinity, collation: self.collation, ..term }
    }
}

impl Term {
    pub(super) fn new(sql: String, kind: Kind) -> Self {
        let (affinity, collation) = (Affinity::None, Collation::Unset);
        Self { sql, kind, affinity, collation, test: None, literal: None }
    }

    pub(super) fn with_test(self, test: Option<String>) -> Self {
        Self { test: test.filter(|test| test.len() <= MAX_TEST), ..self }
    }

    pub fn of(value: Value) -> Self {
        let (sql, kind) = match &value {
            Value::Boolean(flag) => (flag.to_string(), Kind::Boolean),
            Value::Integer(whole @ 0..) => (whole.to_string(), Kind::Integer),
            Value::Integer(whole) => (format!("({whole})"), Kind::Integer),
            Value::Double(_) => (text::literal(&value), Kind::Real),
            Value::Text(text) => (string(text), Kind::Text),
            Value::Bytes(bytes) => (format!("X'{}'", hex::encode(bytes)), Kind::Blob),
            _ => ("NULL".into(), Kind::Null),
        };
        Self { literal: Some(value), ..Self::new(sql, kind) }
    }

    pub(super) fn column(&self, name: String) -> Column {
        let collation =
            if self.collation.ignores_case() { Collation::NoCase } else { Collation::Binary };
        Column { name, kind: self.kind.clone(), affinity: self.affinity, collation }
    }

    /// Its SQL as the column of a query, which keeps its collation.
    pub(super) fn output(&self) -> String {
        match self.kind {
            Kind::Text | Kind::Mixed => self.collation.applied_to(&self.sql),
            _ => self.sql.clone(),
        }
    }

    pub(super) fn text_literal(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = &self.literal { Some(text) } else { None }
    }

    fn unknown(&self, what: &str) -> Error {
        let sql = text::excerpt(&self.sql);
        Error::unsupported(format!("cannot tell {what} {sql} in SQLite; rewrite it in Silt's SQL"))
    }

    /// The value as SQLite holds it: no boolean, and no type that SQLite lacks.
    pub(super) fn plain(&self) -> Result<Self> {
        let sql = &self.sql;
        let (sql, kind) = match &self.kind {
            Kind::Boolean => match self.literal {
                Some(Value::Boolean(flag)) => return Ok(Self::of(Value::Integer(flag.into()))),
                _ => (format!("CAST({sql} AS BIGINT)"), Kind::Integer),
            },
            Kind::Typed(_, Spelling::Usual) => (format!("CAST({sql} AS TEXT)"), Kind::Text),
            Kind::Typed(ty, Spelling::Template(template)) => {
                (format!("to_char({}, {})", timestamp(sql, ty), string(template)), Kind::Text)
            }
            Kind::Typed(ty, Spelling::Count(unit)) => {
                let at = timestamp(sql, ty);
                let count = |scale| format!("CAST(extract(epoch FROM {at}){scale} AS BIGINT)");
                match unit {
                    Unit::JulianDays => (helper("julianday", &[&at]), Kind::Real),
                    Unit::Seconds => (count(""), Kind::Integer),
                    Unit::Milliseconds => (count(" * 1000"), Kind::Integer),
                    Unit::Microseconds => (count(" * 1000000"), Kind::Integer),
                }
            }
            Kind::Typed(..) => return Err(self.unknown("the spelling of")),
            _ => return Ok(self.clone()),
        };
        Ok(Self { sql, kind, ..self.clone() })
    }

    /// SQL for whether a number is an integer.
    pub(super) fn integer_test(&self) -> Option<String> {
        match self.kind {
            Kind::Real => Some("false".into()),
            Kind::Numeric => Some(format!("({0} = trunc({0}))", self.sql)),
            Kind::Number => self.test.clone(),
            _ => Some("true".into()),
        }
    }

    pub(super) fn require_integer_test(&self) -> Result<String> {
        self.integer_test().ok_or_else(|| self.unknown("an integer from a float for"))
    }

    /// SQL for whether a plain value is a number.
    pub(super) fn number_test(&self) -> Option<String> {
        match self.kind {
            Kind::Mixed => self.test.clone(),
            _ => Some(self.kind.is_number().to_string()),
        }
    }

    pub(super) fn require_number_test(&self) -> Result<String> {
        self.number_test().ok_or_else(|| self.unknown("a number from a text for"))
    }

    pub(super) fn as_text(&self) -> Result<String> {
        let plain = self.plain()?;
        Ok(match (&plain.kind, &plain.literal) {
            (_, Some(Value::Integer(whole))) => string(&whole.to_string()),
            (_, Some(Value::Double(float))) => string(&numbers::text(*float)),
            (Kind::Null | Kind::Integer, _) => format!("CAST({} AS TEXT)", plain.sql),
            (Kind::Real, _) => helper("text", &[&plain.sql]),
            (Kind::Numeric | Kind::Number, _) => format!(
                "CASE WHEN {} THEN CAST(CAST({} AS BIGINT) AS TEXT) ELSE {} END",
                plain.require_integer_test()?,
                plain.sql,
                helper("text", &[&plain.as_real()?])
            ),
            (Kind::Blob, _) => format!("convert_from({}, 'UTF8')", plain.sql),
            _ => plain.sql,
        })
    }

    pub(super) fn as_blob(&self) -> Result<String> {
        match self.kind {
            Kind::Blob => Ok(self.sql.clone()),
            _ => Ok(format!("convert_to({}, 'UTF8')", self.as_text()?)),
        }
    }

    /// As an operand of arithmetic. The result is of a kind that [is a number](Kind::is_number).
    pub(super) fn as_number(&self) -> Result<Self> {
        let plain = self.plain()?;
        Ok(match (&plain.kind, plain.text_literal()) {
            (Kind::Null, _) => Self::new("CAST(NULL AS BIGINT)".into(), Kind::Integer),
            (kind, _) if kind.is_number() => Self { affinity: Affinity::None, ..plain },
            (_, Some(text)) => Self::of(numbers::prefix(text)),
            // SQLite would take the year. Whoever wrote this expected counts of seconds there.
            _ if matches!(self.kind, Kind::Typed(..)) => {
                return Err(refusal(format_args!("arithmetic on {}", self.sql)));
            }
            _ => {
                let text = plain.as_text()?;
                Self::new(helper("number", &[&text]), Kind::Number)
                    .with_test(Some(helper("is_integer", &[&text])))
            }
        })
    }

    pub(super) fn as_integer(&self) -> Result<String> {
        let plain = self.plain()?;
        Ok(match plain.kind {
            Kind::Integer => plain.sql,
            Kind::Null => "CAST(NULL AS BIGINT)".into(),
            Kind::Numeric => format!("CAST(trunc({}) AS BIGINT)", plain.sql),
            Kind::Real | Kind::Number => helper("integer", &[&plain.as_real()?]),
            _ => helper("integer", &[&plain.as_text()?]),
        })
    }

    pub(super) fn as_real(&self) -> Result<String> {
        let plain = self.plain()?;
        Ok(match plain.kind {
            Kind::Real => plain.sql,
            Kind::Text | Kind::Mixed | Kind::Blob => helper("real", &[&plain.as_text()?]),
            _ => format!("CAST({} AS DOUBLE)", plain.sql),
        })
    }

    pub(super) fn as_condition(&self) -> Result<String> {
        Ok(match &self.kind {
            Kind::Boolean => self.sql.clone(),
            Kind::Null => "CAST(NULL AS BOOLEAN)".into(),
            kind if kind.is_number() => format!("({} <> 0)", self.sql),
            _ => format!("({} <> 0)", self.as_real()?),
        })
    }

    /// As a value for a column of type `ty`.
    pub(super) fn as_stored(&self, ty: &Type) -> Result<String> {
        Ok(match (&self.kind, ty.base()) {
            (Kind::Null, _) => self.sql.clone(),
            (Kind::Typed(own, _), _) if own == ty => self.sql.clone(),
            (_, Type::Boolean) if self.kind != Kind::Text => self.as_condition()?,
            (_, Type::Bytes) => self.as_blob()?,
            (Kind::Blob, Type::Uuid) => format!("CAST(encode({}, 'hex') AS UUID)", self.sql),
            (_, Type::Date | Type::Timestamp) => {
                format!("CAST({} AS {ty})", helper("stored_time", &[&self.as_text()?]))
            }
            (_, Type::TimestampTz) => {
                format!("({} AT TIME ZONE 'UTC')", helper("stored_time", &[&self.as_text()?]))
            }
            _ if ty.is_text() => self.as_text()?,
            _ if ty.is_number() && self.plain()?.kind.is_number() => self.plain()?.sql,
            _ => format!("CAST({} AS {ty})", self.as_text()?),
        })
    }
}

/// `sql`, which is a date or a time of type `ty`, as a `TIMESTAMP` in UTC.
pub(super) fn timestamp(sql: &str, ty: &Type) -> String {
    match ty {
        Type::Date => format!("CAST({sql} AS TIMESTAMP)"),
        Type::Time => format!("(DATE '2000-01-01' + {sql})"),
        Type::TimestampTz => format!("({sql} AT TIME ZONE 'UTC')"),
        _ => sql.into(),
    }
}

/// Terms of which each row takes one, as the branches of a `CASE`, brought to one type.
pub(super) struct Alternatives {
    pub kind: Kind,
    pub sql: Vec<String>,
    /// For each, whether it is of the class that the test of `kind` asks about.
    pub tests: Option<Vec<String>>,
}

impl Alternatives {
    pub fn of(terms: &[Term]) -> Result<Self> {
        let kinds = |terms: &[Term]| -> Vec<Kind> {
            terms.iter().map(|term| term.kind.clone()).filter(|kind| *kind != Kind::Null).collect()
        };
        let is_uniform = |kinds: &[Kind]| kinds.windows(2).all(|pair| pair[0] == pair[1]);
        let terms: Vec<_> = match is_uniform(&kinds(terms)) {
            true => terms.to_vec(),
            false => terms.iter().map(Term::plain).collect::<Result<_>>()?,
        };
        let kinds = kinds(&terms);
        let kind = if is_uniform(&kinds) {
            kinds.first().cloned().unwrap_or(Kind::Null)
        } else if kinds.iter().all(|kind| matches!(kind, Kind::Integer | Kind::Numeric)) {
            Kind::Numeric
        } else if kinds.iter().all(Kind::is_number) {
            Kind::Number
        } else if kinds.contains(&Kind::Blob) {
            return Err(refusal("mixture of blobs and other values"));
        } else {
            Kind::Mixed
        };
        let (sql, tests) = match kind {
            Kind::Mixed => (
                terms.iter().map(Term::as_text).collect::<Result<_>>()?,
                terms.iter().map(Term::number_test).collect(),
            ),
            _ => (
                terms.iter().map(|term| term.sql.clone()).collect(),
                terms
                    .iter()
                    .map(|term| term.integer_test().filter(|_| kind == Kind::Number))
                    .collect(),
            ),
        };
        Ok(Self { kind, sql, tests })
    }

    /// The term that `choose` makes of the alternatives. Its test is what `choose` makes of theirs.
    pub fn chosen_by(self, choose: impl Fn(&[String]) -> String) -> Term {
        let sql = if self.kind == Kind::Null { "NULL".into() } else { choose(&self.sql) };
        Term::new(sql, self.kind).with_test(self.tests.map(|tests| choose(&tests)))
    }
}
