//! Random work on one table must give the same answers as a plain map.
//!
//! The memtable is tiny, so flushes, compactions and merges are under way all the time.
//! `SILT_SEED` and `SILT_SEEDS` repeat a run or make it longer.

mod changes;
mod checks;
mod past;
mod search;
mod shape;
mod shards;
mod table;
mod twins;
mod writes;

use fastrand::Rng;
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

use self::table::{Key, Table};
use crate::library::{Sql, setting};

const STEPS: usize = 120;

/// The database, and beside it what it should hold.
struct Run {
    random: Rng,
    folder: TempDir,
    short_path: bool,
    connection: Connection,
    table: Table,
    /// The table at `BEGIN` and at each savepoint since.
    saved: Vec<Table>,
    /// A transaction that began a while ago, and the table as it was then.
    reader: Option<(Connection, Table)>,
    database: Database,
    /// Every statement so far, printed on a failure.
    script: Vec<String>,
}

fn open(folder: &TempDir, short_path: bool) -> Database {
    let builder = Database::builder().set("memtable_size", "4KB").set("durability", "buffered");
    builder.set("short_path", short_path).open(folder.path()).unwrap()
}

impl Run {
    fn new(seed: u64, short_path: bool) -> Self {
        let (mut random, folder) = (Rng::with_seed(seed), TempDir::new().unwrap());
        let database = open(&folder, short_path);
        let table = Table::new(Key::ALL[seed as usize % Key::ALL.len()], &mut random);
        let script = vec![format!("-- SILT_SEED={seed}, short_path = {short_path}")];
        let (connection, saved, reader) = (database.connect(), Vec::new(), None);
        let mut run =
            Self { random, folder, short_path, connection, table, saved, reader, database, script };
        run.execute(run.table.create());
        run
    }

    /// Gives the number of rows written.
    fn execute(&mut self, sql: String) -> usize {
        let outcome = self.connection.execute(&sql, &[]);
        self.script.push(sql);
        outcome.unwrap() as usize
    }

    fn step(&mut self) {
        let outside = self.saved.is_empty();
        match self.random.u8(..100) {
            0..25 => self.upsert(),
            25..35 => self.update(),
            35..45 => self.delete(),
            45..53 => self.bulk_write(),
            53..73 => self.change_schema(),
            73..83 => self.control_transaction(),
            83..87 if outside => self.check_old_snapshot(),
            87..92 if outside => drop(self.execute("FLUSH".into())),
            92..94 if outside => drop(self.execute("COMPACT".into())),
            94 if outside => drop(self.execute("VACUUM".into())),
            95..98 if outside => self.reopen(),
            98 if self.random.u8(..4) == 0 => self.truncate(),
            _ => self.upsert(),
        }
        checks::one(&self.connection, &self.table, &mut self.random);
    }

    fn control_transaction(&mut self) {
        let depth = self.saved.len();
        let sql = match (depth, self.random.u8(..6)) {
            (0, _) | (_, 0) => {
                self.saved.push(self.table.clone());
                if depth == 0 { "BEGIN".into() } else { format!("SAVEPOINT s{depth}") }
            }
            (2.., 1 | 2) => {
                self.table = self.saved[depth - 1].clone();
                format!("ROLLBACK TO s{}", depth - 1)
            }
            (_, 3) => {
                self.table = std::mem::take(&mut self.saved).swap_remove(0);
                "ROLLBACK".into()
            }
            _ => {
                self.saved.clear();
                "COMMIT".into()
            }
        };
        self.execute(sql);
    }

    fn check_old_snapshot(&mut self) {
        let fresh = self.database.connect();
        fresh.run("BEGIN");
        if let Some((old, table)) = self.reader.replace((fresh, self.table.clone())) {
            self.script.push("-- an older transaction reads".into());
            checks::one(&old, &table, &mut self.random);
            checks::all_rows(&old, &table);
        }
    }

    fn reopen(&mut self) {
        self.script.push("-- reopen".into());
        self.reader = None;
        self.database.clone().close().unwrap();
        self.database = open(&self.folder, self.short_path);
        self.connection = self.database.connect();
        checks::all_rows(&self.connection, &self.table);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.script.join(";\n"));
        }
    }
}

fn run_seeds(short_path: bool) {
    let first = setting("SILT_SEED", 0);
    for seed in first..first + setting("SILT_SEEDS", 2 * Key::ALL.len() as u64) {
        let mut run = Run::new(seed, short_path);
        (0..STEPS).for_each(|_| run.step());
        if !run.saved.is_empty() {
            run.execute("COMMIT".into());
        }
        run.reopen();
        run.execute("VACUUM".into());
        checks::all_rows(&run.connection, &run.table);
    }
}

#[test]
fn a_table_agrees_with_a_map() {
    run_seeds(true);
}

#[test]
fn a_table_agrees_with_a_map_without_the_short_path() {
    run_seeds(false);
}
