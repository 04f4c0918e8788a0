//! Looking for dependency cycles among random transactions from threads and processes.
//!
//! Each transaction reads by key, by key range and by index, and may then upsert and delete. The change
//! feed gives the order of the writes to each key. From that come the edges of Adya's graph:
//!
//! ```text
//! a -> b    b overwrote a's row; b read what a wrote; or b changed what a had read
//! ```
//!
//! The transactions have the effect of running one by one exactly if the graph has no cycle.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use siltdb::blocking::Database;
use tempfile::TempDir;

use super::{Shell, rows, silt, text};
use crate::library::{Sql, setting};

const KEYS: i64 = 48;
const GROUPS: i64 = 16;
const THREADS: u64 = 3;
const PROCESSES: u64 = 2;

/// Runs statements, and gives the rows of the last. An error can only be a conflict at the end.
type Client<'a> = &'a mut dyn FnMut(&[String]) -> Vec<String>;

enum Search {
    Keys(RangeInclusive<i64>),
    Groups(RangeInclusive<i64>),
}

impl Search {
    fn random(rng: &mut Rng) -> Self {
        let (key, group) = (rng.i64(0..KEYS), rng.i64(0..GROUPS));
        match rng.u8(..4) {
            0 => Self::Keys(key..=key),
            1 => Self::Keys(key..=key + rng.i64(1..6)),
            more => Self::Groups(group..=group + i64::from(more - 2)),
        }
    }

    fn sql(&self) -> String {
        let (column, range) = match self {
            Self::Keys(range) => ("id", range),
            Self::Groups(range) => ("grp", range),
        };
        let condition = match (range.start(), range.end()) {
            (low, high) if low == high => format!("= {low}"),
            (low, high) => format!("BETWEEN {low} AND {high}"),
        };
        format!("SELECT id, author FROM t WHERE {column} {condition} ORDER BY id")
    }

    fn finds(&self, key: i64, row: &Write) -> bool {
        row.group.is_some_and(|group| match self {
            Self::Keys(range) => range.contains(&key),
            Self::Groups(range) => range.contains(&group),
        })
    }
}

struct Transaction {
    id: u64,
    snapshot: u64,
    writes: bool,
    /// The version of its commit, if it wrote.
    commit: Option<u64>,
    /// Each search, with the rows that it gave.
    reads: Vec<(Search, Vec<String>)>,
}

/// One version of a row. A deleted row has no group.
#[derive(Default)]
struct Write {
    version: u64,
    author: u64,
    group: Option<i64>,
}

fn run_one(client: Client<'_>, level: &str, id: u64) -> Transaction {
    let mut rng = Rng::with_seed(id);
    let begin = [format!("BEGIN ISOLATION LEVEL {level}"), "SELECT current_version()".into()];
    let snapshot = client(&begin)[0].parse().unwrap();
    let searches: Vec<_> = (0..rng.u8(1..4)).map(|_| Search::random(&mut rng)).collect();
    let reads = searches
        .into_iter()
        .map(|search| {
            let rows = client(&[search.sql()]);
            (search, rows)
        })
        .collect();
    let write = |_| match (rng.u8(..4), rng.i64(0..KEYS)) {
        (0, key) => format!("DELETE FROM t WHERE id = {key}"),
        (_, key) => format!("INSERT INTO t VALUES ({key}, {}, {id})", rng.i64(0..GROUPS)),
    };
    let mut end: Vec<_> = (0..id % 3).map(write).collect();
    let writes = !end.is_empty();
    end.extend(writes.then(|| format!("INSERT INTO committed VALUES ({id})")));
    end.push("COMMIT".into());
    client(&end);
    Transaction { id, snapshot, writes, commit: None, reads }
}

