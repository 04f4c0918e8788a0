//! Why the row executor leaves a query to the batch executor.

use datafusion::error::DataFusionError;

use crate::error::{Error, ErrorKind};

/// The outcome of work that the row executor may decline.
pub(crate) type Attempt<T> = Result<T, Declined>;

pub(crate) enum Declined {
    /// The query has an operator or a type that only the batch executor knows.
    Unsupported,
    /// The meaning of an expression depends on a parameter's value, and not only on its type.
    NeedsValues,
    /// The work is estimated to be too large, or has turned out so.
    TooLarge,
    Failed(Error),
}

impl Declined {
    /// Fails if running the query on batches could not help: it was cancelled, or storage failed.
    ///
    /// An error in a value is not final. The executors evaluate conditions in different orders, so
    /// the batch executor may never reach that value. If it does, it reports the error.
    pub fn into_final_error(self) -> Result<(), Error> {
        use ErrorKind::{Constraint, Internal, InvalidValue, Limit, NotFound, Syntax, Unsupported};
        match self {
            // A row plan evaluates a `RAISE` only for rows of its result.
            Self::Failed(error) if error.is_raised() => Err(error),
            Self::Failed(error) => match error.kind() {
                Constraint | Internal | InvalidValue | Limit | NotFound | Syntax | Unsupported => {
                    Ok(())
                }
                _ => Err(error),
            },
            _ => Ok(()),
        }
    }
}

impl From<Error> for Declined {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<DataFusionError> for Declined {
    fn from(error: DataFusionError) -> Self {
        Self::Failed(error.into())
    }
}
