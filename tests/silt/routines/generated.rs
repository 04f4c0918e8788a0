//! Generated triggers and writes must leave the same rows as in SQLite, and log them in its order.
//!
//! `SILT_STATEMENTS` makes the run longer, and `SILT_SEED` is the first script's seed. The scripts
//! stay clear of what SQLite calls undefined: no `BEFORE` trigger writes anything but the log.

use fastrand::Rng;

use crate::library::{Sql, database, setting};

const WRITES_PER_SCRIPT: u64 = 25;
const TABLES: [&str; 3] = ["parent", "child", "other"];

struct Generator(Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    fn schema(&mut self) -> Vec<String> {
        let actions = ["CASCADE", "CASCADE", "SET NULL", "NO ACTION"];
        let (on_delete, on_update) = (self.pick(&actions), self.pick(&actions));
        let link = format!("REFERENCES parent ON DELETE {on_delete} ON UPDATE {on_update}");
        let mut script = vec![
            "CREATE TABLE log (n INTEGER PRIMARY KEY, what TEXT, a INTEGER, b INTEGER)".to_owned(),
        ];
        for table in TABLES {
            let link = if table == "child" { &link } else { "" };
            script.push(format!(
                "CREATE TABLE {table} (id INTEGER PRIMARY KEY, a INTEGER {link}, b INTEGER)"
            ));
            let rows = (0..6).map(|id| format!("({id}, {}, {})", self.0.u8(..6), self.0.u8(..9)));
            script.push(format!("INSERT INTO {table} VALUES {}", Vec::from_iter(rows).join(", ")));
        }
        for number in 0..self.0.usize(3..8) {
            script.push(self.trigger(&format!("g{number}"), TABLES[number % TABLES.len()]));
        }
        script
    }

    /// A small number, perhaps from one of the `rows` in reach.
    fn value(&mut self, rows: &[&str]) -> String {
        match self.0.u8(..12) {
            0 => "NULL".into(),
            4.. if !rows.is_empty() => {
                let column = format!("{}.{}", self.pick(rows), self.pick(&["id", "a", "b"]));
                if self.0.bool() { column } else { format!("({column} + {}) % 9", self.0.u8(1..4)) }
            }
            _ => self.0.u8(..9).to_string(),
        }
    }

    fn condition(&mut self, left: &[&str], right: &[&str]) -> String {
        let column = format!("{}.{}", self.pick(left), self.pick(&["id", "id", "a", "b"]));
        format!("{column} {} {}", self.pick(&["=", "=", "<", ">=", "<>"]), self.value(right))
    }

    /// A write whose expressions may read `rows`, which are a trigger's.
    fn write(&mut self, rows: &[&str]) -> String {
        let table = self.pick(&TABLES);
        let both = &[rows, &[table]].concat();
        match self.0.u8(..9) {
            0..3 => {
                let count = self.0.usize(1..3);
                let row = |_| {
                    let (id, a, b) = (self.value(rows), self.value(rows), self.value(rows));
                    format!("(coalesce({id}, 0) + {}, {a}, {b})", self.0.u8(..6))
                };
                let clauses = [
                    "",
                    " ON CONFLICT DO NOTHING",
                    " ON CONFLICT (id) DO UPDATE SET b = excluded.b",
                ];
                let values = Vec::from_iter((0..count).map(row)).join(", ");
                // Unlike SQLite, an upsert may not update one row twice.
                let clause = self.pick(&clauses[..4 - count]);
                format!("INSERT INTO {table} VALUES {values}{clause}")
            }
            3..8 => {
                let set = match self.0.u8(..6) {
                    0 => format!("id = id + {}", self.0.u8(1..9)),
                    1 => format!("a = {}, b = {}", self.value(both), self.value(both)),
                    _ => format!("{} = {}", self.pick(&["a", "b", "b"]), self.value(both)),
                };
                format!("UPDATE {table} SET {set} WHERE {}", self.condition(&[table], rows))
            }
            _ => format!("DELETE FROM {table} WHERE {}", self.condition(&[table], rows)),
        }
    }

    fn trigger(&mut self, name: &str, table: &str) -> String {
        let event = self.pick(&["INSERT", "DELETE", "UPDATE", "UPDATE OF a", "UPDATE OF id, b"]);
        let rows: &[&str] = match event {
            "INSERT" => &["new"],
            "DELETE" => &["old"],
            _ => &["old", "new"],
        };
        let timing = self.pick(&["BEFORE", "AFTER", "AFTER"]);
        let when = match self.0.u8(..3) {
            0 => format!(" WHEN {}", self.condition(rows, rows)),
            _ => String::new(),
        };
        let (value, seen) = (self.value(rows), self.pick(&TABLES));
        let mut body = format!(
            "INSERT INTO log (what, a, b) VALUES ('{name}', {value}, (SELECT sum(id + b) FROM {seen}));"
        );
        for _ in 0..self.0.u8(..3) {
            let raise = self.pick(&["IGNORE", "IGNORE", "ABORT, 'no'"]);
            body += &match self.0.u8(..4) {
                1.. if timing == "AFTER" => format!(" {};", self.write(rows)),
                _ => format!(" SELECT RAISE({raise}) WHERE {} = 3;", self.value(rows)),
            };
        }
        format!("CREATE TRIGGER {name} {timing} {event} ON {table}{when} BEGIN {body} END")
    }
}

