//! The one error type, sorted into kinds by what a caller would do about it.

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

/// An error from Silt. Its message says what happened and where.
///
/// Its conversions to and from DataFusion's errors are not part of the API.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    position: Option<(u64, u64)>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[cold]
        pub(crate) fn $name(message: impl Into<String>) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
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
        Self(Arc::new(Details { kind, message: message.into(), position: None }))
    }

    constructors! {
        syntax => Syntax,
        not_found => NotFound,
        invalid => InvalidValue,
        constraint => Constraint,
        conflict => Conflict,
        limit => Limit,
        unsupported => Unsupported,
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
        let distance = |other: &str| strsim::damerau_levenshtein(&name, &other.to_lowercase());
        let nearest = known.into_iter().map(|other| (distance(other), other)).min();
        match nearest.filter(|(edits, _)| *edits <= (name.len() + 1) / 3) {
            Some((_, other)) => Self::not_found(format!("{what}; did you mean \"{other}\"?")),
            None => Self::not_found(what),
        }
    }

    pub(crate) fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => {
                inner.downcast_ref().cloned().unwrap_or_else(|| Self::invalid(inner.to_string()))
            }
            ArrowError::DivideByZero => Self::invalid("division by zero"),
            ArrowError::IoError(message, _) => Self::new(ErrorKind::Io, message),
            ArrowError::NotYetImplemented(message) => Self::unsupported(message),
            other => Self::invalid(other.to_string()),
        }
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