/// Runs `total` transactions. Gives those that committed, and the versions of each key.
fn run_all(level: &str, total: u64) -> (Vec<Transaction>, Vec<Vec<Write>>) {
    let folder = TempDir::new().unwrap();
    let settings = [("memtable_size", "64KB"), ("busy_timeout", "1min"), ("history", "1d")];
    let builder = settings
        .iter()
        .fold(Database::builder(), |builder, (name, value)| builder.set(name, value));
    let database = builder.open(folder.path()).unwrap();
    database.connect().run(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, grp BIGINT, author BIGINT); CREATE INDEX ON t (grp);
         CREATE TABLE committed (id BIGINT PRIMARY KEY)",
    );
    let start = database.connect().number("SELECT current_version()");
    let run_share = |number: u64| {
        let ids = (1 + number..=total).step_by((THREADS + PROCESSES) as usize);
        if number < THREADS {
            let connection = database.connect();
            connection.run(if number == 0 {
                "SET short_path = false"
            } else {
                "SET durability = buffered"
            });
            let mut run = |sql: &String| {
                let outcome = rows(&connection, sql);
                outcome
                    .inspect_err(|error| {
                        assert_eq!((&**sql, error.sqlstate()), ("COMMIT", "40001"), "{error}")
                    })
                    .unwrap_or_default()
            };
            let mut client =
                |script: &[String]| script.iter().map(&mut run).fold(Vec::new(), |_, rows| rows);
            return ids.map(|id| run_one(&mut client, level, id)).collect::<Vec<_>>();
        }
        let mut shell =
            Shell::start(silt(), text(folder.path()), &["memtable_size=64KB", "busy_timeout=1min"]);
        let errors = shell.process.stderr.take().unwrap();
        let errors = std::thread::spawn(|| std::io::read_to_string(errors).unwrap());
        shell.run(".bail off\n");
        let done = ids
            .map(|id| run_one(&mut |script| shell.run(&script.join(";\n")), level, id))
            .collect();
        drop(shell);
        for error in errors.join().unwrap().lines().filter(|line| line.starts_with("error")) {
            assert!(error.contains("can be tried again"), "{error}");
        }
        done
    };
    let mut transactions: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS + PROCESSES).map(|number| scope.spawn(move || run_share(number))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });

    let connection = database.connect();
    let feed = |columns: &str, table: &str| {
        let sql = format!(
            "SELECT _version, {columns} FROM changes('{table}', {start}) ORDER BY _version"
        );
        connection.query(&sql, &[]).unwrap().map(Result::unwrap)
    };
    let authors: HashMap<u64, u64> =
        feed("id", "committed").map(|row| (row.get(0).unwrap(), row.get(1).unwrap())).collect();
    let mut keys: Vec<_> = (0..KEYS).map(|_| vec![Write::default()]).collect();
    for row in feed("id, grp", "t") {
        let version = row.get(0).unwrap();
        keys[row.get::<usize>(1).unwrap()].push(Write {
            version,
            author: authors[&version],
            group: row.get(2).unwrap(),
        });
    }
    let commits: HashMap<_, _> = authors.into_iter().map(|(version, id)| (id, version)).collect();
    transactions.retain_mut(|transaction| {
        transaction.commit = commits.get(&transaction.id).copied();
        transaction.writes == transaction.commit.is_some()
    });
    (transactions, keys)
}

/// The edges between transactions. It also checks that each search found what its snapshot held.
fn dependencies(transactions: &[Transaction], keys: &[Vec<Write>]) -> Vec<(u64, u64)> {
    let mut edges: Vec<_> = keys
        .iter()
        .flat_map(|writes| writes.windows(2))
        .map(|pair| (pair[0].author, pair[1].author))
        .collect();
    for Transaction { id, snapshot, commit, reads, .. } in transactions {
        for (search, found) in reads {
            let mut expected = Vec::new();
            for (key, writes) in (0..).zip(keys) {
                if matches!(search, Search::Keys(range) if !range.contains(&key)) {
                    continue;
                }
                let mut seen = writes.partition_point(|write| write.version <= *snapshot) - 1;
                expected.extend(
                    search
                        .finds(key, &writes[seen])
                        .then(|| format!("{key},{}", writes[seen].author)),
                );
                // A search that does not find a row has read any version that it would not find. So a
                // row that came into its range and left again before the commit is no dependency.
                let last = commit.map_or(seen, |at| writes.partition_point(|w| w.version < at) - 1);
                if !(search.finds(key, &writes[seen]) || search.finds(key, &writes[last])) {
                    seen = last;
                }
                let matters = |pair: &&[Write]| pair.iter().any(|row| search.finds(key, row));
                edges.extend(
                    writes[..=seen].windows(2).rfind(matters).map(|pair| (pair[1].author, *id)),
                );
                edges.extend(
                    writes[seen..].windows(2).find(matters).map(|pair| (*id, pair[1].author)),
                );
            }
            assert_eq!(*found, expected, "{} at version {snapshot}", search.sql());
        }
    }
    edges.retain(|(from, to)| from != to);
    edges
}

/// Takes away transactions that depend on none, for as long as there are any.
fn has_cycle(edges: &[(u64, u64)], last_id: u64) -> bool {
    let mut nodes = vec![(0, Vec::new()); last_id as usize + 1];
    for &(from, to) in edges {
        nodes[from as usize].1.push(to as usize);
        nodes[to as usize].0 += 1;
    }
    let mut free: Vec<_> = (0..nodes.len()).filter(|&node| nodes[node].0 == 0).collect();
    while let Some(node) = free.pop() {
        for next in std::mem::take(&mut nodes[node].1) {
            nodes[next].0 -= 1;
            free.extend((nodes[next].0 == 0).then_some(next));
        }
    }
    nodes.iter().any(|(waits_for, _)| *waits_for > 0)
}

fn finds_cycle(level: &str, total: u64) -> bool {
    let (transactions, keys) = run_all(level, total);
    let edges = dependencies(&transactions, &keys);
    println!("{level}: {} of {total} committed, {} dependencies", transactions.len(), edges.len());
    assert!(
        transactions.iter().filter(|transaction| transaction.writes).count() as u64 > total / 4
    );
    has_cycle(&edges, total)
}

#[test]
fn serializable_transactions_form_no_cycle() {
    assert!(!finds_cycle("SERIALIZABLE", setting("SILT_TRANSACTIONS", 1500)));
}

#[test]
fn the_checker_finds_a_cycle_under_snapshot_isolation() {
    assert!((0..10).any(|_| finds_cycle("REPEATABLE READ", 1500)));
}
