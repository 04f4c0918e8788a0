//! Building, storing and loading the parts of search indexes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray};
use parking_lot::{RwLock, RwLockWriteGuard};
use prost::Message;
use sha2::{Digest, Sha256};

use super::Analyzer;
use super::hnsw::{self, Graph};
use super::ivf_pq::{self, Lists};
use super::nearest::{EXACT_ROWS, Vectors, dimensions, vector_at};
use super::postings::{Growing, Segment, SegmentBuilder};
use crate::catalog::{Method, SearchIndex, row};
use crate::proto::SearchPart;
use crate::table::{DataFile, FileKind, MemtableView, Piece};
use crate::value::Value;
use crate::{ErrorKind, Result};

/// Raised when words are cut differently, or a crate changes its format. Older parts then belong
/// to no index, so their files are scanned until new ones are built.
const REVISION: u8 = 1;

pub(crate) enum Part {
    Text(Segment),
    Hnsw(Graph),
    IvfPq(Lists),
}

/// A digest of all that a part depends on, so that it is never taken for another index's.
fn signature(index: &SearchIndex) -> Vec<u8> {
    let mut bytes = vec![REVISION];
    bytes.extend(index.field.id.0.to_le_bytes());
    bytes.extend((dimensions(&index.field) as u32).to_le_bytes());
    row::encode_value(&index.field.initial, &mut bytes);
    bytes.extend(index.search.encode_to_vec());
    Sha256::digest(bytes)[..16].to_vec()
}

impl DataFile {
    fn stored_search_part(&self, index: &SearchIndex) -> Option<SearchPart> {
        let (signature, parts) = (signature(index), self.search_parts.lock());
        parts.iter().map(|(part, _)| part).find(|part| part.signature == signature).cloned()
    }

    /// Whether it should have a part for `index` and has none.
    pub fn lacks_search_part(&self, index: &SearchIndex) -> bool {
        (index.search.method() == Method::Fts || self.info.rows as usize >= EXACT_ROWS)
            && self.stored_search_part(index).is_none()
    }

    pub(in crate::table) fn search_part(&self, index: &SearchIndex) -> Result<Option<Arc<Part>>> {
        let Some(stored) = self.stored_search_part(index) else { return Ok(None) };
        let (files, id) = (self.files(), stored.file.unwrap_or_default());
        // Its index may be dropped while it is read.
        let _hold = files.hold(id);
        let load = || {
            let bytes = files.read_one(id, FileKind::SearchPart, stored.extent)?;
            let part = match index.search.method() {
                Method::Fts => Segment::load(&bytes, self.info.rows).map(Part::Text),
                Method::Hnsw => Graph::load(&bytes, dimensions(&index.field)).map(Part::Hnsw),
                Method::IvfPq => Lists::load(&bytes, dimensions(&index.field)).map(Part::IvfPq),
            };
            let part = part.map_err(|problem| files.damaged(id, FileKind::SearchPart, problem))?;
            // In memory each kind has some words more for a row.
            Ok((part, bytes.len() + 16 * self.info.rows as usize))
        };
        let part = files.cache.part(files.owner(id), load);
        part.map(Some).map_err(|error| match error.kind() {
            ErrorKind::Corrupt => {
                error.context(format!("index \"{}\" must be dropped and created again", index.name))
            }
            _ => error.context(format!("index \"{}\"", index.name)),
        })
    }

    pub fn store_search_part(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let bytes = match index.search.method() {
            Method::Fts => {
                let mut builder = SegmentBuilder::new(Analyzer::new(&index.search.stemmer)?)?;
                self.visit_column(index, interrupt, &mut |_, texts| {
                    texts
                        .as_string_view()
                        .iter()
                        .try_for_each(|text| builder.add(text.unwrap_or("")))
                })?;
                builder.finish()?
            }
            Method::Hnsw => {
                hnsw::build(&self.vectors(index, interrupt)?, &index.search, interrupt)?
            }
            Method::IvfPq => {
                ivf_pq::build(&self.vectors(index, interrupt)?, &index.search, interrupt)?
            }
        };
        let (hold, extent) = self.files().create(FileKind::SearchPart, bytes)?;
        let part =
            SearchPart { signature: signature(index), file: Some(hold.id), extent: Some(extent) };
        self.search_parts.lock().push((part, hold));
        Ok(())
    }

