//! Live views on ten million rows, beside hand-written triggers in SQLite and a query in DuckDB.

use std::path::Path;
use std::time::Duration;

use siltdb::blocking::{Connection, Database};
use siltdb::params;

use crate::Result;
use crate::report::{ROUNDS, agree, compare, compare_rounds, median, time, time_each};
use crate::shell::Shell;

const ROWS: u64 = 10_000_000;
const SHOPS: u64 = 1000;
const THREADS: u64 = 8;

const TABLES: &str = "CREATE TABLE shop (id INTEGER PRIMARY KEY, region INTEGER);
    CREATE TABLE sale (id BIGINT PRIMARY KEY, shop INTEGER, cents BIGINT);";
const UPSERT: &str = "INSERT OR REPLACE INTO sale VALUES ($1, $2, $3)";
const READ: &str = "SELECT cents FROM total WHERE place = $1";

/// A summary: its name, its query, and what a trigger computes as the group of the row `ROW`.
const SUMMARIES: [(&str, &str, &str); 2] = [
    (
        "grouped",
        "SELECT shop AS place, count(*) AS sales, sum(cents) AS cents FROM sale GROUP BY 1",
        "ROW.shop",
    ),
    (
        "joined",
        "SELECT region AS place, count(*) AS sales, sum(cents) AS cents
         FROM sale JOIN shop ON shop.id = sale.shop GROUP BY 1",
        "(SELECT region FROM shop WHERE id = ROW.shop)",
    ),
];

/// `numbers` gives the column `i`, from 1 to `COUNT`.
fn fill(numbers: &str) -> String {
    let up_to = |count: u64| numbers.replace("COUNT", &count.to_string());
    format!(
        "{TABLES} INSERT INTO shop SELECT i - 1, i % 10 FROM {};
         INSERT INTO sale SELECT i, i * 7 % {SHOPS}, i % 9973 FROM {};",
        up_to(SHOPS),
        up_to(ROWS)
    )
}

/// The values of upsert number `n`, which replaces a row that is anywhere in the table.
fn sale(n: u64) -> [i64; 3] {
    [n * 1_000_003 % ROWS + 1, n % SHOPS, n % 777].map(|value| value as i64)
}

fn upserts(connection: &Connection, first: u64, count: u64) -> Result<Duration> {
    let upsert = connection.prepare(UPSERT)?;
    time_each(count, |n| {
        let [id, shop, cents] = sale(first + n);
        Ok(upsert.execute(params![id, shop, cents]).map(drop)?)
    })
}

fn with_triggers(sqlite: &rusqlite::Connection, query: &str, group: &str) -> Result<()> {
    let trigger = |event: &str, row: &str, sign: char| {
        format!(
            "DROP TRIGGER IF EXISTS on_{event}; CREATE TRIGGER on_{event} AFTER {event} ON sale BEGIN
             UPDATE total SET sales = sales {sign} 1, cents = cents {sign} {row}.cents
             WHERE place = {}; END;",
            group.replace("ROW", row)
        )
    };
    Ok(sqlite.execute_batch(&format!(
        "DROP TABLE IF EXISTS total; CREATE TABLE total (place INTEGER PRIMARY KEY, sales, cents);
         INSERT INTO total {query}; {} {}",
        trigger("INSERT", "NEW", '+'),
        trigger("DELETE", "OLD", '-')
    ))?)
}

