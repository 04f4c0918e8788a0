//! Finding a few rows without a scan: by key, by key range, or through an index.
//!
//! None of this needs dead-row bitmaps. One key is looked for in each layer from the top, and a
//! range is read with a cursor.

use super::cursor::Cursor;
use crate::catalog::key::{Direction, Key, KeyRange};
use crate::error::Result;
use crate::table::file::PartReader;
use crate::table::index::OrderedIndex;
use crate::table::layer::{Layer, LayerStack, Location};
use crate::value::{Field, Value};

/// A search that has found so many rows looks whether there will plainly be too many.
const MANY_HITS: usize = 64;

/// Rows in key order, or `None` if there were too many to go on.
pub(crate) type Found<'a> = Option<Vec<(Key, Location<'a>)>>;

impl LayerStack {
    /// The live row with this key.
    pub fn find(&self, key: &[u8]) -> Result<Option<Location<'_>>> {
        for layer in self.layers.iter().rev() {
            if let Some((location, tombstone)) = layer.find(key)? {
                return Ok((!tombstone).then_some(location));
            }
        }
        Ok(None)
    }

    pub fn get(&self, key: &[u8], wanted: &[Field]) -> Result<Option<Vec<Value>>> {
        self.find(key)?.map(|location| location.values(wanted)).transpose()
    }

    /// The live rows with keys in `range`, unless they are more than `limit`.
    pub fn find_range(&self, range: &KeyRange, limit: usize) -> Result<Found<'_>> {
        let (mut cursor, mut rows) = (self.cursor(None, range, Direction::Forward)?, Vec::new());
        Ok(collect(&mut cursor, limit, &mut rows)?.then_some(rows))
    }

    /// The live rows whose entries in the index on `fields` are in `range`, unless they are more
    /// than `limit`.
    pub fn search(&self, fields: &[Field], range: &KeyRange, limit: usize) -> Result<Found<'_>> {
        let mut cursor = self.cursor(Some(fields), range, Direction::Forward)?;
        let mut rows = Vec::new();
        let is_all = collect(&mut cursor, limit.min(MANY_HITS), &mut rows)?
            || (self.fewest_hits(fields, range)? <= limit as u64
                && collect(&mut cursor, limit, &mut rows)?);
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(is_all.then_some(rows))
    }

    /// At least so many live rows have entries in `range`: those of the oldest layer, less one for
    /// each row of a newer one. This reads none of them.
    fn fewest_hits(&self, fields: &[Field], range: &KeyRange) -> Result<u64> {
        let mut layers = self.layers.iter().filter(|layer| layer.rows() > 0);
        let Some(Layer::Run(oldest)) = layers.next() else { return Ok(0) };
        let (index, mut hits) = (OrderedIndex::on(fields), 0);
        for file in &oldest.files {
            let mut part = PartReader::new(index.part_of(file)?);
            let start = part.ranks_from(range, Direction::Forward)?.start;
            let end = part.ranks_from(range, Direction::Backward)?.end;
            hits += u64::from(end.saturating_sub(start).saturating_sub(file.info.tombstones));
        }
        Ok(hits.saturating_sub(layers.map(Layer::rows).sum()))
    }
}

/// Adds the cursor's rows to `rows` until those are more than `limit`. Says whether it had no more.
fn collect<'a>(
    cursor: &mut Cursor<'a>,
    limit: usize,
    rows: &mut Vec<(Key, Location<'a>)>,
) -> Result<bool> {
    while rows.len() <= limit {
        let Some(row) = cursor.advance()? else { return Ok(true) };
        rows.push((Key::from_slice(cursor.key()), row));
    }
    Ok(false)
}
