//! Work that arrives as text, through the shells.

use std::path::Path;

use fastrand::Rng;

use crate::Result;
use crate::orders::{self, Order, REPORT};
use crate::report::{ROUNDS, agree, compare_rounds, medians, rounds};
use crate::shell::Shell;
use crate::stores::{Keys, Sqlite, Store};

/// Creates the table in a database that has `COPY`.
pub fn load(shell: &Shell, csv: &Path) -> Result<crate::shell::Ran> {
    shell.run(&format!(
        "{}; COPY t FROM '{}' (HEADER); CHECKPOINT;",
        orders::create("BIGINT"),
        csv.display()
    ))
}

/// Silt's and SQLite's shells, on `rows` rows each.
fn loaded(folder: &Path, rows: u64) -> Result<(Shell, Shell)> {
    let (silt, csv) = (Shell::silt(folder), folder.join("orders.csv"));
    orders::write_csv(&csv, orders::first(rows))?;
    load(&silt, &csv)?;
    silt.run("VACUUM;")?;
    let sqlite = Sqlite::open(folder, Keys::Integer)?;
    sqlite.upsert_all(orders::first(rows))?;
    sqlite.run("VACUUM")?;
    Ok((silt, Shell::sqlite(folder)))
}

fn upsert(numbers: impl Iterator<Item = u64>, random: &mut Rng) -> String {
    let rows: Vec<_> = numbers.map(|n| Order::new(n, random).sql()).collect();
    format!("INSERT OR REPLACE INTO t VALUES {};\n", rows.join(", "))
}

fn read(n: u64) -> String {
    format!("SELECT * FROM t WHERE id = {};\n", orders::key(n))
}

pub fn one_row_statements(folder: &Path) -> Result<()> {
    const ROWS: u64 = 1_000_000;
    let ((silt, sqlite), random) = (loaded(folder, ROWS)?, &mut Rng::with_seed(1));
    for (work, count, durability, synchronous) in [
        ("upsert as text, durable", 4000, "durable", "FULL"),
        ("upsert as text, buffered", 50_000, "buffered", "NORMAL"),
        ("key read as text", 100_000, "durable", "FULL"),
    ] {
        let statement = |n| {
            if work.starts_with("key") { read(n) } else { upsert(n..n + 1, &mut Rng::with_seed(n)) }
        };
        let timed = rounds(|_| {
            let script: String = (0..count).map(|_| random.u64(..ROWS)).map(statement).collect();
            let ours = silt.run(&format!("SET durability = {durability};\n{script}"))?;
            let theirs = sqlite.run(&format!("PRAGMA synchronous = {synchronous};\n{script}"))?;
            agree(work, ours.output, theirs.output)?;
            Ok([ours.time / count, theirs.time / count])
        })?;
        compare_rounds(work, sqlite.name, &timed);
    }
    agree("the tables", silt.run(REPORT)?.output, sqlite.run(REPORT)?.output)
}

pub fn start_and_exit(folder: &Path) -> Result<()> {
    const ROWS: u64 = 10_000_000;
    let (silt, sqlite) = loaded(folder, ROWS)?;
    let (mut timed, random) = (Vec::new(), &mut Rng::with_seed(1));
    for _ in 0..*ROUNDS {
        let start = |_| {
            let sql = read(random.u64(..ROWS));
            let (ours, theirs) = (silt.run(&sql)?, sqlite.run(&sql)?);
            agree("the row", ours.output, theirs.output).map(|()| [ours.time, theirs.time])
        };
        timed.push(medians(&(0..20).map(start).collect::<Result<Vec<_>>>()?));
    }
    compare_rounds("start, read one row, exit", sqlite.name, &timed);
    Ok(())
}
