//! SQLite's original format, where it differs from sqllogictest-rs's.
//!
//! Each value has a line of its own and is converted to the type that the query names. A long
//! result is given as an MD5 of those lines.

use std::path::Path;

use md5::{Digest, Md5};
use siltdb::Value;
use sqllogictest::{DefaultColumnType, QueryExpect, Record, SortMode};

use crate::shell::failure::{Failure, Result};

const HASH_WORDS: &str = " values hashing to ";

/// Tells the formats apart by how results are laid out, and failing that by the file's extension.
pub fn is_original(path: &Path, records: &[Record<DefaultColumnType>]) -> bool {
    let mut original = path.extension().is_some_and(|extension| extension == "test");
    for record in records {
        let (types, sort_mode, results) = match record {
            Record::Control(_) => return false,
            Record::Query {
                expected: QueryExpect::Results { types, sort_mode, results, .. },
                ..
            } => (types, sort_mode, results),
            _ => continue,
        };
        if is_hash(results) {
            original = true;
        } else if types.len() > 1 && !results.is_empty() && *sort_mode != Some(SortMode::ValueSort)
        {
            let is_one_word = |line: &String| !line.trim().contains([' ', '\t']);
            let starts_with_text = types[0] == DefaultColumnType::Text;
            if results.len() % types.len() != 0 || !(starts_with_text || is_one_word(&results[0])) {
                return false;
            }
            original |= results.iter().all(is_one_word);
        }
    }
    original
}

fn is_hash(results: &[String]) -> bool {
    matches!(results, [line] if line.contains(HASH_WORDS))
}

/// The form in which a query expects its result.
pub struct Expectation {
    types: Vec<DefaultColumnType>,
    sort_mode: Option<SortMode>,
    /// More values than this are hashed.
    threshold: usize,
}

impl Expectation {
    /// `threshold` is the file's, and matters only where no result is given yet: many files hold
    /// hashes without setting one.
    pub fn new(
        types: &[DefaultColumnType],
        sort_mode: Option<SortMode>,
        results: &[String],
        threshold: usize,
    ) -> Self {
        let threshold = match results {
            _ if is_hash(results) => 0,
            [] if threshold > 0 => threshold,
            _ => usize::MAX,
        };
        Self { types: types.to_vec(), sort_mode, threshold }
    }

    /// The result as the file would hold it: rows of one value each.
    pub fn lines(&self, columns: usize, rows: &[Vec<Value>]) -> Result<Vec<Vec<String>>> {
        if columns != self.types.len() && !rows.is_empty() {
            let expected = self.types.len();
            return Err(Failure::new(format!("expected {expected} columns, found {columns}")));
        }
        let convert_row = |row: &Vec<Value>| row.iter().zip(&self.types).map(convert).collect();
        let mut rows: Vec<Vec<String>> = rows.iter().map(convert_row).collect();
        if self.sort_mode == Some(SortMode::RowSort) {
            rows.sort_unstable();
        }
        let mut values: Vec<String> = rows.into_iter().flatten().collect();
        if self.sort_mode == Some(SortMode::ValueSort) {
            values.sort_unstable();
        }
        if values.len() > self.threshold {
            let hash =
                values.iter().fold(Md5::new(), |md5, v| md5.chain_update(v).chain_update("\n"));
            values = vec![format!("{}{HASH_WORDS}{}", values.len(), hex::encode(hash.finalize()))];
        }
        Ok(values.into_iter().map(|value| vec![value]).collect())
    }
}

/// As SQLite's own runner does it: `I` cuts off fractions, `R` has three places, text that is no
/// number counts as 0, and bytes outside printable ASCII become `@`.
fn convert((value, ty): (&Value, &DefaultColumnType)) -> String {
    let text = match value {
        Value::Null => return "NULL".to_owned(),
        Value::Boolean(truth) => u8::from(*truth).to_string(),
        _ => value.to_string(),
    };
    let float = || text.trim().parse::<f64>().unwrap_or(0.0);
    match ty {
        DefaultColumnType::Integer => {
            let whole = text.split('.').next().filter(|_| !text.contains('e'));
            whole
                .and_then(|whole| whole.parse().ok())
                .unwrap_or_else(|| float() as i128)
                .to_string()
        }
        // Adding zero turns -0 into 0.
        DefaultColumnType::FloatingPoint => format!("{:.3}", float() + 0.0),
        _ if text.is_empty() => "(empty)".to_owned(),
        _ => {
            text.bytes().map(|b| if (b' '..=b'~').contains(&b) { b.into() } else { '@' }).collect()
        }
    }
}
