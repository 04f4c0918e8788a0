//! Large values, each in a file of its own, so that flushes and merges move only a reference.
//!
//! The row holds null in the value's place, and lists its references in the hidden `_blobs` column.
//! A row that is written again with the same large value keeps the file that it has.

use arrow::array::{ArrayRef, BinaryArray};
use prost::Message;

use super::folder::{FileKind, Files};
use crate::catalog::{Schema, decode_field, reconcile, row};
use crate::error::{Error, ErrorKind, Result};
use crate::proto::{BlobRef, BlobRefs};
use crate::value::array::{build, values};
use crate::value::{Field, Value};

/// Values above this size become blobs.
pub(crate) const BLOB_BYTES: usize = 1 << 20;

pub(crate) fn references(encoded: &[u8]) -> Result<Vec<BlobRef>> {
    let refs = BlobRefs::decode(encoded);
    Ok(refs.map_err(|_| Error::new(ErrorKind::Corrupt, "a blob reference is malformed"))?.blobs)
}

/// The bytes that `references` stand for.
pub(crate) fn size(references: &[BlobRef]) -> usize {
    references.iter().map(|blob| blob.extent.unwrap_or_default().length as usize).sum()
}

fn is_for(blob: &BlobRef, field: &Field) -> bool {
    blob.field.as_ref().is_some_and(|stored| stored.id == field.id.0)
}

/// The value of `wanted`, if a row's `references` include it.
pub(crate) fn read(files: &Files, references: &[u8], wanted: &Field) -> Result<Option<Value>> {
    let Some(blob) = self::references(references)?.into_iter().find(|b| is_for(b, wanted)) else {
        return Ok(None);
    };
    let stored = decode_field(&blob.field.unwrap_or_default())?;
    let bytes = files.read_one(blob.file.unwrap_or_default(), FileKind::Blob, blob.extent)?;
    let value = row::decode_value(&mut &bytes[..], &stored.ty)?;
    reconcile::value(Some((value, &stored.ty)), wanted).map(Some)
}

/// `column` with its blobs put back.
pub(crate) fn fill(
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
pub(crate) fn retain(references: &BinaryArray, schema: &Schema) -> Result<BinaryArray> {
    let keep = |encoded: &[u8]| {
        let mut blobs = self::references(encoded)?;
        blobs.retain(|blob| schema.fields.iter().any(|field| is_for(blob, field)));
        Ok((!blobs.is_empty()).then(|| BlobRefs { blobs }.encode_to_vec()))
    };
    references.iter().map(|row| row.map_or(Ok(None), keep)).collect()
}
