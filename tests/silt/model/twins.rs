//! The same work on two databases: a subject with indexes or shards, and a plain one in memory.

use fastrand::Rng;
use siltdb::Value;
use siltdb::blocking::{Connection, Database};
use tempfile::TempDir;

use super::shape::list;
use crate::library::Sql;

pub const KEYS: i64 = 120;
const COLUMNS: &str = "region TEXT, id INTEGER, n INTEGER, body TEXT, PRIMARY KEY (id, region)";
const WORDS: [&str; 8] = ["silt", "clay", "sand", "loam", "peat", "marl", "chalk", "grit"];

/// A connection to each database, and the names that they see.
pub struct Pair {
    pub subject: Connection,
    pub plain: Connection,
    pub table: &'static str,
    /// The text column.
    pub body: &'static str,
}

pub struct Twins {
    pub random: Rng,
    pub now: Pair,
    /// The names at `BEGIN`.
    began_with: Option<(&'static str, &'static str)>,
    /// Transactions that began a while ago.
    old: Option<Pair>,
    /// What each new connection to the subject runs first.
    greeting: String,
    subject: Database,
    plain: Database,
    folder: TempDir,
    /// Every statement so far, printed on a failure.
    script: Vec<String>,
}

/// The early words are the common ones.
pub fn word(random: &mut Rng) -> &'static str {
    WORDS[random.usize(..WORDS.len()).min(random.usize(..WORDS.len()))]
}

/// The literal for `region`, which follows from `id`.
pub fn region(id: i64) -> String {
    format!("'r{}'", id % 3)
}

impl Pair {
    #[track_caller]
    pub fn agree(&self, sql: &str) -> Vec<Vec<Value>> {
        let rows = self.plain.values(sql);
        assert_eq!(self.subject.values(sql), rows, "{sql}");
        rows
    }

    pub fn agree_on_all_rows(&self) {
        self.agree(&format!("SELECT * FROM {} ORDER BY id", self.table));
    }
}

impl Twins {
    /// `options` follows the columns in the subject's `CREATE TABLE`.
    pub fn new(seed: u64, options: &str, greeting: &str) -> Self {
        let (folder, plain) = (TempDir::new().unwrap(), Database::open(":memory:").unwrap());
        let subject = super::open(&folder, true);
        let now =
            Pair { subject: subject.connect(), plain: plain.connect(), table: "t", body: "body" };
        let create = format!("CREATE TABLE t ({COLUMNS})");
        now.plain.run(&create);
        let mut twins = Self {
            random: Rng::with_seed(seed),
            now,
            began_with: None,
            old: None,
            greeting: greeting.into(),
            subject,
            plain,
            folder,
            script: vec![format!("-- SILT_SEED={seed}")],
        };
        twins.now = twins.connect();
        twins.on_subject(&format!("{create} {options}"));
        twins
    }

    fn connect(&self) -> Pair {
        let (subject, plain) = (self.subject.connect(), self.plain.connect());
        if !self.greeting.is_empty() {
            subject.run(&self.greeting);
        }
        Pair { subject, plain, table: self.now.table, body: self.now.body }
    }

    pub fn in_transaction(&self) -> bool {
        self.began_with.is_some()
    }

    pub fn on_subject(&mut self, sql: &str) {
        self.script.push(format!("/* subject */ {sql}"));
        self.now.subject.run(sql);
    }

    pub fn on_both(&mut self, sql: &str) {
        self.script.push(sql.into());
        let changed = |connection: &Connection| connection.execute(sql, &[]).unwrap();
        assert_eq!(changed(&self.now.subject), changed(&self.now.plain), "{sql}");
    }

    fn text(&mut self) -> String {
        if self.random.u8(..10) == 0 {
            return "NULL".into();
        }
        let words: Vec<_> = (0..self.random.u8(..9)).map(|_| word(&mut self.random)).collect();
        let text = words.join(if self.random.bool() { " " } else { ", " });
        format!("'{}'", if self.random.u8(..5) == 0 { text.to_uppercase() } else { text })
    }

