//! Python's values as a statement's parameters.

use pyo3::exceptions::{PyException, PyKeyError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyList,
    PyMapping, PyMemoryView, PyString, PyTime, PyTuple, PyType,
};
use siltdb::blocking::Statement;
use siltdb::chrono::{NaiveDate, NaiveTime, TimeDelta};
use siltdb::{Decimal, Interval, ToValue, Value};

use crate::errors;
use crate::to_python::{decimal_class, interval_class};

/// Lists and dictionaries may be nested this deep. One that contains itself is thereby refused.
const MAX_DEPTH: usize = 100;
const MAX_DIGITS: u8 = 38;

/// A value for each parameter of `statement`, from a sequence or a mapping.
pub fn parameters_of(
    statement: &Statement,
    given: Option<&Bound<'_, PyAny>>,
) -> PyResult<Vec<Value>> {
    let names = statement.parameter_names();
    let require_count = |count: usize| match names.len() {
        wanted if wanted == count => Ok(()),
        wanted => Err(errors::bad_parameters(format!(
            "the statement takes {wanted} parameters, but was given {count}"
        ))),
    };
    let Some(given) = given else { return require_count(0).map(|()| Vec::new()) };
    let mut values = Vec::with_capacity(names.len());
    if let Ok(tuple) = given.cast::<PyTuple>() {
        require_count(tuple.len())?;
        for item in tuple.iter_borrowed() {
            values.push(parameter(&item, values.len(), names)?);
        }
    } else if given.is_instance_of::<PyList>() || given.cast::<PyMapping>().is_err() {
        return parameters_of(statement, Some(as_tuple(given)?.as_any()));
    } else {
        for name in names {
            values.push(parameter(&named(given, name.as_deref())?, values.len(), names)?);
        }
    }
    Ok(values)
}

/// A string is a sequence too, but is given by mistake. A set has no order.
fn as_tuple<'py>(given: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    let is_scalar = given.is_instance_of::<PyString>() || given.is_instance_of::<PyBytes>();
    if is_scalar || !given.hasattr("__getitem__")? {
        return Err(errors::bad_parameters(format!(
            "parameters must be a sequence or a mapping, not {}; write one as (value,)",
            given.get_type().name()?
        )));
    }
    PyTuple::new(given.py(), given.try_iter()?.collect::<PyResult<Vec<_>>>()?)
}

fn named<'py>(given: &Bound<'py, PyAny>, name: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
    let unnamed = || errors::bad_parameters("a mapping needs parameters written :name".into());
    let name = name.ok_or_else(unnamed)?;
    given.get_item(name).map_err(|error| match error.is_instance_of::<PyKeyError>(given.py()) {
        true => errors::bad_parameters(format!("parameter :{name} has no value")),
        false => error,
    })
}

fn parameter(
    object: &Bound<'_, PyAny>,
    position: usize,
    names: &[Option<String>],
) -> PyResult<Value> {
    value_of(object, 0).map_err(|cause| {
        let py = object.py();
        let name = names[position].as_ref().map_or((position + 1).to_string(), |n| format!(":{n}"));
        let message = format!("parameter {name}: {}", cause.value(py));
        match cause {
            _ if cause.is_instance_of::<PyTypeError>(py) => errors::bad_parameters(message),
            _ if cause.is_instance_of::<PyException>(py) => errors::does_not_fit(message),
            _ => cause,
        }
    })
}

fn value_of(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    Ok(if let Ok(boolean) = object.cast::<PyBool>() {
        Value::Boolean(boolean.is_true())
    } else if object.is_instance_of::<PyInt>() {
        integer(object)?
    } else if let Ok(text) = object.cast::<PyString>() {
        Value::Text(text.to_str()?.into())
    } else if object.is_none() {
        Value::Null
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Value::Double(float.value())
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().into())
    } else if depth == MAX_DEPTH {
        return Err(PyValueError::new_err(format!("it is nested more than {MAX_DEPTH} deep")));
    } else {
        return less_common(object, depth + 1);
    })
}

fn less_common(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    static UUID: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    Ok(if object.is_instance_of::<PyDateTime>() {
        timestamp(object)?
    } else if object.is_instance_of::<PyDate>() {
        object.extract::<NaiveDate>()?.to_value()
    } else if object.is_instance(decimal_class(py)?)? {
        decimal(object)?
    } else if object.is_instance(UUID.import(py, "uuid", "UUID")?)? {
        Value::Uuid(object.extract()?)
    } else if object.is_instance_of::<PyTime>() {
        if !object.getattr("tzinfo")?.is_none() {
            return Err(PyValueError::new_err("a TIME has no time zone"));
        }
        object.extract::<NaiveTime>()?.to_value()
    } else if object.is_instance_of::<PyDelta>() {
        interval(object.extract()?)?
    } else if object.is_instance(interval_class(py)?)? {
        let (months, days, micros) = object.extract()?;
        Value::Interval(Interval { months, days, micros })
    } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>() {
        value_of(&py.get_type::<PyBytes>().call1((object,))?, depth)?
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        list(object, depth)?
    } else if let Ok(dict) = object.cast::<PyDict>() {
        dictionary(dict, depth)?
    } else if let Some(plain) = from_numpy(object)? {
        value_of(&plain, depth)?
    } else {
        let class = object.get_type().fully_qualified_name()?.to_string();
        if class.starts_with("pandas.") && class.ends_with(".NAType") {
            return Ok(Value::Null);
        }
        return Err(PyTypeError::new_err(format!("{class} has no SQL type")));
    })
}

