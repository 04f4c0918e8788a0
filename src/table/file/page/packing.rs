//! Parquet's two ways of packing integers, read at any place without unpacking the rest.
//!
//! Each is parsed into a short list of where its pieces are. `None` means that it is malformed.

use prost::encoding::decode_varint;
use smallvec::SmallVec;

/// Bytes that are being parsed. Places count from the start of the page.
pub(super) struct Input<'a> {
    page: &'a [u8],
    pub at: usize,
}

impl<'a> Input<'a> {
    pub fn new(page: &'a [u8]) -> Self {
        Self { page, at: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.page[self.at..]
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        let taken = self.rest().get(..count)?;
        self.at += count;
        Some(taken)
    }

    pub fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    /// A length of four bytes.
    pub fn length(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?) as usize)
    }

    pub fn varint(&mut self) -> Option<u64> {
        let mut rest = self.rest();
        let value = decode_varint(&mut rest).ok()?;
        self.at = self.page.len() - rest.len();
        Some(value)
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A varint that counts values, and so cannot overflow what is computed from it.
    fn count(&mut self) -> Option<usize> {
        u32::try_from(self.varint()?).ok().map(|count| count as usize)
    }
}

/// Number `index` of the integers of `width` bits, at most 64, that `bytes` starts with.
#[inline]
pub(super) fn unpack(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (byte, shift) = (index * width / 8, index * width % 8);
    match bytes.get(byte..byte + 8).and_then(<[u8]>::first_chunk) {
        Some(word) if width <= 56 => u64::from_le_bytes(*word) >> shift & ((1 << width) - 1),
        _ => unpack_wide(bytes.get(byte..).unwrap_or_default(), shift, width),
    }
}

fn unpack_wide(bytes: &[u8], shift: usize, width: usize) -> u64 {
    let word = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    (u128::from_le_bytes(word) >> shift & ((1 << width) - 1)) as u64
}

/// Small numbers as runs, each of one repeated number or of packed ones: Parquet's `RLE`.
pub(super) struct Runs {
    width: usize,
    runs: SmallVec<[Run; 1]>,
}

struct Run {
    /// The index of its first number.
    start: u32,
    /// Where its numbers are. A repeated one is there once.
    at: u32,
    is_repeated: bool,
}

impl Runs {
    pub fn parse(input: &mut Input<'_>, width: usize, count: usize) -> Option<Self> {
        let (mut runs, mut start) = (SmallVec::new(), 0);
        while start < count {
            let header = input.count()?;
            let (is_repeated, length) = (header & 1 == 0, header >> 1);
            runs.push(Run { start: start as u32, at: input.at as u32, is_repeated });
            input.take(if is_repeated { width.div_ceil(8) } else { length * width })?;
            start += if is_repeated { length } else { 8 * length };
        }
        (width <= 32).then_some(Self { width, runs })
    }

    /// The number of the run that holds `index`, which must be below the count.
    fn run_of(&self, index: usize) -> usize {
        self.runs.partition_point(|run| run.start as usize <= index) - 1
    }

    pub fn get(&self, page: &[u8], index: usize) -> usize {
        let run = &self.runs[self.run_of(index)];
        let within = if run.is_repeated { 0 } else { index - run.start as usize };
        unpack(&page[run.at as usize..], self.width, within) as usize
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.runs[..])
    }
}

/// Which rows are not null: runs of one bit for each. A page stores values only for those.
pub(super) struct Presence {
    bits: Runs,
    /// For each run, how many values come before it.
    before: SmallVec<[u32; 1]>,
    pub values: usize,
}

impl Presence {
    pub fn parse(input: &mut Input<'_>, rows: usize) -> Option<Self> {
        let end = input.length()? + input.at;
        let bits = Runs::parse(input, 1, rows)?;
        input.take(end.checked_sub(input.at)?)?;
        let (mut before, mut values) = (SmallVec::with_capacity(bits.runs.len()), 0);
        let ends = bits.runs.iter().skip(1).map(|run| run.start as usize).chain([rows]);
        for (run, end) in bits.runs.iter().zip(ends) {
            before.push(values as u32);
            values += ones(input.page, run, end - run.start as usize);
        }
        Some(Self { bits, before, values })
    }

