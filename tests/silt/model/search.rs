//! Indexes change no answer, however much of them is built, and scores follow BM25's formula.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use siltdb::{FromValue, Value};

use super::twins::{Pair, Twins, word};
use crate::library::{Sql, setting};

const STEPS: usize = 70;

/// One word, or the two of a phrase.
type Term = Vec<&'static str>;

/// Groups of terms. A row matches if it has all the terms of some group.
struct Query(Vec<Vec<Term>>);

fn occurrences(words: &[String], term: &[&str]) -> usize {
    words.windows(term.len()).filter(|window| window.iter().eq(term.iter())).count()
}

impl Query {
    fn random(random: &mut Rng) -> Self {
        let term = |random: &mut Rng| {
            let (first, second) = (word(random), word(random));
            if first != second && random.u8(..4) == 0 { vec![first, second] } else { vec![first] }
        };
        let group = |random: &mut Rng| (0..random.u8(1..3)).map(|_| term(random)).collect();
        Self((0..random.u8(1..3)).map(|_| group(random)).collect())
    }

    fn text(&self) -> String {
        let term = |term: &Term| match term[..] {
            [only] => only.to_owned(),
            _ => format!("\"{}\"", term.join(" ")),
        };
        let group = |group: &Vec<Term>| group.iter().map(term).collect::<Vec<_>>().join(" ");
        self.0.iter().map(group).collect::<Vec<_>>().join(" OR ")
    }

    /// The score of each matching row, given the words of every row.
    fn scores(&self, rows: &BTreeMap<i64, Vec<String>>) -> BTreeMap<i64, f64> {
        let count = rows.len() as f64;
        let average = rows.values().map(Vec::len).sum::<usize>() as f64 / count;
        let weight = |term: &Term| {
            let with = rows.values().filter(|words| occurrences(words, term) > 0).count() as f64;
            (1.0 + (count - with + 0.5) / (with + 0.5)).ln()
        };
        let terms: BTreeSet<&Term> = self.0.iter().flatten().collect();
        let weights: Vec<_> = terms.into_iter().map(|term| (term, weight(term))).collect();
        let mut scores = BTreeMap::new();
        for (id, words) in rows {
            if self.0.iter().any(|group| group.iter().all(|term| occurrences(words, term) > 0)) {
                let damping = 1.2 * (0.25 + 0.75 * words.len() as f64 / average);
                let parts = weights.iter().map(|(term, weight)| {
                    let frequency = occurrences(words, term) as f64;
                    weight * frequency * 2.2 / (frequency + damping)
                });
                scores.insert(*id, parts.sum::<f64>());
            }
        }
        scores
    }
}

fn words_of_rows(pair: &Pair) -> BTreeMap<i64, Vec<String>> {
    let words = |row: &Vec<Value>| {
        let text = Option::<String>::from_value(&row[1]).unwrap().unwrap_or_default();
        let words: Vec<_> =
            text.replace(',', "").split_whitespace().map(str::to_lowercase).collect();
        (i64::from_value(&row[0]).unwrap(), words)
    };
    let rows = pair.plain.values(&format!("SELECT id, {} FROM {}", pair.body, pair.table));
    rows.iter().map(words).collect()
}

/// One text query, on which both databases must agree to the bit.
pub fn check_text(pair: &Pair, random: &mut Rng) {
    let (query, table, body) = (Query::random(random), pair.table, pair.body);
    let (text, filter) = (query.text(), Twins::filter(random));
    let score = format!("bm25({body}, '{text}') AS s");
    let matching = format!("FROM {table} WHERE matches({body}, '{text}')");
    match random.u8(..6) {
        // With no tie-breaker, only the scores are certain.
        0 => drop(pair.agree(&format!("SELECT {score} {matching} ORDER BY s DESC LIMIT 4"))),
        1 => {
            drop(pair.agree(&format!("SELECT id, {score} {matching} ORDER BY s DESC, id LIMIT 4")))
        }
        2 => drop(pair.agree(&format!("SELECT id, {score} {matching} AND {filter} ORDER BY id"))),
        3 => drop(pair.agree(&format!("SELECT count(*) {matching} OR {filter}"))),
        _ => {
            let found = pair.agree(&format!("SELECT id, {score} {matching} ORDER BY id"));
            let expected = query.scores(&words_of_rows(pair));
            assert_eq!(found.len(), expected.len(), "{text}");
            for (row, (id, score)) in found.iter().zip(expected) {
                assert_eq!(row[0], Value::Integer(id), "{text}");
                let off = (f64::from_value(&row[1]).unwrap() - score).abs();
                assert!(off <= score * 1e-4, "{text}: {row:?} should score {score}");
            }
        }
    }
}

fn check(pair: &Pair, random: &mut Rng) {
    let filter = Twins::filter(random);
    pair.agree(&format!("SELECT * FROM {} WHERE {filter} ORDER BY id", pair.table));
    check_text(pair, random);
}

/// Makes an index anew. In a transaction, or concurrently, it starts with no parts.
pub fn rebuild_index(twins: &mut Twins) {
    let (name, columns) = match twins.random.bool() {
        true => ("words", format!("USING fts ({})", twins.now.body)),
        false => ("by_n", "(n)".to_owned()),
    };
    let how = if !twins.in_transaction() && twins.random.bool() { "CONCURRENTLY" } else { "" };
    twins.on_subject(&format!("DROP INDEX IF EXISTS {name}"));
    twins.on_subject(&format!("CREATE INDEX {how} {name} ON {} {columns}", twins.now.table));
}

#[test]
fn indexes_change_no_scalar_or_text_answer() {
    let first = setting("SILT_SEED", 0);
    for seed in first..first + setting("SILT_SEEDS", 3) {
        let mut twins = Twins::new(seed, "", "");
        twins.on_subject("CREATE INDEX words ON t USING fts (body); CREATE INDEX by_n ON t (n)");
        for _ in 0..STEPS {
            let outside = !twins.in_transaction();
            match twins.random.u8(..20) {
                0 | 1 => rebuild_index(&mut twins),
                2 => twins.rename(),
                3 => twins.toggle_transaction(),
                4..8 if outside => twins.disturb(),
                4 | 5 => twins.toggle_transaction(),
                8 if outside => {
                    if let Some(old) = twins.older_readers() {
                        check(&old, &mut twins.random);
                    }
                }
                _ => twins.write(),
            }
            check(&twins.now, &mut twins.random);
        }
        twins.finish();
    }
}
