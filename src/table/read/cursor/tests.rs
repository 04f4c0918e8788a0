//! Cursors beside a plain map of the rows, and what they skip as a queue ages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array};
use arrow::datatypes::Int32Type;
use fastrand::Rng;

use super::Cursor;
use super::file::LONG_STRETCH;
use crate::catalog::key::{Direction, Key, KeyKind, KeyRange};
use crate::catalog::row::Row;
use crate::catalog::{ObjectId, Schema, StorageId, Table, Version};
use crate::error::ErrorKind;
use crate::interrupt::Cancellations;
use crate::table::file::{DataFile, Entries, FileWriter, Files, OrderedPart, Role, Ties};
use crate::table::index::store_part;
use crate::table::layer::{Layer, LayerStack, Memtable, Run};
use crate::table::merge::{Merge, RunWriter, Tombstones};
use crate::value::{Field, FieldId, Type, Value};

/// The columns of each order. The first is the key's.
const ORDERS: [&[usize]; 3] = [&[], &[1], &[2, 1]];
const DIRECTIONS: [Direction; 2] = [Direction::Forward, Direction::Backward];

/// An upsert with its values after the id, or a delete.
type Write = (i64, Option<[Value; 2]>);

/// A stack, and the rows that it should have.
#[derive(Clone, Default)]
struct Reader {
    stack: LayerStack,
    rows: BTreeMap<i64, [Value; 3]>,
}

struct World {
    files: Arc<Files>,
    table: Table,
    newest: Reader,
    random: Rng,
}

impl Reader {
    /// Appends to the top layer, which must be a memtable.
    fn write(&mut self, version: Version, writes: Vec<Write>) {
        let mut encoded = Vec::new();
        for (id, values) in writes {
            let is_delete = values.is_none();
            let [number, text] = values.unwrap_or_default();
            let row = [Value::Integer(id), number, text];
            Row::encode(&KeyKind::Primary.encode(&row[..1]), is_delete, None, &row, &mut encoded);
            if is_delete {
                self.rows.remove(&id)
            } else {
                self.rows.insert(id, row)
            };
        }
        let Some(Layer::Memtable(top)) = self.stack.layers.last_mut() else { panic!() };
        top.len = top.memtable.append(version, &encoded).unwrap();
    }

    fn expected(&self, order: &[usize], range: &KeyRange, direction: Direction) -> Vec<[Value; 3]> {
        let mut rows: Vec<_> = self.rows.values().map(|row| (entry(row, order), row)).collect();
        rows.retain(|(entry, _)| range.start <= *entry && range.reaches(entry));
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        if direction == Direction::Backward {
            rows.reverse();
        }
        rows.into_iter().map(|(_, row)| row.clone()).collect()
    }
}

fn kind_of(order: &[usize]) -> KeyKind {
    if order.is_empty() { KeyKind::Primary } else { KeyKind::Entry }
}

fn entry(row: &[Value; 3], order: &[usize]) -> Key {
    let columns = if order.is_empty() { &[0] } else { order };
    kind_of(order).encode(columns.iter().map(|&i| &row[i]))
}

impl World {
    fn new(seed: u64, cache_bytes: u64) -> Self {
        let field = |id, name, ty| Field { id: FieldId(id), ..Field::new(name, ty) };
        let fields = vec![
            field(1, "id", Type::BigInt),
            field(2, "n", Type::Integer),
            field(3, "t", Type::Text),
        ];
        let schema = Schema { version: 0, fields, key: vec![0], next_field: 4, hidden: 0 };
        let table = Table::new(ObjectId(1), "t".into(), StorageId(1), schema);
        let (files, random) = (Files::in_memory(cache_bytes), Rng::with_seed(seed));
        let mut world = Self { files, table, newest: Reader::default(), random };
        world.newest.stack.layers.push(Layer::Run(Arc::default()));
        world.freeze();
        world
    }

    fn memtable(&self) -> Layer {
        Layer::Memtable(Memtable::new(&self.files, self.table.schema.clone(), None).whole())
    }

    fn freeze(&mut self) {
        let memtable = self.memtable();
        self.newest.stack.layers.push(memtable);
        self.newest.stack.committed = self.newest.stack.layers.len();
    }

    fn commit(&mut self, writes: Vec<Write>) {
        self.newest.stack.version.0 += 1;
        self.newest.write(self.newest.stack.version, writes);
    }

