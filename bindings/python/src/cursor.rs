//! `siltdb.Cursor`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use siltdb::blocking::Rows;
use siltdb::{Column, Type};

use crate::connection::Connection;
use crate::frames::{self, Decimals};
use crate::from_python::parameters_of;
use crate::open::OpenConnection;
use crate::to_python::Converter;
use crate::{call, errors};

/// `executemany` converts this many sets of parameters before it gives them to the engine.
const SETS_AT_ONCE: usize = 8192;
/// `fetchall` looks for signals after so many rows.
const ROWS_BETWEEN_SIGNALS: usize = 1 << 14;

/// Runs statements, and reads the result of the last one.
#[pyclass(module = "siltdb", frozen, weakref)]
pub struct Cursor {
    /// The connection that it belongs to.
    #[pyo3(get)]
    connection: Py<Connection>,
    row_factory: Mutex<Option<Py<PyAny>>>,
    arraysize: AtomicUsize,
    /// Nobody waits for this lock. A second thread gets an error.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_closed: bool,
    outcome: Outcome,
    changed: Option<u64>,
    last_key: Option<i64>,
    description: Option<Py<PyTuple>>,
}

#[derive(Default)]
enum Outcome {
    /// There was no statement, or it was of a kind that gives no rows.
    #[default]
    Nothing,
    Rows(Box<Rows>),
    /// The rows have gone to a frame or a stream.
    Exported(Vec<Column>),
}

impl State {
    fn columns(&self) -> Option<&[Column]> {
        match &self.outcome {
            Outcome::Nothing => None,
            Outcome::Rows(rows) => Some(rows.columns()),
            Outcome::Exported(columns) => Some(columns),
        }
    }
}

fn no_result() -> PyErr {
    errors::misuse("the cursor has no result: its last statement was not one that returns rows")
}

impl Cursor {
    pub fn new(connection: &Bound<'_, Connection>) -> PyResult<Self> {
        connection.get().open()?;
        Ok(Self {
            connection: connection.clone().unbind(),
            row_factory: Mutex::new(connection.get().row_factory(connection.py())),
            arraysize: AtomicUsize::new(1),
            state: Mutex::default(),
        })
    }

    fn state(&self) -> PyResult<MutexGuard<'_, State>> {
        self.state.try_lock().ok_or_else(|| errors::misuse("the cursor is already in use"))
    }

    /// The state and the connection, if both are open.
    fn usable(&self) -> PyResult<(MutexGuard<'_, State>, Arc<OpenConnection>)> {
        let (open, state) = (self.connection.get().open()?, self.state()?);
        if state.is_closed {
            Err(errors::misuse("the cursor is closed"))
        } else {
            Ok((state, open))
        }
    }

    /// Forgets the last statement, to run another.
    fn restart(&self) -> PyResult<(MutexGuard<'_, State>, Arc<OpenConnection>)> {
        let (mut state, open) = self.usable()?;
        *state = State { last_key: state.last_key, ..State::default() };
        Ok((state, open))
    }

    /// Up to `count` more rows.
    fn fetch<'py>(this: &Bound<'py, Self>, count: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, cursor) = (this.py(), this.get());
        let tuples = cursor.tuples(py, count)?;
        // The factory may use the cursor, so it runs once that is unlocked.
        match cursor.row_factory(py) {
            None => Ok(tuples),
            Some(factory) => tuples.iter().map(|row| factory.bind(py).call1((this, row))).collect(),
        }
    }

    fn tuples<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (mut state, _open) = self.usable()?;
        let rows = match &mut state.outcome {
            Outcome::Nothing => return Err(no_result()),
            Outcome::Exported(_) => return Ok(Vec::new()),
            Outcome::Rows(rows) => rows,
        };
        let converter = Converter::new(py, self.connection.get().json_loads(py));
        let mut tuples = Vec::new();
        while tuples.len() < count {
            if !rows.is_ready() {
                call::engine(py, || rows.wait())?;
            }
            let Some(row) = rows.next() else { break };
            tuples.push(converter.tuple(&row.map_err(errors::from_silt)?)?.into_any());
            if tuples.len().is_multiple_of(ROWS_BETWEEN_SIGNALS) {
                py.check_signals()?;
            }
        }
        Ok(tuples)
    }

    /// Takes the rows that have not been fetched.
    fn export(&self) -> PyResult<Rows> {
        let (mut state, _) = self.usable()?;
        let exported = Outcome::Exported(state.columns().ok_or_else(no_result)?.to_vec());
        match std::mem::replace(&mut state.outcome, exported) {
            Outcome::Rows(rows) => Ok(*rows),
            _ => Err(errors::misuse("the result has been read already; run the query again")),
        }
    }
}

