//! Where each term occurs in a piece: in a tantivy segment for a file, in a map for a memtable.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use roaring::RoaringBitmap;
use tantivy::directory::{Directory, RamDirectory};
use tantivy::postings::Postings as _;
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager};
use tantivy::{
    DocSet, Index, InvertedIndexReader, SegmentReader, SingleSegmentIndexWriter, TantivyDocument,
    TantivyError, Term,
};

use super::words::Analyzer;
use crate::error::{Error, Result};
use crate::proto::TextPart;

/// The only field of a segment.
const WORDS: Field = Field::from_field_id(0);
const TOKENIZER: &str = "terms";
/// Sizes tantivy's first table of words, which grows as it must.
const WRITER_BYTES: usize = 1 << 20;

/// Rows in order, each with a number.
pub(crate) type Pairs = Vec<(u32, u32)>;

pub(crate) trait Postings {
    /// The number of words in each row.
    fn lengths(&self) -> &[u32];
    /// The sum of the first `rows` lengths.
    fn words_in(&self, rows: u32) -> u64;
    /// The sum of the lengths of `rows`.
    fn words_of(&self, rows: &Arc<RoaringBitmap>) -> u64 {
        sum_of(self.lengths(), rows)
    }
    /// The terms that start with `prefix`.
    fn starting_with(&self, prefix: &str) -> Result<Vec<String>>;
    /// The rows that have `term`, each with how often.
    fn counts(&self, term: &str) -> Result<Pairs>;
    /// Each place of `term` in `rows`, which are in order. It may give those in other rows too.
    fn places(&self, term: &str, rows: &[u32]) -> Result<Pairs>;
}

fn sum_of(lengths: &[u32], rows: &RoaringBitmap) -> u64 {
    rows.iter().filter_map(|row| lengths.get(row as usize)).map(|&length| u64::from(length)).sum()
}

pub(crate) struct SegmentBuilder {
    analyzer: Analyzer,
    directory: RamDirectory,
    writer: SingleSegmentIndexWriter,
    lengths: Vec<u32>,
}

impl SegmentBuilder {
    pub fn new(analyzer: Analyzer) -> Result<Self> {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(TOKENIZER)
            .set_fieldnorms(false)
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let mut schema = Schema::builder();
        schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
        let directory = RamDirectory::create();
        let tokenizers = TokenizerManager::new();
        tokenizers.register(TOKENIZER, Analyzed::default());
        let writer = Index::builder()
            .tokenizers(tokenizers)
            .schema(schema.build())
            .single_segment_index_writer(directory.clone(), WRITER_BYTES)
            .map_err(Error::internal)?;
        Ok(Self { analyzer, directory, writer, lengths: Vec::new() })
    }

    pub fn add(&mut self, text: &str) -> Result<()> {
        let (mut words, mut length) = (String::with_capacity(text.len() + 1), 0);
        self.analyzer.visit(text, |terms| {
            for (i, term) in terms.iter().enumerate() {
                words.push_str(term);
                words.push(if i + 1 < terms.len() { TERM_END } else { WORD_END });
            }
            length += 1;
        });
        self.lengths.push(length);
        let mut document = TantivyDocument::new();
        document.add_text(WORDS, words);
        self.writer.add_document(document).map_err(Error::internal)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        let index = self.writer.finalize().map_err(Error::internal)?;
        let mut part = TextPart { lengths: self.lengths, ..TextPart::default() };
        for path in index.directory().list_managed_files() {
            let bytes = self.directory.atomic_read(&path).map_err(Error::internal)?;
            part.files.insert(path.display().to_string(), bytes);
        }
        Ok(part.encode_to_vec())
    }
}

const TERM_END: char = '\t';
const WORD_END: char = ' ';

/// Hands tantivy a text that is cut into terms already. The terms of one word share its place.
#[derive(Clone, Default)]
struct Analyzed(Token);

struct Terms<'a> {
    rest: &'a str,
    place: usize,
    token: &'a mut Token,
}

impl Tokenizer for Analyzed {
    type TokenStream<'a> = Terms<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Terms<'a> {
        self.0.reset();
        Terms { rest: text, place: 0, token: &mut self.0 }
    }
}

