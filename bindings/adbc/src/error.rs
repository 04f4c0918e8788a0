//! Silt's errors and panics as ADBC's errors.

use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

use adbc_core::error::{Error, Result, Status};
use siltdb::ErrorKind;

/// Runs `work`, and catches any panic. One that reached `adbc_ffi` would disable the driver for the
/// whole process.
pub fn guarded<T>(work: impl FnOnce() -> siltdb::Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|error| from_silt(&error)),
        Err(_) => Err(error(Status::Internal, "internal error: the driver panicked")),
    }
}

fn from_silt(cause: &siltdb::Error) -> Error {
    let sqlstate = cause.sqlstate();
    let status = match cause.kind() {
        ErrorKind::InvalidValue if sqlstate == "42P07" => Status::AlreadyExists,
        ErrorKind::InvalidValue if sqlstate.starts_with("25") => Status::InvalidState,
        ErrorKind::InvalidValue if sqlstate.starts_with("42") => Status::InvalidArguments,
        ErrorKind::InvalidValue | ErrorKind::Limit => Status::InvalidData,
        ErrorKind::Syntax => Status::InvalidArguments,
        ErrorKind::NotFound | ErrorKind::NoRow => Status::NotFound,
        ErrorKind::Constraint => Status::Integrity,
        ErrorKind::ReadOnly => Status::InvalidState,
        ErrorKind::Busy => Status::Timeout,
        ErrorKind::Cancelled => Status::Cancelled,
        ErrorKind::Unsupported => Status::NotImplemented,
        ErrorKind::Conflict | ErrorKind::Fenced | ErrorKind::Corrupt | ErrorKind::Io => Status::IO,
        _ => Status::Internal,
    };
    let sqlstate = std::array::from_fn(|i| sqlstate.as_bytes()[i] as c_char);
    Error { sqlstate, ..error(status, cause) }
}

pub fn error(status: Status, message: impl ToString) -> Error {
    Error::with_message_and_status(for_c(&message.to_string()), status)
}

pub fn unsupported(what: &str) -> Error {
    error(Status::NotImplemented, format!("Silt does not support {what}"))
}

/// A message may quote a value, and a string in C cannot hold a NUL.
pub fn for_c(message: &str) -> String {
    message.replace('\0', "\\0")
}
