//! Choosing how to reach the rows that some conditions allow: by key, by index, or not at all.

use super::lookup::Found;
use crate::catalog::key::{Key, KeyKind, KeyRange};
use crate::error::Result;
use crate::table::layer::LayerStack;
use crate::value::{Field, FieldId, Value};

/// `IN` lists on several columns multiply. Past this many ranges, later columns are not used.
const MAX_RANGES: usize = 1 << 14;

/// What one column must be. The values are of the column's type, and not null.
#[derive(Clone, Debug)]
pub(crate) enum Condition {
    OneOf(Vec<Value>),
    /// A lower bound, and whether it is inclusive. `Below` is the same for an upper bound.
    Above(Value, bool),
    Below(Value, bool),
}

impl Condition {
    pub fn allows(&self, value: &Value) -> bool {
        let key = KeyKind::Primary.encode([value]);
        let compare = |other: &Value| key.cmp(&KeyKind::Primary.encode([other]));
        !value.is_null()
            && match self {
                Self::OneOf(values) => values.iter().any(|other| compare(other).is_eq()),
                Self::Above(low, inclusive) => {
                    compare(low).is_gt() || (*inclusive && compare(low).is_eq())
                }
                Self::Below(high, inclusive) => {
                    compare(high).is_lt() || (*inclusive && compare(high).is_eq())
                }
            }
    }
}

/// Ranges of the key or of one index that hold every allowed row, and maybe others.
#[derive(Debug)]
pub(crate) struct Access<'a> {
    /// `None` for the key.
    pub index: Option<&'a [Field]>,
    /// Sorted, and apart.
    pub ranges: Vec<KeyRange>,
    /// Two for each column that is fixed, and one for a last one that is bounded.
    strength: usize,
}

impl<'a> Access<'a> {
    /// The most selective access path. The key wins a tie.
    pub fn choose(
        key: &[FieldId],
        indexes: &'a [Vec<Field>],
        conditions: &[(FieldId, Condition)],
    ) -> Option<Self> {
        let by_key = Self::by_key(key, conditions);
        if by_key.as_ref().is_some_and(|access| access.strength == 2 * key.len()) {
            return by_key;
        }
        let by_index = indexes.iter().filter_map(|fields| {
            let ids: Vec<_> = fields.iter().map(|field| field.id).collect();
            Some(Self { index: Some(fields), ..Self::over(KeyKind::Entry, &ids, conditions)? })
        });
        by_index.chain(by_key).max_by_key(|access| access.strength)
    }

    pub fn by_key(key: &[FieldId], conditions: &[(FieldId, Condition)]) -> Option<Self> {
        Self::over(KeyKind::Primary, key, conditions)
    }

    fn over(
        kind: KeyKind,
        columns: &[FieldId],
        conditions: &[(FieldId, Condition)],
    ) -> Option<Self> {
        let on = |column: FieldId| {
            conditions.iter().filter(move |(id, _)| *id == column).map(|(_, c)| c)
        };
        let (mut prefixes, mut fixed) = (vec![Key::new()], 0);
        for &column in columns {
            let listed = on(column)
                .find_map(|c| if let Condition::OneOf(values) = c { Some(values) } else { None });
            let Some(values) = listed.filter(|values| values.len() * prefixes.len() <= MAX_RANGES)
            else {
                break;
            };
            let extend = |prefix: &Key, value: &Value| {
                let mut key = prefix.clone();
                kind.push(value, &mut key);
                key
            };
            prefixes = prefixes
                .iter()
                .flat_map(|prefix| values.iter().map(|value| extend(prefix, value)))
                .collect();
            fixed += 1;
        }
        prefixes.sort_unstable();
        prefixes.dedup();
        let Some(&next) = columns.get(fixed) else {
            return Some(Self {
                index: None,
                ranges: prefixes.into_iter().map(KeyRange::point).collect(),
                strength: 2 * fixed,
            });
        };
        let low = on(next).find_map(|c| {
            if let Condition::Above(v, inclusive) = c { Some((v, *inclusive)) } else { None }
        });
        let high = on(next).find_map(|c| {
            if let Condition::Below(v, inclusive) = c { Some((v, *inclusive)) } else { None }
        });
        let strength = 2 * fixed + usize::from(low.or(high).is_some());
        let ranges = prefixes.iter().map(|prefix| kind.range(prefix, low, high)).collect();
        (strength > 0).then_some(Self { index: None, ranges, strength })
    }

    /// The live rows in the ranges, in key order, unless they are so many that a scan is quicker.
    pub fn fetch<'v>(&self, stack: &'v LayerStack) -> Result<Found<'v>> {
        let mut room = match self.index {
            None => 512 + self.ranges.len(),
            Some(_) => (stack.layers.iter().map(|layer| layer.rows()).sum::<u64>() / 256)
                .clamp(512, 1 << 15) as usize,
        };
        let mut rows = Vec::new();
        for range in &self.ranges {
            let found = match self.index {
                None => stack.find_range(range, room)?,
                Some(fields) => stack.search(fields, range, room)?,
            };
            let Some(found) = found else { return Ok(None) };
            room = room.saturating_sub(found.len());
            if rows.is_empty() { rows = found } else { rows.extend(found) }
        }
        if self.index.is_some() {
            rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        }
        Ok(Some(rows))
    }
}
