//! Answering a text query for one piece, from its part or by reading every row.

use std::sync::Arc;

use arrow::array::AsArray;
use roaring::RoaringBitmap;

use super::dead::PlacedPiece;
use crate::catalog::SearchIndex;
use crate::error::Result;
use crate::interrupt;
use crate::table::index::LoadedPart;
use crate::table::layer::{Location, MemtablePart, Piece};
use crate::table::search::{
    ANY_ENDING, Analyzer, Pairs, Postings, Scorer, Statistics, TextQuery, count_by_row,
};
use crate::value::Field;

/// The live rows of a piece that match a query.
pub(crate) struct Matches {
    pub positions: Vec<u32>,
    pub statistics: Statistics,
    /// For each of `positions`.
    lengths: Vec<u32>,
    /// For each phrase, the live rows that have it, and how often.
    counts: Vec<Pairs>,
}

impl Matches {
    /// Each of `positions` with its score.
    pub fn scores(&self, scorer: &Scorer) -> impl Iterator<Item = (f64, u32)> {
        let mut rest: Vec<_> = self.counts.iter().map(|rows| rows.iter().peekable()).collect();
        let mut counts = vec![0; rest.len()];
        self.positions.iter().zip(&self.lengths).map(move |(&position, &length)| {
            for (count, rest) in counts.iter_mut().zip(&mut rest) {
                while rest.next_if(|(row, _)| *row < position).is_some() {}
                *count = rest.next_if(|(row, _)| *row == position).map_or(0, |found| found.1);
            }
            (scorer.score(length, &counts), position)
        })
    }
}

/// `None` if the piece is a file with no part that can be used.
pub(crate) fn find(
    placed: &PlacedPiece,
    index: &SearchIndex,
    query: &TextQuery,
) -> Result<Option<Matches>> {
    let (rows, dead) = (placed.piece.rows(), placed.dead_rows()?);
    let search = |postings: &dyn Postings| find_in(postings, rows, &dead, query).map(Some);
    match &placed.piece {
        Piece::File(file) => match file.search_part(index)?.as_deref() {
            Some(LoadedPart::Text(segment)) => search(segment),
            _ => Ok(None),
        },
        Piece::Memtable(prefix) => prefix.with_search_part(index, |part| match part {
            MemtablePart::Text(postings) => search(postings),
            MemtablePart::Vectors(_) => Ok(None),
        }),
    }
}

/// The `count` best matches in all of a table's `pieces`, best first, each with its score. `None`
/// if a file has no part that can be used.
pub(crate) fn best<'a>(
    pieces: &'a [PlacedPiece],
    index: &SearchIndex,
    query: &TextQuery,
    count: usize,
) -> Result<Option<Vec<(f64, Location<'a>)>>> {
    let found = pieces.iter().map(|piece| find(piece, index, query));
    let Some(found) = found.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
    let mut total = Statistics::default();
    found.iter().for_each(|matches| total += &matches.statistics);
    let (scorer, mut hits) = (Scorer::new(&total), Vec::new());
    for (piece, matches) in found.iter().enumerate() {
        hits.extend(matches.scores(&scorer).map(|(score, row)| (score, (piece, row))));
    }
    let order =
        |a: &(f64, (usize, u32)), b: &(f64, (usize, u32))| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if count < hits.len() {
        hits.select_nth_unstable_by(count, order);
        hits.truncate(count);
    }
    hits.sort_unstable_by(order);
    Ok(Some(
        hits.into_iter()
            .map(|(score, (piece, row))| (score, pieces[piece].piece.locate(row)))
            .collect(),
    ))
}

