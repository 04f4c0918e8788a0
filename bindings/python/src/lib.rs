//! `siltdb._native`: the part of the Python package that is written in Rust.
//!
//! Connections and cursors are here, so that a key read runs no Python code. The one library also
//! holds the shell and the entry point of the ADBC driver.
//!
//! Every call into the engine goes through `call`, which releases the GIL. No lock of this crate is
//! waited for while Python code can run, so threads, signal handlers and `fork` cannot deadlock on one.

mod call;
mod changes;
mod connection;
mod cursor;
mod errors;
mod frames;
mod from_python;
mod handles;
mod open;
#[path = "../../../src/bin/silt/shell/mod.rs"]
mod shell;
mod to_python;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `silt` command, and tells whether it succeeded.
#[pyfunction]
fn run_shell(py: Python<'_>, command_line: Vec<OsString>) -> PyResult<bool> {
    py.detach(|| {
        let succeeded = shell::run(command_line);
        // A Rust program flushes as it ends, but a library is not told of the end.
        match std::io::stdout().flush() {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(succeeded),
        }
    })
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{changes::Changes, connection::Connection, cursor::Cursor, run_shell};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SHARED_SETTINGS: [&str; 6] = crate::handles::SHARED_SETTINGS;
}
