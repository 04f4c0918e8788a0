//! Reading all of a table, to find damage before a query does.
//!
//! A query checks what it reads. This also checks what no query may ever read, and that the files
//! agree with each other: a wrong key filter or index would hide rows without any bad checksum.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int32Type;
use prost::Message;
use roaring::RoaringBitmap;

use super::file::{Batch, DataFile, FileKind, Files, Role, blob, signature};
use super::layer::{Layer, LayerStack, Piece};
use crate::catalog::key::{KeyKind, Keys};
use crate::catalog::{Table, decode_field};
use crate::error::{Error, Result};
use crate::proto::{self, Companion, FileId};
use crate::value::Field;

const PARQUET_MAGIC: &[u8] = b"PAR1";

/// Adds the problems of `table` to `problems`. `log` names the place that its memtables came from.
/// Data files that are `known` are passed over, and the others become so.
pub(crate) fn check(
    table: &Table,
    stack: &LayerStack,
    log: &str,
    known: &mut HashSet<FileId>,
    problems: &mut Vec<Error>,
) {
    let mut checker = Checker { table, stack, problems };
    for (number, layer) in stack.layers.iter().enumerate() {
        match layer {
            Layer::Run(run) => run
                .files
                .iter()
                .filter(|file| known.insert(file.id()))
                .for_each(|file| checker.file(file, number)),
            Layer::Memtable(rows) => {
                let batches = match rows.clone().sorted() {
                    Ok(batches) => batches,
                    Err(problem) => {
                        checker.problems.push(Error::corrupt(log, problem));
                        continue;
                    }
                };
                for batch in batches {
                    let batch = batch.map_err(|problem| Error::corrupt(log, problem));
                    let checked = batch.and_then(|batch| checker.blobs(rows.files(), &batch));
                    checker.note(checked);
                }
            }
        }
    }
}

struct Checker<'a> {
    table: &'a Table,
    stack: &'a LayerStack,
    problems: &'a mut Vec<Error>,
}

fn require(holds: bool, file: &DataFile, kind: FileKind, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(file.files().damaged(file.id(), kind, problem)) }
}

impl Checker<'_> {
    fn note(&mut self, outcome: Result<()>) {
        if let Err(problem) = outcome {
            self.problems.push(problem);
        }
    }

    /// `file`, in layer number `layer`, and all the files beside it.
    fn file(&mut self, file: &Arc<DataFile>, layer: usize) {
        let checked = checksums(file).and_then(|()| self.rows(file));
        self.note(checked);
        let listed = file.encode();
        if let Some(dead) = listed.dead {
            self.note(self.dead_rows(file, layer, dead));
        }
        for part in &listed.parts {
            self.note(self.part(file, part));
        }
        for part in &listed.search_parts {
            let id = part.file.unwrap_or_default();
            self.note(file.files().read_one(id, FileKind::SearchPart, part.extent).map(drop));
        }
        for index in self.table.search_indexes() {
            self.note(file.search_part(&index).map(drop));
        }
    }

    fn rows(&mut self, file: &Arc<DataFile>) -> Result<()> {
        let (layout, info) = (file.layout()?, &file.info);
        let (mut last, mut tombstones) = (None, 0);
        for block in 0..layout.block_count() {
            let batch = file.batch(block, &layout.schema)?;
            ordered(&batch.keys, &mut last, Role::Table, file)?;
            file.check_pages(block, &batch.keys)?;
            // With the block's keys in the cache, finding each of them reads no page.
            file.keys(block)?;
            for (row, position) in layout.block_rows(block).enumerate() {
                let is_tombstone = batch.is_tombstone(row);
                let found = file.find(batch.keys.value(row))? == Some((position, is_tombstone));
                require(found, file, FileKind::Companion, "it does not lead to every row")?;
                tombstones += u32::from(is_tombstone);
            }
            for references in batch.blobs.iter().flatten().flatten() {
                let mut ids = blob::references(references)?.into_iter().flat_map(|blob| blob.file);
                let listed = ids.all(|id| info.blobs.contains(&id));
                require(listed, file, FileKind::Parquet, "it names a blob that is not listed")?;
            }
            self.blobs(file.files(), &batch)?;
        }
        let as_listed = last.as_ref() == Some(&info.last_key)
            && layout.first_key(0) == info.first_key
            && tombstones == info.tombstones;
        require(as_listed, file, FileKind::Parquet, "its keys are not those in the manifest")
    }

    fn blobs(&mut self, files: &Files, batch: &Batch) -> Result<()> {
        for references in batch.blobs.iter().flatten().flatten() {
            for field in blob::references(references)?.iter().flat_map(|blob| &blob.field) {
                self.note(blob::read(files, references, &decode_field(field)?).map(drop));
            }
        }
        Ok(())
    }

    /// A row may be marked dead only if it is a tombstone or a newer layer has its key.
    fn dead_rows(&self, file: &DataFile, layer: usize, dead: proto::DeadRows) -> Result<()> {
        let (files, id) = (file.files(), dead.file.unwrap_or_default());
        let damaged = |problem: &str| files.damaged(id, FileKind::DeadRows, problem);
        let bytes = files.read_one(id, FileKind::DeadRows, dead.extent)?;
        let marked = RoaringBitmap::deserialize_from(&bytes[..]);
        let marked = marked.map_err(|error| damaged(&error.to_string()))?;
        if marked.max() >= Some(file.info.rows) {
            return Err(damaged("it marks a row past the end of its data file"));
        }
        let layout = file.layout()?;
        'rows: for position in marked - &*layout.tombstones {
            let (block, row) = layout.place(position);
            let keys = file.keys(block)?;
            let keys: &Keys = keys.as_binary();
            for newer in &self.stack.layers[layer + 1..] {
                if newer.find(keys.value(row))?.is_some() {
                    continue 'rows;
                }
            }
            // Where the log could not be read as far as the mark, that is the problem.
            if dead.mark <= self.stack.version.0 {
                return Err(damaged("it marks a live row as dead"));
            }
        }
        Ok(())
    }

    /// An index part must have each row of `file` once, under the entry that its values give.
    fn part(&self, file: &Arc<DataFile>, listed: &proto::IndexPart) -> Result<()> {
        let part = &DataFile::describe(
            file.files(),
            &listed.file.clone().unwrap_or_default(),
            Role::IndexPart,
        );
        checksums(part)?;
        let mut indexes = self.table.indexed_fields()?.into_iter();
        // The part of a dropped index is never read.
        let Some(fields) = indexes.find(|fields| signature(fields)[..] == listed.signature) else {
            return Ok(());
        };
        let expected = entries(file, &fields)?;
        let (layout, mut last, mut seen) = (part.layout()?, None, RoaringBitmap::new());
        let mut previous = None;
        let agrees =
            |holds| require(holds, part, FileKind::Parquet, "it does not index its data file");
        for block in 0..layout.block_count() {
            let columns = part.batch(block, &layout.schema)?.columns;
            let stored: Option<&Keys> = columns.first().and_then(|column| column.as_binary_opt());
            let positions =
                columns.get(1).and_then(|column| column.as_primitive_opt::<Int32Type>());
            let Some((stored, positions)) = stored.zip(positions) else { return agrees(false) };
            ordered(stored, &mut last, Role::IndexPart, part)?;
            part.check_pages(block, stored)?;
            for (entry, position) in stored.iter().zip(positions.values().iter().map(|&p| p as u32))
            {
                agrees(position < file.info.rows && seen.insert(position))?;
                let (block, row) = file.layout()?.place(position);
                let expected = expected[block].value(row);
                agrees(entry == Some(expected))?;
                let before = previous.replace((expected, position));
                agrees(!listed.ties_by_position || before < previous)?;
            }
        }
        agrees(seen.len() == u64::from(file.info.rows))
    }
}

