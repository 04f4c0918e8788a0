//! More rows, less memory and a longer time.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::keyed::{random_orders, time_upserts};
use crate::orders::{self, Order, REPORT};
use crate::report::{agree, compare, is_chosen, median, megabytes_in, time, time_each};
use crate::scripts::load;
use crate::shell::Shell;
use crate::stores::{Keys, Silt, Store};
use crate::{Result, analytics};

pub fn ten_times_the_rows(folder: &Path) -> Result<()> {
    let small = time_at_size(&folder.join("small"), 1_000_000)?;
    let large = time_at_size(&folder.join("large"), 10_000_000)?;
    for (i, work) in ["load from CSV", "filtered GROUP BY", "key read, warm", "upsert, buffered"]
        .iter()
        .enumerate()
    {
        compare(work, ("10M rows", large[i]), ("1M rows", small[i]));
    }
    Ok(())
}

fn time_at_size(folder: &Path, rows: u64) -> Result<[Duration; 4]> {
    std::fs::create_dir(folder)?;
    let (csv, random) = (folder.join("orders.csv"), &mut Rng::with_seed(1));
    orders::write_csv(&csv, orders::first(rows))?;
    let loading = load(&Shell::silt(folder), &csv)?.time;
    let store = Silt::open(folder, Keys::Integer)?;
    store.run("COMPACT; SET durability = buffered")?;
    agree("the rows", store.number("SELECT count(*) FROM t")?, rows as i64)?;
    let scan = median((0..9).map(|_| time(|| store.run(REPORT))).collect::<Result<_>>()?);
    let mut reads =
        || time_each(500_000, |_| store.read(orders::key(random.u64(..rows)), None).map(drop));
    let read = reads().and_then(|_warming| reads())?;
    Ok([loading, scan, read, time_upserts(&store, &random_orders(1_000_000, rows, random))?])
}

/// Runs `sql` as a process with `memory_limit = '256MB'`, and gives its output if that stays small.
pub fn in_256_mb(shell: &Shell, step: &str, sql: &str) -> Result<String> {
    let ran = shell.run(&format!("SET memory_limit = '256MB'; {sql};"));
    let ran = ran.map_err(|error| format!("{step}: {error}"))?;
    println!("  {step:24} {:9.2?} {:5} MB at most", ran.time, ran.megabytes);
    if ran.megabytes >= 512 {
        return Err(format!("{step} took twice the limit").into());
    }
    Ok(ran.output)
}

/// Statements that would take gigabytes, on five million rows. Each must give the answer that it
/// gives with memory to spare, or fail cleanly.
pub fn greedy_statements(folder: &Path) -> Result<()> {
    let shell = Shell::silt(folder);
    shell.run(&format!("{};", analytics::sales(5_000_000)))?;
    let steps = [
        (
            "grouped string_agg",
            "SELECT sum(length(s)) FROM (SELECT string_agg(note, ',') AS s FROM sale GROUP BY customer)",
        ),
        ("two distinct counts", "SELECT count(DISTINCT note), count(DISTINCT id) FROM sale"),
        (
            "partitioned window",
            "SELECT max(note), sum(total) FROM (SELECT note, sum(cents) OVER (PARTITION BY quantity % 2) AS total FROM sale)",
        ),
        (
            "sort rows of 10 KB",
            "SELECT sum(length(s)) FROM (SELECT repeat(note, 700) AS s FROM sale WHERE id <= 100000 ORDER BY cents OFFSET 1)",
        ),
        (
            "repeat",
            "SELECT count(s) FROM (SELECT repeat(note, 100000) AS s FROM sale WHERE id <= 4000)",
        ),
        (
            "replace",
            "SELECT sum(length(replace(note, 'o', repeat('x', 1000000)))) FROM sale WHERE id <= 5000",
        ),
        (
            "regexp_split_to_table",
            "SELECT count(*) FROM (SELECT regexp_split_to_table(repeat(note, 1000), '') FROM sale WHERE id <= 2000)",
        ),
        ("DELETE … RETURNING", "BEGIN; DELETE FROM sale RETURNING id, note; ROLLBACK"),
        (
            "update by a join",
            "BEGIN; UPDATE sale SET cents = b.quantity FROM sale b WHERE b.id = sale.id; SELECT sum(cents) FROM sale; ROLLBACK",
        ),
        ("CREATE INDEX", "CREATE INDEX by_note ON sale (note); COMPACT; DROP INDEX by_note"),
    ];
    for (step, sql) in steps.into_iter().filter(|(step, _)| is_chosen(step)) {
        let limited = match in_256_mb(&shell, step, sql) {
            Err(error) if error.to_string().contains("than memory_limit allows") => {
                println!("  {step:24} fails with an error that names the setting");
                continue;
            }
            outcome => outcome?,
        };
        let outputs = [limited, shell.run(&format!("{sql};"))?.output];
        let [ours, spacious] =
            outputs.each_ref().map(|output| output.lines().collect::<BTreeSet<_>>());
        agree(step, ours, spacious)?;
    }
    Ok(())
}

