//! The one error type, sorted into kinds by what a caller would do about it.
//!
//! Each error also has a SQLSTATE, PostgreSQL's finer code. A constructor that is named for a
//! condition, such as `out_of_range`, sets both; any other error has its kind's general code.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The SQL does not parse, or makes no sense where it stands.
    Syntax,
    /// A table, column, function, setting or file does not exist.
    NotFound,
    /// `query_row` ran its query, which returned no row.
    NoRow,
    /// A value has the wrong type, is out of range, or cannot be computed.
    InvalidValue,
    /// The change would break a key, `NOT NULL`, `UNIQUE`, `CHECK` or a foreign key.
    Constraint,
    /// Another transaction committed first. Running the whole transaction again may succeed.
    Conflict,
    /// Another process holds the database. Trying again later may succeed.
    Busy,
    /// Another writer has taken over. This handle will not write again.
    Fenced,
    /// The database or the transaction is read-only.
    ReadOnly,
    /// A limit on size, depth or memory was reached.
    Limit,
    /// The statement was cancelled or timed out, or its database was closed.
    Cancelled,
    /// Silt does not implement this.
    Unsupported,
    /// Stored data is damaged. The message names the file.
    Corrupt,
    /// The disk or the object store failed.
    Io,
    /// A bug in Silt.
    Internal,
}

impl ErrorKind {
    /// The SQLSTATE of an error of this kind that has no more precise one.
    fn general_sqlstate(self) -> &'static str {
        match self {
            Self::Syntax => "42601",
            Self::NotFound => "42704",
            Self::NoRow => "P0002",
            Self::InvalidValue => "22000",
            Self::Constraint => "23000",
            Self::Conflict => "40001",
            Self::Busy => "55P03",
            Self::Fenced => "55000",
            Self::ReadOnly => "25006",
            Self::Limit => "54000",
            Self::Cancelled => "57014",
            Self::Unsupported => "0A000",
            Self::Corrupt => "XX001",
            Self::Io => "58030",
            Self::Internal => "XX000",
        }
    }
}

