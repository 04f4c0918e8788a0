//! Cursors: the live rows of a range, one at a time, in key or index order.
//!
//! Each layer offers its rows in order, and the cursor takes whichever comes next. That row is live
//! unless it is a tombstone or a newer layer has its key, which is asked of those layers directly:
//!
//! ```text
//! memtable           20   (30)            (30) is a tombstone
//! base          10   20    30    40
//! cursor        10   20          40       the base's 20 and 30 are skipped
//! ```
//!
//! A cursor's cost follows the rows that it returns, not the dead ones before them, so a queue does
//! not slow down as it ages. A memtable keeps only its live rows in order, and a file remembers the
//! long stretches that cursors have found dead.

mod file;
mod memtable;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use self::file::FileSource;
use self::memtable::MemtableSource;
use crate::catalog::Version;
use crate::catalog::key::{Direction, Key, KeyRange, compare};
use crate::error::{Error, Result};
use crate::interrupt::Pace;
use crate::table::index::OrderedIndex;
use crate::table::layer::{Layer, LayerStack, Location, OrderedRow};
use crate::value::{Field, Value};

/// Skipping a row is as much work as so many of [`Pace`]'s steps.
const STEPS_PER_SKIP: usize = 64;

/// It holds no lock between calls, so cursors can nest, and the table can be written meanwhile.
pub(crate) struct Cursor<'a> {
    walk: Walk<'a>,
    sources: Vec<Source<'a>>,
    /// The sources that have a row to offer, sorted so that the last has the next one.
    waiting: SmallVec<[u32; 8]>,
    state: State<'a>,
}

/// What all sources of one cursor share.
struct Walk<'a> {
    stack: &'a LayerStack,
    range: KeyRange,
    direction: Direction,
    /// How many dead rows and stale entries it has stepped over one by one.
    skipped: usize,
    pace: Pace,
}

#[derive(Clone, Copy)]
enum State<'a> {
    /// Before the first row, or after the last.
    Off,
    /// On the row that the source with this number offers.
    On(u32),
    /// The range is one primary key, which needs no sources, and this is its row.
    BeforeOnly(Location<'a>),
    OnOnly(Location<'a>),
}

/// Rows of one layer in the cursor's order, of which some may be dead.
struct Source<'a> {
    layer: usize,
    offered: OrderedRow,
    origin: Origin<'a>,
}

