//! Finding the rows of a table that may have the same values in a unique index.
//!
//! Only a hash of each row's entry is held. If even those are too many, the table is read several
//! times, each time for another share of the hashes.

use arrow::array::{Array, ArrayRef};

use crate::catalog::Index;
use crate::catalog::key::{KeyKind, Keys};
use crate::error::Result;
use crate::shard::Interrupt;
use crate::table::{Layer, LayerStack};
use crate::value::array::value_at;
use crate::value::{Field, Value};

/// It is not worth reading a table again to hold less than this.
const MIN_BYTES: usize = 1 << 20;

pub(super) fn entries_of(columns: &[ArrayRef], fields: &[Field]) -> Result<Keys> {
    KeyKind::Entry.encode_columns(&Vec::from_iter(columns.iter().zip(fields.iter().map(|f| &f.ty))))
}

pub(super) fn values_at(columns: &[ArrayRef], fields: &[Field], row: usize) -> Vec<Value> {
    columns.iter().zip(fields).map(|(column, field)| value_at(column, row, &field.ty)).collect()
}

/// The entries that the live rows of a table have in an index.
pub(super) struct Entries<'a> {
    pub stack: &'a LayerStack,
    pub index: &'a Index,
    pub fields: &'a [Field],
    pub interrupt: Interrupt<'a>,
}

type Visit<'a> = &'a mut dyn FnMut(u64, &[ArrayRef], usize) -> Result<()>;

impl Entries<'_> {
    /// Calls `visit` with the values of each row whose entry has the same hash as another's.
    pub fn visit_repeats(
        &self,
        memory_bytes: usize,
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let rows = self.stack.layers.iter().map(Layer::rows).sum::<u64>();
        let shares = (rows * 8).div_ceil(memory_bytes.max(MIN_BYTES) as u64);
        for share in 0..shares {
            let mut hashes = Vec::new();
            self.visit_hashes(&mut |hash, _, _| {
                if hash % shares == share {
                    hashes.push(hash);
                }
                Ok(())
            })?;
            hashes.sort_unstable();
            let equal = hashes.chunk_by(|a, b| a == b).filter(|equal| equal.len() > 1);
            let repeated: Vec<_> = equal.map(|equal| equal[0]).collect();
            if !repeated.is_empty() {
                self.visit_hashes(&mut |hash, columns, row| match repeated.binary_search(&hash) {
                    Ok(_) => visit(&values_at(columns, self.fields, row)),
                    Err(_) => Ok(()),
                })?;
            }
        }
        Ok(())
    }

    /// Visits each row that the index could count as equal to another.
    fn visit_hashes(&self, visit: Visit<'_>) -> Result<()> {
        let (mut next, index) = (self.stack.batches(self.fields.to_vec()), self.index);
        let hasher = ahash::RandomState::with_seeds(1, 2, 3, 4);
        // A null in so many leading columns makes a row differ from all others. In a partial index,
        // the first column is null for the rows that the index leaves out.
        let leading =
            if index.nulls_are_equal { usize::from(index.partial) } else { self.fields.len() };
        while let Some(columns) = next()? {
            (self.interrupt)()?;
            let nulls: Vec<_> =
                columns[..leading].iter().filter_map(|c| c.logical_nulls()).collect();
            for (row, entry) in entries_of(&columns, self.fields)?.iter().flatten().enumerate() {
                if nulls.iter().all(|nulls| nulls.is_valid(row)) {
                    visit(hasher.hash_one(entry), &columns, row)?;
                }
            }
        }
        Ok(())
    }
}