    pub fn upsert(&mut self, ids: Vec<i64>) {
        let tuple = |id: i64| {
            let n = self.random.i64(0..10);
            format!("({}, {id}, {n}, {})", region(id), self.text())
        };
        let tuples = list(ids.into_iter().map(tuple));
        let Pair { table, body, .. } = self.now;
        self.on_both(&format!("INSERT INTO {table} (region, id, n, {body}) VALUES {tuples}"));
    }

    /// A `WHERE` clause on the key, on a part of it, or on another column.
    pub fn filter(random: &mut Rng) -> String {
        let (id, n) = (random.i64(0..KEYS), random.i64(0..10));
        match random.u8(..6) {
            0 => format!("id = {id} AND region = {}", region(id)),
            1 => format!("id IN ({id}, {n}, {})", id / 2),
            2 => format!("id BETWEEN {id} AND {}", id + 9),
            3 => format!("region = {} AND n > {n}", region(id)),
            _ => format!("n = {n}"),
        }
    }

    /// An upsert, a bulk write, an update or a delete.
    pub fn write(&mut self) {
        let (filter, text) = (Self::filter(&mut self.random), self.text());
        let Pair { table, body, .. } = self.now;
        match self.random.u8(..10) {
            0 | 1 => self.on_both(&format!("DELETE FROM {table} WHERE {filter}")),
            2 => self.on_both(&format!("UPDATE {table} SET {body} = {text} WHERE {filter}")),
            3 => self.on_both(&format!("UPDATE {table} SET n = (n + 3) % 10 WHERE {filter}")),
            kind => {
                let count = if kind == 4 { 110 } else { self.random.u8(1..10) };
                let ids = (0..count).map(|_| self.random.i64(0..KEYS)).collect();
                self.upsert(ids);
            }
        }
    }

    pub fn rename(&mut self) {
        let Pair { table, body, .. } = self.now;
        if self.random.bool() {
            self.now.table = if table == "t" { "u" } else { "t" };
            self.on_both(&format!("ALTER TABLE {table} RENAME TO {}", self.now.table));
        } else {
            self.now.body = if body == "body" { "prose" } else { "body" };
            self.on_both(&format!("ALTER TABLE {table} RENAME COLUMN {body} TO {}", self.now.body));
        }
    }

    /// Begins a transaction, or ends the open one in either way.
    pub fn toggle_transaction(&mut self) {
        match self.began_with.take() {
            None => {
                self.began_with = Some((self.now.table, self.now.body));
                self.on_both("BEGIN");
            }
            Some(names) if self.random.u8(..3) == 0 => {
                (self.now.table, self.now.body) = names;
                self.on_both("ROLLBACK");
            }
            Some(_) => self.on_both("COMMIT"),
        }
    }

    /// Begins new reading transactions, and gives those that they replace.
    pub fn older_readers(&mut self) -> Option<Pair> {
        self.script.push("-- an older transaction reads".into());
        let fresh = self.connect();
        fresh.subject.run("BEGIN");
        fresh.plain.run("BEGIN");
        fresh.agree_on_all_rows();
        self.old.replace(fresh)
    }

    /// Moves the subject's rows between layers, or reopens it.
    pub fn disturb(&mut self) {
        match self.random.u8(..8) {
            0..4 => self.on_subject("FLUSH"),
            4 => self.on_subject("COMPACT"),
            5 => self.on_subject("VACUUM"),
            _ => self.reopen(),
        }
    }

    fn reopen(&mut self) {
        self.script.push("-- reopen".into());
        self.old = None;
        self.subject.clone().close().unwrap();
        self.subject = super::open(&self.folder, true);
        self.now = self.connect();
    }

    pub fn finish(&mut self) {
        if self.in_transaction() {
            self.toggle_transaction();
        }
        self.reopen();
        self.now.agree_on_all_rows();
        let problems = Database::verify(self.folder.path()).unwrap();
        assert!(problems.is_empty(), "{problems:?}");
    }
}

impl Drop for Twins {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.script.join(";\n"));
        }
    }
}