    fn fields(&self, order: &[usize]) -> Vec<Field> {
        order.iter().map(|&i| self.table.schema.fields[i].clone()).collect()
    }

    /// `layers` as one run of files of `file_rows`, whose index parts are of all kinds.
    fn run_of(&mut self, layers: &[Layer], tombstones: Tombstones, file_rows: usize) -> Layer {
        let mut merge = Merge::new(layers, &self.table.schema, tombstones).unwrap();
        let mut writer = RunWriter::new(&self.files, &self.table, usize::MAX).unwrap();
        while let Some(batch) = merge.next().unwrap() {
            for start in (0..batch.len()).step_by(file_rows) {
                writer.write(batch.slice(start, file_rows.min(batch.len() - start))).unwrap();
                writer.cut().unwrap();
            }
        }
        let files = writer.finish().unwrap();
        for (file, order) in files.iter().flat_map(|file| [(file, ORDERS[1]), (file, ORDERS[2])]) {
            let kind = self.random.u8(..4);
            if kind > 0 {
                store_part(file, &self.fields(order)).unwrap();
            }
            if kind == 1 {
                self.shuffle_ties(file);
                assert!(file.needs_part(&self.fields(order)));
            }
        }
        Layer::Run(Arc::new(Run { files, ..Run::default() }))
    }

    /// Makes the file's last part look as if Silt 0.1 had written it.
    fn shuffle_ties(&mut self, file: &DataFile) {
        let part = file.parts.lock().pop().unwrap();
        let listed = part.encode().unwrap().file.unwrap();
        let stored = DataFile::describe(&self.files, &listed, Role::IndexPart);
        let schema = &stored.layout().unwrap().schema;
        let mut batch = stored.batch(0, schema).unwrap();
        let entries = batch.columns[0].as_binary::<i32>().iter();
        let mut pairs: Vec<_> = entries.zip(batch.columns[1].as_primitive::<Int32Type>()).collect();
        pairs.chunk_by_mut(|a, b| a.0 == b.0).for_each(|ties| self.random.shuffle(ties));
        let positions: Int32Array = pairs.into_iter().map(|pair| pair.1).collect();
        batch.columns[1] = Arc::new(positions);
        batch.keys = batch.columns[0].as_binary().clone();
        let mut writer = FileWriter::new(&self.files, schema, &batch).unwrap();
        writer.write(&batch).unwrap();
        let shuffled = writer.finish(self.files.reserve().unwrap(), Role::IndexPart).unwrap();
        let entries = Entries::Stored(shuffled, Ties::Unordered);
        file.parts.lock().push(OrderedPart::new(part.signature.clone(), entries));
    }

    /// Turns all memtables into generations.
    fn flush(&mut self, file_rows: usize) {
        for number in 0..self.newest.stack.layers.len() {
            if let layer @ Layer::Memtable(_) = self.newest.stack.layers[number].clone() {
                self.newest.stack.layers[number] =
                    self.run_of(&[layer], Tombstones::Keep, file_rows);
            }
        }
        self.freeze();
    }

    /// Merges all but the top `kept` layers into the base.
    fn merge(&mut self, kept: usize, file_rows: usize) {
        let count = self.newest.stack.layers.len() - kept;
        let old: Vec<_> = self.newest.stack.layers.drain(..count).collect();
        let base = self.run_of(&old, Tombstones::Drop, file_rows);
        self.newest.stack.layers.insert(0, base);
        self.newest.stack.committed = kept + 1;
    }

    fn some_row(&mut self) -> [Value; 3] {
        let number = Some(self.random.i64(-1..6)).filter(|&n| n < 5).map(Value::Integer);
        let text =
            [None, Some(""), Some("a"), Some("a\0"), Some("a long text, which no key inlines")];
        let text = text[self.random.usize(..text.len())].map(|text| Value::Text(text.into()));
        [
            Value::Integer(self.random.i64(-5..300)),
            number.unwrap_or_default(),
            text.unwrap_or_default(),
        ]
    }

