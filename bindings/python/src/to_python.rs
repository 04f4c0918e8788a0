//! SQL values as Python's.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDelta, PyDict, PyList, PyTuple, PyType};
use siltdb::chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use siltdb::{FromValue, Interval, Row, Value};

use crate::errors;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

pub fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

pub fn interval_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "siltdb._types", "Interval")
}

pub struct Converter<'py> {
    py: Python<'py>,
    /// `None` is `json.loads`.
    json_loads: Option<Py<PyAny>>,
}

impl<'py> Converter<'py> {
    pub fn new(py: Python<'py>, json_loads: Option<Py<PyAny>>) -> Self {
        Self { py, json_loads }
    }

    pub fn tuple(&self, row: &Row) -> PyResult<Bound<'py, PyTuple>> {
        let cells = row.values().iter().zip(row.names());
        PyTuple::new(self.py, cells.map(|(value, column)| Cell { converter: self, column, value }))
    }

    fn value(&self, value: &Value) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        match value {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Boolean(boolean) => boolean.into_bound_py_any(py),
            Value::Integer(integer) => integer.into_bound_py_any(py),
            Value::Double(float) => float.into_bound_py_any(py),
            // By way of its digits 19.99 stays 19.99, where widening would give 19.989999771118164.
            Value::Real(float) => float.to_string().parse::<f64>()?.into_bound_py_any(py),
            Value::Decimal(_) => decimal_class(py)?.call1((value.to_string(),)),
            Value::Text(text) => text.into_bound_py_any(py),
            Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Value::Date(_) => self.by_way_of::<NaiveDate>(value),
            Value::Time(_) => self.by_way_of::<NaiveTime>(value),
            Value::Timestamp(_) => self.by_way_of::<NaiveDateTime>(value),
            Value::TimestampTz(_) => self.by_way_of::<DateTime<Utc>>(value),
            Value::Interval(interval) => self.interval(*interval),
            Value::Uuid(uuid) => uuid.into_bound_py_any(py),
            Value::Json(text) => self.json(text),
            Value::List(items) => {
                let items = items.iter().map(|item| self.value(item));
                Ok(PyList::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Value::Struct(fields) => {
                self.dict(fields.iter().map(|(name, value)| (Ok(name), value)))
            }
            Value::Map(entries) => {
                self.dict(entries.iter().map(|(key, value)| (self.value(key), value)))
            }
            other => other.to_string().into_bound_py_any(py),
        }
    }

    fn by_way_of<T: FromValue + IntoPyObject<'py>>(
        &self,
        value: &Value,
    ) -> PyResult<Bound<'py, PyAny>> {
        let out_of_range = |_| errors::does_not_fit("it is out of range".into());
        T::from_value(value).map_err(out_of_range)?.into_bound_py_any(self.py)
    }

    /// A month has no fixed length, so a `timedelta` cannot hold one.
    fn interval(&self, Interval { months, days, micros }: Interval) -> PyResult<Bound<'py, PyAny>> {
        if months != 0 {
            return interval_class(self.py)?.call1((months, days, micros));
        }
        let days = i32::try_from(i64::from(days) + micros.div_euclid(MICROS_PER_DAY))?;
        let rest = micros.rem_euclid(MICROS_PER_DAY);
        let (seconds, micros) =
            ((rest / MICROS_PER_SECOND) as i32, (rest % MICROS_PER_SECOND) as i32);
        Ok(PyDelta::new(self.py, days, seconds, micros, false)?.into_any())
    }

    fn json(&self, text: &str) -> PyResult<Bound<'py, PyAny>> {
        static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        match &self.json_loads {
            Some(loads) => loads.bind(self.py).call1((text,)),
            None => LOADS.import(self.py, "json", "loads")?.call1((text,)),
        }
    }

    fn dict<'a, Key: IntoPyObject<'py>>(
        &self,
        entries: impl Iterator<Item = (PyResult<Key>, &'a Value)>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dict = PyDict::new(self.py);
        for (key, value) in entries {
            dict.set_item(key?, self.value(value)?)?;
        }
        Ok(dict.into_any())
    }
}

/// A value on its way into a tuple, with the name that an error gives.
struct Cell<'a, 'py> {
    converter: &'a Converter<'py>,
    column: &'a str,
    value: &'a Value,
}

impl<'py> IntoPyObject<'py> for Cell<'_, 'py> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        self.converter.value(self.value).map_err(|cause| {
            if !cause.is_instance_of::<PyException>(py) {
                return cause;
            }
            let (column, why) = (self.column, cause.value(py));
            errors::does_not_fit(format!(
                "Python cannot hold the value in column \"{column}\": {why}; cast it to TEXT"
            ))
        })
    }
}
