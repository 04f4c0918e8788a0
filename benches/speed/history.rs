//! What keeping history, or an append-only view, costs a commit of 1,000 rows.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;

use crate::Result;
use crate::orders::{Order, REPORT};
use crate::report::{agree, compare, median, time};
use crate::stores::{Keys, Silt, Store};

/// Enough for a flush to be part of the time.
const COMMITS: usize = 1000;
const COMMIT_ROWS: u64 = 1000;
const KEYS: u64 = 1_000_000;
const VIEW: &str = "CREATE MATERIALIZED VIEW v WITH (append_only = true) AS
    SELECT id, region, cents * 2 AS doubled FROM t WHERE status <> 'cancelled'";

pub fn commits(folder: &Path) -> Result<()> {
    let open = |name| Silt::open(&folder.join(name), Keys::Integer);
    let stores = [open("plain")?, open("history")?, open("view")?];
    let [plain, history, view] = &stores;
    history.run("ALTER DATABASE SET history = '1 hour'")?;
    view.run(VIEW)?;
    let start = history.number("SELECT current_version()")?;

    let (random, mut doubled) = (&mut Rng::with_seed(1), 0);
    let mut times: [Vec<Duration>; 3] = Default::default();
    for round in 0..COMMITS {
        let first = random.u64(..KEYS);
        let orders: Vec<_> = (first..first + COMMIT_ROWS).map(|n| Order::new(n, random)).collect();
        let viewed = orders.iter().filter(|order| order.status != "cancelled");
        doubled += viewed.map(|order| order.cents * 2).sum::<i64>();
        // They take turns, also at going first, so that all meet the same noise.
        for at in (round..round + stores.len()).map(|turn| turn % stores.len()) {
            times[at].push(time(|| stores[at].upsert_all(&orders))?);
        }
    }

    agree("the view", view.number("SELECT sum(doubled) FROM v")?, doubled)?;
    let changes = history.number(&format!("SELECT count(*) FROM changes('t', {start})"))?;
    agree("the changes", changes, COMMITS as i64 * COMMIT_ROWS as i64)?;
    let mean = |times: &[Duration]| times.iter().sum::<Duration>() / COMMITS as u32;
    for (at, name) in [(1, "history"), (2, "a view")] {
        agree("the tables", report(&stores[at])?, report(plain)?)?;
        let (with, without) = (&times[at], &times[0]);
        compare(
            "durable commit of 1,000 rows, mean",
            (name, mean(with)),
            ("neither", mean(without)),
        );
        compare(
            "the same, median",
            (name, median(with.clone())),
            ("neither", median(without.clone())),
        );
    }
    Ok(())
}

fn report(store: &Silt) -> Result<Vec<Vec<siltdb::Value>>> {
    let rows = store.connection.query(REPORT, &[])?;
    Ok(rows.map(|row| row.map(siltdb::Row::into_values)).collect::<siltdb::Result<_>>()?)
}
