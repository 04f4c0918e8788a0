//! Lookups that read single pages, beside the values that were written.

use std::sync::Arc;

use arrow::array::RecordBatch;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{Batch, DataFile, FileKind, FileWriter, Files, KeyReader, Role};
use crate::catalog::Schema;
use crate::catalog::key::{Key, KeyKind};
use crate::error::{ErrorKind, Result};
use crate::table::BLOCK_ROWS;
use crate::value::array::{build, values};
use crate::value::{Decimal, Field, FieldId, Interval, Type, Value};

const ROWS: usize = BLOCK_ROWS + 2500;
/// Too small for reading ahead to start.
const CACHE_BYTES: u64 = 400 << 10;

/// Writes `columns`, of which the first `key` are the key.
fn write(columns: &[(Type, Vec<Value>)], key: usize) -> (Arc<DataFile>, Schema) {
    let field = |(id, (ty, _)): (u32, &(Type, _))| Field {
        id: FieldId(id),
        ..Field::new(format!("c{id}"), ty.clone())
    };
    let fields: Vec<_> = (1..).zip(columns).map(field).collect();
    let schema = Schema { version: 0, next_field: 999, fields, key: (0..key).collect(), hidden: 0 };
    let arrays = columns.iter().map(|(ty, values)| build(ty, values).unwrap()).collect();
    let mut blocks = Vec::new();
    Batch::upserts(&schema, arrays).unwrap().into_blocks(&mut blocks).unwrap();
    let files = Files::in_memory(CACHE_BYTES);
    let mut writer = FileWriter::new(&files, &schema, &blocks[0]).unwrap();
    blocks.iter().for_each(|block| writer.write(block).unwrap());
    (writer.finish(files.reserve().unwrap(), Role::Table).unwrap(), schema)
}

fn ids() -> (Type, Vec<Value>) {
    (Type::BigInt, (0..ROWS as i64).map(|id| Value::Integer(3 * id)).collect())
}

fn row_at(file: &Arc<DataFile>, position: u32, wanted: &[Field]) -> Result<Vec<Value>> {
    let (mut row, mut slices) = (Vec::new(), Vec::from_iter(wanted.iter().map(|_| None)));
    file.read_with(position, wanted, &mut slices, |_, value| row.push(value)).map(|()| row)
}

/// A value of `ty` that is as near to its extremes as `n` is to its own.
fn value_of(ty: &Type, n: i64) -> Value {
    match *ty {
        Type::Boolean => Value::Boolean(n % 2 == 0),
        Type::TinyInt => Value::Integer((n as i8).into()),
        Type::SmallInt => Value::Integer((n as i16).into()),
        Type::Integer => Value::Integer((n as i32).into()),
        Type::BigInt => Value::Integer(n),
        Type::Real => Value::Real(n as f32),
        Type::Double => Value::Double(n as f64 / 8.0),
        Type::Decimal { precision, scale } => {
            let digits = i128::from(n) * i128::from(n).abs() % 10_i128.pow(precision.into());
            Value::Decimal(Decimal { digits, scale })
        }
        Type::Text => Value::Text(if n == 0 { String::new() } else { format!("é{n}") }),
        Type::Json => Value::Json(format!("[{n}]")),
        Type::Bytes => Value::Bytes(n.to_le_bytes()[..n.rem_euclid(9) as usize].to_vec()),
        Type::Date => Value::Date(n as i32),
        Type::Time => Value::Time(n.rem_euclid(86_400_000_000)),
        Type::Timestamp => Value::Timestamp(n),
        Type::TimestampTz => Value::TimestampTz(n),
        Type::Interval => {
            Value::Interval(Interval { months: n as i32, days: (n >> 9) as i32, micros: n / 1024 })
        }
        Type::Uuid => Value::Uuid(uuid::Uuid::from_u64_pair(n as u64, !n as u64)),
        _ => Value::List(vec![Value::Integer(n)]),
    }
}

