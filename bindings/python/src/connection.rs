//! `siltdb.Connection`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDelta, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use siltdb::blocking::BatchWrite;

use crate::changes::Changes;
use crate::cursor::Cursor;
use crate::handles::{self, SHARED_SETTINGS, Settings};
use crate::open::OpenConnection;
use crate::{call, errors, frames};

/// A connection to a Silt database. `siltdb.connect` makes one.
///
/// Threads may share it, and then share its transaction too.
#[pyclass(module = "siltdb", frozen, weakref)]
pub struct Connection {
    // Each of these is locked only briefly, while the GIL is held.
    open: Mutex<Option<Arc<OpenConnection>>>,
    row_factory: Mutex<Option<Py<PyAny>>>,
    json_loads: Mutex<Option<Py<PyAny>>>,
    autocommit: AtomicBool,
}

impl Connection {
    pub fn open(&self) -> PyResult<Arc<OpenConnection>> {
        let open = self.open.lock().clone();
        open.ok_or_else(errors::closed_connection)
    }

    fn write(&self, table: &str, how: BatchWrite, frame: &Bound<'_, PyAny>) -> PyResult<u64> {
        let (open, stream) = (self.open()?, frames::import(frame)?);
        open.call(frame.py(), |connection| connection.write_stream(table, how, stream))
    }
}