fn integer(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(integer) = object.extract() {
        return Ok(Value::Integer(integer));
    }
    exact(object.extract().ok(), 0)
}

fn exact(digits: Option<i128>, scale: usize) -> PyResult<Value> {
    let fits = |digits: &i128| digits.unsigned_abs() < 10_u128.pow(MAX_DIGITS.into());
    match (digits.filter(fits), u8::try_from(scale)) {
        (Some(digits), Ok(scale @ 0..=MAX_DIGITS)) => Ok(Value::Decimal(Decimal { digits, scale })),
        _ => Err(PyValueError::new_err(format!(
            "a number must be finite, with at most {MAX_DIGITS} digits"
        ))),
    }
}

fn decimal(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    let magnitude: i64 = object.call_method0("adjusted")?.extract()?;
    let exponent = object.call_method0("as_tuple")?.getattr("exponent")?.extract::<i64>();
    // It is not finite, or it is as large as 1E+999999999, which would take a gigabyte written out.
    let (Ok(exponent), true) = (exponent, magnitude < MAX_DIGITS.into()) else {
        return exact(None, 0);
    };
    // A quotient can have more places than fit, and those are rounded off.
    let room = i64::from(MAX_DIGITS) - (magnitude + 1).max(0);
    let places = (-exponent).clamp(0, room);
    let text: String = object.call_method1("__format__", (format!(".{places}f"),))?.extract()?;
    exact(text.replace('.', "").parse().ok(), places as usize)
}

/// A `datetime` with a time zone is an instant.
fn timestamp(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    // pandas' NaT is a `datetime` that differs from itself.
    if !object.is_exact_instance_of::<PyDateTime>() && object.ne(object)? {
        return Ok(Value::Null);
    }
    let local = object.extract::<NaiveDate>()?.and_time(object.call_method0("time")?.extract()?);
    Ok(match object.call_method0("utcoffset")?.extract::<Option<TimeDelta>>()? {
        None => local.to_value(),
        Some(offset) => (local - offset).and_utc().to_value(),
    })
}

fn interval(length: TimeDelta) -> PyResult<Value> {
    let days = length.num_days();
    let micros = (length - TimeDelta::days(days)).num_microseconds().unwrap_or_default();
    Ok(Value::Interval(Interval { months: 0, days: days.try_into()?, micros }))
}

/// A list whose items have no common SQL type can only be JSON.
fn list(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let items = object.try_iter()?.map(|item| value_of(&item?, depth));
    let items = items.collect::<PyResult<Vec<_>>>()?;
    let is_number = |item: &Value| matches!(item, Value::Integer(_) | Value::Double(_));
    let kind = |item: &Value| (!is_number(item)).then(|| std::mem::discriminant(item));
    let mut kinds = items.iter().filter(|item| !item.is_null()).map(kind);
    let first = kinds.next();
    let is_mixed = kinds.any(|kind| Some(kind) != first);
    let has_json = items.iter().any(|item| matches!(item, Value::Json(_)));
    if (is_mixed || has_json) && items.iter().all(is_json) {
        json(object)
    } else {
        Ok(Value::List(items))
    }
}

/// JSON if it can be, which the engine also turns into a struct or a map. Otherwise it is a struct if
/// its keys are strings.
fn dictionary(dict: &Bound<'_, PyDict>, depth: usize) -> PyResult<Value> {
    let mut entries = Vec::new();
    // Converting an item can run code that changes the dictionary.
    for (key, value) in dict.copy()? {
        entries.push((value_of(&key, depth)?, value_of(&value, depth)?));
    }
    if !entries.iter().all(|(key, _)| matches!(key, Value::Text(_))) {
        return Ok(Value::Map(entries));
    }
    if entries.iter().all(|(_, value)| is_json(value)) {
        return json(dict);
    }
    Ok(Value::Struct(entries.into_iter().map(|(key, value)| (key.to_string(), value)).collect()))
}

fn is_json(value: &Value) -> bool {
    match value {
        Value::Null | Value::Boolean(_) | Value::Integer(_) | Value::Text(_) | Value::Json(_) => {
            true
        }
        Value::Double(float) => float.is_finite(),
        Value::List(items) => items.iter().all(is_json),
        _ => false,
    }
}

fn json(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    static DUMPS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(Value::Json(
        DUMPS.import(object.py(), "siltdb._types", "dump_json")?.call1((object,))?.extract()?,
    ))
}

/// NumPy's scalar or array as Python's own value.
fn from_numpy<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if object.get_type().module()? != "numpy" || !object.hasattr("tolist")? {
        return Ok(None);
    }
    // In nanoseconds, a time would become a bare integer.
    let in_micros = match object.getattr("dtype")?.getattr("kind")?.extract::<char>()? {
        'M' => object.call_method1("astype", ("datetime64[us]",))?,
        'm' => object.call_method1("astype", ("timedelta64[us]",))?,
        _ => return object.call_method0("tolist").map(Some),
    };
    // So does one that a `datetime` cannot hold.
    for item in in_micros.call_method0("ravel")?.call_method0("tolist")?.try_iter()? {
        if item?.is_instance_of::<PyInt>() {
            return Err(PyValueError::new_err("the time is not in the years 1 to 9999"));
        }
    }
    in_micros.call_method0("tolist").map(Some)
}