#[test]
fn pages_give_every_value_of_every_type_however_it_is_encoded() {
    let decimals = [1, 9, 18, 19, 38].map(|precision| Type::Decimal { precision, scale: 1 });
    let others = [
        [Type::Boolean, Type::TinyInt, Type::SmallInt, Type::Integer, Type::BigInt, Type::Real],
        [Type::Double, Type::Text, Type::Json, Type::Bytes, Type::Date, Type::Time],
    ];
    let more = [Type::Timestamp, Type::TimestampTz, Type::Interval, Type::Uuid];
    let shapes: [fn(usize, &mut Rng) -> Option<i64>; 5] = [
        |_, random| Some(random.i64(..)),
        |row, random| (row % 3000 > 700 && random.u8(..9) > 0).then(|| random.i64(-20..20)),
        |row, random| (row < 4000 && random.bool()).then(|| random.i64(..) >> (row / 64)),
        // The first block has a dictionary, and the second outgrows its own.
        |row, random| Some(if row < BLOCK_ROWS { 7 } else { random.i64(..) }),
        |row, _| (row < BLOCK_ROWS).then_some(row as i64 - 5000),
    ];
    let mut random = Rng::with_seed(0);
    let types = decimals.into_iter().chain(others.concat()).chain(more);
    for ty in types.chain([Type::list(Type::BigInt)]) {
        let column = |shape: fn(usize, &mut Rng) -> Option<i64>| {
            let value = |row| shape(row, &mut random).map_or(Value::Null, |n| value_of(&ty, n));
            (ty.clone(), (0..ROWS).map(value).collect())
        };
        let columns: Vec<_> = [ids()].into_iter().chain(shapes.map(column)).collect();
        let (file, schema) = write(&columns, 1);
        let mut slices = Vec::from_iter(columns.iter().map(|_| None));
        for row in 0..ROWS {
            let check = |i: usize, value| assert_eq!(value, columns[i].1[row], "{ty} {i} {row}");
            file.read_with(row as u32, &schema.fields, &mut slices, check).unwrap();
        }
        let layout = file.layout().unwrap();
        for block in 0..layout.block_count() {
            let (batch, rows) = (file.batch(block, &schema).unwrap(), layout.block_rows(block));
            file.check_pages(block, &batch.keys).unwrap();
            for (array, (ty, written)) in batch.columns.iter().zip(&columns) {
                assert!(values(array, ty) == written[rows.start as usize..rows.end as usize]);
            }
        }
    }
}

#[test]
fn pages_lead_to_every_key_and_to_the_place_of_every_other() {
    for padding in [0, 700] {
        let group = |row: usize| Value::Integer(row as i64 / 3000);
        let name = |row: usize| Value::Text(format!("{:05}{}", 2 * row, "x".repeat(padding)));
        let columns = [
            (Type::Integer, (0..ROWS).map(group).collect()),
            (Type::Text, (0..ROWS).map(name).collect()),
        ];
        let (file, _) = write(&columns, 2);
        let layout = file.layout().unwrap();
        let edges =
            layout.companion.blocks.iter().zip(&layout.starts).flat_map(|(block, start)| {
                block.page_keys.iter().map(|first| first.row).chain([0]).map(move |row| start + row)
            });
        let last = ROWS as u32 - 1;
        let rows = edges.flat_map(|row| [row.saturating_sub(1), row]).chain((0..last).step_by(97));
        for row in rows.chain([last]) {
            let key = KeyKind::Primary.encode(&[group(row as usize), name(row as usize)]);
            assert_eq!(file.find(&key).unwrap(), Some((row, false)));
            let after = Key::from_slice(&[&key[..], &[0]].concat());
            assert_eq!(KeyReader::default().seek(&file, &after).unwrap(), row + 1);
            assert_eq!(file.find(&after).unwrap(), None);
        }
    }
}

fn notes() -> (Type, Vec<Value>) {
    let mut random = Rng::with_seed(0);
    let note = |_| Value::Text((0..30).map(|_| random.lowercase()).collect());
    (Type::Text, (0..ROWS).map(note).collect())
}

#[test]
fn a_lookup_reads_a_few_kilobytes_and_the_next_one_none() {
    let (file, schema) = write(&[ids(), notes()], 1);
    let look_up = || {
        let key = KeyKind::Primary.encode([&Value::Integer(3 * 5000)]);
        assert_eq!(file.find(&key).unwrap(), Some((5000, false)));
        assert_eq!(row_at(&file, 5000, &schema.fields).unwrap()[1], notes().1[5000]);
        file.files().cache.hits_and_misses().1
    };
    assert_eq!([look_up(), look_up()], [2, 2]);
    assert!(file.files().cache.bytes() < 16 << 10);
    file.evict();
    assert_eq!(file.files().cache.bytes(), 0);
}

