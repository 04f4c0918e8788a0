//! Data frames in and out, through the Arrow C stream.
//!
//! Here each column gets an Arrow type that the frame's library computes with. `siltdb/_frames.py`
//! then calls that library.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchIterator, StringArray, make_array,
};
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, Field, FieldRef, Float64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, Schema, TimeUnit,
};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::PyRecordBatchReader;
use siltdb::blocking::Rows;
use siltdb::uuid::Uuid;
use siltdb::{Decimal, Error, FromValue, Value};
use siltdb_adbc::results::{self, Reader};

use crate::{call, errors};

/// The rows of anything that has `__arrow_c_stream__`.
pub fn import(frame: &Bound<'_, PyAny>) -> PyResult<Reader> {
    let capsule = helper(frame.py(), "stream_of")?.call1((frame,))?;
    let stream = PyRecordBatchReader::from_arrow_pycapsule(capsule.cast()?).map_err(|cause| {
        let cause = cause.value(frame.py());
        errors::does_not_fit(format!("the stream is not one of rows with named columns: {cause}"))
    });
    stream?.into_reader()
}

fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("siltdb._frames")?.getattr(name)
}

fn capsule(py: Python<'_>, stream: Reader) -> PyResult<Bound<'_, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(stream), c"arrow_array_stream")
}

pub fn to_stream(py: Python<'_>, rows: Rows) -> PyResult<Bound<'_, PyCapsule>> {
    let (schema, mut batches) = (results::schema_of(rows.columns()), rows.batches());
    // The reader may hold the GIL, which must be let go while the query works.
    let next = move || {
        let next = Python::try_attach(|py| {
            call::engine(py, || batches.next().transpose()).map_err(|error| {
                // Only a message can cross the C stream, so Ctrl-C is pressed again for the caller.
                // The message comes first, since making it would take the signal.
                let message = error.to_string();
                if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    // SAFETY: it has no preconditions.
                    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
                }
                message
            })
        });
        let next = next.unwrap_or_else(|| Err("Python is shutting down".into()));
        next.map_err(Error::invalid_value).transpose()
    };
    capsule(py, results::stream(schema, std::iter::from_fn(next)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Decimals {
    Exact,
    Floats,
}

/// Makes a frame of a cursor's rows with the function `maker` of `_frames.py`. The rows are taken only
/// once its library has been imported, and read before it sees them, so that errors are Silt's own.
fn collect<'py>(
    py: Python<'py>,
    maker: &str,
    take_rows: impl FnOnce() -> PyResult<Rows>,
    mut retype: impl FnMut(&Field) -> Field,
) -> PyResult<Bound<'py, PyAny>> {
    let (make, rows) = (helper(py, maker)?.call0()?, take_rows()?);
    let fields: Vec<_> =
        rows.schema().fields().iter().map(|field| retype(field).with_nullable(true)).collect();
    let schema = Arc::new(Schema::new(fields));
    let batches = call::engine(py, || {
        let convert = |batch: siltdb::Result<RecordBatch>| {
            let batch = batch?;
            let columns = batch
                .columns()
                .iter()
                .zip(schema.fields())
                .map(|(array, to)| convert(array, to.data_type(), to.name()));
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<siltdb::Result<_>>()?))
        };
        rows.batches().map(convert).collect::<siltdb::Result<Vec<_>>>()
    })?;
    make.call1((capsule(py, Box::new(RecordBatchIterator::new(batches, schema)))?,))
}

pub fn to_arrow(
    py: Python<'_>,
    rows: impl FnOnce() -> PyResult<Rows>,
) -> PyResult<Bound<'_, PyAny>> {
    collect(py, "arrow_maker", rows, results::portable)
}