/// The settings that `connect` was given as keywords, sorted by name.
fn settings_of(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Settings> {
    let mut settings = Settings::new();
    for (name, value) in keywords.into_iter().flatten() {
        let text = if value.is_instance_of::<PyDelta>() {
            format!("{}s", value.call_method0("total_seconds")?.extract::<f64>()?)
        } else if value.is_instance_of::<PyBool>() {
            value.is_truthy()?.to_string()
        } else {
            value.str()?.extract()?
        };
        settings.push((name.extract::<String>()?.to_lowercase(), text));
    }
    settings.sort();
    Ok(settings)
}

#[pymethods]
impl Connection {
    #[new]
    #[pyo3(signature = (database, *, autocommit = false, **settings))]
    fn new(
        database: &Bound<'_, PyAny>,
        autocommit: bool,
        settings: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (shared, own): (Settings, Settings) = settings_of(settings)?
            .into_iter()
            .partition(|(name, _)| SHARED_SETTINGS.contains(&name.as_str()));
        let py = database.py();
        let handle = match (database.cast::<Self>(), shared.first()) {
            (Ok(other), None) => other.get().open()?.handle.clone(),
            (Ok(_), Some((name, _))) => {
                return Err(errors::misuse(format!("{name} is that of the first connection")));
            }
            (Err(_), _) => handles::open(py, &database.extract::<PathBuf>()?, &shared)?,
        };
        let open = Arc::new(OpenConnection::new(handle));
        let connection = Self {
            open: Mutex::new(Some(open.clone())),
            row_factory: Mutex::default(),
            json_loads: Mutex::default(),
            autocommit: AtomicBool::new(autocommit),
        };
        open.call(py, |connection| {
            own.iter().try_for_each(|(name, value)| connection.set(name, value))?;
            connection.set_autocommit(autocommit)
        })?;
        Ok(connection)
    }

    /// Makes a cursor.
    fn cursor(this: &Bound<'_, Self>) -> PyResult<Cursor> {
        Cursor::new(this)
    }

    /// Runs one statement on a new cursor, and returns that.
    #[pyo3(signature = (sql, parameters = None, /))]
    fn execute<'py>(
        this: &Bound<'py, Self>,
        sql: &str,
        parameters: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Cursor>> {
        Cursor::execute(Bound::new(this.py(), Cursor::new(this)?)?, sql, parameters)
    }

    /// Runs one statement for each set of parameters on a new cursor, and returns that.
    #[pyo3(signature = (sql, parameters, /))]
    fn executemany<'py>(
        this: &Bound<'py, Self>,
        sql: &str,
        parameters: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Cursor>> {
        Cursor::executemany(Bound::new(this.py(), Cursor::new(this)?)?, sql, parameters)
    }

    /// Commits, and then runs a script or a dump. Its statements commit by themselves, unless it
    /// says BEGIN.
    #[pyo3(signature = (script, /))]
    fn executescript<'py>(this: &Bound<'py, Self>, script: &str) -> PyResult<Bound<'py, Cursor>> {
        Cursor::executescript(Bound::new(this.py(), Cursor::new(this)?)?, script)
    }

    /// Commits the open transaction, if there is one.
    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        self.open()?.end_transaction(py, "COMMIT")
    }

    /// Undoes the open transaction, if there is one.
    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        self.open()?.end_transaction(py, "ROLLBACK")
    }

    /// Closes the connection, without committing. Closing it again does nothing.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(open) = self.open.lock().take() else { return Ok(()) };
        open.connection.cancel_handle().cancel();
        // A thread that is still using it drops it when its statement has been cancelled.
        call::engine(py, || Arc::into_inner(open).map_or(Ok(()), OpenConnection::close))
    }

    /// Cancels what the connection is running. Any thread may call it.
    fn interrupt(&self) -> PyResult<()> {
        self.open()?.connection.cancel_handle().cancel();
        Ok(())
    }

    /// Upserts the rows of a data frame or an Arrow stream, all or none, and returns their number.
    /// Columns match by name, and those that the frame lacks take their defaults.
    fn append(&self, table: &str, frame: &Bound<'_, PyAny>) -> PyResult<u64> {
        self.write(table, BatchWrite::Upsert, frame)
    }

    /// Deletes the rows whose primary keys a frame holds, and returns their number.
    fn delete(&self, table: &str, keys: &Bound<'_, PyAny>) -> PyResult<u64> {
        self.write(table, BatchWrite::Delete, keys)
    }

    /// Lets this connection's queries read a frame as a table.
    fn register(&self, name: &str, frame: &Bound<'_, PyAny>) -> PyResult<()> {
        let (open, stream) = (self.open()?, frames::import(frame)?);
        open.call(frame.py(), |connection| connection.register(name, stream))
    }

    /// Forgets a frame that was registered.
    fn unregister(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        match self.open()?.call(py, |connection| connection.unregister(name))? {
            true => Ok(()),
            false => Err(errors::misuse(format!("no frame is registered as \"{name}\""))),
        }
    }

    /// Iterates over a table's changes after a version or a `position`, or from now on. It waits for new
    /// ones, and ends once none has come for `timeout` seconds.
    #[pyo3(signature = (table, *, after = None, timeout = None))]
    fn changes(
        this: &Bound<'_, Self>,
        table: &str,
        after: Option<&Bound<'_, PyAny>>,
        timeout: Option<f64>,
    ) -> PyResult<Changes> {
        Changes::new(this, table, after.map(ToString::to_string), timeout)
    }

    /// Copies the committed database to a new folder or s3:// prefix, and verifies the copy.
    fn backup(&self, py: Python<'_>, destination: PathBuf) -> PyResult<()> {
        let open = self.open()?;
        call::engine(py, || open.handle.database.backup(destination))
    }

    /// Whether a transaction is open.
    #[getter]
    fn in_transaction(&self) -> PyResult<bool> {
        Ok(self.open()?.connection.in_transaction())
    }

    /// Whether a write outside a transaction commits by itself. Turning it on commits.
    #[getter]
    pub fn autocommit(&self) -> bool {
        self.autocommit.load(Ordering::Relaxed)
    }

    #[setter]
    fn set_autocommit(&self, py: Python<'_>, autocommit: bool) -> PyResult<()> {
        if autocommit && !self.autocommit() {
            self.commit(py)?;
        }
        self.open()?.call(py, |connection| connection.set_autocommit(autocommit))?;
        self.autocommit.store(autocommit, Ordering::Relaxed);
        Ok(())
    }

    /// What new cursors call with themselves and a tuple to make a row, as `siltdb.Row`.
    #[getter]
    pub fn row_factory(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.row_factory.lock().as_ref().map(|factory| factory.clone_ref(py))
    }

    #[setter]
    fn set_row_factory(&self, factory: Option<Py<PyAny>>) {
        // Dropping the previous one can run Python code, so that waits until the lock is released.
        let _previous = std::mem::replace(&mut *self.row_factory.lock(), factory);
    }

    /// What reads the text of a JSON value, in place of `json.loads`. With `str`, it stays text.
    #[getter]
    pub fn json_loads(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.json_loads.lock().as_ref().map(|loads| loads.clone_ref(py))
    }

    #[setter]
    fn set_json_loads(&self, loads: Option<Py<PyAny>>) {
        let _previous = std::mem::replace(&mut *self.json_loads.lock(), loads);
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().open().map(|_| this)
    }

    /// Commits, or rolls back after an exception. The connection stays open.
    fn __exit__(
        &self,
        py: Python<'_>,
        exception_type: Option<&Bound<'_, PyAny>>,
        _exception: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        match exception_type {
            None => self.commit(py).or_else(|error| self.rollback(py).and(Err(error))),
            Some(_) if self.open.lock().is_none() => Ok(()),
            Some(_) => self.rollback(py),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        for hook in [&self.row_factory, &self.json_loads].map(Mutex::try_lock).iter().flatten() {
            visit.call(&**hook)?;
        }
        Ok(())
    }

    fn __clear__(&self) {
        self.set_row_factory(None);
        self.set_json_loads(None);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        call::release(self.open.get_mut().take());
    }
}