/// For each block of `file`, its rows' entries in the index on `fields`.
fn entries(file: &Arc<DataFile>, fields: &[Field]) -> Result<Vec<Keys>> {
    let (piece, wanted) = (Piece::File(file.clone()), fields.iter().collect::<Vec<_>>());
    let encode = |(block, rows): (usize, std::ops::Range<u32>)| {
        let columns = piece.read(block, rows.len(), &wanted)?;
        let typed: Vec<_> = columns.iter().zip(fields.iter().map(|field| &field.ty)).collect();
        KeyKind::Entry.encode_columns(&typed)
    };
    piece.blocks()?.into_iter().enumerate().map(encode).collect()
}

/// Checks that `keys` ascend from `last` on, and moves that to their end. Only an index part may
/// repeat a key.
fn ordered(keys: &Keys, last: &mut Option<Vec<u8>>, role: Role, file: &DataFile) -> Result<()> {
    let all = last.as_deref().into_iter().chain(keys.iter().flatten());
    let sorted = all.is_sorted_by(|a, b| a < b || (role == Role::IndexPart && a == b));
    *last = Some(keys.value(keys.len() - 1).to_vec());
    require(sorted, file, FileKind::Parquet, "its keys are out of order")
}

/// Every byte of the Parquet file and of its companion.
fn checksums(file: &DataFile) -> Result<()> {
    let (files, id) = (file.files(), file.id());
    file.layout()?;
    let companion = Companion::decode(files.read_unchecked(id, FileKind::Companion)?);
    let companion = companion.map_err(|error| files.damaged(id, FileKind::Companion, error))?;
    let bytes = files.read_unchecked(id, FileKind::Parquet)?;
    let intact = |holds, problem: &str| require(holds, file, FileKind::Parquet, problem);
    intact(bytes.len() as u64 == file.info.bytes, "its length has changed")?;
    intact(bytes.starts_with(PARQUET_MAGIC), "it does not start as a Parquet file")?;
    let columns = companion.blocks.iter().flat_map(|block| &block.columns);
    for extent in columns.chain(&companion.page_index).chain(&companion.footer) {
        let piece =
            bytes.get(extent.offset as usize..).and_then(|b| b.get(..extent.length as usize));
        let matches = piece.is_some_and(|piece| crc32c::crc32c(piece) == extent.crc32c);
        intact(matches, &format!("bad checksum at byte {}", extent.offset))?;
    }
    Ok(())
}
