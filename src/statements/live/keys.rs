//! The keys of a live view's tables, which are bytes that follow from the rows.
//!
//! ```text
//! a group, and its row     the values that it is grouped by
//! a counted value          its group, the number of its column, the value
//! any other row            all of its values, and the number of the copy
//! ```
//!
//! Values that take many bytes are replaced by their SHA-256, except where their order matters.

use sha2::{Digest, Sha256};

use crate::catalog::key::{Key, KeyKind, KeyRange};
use crate::catalog::row::exact_bytes;
use crate::value::Value;

const MAX_PLAIN_BYTES: usize = 48;
/// The first byte of a digest. No encoded value starts with it.
const DIGEST: u8 = 0xFF;

pub(super) fn shortened(bytes: Key) -> Key {
    if bytes.len() <= MAX_PLAIN_BYTES {
        return bytes;
    }
    [DIGEST].into_iter().chain(Sha256::digest(&bytes)).collect()
}

/// Bytes that are equal when SQL takes the rows for equal. Those of scalars sort as the values do.
pub(super) fn comparable(values: &[Value]) -> Key {
    let mut key = Key::new();
    for value in values {
        match value {
            Value::List(_) | Value::Struct(_) | Value::Map(_) => {
                let bytes = exact_bytes(std::slice::from_ref(value)).into_vec();
                KeyKind::Entry.push(&Value::Bytes(bytes), &mut key);
            }
            scalar => KeyKind::Entry.push(scalar, &mut key),
        }
    }
    key
}

/// The value of the hidden key's field, and the key as the table encodes it.
pub(super) fn stored(parts: &[&[u8]]) -> (Value, Key) {
    let value = Value::Bytes(parts.concat());
    let key = KeyKind::Primary.encode([&value]);
    (value, key)
}

/// The stored keys that start with `parts`.
pub(super) fn starting_with(parts: &[&[u8]]) -> KeyRange {
    let (_, mut key) = stored(parts);
    // Without the two bytes that end it, a key is a prefix of longer ones.
    key.truncate(key.len() - 2);
    KeyRange::prefix(key)
}