/// Each step is a process of its own, on 2.5 GB of rows that do not compress.
pub fn small_memory(folder: &Path) -> Result<()> {
    const ROWS: u64 = 10_000_000;
    let (shell, csv, random) =
        (Shell::silt(folder), folder.join("orders.csv"), &mut Rng::with_seed(1));
    orders::write_csv(&csv, (0..ROWS).map(|n| Order::with_note(n, 225, random)))?;
    let all_rows = format!("{ROWS}\n");
    let steps = [
        ("load", format!("{}; COPY t FROM '{}'", orders::create("BIGINT"), csv.display()), ""),
        ("update a quarter", "UPDATE t SET cents = cents + 1 WHERE region < 5".into(), ""),
        ("compact", "COMPACT".into(), ""),
        (
            "sort",
            "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY note) AS n FROM t)".into(),
            &all_rows,
        ),
        (
            "aggregate",
            "SELECT sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY note)".into(),
            &all_rows,
        ),
        (
            "join",
            "SELECT count(*) FROM t a JOIN t b ON a.id = b.id AND a.note <= b.note".into(),
            &all_rows,
        ),
    ];
    for (step, sql, answer) in steps {
        agree(step, &*in_256_mb(&shell, step, &sql)?, answer)?;
    }
    println!("  the folder has {:.0} MB", megabytes_in(&shell.database)?);
    Ok(())
}

/// Ten minutes of buffered one-row upserts over 5 million rows. `SILT_BENCH_SECONDS` shortens it.
pub fn steady_writes(folder: &Path) -> Result<()> {
    const ROWS: u64 = 5_000_000;
    let seconds: u64 = std::env::var("SILT_BENCH_SECONDS").map_or(Ok(600), |text| text.parse())?;
    let (store, random) = (Silt::open(folder, Keys::Integer)?, &mut Rng::with_seed(1));
    store.upsert_all(orders::first(ROWS))?;
    store.run("VACUUM; SET durability = buffered")?;
    let compacted = megabytes_in(folder)?;
    let bound = 2.5 * compacted + 2.0 * 64.0;
    println!("  compacted, the folder has {compacted:.0} MB, and it may have {bound:.0}");
    let mut is_steady = true;
    let generations =
        "SELECT count(DISTINCT generation) FROM silt.layers WHERE kind = 'generation'";
    for tenth in 1..=10 {
        let (started, mut upserts, mut longest, mut most_bytes) =
            (Instant::now(), 0, Duration::ZERO, 0f64);
        while started.elapsed() < Duration::from_secs(seconds) / 10 {
            for order in random_orders(50_000, ROWS, random) {
                longest = longest.max(time(|| store.upsert(&order))?);
                upserts += 1;
            }
            most_bytes = most_bytes.max(megabytes_in(folder)?);
        }
        let rate = f64::from(upserts) / started.elapsed().as_secs_f64();
        println!(
            "  {tenth:2}/10: {rate:7.0} upserts a second, the longest {longest:9.2?}, {most_bytes:5.0} MB at most, {} generations",
            store.number(generations)?
        );
        is_steady &= longest < Duration::from_secs(1) && most_bytes < bound;
    }
    agree("the rows", store.number("SELECT count(*) FROM t")?, ROWS as i64)?;
    if is_steady {
        Ok(())
    } else {
        Err("a commit waited a second, or the folder grew too large".into())
    }
}
