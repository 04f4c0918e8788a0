//! `ON CONFLICT` on the key, for rows that arrive as columns.
//!
//! As many rows as fit in memory are sorted by key and looked up together. The new ones are written
//! as they are, and the others go through the clause's query beside their old rows. Where a key
//! comes twice the order of the rows matters, so those rows are taken one by one.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take, take_arrays};
use arrow::datatypes::Int64Type;

use super::{Upserter, written_twice};
use crate::catalog::key::{Key, KeyRange};
use crate::error::Result;
use crate::plan::source::trim::trimmed;
use crate::plan::statement::{Assignments, QueryId};
use crate::statements::write::writer::{Writer, values_at};
use crate::store::in_parallel;
use crate::table::merge::key_order;
use crate::table::read::Hits;
use crate::table::{BLOCK_BYTES, Batch};
use crate::txn::OnKey;
use crate::value::Field;

/// How many blocks each thread reads old rows from at a time.
const BLOCKS_PER_THREAD: usize = 4;
/// With fewer keys than this for each, more threads cost more than they save.
const KEYS_PER_THREAD: usize = 4096;

impl Upserter<'_> {
    /// Whether [`upsert_batches`](Self::upsert_batches) can do the work.
    pub fn takes_columns(&self, writer: &Writer<'_>) -> bool {
        let is_on_key =
            matches!(&self.clause.arbiters[..], [(only, _)] if only.name == writer.table.key_name);
        let can_assign = |(query, set): &(QueryId, Assignments)| {
            writer.can_assign_columns(set, &self.queries.planned[*query].columns)
        };
        // Programs pair the rows that an insert returns with those that they sent, by their order.
        is_on_key
            && writer.can_change_columns()
            && writer.returned.is_none()
            && self.clause.update.as_ref().is_none_or(can_assign)
    }

    /// Upserts `batches`, which give the fields at `positions`.
    pub fn upsert_batches(
        &mut self,
        writer: &mut Writer<'_>,
        positions: &[usize],
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        // Sorting makes a copy.
        let room = writer.txn.home.shard.tuning().sort_bytes() / 2;
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for given in batches {
            let columns = writer.complete_columns(positions, given?.columns())?;
            let batch = Batch::upserts(&writer.table.schema, columns)?;
            bytes += batch.sizes()?.0 + 32 * batch.len();
            waiting.push(batch);
            if bytes >= room {
                self.upsert_together(writer, std::mem::take(&mut waiting))?;
                bytes = 0;
            }
        }
        self.upsert_together(writer, waiting)
    }

    fn upsert_together(&mut self, writer: &mut Writer<'_>, batches: Vec<Batch>) -> Result<()> {
        let (schema, order) = (&writer.table.schema, key_order(&batches));
        let has_null_key =
            |batch: &Batch| schema.key.iter().any(|&at| batch.columns[at].null_count() > 0);
        if order.is_empty()
            || order.len() < batches.iter().map(Batch::len).sum()
            || batches.iter().any(has_null_key)
        {
            return self.one_by_one(writer, &batches);
        }
        let picks =
            Vec::from_iter(order.iter().map(|&(batch, row)| (batch as usize, row as usize)));
        let rows = Batch::gather(&batches, &picks)?;
        drop((batches, order, picks));

        let (hits, missing) = locate(writer, &rows)?;
        if let Some(update) = &self.clause.update {
            self.update_hits(writer, update, &rows, &hits)?;
            missing.iter().for_each(|&row| _ = writer.touch(rows.keys.value(row as usize)));
        }
        if !missing.is_empty() {
            let new = take_arrays(&rows.columns, &UInt32Array::from(missing), None)?;
            writer.put_columns(new, (&[], &[]))?;
        }
        writer.flush_columns()
    }

    fn one_by_one(&mut self, writer: &mut Writer<'_>, batches: &[Batch]) -> Result<()> {
        let fields = &writer.table.schema.fields;
        for batch in batches {
            for row in 0..batch.len() {
                let row = values_at(&batch.columns, fields.iter().map(|field| &field.ty), row);
                // A row that has the key is a conflict, so an insert never meets one.
                self.upsert(writer, row, OnKey::Replace)?;
            }
        }
        self.flush(writer)
    }

    /// Reads the old rows of `hits`, and updates them a few megabytes at a time.
    fn update_hits(
        &self,
        writer: &mut Writer<'_>,
        update: &(QueryId, Assignments),
        rows: &Batch,
        hits: &[Hits],
    ) -> Result<()> {
        let (fields, threads) = (&writer.table.schema.fields, threads_for(writer, rows));
        let (mut old, mut keys, mut bytes) = (Vec::<RecordBatch>::new(), Vec::<u32>::new(), 0);
        let mut rounds = hits.chunks(threads * BLOCKS_PER_THREAD).peekable();
        while let Some(round) = rounds.next() {
            self.cx.check()?;
            let read = |share: &&[Hits]| -> Result<Vec<_>> {
                share.iter().map(|hits| old_rows(hits, fields)).collect()
            };
            let shares = Vec::from_iter(round.chunks(BLOCKS_PER_THREAD));
            for batch in in_parallel(&shares, read)?.into_iter().flatten() {
                bytes += batch.get_array_memory_size();
                old.push(batch);
            }
            keys.extend(round.iter().flat_map(|hits| &hits.keys));
            if bytes >= 2 * BLOCK_BYTES || rounds.peek().is_none() {
                let all = concat_batches(&old[0].schema(), &std::mem::take(&mut old))?;
                let keys = UInt32Array::from(std::mem::take(&mut keys));
                self.update_rows(writer, update, all.columns(), (rows, &keys))?;
                bytes = 0;
            }
        }
        Ok(())
    }

    /// Updates the `old` rows, which conflict with those of `rows` that are at `keys`.
    fn update_rows(
        &self,
        writer: &mut Writer<'_>,
        (query, set): &(QueryId, Assignments),
        old: &[ArrayRef],
        (rows, keys): (&Batch, &UInt32Array),
    ) -> Result<()> {
        let (table, visible) = (writer.table, writer.table.schema.visible());
        let excluded = take_arrays(&rows.columns[visible.clone()], keys, None)?;
        let supplied = [&old[visible], &excluded].concat();
        for batch in self.queries.start_on_columns(*query, &supplied)? {
            let batch = batch?;
            let positions = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
            for position in positions.values().iter().map(|&position| position as usize) {
                if !writer.touch(rows.keys.value(keys.value(position) as usize)) {
                    let types = table.schema.fields.iter().map(|field| &field.ty);
                    return Err(written_twice(table, &values_at(old, types, position)));
                }
            }
            let old = |field: usize| Ok(take(&old[field], positions, None)?);
            writer.update_columns(&old, (set, batch.columns()), (&[], &[]))?;
        }
        Ok(())
    }
}