#[pymethods]
impl Cursor {
    /// Runs one statement. `?` and `$1` take their values from a sequence, and `:name` from a mapping.
    #[pyo3(signature = (sql, parameters = None, /))]
    pub fn execute<'py>(
        this: Bound<'py, Self>,
        sql: &str,
        parameters: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Self>> {
        let py = this.py();
        let (mut state, open) = this.get().restart()?;
        let started = |mut rows: Rows| rows.wait().map(|()| rows);
        // The engine shares plans between texts that differ only in constants.
        let rows = if parameters.is_none() && !sql.contains(['?', '$', ':']) {
            open.call(py, |connection| started(connection.query(sql, &[])?))?
        } else {
            let statement = open.prepare(py, sql)?;
            let values = parameters_of(&statement, parameters)?;
            open.call(py, |_| started(statement.query(&values)?))?
        };
        (state.changed, state.last_key) = (rows.changed(), rows.last_key().or(state.last_key));
        let warnings = rows.warnings().to_vec();
        if rows.has_columns() {
            state.outcome = Outcome::Rows(Box::new(rows));
        }
        drop(state);
        errors::warn(py, &warnings).map(|()| this)
    }

    /// Runs one statement for each set of parameters, as far as the first that fails.
    #[pyo3(signature = (sql, parameters, /))]
    pub fn executemany<'py>(
        this: Bound<'py, Self>,
        sql: &str,
        parameters: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Self>> {
        let py = this.py();
        let (mut state, open) = this.get().restart()?;
        let statement = open.prepare(py, sql)?;
        let (mut given, mut changed) = (parameters.try_iter()?, 0);
        loop {
            let mut sets = Vec::new();
            let converted = given.by_ref().take(SETS_AT_ONCE).try_for_each(|set| {
                parameters_of(&statement, Some(&set?)).map(|values| sets.push(values))
            });
            let is_last = sets.len() < SETS_AT_ONCE;
            changed += open.call(py, |_| statement.execute_each(&std::mem::take(&mut sets)))?;
            converted?;
            py.check_signals()?;
            if is_last {
                break;
            }
        }
        state.changed = Some(changed);
        drop(state);
        Ok(this)
    }

