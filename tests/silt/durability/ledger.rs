//! A fixed series of commits, whose rows say how far it has come and so what all rows must be.
//!
//! Each commit writes three tables. Some are bulk writes, some swap the names of two tables or
//! change a column or an index, and some are followed by `VACUUM`.

use std::collections::BTreeMap;

use siltdb::blocking::Connection;

use super::{Shell, Talk, rows};

const KEYS: u64 = 300;

/// Small enough that flushes and merges run all the time.
pub const SMALL: &str = "memtable_size=4KB";

pub const SCHEMA: &str = "BEGIN;
    CREATE TABLE progress (id INTEGER PRIMARY KEY, n BIGINT);
    CREATE TABLE this (id BIGINT PRIMARY KEY, n BIGINT);
    CREATE TABLE that (id BIGINT PRIMARY KEY, n BIGINT);
    INSERT INTO progress VALUES (0, 0);
    COMMIT";

const QUERIES: [&str; 3] = [
    "SELECT n FROM progress",
    "SELECT id, n FROM this ORDER BY id",
    "SELECT id, n FROM that ORDER BY id",
];

/// What commit `n` does: the keys that it writes to `this`, and the one that it deletes from `that`.
fn keys(n: u64) -> (Vec<u64>, u64) {
    let count = if n.is_multiple_of(13) { 80 } else { 4 };
    ((0..count).map(|i| (n * 37 + i) % KEYS).collect(), n * 7 % KEYS)
}

fn swaps(n: u64) -> bool {
    n.is_multiple_of(11)
}

pub fn commit(n: u64) -> String {
    let (written, deleted) = keys(n);
    let tuples: Vec<_> = written.iter().map(|id| format!("({id}, {n})")).collect();
    let definitions = match n % 44 {
        _ if swaps(n) => {
            "ALTER TABLE this RENAME TO other; ALTER TABLE that RENAME TO this;
             ALTER TABLE other RENAME TO that;"
        }
        3 => "CREATE INDEX by_n ON this (n); ALTER TABLE that ADD COLUMN note TEXT;",
        7 => "ALTER TABLE that RENAME COLUMN note TO remark;",
        29 => "DROP INDEX by_n; ALTER TABLE that DROP COLUMN remark;",
        _ => "",
    };
    format!(
        "BEGIN; INSERT INTO this (id, n) VALUES {}; DELETE FROM that WHERE id = {deleted};
         INSERT INTO progress VALUES (0, {n}); {definitions} COMMIT",
        tuples.join(", ")
    )
}

/// Makes commits after number `done` until `last` or the shell's end. Gives the last acknowledged.
pub fn write(talk: &mut Talk, mut done: u64, last: u64) -> u64 {
    while done < last && talk.say(&commit(done + 1)).is_some() {
        done += 1;
        if done.is_multiple_of(17) && talk.say("VACUUM").is_none() {
            break;
        }
    }
    done
}

/// Checks that `query` shows exactly the commits through some number, and gives that.
#[track_caller]
pub fn check(query: impl FnMut(&str) -> Vec<String>) -> u64 {
    let [progress, this, that] = QUERIES.map(query);
    let done = progress[0].parse().unwrap();
    let mut tables = [BTreeMap::new(), BTreeMap::new()];
    for n in 1..=done {
        let (written, deleted) = keys(n);
        tables[0].extend(written.into_iter().map(|id| (id, n)));
        tables[1].remove(&deleted);
        tables.rotate_left(usize::from(swaps(n)));
    }
    let expected =
        tables.map(|rows| rows.iter().map(|(id, n)| format!("{id},{n}")).collect::<Vec<_>>());
    assert_eq!([this, that], expected, "after commit {done}");
    done
}

/// [`check`] in one transaction.
#[track_caller]
pub fn read(mut connection: Connection) -> u64 {
    let transaction = connection.transaction().unwrap();
    check(|sql| rows(&transaction, sql).unwrap())
}

/// The same through a shell.
#[track_caller]
pub fn read_in(shell: &mut Shell) -> u64 {
    shell.run("BEGIN");
    let done = check(|sql| shell.run(sql));
    shell.run("COMMIT");
    done
}
