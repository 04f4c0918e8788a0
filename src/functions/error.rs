//! Errors on their way into DataFusion and out of it.

use datafusion::error::DataFusionError;

use crate::error::Error;

#[doc(hidden)]
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

#[doc(hidden)]
impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut cause: Option<&(dyn std::error::Error + 'static)> = Some(&error);
        while let Some(current) = cause {
            if let Some(own) = current.downcast_ref::<Self>() {
                return own.clone();
            }
            cause = current.source();
        }
        match error.find_root() {
            DataFusionError::ArrowError(inner, _) => Self::of_arrow(inner),
            DataFusionError::ResourcesExhausted(message) => out_of_memory(message),
            DataFusionError::NotImplemented(message) => Self::unsupported(message).foreign(),
            DataFusionError::Plan(message) => Self::syntax(message).foreign(),
            DataFusionError::Execution(message) => Self::invalid(message).foreign(),
            DataFusionError::External(inner) => Self::invalid(inner.to_string()).foreign(),
            DataFusionError::IoError(inner) => Self::io("use", "a query's temporary file", inner),
            DataFusionError::Internal(message) => Self::internal(message).foreign(),
            other => Self::internal(other).foreign(),
        }
    }
}

fn out_of_memory(details: &str) -> Error {
    tracing::debug!(details, "a query ran out of memory");
    let what = if details.contains("Join") { "a join" } else { "the query" };
    Error::out_of_memory(format!(
        "{what} needs more memory than memory_limit allows; raise the setting"
    ))
}
