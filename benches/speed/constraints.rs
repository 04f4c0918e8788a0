//! What `UNIQUE` and a foreign key cost an insert, as the table grows.

use std::path::Path;
use std::time::Duration;

use siltdb::blocking::Database;
use siltdb::{ErrorKind, params};

use crate::Result;
use crate::orders::key;
use crate::report::{agree, compare, time_each};

const INSERTS: u64 = 200_000;

pub fn insert(folder: &Path) -> Result<()> {
    let large = time_inserts(&folder.join("large"), 5_000_000)?;
    let small = time_inserts(&folder.join("small"), 500_000)?;
    compare("buffered insert, UNIQUE and a foreign key", ("5M rows", large), ("500K rows", small));
    Ok(())
}

/// The parent table has a tenth of the rows. New keys and codes fall between the old ones.
fn time_inserts(folder: &Path, rows: u64) -> Result<Duration> {
    let (connection, parents) = (Database::open(folder)?.connect(), rows / 10);
    let step = (1 << 62) / rows;
    connection.execute_batch(&format!(
        "CREATE TABLE parent (id BIGINT PRIMARY KEY);
         CREATE TABLE child (id BIGINT PRIMARY KEY, code TEXT UNIQUE, parent BIGINT REFERENCES parent);
         INSERT INTO parent SELECT * FROM generate_series(0, {parents});
         INSERT INTO child SELECT i * {step}, 'c' || i * {step}, i % {parents} FROM generate_series(1, {rows}) s(i);
         COMPACT; SET durability = buffered"
    ))?;
    let insert = connection.prepare("INSERT INTO child VALUES (?, ?, ?)")?;
    let time = time_each(INSERTS, |n| {
        Ok(insert
            .execute(params![key(n), format!("c{}", key(n + INSERTS)), fastrand::u64(..parents)])
            .map(drop)?)
    })?;
    for broken in [params![-1, format!("c{step}"), 1], params![-1, "new", -1]] {
        agree(
            "a violation",
            insert.execute(broken).map_err(|error| error.kind()),
            Err(ErrorKind::Constraint),
        )?;
    }
    Ok(time)
}