    /// Forgets the parts of indexes other than `wanted`. Says whether there were any.
    pub fn retain_search_parts(&self, wanted: &[SearchIndex]) -> bool {
        let mut parts = self.search_parts.lock();
        let is_wanted = |part: &SearchPart| wanted.iter().any(|i| signature(i) == part.signature);
        parts.extract_if(.., |(part, _)| !is_wanted(part)).count() > 0
    }

    /// Calls `visit` with the first position and the indexed column of each block.
    fn visit_column(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
        visit: &mut dyn FnMut(u32, ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let piece = Piece::File(self.clone());
        piece.blocks()?.into_iter().enumerate().try_for_each(|(block, rows)| {
            interrupt()?;
            visit(rows.start, piece.read(block, rows.len(), &[&index.field])?.remove(0))
        })
    }

    fn vectors(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vectors> {
        let (mut vectors, metric) = (Vectors::new(&index.field), index.search.metric());
        self.visit_column(index, interrupt, &mut |start, column| {
            for row in 0..column.len() {
                if let Some(vector) = vector_at(&column, row).filter(|v| metric.measures(v)) {
                    vectors.push(start + row as u32, metric.indexed(vector));
                }
            }
            Ok(())
        })?;
        Ok(vectors)
    }
}

pub(super) enum MemtablePart {
    Text(Growing),
    Vectors(Vectors),
}

impl MemtablePart {
    fn bytes(&self) -> usize {
        match self {
            Self::Text(growing) => growing.bytes,
            Self::Vectors(vectors) => 4 * (vectors.numbers.len() + vectors.positions.len()),
        }
    }

    fn add(&mut self, position: u32, value: Value, index: &SearchIndex, analyzer: &mut Analyzer) {
        match (self, value) {
            (Self::Text(growing), Value::Text(text)) => growing.add(&text, analyzer),
            (Self::Text(growing), _) => growing.add("", analyzer),
            (Self::Vectors(vectors), Value::List(items)) => {
                let number = |item| if let Value::Real(number) = item { number } else { 0.0 };
                let vector: Vec<f32> = items.into_iter().map(number).collect();
                if vector.len() == vectors.dimensions && index.search.metric().measures(&vector) {
                    vectors.push(position, vector);
                }
            }
            (Self::Vectors(_), _) => {}
        }
    }
}

/// A memtable's parts, each with its signature and how many rows it covers.
#[derive(Default)]
pub(in crate::table) struct MemtableParts {
    parts: RwLock<Vec<(Vec<u8>, u32, MemtablePart)>>,
    bytes: AtomicUsize,
}

impl MemtableParts {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.parts.write().clear();
        self.bytes.store(0, Ordering::Relaxed);
    }
}

impl MemtableView {
    /// Runs `search` on a part that covers the view's rows, and maybe later ones.
    pub(super) fn with_search_part<T>(
        &self,
        index: &SearchIndex,
        search: impl FnOnce(&MemtablePart) -> Result<T>,
    ) -> Result<T> {
        let (MemtableParts { parts, bytes }, signature) =
            (&self.memtable.search_parts, signature(index));
        let known = parts.read();
        if let Some((.., part)) = known.iter().find(|p| p.0 == signature && p.1 >= self.len) {
            return search(part);
        }
        drop(known);
        let mut parts = parts.write();
        let at = parts.iter().position(|part| part.0 == signature).unwrap_or_else(|| {
            let empty = match index.search.method() {
                Method::Fts => MemtablePart::Text(Growing::default()),
                _ => MemtablePart::Vectors(Vectors::new(&index.field)),
            };
            parts.push((signature, 0, empty));
            parts.len() - 1
        });
        let ((_, covered, part), mut analyzer) =
            (&mut parts[at], Analyzer::new(&index.search.stemmer)?);
        while *covered < self.len {
            let value = self.values(*covered, std::slice::from_ref(&index.field))?.remove(0);
            part.add(*covered, value, index, &mut analyzer);
            *covered += 1;
        }
        bytes.store(parts.iter().map(|(.., part)| part.bytes()).sum(), Ordering::Relaxed);
        search(&RwLockWriteGuard::downgrade(parts)[at].2)
    }
}