/// An error from Silt. Its message says what happened and where.
///
/// Its conversions to and from DataFusion's errors are not part of the API.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    sqlstate: &'static str,
    message: String,
    position: Option<(u64, u64)>,
    table: Option<String>,
    constraint: Option<String>,
    /// Whether the message is DataFusion's or Arrow's.
    is_foreign: bool,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident $($sqlstate:literal)?),* $(,)?) => {$(
        #[cold]
        pub(crate) fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)$(.with_sqlstate($sqlstate))?
        }
    )*};
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// PostgreSQL's five-character code for the failure, such as `23505` for a duplicate key.
    ///
    /// A rare error may have only a general code, which a later release can make more precise.
    pub fn sqlstate(&self) -> &'static str {
        self.0.sqlstate
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.sqlstate() == "53200"
    }

    /// The name of the key, `UNIQUE`, `CHECK` or foreign key constraint that a row violated.
    pub fn constraint(&self) -> Option<&str> {
        self.0.constraint.as_deref()
    }

    /// The table whose constraint, or whose `NOT NULL`, a row violated. A foreign key belongs to
    /// the table that refers.
    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    /// The line and column in the SQL text, both counted from 1, if the error has a place there.
    pub fn position(&self) -> Option<(u64, u64)> {
        self.0.position
    }

    /// An error of the kind [`InvalidValue`](ErrorKind::InvalidValue), for a
    /// [`FromValue`](crate::api::FromValue) of your own.
    pub fn invalid_value(message: impl Into<String>) -> Self {
        Self::invalid(message)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            kind,
            sqlstate: kind.general_sqlstate(),
            message: message.into(),
            position: None,
            table: None,
            constraint: None,
            is_foreign: false,
        }))
    }

    constructors! {
        syntax => Syntax,
        ambiguous_column => Syntax "42702",
        grouping => Syntax "42803",
        windowing => Syntax "42P20",
        not_found => NotFound,
        no_such_table => NotFound "42P01",
        no_such_function => NotFound "42883",
        no_such_savepoint => NotFound "3B001",
        no_such_schema => NotFound "3F000",
        no_such_statement => NotFound "26000",
        duplicate_statement => InvalidValue "42P05",
        duplicate_schema => InvalidValue "42P06",
        no_such_file => NotFound "58P01",
        invalid => InvalidValue,
        invalid_text => InvalidValue "22P02",
        invalid_datetime => InvalidValue "22007",
        out_of_range => InvalidValue "22003",
        datetime_overflow => InvalidValue "22008",
        invalid_regexp => InvalidValue "2201B",
        too_many_rows => InvalidValue "21000",
        type_mismatch => InvalidValue "42804",
        cannot_cast => InvalidValue "42846",
        no_overload => InvalidValue "42883",
        wrong_object_type => InvalidValue "42809",
        duplicate_object => InvalidValue "42P07",
        duplicate_column => InvalidValue "42701",
        no_such_key => InvalidValue "42P10",
        active_transaction => InvalidValue "25001",
        no_active_transaction => InvalidValue "25P01",
        wrong_state => InvalidValue "55000",
        integrity => Constraint,
        not_null_violation => Constraint "23502",
        foreign_key_violation => Constraint "23503",
        unique_violation => Constraint "23505",
        check_violation => Constraint "23514",
        too_long => Constraint "22001",
        written_twice => Constraint "21000",
        generated_always => Constraint "428C9",
        still_needed => Constraint "2BP01",
        raised => Constraint "P0001",
        conflict => Conflict,
        limit => Limit,
        out_of_memory => Limit "53200",
        unsupported => Unsupported,
    }

    #[cold]
    pub(crate) fn division_by_zero() -> Self {
        Self::invalid("division by zero").with_sqlstate("22012")
    }

    /// `RAISE(IGNORE)`, on its way from an expression to the trigger that it ends.
    pub(crate) fn ignored_row() -> Self {
        Self::integrity("a trigger ignores the row").with_sqlstate("P0000")
    }

    pub(crate) fn is_ignored_row(&self) -> bool {
        self.sqlstate() == "P0000"
    }

    /// Whether the error comes from a trigger's `RAISE`.
    pub(crate) fn is_raised(&self) -> bool {
        self.sqlstate() == "P0001" || self.is_ignored_row()
    }

    pub(crate) fn is_unknown_column(&self) -> bool {
        self.sqlstate() == "42703"
    }

    /// Names the trigger that failed, unless the message is one that a trigger has raised.
    pub(crate) fn in_trigger(self, name: &str) -> Self {
        if self.is_raised() { self } else { self.context(format!("in trigger \"{name}\"")) }
    }

    /// Damage in `file`.
    #[cold]
    pub(crate) fn corrupt(file: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, format!("{file} is damaged: {problem}"))
    }

    /// `file` needs something that a later release added.
    pub(crate) fn too_new(file: impl fmt::Display) -> Self {
        Self::unsupported(format!("{file} was written by a newer Silt; upgrade to open it"))
    }

    /// A failed attempt to `action` ("read", "sync") `file`.
    #[cold]
    pub(crate) fn io(action: &str, file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} {file}: {cause}"))
    }

    /// A state that Silt's own code should have ruled out.
    #[cold]
    pub(crate) fn internal(problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {problem}"))
    }

    /// `what` (`column "amout" not found in "orders"`), with the nearest of `known` as a hint.
    #[cold]
    pub(crate) fn unknown_name<'a>(
        what: String,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let name = name.to_lowercase();
        let near = known.into_iter().filter_map(|other| Some((nearness(&name, other)?, other)));
        match near.min() {
            Some((_, other)) => Self::not_found(format!("{what}; did you mean \"{other}\"?")),
            None => Self::not_found(what),
        }
    }

    /// [`unknown_name`](Self::unknown_name) for a table, a view or a sequence.
    pub(crate) fn unknown_table<'a>(
        what: String,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self::unknown_name(what, name, known).with_sqlstate("42P01")
    }

    /// [`unknown_name`](Self::unknown_name) for a column or a field.
    pub(crate) fn unknown_column<'a>(
        what: String,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self::unknown_name(what, name, known).with_sqlstate("42703")
    }

    /// [`unknown_name`](Self::unknown_name) for a function.
    pub(crate) fn unknown_function<'a>(
        what: String,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self::unknown_name(what, name, known).with_sqlstate("42883")
    }

    pub(crate) fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => {
                inner.downcast_ref().cloned().unwrap_or_else(|| Self::invalid(inner.to_string()))
            }
            ArrowError::DivideByZero => Self::division_by_zero(),
            ArrowError::ArithmeticOverflow(_) => Self::out_of_range("a result is out of range"),
            ArrowError::IoError(message, _) => Self::new(ErrorKind::Io, message),
            ArrowError::NotYetImplemented(message) => Self::unsupported(message).foreign(),
            ArrowError::CastError(message)
                if let Some(rest) = message.strip_prefix("Cannot cast string ")
                    && let Some((text, _)) = rest.rsplit_once(" to value of ") =>
            {
                Self::invalid(format!("the text {text} does not fit the type of what it meets"))
            }
            ArrowError::CastError(message)
            | ArrowError::ComputeError(message)
            | ArrowError::InvalidArgumentError(message)
            | ArrowError::ParseError(message) => Self::invalid(message).foreign(),
            other => Self::invalid(other.to_string()).foreign(),
        }
    }

    /// Marks the message as DataFusion's or Arrow's, whose terms a user of SQL may not know.
    pub(crate) fn foreign(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_foreign = true;
        self
    }

    /// This error, or what `own` gives if its message is [`foreign`](Self::foreign).
    pub(crate) fn or_in_own_words(self, own: impl FnOnce() -> Self) -> Self {
        if self.0.is_foreign { own() } else { self }
    }

    fn with_sqlstate(mut self, sqlstate: &'static str) -> Self {
        Arc::make_mut(&mut self.0).sqlstate = sqlstate;
        self
    }

    /// Names the table whose rule was violated.
    pub(crate) fn in_table(mut self, table: &str) -> Self {
        Arc::make_mut(&mut self.0).table = Some(table.into());
        self
    }

    /// Names the constraint that was violated, and its table.
    pub(crate) fn of_constraint(mut self, table: &str, constraint: &str) -> Self {
        Arc::make_mut(&mut self.0).constraint = Some(constraint.into());
        self.in_table(table)
    }

    /// Puts `advice` after the message.
    pub(crate) fn advice(mut self, advice: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{}; {advice}", details.message);
        self
    }

    /// Forgets the place in the SQL text, for an error that a later statement reports.
    pub(crate) fn without_position(mut self) -> Self {
        Arc::make_mut(&mut self.0).position = None;
        self
    }

    /// Puts `context` before the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.message = format!("{context}: {}", details.message);
        self
    }

    /// Places the error in the SQL text, unless it has a place already. Line 0 means unknown.
    pub(crate) fn at(mut self, line: u64, column: u64) -> Self {
        if line > 0 {
            Arc::make_mut(&mut self.0).position.get_or_insert((line, column));
        }
        self
    }
}

/// How far `name`, which is in lower case, is from `known`, if it may be a typo for that: by one
/// edit, or by two in a long name. Of equally near names, the longer common prefix wins.
fn nearness(name: &str, known: &str) -> Option<(usize, Reverse<usize>)> {
    let known = known.to_lowercase();
    let allowed = match name.chars().count().min(known.chars().count()) {
        0..3 => 0,
        3..7 => 1,
        _ => 2,
    };
    let edits = strsim::damerau_levenshtein(name, &known);
    let start = name.chars().zip(known.chars()).take_while(|(a, b)| a == b).count();
    (edits <= allowed).then_some((edits, Reverse(start)))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::of_arrow(&error)
    }
}