pub fn to_polars(
    py: Python<'_>,
    rows: impl FnOnce() -> PyResult<Rows>,
) -> PyResult<Bound<'_, PyAny>> {
    // Polars refuses two columns of one name, which a join often gives.
    let mut taken = HashSet::new();
    collect(py, "polars_maker", rows, |field| {
        let (mut name, mut count) = (field.name().clone(), 0);
        while !taken.insert(name.clone()) {
            count += 1;
            name = format!("{}_{count}", field.name());
        }
        for_frame(field, Decimals::Exact).with_name(name)
    })
}

pub fn to_pandas(
    py: Python<'_>,
    rows: impl FnOnce() -> PyResult<Rows>,
    decimals: Decimals,
) -> PyResult<Bound<'_, PyAny>> {
    collect(py, "pandas_maker", rows, |field| {
        let field = for_frame(field, decimals);
        match field.data_type() {
            // pandas keeps text in this type, and so copies none.
            DataType::Utf8View => field.with_data_type(DataType::LargeUtf8),
            _ => results::portable(&field),
        }
    })
}

fn for_frame(field: &Field, decimals: Decimals) -> Field {
    let inner = |field: &FieldRef| Arc::new(for_frame(field, decimals));
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::Decimal128(..) if decimals == Decimals::Floats => DataType::Float64,
        DataType::Interval(_) => DataType::Duration(TimeUnit::Microsecond),
        DataType::FixedSizeBinary(_) => DataType::Utf8View,
        other => other.clone(),
    };
    Field::new(field.name(), data_type, field.is_nullable())
}

fn convert(array: &ArrayRef, to: &DataType, column: &str) -> siltdb::Result<ArrayRef> {
    let with_children = |fields: &[FieldRef]| -> siltdb::Result<ArrayRef> {
        let data = array.to_data();
        let children = data.child_data().iter().zip(fields).map(|(child, field)| {
            Ok(convert(&make_array(child.clone()), field.data_type(), column)?.into_data())
        });
        let children = children.collect::<siltdb::Result<_>>()?;
        Ok(make_array(data.into_builder().data_type(to.clone()).child_data(children).build()?))
    };
    let converted: ArrayRef = match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (_, DataType::List(child) | DataType::Map(child, _)) => {
            with_children(std::slice::from_ref(child))?
        }
        (_, DataType::Struct(fields)) => with_children(fields)?,
        (&DataType::Decimal128(_, scale), DataType::Float64) => {
            let digits = array.as_primitive::<Decimal128Type>();
            Arc::new(digits.try_unary::<_, Float64Type, _>(|digits| nearest(digits, scale as u8))?)
        }
        (DataType::Interval(_), DataType::Duration(_)) => {
            let intervals = array.as_primitive::<IntervalMonthDayNanoType>();
            Arc::new(intervals.try_unary::<_, DurationMicrosecondType, _>(|i| length(i, column))?)
        }
        (
            DataType::FixedSizeBinary(_),
            DataType::Utf8View | DataType::Utf8 | DataType::LargeUtf8,
        ) => {
            let text = |bytes: Option<&[u8]>| Some(Uuid::from_slice(bytes?).ok()?.to_string());
            Arc::new(array.as_fixed_size_binary().iter().map(text).collect::<StringArray>())
        }
        _ => array.clone(),
    };
    Ok(arrow::compute::cast(&converted, to)?)
}

fn nearest(digits: i128, scale: u8) -> siltdb::Result<f64> {
    f64::from_value(&Value::Decimal(Decimal { digits, scale }))
}

fn length(interval: IntervalMonthDayNano, column: &str) -> siltdb::Result<i64> {
    let days = i64::from(interval.days).checked_mul(86_400_000_000);
    let micros = days.and_then(|days| days.checked_add(interval.nanoseconds / 1000));
    micros.filter(|_| interval.months == 0).ok_or_else(|| {
        Error::invalid_value(format!(
            "a frame cannot hold the interval in column \"{column}\", which has months or is too \
             long; cast it to TEXT, or use extract(epoch FROM …)"
        ))
    })
}
