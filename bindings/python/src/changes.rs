//! `Connection.changes`: a table's changes as an iterator.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use siltdb::{Change, Operation, blocking};

use crate::connection::Connection;
use crate::to_python::Converter;
use crate::{call, errors};

/// How long it waits before it looks for signals, and whether the connection is still open.
const WAIT: Duration = Duration::from_millis(50);

/// The changes to a table, in the order of their commits.
#[pyclass(module = "siltdb", frozen)]
pub struct Changes {
    connection: Py<Connection>,
    feed: Mutex<Option<blocking::Changes>>,
    timeout: Duration,
}

impl Changes {
    pub fn new(
        connection: &Bound<'_, Connection>,
        table: &str,
        after: Option<String>,
        timeout: Option<f64>,
    ) -> PyResult<Self> {
        let timeout = timeout.map_or(Ok(Duration::MAX), Duration::try_from_secs_f64);
        let timeout = timeout.map_err(|error| errors::misuse(format!("timeout: {error}")))?;
        let open = connection.get().open()?;
        let feed = open.call(connection.py(), |_| {
            open.handle.database.changes_from(table, after.as_deref())
        })?;
        Ok(Self { connection: connection.clone().unbind(), feed: Mutex::new(Some(feed)), timeout })
    }

    fn convert<'py>(&self, py: Python<'py>, change: &Change) -> PyResult<Bound<'py, PyAny>> {
        let operation = match change.operation() {
            Operation::Delete => "delete",
            Operation::Truncate => "truncate",
            _ => "upsert",
        };
        let values =
            Converter::new(py, self.connection.get().json_loads(py)).tuple(change.row())?;
        let row = PyDict::new(py);
        change.row().names().zip(values).try_for_each(|(name, value)| row.set_item(name, value))?;
        let class = py.import("siltdb._types")?.getattr("Change")?;
        class.call1((change.version(), operation, row, change.ends_commit(), change.position()))
    }
}

#[pymethods]
impl Changes {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut feed =
            self.feed.try_lock().ok_or_else(|| errors::misuse("the feed is already in use"))?;
        let started = Instant::now();
        while let Some(feed) = &mut *feed {
            self.connection.get().open()?;
            let left = self.timeout.saturating_sub(started.elapsed());
            match call::engine(py, || feed.next_timeout(left.min(WAIT)))? {
                Some(change) => return self.convert(py, &change).map(Some),
                None if left <= WAIT => break,
                None => py.check_signals()?,
            }
        }
        // A feed keeps the log from where it has read.
        call::release(feed.take());
        Ok(None)
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        call::release(self.feed.get_mut().take());
    }
}
