//! Prepared writes and reads by key, beside SQLite, on a million rows.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

use crate::Result;
use crate::orders::{self, Order};
use crate::report::{agree, compare, time, time_each};
use crate::stores::{Keys, Silt, Sqlite, Store};

const ROWS: u64 = 1_000_000;
const THREADS: usize = 8;
/// A range of keys that holds about 20 rows.
const SHORT_RANGE: i64 = (1 << 62) / ROWS as i64 * 20;

pub fn integer_keys(folder: &Path) -> Result<()> {
    beside_sqlite(folder, Keys::Integer)
}

pub fn uuid_keys(folder: &Path) -> Result<()> {
    beside_sqlite(folder, Keys::Uuid)
}

fn beside_sqlite(folder: &Path, keys: Keys) -> Result<()> {
    let (ours, theirs) = (measure::<Silt>(folder, keys)?, measure::<Sqlite>(folder, keys)?);
    agree("the rows read", ours.checksum, theirs.checksum)?;
    for ((work, ours), (_, theirs)) in ours.times.into_iter().zip(theirs.times) {
        compare(work, (Silt::NAME, ours), (Sqlite::NAME, theirs));
    }
    Ok(())
}

#[derive(Default)]
struct Figures {
    times: Vec<(&'static str, Duration)>,
    checksum: i64,
}

impl Figures {
    fn reads(
        &mut self,
        store: &impl Store,
        count: u64,
        span: Option<i64>,
        random: &mut Rng,
    ) -> Result<Duration> {
        time_each(count, |_| {
            let key = orders::key(random.u64(..ROWS));
            self.checksum += store.read(key, span.map(|span| (key + span).min((1 << 62) - 1)))?;
            Ok(())
        })
    }
}

pub fn random_orders(count: usize, rows: u64, random: &mut Rng) -> Vec<Order> {
    (0..count).map(|_| Order::new(random.u64(..rows), random)).collect()
}

pub fn time_upserts(store: &impl Store, orders: &[Order]) -> Result<Duration> {
    time_each(orders.len() as u64, |i| store.upsert(&orders[i as usize]))
}

fn measure<S: Store>(folder: &Path, keys: Keys) -> Result<Figures> {
    let (random, mut figures) = (&mut Rng::with_seed(1), Figures::default());
    let silt_only = |store: &S, sql| if S::NAME == Silt::NAME { store.run(sql) } else { Ok(()) };
    let store = S::open(folder, keys)?;
    store.upsert_all(orders::first(ROWS))?;
    store.run("VACUUM")?;

    store.set_durable(true)?;
    let durable = time_upserts(&store, &random_orders(5000, ROWS, random))?;
    let shared = from_threads(&store, random)?;
    // Enough for flushes and merges to be part of the time.
    let orders = random_orders(1_000_000, ROWS, random);
    let batched =
        time_each(1000, |i| store.upsert_all(&orders[i as usize * 1000..][..1000]))? / 1000;
    store.set_durable(false)?;
    let buffered = time_upserts(&store, &random_orders(1_000_000, ROWS, random))?;

    store.run("VACUUM")?;
    store.upsert_all(random_orders(100_000, ROWS, random))?;
    silt_only(&store, "FLUSH")?;
    store.upsert_all(random_orders(10_000, ROWS, random))?;
    drop(store);

    let store = S::open(folder, keys)?;
    let cold = figures.reads(&store, 1000, None, random)?;
    figures.reads(&store, ROWS, None, random)?;
    let following = figures.reads(&store, ROWS / 4, None, random)?;
    // A write makes Silt the database's writer, which need not look for another's commits.
    store.upsert(&orders[0])?;
    let warm = figures.reads(&store, ROWS, None, random)?;
    let range = figures.reads(&store, 50_000, Some(SHORT_RANGE), random)?;
    figures.times = vec![
        ("upsert, durable", durable),
        ("upsert, durable, 8 threads", shared),
        ("upsert, buffered", buffered),
        ("upsert, 1,000 in a durable transaction", batched),
        ("key read, warm, all layers", warm),
        ("the same, by a handle that has not written", following),
        ("key read, the first 1,000 after opening", cold),
        ("range of 20 keys", range),
    ];
    Ok(figures)
}

/// Each thread has keys of its own, so that the last write of each key is the same in every run.
fn from_threads(store: &impl Store, random: &mut Rng) -> Result<Duration> {
    const EACH: usize = 2000;
    let mut work = Vec::new();
    for thread in 0..THREADS as u64 {
        let number =
            |random: &mut Rng| random.u64(..ROWS / THREADS as u64) * THREADS as u64 + thread;
        let orders: Vec<_> = (0..EACH).map(|_| Order::new(number(random), random)).collect();
        let own = store.another()?;
        own.set_durable(true)?;
        work.push((own, orders));
    }
    let all = time(|| {
        let spawn = |(own, orders): (_, Vec<_>)| move || time_upserts(&own, &orders);
        std::thread::scope(|scope| {
            let threads: Vec<_> = work.into_iter().map(|work| scope.spawn(spawn(work))).collect();
            threads
                .into_iter()
                .try_for_each(|t| t.join().map_err(|_| "a thread panicked")?.map(drop))
        })
    })?;
    Ok(all / (THREADS * EACH) as u32)
}
