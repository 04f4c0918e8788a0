//! What changes of schema and merges of large values cost.

use std::path::Path;
use std::time::Duration;

use siltdb::blocking::Database;
use siltdb::params;

use crate::Result;
use crate::report::{agree, compare, files_in, median, time};

const COLUMNS: usize = 9;
const CHANGES: [(&str, &str); 4] = [
    ("add", "ADD COLUMN new# INTEGER NOT NULL DEFAULT 7"),
    ("rename", "RENAME COLUMN c# TO d#"),
    ("widen", "ALTER COLUMN d# TYPE BIGINT"),
    ("drop", "DROP COLUMN d#"),
];

fn data_files(folder: &Path) -> Result<Vec<(String, u64)>> {
    Ok(files_in(folder)?.into_iter().filter(|(path, _)| path.contains("/data/")).collect())
}

/// The median time of each change on a table of `rows` rows.
fn time_changes(folder: &Path, rows: i64) -> Result<Vec<Duration>> {
    let connection = Database::open(folder)?.connect();
    let each =
        |text: &str| (0..COLUMNS).map(|i| text.replace('#', &i.to_string())).collect::<Vec<_>>();
    connection.execute_batch(&format!(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, {});
         INSERT INTO t SELECT i, {} FROM generate_series(1, {rows}) s(i); VACUUM",
        each("c# INTEGER").join(", "),
        each("i % 1#").join(", ")
    ))?;
    let (before, mut medians) = (data_files(folder)?, Vec::new());
    for (_, change) in CHANGES {
        let alter = |change: &String| {
            time(|| Ok(connection.execute_batch(&format!("ALTER TABLE t {change}"))?))
        };
        medians.push(median(each(change).iter().map(alter).collect::<Result<_>>()?));
    }
    agree(
        "the added column",
        connection.query_row("SELECT sum(new0) FROM t", &[])?.get(0)?,
        7 * rows,
    )?;
    drop(connection);
    agree("the data files", data_files(folder)?, before).map(|()| medians)
}

pub fn alter(folder: &Path) -> Result<()> {
    let large = time_changes(&folder.join("large"), 10_000_000)?;
    let small = time_changes(&folder.join("small"), 10)?;
    for (i, (name, _)) in CHANGES.iter().enumerate() {
        compare(
            &format!("{name} a column, with no data file written"),
            ("10M rows", large[i]),
            ("10 rows", small[i]),
        );
    }
    Ok(())
}

pub fn large_values(folder: &Path) -> Result<()> {
    let connection = Database::open(folder)?.connect();
    connection.execute_batch(
        "SET auto_compact = false; CREATE TABLE t (id INTEGER PRIMARY KEY, data BYTEA)",
    )?;
    let mut value = vec![0u8; 10_000_000];
    // Each generation's keys lie between the others', so the merge must rewrite them all.
    for generation in 0..4 {
        for i in 0..10 {
            fastrand::fill(&mut value);
            connection
                .execute("INSERT INTO t VALUES (?, ?)", params![i * 4 + generation, value])?;
        }
        connection.execute_batch("FLUSH")?;
    }
    let before = data_files(folder)?;
    let merge = time(|| Ok(connection.execute_batch("COMPACT")?))?;
    let written: u64 =
        data_files(folder)?.iter().filter(|file| !before.contains(file)).map(|file| file.1).sum();
    let last = connection.query_row("SELECT data FROM t WHERE id = 39", &[])?.get::<Vec<u8>>(0)?;
    agree("the last value", last == value, true)?;
    println!("  merging 40 values of 10 MB took {merge:.2?} and wrote {written} bytes");
    Ok(())
}
