//! Encoding an upsert for a memtable and the log, with its large values moved to blobs.

use std::sync::Arc;

use prost::Message;

use super::location::Location;
use crate::catalog::Schema;
use crate::catalog::encode_field;
use crate::catalog::row::{self, Row};
use crate::error::{Error, Result};
use crate::proto::{BlobRef, BlobRefs, Extent};
use crate::table::file::{BLOB_BYTES, FileKind, FileRef, Files, extent};
use crate::value::Value;

const MAX_VALUE_BYTES: usize = 256 << 20;

/// Appends an upsert to `out`, after moving its large values to files, which the result holds.
/// `replaced` is the row that has its key now.
pub(crate) fn encode_row(
    files: &Arc<Files>,
    schema: &Schema,
    (key, replaced): (&[u8], Option<Location<'_>>),
    values: &mut [Value],
    out: &mut Vec<u8>,
) -> Result<Vec<FileRef>> {
    let (mut refs, mut holds) = (BlobRefs::default(), Vec::new());
    for (field, value) in schema.fields.iter().zip(values.iter_mut()) {
        match row::size_of_value(value) {
            0..=BLOB_BYTES => continue,
            size if size > MAX_VALUE_BYTES => {
                return Err(Error::limit(format!(
                    "a value of \"{}\" is above the limit of 256 MB",
                    field.name
                )));
            }
            _ => {}
        }
        let mut bytes = Vec::new();
        row::encode_value(&std::mem::take(value), &mut bytes);
        let (hold, extent) = match replaced.map(|row| same_blob(files, row, &bytes)).transpose()? {
            Some(Some(kept)) => kept,
            _ => files.create(FileKind::Blob, bytes)?,
        };
        let extent = Some(extent);
        refs.blobs.push(BlobRef { field: Some(encode_field(field)), file: Some(hold.id), extent });
        holds.push(hold);
    }
    let refs = (!holds.is_empty()).then(|| refs.encode_to_vec());
    Row::encode(key, false, refs.as_deref(), values, out);
    Ok(holds)
}

/// The blob of `row` that holds exactly `bytes`, if one does.
fn same_blob(
    files: &Arc<Files>,
    row: Location<'_>,
    bytes: &[u8],
) -> Result<Option<(FileRef, Extent)>> {
    let whole = extent(bytes, 0..bytes.len());
    let Some(blob) = row.blobs()?.into_iter().find(|blob| blob.extent == Some(whole)) else {
        return Ok(None);
    };
    let id = blob.file.unwrap_or_default();
    // A blob that is missing or damaged is not kept, so writing the value again repairs it.
    let stored = files.store.read(&files.path(id, FileKind::Blob))?;
    Ok(stored.is_some_and(|stored| stored == bytes).then(|| (files.hold(id), whole)))
}
