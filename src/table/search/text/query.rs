//! What a text query asks for, and how well a row answers it.
//!
//! ```text
//! lsm "merge tree" OR btree        phrases        [lsm] [merge tree] [btree]
//!                                  alternatives   0 and 1, or 2
//! ```
//!
//! Whether a row matches, and its score, follow from how often it has each phrase. An index and a
//! scan only count, so they agree to the last bit.

use std::collections::HashMap;
use std::ops::AddAssign;

use super::words::Analyzer;
use crate::error::{Error, Result};

/// Okapi BM25's usual constants.
const K1: f64 = 1.2;
const B: f64 = 0.75;
const MAX_WORDS: usize = 1024;

/// At the end of a term, it stands for any further letters. No word has it.
pub(crate) const ANY_ENDING: char = '*';

/// The terms of each of its words.
type Phrase = Vec<Vec<String>>;

pub(crate) struct TextQuery {
    /// Distinct and sorted. A prefix ends in [`ANY_ENDING`].
    pub terms: Vec<String>,
    /// Distinct. Each of their words is given as places in `terms`. A lone word is a phrase too.
    pub phrases: Vec<Vec<Vec<usize>>>,
    /// Each as places in `phrases`. A row must have all those of one.
    pub alternatives: Vec<Vec<usize>>,
}

impl TextQuery {
    pub fn parse(text: &str, analyzer: &mut Analyzer) -> Result<Self> {
        let written = alternatives(text, analyzer).map_err(|problem| {
            let shown = &text[..text.floor_char_boundary(80)];
            Error::invalid(format!("the text query '{shown}' {problem}"))
        })?;
        let words = written.iter().flatten().flatten();
        if words.clone().count() > MAX_WORDS {
            return Err(Error::limit(format!("a text query may have at most {MAX_WORDS} words")));
        }
        let mut terms: Vec<String> = words.flatten().cloned().collect();
        terms.sort_unstable();
        terms.dedup();
        let places = |word: &Vec<String>| -> Vec<usize> {
            word.iter().flat_map(|term| terms.binary_search(term)).collect()
        };
        let (mut phrases, mut known) = (Vec::new(), HashMap::new());
        let mut number = |phrase: Phrase| {
            *known.entry(phrase).or_insert_with_key(|phrase| {
                phrases.push(phrase.iter().map(places).collect());
                phrases.len() - 1
            })
        };
        let alternatives =
            written.into_iter().map(|all| all.into_iter().map(&mut number).collect()).collect();
        Ok(Self { terms, phrases, alternatives })
    }

    /// The query for `text` as someone typed it, which cannot be wrong. `None` if it has no words.
    ///
    /// Quotes, `OR` and prefixes count. Any other sign only parts words, and an operator that lacks
    /// a side is left out. So are words beyond the most that a query may have.
    pub fn spell_typed(text: &str) -> Result<Option<String>> {
        let (mut analyzer, mut query) = (Analyzer::new("")?, String::new());
        let (mut words, mut joiner) = (0, " ");
        for item in items(text) {
            let before = words;
            match item.operator() {
                Some("OR") => joiner = " OR ",
                Some("AND") => {}
                _ => analyzer.visit(item.text, |_| words += 1),
            }
            if words > before && words <= MAX_WORDS {
                let ending = if item.is_prefix { "*" } else { "" };
                query.extend([
                    if before == 0 { "" } else { joiner },
                    "\"",
                    item.text,
                    "\"",
                    ending,
                ]);
                joiner = " ";
            }
        }
        Ok(Some(query).filter(|query| !query.is_empty()))
    }

    /// The number of words in `text`, and how often it has each phrase.
    pub fn count(&self, text: &str, analyzer: &mut Analyzer) -> (u32, Vec<u32>) {
        // Each of the query's terms that the text has, with the place of its word.
        let (mut found, mut length) = (Vec::new(), 0);
        let prefixes = self.terms.iter().map(|term| term.strip_suffix(ANY_ENDING)).enumerate();
        let prefixes: Vec<_> = prefixes.filter_map(|(term, start)| Some((term, start?))).collect();
        analyzer.visit(text, |terms| {
            let met =
                prefixes.iter().filter(|(_, start)| terms.iter().any(|t| t.starts_with(start)));
            found.extend(met.map(|(term, _)| (length, *term)));
            let known = |term: &&str| self.terms.binary_search_by(|own| (**own).cmp(*term)).ok();
            found.extend(terms.iter().filter_map(known).map(|term| (length, term)));
            length += 1;
        });
        found.sort_unstable();
        let stands_at = |(place, word): (u32, &Vec<usize>)| {
            word.iter().any(|&term| found.binary_search(&(place, term)).is_ok())
        };
        let count = |phrase: &Vec<Vec<usize>>| {
            let starts = found.chunk_by(|a, b| a.0 == b.0).map(|word| word[0].0);
            starts.filter(|&start| (start..).zip(phrase).all(stands_at)).count() as u32
        };
        (length, self.phrases.iter().map(count).collect())
    }

    pub fn is_met_by(&self, counts: &[u32]) -> bool {
        self.alternatives.iter().any(|all| all.iter().all(|&phrase| counts[phrase] > 0))
    }
}

