//! Durable changes of many rows in a table of five million, and constraints on as many.

use std::path::Path;

use super::{Pair, sales};
use crate::Result;
use crate::report::{agree, compare};
use crate::shell::Shell;

const OTHER_TABLES: &str = "
CREATE TABLE tenth AS SELECT * FROM sale WHERE cents % 10 = 3;
CHECKPOINT";
const TOTALS: &str = "SELECT count(*), sum(cents), sum(quantity) FROM sale";

/// Each with a statement that makes it possible to run again.
const CHANGES: [(&str, &str, &str); 6] = [
    ("update a tenth", "UPDATE sale SET cents = cents + 1 WHERE customer % 10 = 0", ""),
    (
        "update a tenth by a join",
        "UPDATE sale SET cents = sale.cents + t.quantity FROM tenth t WHERE t.id = sale.id",
        "",
    ),
    (
        "ON CONFLICT DO UPDATE of a tenth",
        "INSERT INTO sale SELECT * FROM tenth
         ON CONFLICT (id) DO UPDATE SET cents = sale.cents + excluded.quantity",
        "",
    ),
    (
        "MERGE of a tenth",
        "MERGE INTO sale USING tenth t ON t.id = sale.id
         WHEN MATCHED THEN UPDATE SET quantity = sale.quantity + 1
         WHEN NOT MATCHED THEN INSERT (id) VALUES (t.id)",
        "",
    ),
    (
        "delete a tenth",
        "DELETE FROM sale WHERE id IN (SELECT id FROM tenth)",
        "INSERT INTO sale SELECT * FROM tenth;",
    ),
    ("update one column of all rows", "UPDATE sale SET quantity = quantity + 1", ""),
];

pub fn beside_duckdb(folder: &Path) -> Result<()> {
    let mut pair = Pair::open(folder)?;
    pair.prepare(&format!("{}; {OTHER_TABLES}", sales(5_000_000)))?;
    for (work, sql, undo) in CHANGES {
        pair.time(work, |pair| {
            // Each engine settles before the other is timed.
            let mut times = Vec::new();
            for (console, settle) in pair.consoles.iter_mut().zip(["COMPACT", "CHECKPOINT"]) {
                times.push(console.ask(sql)?.0);
                console.ask(&format!("{undo} {settle}"))?;
            }
            pair.ask(work, TOTALS).map(|_| [times[0], times[1]])
        })?;
    }
    pair.print_summary();
    Ok(())
}

/// Both engines have 256 MB, and each step is a process of its own.
pub fn unique_beside_sqlite(folder: &Path) -> Result<()> {
    let numbers = |rows| {
        let email = "'user' || (CAST(value AS BIGINT) * 1000003 % 2147483647)";
        format!("SELECT value, {email} FROM generate_series(1, {rows}) AS value")
    };
    let steps = [
        (
            "",
            format!(
                "CREATE TABLE b (id INTEGER PRIMARY KEY, email TEXT); INSERT INTO b {}",
                numbers(5_000_000)
            ),
        ),
        (
            "load 3 million rows with UNIQUE",
            format!(
                "CREATE TABLE a (id INTEGER PRIMARY KEY, email TEXT UNIQUE); INSERT INTO a {}",
                numbers(3_000_000)
            ),
        ),
        ("CREATE UNIQUE INDEX on 5 million", "CREATE UNIQUE INDEX by_email ON b (email)".into()),
    ];
    let (silt, sqlite) = (Shell::silt(folder), Shell::sqlite(folder));
    for (work, sql) in steps {
        let sql = format!("{sql}; SELECT id FROM b WHERE email = 'user7000021';");
        let ours = silt.run(&format!("SET memory_limit = '256MB'; {sql}"))?;
        let theirs = sqlite.run(&format!("PRAGMA cache_size = -256000; {sql}"))?;
        agree(work, ours.output, theirs.output)?;
        if !work.is_empty() {
            compare(work, (silt.name, ours.time), (sqlite.name, theirs.time));
            println!("  Silt took {} MB at most", ours.megabytes);
        }
    }
    Ok(())
}