/// The live rows that have the keys of `rows`, and the positions in `rows` of the keys with none.
fn locate(writer: &Writer<'_>, rows: &Batch) -> Result<(Vec<Hits>, Vec<u32>)> {
    let (home, all) = (&writer.txn.home, Vec::from_iter(0..rows.len() as u32));
    if let Some(reads) = home.reads() {
        let point = |key: &[u8]| KeyRange::point(Key::from_slice(key));
        for key in rows.keys.iter().flatten() {
            reads.note(writer.table.storage, None, &[point(key)]);
        }
    }
    let stack = home.stack(writer.table);
    let shares = Vec::from_iter(all.chunks(all.len().div_ceil(threads_for(writer, rows))));
    let (mut hits, mut missing) = (Vec::new(), Vec::new());
    for located in in_parallel(&shares, |share| stack.locate(&rows.keys, share))? {
        hits.extend(located.hits);
        missing.extend(located.missing);
    }
    Ok((hits, missing))
}

fn threads_for(writer: &Writer<'_>, rows: &Batch) -> usize {
    let most = writer.txn.home.shard.tuning().bulk_threads(BLOCKS_PER_THREAD);
    most.min(rows.len().div_ceil(KEYS_PER_THREAD))
}

/// The rows of `hits`, in buffers of their own, so that they do not keep whole blocks in memory.
fn old_rows(hits: &Hits, fields: &[Field]) -> Result<RecordBatch> {
    let columns = hits.read(fields)?.into_iter().map(|column| ("old", column, true));
    Ok(trimmed(&RecordBatch::try_from_iter_with_nullable(columns)?)?)
}
