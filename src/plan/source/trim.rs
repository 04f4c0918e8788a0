//! Making a batch hold only its own bytes, before it is kept for long or written to a file.
//!
//! A slice keeps all of its array's buffers, and text that was filtered or reordered keeps all the
//! text that it came with.

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray,
    make_array,
};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::scalar::copy_array_data;

/// A batch of so many `rows`, which is right also if it has no columns.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options =
        RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

pub(crate) fn trimmed(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(trimmed_column).collect::<Result<_>>()?;
    batch_of(batch.schema_ref(), columns, batch.num_rows())
}

/// `column`, copied unless it is known to use at least half of what it holds.
fn trimmed_column(column: &ArrayRef) -> Result<ArrayRef> {
    if let Some(texts) = column.as_string_view_opt() {
        let used = size_of::<u128>() * texts.len() + texts.total_buffer_bytes_used();
        let is_sparse = texts.get_buffer_memory_size() > 2 * used;
        return Ok(if is_sparse { make_array(texts.gc().into_data()) } else { column.clone() });
    }
    let data = column.to_data();
    let is_flat = !data.data_type().is_nested();
    if is_flat && data.get_buffer_memory_size() <= 2 * data.get_slice_memory_size()? {
        return Ok(column.clone());
    }
    with_own_text(copy_array_data(&data)).map(make_array)
}

fn with_own_text(data: ArrayData) -> Result<ArrayData> {
    if *data.data_type() == DataType::Utf8View {
        return Ok(StringViewArray::from(data).gc().into_data());
    }
    if data.child_data().is_empty() {
        return Ok(data);
    }
    let children = data.child_data().iter().cloned().map(with_own_text).collect::<Result<_>>()?;
    Ok(data.into_builder().child_data(children).build()?)
}