/// The matches among the first `rows` rows of `postings` that are not `dead`.
fn find_in(
    postings: &dyn Postings,
    rows: u32,
    dead: &Arc<RoaringBitmap>,
    query: &TextQuery,
) -> Result<Matches> {
    let mut counts = Vec::new();
    for phrase in &query.phrases {
        let words = phrase.iter().map(|word| terms_of(postings, query, word));
        let words = words.collect::<Result<Vec<_>>>()?;
        let mut found = count_phrase(postings, &words)?;
        found.retain(|&(row, _)| row < rows && !dead.contains(row));
        counts.push(found);
    }
    let mut positions = Vec::new();
    for all in &query.alternatives {
        positions.extend(rows_in_all(all.iter().map(|&phrase| &counts[phrase]).collect()));
    }
    // The alternatives are sorted runs, which this sort merges.
    positions.sort();
    positions.dedup();
    let length = |row: u32| postings.lengths().get(row as usize).copied().unwrap_or(0);
    let statistics = Statistics {
        rows: u64::from(rows).saturating_sub(dead.len()),
        words: postings.words_in(rows).saturating_sub(postings.words_of(dead)),
        rows_with: counts.iter().map(|rows| rows.len() as u64).collect(),
    };
    let lengths = positions.iter().map(|&row| length(row)).collect();
    Ok(Matches { positions, statistics, lengths, counts })
}

/// The terms that one `word` of `query` stands for.
fn terms_of(postings: &dyn Postings, query: &TextQuery, word: &[usize]) -> Result<Vec<String>> {
    let mut terms = Vec::new();
    for term in word.iter().map(|&term| &query.terms[term]) {
        match term.strip_suffix(ANY_ENDING) {
            Some(prefix) => terms.extend(postings.starting_with(prefix)?),
            None => terms.push(term.clone()),
        }
    }
    Ok(terms)
}

/// The rows that have the phrase `words`, each with how often. Each word is given as its terms.
fn count_phrase(postings: &dyn Postings, words: &[Vec<String>]) -> Result<Pairs> {
    if let [word] = words
        && let [term] = &word[..]
    {
        return postings.counts(term);
    }
    let rows_with = words.iter().map(|word| of_any_term(word, |term| postings.counts(term)));
    let mut rows = rows_in_all(rows_with.collect::<Result<Vec<_>>>()?.iter().collect());
    rows.dedup();
    let places = |word: &[String]| of_any_term(word, |term| postings.places(term, &rows));
    let mut starts = places(&words[0])?;
    for (offset, word) in (1..).zip(&words[1..]) {
        let mut places = places(word)?.into_iter().peekable();
        starts.retain(|&(row, start)| {
            let wanted = (row, start + offset);
            while places.next_if(|place| *place < wanted).is_some() {}
            places.peek() == Some(&wanted)
        });
    }
    Ok(count_by_row(&starts))
}

/// The pairs that `read` gives for any of `terms`, in order, each once.
fn of_any_term(terms: &[String], read: impl Fn(&str) -> Result<Pairs>) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    for term in terms {
        interrupt::check()?;
        pairs.extend(read(term)?);
    }
    // The terms give sorted runs, which this sort merges.
    pairs.sort();
    pairs.dedup();
    Ok(pairs)
}

fn rows_in_all(mut lists: Vec<&Pairs>) -> Vec<u32> {
    lists.sort_by_key(|list| list.len());
    let mut rows: Vec<u32> = lists[0].iter().map(|(row, _)| *row).collect();
    for list in &lists[1..] {
        let mut rest = list.iter().map(|(row, _)| *row).peekable();
        rows.retain(|row| {
            while rest.next_if(|other| other < row).is_some() {}
            rest.peek() == Some(row)
        });
    }
    rows
}

/// The statistics of a piece that has no part.
pub(crate) fn count_by_scan(
    placed: &PlacedPiece,
    field: &Field,
    query: &TextQuery,
    analyzer: &mut Analyzer,
) -> Result<Statistics> {
    let dead = placed.dead_rows()?;
    let mut total = Statistics { rows_with: vec![0; query.phrases.len()], ..Statistics::default() };
    for (block, rows) in placed.piece.blocks()?.into_iter().enumerate() {
        let texts = placed.piece.read(block, rows.len(), &[field])?.remove(0);
        for (_, text) in rows.zip(texts.as_string_view()).filter(|(row, _)| !dead.contains(*row)) {
            let (length, counts) = query.count(text.unwrap_or_default(), analyzer);
            (total.rows, total.words) = (total.rows + 1, total.words + u64::from(length));
            total.rows_with.iter_mut().zip(counts).for_each(|(sum, n)| *sum += u64::from(n > 0));
        }
    }
    Ok(total)
}