    /// A few scattered writes, or a stretch of upserts or of deletes.
    fn some_writes(&mut self) -> Vec<Write> {
        let (kind, start) = (self.random.u8(..5), self.random.i64(0..250));
        let count = if kind < 3 { self.random.i64(1..6) } else { self.random.i64(20..120) };
        let write = |offset| {
            let [_, number, text] = self.some_row();
            let id = if kind < 3 { self.random.i64(0..300) } else { start + offset };
            (id, (kind != 0 && kind != 4).then_some([number, text]))
        };
        (0..count).map(write).collect()
    }

    fn some_range(&mut self, order: &[usize]) -> KeyRange {
        let (low, high, column) = (self.some_row(), self.some_row(), *order.first().unwrap_or(&0));
        match self.random.u8(..6) {
            0 | 1 => KeyRange::default(),
            2 => KeyRange::point(entry(&low, order)),
            3 => KeyRange::prefix(kind_of(order).encode([&low[column]])),
            _ => {
                let (low, high) = (&low[column], &high[column]);
                let [low, high] = [low, high].map(|value| {
                    (!value.is_null() && self.random.u8(..4) > 0)
                        .then(|| (value, self.random.bool()))
                });
                kind_of(order).range(&Key::new(), low, high)
            }
        }
    }

    fn open<'a>(
        &self,
        reader: &'a Reader,
        order: &[usize],
        range: &KeyRange,
        direction: Direction,
    ) -> Cursor<'a> {
        let fields = self.fields(order);
        reader.stack.cursor((!order.is_empty()).then_some(&fields), range, direction).unwrap()
    }

    /// Reads some range. Now and then, others write and read between two of its rows.
    fn check(&mut self, reader: &Reader, depth: usize) {
        let (order, direction) =
            (ORDERS[self.random.usize(..3)], DIRECTIONS[self.random.usize(..2)]);
        let (range, columns) = (self.some_range(order), [2, 0, 1]);
        let (wanted, expected) = (self.fields(&columns), reader.expected(order, &range, direction));
        let limit = [1, 10, usize::MAX, usize::MAX][self.random.usize(..4)];
        let mut cursor = self.open(reader, order, &range, direction);
        for row in expected.iter().take(limit) {
            let location = cursor.advance().unwrap().expect("a row is missing");
            let mut read = <[Value; 3]>::default();
            cursor.read(&wanted, |i, value| read[columns[i]] = value).unwrap();
            assert_eq!(&read, row, "{order:?} {direction:?} {range:?}");
            assert_eq!(cursor.key(), &entry(row, &[])[..]);
            assert_eq!(location.values(&wanted[1..]).unwrap(), row[..2]);
            if depth == 0 && self.random.u8(..100) == 0 {
                let writes = self.some_writes();
                self.commit(writes);
                self.check(&self.newest.clone(), 1);
            }
        }
        if limit > expected.len() {
            assert!(cursor.advance().unwrap().is_none() && cursor.advance().unwrap().is_none());
        }
    }

    /// Writes on top of `snapshot`, with savepoints that are rolled back.
    fn check_transaction(&mut self, snapshot: &Reader) {
        let mut own = snapshot.clone();
        own.stack.layers.push(self.memtable());
        if self.random.bool() {
            own.write(Version(0), self.some_writes());
            let spilled = own.stack.layers.pop().unwrap();
            own.stack.layers.push(self.run_of(&[spilled], Tombstones::Keep, 70));
            own.stack.layers.push(self.memtable());
        }
        let mut savepoints = vec![own.clone()];
        for _ in 0..8 {
            let earlier = self.random.usize(..savepoints.len());
            if self.random.u8(..3) == 0 {
                savepoints.truncate(earlier + 1);
                own = savepoints[earlier].clone();
                let Some(Layer::Memtable(top)) = own.stack.layers.last() else { panic!() };
                top.memtable.truncate(top.len).unwrap();
            } else {
                own.write(Version(0), self.some_writes());
                savepoints.push(own.clone());
            }
            self.check(&own, 1);
            self.check(&savepoints[earlier], 1);
        }
    }

    /// The first row's id, and how many rows were skipped for it.
    fn first(&self, reader: &Reader, order: &[usize], direction: Direction) -> (Value, usize) {
        let mut cursor = self.open(reader, order, &KeyRange::default(), direction);
        let row = cursor.advance().unwrap().unwrap();
        (row.values(&self.fields(&[0])).unwrap().remove(0), cursor.walk.skipped)
    }
}

