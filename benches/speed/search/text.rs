//! The ten best documents by BM25, beside SQLite's FTS5.
//!
//! FTS5 weighs a word's rarity by another formula, so its order can differ. Both must match the
//! same number of documents, and Silt's scores must be those that a plain count gives.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use siltdb::blocking::{Connection, Database};
use siltdb::params;

use super::{CHANGED, ROWS, changed_row, show_layers};
use crate::Result;
use crate::report::{agree, compare, median, time};

const VOCABULARY: usize = 50_000;
const QUERIES_PER_CLASS: usize = 20;
const COMMIT_ROWS: usize = 20;

const SILT_SEARCH: &str =
    "SELECT id, bm25(body, $1) AS s FROM t WHERE matches(body, $1) ORDER BY s DESC LIMIT 10";
const SQLITE_SEARCH: &str =
    "SELECT rowid, -bm25(t) AS s FROM t WHERE t MATCH ? ORDER BY s DESC LIMIT 10";

/// A word is its rank: 0 is the commonest.
type Words = Vec<usize>;
/// Documents with their scores, best first.
type Hits = Vec<(i64, f64)>;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    All,
    Any,
    Phrase,
}

/// Each class of query, with the ranks from which it draws its first word and its second.
type Class = (&'static str, Form, Range<usize>, Option<Range<usize>>);
const CLASSES: [Class; 6] = [
    ("a rare word", Form::All, 10_000..VOCABULARY, None),
    ("a middling word", Form::All, 300..1000, None),
    ("a common word", Form::All, 5..50, None),
    ("two words", Form::All, 10..100, Some(100..1000)),
    ("one word OR another", Form::Any, 100..1000, Some(1000..10_000)),
    ("a phrase", Form::Phrase, 5..30, Some(30..200)),
];

fn spell(words: &[usize], between: &str) -> String {
    words.iter().map(|rank| format!("w{rank}")).collect::<Vec<_>>().join(between)
}

/// Documents of 20 to 80 words. By Zipf's law, the word of rank `r` has a weight of `1 / (r + 1)`.
fn documents(count: usize, random: &mut Rng) -> Vec<Words> {
    let (mut total, mut bounds) = (0.0, Vec::new());
    for rank in 0..VOCABULARY {
        total += 1.0 / (rank + 1) as f64;
        bounds.push(total);
    }
    let word = |point: f64| bounds.partition_point(|&bound| bound < point * total);
    (0..count).map(|_| (0..random.usize(20..=80)).map(|_| word(random.f64())).collect()).collect()
}

struct Query {
    form: Form,
    words: Words,
    text: String,
}

impl Query {
    fn new((_, form, first, second): &Class, random: &mut Rng) -> Self {
        let ranks = std::iter::once(first).chain(second);
        let words: Words = ranks.map(|ranks| random.usize(ranks.clone())).collect();
        let text = match form {
            Form::All => spell(&words, " "),
            Form::Any => spell(&words, " OR "),
            Form::Phrase => format!("\"{}\"", spell(&words, " ")),
        };
        Self { form: *form, words, text }
    }

    /// The score of each document that matches, from reading them all.
    fn scores(&self, documents: &[Words]) -> HashMap<i64, f64> {
        let count = documents.len() as f64;
        let mean_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / count;
        let terms = self.words.chunks(if self.form == Form::Phrase { self.words.len() } else { 1 });
        let needed = if self.form == Form::Any { 1 } else { terms.len() };
        let mut found = HashMap::<usize, Vec<f64>>::new();
        for term in terms {
            let is_term = |window: &&[usize]| window[0] == term[0] && *window == term;
            let counts =
                documents.iter().map(|words| words.windows(term.len()).filter(is_term).count());
            let holders: Vec<_> = counts.enumerate().filter(|&(_, times)| times > 0).collect();
            let held = holders.len() as f64;
            let rarity = ((count - held + 0.5) / (held + 0.5)).ln_1p();
            for (id, times) in holders {
                let (times, length) = (times as f64, documents[id].len() as f64 / mean_length);
                let weight = times * 2.2 / (times + 1.2 * (0.25 + 0.75 * length));
                found.entry(id).or_default().push(rarity * weight);
            }
        }
        let matches = found.into_iter().filter(|(_, parts)| parts.len() >= needed);
        matches.map(|(id, parts)| (id as i64, parts.iter().sum::<f64>())).collect()
    }
}

trait Engine {
    fn run(&self, sql: &str) -> Result<()>;
    fn upsert_all(&self, rows: &[(i64, String)]) -> Result<()>;
    fn search(&self, query: &str) -> Result<Hits>;
    fn count(&self, query: &str) -> Result<i64>;

    fn commit(&self, rows: &[(i64, String)]) -> Result<()> {
        self.run("BEGIN")?;
        self.upsert_all(rows)?;
        self.run("COMMIT")
    }

    /// The time of each row, in small commits.
    fn time_changes(&self, rows: &[(i64, String)]) -> Result<Duration> {
        let all = time(|| rows.chunks(COMMIT_ROWS).try_for_each(|rows| self.commit(rows)))?;
        Ok(all / rows.len() as u32)
    }

    fn time_searches(&self, queries: &[Query]) -> Result<Duration> {
        let all = time(|| queries.iter().try_for_each(|query| self.search(&query.text).map(drop)))?;
        Ok(all / queries.len() as u32)
    }
}

struct Silt {
    connection: Connection,
    search: siltdb::blocking::Statement,
}

impl Silt {
    fn create(path: &Path) -> Result<Self> {
        let connection = Database::builder().set("durability", "buffered").open(path)?.connect();
        connection.execute_batch("CREATE TABLE t (id BIGINT PRIMARY KEY, body TEXT)")?;
        Ok(Self { search: connection.prepare(SILT_SEARCH)?, connection })
    }
}

impl Engine for Silt {
    fn run(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    fn upsert_all(&self, rows: &[(i64, String)]) -> Result<()> {
        let upsert = self.connection.prepare("INSERT INTO t VALUES (?, ?)")?;
        Ok(rows.iter().try_for_each(|(id, body)| upsert.execute(params![id, body]).map(drop))?)
    }

    fn search(&self, query: &str) -> Result<Hits> {
        let mut hits = Hits::new();
        for row in self.search.query(params![query])? {
            let row = row?;
            hits.push((row.get(0)?, row.get(1)?));
        }
        Ok(hits)
    }

    fn count(&self, query: &str) -> Result<i64> {
        let sql = "SELECT count(*) FROM t WHERE matches(body, $1)";
        Ok(self.connection.query_row(sql, params![query])?.get(0)?)
    }
}

impl Engine for rusqlite::Connection {
    fn run(&self, sql: &str) -> Result<()> {
        Ok(self.execute_batch(sql)?)
    }

    fn upsert_all(&self, rows: &[(i64, String)]) -> Result<()> {
        let mut upsert =
            self.prepare_cached("INSERT OR REPLACE INTO t (rowid, body) VALUES (?, ?)")?;
        Ok(rows.iter().try_for_each(|(id, body)| upsert.execute((id, body)).map(drop))?)
    }

    fn search(&self, query: &str) -> Result<Hits> {
        let mut search = self.prepare_cached(SQLITE_SEARCH)?;
        let (mut rows, mut hits) = (search.query([query])?, Hits::new());
        while let Some(row) = rows.next()? {
            hits.push((row.get(0)?, row.get(1)?));
        }
        Ok(hits)
    }

    fn count(&self, query: &str) -> Result<i64> {
        Ok(self.query_row("SELECT count(*) FROM t WHERE t MATCH ?", [query], |row| row.get(0))?)
    }
}

pub fn beside_fts5(folder: &Path) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    let mut current = documents(ROWS, random);
    let first: Vec<_> = (0..).zip(current.iter().map(|words| spell(words, " "))).collect();
    let mut changes = Vec::new();
    for (n, words) in documents(CHANGED, random).into_iter().enumerate() {
        changes.push((changed_row(n) as i64, spell(&words, " ")));
        current[changed_row(n)] = words;
    }
    let (silt, sqlite) = write_both(folder, &first, &changes)?;

    let first_search = |engine: &dyn Engine| time(|| engine.search("w500").map(drop));
    let (ours, theirs) = (first_search(&silt)?, first_search(&sqlite)?);
    compare("the first search after the changes", ("Silt", ours), ("FTS5", theirs));
    show_layers(&silt.connection, &SILT_SEARCH.replace("$1", "'w500'"))?;

    let (mut our_sum, mut their_sum, mut product) = (Duration::ZERO, Duration::ZERO, 1f64);
    for class in &CLASSES {
        let queries: Vec<_> = (0..QUERIES_PER_CLASS).map(|_| Query::new(class, random)).collect();
        queries.iter().try_for_each(|query| check(query, &current, &silt, &sqlite))?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _round in 0..3 {
            ours.push(silt.time_searches(&queries)?);
            theirs.push(sqlite.time_searches(&queries)?);
        }
        let (ours, theirs) = (median(ours), median(theirs));
        compare(&format!("top 10, {}", class.0), ("Silt", ours), ("FTS5", theirs));
        our_sum += ours;
        their_sum += theirs;
        product *= ours.div_duration_f64(theirs);
    }
    let classes = CLASSES.len() as u32;
    compare("top 10, overall", ("Silt", our_sum / classes), ("FTS5", their_sum / classes));
    let mean = product.powf(1.0 / f64::from(classes));
    println!("  the geometric mean of the classes' ratios is {mean:.3}");
    Ok(())
}

/// Loads, indexes and changes both databases, and prints what that costs.
fn write_both(
    folder: &Path,
    first: &[(i64, String)],
    changes: &[(i64, String)],
) -> Result<(Silt, rusqlite::Connection)> {
    let plain = Silt::create(&folder.join("plain"))?;
    plain.commit(first)?;
    plain.run("COMPACT")?;
    let unindexed = plain.time_changes(changes)?;
    drop(plain);

    let silt = Silt::create(&folder.join("silt"))?;
    let ours = time(|| {
        silt.commit(first)?;
        silt.run("COMPACT; CREATE INDEX words ON t USING fts (body)")
    })?;
    let sqlite = rusqlite::Connection::open(folder.join("sqlite"))?;
    sqlite.run(
        "PRAGMA journal_mode = WAL; PRAGMA cache_size = -2000000; PRAGMA synchronous = NORMAL;
         CREATE VIRTUAL TABLE t USING fts5 (body)",
    )?;
    let theirs = time(|| {
        sqlite.commit(first)?;
        sqlite.run("INSERT INTO t (t) VALUES ('optimize')")
    })?;
    compare("load and index", ("Silt", ours), ("FTS5", theirs));

    let work = format!("upsert, {COMMIT_ROWS} in a buffered transaction");
    let (theirs, ours) = (sqlite.time_changes(changes)?, silt.time_changes(changes)?);
    compare(&work, ("Silt", ours), ("FTS5", theirs));
    compare(&work, ("indexed", ours), ("no index", unindexed));
    Ok((silt, sqlite))
}

fn check(query: &Query, documents: &[Words], silt: &Silt, sqlite: &impl Engine) -> Result<()> {
    let (scores, text) = (query.scores(documents), &query.text);
    let counts = [silt.count(text)?, sqlite.count(text)?];
    agree(&format!("the matches of {text}"), counts, [scores.len() as i64; 2])?;

    let mut best: Vec<_> = scores.values().copied().collect();
    best.sort_by(|a, b| b.total_cmp(a));
    best.truncate(10);
    let (ours, theirs) = (silt.search(text)?, sqlite.search(text)?);
    agree(&format!("the hits of {text}"), [ours.len(), theirs.len()], [best.len(); 2])?;
    let close = |a: f64, b: f64| (a - b).abs() <= 1e-4 * b;
    let is_right = |(&(id, score), &best): (&(i64, f64), &f64)| {
        close(score, best) && scores.get(&id).is_some_and(|&own| close(score, own))
    };
    if !ours.iter().zip(&best).all(is_right) {
        return Err(format!("{text}: Silt finds {ours:?}, but the best scores are {best:?}").into());
    }
    let all_match = theirs.iter().all(|hit| scores.contains_key(&hit.0));
    agree(&format!("whether FTS5's hits match {text}"), all_match, true)
}
