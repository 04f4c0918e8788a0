//! Cutting text into the words that an index holds and a query looks for.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, SimpleTokenizer, Stemmer, TextAnalyzer,
};

use crate::{Error, Result};

/// Words that differ only after this many bytes are one word.
const MAX_WORD_BYTES: usize = 1024;

const LANGUAGES: [Language; 18] = {
    use Language::*;
    [
        Arabic, Danish, Dutch, English, Finnish, French, German, Greek, Hungarian, Italian,
        Norwegian, Portuguese, Romanian, Russian, Spanish, Swedish, Tamil, Turkish,
    ]
};

/// Gives the runs of letters and digits, in lower case, stemmed, and without accents.
#[derive(Clone)]
pub(crate) struct Analyzer(TextAnalyzer);

impl Analyzer {
    /// `stemmer` is a language in lower case, or empty for none.
    pub fn new(stemmer: &str) -> Result<Self> {
        let lowered = TextAnalyzer::builder(SimpleTokenizer::default()).filter(LowerCaser);
        if stemmer.is_empty() {
            return Ok(Self(lowered.filter(AsciiFoldingFilter).build()));
        }
        let names = LANGUAGES.map(|language| format!("{language:?}").to_lowercase());
        let found = names.iter().position(|name| name == stemmer).ok_or_else(|| {
            Error::invalid(format!("stemmer '{stemmer}' is not one of {}", names.join(", ")))
        })?;
        Ok(Self(lowered.filter(Stemmer::new(LANGUAGES[found])).filter(AsciiFoldingFilter).build()))
    }

    pub(super) fn visit(&mut self, text: &str, mut visit: impl FnMut(&str)) {
        let text = prepare(text);
        let mut tokens = self.0.token_stream(&text);
        while let Some(token) = tokens.next() {
            if !token.text.is_empty() {
                visit(&token.text[..token.text.floor_char_boundary(MAX_WORD_BYTES)]);
            }
        }
    }
}

/// Gives each letter one spelling, and sets apart the characters of scripts that use no spaces.
/// A run of those in a query is then a phrase.
fn prepare(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut prepared = String::with_capacity(text.len());
    for letter in ComposingNormalizerBorrowed::new_nfc().normalize(text).chars() {
        match letter {
            'ς' => prepared.push('σ'),
            'İ' => prepared.push('I'),
            // Thai and Lao, kana, and Han.
            '\u{0E00}'..='\u{0EFF}'
            | '\u{3040}'..='\u{30FF}'
            | '\u{3400}'..='\u{9FFF}'
            | '\u{F900}'..='\u{FAFF}'
            | '\u{20000}'..='\u{3FFFF}' => prepared.extend([' ', letter, ' ']),
            other => prepared.push(other),
        }
    }
    prepared.into()
}