/// What stands between spaces in a query, or between quotes.
struct Item<'a> {
    text: &'a str,
    is_quoted: bool,
    /// Whether [`ANY_ENDING`] follows it.
    is_prefix: bool,
}

impl Item<'_> {
    fn operator(&self) -> Option<&str> {
        let is_bare = !(self.is_quoted || self.is_prefix);
        Some(self.text).filter(|text| is_bare && matches!(*text, "AND" | "OR" | "NOT"))
    }

    fn words(&self, analyzer: &mut Analyzer) -> Result<Phrase> {
        let mut words = Phrase::new();
        analyzer.visit(self.text, |terms| words.push(terms.iter().map(|&t| t.into()).collect()));
        if let Some(last) = words.last_mut().filter(|_| self.is_prefix) {
            // The start of a word may have another stem than the whole, so it also counts as it is.
            let mut plain = String::new();
            Analyzer::new("")?.visit(self.text, |terms| terms[0].clone_into(&mut plain));
            if !last.contains(&plain) {
                last.push(plain);
            }
            last.iter_mut().for_each(|term| term.push(ANY_ENDING));
        }
        Ok(words)
    }
}

/// A quote that is not closed reaches to the end.
fn items(text: &str) -> Vec<Item<'_>> {
    let (mut items, mut stretches) = (Vec::new(), text.split('"').peekable());
    while let Some(unquoted) = stretches.next() {
        items.extend(unquoted.split_whitespace().map(|written| {
            let text = written.trim_end_matches(ANY_ENDING);
            Item { text, is_quoted: false, is_prefix: text != written }
        }));
        if let Some(text) = stretches.next() {
            let is_prefix = stretches
                .peek()
                .map_or(text.ends_with(ANY_ENDING), |after| after.starts_with(ANY_ENDING));
            items.push(Item { text, is_quoted: true, is_prefix });
        }
    }
    items
}

/// Whether other search engines read `term` as more than its words.
fn is_foreign_operator(term: &str) -> bool {
    let negated =
        term.strip_prefix(['-', '!']).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    negated || term.contains(['(', ')']) || term == "|"
}

/// The phrases of each alternative.
fn alternatives(text: &str, analyzer: &mut Analyzer) -> Result<Vec<Vec<Phrase>>, String> {
    if text.matches('"').count() % 2 == 1 {
        return Err("has a quote that is not closed".into());
    }
    let items = items(text);
    let (mut done, mut phrases, mut joiner) = (Vec::new(), Vec::new(), None);
    let dangling = |joiner: &str| format!("needs a word on each side of {joiner}");
    for item in &items {
        match item.operator() {
            Some("NOT") => return Err("cannot use NOT; write AND NOT matches(…) in SQL".into()),
            Some(word) => {
                if phrases.is_empty() || joiner.replace(word).is_some() {
                    return Err(dangling(word));
                }
                if word == "OR" {
                    done.push(std::mem::take(&mut phrases));
                }
            }
            None if !item.is_quoted && is_foreign_operator(item.text) => {
                return Err(format!(
                    "cannot use {}: there are no brackets or negation; put it in double quotes to find its words",
                    item.text
                ));
            }
            None => {
                let words = item.words(analyzer).map_err(|error| error.to_string())?;
                if !words.is_empty() {
                    phrases.push(words);
                    joiner = None;
                }
            }
        }
    }
    match joiner {
        Some(word) => Err(dangling(word)),
        None if phrases.is_empty() => Err("has no words".into()),
        None => Ok(done.into_iter().chain([phrases]).collect()),
    }
}

/// The counts that BM25 needs. They are of live rows only, so that a score does not depend on how
/// far merges have come.
#[derive(Default)]
pub(crate) struct Statistics {
    pub rows: u64,
    pub words: u64,
    /// For each phrase of a query.
    pub rows_with: Vec<u64>,
}

impl AddAssign<&Self> for Statistics {
    fn add_assign(&mut self, other: &Self) {
        (self.rows, self.words) = (self.rows + other.rows, self.words + other.words);
        self.rows_with.resize(self.rows_with.len().max(other.rows_with.len()), 0);
        self.rows_with.iter_mut().zip(&other.rows_with).for_each(|(sum, more)| *sum += more);
    }
}

pub(crate) struct Scorer {
    /// For each phrase. A rare one weighs more.
    weights: Vec<f64>,
    mean_length: f64,
}

impl Scorer {
    pub fn new(table: &Statistics) -> Self {
        let rows = table.rows as f64;
        let weight = |&with: &u64| ((rows - with as f64 + 0.5) / (with as f64 + 0.5)).ln_1p();
        Self {
            weights: table.rows_with.iter().map(weight).collect(),
            mean_length: table.words.max(1) as f64 / rows.max(1.0),
        }
    }

    /// The score of a row of `length` words that has each phrase `counts` times.
    pub fn score(&self, length: u32, counts: &[u32]) -> f64 {
        let damping = K1 * (1.0 - B + B * f64::from(length) / self.mean_length);
        self.weights.iter().zip(counts).fold(0.0, |score, (weight, &count)| {
            score + weight * f64::from(count) * (K1 + 1.0) / (f64::from(count) + damping)
        })
    }
}