impl TokenStream for Terms<'_> {
    fn advance(&mut self) -> bool {
        let Some(end) = self.rest.find([TERM_END, WORD_END]) else { return false };
        self.token.text.replace_range(.., &self.rest[..end]);
        self.token.position = self.place;
        self.place += usize::from(self.rest[end..].starts_with(WORD_END));
        self.rest = &self.rest[end + 1..];
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

pub(crate) struct TextSegment {
    words: Arc<InvertedIndexReader>,
    lengths: Vec<u32>,
    total: u64,
    /// The last argument of `words_of`, and its result. A file's dead rows seldom change.
    last_sum: Mutex<(Arc<RoaringBitmap>, u64)>,
}

impl TextSegment {
    pub fn load(bytes: &[u8], rows: u32) -> Result<Self, String> {
        let part = TextPart::decode(bytes).map_err(|error| error.to_string())?;
        let open = || {
            let directory = RamDirectory::create();
            for (name, bytes) in &part.files {
                directory.atomic_write(Path::new(name), bytes)?;
            }
            let segments = Index::open(directory)?.searchable_segments()?;
            let whole = segments.iter().find(|segment| segment.meta().max_doc() == rows);
            let words = whole.map(|segment| SegmentReader::open(segment)?.inverted_index(WORDS));
            words.transpose()
        };
        match open().map_err(|error: TantivyError| error.to_string())? {
            Some(words) if part.lengths.len() == rows as usize => {
                let total = part.lengths.iter().copied().map(u64::from).sum();
                Ok(Self { words, lengths: part.lengths, total, last_sum: Mutex::default() })
            }
            _ => Err("it does not index its data file".into()),
        }
    }
}

impl Postings for TextSegment {
    fn words_of(&self, rows: &Arc<RoaringBitmap>) -> u64 {
        let mut last = self.last_sum.lock();
        if !Arc::ptr_eq(&last.0, rows) {
            *last = (rows.clone(), sum_of(&self.lengths, rows));
        }
        last.1
    }

    fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    fn words_in(&self, _: u32) -> u64 {
        self.total
    }

    fn starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let mut stream =
            self.words.terms().range().ge(prefix).into_stream().map_err(Error::internal)?;
        let mut terms = Vec::new();
        while stream.advance() && stream.key().starts_with(prefix.as_bytes()) {
            terms.push(String::from_utf8_lossy(stream.key()).into());
        }
        Ok(terms)
    }

    fn counts(&self, term: &str) -> Result<Pairs> {
        let term = Term::from_field_text(WORDS, term);
        let blocks = self.words.read_block_postings(&term, IndexRecordOption::WithFreqs);
        let Some(mut block) = blocks.map_err(Error::internal)? else { return Ok(Pairs::new()) };
        let mut counts = Pairs::with_capacity(block.doc_freq() as usize);
        while !block.docs().is_empty() {
            counts.extend(block.docs().iter().copied().zip(block.freqs().iter().copied()));
            block.advance();
        }
        Ok(counts)
    }

    fn places(&self, term: &str, rows: &[u32]) -> Result<Pairs> {
        let term = Term::from_field_text(WORDS, term);
        let postings = self.words.read_postings(&term, IndexRecordOption::WithFreqsAndPositions);
        let Some(mut postings) = postings.map_err(Error::internal)? else {
            return Ok(Pairs::new());
        };
        let (mut places, mut in_row, mut rest) = (Pairs::new(), Vec::new(), rows);
        while let [row, later @ ..] = rest {
            let next = if postings.doc() < *row { postings.seek(*row) } else { postings.doc() };
            if next == *row {
                postings.positions(&mut in_row);
                places.extend(in_row.iter().map(|&place| (next, place)));
                rest = later;
            } else {
                // Each of a prefix's many terms is in few of the rows.
                rest = &later[later.partition_point(|row| *row < next)..];
            }
        }
        Ok(places)
    }
}

/// A memtable's part. A tantivy segment cannot grow, and this must with every commit.
#[derive(Default)]
pub(crate) struct MemtablePostings {
    places: HashMap<String, Pairs>,
    lengths: Vec<u32>,
    /// The sum of the lengths through each row.
    totals: Vec<u64>,
    pub bytes: usize,
}

impl MemtablePostings {
    pub fn add(&mut self, text: &str, analyzer: &mut Analyzer) {
        let (row, mut place) = (self.lengths.len() as u32, 0);
        analyzer.visit(text, |terms| {
            for &term in terms {
                match self.places.get_mut(term) {
                    Some(places) => places.push((row, place)),
                    None => {
                        self.places.insert(term.into(), vec![(row, place)]);
                        self.bytes += term.len() + 80;
                    }
                }
                self.bytes += 12;
            }
            place += 1;
        });
        self.totals.push(self.words_in(row) + u64::from(place));
        self.lengths.push(place);
        self.bytes += 12;
    }

    fn of(&self, term: &str) -> &[(u32, u32)] {
        self.places.get(term).map_or(&[], Vec::as_slice)
    }
}

impl Postings for MemtablePostings {
    fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    fn words_in(&self, rows: u32) -> u64 {
        self.totals[..rows as usize].last().copied().unwrap_or(0)
    }

    fn starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.places.keys().filter(|term| term.starts_with(prefix)).cloned().collect())
    }

    fn counts(&self, term: &str) -> Result<Pairs> {
        Ok(count_by_row(self.of(term)))
    }

    fn places(&self, term: &str, _: &[u32]) -> Result<Pairs> {
        Ok(self.of(term).to_vec())
    }
}

pub(crate) fn count_by_row(places: &[(u32, u32)]) -> Pairs {
    places.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.len() as u32)).collect()
}