/// The rows of `query`, as [`Sql::text`] writes them.
fn text(sqlite: &rusqlite::Connection, query: &str) -> String {
    use rusqlite::types::Value::{Integer, Text};
    let line = |row: &rusqlite::Row<'_>| {
        let cell = |at| match row.get_unwrap(at) {
            Integer(number) => number.to_string(),
            Text(text) => text,
            _ => "NULL".into(),
        };
        Ok([0_usize, 1, 2].map(cell).join(","))
    };
    let mut statement = sqlite.prepare(query).unwrap();
    statement.query_map([], line).unwrap().map(Result::unwrap).collect::<Vec<_>>().join(" ")
}

/// Runs the script of `seed`, and gives how many rows its triggers logged.
fn compare(seed: u64, settings: &str) -> i64 {
    let mut generator = Generator(Rng::with_seed(seed));
    let mut script = generator.schema();
    let (silt, sqlite) = (database("").connect(), rusqlite::Connection::open_in_memory().unwrap());
    silt.run(&format!("SET on_conflict = 'error'; {settings}; {}", script.join(";")));
    sqlite.execute_batch(&format!("PRAGMA foreign_keys = ON; {}", script.join(";"))).unwrap();
    let states = TABLES.map(|table| format!("SELECT * FROM {table} ORDER BY id"));
    let states = [&states[..], &["SELECT what, a, b FROM log ORDER BY n".to_owned()]].concat();
    for _ in 0..WRITES_PER_SCRIPT {
        let write = generator.write(&[]);
        let (found, expected) = (silt.execute(&write, &[]), sqlite.execute(&write, []));
        script.push(write);
        let shown = format!("seed {seed}: {found:?}, {expected:?}\n{};", script.join(";\n"));
        assert_eq!(found.ok(), expected.ok().map(|count| count as u64), "{shown}");
        for query in &states {
            assert_eq!(silt.text(query), text(&sqlite, query), "{query}, {shown}");
        }
    }
    silt.number("SELECT count(*) FROM log")
}

#[test]
fn triggers_agree_with_sqlite() {
    let scripts = setting("SILT_STATEMENTS", 1000).div_ceil(WRITES_PER_SCRIPT);
    let seeds = (setting("SILT_SEED", 1)..).take(scripts as usize);
    let settings = |seed| if seed % 8 == 0 { "SET short_path = false" } else { "" };
    let logged: i64 = seeds.map(|seed| compare(seed, settings(seed))).sum();
    assert!(logged as u64 > 5 * scripts, "only {logged} triggers fired");
}