// Most sources are files, and a box would cost each an allocation.
#[allow(clippy::large_enum_variant)]
enum Origin<'a> {
    Memtable(MemtableSource<'a>),
    File(FileSource<'a>),
}

/// Why a row is not live.
#[derive(Clone, Copy)]
enum Death {
    /// It is dead for every reader at this version or a later one.
    Committed(Version),
    /// The reader's own transaction has written its key.
    Uncommitted,
}

impl LayerStack {
    /// The live rows with primary keys in `range`, in key order.
    ///
    /// With an `index`, the range is of its entries, and rows are ordered by entry and then by key.
    /// Each bound must be a whole entry or the first bytes of one.
    pub fn cursor(
        &self,
        index: Option<&[Field]>,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Cursor<'_>> {
        let range = KeyRange {
            start: Key::from_slice(&range.start),
            end: range.end.as_deref().map(Key::from_slice),
            point: range.point,
        };
        let walk = Walk { stack: self, range, direction, skipped: 0, pace: Pace::default() };
        let mut cursor =
            Cursor { walk, sources: Vec::new(), waiting: SmallVec::new(), state: State::Off };
        let range = &cursor.walk.range;
        if index.is_none() && range.point {
            cursor.state = self.find(&range.start)?.map_or(State::Off, State::BeforeOnly);
        } else if range.reaches(&range.start) {
            cursor.open_sources(index)?;
        }
        Ok(cursor)
    }
}

impl<'a> Cursor<'a> {
    /// Moves to the next live row. After an error the cursor is of no further use.
    pub fn advance(&mut self) -> Result<Option<Location<'a>>> {
        match std::mem::replace(&mut self.state, State::Off) {
            State::BeforeOnly(row) => {
                self.state = State::OnOnly(row);
                return Ok(Some(row));
            }
            State::On(number) => self.step(number)?,
            State::Off | State::OnOnly(_) => {}
        }
        while let Some(number) = self.waiting.pop() {
            let source = &mut self.sources[number as usize];
            let death = source.death(self.walk.stack)?;
            if let Origin::File(rows) = &mut source.origin {
                rows.note(death);
            }
            if death.is_none() {
                self.state = State::On(number);
                return Ok(Some(source.location()));
            }
            self.walk.skip(1)?;
            self.step(number)?;
        }
        Ok(None)
    }

    /// The primary key of the row that [`advance`](Self::advance) gave last. Empty if it gave none.
    pub fn key(&self) -> &[u8] {
        match self.state {
            State::On(number) => self.sources[number as usize].offered.key(),
            State::OnOnly(_) => &self.walk.range.start,
            State::Off | State::BeforeOnly(_) => &[],
        }
    }

    /// [`Location::read`] for that row. `wanted` must be the same at each call, because the columns
    /// around the row stay at hand for the next one.
    pub fn read(&mut self, wanted: &[Field], put: impl FnMut(usize, Value)) -> Result<()> {
        match self.state {
            State::On(number) => {
                let source = &mut self.sources[number as usize];
                match &mut source.origin {
                    Origin::Memtable(rows) => {
                        rows.prefix.read(source.offered.position, wanted, put)
                    }
                    Origin::File(rows) => rows.read(source.offered.position, wanted, put),
                }
            }
            State::OnOnly(row) => row.read(wanted, put),
            State::Off | State::BeforeOnly(_) => Err(Error::internal("a cursor is on no row")),
        }
    }

    fn open_sources(&mut self, fields: Option<&[Field]>) -> Result<()> {
        let index = fields.map(OrderedIndex::on);
        for (number, layer) in self.walk.stack.layers.iter().enumerate() {
            match layer {
                Layer::Memtable(prefix) if prefix.len == 0 => {}
                Layer::Memtable(prefix) => {
                    self.add(number, Origin::Memtable(MemtableSource::new(prefix, fields)))?;
                }
                Layer::Run(run) => {
                    // A run's files follow each other in key order, but each has its own index order.
                    let groups = match index {
                        None => run.files_in(&self.walk.range).chunks(usize::MAX),
                        Some(_) => run.files.chunks(1),
                    };
                    for files in groups {
                        if let Some(rows) = FileSource::open(files, index.as_ref(), &self.walk)? {
                            self.add(number, Origin::File(rows))?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps the source only if it has a row to offer.
    fn add(&mut self, layer: usize, mut origin: Origin<'a>) -> Result<()> {
        let mut offered = OrderedRow::default();
        if origin.step(&mut self.walk, &mut offered)? {
            if self.sources.is_empty() {
                self.sources.reserve_exact(self.walk.stack.layers.len() - layer);
            }
            self.sources.push(Source { layer, offered, origin });
            self.enqueue(self.sources.len() as u32 - 1);
        }
        Ok(())
    }

    /// Has a source offer its next row.
    fn step(&mut self, number: u32) -> Result<()> {
        let source = &mut self.sources[number as usize];
        if source.origin.step(&mut self.walk, &mut source.offered)? {
            self.enqueue(number);
        }
        Ok(())
    }

    fn enqueue(&mut self, number: u32) {
        let sort_key = |number: u32| &self.sources[number as usize].offered.sort_key[..];
        let comes_later = |&other: &u32| {
            self.walk.direction.orient(compare(sort_key(other), sort_key(number))).is_gt()
        };
        // One layer often has many consecutive rows.
        if self.waiting.last().is_none_or(comes_later) {
            self.waiting.push(number);
        } else {
            self.waiting.insert(self.waiting.partition_point(comes_later), number);
        }
    }
}

impl Walk<'_> {
    fn skip(&mut self, rows: usize) -> Result<()> {
        self.skipped += rows;
        self.pace.step(rows * STEPS_PER_SKIP)
    }
}

impl<'a> Source<'a> {
    fn location(&self) -> Location<'a> {
        match &self.origin {
            Origin::Memtable(rows) => Location::Memtable(rows.prefix, self.offered.position),
            Origin::File(rows) => Location::File(rows.file, self.offered.position),
        }
    }

    /// Why the row on offer is dead, if it is.
    fn death(&self, stack: &LayerStack) -> Result<Option<Death>> {
        if let Origin::File(rows) = &self.origin
            && rows.file.is_tombstone(self.offered.position)?
        {
            return Ok(Some(Death::Committed(Version(0))));
        }
        let newer = &stack.layers[self.layer + 1..];
        let (committed, own) = newer.split_at(stack.committed.saturating_sub(self.layer + 1));
        for (layers, death) in
            [(committed, Death::Committed(stack.version)), (own, Death::Uncommitted)]
        {
            for layer in layers.iter().rev() {
                if layer.find(self.offered.key())?.is_some() {
                    return Ok(Some(death));
                }
            }
        }
        Ok(None)
    }
}

impl Origin<'_> {
    /// Puts the next row in `offered`, or says that there is none.
    fn step(&mut self, walk: &mut Walk<'_>, offered: &mut OrderedRow) -> Result<bool> {
        match self {
            Self::Memtable(rows) => rows.step(walk, offered),
            Self::File(rows) => rows.step(walk, offered),
        }
    }
}
