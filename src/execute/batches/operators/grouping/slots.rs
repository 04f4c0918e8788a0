//! Numbering the groups of rows through an array with a slot for each combination of their keys.
//!
//! Each key gives a row a small *code*: an integer by its place in a range, a short text by when it
//! was first seen, and a null 0. The codes are the digits of the row's slot:
//!
//! ```text
//! quantity in 1..=3, so 4 codes      flag among 'A', 'N', so 4 codes      (2, 'N') has slot 2 * 4 + 2
//! ```
//!
//! When a key needs more codes, the slots are laid out again from the keys of the groups so far.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray, UInt32Array};
use arrow::compute::{cast, concat, max, min, take_arrays};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;

/// There may be so many slots for each row that was seen, within these bounds.
const SLOTS_PER_ROW: usize = 256;
const MIN_SLOTS: usize = 1 << 17;
const MAX_SLOTS: usize = 1 << 21;
/// The most texts that one key may take, and the size of the table that finds them.
const MAX_TEXTS: usize = 255;
const TEXT_TABLE_BITS: u32 = 11;
/// A view holds a text of up to this length in itself, so equal texts have equal views.
const INLINE_BYTES: u32 = 12;

pub(super) fn takes(ty: &DataType) -> bool {
    ty.is_signed_integer()
        || matches!(ty, DataType::Date32 | DataType::Boolean | DataType::Utf8View)
}

pub(super) struct Slots {
    coders: Vec<Coder>,
    /// For each slot, 0 or one more than the number of its group.
    slots: Vec<u32>,
    /// The keys of the groups in the order of their numbers, as the batches that brought them.
    keys: Vec<Vec<ArrayRef>>,
    groups: usize,
    rows: usize,
}

/// The codes of one key.
#[derive(Default)]
struct Coder {
    /// How many there are, that of null included. Zero before the first row.
    codes: usize,
    /// The integer that has code 1.
    lowest: i64,
    /// The view of each text that has a code, and a hash table of those codes.
    texts: Vec<u128>,
    text_table: Vec<u8>,
}

impl Slots {
    pub fn new(keys: usize) -> Self {
        let coders = std::iter::repeat_with(Coder::default).take(keys).collect();
        Self { coders, slots: Vec::new(), keys: Vec::new(), groups: 0, rows: 0 }
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + self.groups * self.coders.len() * size_of::<u128>()
    }

    /// The number of each row's group. `None` if that needs too many slots, and then only
    /// [`keys`](Self::keys) and [`groups`](Self::groups) may be called.
    pub fn number(&mut self, keys: &[ArrayRef]) -> Result<Option<Vec<usize>>> {
        self.rows += keys[0].len();
        let mut numbers = self.slots_of(keys)?;
        if numbers.is_none() && self.widen(keys)? {
            numbers = self.slots_of(keys)?;
        }
        let Some(mut numbers) = numbers else { return Ok(None) };
        let mut first_rows = Vec::new();
        for (row, number) in numbers.iter_mut().enumerate() {
            let slot = &mut self.slots[*number];
            if *slot == 0 {
                first_rows.push(row as u32);
                *slot = (self.groups + first_rows.len()) as u32;
            }
            *number = *slot as usize - 1;
        }
        if !first_rows.is_empty() {
            self.groups += first_rows.len();
            self.keys.push(take_arrays(keys, &UInt32Array::from(first_rows), None)?);
        }
        Ok(Some(numbers))
    }

    /// A column for each key, with a row for each group. There must be a group.
    pub fn keys(&self) -> Result<Vec<ArrayRef>> {
        let column = |key: usize| concat(&Vec::from_iter(self.keys.iter().map(|part| &*part[key])));
        Ok((0..self.coders.len()).map(column).collect::<Result<_, _>>()?)
    }

    /// Each row's slot, if all its keys have codes.
    fn slots_of(&self, keys: &[ArrayRef]) -> Result<Option<Vec<usize>>> {
        let mut slots = vec![0; keys[0].len()];
        for (coder, key) in self.coders.iter().zip(keys) {
            let has_codes = coder.codes > 0
                && match key.as_string_view_opt() {
                    Some(texts) => coder.add_digits(&mut slots, key, texts.views(), Coder::of_text),
                    None => coder.add_digits(
                        &mut slots,
                        key,
                        integers(key)?.values(),
                        Coder::of_integer,
                    ),
                };
            if !has_codes {
                return Ok(None);
            }
        }
        Ok(Some(slots))
    }

