//! Building, storing and loading the parts of search indexes.
//!
//! A stored part's signature says which index it belongs to, and then which versions built it. A
//! part from other versions is *outdated*: it may hold other words than a query now looks for. It
//! is never read. Its file is scanned until the writer has replaced it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};

use crate::catalog::{Method, SearchIndex};
use crate::error::{Error, ErrorKind, Result};
use crate::proto::SearchPart;
use crate::table::file::{DataFile, FileKind};
use crate::table::layer::Piece;
use crate::table::search::vector::{hnsw, ivf_pq};
use crate::table::search::{
    Analyzer, DIGEST_BYTES, EXACT_ROWS, Graph, Groups, IvfPqIndex, SegmentBuilder, TextSegment,
    Vectors, dimensions, index_identity, part_signature, vector_at,
};

pub(crate) enum LoadedPart {
    Text(TextSegment),
    Vectors(Groups, Distinct),
}

/// How a part searches a file's distinct vectors.
pub(crate) enum Distinct {
    /// They are few, and all are compared.
    Few,
    Hnsw(Graph),
    IvfPq(IvfPqIndex),
}

/// Where a file stands with one index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PartState {
    /// It has a part that searches use, or is too small to need one.
    Ready,
    Outdated,
    Missing,
}

impl LoadedPart {
    fn load(mut bytes: &[u8], index: &SearchIndex, rows: u32) -> Result<Self, String> {
        let (method, dimensions) = (index.search.method(), dimensions(&index.field));
        if method == Method::Fts {
            return TextSegment::load(bytes, rows).map(Self::Text);
        }
        let groups = Groups::decode(&mut bytes)?;
        let distinct = match method {
            _ if groups.is_complete() => Distinct::Few,
            Method::Hnsw => Distinct::Hnsw(Graph::load(bytes, dimensions)?),
            _ => Distinct::IvfPq(IvfPqIndex::load(bytes, dimensions)?),
        };
        Ok(Self::Vectors(groups, distinct))
    }
}

impl DataFile {
    /// The part that searches use.
    fn stored_search_part(&self, index: &SearchIndex) -> Option<SearchPart> {
        let (signature, parts) = (part_signature(index), self.search_parts.lock());
        parts.iter().map(|(part, _)| part).find(|part| part.signature == signature).cloned()
    }

    pub fn search_part_state(&self, index: &SearchIndex) -> PartState {
        if index.search.method() != Method::Fts && (self.info.rows as usize) < EXACT_ROWS {
            return PartState::Ready;
        }
        let (signature, parts) = (part_signature(index), self.search_parts.lock());
        let is_own = |part: &&SearchPart| part.signature.starts_with(&signature[..DIGEST_BYTES]);
        match parts.iter().map(|(part, _)| part).find(is_own) {
            Some(part) if part.signature == signature => PartState::Ready,
            Some(_) => PartState::Outdated,
            None => PartState::Missing,
        }
    }

    /// `None` if the file must be scanned.
    pub fn search_part(&self, index: &SearchIndex) -> Result<Option<Arc<LoadedPart>>> {
        let Some(stored) = self.stored_search_part(index) else { return Ok(None) };
        let (files, id) = (self.files(), stored.file.unwrap_or_default());
        // Its index may be dropped while it is read.
        let _hold = files.hold(id);
        let load = || {
            let bytes = files.read_one(id, FileKind::SearchPart, stored.extent)?;
            let part =
                LoadedPart::load(&bytes, index, self.info.rows).map_err(Error::unsupported)?;
            // A loaded part takes about 16 bytes more for each row than a stored one.
            Ok((part, bytes.len() + 16 * self.info.rows as usize))
        };
        match files.cache.part(files.owner(id), load) {
            Ok(part) => Ok(Some(part)),
            // Its checksum held, so a crate has changed its format without saying so.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                tracing::warn!(index = %index.name, %error, "a part will be built again");
                self.mark_outdated(&stored);
                Ok(None)
            }
            Err(error) if error.kind() == ErrorKind::Corrupt => Err(error
                .context(format!("index \"{}\" must be dropped and created again", index.name))),
            Err(error) => Err(error.context(format!("index \"{}\"", index.name))),
        }
    }

    fn mark_outdated(&self, stored: &SearchPart) {
        let mut parts = self.search_parts.lock();
        if let Some((part, _)) = parts.iter_mut().find(|(part, _)| part == stored) {
            part.signature.truncate(DIGEST_BYTES);
        }
    }

    /// Builds the file's part of `index`, which takes the place of an outdated one.
    pub fn store_search_part(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let bytes = match index.search.method() {
            Method::Fts => self.build_text_part(index, interrupt)?,
            Method::Hnsw | Method::IvfPq => self.build_vector_part(index, interrupt)?,
        };
        let (hold, extent) = self.files().create(FileKind::SearchPart, bytes)?;
        let part = SearchPart {
            signature: part_signature(index),
            file: Some(hold.id),
            extent: Some(extent),
        };
        let (identity, mut parts) = (index_identity(index), self.search_parts.lock());
        parts.retain(|(old, _)| !old.signature.starts_with(&identity));
        parts.push((part, hold));
        Ok(())
    }

    fn build_text_part(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut builder = SegmentBuilder::new(Analyzer::new(&index.search.stemmer)?)?;
        self.visit_column(index, interrupt, &mut |_, texts| {
            texts.as_string_view().iter().try_for_each(|text| builder.add(text.unwrap_or("")))
        })?;
        builder.finish()
    }

    fn build_vector_part(
        self: &Arc<Self>,
        index: &SearchIndex,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut vectors = self.vectors(index, interrupt)?;
        let groups = Groups::take_from(&mut vectors, index.search.metric());
        let mut bytes = groups.encode();
        match index.search.method() {
            _ if groups.is_complete() => {}
            Method::Hnsw => hnsw::build(&vectors, &index.search, interrupt, &mut bytes)?,
            _ => bytes.extend(ivf_pq::build(&vectors, &index.search, interrupt)?),
        }
        Ok(bytes)
    }

    /// Forgets the parts of indexes other than `wanted`. Says whether there were any.
    pub fn retain_search_parts(&self, wanted: &[SearchIndex]) -> bool {
        let mut parts = self.search_parts.lock();
        let is_wanted = |part: &SearchPart| {
            wanted.iter().any(|i| part.signature.starts_with(&index_identity(i)))
        };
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
