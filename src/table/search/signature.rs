//! How a part says which index it belongs to, and which versions of the code built it.

use std::sync::LazyLock;

use prost::Message;
use sha2::{Digest, Sha256};

use super::text::Analyzer;
use super::vector::{dimensions, hnsw};
use crate::catalog::{Method, SearchIndex, row};

/// Raise this when a kind of part is laid out or built differently.
const REVISION: u8 = 2;

pub(crate) const DIGEST_BYTES: usize = 16;

/// A digest of the index's definition, so that a part is never taken for another index's.
pub(crate) fn index_identity(index: &SearchIndex) -> Vec<u8> {
    let mut bytes = vec![1];
    bytes.extend(index.field.id.0.to_le_bytes());
    bytes.extend((dimensions(&index.field) as u32).to_le_bytes());
    row::encode_value(&index.field.initial, &mut bytes);
    bytes.extend(index.search.encode_to_vec());
    Sha256::digest(bytes)[..DIGEST_BYTES].to_vec()
}

/// The index's identity, then a digest of the versions of the code and data that build its parts.
pub(crate) fn part_signature(index: &SearchIndex) -> Vec<u8> {
    fn digest(versions: &[&[u8]]) -> Vec<u8> {
        Sha256::digest([&[REVISION], &versions.concat()[..]].concat())[..DIGEST_BYTES].to_vec()
    }
    static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        digest(&[&Analyzer::versions(), &tantivy::INDEX_FORMAT_VERSION.to_le_bytes()])
    });
    static GRAPH: LazyLock<Vec<u8>> = LazyLock::new(|| digest(&[hnsw::format().as_bytes()]));
    static LISTS: LazyLock<Vec<u8>> = LazyLock::new(|| digest(&[]));
    let versions: &[u8] = match index.search.method() {
        Method::Fts => &TEXT,
        Method::Hnsw => &GRAPH,
        Method::IvfPq => &LISTS,
    };
    [&index_identity(index), versions].concat()
}