pub fn ten_million_rows(folder: &Path) -> Result<()> {
    let series = fill("generate_series(1, COUNT) s (i)");
    let databases = [Database::open(folder.join("viewed"))?, Database::open(folder.join("plain"))?];
    let [viewed, plain] = databases.each_ref().map(Database::connect);
    viewed.execute_batch(&series).and(plain.execute_batch(&series))?;
    let sqlite = rusqlite::Connection::open(folder.join("sqlite.db"))?;
    sqlite.execute_batch("PRAGMA journal_mode = WAL; PRAGMA recursive_triggers = ON")?;
    let counted = "(WITH RECURSIVE s (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s LIMIT COUNT) SELECT i FROM s)";
    sqlite.execute_batch(&fill(counted).replace("id BIGINT", "id INTEGER"))?;
    let mut duckdb = Shell::duckdb(folder).open()?;
    duckdb.ask(&series)?;

    let mut written = 0;
    for (name, query, group) in SUMMARIES {
        let create = format!("CREATE MATERIALIZED VIEW total WITH (live = true) AS {query}");
        let ours = time(|| Ok(viewed.execute_batch(&create)?))?;
        compare(
            &format!("{name}: create"),
            ("Silt", ours),
            ("SQLite", time(|| with_triggers(&sqlite, query, group))?),
        );
        // The join's index is built in the background, and must not run beside what is timed.
        viewed.execute_batch("COMPACT").and(plain.execute_batch("COMPACT"))?;
        for (durability, synchronous, count) in
            [("durable", "FULL", 2000), ("buffered", "OFF", 40_000)]
        {
            let set = format!("SET durability = '{durability}'");
            viewed.execute_batch(&set).and(plain.execute_batch(&set))?;
            sqlite.pragma_update(None, "synchronous", synchronous)?;
            let mut upsert = sqlite.prepare(UPSERT)?;
            let mut rounds = Vec::new();
            for _ in 0..*ROUNDS {
                let theirs =
                    time_each(count, |n| Ok(upsert.execute(sale(written + n)).map(drop)?))?;
                rounds.push([
                    upserts(&viewed, written, count)?,
                    upserts(&plain, written, count)?,
                    theirs,
                ]);
                written += count;
            }
            for (peer, column) in [("no view", 1), ("SQLite", 2)] {
                let pairs: Vec<_> = rounds.iter().map(|round| [round[0], round[column]]).collect();
                compare_rounds(&format!("{name}: one-row upsert, {durability}"), peer, &pairs);
            }
        }
        let (ours, mut theirs) = (viewed.prepare(READ)?, sqlite.prepare(READ)?);
        let read = |n: u64| -> Result<i64> { Ok(ours.query_row(params![n as i64 % 10])?.get(0)?) };
        let mut read_theirs =
            |n: u64| -> Result<i64> { Ok(theirs.query_row([n as i64 % 10], |row| row.get(0))?) };
        (0..10).try_for_each(|n| agree("a total", read(n)?, read_theirs(n)?))?;
        let round = |_| {
            Ok([
                time_each(20_000, |n| read(n).map(drop))?,
                time_each(20_000, |n| read_theirs(n).map(drop))?,
            ])
        };
        let rounds = (0..*ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let [ours, _] = compare_rounds(&format!("{name}: read one group"), "SQLite", &rounds);
        let again = format!("SELECT cents FROM ({query}) WHERE place = 3");
        let again = (0..*ROUNDS).map(|_| Ok(duckdb.ask(&again)?.0)).collect::<Result<_>>()?;
        compare(&format!("{name}: read one group"), ("Silt", ours), ("DuckDB", median(again)));
        let added = format!(
            "INSERT INTO sale SELECT {ROWS} + i, i % {SHOPS}, 1 FROM generate_series(1, 1000000) s (i)"
        );
        let [with, without] = [&viewed, &plain].map(|own| time(|| Ok(own.execute_batch(&added)?)));
        compare(&format!("{name}: load a million rows"), ("Silt", with?), ("no view", without?));
        let [with, without] = databases.each_ref().map(into_one_group);
        compare(
            &format!("{name}: 8 threads, one group, no conflict"),
            ("Silt", with?),
            ("no view", without?),
        );
        let undo = format!("DELETE FROM sale WHERE id > {ROWS}");
        viewed.execute_batch(&undo).and(plain.execute_batch(&undo))?;
        agree("a total", viewed.query_row(READ, params![3])?.get::<i64>(0)?, read_theirs(3)?)?;
        viewed.execute_batch("DROP MATERIALIZED VIEW total")?;
    }
    Ok(())
}

/// The time of all threads' durable transactions over their number. A conflict would be an error.
fn into_one_group(database: &Database) -> Result<Duration> {
    const COMMITS: u64 = 1000;
    let work = |thread: u64| {
        let connection = database.connect();
        (0..COMMITS).try_for_each(|n| {
            let id = 2 * ROWS + thread * COMMITS + n;
            connection
                .execute_batch(&format!("BEGIN; INSERT INTO sale VALUES ({id}, 3, 1); COMMIT"))
        })
    };
    let all = time(|| {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|n| scope.spawn(move || work(n))).collect();
            threads
                .into_iter()
                .try_for_each(|thread| Ok(thread.join().map_err(|_| "a thread panicked")??))
        })
    })?;
    Ok(all / (THREADS * COMMITS) as u32)
}
