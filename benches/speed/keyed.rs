//! Prepared writes and reads by key, beside SQLite, on a million rows.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

use crate::Result;
use crate::orders::{self, Order};
use crate::report::{agree, compare_rounds, rounds, time, time_each};
use crate::stores::{Durability, Keys, Silt, Sqlite, Store};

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

/// One database, and what it has been asked so far. Both are asked the same.
struct Side<S> {
    store: S,
    random: Rng,
    checksum: i64,
}

impl<S: Store> Side<S> {
    fn load(folder: &Path, keys: Keys) -> Result<Self> {
        let store = S::open(folder, keys)?;
        store.upsert_all(orders::first(ROWS))?;
        store.run("VACUUM")?;
        store.set_durability(Durability::Durable)?;
        Ok(Self { store, random: Rng::with_seed(1), checksum: 0 })
    }

    fn upserts(&mut self, count: usize) -> Result<Duration> {
        time_upserts(&self.store, &random_orders(count, ROWS, &mut self.random))
    }

    fn transactions(&mut self, count: u64) -> Result<Duration> {
        let orders = random_orders(count as usize * 1000, ROWS, &mut self.random);
        Ok(time_each(count, |i| self.store.upsert_all(&orders[i as usize * 1000..][..1000]))?
            / 1000)
    }

    fn reads(&mut self, count: u64, span: Option<i64>) -> Result<Duration> {
        time_each(count, |_| {
            let key = orders::key(self.random.u64(..ROWS));
            self.checksum +=
                self.store.read(key, span.map(|span| (key + span).min((1 << 62) - 1)))?;
            Ok(())
        })
    }

    /// Leaves Silt with rows in the base, in a generation and in the log.
    fn reopen(mut self, folder: &Path, keys: Keys) -> Result<Self> {
        self.store.run("VACUUM")?;
        self.store.upsert_all(random_orders(100_000, ROWS, &mut self.random))?;
        if S::NAME == Silt::NAME {
            self.store.run("FLUSH")?;
        }
        self.store.upsert_all(random_orders(10_000, ROWS, &mut self.random))?;
        drop(self.store);
        Ok(Self { store: S::open(folder, keys)?, ..self })
    }
}

fn beside_sqlite(folder: &Path, keys: Keys) -> Result<()> {
    let (mut silt, mut sqlite) =
        (Side::<Silt>::load(folder, keys)?, Side::<Sqlite>::load(folder, keys)?);
    // They take turns, so that both meet the same noise.
    macro_rules! both {
        ($work:literal, |$side:ident| $time:expr) => {
            let round = |_| {
                let ours = {
                    let $side = &mut silt;
                    $time?
                };
                let $side = &mut sqlite;
                Ok([ours, $time?])
            };
            compare_rounds($work, Sqlite::NAME, &rounds(round)?);
        };
    }
    both!("upsert, durable", |side| side.upserts(2000));
    both!("upsert, durable, 8 threads", |side| from_threads(&side.store, &mut side.random));
    // The turns are long, so that flushes and merges are part of the time.
    both!("upsert, 1,000 in a durable transaction", |side| side.transactions(200));
    silt.store.set_durability(Durability::Buffered)?;
    sqlite.store.set_durability(Durability::Buffered)?;
    both!("upsert, buffered", |side| side.upserts(200_000));

    (silt, sqlite) = (silt.reopen(folder, keys)?, sqlite.reopen(folder, keys)?);
    silt.reads(ROWS / 2, None).and(sqlite.reads(ROWS / 2, None))?;
    both!("key read, warm, by a handle that has not written", |side| side.reads(50_000, None));
    // A write makes Silt the database's writer, which need not look for another's commits.
    silt.upserts(1).and(sqlite.upserts(1))?;
    both!("key read, warm, all layers", |side| side.reads(200_000, None));
    both!("range of 20 keys", |side| side.reads(10_000, Some(SHORT_RANGE)));
    agree("the rows read", silt.checksum, sqlite.checksum)
}

pub fn random_orders(count: usize, rows: u64, random: &mut Rng) -> Vec<Order> {
    (0..count).map(|_| Order::new(random.u64(..rows), random)).collect()
}

pub fn time_upserts(store: &impl Store, orders: &[Order]) -> Result<Duration> {
    time_each(orders.len() as u64, |i| store.upsert(&orders[i as usize]))
}

/// Each thread has keys of its own, so that the last write of each key is the same in every run.
fn from_threads(store: &impl Store, random: &mut Rng) -> Result<Duration> {
    const EACH: usize = 1000;
    let mut work = Vec::new();
    for thread in 0..THREADS as u64 {
        let number =
            |random: &mut Rng| random.u64(..ROWS / THREADS as u64) * THREADS as u64 + thread;
        let orders: Vec<_> = (0..EACH).map(|_| Order::new(number(random), random)).collect();
        let own = store.another()?;
        own.set_durability(Durability::Durable)?;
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
