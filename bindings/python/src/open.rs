//! A connection while it is open, and the statements that it has prepared.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use quick_cache::unsync::Cache;
use siltdb::ErrorKind;
use siltdb::blocking::{Connection, Statement};

use crate::call;
use crate::handles::Handle;

const CACHED_STATEMENTS: usize = 256;
/// A longer text is parsed each time, since its syntax tree would be large.
const MAX_CACHED_BYTES: usize = 16 << 10;

pub struct OpenConnection {
    pub connection: Connection,
    /// It is locked only while the GIL is held.
    statements: Mutex<Cache<String, Statement>>,
    pub handle: Arc<Handle>,
}

impl OpenConnection {
    pub fn new(handle: Arc<Handle>) -> Self {
        let connection = handle.database.connect_interruptible(call::should_cancel);
        Self { connection, statements: Mutex::new(Cache::new(CACHED_STATEMENTS)), handle }
    }

    /// Runs `work` without the GIL.
    pub fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Connection) -> siltdb::Result<T> + Send,
    ) -> PyResult<T> {
        call::engine(py, || {
            work(&self.connection).inspect_err(|error| {
                if matches!(error.kind(), ErrorKind::Fenced | ErrorKind::Io) {
                    self.handle.retire();
                }
            })
        })
    }

    pub fn prepare(&self, py: Python<'_>, sql: &str) -> PyResult<Statement> {
        if let Some(statement) = self.statements.lock().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.call(py, |connection| connection.prepare(sql))?;
        if sql.len() <= MAX_CACHED_BYTES {
            self.statements.lock().insert(sql.into(), statement.clone());
        }
        Ok(statement)
    }

    /// Runs `COMMIT` or `ROLLBACK`, if a transaction is open.
    pub fn end_transaction(&self, py: Python<'_>, sql: &str) -> PyResult<()> {
        if self.connection.in_transaction() {
            self.call(py, |connection| connection.execute(sql, &[]))?;
        }
        Ok(())
    }

    /// Rolls back, and closes the database if no other connection has it open.
    pub fn close(self) -> siltdb::Result<()> {
        drop((self.connection, self.statements));
        Arc::into_inner(self.handle).map_or(Ok(()), Handle::close)
    }
}
