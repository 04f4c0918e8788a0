//! Silt's errors as the exceptions of PEP 249, which `siltdb/_errors.py` defines.

use pyo3::prelude::*;
use siltdb::ErrorKind;

/// An exception of the class called `class`, with the attributes that every one has.
fn exception(class: &str, message: String, sqlstate: &str, cause: Option<&siltdb::Error>) -> PyErr {
    Python::attach(|py| {
        let make = || {
            let error = py.import("siltdb._errors")?.getattr(class)?.call1((message,))?;
            error.setattr("sqlstate", sqlstate)?;
            error.setattr("table", cause.and_then(siltdb::Error::table))?;
            error.setattr("constraint", cause.and_then(siltdb::Error::constraint))?;
            Ok(PyErr::from_value(error))
        };
        make().unwrap_or_else(|error| error)
    })
}

pub fn from_silt(error: siltdb::Error) -> PyErr {
    let sqlstate = error.sqlstate();
    let class = match error.kind() {
        ErrorKind::Syntax | ErrorKind::NotFound | ErrorKind::NoRow => "ProgrammingError",
        ErrorKind::InvalidValue | ErrorKind::Constraint => match &sqlstate[..2] {
            "21" | "22" => "DataError",
            "23" | "2B" | "P0" => "IntegrityError",
            _ => "ProgrammingError",
        },
        ErrorKind::Unsupported => "NotSupportedError",
        ErrorKind::Corrupt => "DatabaseError",
        ErrorKind::Internal => "InternalError",
        _ => "OperationalError",
    };
    exception(class, error.to_string(), sqlstate, Some(&error))
}

/// The program has used a connection or a cursor in a way that cannot work.
pub fn misuse(message: impl Into<String>) -> PyErr {
    exception("ProgrammingError", message.into(), "55000", None)
}

pub fn closed_connection() -> PyErr {
    exception("ProgrammingError", "the connection is closed".into(), "08003", None)
}

/// The parameters do not match the statement's, or one is of a type that SQL lacks.
pub fn bad_parameters(message: String) -> PyErr {
    exception("ProgrammingError", message, "07001", None)
}

/// A value of Python's does not fit SQL, or the other way round.
pub fn does_not_fit(message: String) -> PyErr {
    exception("DataError", message, "22000", None)
}

pub fn panicked() -> PyErr {
    exception("InternalError", "internal error: the call panicked".into(), "XX000", None)
}

/// Passes on what a statement warned of.
pub fn warn(py: Python<'_>, warnings: &[String]) -> PyResult<()> {
    for message in warnings {
        let category = py.import("siltdb._errors")?.getattr("Warning")?;
        py.import("warnings")?.call_method1("warn", (message, category))?;
    }
    Ok(())
}
