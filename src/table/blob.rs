//! Large values, each in a file of its own, so that flushes and merges move only a reference.
//!
//! The row holds null in the value's place, and lists its references in the hidden `_blobs` column.
//! A row that is written again with the same large value keeps the file that it has.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray};
use prost::Message;

use super::files::{FileKind, Files, Hold, extent};
use super::lookup::Location;
use crate::catalog::row::{self, Row};
use crate::catalog::{Schema, decode_field, encode_field, reconcile};
use crate::error::{Error, ErrorKind, Result};
use crate::proto::{BlobRef, BlobRefs, Extent};
use crate::value::array::{build, values};
use crate::value::{Field, Value};

/// Values above this size become blobs.
pub(crate) const BLOB_BYTES: usize = 1 << 20;
const MAX_VALUE_BYTES: usize = 256 << 20;

/// Appends an upsert to `out`, after moving its large values to files, which the result holds.
/// `replaced` is the row that has its key now.
pub(crate) fn encode_row(
    files: &Arc<Files>,
    schema: &Schema,
    (key, replaced): (&[u8], Option<Location<'_>>),
    values: &mut [Value],
    out: &mut Vec<u8>,
) -> Result<Vec<Hold>> {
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
) -> Result<Option<(Hold, Extent)>> {
    let whole = extent(bytes, 0..bytes.len());
    let Some(blob) = row.blobs()?.into_iter().find(|blob| blob.extent == Some(whole)) else {
        return Ok(None);
    };
    let id = blob.file.unwrap_or_default();
    // A blob that is missing or damaged is not kept, so writing the value again repairs it.
    let stored = files.store.read(&files.path(id, FileKind::Blob))?;
    Ok(stored.is_some_and(|stored| stored == bytes).then(|| (files.hold(id), whole)))
}

pub(super) fn references(encoded: &[u8]) -> Result<Vec<BlobRef>> {
    let refs = BlobRefs::decode(encoded);
    Ok(refs.map_err(|_| Error::new(ErrorKind::Corrupt, "a blob reference is malformed"))?.blobs)
}

/// The bytes that `references` stand for.
pub(super) fn size(references: &[BlobRef]) -> usize {
    references.iter().map(|blob| blob.extent.unwrap_or_default().length as usize).sum()
}

fn is_for(blob: &BlobRef, field: &Field) -> bool {
    blob.field.as_ref().is_some_and(|stored| stored.id == field.id.0)
}

/// The value of `wanted`, if a row's `references` include it.
pub(super) fn read(files: &Files, references: &[u8], wanted: &Field) -> Result<Option<Value>> {
    let Some(blob) = self::references(references)?.into_iter().find(|b| is_for(b, wanted)) else {
        return Ok(None);
    };
    let stored = decode_field(&blob.field.unwrap_or_default())?;
    let bytes = files.read_one(blob.file.unwrap_or_default(), FileKind::Blob, blob.extent)?;
    let value = row::decode_value(&mut &bytes[..], &stored.ty)?;
    reconcile::value(Some((value, &stored.ty)), wanted).map(Some)
}

/// `column` with its blobs put back.
pub(super) fn fill(
    files: &Files,
    references: &BinaryArray,
    wanted: &Field,
    column: ArrayRef,
) -> Result<ArrayRef> {
    let mut filled = None;
    for (row, references) in references.iter().enumerate() {
        if let Some(value) = references.map(|r| read(files, r, wanted)).transpose()?.flatten() {
            filled.get_or_insert_with(|| values(&column, &wanted.ty))[row] = value;
        }
    }
    filled.map_or(Ok(column), |values| build(&wanted.ty, &values))
}

/// `references` without those of columns that `schema` no longer has.
pub(super) fn retain(references: &BinaryArray, schema: &Schema) -> Result<BinaryArray> {
    let keep = |encoded: &[u8]| {
        let mut blobs = self::references(encoded)?;
        blobs.retain(|blob| schema.fields.iter().any(|field| is_for(blob, field)));
        Ok((!blobs.is_empty()).then(|| BlobRefs { blobs }.encode_to_vec()))
    };
    references.iter().map(|row| row.map_or(Ok(None), keep)).collect()
}
