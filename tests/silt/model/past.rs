//! Every state that the table has been in is kept, and `AT` and `changes()` must agree with them.

use std::collections::BTreeMap;

use siltdb::{Row, Value};

use super::table::{Key, Table};
use super::{Run, checks};
use crate::library::{Sql, setting};

const STEPS: usize = 70;

#[derive(Default)]
struct Past {
    /// By version. Empty if the database keeps no history.
    versions: BTreeMap<i64, Table>,
    /// By the number in the snapshot's name.
    snapshots: BTreeMap<u8, Table>,
}

fn at(table: &Table, moment: String) -> Table {
    Table { at: format!(" AT ({moment})"), ..table.clone() }
}

impl Run {
    fn note_version(&self, past: &mut Past) {
        let version = self.connection.number("SELECT current_version()");
        let table = at(&self.table, format!("VERSION => {version}"));
        if let Some(earlier) = past.versions.insert(version, table) {
            assert_eq!(earlier.rows, self.table.rows, "rows changed within version {version}");
        }
    }

    fn toggle_snapshot(&mut self, past: &mut Past) {
        let number = self.random.u8(..4);
        if past.snapshots.remove(&number).is_some() {
            self.execute(format!("DROP SNAPSHOT s{number}"));
        } else {
            self.execute(format!("CREATE SNAPSHOT s{number}"));
            past.snapshots.insert(number, at(&self.table, format!("SNAPSHOT => 's{number}'")));
        }
    }

    /// `copy` with the changes after `version` applied. Rows go by `k`, or with no key, by row id.
    fn replay(
        &mut self,
        version: i64,
        mut copy: BTreeMap<String, Vec<Value>>,
    ) -> siltdb::Result<Vec<Vec<Value>>> {
        let key = if self.table.key == Key::None { "_rowid" } else { "k AS key_of_row" };
        let sql = format!(
            "SELECT _op, {key}, k, {} FROM changes('{}', {version}) ORDER BY _version, _op",
            self.table.column_names(),
            self.table.name
        );
        self.script.push(sql.clone());
        for change in self.connection.query(&sql, &[])? {
            let change = change.map(Row::into_values)?;
            let (key, row) = (change[1].to_string(), change[2..].to_vec());
            match change[0].to_string().as_str() {
                "upsert" => drop(copy.insert(key, row)),
                "delete" => drop(copy.remove(&key)),
                "truncate" => copy.clear(),
                other => panic!("{other} is no operation"),
            }
        }
        let mut rows: Vec<_> = copy.into_values().collect();
        rows.sort_by_key(|row| row[0].to_string().parse::<i64>().unwrap());
        Ok(rows)
    }

    fn check_feed(&mut self, past: &Past) {
        let all = |table: &Table| checks::rows(table, table.rows.keys().copied());
        let (expected, first) = (all(&self.table), *past.versions.keys().next().unwrap());
        let found = self.replay(first, BTreeMap::new()).unwrap_or_else(|error| {
            // Old values need not fit a new type, but the conversion starts the table afresh.
            let mut versions = past.versions.iter();
            let before = versions.rfind(|(_, table)| table.conversions < self.table.conversions);
            let Some((&version, _)) = before else { panic!("{error}") };
            assert!(error.to_string().contains("version"), "{error}");
            self.replay(version, BTreeMap::new()).unwrap()
        });
        assert_eq!(found, expected, "from an empty copy");

        if self.table.key != Key::None {
            let versions = past.versions.iter();
            let alike: Vec<_> =
                versions.filter(|(_, table)| table.alterations == self.table.alterations).collect();
            let (&version, table) = self.random.choice(alike).unwrap();
            let copy = all(table).into_iter().map(|row| (row[0].to_string(), row)).collect();
            assert_eq!(self.replay(version, copy).unwrap(), expected, "from version {version}");
        }
    }
}

fn run_seeds(keeps_history: bool) {
    let first = setting("SILT_SEED", 0);
    for seed in first..first + setting("SILT_SEEDS", Key::ALL.len() as u64) {
        let (mut run, mut past) = (Run::new(seed, true), Past::default());
        if keeps_history {
            run.execute("ALTER DATABASE SET history = '1 hour'".into());
            run.note_version(&mut past);
        }
        for _ in 0..STEPS {
            run.step();
            if run.saved.is_empty() {
                if keeps_history {
                    run.note_version(&mut past);
                }
                match run.random.u8(..6) {
                    0 => run.toggle_snapshot(&mut past),
                    1 if keeps_history => run.check_feed(&past),
                    _ => {}
                }
            }
            // Inside a transaction too, whose own writes are no part of the past.
            let states: Vec<_> = past.versions.values().chain(past.snapshots.values()).collect();
            if let Some(table) = run.random.choice(states) {
                checks::one(&run.connection, table, &mut run.random);
            }
        }
        if !run.saved.is_empty() {
            run.execute("COMMIT".into());
        }
        run.execute("VACUUM".into());
        run.reopen();
        if keeps_history {
            run.note_version(&mut past);
            run.check_feed(&past);
        }
        for table in past.versions.values().chain(past.snapshots.values()) {
            checks::all_rows(&run.connection, table);
        }
    }
}

#[test]
fn versions_and_the_feed_agree_with_every_past_state() {
    run_seeds(true);
}

#[test]
fn snapshots_keep_their_states_with_no_history() {
    run_seeds(false);
}