    /// Gives codes to all values of `keys`, and says whether there is room for their slots.
    fn widen(&mut self, keys: &[ArrayRef]) -> Result<bool> {
        let (room, mut count) = ((self.rows * SLOTS_PER_ROW).clamp(MIN_SLOTS, MAX_SLOTS), 1);
        for (coder, key) in self.coders.iter_mut().zip(keys) {
            match key.as_string_view_opt() {
                Some(texts) if !coder.admit_texts(texts) => return Ok(false),
                Some(_) => {}
                None => coder.admit_integers(&integers(key)?),
            }
            count = coder.codes.saturating_mul(count);
            if count > room {
                return Ok(false);
            }
        }
        self.slots = vec![0; count];
        if self.groups > 0 {
            let known = self.keys()?;
            let Some(slots) = self.slots_of(&known)? else { return Ok(false) };
            slots.into_iter().zip(1..).for_each(|(slot, group)| self.slots[slot] = group);
            self.keys = vec![known];
        }
        Ok(true)
    }
}

fn integers(key: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(key, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

impl Coder {
    /// Adds a digit to each of `slots` for the `values` of `key`, and says whether all had codes.
    fn add_digits<T: Copy>(
        &self,
        slots: &mut [usize],
        key: &ArrayRef,
        values: &[T],
        code_of: impl Fn(&Self, T) -> usize,
    ) -> bool {
        let mut has_codes = true;
        let mut add = |slot: &mut usize, code: usize| {
            has_codes &= code < self.codes;
            *slot = (*slot * self.codes).wrapping_add(code);
        };
        let rows = slots.iter_mut().zip(values);
        match key.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => rows.for_each(|(slot, &value)| add(slot, code_of(self, value))),
            Some(nulls) => rows.zip(nulls).for_each(|((slot, &value), is_valid)| {
                add(slot, if is_valid { code_of(self, value) } else { 0 });
            }),
        }
        has_codes
    }

    /// Its code, or a number that is too large to be one.
    fn of_integer(&self, value: i64) -> usize {
        (value.wrapping_sub(self.lowest) as usize).saturating_add(1)
    }

    /// Its code, or a number that is too large to be one.
    fn of_text(&self, view: u128) -> usize {
        match self.text_table[self.place_of(view)] {
            0 => usize::MAX,
            code => code.into(),
        }
    }

    /// Where the table of texts has the code of `view`, or would have it.
    fn place_of(&self, view: u128) -> usize {
        let hash = (view as u64 ^ (view >> 64) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut place = (hash >> (u64::BITS - TEXT_TABLE_BITS)) as usize;
        while let code @ 1.. = self.text_table[place]
            && self.texts[usize::from(code) - 1] != view
        {
            place = (place + 1) % (1 << TEXT_TABLE_BITS);
        }
        place
    }

    /// Says whether all of them could be given codes.
    fn admit_texts(&mut self, texts: &StringViewArray) -> bool {
        self.text_table.resize(1 << TEXT_TABLE_BITS, 0);
        for (_, &view) in texts.views().iter().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
            let (place, length) = (self.place_of(view), view as u32);
            if self.text_table[place] == 0 {
                if length > INLINE_BYTES || self.texts.len() == MAX_TEXTS {
                    return false;
                }
                self.texts.push(view);
                self.text_table[place] = self.texts.len() as u8;
            }
        }
        self.codes = (self.texts.len() + 1).next_power_of_two();
        true
    }

    /// A range that must grow gets a margin, so that it does not have to grow again soon.
    fn admit_integers(&mut self, values: &Int64Array) {
        self.codes = self.codes.max(1);
        let (Some(low), Some(high)) = (min(values), max(values)) else { return };
        let (mut low, mut high) = (i128::from(low), i128::from(high));
        if self.codes > 1 {
            let known = i128::from(self.lowest)..i128::from(self.lowest) + self.codes as i128 - 1;
            if known.contains(&low) && known.contains(&high) {
                return;
            }
            (low, high) = (low.min(known.start), high.max(known.end - 1));
        }
        let margin = (high - low) / 8;
        let (low, high) =
            ((low - margin).max(i64::MIN.into()), (high + margin).min(i64::MAX.into()));
        (self.lowest, self.codes) = (low as i64, (high - low + 2).try_into().unwrap_or(usize::MAX));
    }
}