#[test]
fn columns_take_little_more_space_than_in_parquets_own_large_pages() {
    let mut random = Rng::with_seed(0);
    let mut word = |length: usize| (0..length).map(|_| random.lowercase()).collect::<String>();
    let words: Vec<_> = (0..2000).map(|n| word(3 + n % 7)).collect();
    let names: Vec<_> = (0..1000).map(|_| word(40)).collect();
    let mut column = |ty: Type, value: &dyn Fn(&mut Rng) -> Value| {
        (ty, (0..ROWS).map(|_| value(&mut random)).collect::<Vec<_>>())
    };
    let sentence = |random: &mut Rng| {
        let start = random.usize(..words.len() - 12);
        Value::Text(words[start..][..12].join(" "))
    };
    let scattered = |random: &mut Rng| Rng::with_seed(random.u64(..2500)).i64(..);
    for (ty, values) in [
        column(Type::Text, &sentence),
        column(Type::Text, &|random| {
            let (page, bytes) = (&words[random.usize(..50)], random.u32(..5000));
            Value::Text(format!("INFO request handled path=/api/{page} status=200 bytes={bytes}"))
        }),
        column(Type::Text, &|random| Value::Text(names[random.usize(..names.len())].clone())),
        column(Type::Uuid, &|random| value_of(&Type::Uuid, scattered(random))),
        column(Type::BigInt, &|random| Value::Integer(scattered(random))),
    ] {
        let batch = RecordBatch::try_from_iter([("c", build(&ty, &values[..BLOCK_ROWS]).unwrap())]);
        let batch = batch.unwrap();
        let size = |has_dictionary| {
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
            let properties = Some(properties.set_dictionary_enabled(has_dictionary).build());
            let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
            writer.write(&batch).unwrap();
            writer.close().unwrap().row_group(0).compressed_size() as u64
        };
        let least = size(true).min(size(false));

        let (file, schema) = write(&[ids(), (ty.clone(), values.clone())], 1);
        let taken = file.layout().unwrap().companion.blocks[0].columns[1].length;
        assert!(taken <= least * 11 / 10, "{ty} takes {taken} bytes, not {least}");
        for row in (0..ROWS).step_by(500) {
            assert_eq!(row_at(&file, row as u32, &schema.fields).unwrap()[1], values[row]);
        }
    }
}

#[test]
fn consecutive_keys_are_found_without_being_read() {
    for first in [i64::MIN, -5000, 250, i64::MAX - ROWS as i64] {
        // A gap in the second block leaves the first one as it is.
        for gap_at in [ROWS, BLOCK_ROWS + 7] {
            let id = |row: usize| Value::Integer(first + (row + usize::from(row >= gap_at)) as i64);
            let (file, _) = write(&[(Type::BigInt, (0..ROWS).map(id).collect())], 1);
            let keys: Vec<_> = (0..ROWS).map(|row| KeyKind::Primary.encode([&id(row)])).collect();
            for (row, key) in keys.iter().enumerate() {
                let reads = file.files().cache.hits_and_misses().1;
                assert!(reads == 0 || (gap_at < ROWS && row > BLOCK_ROWS));
                assert_eq!(file.find(key).unwrap(), Some((row as u32, false)));
            }
            for key in keys.iter().step_by(61).chain(&keys[BLOCK_ROWS - 2..][..12]) {
                for bound in [&key[..7], &[&key[..], &[0]].concat()] {
                    let place = keys.partition_point(|key| key[..] < *bound) as u32;
                    assert_eq!(KeyReader::default().seek(&file, bound).unwrap(), place);
                }
            }
            let missing = KeyKind::Primary.encode([&Value::Integer(first + gap_at as i64)]);
            assert_eq!(file.find(&missing).unwrap(), None);
        }
    }
}

#[test]
fn a_damaged_page_is_an_error_that_names_its_file() {
    let (file, schema) = write(&[ids(), notes()], 1);
    let (files, notes) = (file.files(), notes().1);
    let mut bytes = files.read_unchecked(file.id(), FileKind::Parquet).unwrap().to_vec();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    files.store.delete(&file.path()).unwrap();
    files.write(file.id(), FileKind::Parquet, bytes.into()).unwrap();
    let mut errors = Vec::new();
    for position in (0..ROWS).step_by(50) {
        match row_at(&file, position as u32, &schema.fields) {
            Ok(row) => assert_eq!(row[1], notes[position]),
            Err(error) => errors.push(error),
        }
    }
    assert!((1..10).contains(&errors.len()), "{errors:?}");
    assert_eq!(errors[0].kind(), ErrorKind::Corrupt);
    assert!(errors[0].to_string().contains(&file.path()), "{errors:?}");
}