#[test]
fn cursors_agree_with_a_model() {
    for seed in 0..12 {
        println!("seed {seed}");
        // With little room, pages are read again and again. With much, whole blocks are read ahead.
        let mut world = World::new(seed, if seed % 2 == 0 { 32 << 10 } else { 64 << 20 });
        let mut snapshots = vec![world.newest.clone()];
        for _ in 0..120 {
            let snapshot = snapshots[world.random.usize(..snapshots.len())].clone();
            let layers = world.newest.stack.layers.len();
            match world.random.u8(..40) {
                0 => world.freeze(),
                1..=3 => world.flush(90),
                4 => {
                    let kept = world.random.usize(1..layers);
                    world.merge(kept, 110);
                }
                5 | 6 => world.check_transaction(&snapshot),
                _ => {
                    let writes = world.some_writes();
                    world.commit(writes);
                }
            }
            snapshots.push(world.newest.clone());
            world.check(&world.newest.clone(), 0);
            world.check(&snapshot, 0);
            world.check(&snapshots[snapshots.len().saturating_sub(3)], 1);
        }
    }
}

fn job(id: i64) -> Write {
    (id, Some([Value::Integer(id), Value::Text("ready".into())]))
}

#[test]
fn a_queue_skips_few_rows_however_old_it_is() {
    const JOBS: i64 = 6000;
    for (direction, sign) in [(Direction::Forward, 1), (Direction::Backward, -1)] {
        // A long queue leaves its dead rows in files, and a short one in the memtable.
        for length in [100, JOBS] {
            let mut world = World::new(0, 64 << 20);
            world.commit((0..length).map(|n| job(sign * n)).collect());
            world.flush(2500);
            world.merge(1, 2500);
            let mut recent = world.newest.clone();
            for done in 0..JOBS {
                let is_flushed = done % 2000 == 1999;
                if is_flushed {
                    world.flush(2500);
                }
                for order in [ORDERS[0], ORDERS[2]] {
                    let (id, skipped) = world.first(&world.newest, order, direction);
                    assert_eq!(id, Value::Integer(sign * done));
                    // The first cursor after a flush has to find the new file's tombstones.
                    assert!(
                        is_flushed || skipped <= 2 * LONG_STRETCH as usize,
                        "{skipped} at {done}"
                    );
                    if done % 50 == 49 {
                        let (id, skipped) = world.first(&recent, order, direction);
                        assert_eq!(id, Value::Integer(sign * (done - 49)));
                        assert!(skipped <= 150, "{skipped} by a snapshot at {done}");
                    }
                }
                world.commit(vec![(sign * done, None), job(sign * (done + length))]);
                if done % 50 == 49 {
                    recent.stack = world.newest.stack.clone();
                }
            }
        }
    }
}

#[test]
fn uncommitted_deletes_are_not_remembered_and_skipping_them_can_be_cancelled() {
    let mut world = World::new(0, 64 << 20);
    world.commit((0..3000).map(job).collect());
    world.flush(3000);
    let mut own = world.newest.clone();
    own.stack.layers.push(world.memtable());
    own.write(Version(0), (0..2999).map(|id| (id, None)).collect());
    for order in ORDERS {
        assert_eq!(world.first(&own, order, Direction::Forward), (Value::Integer(2999), 2999));
        assert_eq!(world.first(&world.newest, order, Direction::Forward), (Value::Integer(0), 0));
    }

    let mut cursor = world.open(&own, &[], &KeyRange::default(), Direction::Forward);
    let cancellations = Cancellations::default();
    let _entered = cancellations.begin_statement().enter();
    cancellations.cancel();
    assert_eq!(cursor.advance().err().map(|error| error.kind()), Some(ErrorKind::Cancelled));
}

#[test]
fn a_search_gives_up_only_where_more_rows_than_its_limit_are_live() {
    let mut world = World::new(0, 64 << 20);
    world.commit((0..1000).map(job).collect());
    world.flush(400);
    world.commit((0..700).map(|id| (id, None)).collect());
    let (stack, all) = (&world.newest.stack, KeyRange::default());
    for (limit, expected) in [(0, None), (70, None), (299, None), (300, Some(300))] {
        let found = stack.search(&world.fields(ORDERS[1]), &all, limit).unwrap();
        assert_eq!(found.map(|rows| rows.len()), expected);
        assert_eq!(stack.find_range(&all, limit).unwrap().map(|rows| rows.len()), expected);
    }
}
