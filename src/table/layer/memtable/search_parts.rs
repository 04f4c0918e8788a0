//! A memtable's parts of full-text and vector indexes.
//!
//! A search brings them up to date, so an index that nobody searches costs a write nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{RwLock, RwLockWriteGuard};

use super::prefix::MemtablePrefix;
use crate::catalog::{Method, SearchIndex};
use crate::error::Result;
use crate::table::search::{Analyzer, MemtablePostings, Vectors, index_identity};
use crate::value::Value;

pub(crate) enum MemtablePart {
    Text(MemtablePostings),
    Vectors(Vectors),
}

impl MemtablePart {
    fn bytes(&self) -> usize {
        match self {
            Self::Text(postings) => postings.bytes,
            Self::Vectors(vectors) => 4 * (vectors.numbers.len() + vectors.positions.len()),
        }
    }

    fn add(&mut self, position: u32, value: Value, index: &SearchIndex, analyzer: &mut Analyzer) {
        match (self, value) {
            (Self::Text(postings), Value::Text(text)) => postings.add(&text, analyzer),
            (Self::Text(postings), _) => postings.add("", analyzer),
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

/// A memtable's parts, each with its index's identity and how many rows it covers.
#[derive(Default)]
pub(crate) struct MemtableParts {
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

impl MemtablePrefix {
    /// Runs `search` on a part that covers the prefix's rows, and maybe later ones.
    pub fn with_search_part<T>(
        &self,
        index: &SearchIndex,
        search: impl FnOnce(&MemtablePart) -> Result<T>,
    ) -> Result<T> {
        let (MemtableParts { parts, bytes }, identity) =
            (&self.memtable.search_parts, index_identity(index));
        let known = parts.read();
        if let Some((.., part)) = known.iter().find(|p| p.0 == identity && p.1 >= self.len) {
            return search(part);
        }
        drop(known);
        let mut parts = parts.write();
        let at = parts.iter().position(|part| part.0 == identity).unwrap_or_else(|| {
            let empty = match index.search.method() {
                Method::Fts => MemtablePart::Text(MemtablePostings::default()),
                _ => MemtablePart::Vectors(Vectors::new(&index.field)),
            };
            parts.push((identity, 0, empty));
            parts.len() - 1
        });
        let ((_, covered, part), mut analyzer) =
            (&mut parts[at], Analyzer::new(&index.search.stemmer)?);
        while *covered < self.len {
            let mut value = Value::Null;
            self.read(*covered, std::slice::from_ref(&index.field), |_, read| value = read)?;
            part.add(*covered, value, index, &mut analyzer);
            *covered += 1;
        }
        bytes.store(parts.iter().map(|(.., part)| part.bytes()).sum(), Ordering::Relaxed);
        search(&RwLockWriteGuard::downgrade(parts)[at].2)
    }
}