    /// Commits, and then runs a script or a dump. Its statements commit by themselves, unless it
    /// says BEGIN.
    #[pyo3(signature = (script, /))]
    pub fn executescript<'py>(this: Bound<'py, Self>, script: &str) -> PyResult<Bound<'py, Self>> {
        let (state, open) = this.get().restart()?;
        let autocommit = this.get().connection.get().autocommit();
        if !autocommit {
            open.end_transaction(this.py(), "COMMIT")?;
        }
        open.call(this.py(), |connection| {
            connection.set_autocommit(true)?;
            let outcome = connection.execute_batch(script);
            outcome.and(connection.set_autocommit(autocommit))
        })?;
        drop(state);
        Ok(this)
    }

    /// The next row, or None after the last.
    fn fetchone<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(Self::fetch(this, 1)?.pop())
    }

    /// The next `size` rows, or `arraysize` of them.
    #[pyo3(signature = (size = None))]
    fn fetchmany<'py>(
        this: &Bound<'py, Self>,
        size: Option<usize>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        Self::fetch(this, size.unwrap_or_else(|| this.get().arraysize()))
    }

    /// All rows that are left.
    fn fetchall<'py>(this: &Bound<'py, Self>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        Self::fetch(this, usize::MAX)
    }

    /// The rows that are left, as a `pyarrow.Table`.
    fn to_arrow<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        frames::to_arrow(py, || self.export())
    }

    /// The rows that are left, as a `pandas.DataFrame`. Decimals become floats, unless
    /// `exact_decimals` is true.
    #[pyo3(signature = (*, exact_decimals = false))]
    fn to_pandas<'py>(&self, py: Python<'py>, exact_decimals: bool) -> PyResult<Bound<'py, PyAny>> {
        let decimals = if exact_decimals { Decimals::Exact } else { Decimals::Floats };
        frames::to_pandas(py, || self.export(), decimals)
    }

    /// The rows that are left, as a `polars.DataFrame`.
    fn to_polars<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        frames::to_polars(py, || self.export())
    }

    /// The rows that are left, as an Arrow stream. The query runs while that is read.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own types, and the consumer then casts.
        drop(requested_schema);
        frames::to_stream(py, self.export()?)
    }

    /// Closes the cursor, and stops its query.
    fn close(&self) -> PyResult<()> {
        let mut state = self.state()?;
        (state.is_closed, state.outcome) = (true, Outcome::Nothing);
        Ok(())
    }

    /// Does nothing, as PEP 249 allows.
    #[pyo3(signature = (_sizes, /))]
    fn setinputsizes(&self, _sizes: &Bound<'_, PyAny>) {}

    /// Does nothing, as PEP 249 allows.
    #[pyo3(signature = (_size, _column = None, /))]
    fn setoutputsize(&self, _size: &Bound<'_, PyAny>, _column: Option<&Bound<'_, PyAny>>) {}

    /// For each column its name, its SQL type, and for a decimal its precision and scale, in the
    /// seven places of PEP 249. It is None if the last statement returns no rows.
    #[getter]
    fn description(&self, py: Python<'_>) -> PyResult<Option<Py<PyTuple>>> {
        let mut state = self.state()?;
        if let (None, Some(columns)) = (&state.description, state.columns()) {
            let described = columns.iter().map(|column| {
                let (precision, scale) = match *column.data_type() {
                    Type::Decimal { precision, scale } => (Some(precision), Some(scale)),
                    _ => (None, None),
                };
                let unknown = None::<u8>;
                (column.name(), column.type_name(), unknown, unknown, precision, scale, unknown)
            });
            state.description = Some(PyTuple::new(py, described)?.unbind());
        }
        Ok(state.description.as_ref().map(|description| description.clone_ref(py)))
    }

    /// How many rows the last statement wrote, or -1 if it is of a kind that writes none.
    #[getter]
    fn rowcount(&self) -> PyResult<i128> {
        Ok(self.state()?.changed.map_or(-1, i128::from))
    }

    /// The primary key of the last row that `execute` inserted, if the key is one integer.
    #[getter]
    fn lastrowid(&self) -> PyResult<Option<i64>> {
        Ok(self.state()?.last_key)
    }

    /// How many rows `fetchmany` gives unless it is told.
    #[getter]
    fn arraysize(&self) -> usize {
        self.arraysize.load(Ordering::Relaxed)
    }

    #[setter]
    fn set_arraysize(&self, size: usize) {
        self.arraysize.store(size, Ordering::Relaxed);
    }

    /// What is called with the cursor and a tuple to make a row. At first it is the connection's.
    #[getter]
    fn row_factory(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        self.row_factory.lock().as_ref().map(|factory| factory.clone_ref(py))
    }

    #[setter]
    fn set_row_factory(&self, factory: Option<Py<PyAny>>) {
        // Dropping the previous one can run Python code, so that waits until the lock is released.
        let _previous = std::mem::replace(&mut *self.row_factory.lock(), factory);
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        Self::fetchone(this)
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// Closes the cursor.
    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.connection)?;
        self.row_factory.try_lock().map_or(Ok(()), |factory| visit.call(&*factory))
    }

    fn __clear__(&self) {
        self.set_row_factory(None);
    }
}
