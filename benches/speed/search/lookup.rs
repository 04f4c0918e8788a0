//! Finding a row or two by an ordered index, beside SQLite.

use std::path::Path;

use fastrand::Rng;
use siltdb::params;

use super::{CHANGED, ROWS, changed_row};
use crate::Result;
use crate::orders::{self, Order};
use crate::report::{agree, compare_rounds, rounds, time_each};
use crate::stores::{Durability, Keys, Silt, Sqlite, Store};

const LOOKUP: &str = "SELECT id, note FROM t WHERE cents = ?";
const LOOKUPS: u64 = 20_000;

pub fn beside_sqlite(folder: &Path) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    let first: Vec<_> = orders::first(ROWS as u64).collect();
    let changes: Vec<_> = (0..CHANGED).map(|n| Order::new(changed_row(n) as u64, random)).collect();
    let silt: Silt = filled(folder, &first, "COMPACT", &changes)?;
    let sqlite: Sqlite = filled(folder, &first, "ANALYZE", &changes)?;
    // Some of these values are in fresh rows, and some only in dead ones.
    let values: Vec<_> = first.iter().chain(&changes).map(|order| order.cents).collect();
    let wanted: Vec<_> = (0..LOOKUPS).map(|_| values[random.usize(..values.len())]).collect();

    let (ours, mut theirs) = (silt.connection.prepare(LOOKUP)?, sqlite.connection.prepare(LOOKUP)?);
    let timed = rounds(|_| {
        let (mut our_rows, mut their_rows) = (Vec::<(u64, i64, String)>::new(), Vec::new());
        let our_time = time_each(LOOKUPS, |n| {
            for row in ours.query(params![wanted[n as usize]])? {
                let row = row?;
                our_rows.push((n, row.get(0)?, row.get(1)?));
            }
            Ok(())
        })?;
        let their_time = time_each(LOOKUPS, |n| {
            let mut rows = theirs.query([wanted[n as usize]])?;
            while let Some(row) = rows.next()? {
                their_rows.push((n, row.get::<_, i64>(0)?, row.get::<_, String>(1)?));
            }
            Ok(())
        })?;
        our_rows.sort();
        their_rows.sort();
        agree("the rows found", our_rows, their_rows).map(|()| [our_time, their_time])
    })?;
    compare_rounds("lookup by an index, warm, a tenth changed", Sqlite::NAME, &timed);
    Ok(())
}

fn filled<S: Store>(folder: &Path, first: &[Order], tidy: &str, changes: &[Order]) -> Result<S> {
    let store = S::open(folder, Keys::Integer)?;
    store.set_durability(Durability::Buffered)?;
    store.upsert_all(first)?;
    store.run(&format!("CREATE INDEX by_cents ON t (cents); {tidy}"))?;
    changes.chunks(20).try_for_each(|commit| store.upsert_all(commit))?;
    Ok(store)
}
