//! Results as Arrow streams for other languages.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use siltdb::Column;

use crate::error::for_c;

pub type Reader = Box<dyn RecordBatchReader + Send>;

pub(crate) fn of_batch(batch: RecordBatch) -> Reader {
    let schema = batch.schema();
    Box::new(RecordBatchIterator::new([Ok(batch)], schema))
}

/// The schema of a result that has `columns`, in types that every Arrow library knows.
pub fn schema_of(columns: &[Column]) -> Schema {
    Schema::new(columns.iter().map(|column| portable(&column.to_arrow())).collect::<Vec<_>>())
}

/// `field` without string views, which older libraries lack, and with a UUID marked as one.
pub fn portable(field: &Field) -> Field {
    let inner = |field: &FieldRef| Arc::new(portable(field));
    let (data_type, mut metadata) = (field.data_type(), field.metadata().clone());
    if *data_type == DataType::FixedSizeBinary(16) {
        metadata.insert("ARROW:extension:name".into(), "arrow.uuid".into());
    }
    let data_type = match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    };
    field.clone().with_data_type(data_type).with_metadata(metadata)
}

/// `batches`, cast to `schema`, as a stream that C may read: it never panics, and its messages hold
/// no NUL.
pub fn stream(
    schema: Schema,
    mut batches: impl Iterator<Item = siltdb::Result<RecordBatch>> + Send + 'static,
) -> Reader {
    let schema = Arc::new(schema);
    let wanted = schema.clone();
    let next = move || {
        let next = || batches.next().map(|batch| cast(&batch?, &wanted));
        let message = match catch_unwind(AssertUnwindSafe(next)) {
            Ok(None) => return None,
            Ok(Some(Ok(batch))) => return Some(Ok(batch)),
            Ok(Some(Err(error))) => for_c(&error.to_string()),
            Err(_) => "internal error: the driver panicked".into(),
        };
        Some(Err(ArrowError::ExternalError(message.into())))
    };
    Box::new(RecordBatchIterator::new(std::iter::from_fn(next), schema))
}

fn cast(batch: &RecordBatch, schema: &SchemaRef) -> siltdb::Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(array, field)| cast_with_options(array, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}
