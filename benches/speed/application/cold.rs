//! Key reads that miss the database's own cache. The files are in the operating system's.

use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use siltdb::blocking::Database;

use super::engines::{Answer, Durability, Engine, Row, Silt, Sqlite};
use super::measure::{Budget, Form, Pair};
use super::{Scale, row};
use crate::Result;
use crate::orders::{self, Order};
use crate::report::{agree, compare_rounds};

const COLUMNS: &str = "id BIGINT PRIMARY KEY, region INTEGER, status TEXT, cents BIGINT, note TEXT";
const READ: &str = "SELECT * FROM t WHERE id = $1";
const OPENINGS: usize = 7;
/// What Silt's least `memory_limit` leaves for its cache.
const SMALLEST_CACHE: u64 = 4 << 20;

pub fn key_reads(folder: &Path) -> Result<()> {
    let rows = Scale::from_environment()?.of(2_000_000) as u64;
    load(folder, rows)?;
    let mut random = Rng::with_seed(1);
    let mut any_key = || row![orders::key(random.u64(..rows))];

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..OPENINGS {
        let keys: Vec<_> = (0..1000).map(|_| any_key()).collect();
        let silt = Silt::open(folder, Durability::Buffered)?;
        let found = read_each(&silt, &keys, &mut ours)?;
        silt.close()?;
        let expected = read_each(&Sqlite::open(folder, Durability::Buffered)?, &keys, &mut theirs)?;
        agree("the rows read", found, expected)?;
    }
    let work = "key read, the first 1,000 after opening";
    let timed: Vec<_> = ours.into_iter().zip(theirs).map(<[_; 2]>::from).collect();
    compare_rounds(work, "SQLite", &timed);

    // SQLite's file is not compressed, so it gives the size of the data. Silt's cache is a quarter
    // of its memory.
    let data = folder.join("sqlite").metadata()?.len();
    let cache = (data / 10).max(SMALLEST_CACHE);
    let builder = Database::builder().set("memory_limit", format!("{}KiB", cache * 4 / 1024));
    let pair = Pair {
        silt: Silt::open_with(builder, folder, Durability::Buffered)?,
        sqlite: Sqlite::open(folder, Durability::Buffered)?,
    };
    pair.sqlite.script(&format!("PRAGMA cache_size = -{}", cache / 1024))?;
    let budget = Budget { time: Duration::from_secs(2), calls: 150_000 };
    let times = pair.measure(READ, Form::Prepared, budget, &mut any_key)?;
    let work = format!("key read, a cache of {} MB for {} MB", cache / 1_000_000, data / 1_000_000);
    compare_rounds(&work, "SQLite", &times);
    Ok(())
}

/// Leaves Silt with rows in the base, in a generation and in the log.
fn load(folder: &Path, rows: u64) -> Result<()> {
    let pair = Pair {
        silt: Silt::open(folder, Durability::Buffered)?,
        sqlite: Sqlite::open(folder, Durability::Buffered)?,
    };
    let mut all: Vec<_> = orders::first(rows).collect();
    // In key order SQLite fills its pages, as it would after a `VACUUM`.
    all.sort_unstable_by_key(|order| order.id);
    let values =
        |order: &Order| row![order.id, order.region, order.status, order.cents, order.note];
    for engine in pair.engines() {
        engine.load("t", COLUMNS, &mut all.iter().map(values))?;
        engine.settle()?;
    }
    pair.silt.script("VACUUM; ALTER DATABASE SET auto_compact = false")?;
    pair.script("UPDATE t SET region = region + 1 WHERE cents % 50 = 0")?;
    pair.silt.script("FLUSH")?;
    pair.script("UPDATE t SET region = region + 1 WHERE cents % 1000 = 1")?;
    pair.silt.close()
}

/// Adds the mean time of a read to `times`.
fn read_each(engine: &dyn Engine, keys: &[Row], times: &mut Vec<Duration>) -> Result<Vec<Answer>> {
    let started = Instant::now();
    let mut read = engine.prepare(READ)?;
    let answers = keys.iter().map(|key| read(key)).collect();
    times.push(started.elapsed() / keys.len() as u32);
    answers
}