    /// Which value is that of `row`, unless it is null.
    pub fn value_of(&self, page: &[u8], row: usize) -> Option<usize> {
        let number = self.bits.run_of(row);
        let run = &self.bits.runs[number];
        (self.bits.get(page, row) == 1)
            .then(|| self.before[number] as usize + ones(page, run, row - run.start as usize))
    }

    pub fn bytes(&self) -> usize {
        self.bits.bytes() + size_of_val(&self.before[..])
    }
}

/// How many of the first `count` bits of `run` are set.
fn ones(page: &[u8], run: &Run, count: usize) -> usize {
    let bytes = &page[run.at as usize..];
    if run.is_repeated {
        return count * usize::from(bytes[0] & 1);
    }
    let whole: u32 = bytes[..count / 8].iter().map(|byte| byte.count_ones()).sum();
    (whole + unpack(&bytes[count / 8..], count % 8, 0).count_ones()) as usize
}

/// Integers as their differences, packed in small groups: Parquet's `DELTA_BINARY_PACKED`.
pub(super) struct Deltas {
    first: i64,
    count: usize,
    group_length: usize,
    groups: Vec<Group>,
}

struct Group {
    /// The integer before its first.
    before: i64,
    /// Each difference is this plus a packed number.
    least: i64,
    at: u32,
    width: u8,
}

impl Group {
    fn differences<'a>(&self, page: &'a [u8], count: usize) -> impl Iterator<Item = i64> + use<'a> {
        let (bytes, width, least) = (&page[self.at as usize..], self.width.into(), self.least);
        (0..count).map(move |index| least.wrapping_add(unpack(bytes, width, index) as i64))
    }

    /// The integer that its first `count` differences lead to.
    fn after(&self, page: &[u8], count: usize) -> i64 {
        let (bytes, width) = (&page[self.at as usize..], usize::from(self.width));
        let packed = if width == 0 { 0 } else { sum(bytes, width, count) };
        self.before.wrapping_add(self.least.wrapping_mul(count as i64)).wrapping_add(packed as i64)
    }
}

/// The sum of the first `count` packed integers. Eight of them fill whole bytes, so each eight are at
/// the same places, and need one check of their bounds.
fn sum(bytes: &[u8], width: usize, count: usize) -> u64 {
    let (mut total, mut done) = (0u64, 0);
    while width <= 56
        && done + 8 <= count
        && let Some(eight) = bytes.get(done / 8 * width..).and_then(<[u8]>::first_chunk::<64>)
    {
        total = (0..8).map(|index| unpack(eight, width, index)).fold(total, u64::wrapping_add);
        done += 8;
    }
    (done..count).map(|index| unpack(bytes, width, index)).fold(total, u64::wrapping_add)
}

impl Deltas {
    pub fn parse(input: &mut Input<'_>, count: usize) -> Option<Self> {
        let (block_length, groups_in_block) = (input.count()?, input.count()?);
        let group_length = block_length.checked_div(groups_in_block).filter(|&n| n > 0)?;
        let first = input.count().filter(|&stated| stated == count).and(input.signed())?;
        let wanted = count.saturating_sub(1).div_ceil(group_length);
        let mut groups = Vec::<Group>::with_capacity(wanted);
        while groups.len() < wanted {
            let least = input.signed()?;
            for &width in input.take(groups_in_block)?.iter().take(wanted - groups.len()) {
                let before =
                    groups.last().map_or(first, |last| last.after(input.page, group_length));
                groups.push(Group { before, least, at: input.at as u32, width });
                input.take(group_length * usize::from(width) / 8).filter(|_| width <= 64)?;
            }
        }
        Some(Self { first, count, group_length, groups })
    }

    /// `index` must be below the count. Of 32-bit integers only the low half is right.
    pub fn get(&self, page: &[u8], index: usize) -> i64 {
        let Some(index) = index.checked_sub(1) else { return self.first };
        self.groups[index / self.group_length].after(page, index % self.group_length + 1)
    }

    pub fn iter(&self, page: &[u8]) -> impl Iterator<Item = i64> {
        let rest = self.groups.iter().flat_map(|group| group.differences(page, self.group_length));
        let sums = rest.scan(self.first, |sum, difference| {
            *sum = sum.wrapping_add(difference);
            Some(*sum)
        });
        std::iter::once(self.first).chain(sums).take(self.count)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.groups[..])
    }
}
