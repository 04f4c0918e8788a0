//! A set of encoded keys that takes little more memory than their bytes.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

const HASHER: ahash::RandomState = ahash::RandomState::with_seeds(1, 2, 3, 4);

#[derive(Default)]
pub(crate) struct KeySet {
    /// Each key, after two bytes with its length.
    bytes: Vec<u8>,
    /// Where each key is in `bytes`.
    starts: HashTable<usize>,
}

impl KeySet {
    /// Says whether `key` is new. One that is too long to be stored always is.
    pub fn insert(&mut self, key: &[u8]) -> bool {
        let Ok(length) = u16::try_from(key.len()) else { return true };
        let key_at = |&start: &usize| {
            let length = u16::from_le_bytes([self.bytes[start], self.bytes[start + 1]]);
            &self.bytes[start + 2..][..length.into()]
        };
        let hash_of = |start: &usize| HASHER.hash_one(key_at(start));
        let entry = self.starts.entry(HASHER.hash_one(key), |start| key_at(start) == key, hash_of);
        let Entry::Vacant(free) = entry else { return false };
        free.insert(self.bytes.len());
        self.bytes.extend(length.to_le_bytes());
        self.bytes.extend_from_slice(key);
        true
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of::<usize>() * self.starts.len()
    }
}
