//! Cutting text into the words that an index holds and a query looks for.
//!
//! A word is known by its *terms*, and two words match if they share one. Most have one term. But
//! a stemmer needs accents to know an ending, and accents must not count. So a word is stemmed both
//! as it is written and without its accents, and keeps both stems if they differ:
//!
//! ```text
//! université    univers, universit
//! universel     univers
//! universite             universit
//! ```

use std::borrow::Cow;

use frostem::{Algorithm, Stemmer};
use tantivy::tokenizer::{AsciiFoldingFilter, LowerCaser, RawTokenizer, TextAnalyzer};

use super::letters;
use crate::error::{Error, Result};

/// Raise this with any change to the terms that a text gives. Stored parts are then built again.
const REVISION: u8 = 2;
/// frostem changes its algorithms in minor releases, so `Cargo.toml` holds it to this one.
const STEMMER_VERSION: &str = "1.20260821";

/// Words that differ only after this many bytes are one word.
const MAX_WORD_BYTES: usize = 1024;

const LANGUAGES: [Algorithm; 18] = {
    use Algorithm::*;
    [
        Arabic, Danish, Dutch, English, Finnish, French, German, Greek, Hungarian, Italian,
        Norwegian, Portuguese, Romanian, Russian, Spanish, Swedish, Tamil, Turkish,
    ]
};

/// Common endings that are always accented, and that the stemmer knows only so.
const ACCENTED_ENDINGS: [(Algorithm, &str, &str); 6] = [
    (Algorithm::French, "ee", "ée"),
    (Algorithm::French, "ees", "ées"),
    (Algorithm::French, "iere", "ière"),
    (Algorithm::French, "ieres", "ières"),
    (Algorithm::Portuguese, "cao", "ção"),
    (Algorithm::Portuguese, "coes", "ções"),
];

pub(crate) struct Analyzer {
    stemmer: Option<Stemmer>,
    /// Spells the Latin letters that Unicode does not take apart, such as `ø` and `æ`, in ASCII.
    to_ascii: Option<TextAnalyzer>,
}

impl Analyzer {
    /// `stemmer` is a language in lower case, or empty for none.
    pub fn new(stemmer: &str) -> Result<Self> {
        let language = LANGUAGES.into_iter().find(|language| language.name() == stemmer);
        if language.is_none() && !stemmer.is_empty() {
            let names = LANGUAGES.map(Algorithm::name).join(", ");
            return Err(Error::invalid(format!("stemmer '{stemmer}' is not one of {names}")));
        }
        Ok(Self { stemmer: language.map(Stemmer::new), to_ascii: None })
    }

    /// The versions of all that decides a text's terms: this code, Unicode and the stemmers.
    pub fn versions() -> Vec<u8> {
        let own = [REVISION].into_iter().chain(STEMMER_VERSION.bytes());
        own.chain(letters::unicode_fingerprint()).collect()
    }

    /// Calls `visit` with the terms of each word: one, or two that differ.
    pub fn visit(&mut self, text: &str, mut visit: impl FnMut(&[&str])) {
        letters::words(&letters::normalize(text), |word| {
            let word = &word[..word.floor_char_boundary(MAX_WORD_BYTES)];
            let plain = self.fold(word.into());
            let Some(stemmer) = self.stemmer else { return visit(&[&plain]) };
            let written = self.stem(stemmer, word);
            let restored = with_accented_ending(&plain, stemmer.algorithm());
            if restored == word {
                return visit(&[&written]);
            }
            match self.stem(stemmer, &restored) {
                same if same == written => visit(&[&written]),
                other => visit(&[&written, &other]),
            }
        });
    }

    /// A word that is all ending is its own stem.
    fn stem<'a>(&mut self, stemmer: Stemmer, word: &'a str) -> Cow<'a, str> {
        let stem = self.fold(stemmer.stem(word));
        if stem.is_empty() { self.fold(word.into()) } else { stem }
    }

    /// `word` without accents.
    fn fold<'a>(&mut self, word: Cow<'a, str>) -> Cow<'a, str> {
        if word.is_ascii() {
            return word;
        }
        let to_ascii = self.to_ascii.get_or_insert_with(|| {
            let whole = TextAnalyzer::builder(RawTokenizer::default());
            whole.filter(AsciiFoldingFilter).filter(LowerCaser).build()
        });
        let plain = letters::without_accents(&word);
        let mut tokens = to_ascii.token_stream(&plain);
        tokens.next().map(|token| token.text.clone()).unwrap_or_default().into()
    }
}

fn with_accented_ending(plain: &str, language: Algorithm) -> Cow<'_, str> {
    let mut endings = ACCENTED_ENDINGS.iter().filter(|(own, ..)| *own == language);
    let restored = endings
        .find_map(|(_, ending, accented)| Some([plain.strip_suffix(ending)?, accented].concat()));
    restored.map_or(plain.into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stemmers_version_is_the_only_one_that_cargo_may_choose() {
        let requirement = format!("frostem = {{ version = \"~{STEMMER_VERSION}.");
        assert!(include_str!("../../../../Cargo.toml").contains(&requirement));
    }

    /// If this fails, stored parts no longer fit the analyzer: raise `REVISION`.
    #[test]
    fn the_terms_are_those_of_this_revision() {
        let terms = |stemmer: &str, text: &str| {
            let mut words = Vec::new();
            Analyzer::new(stemmer).unwrap().visit(text, |terms| words.push(terms.join("/")));
            (REVISION, words.join(" "))
        };
        let text = "Ærø's İZMİR Straße Silt™ 5½ ﬁn ᾨδή ёж йод ｶﾞｽ 책을 น้อง हिंदी";
        let expected = "aero s izmir strasse silt 5 1 2 fin ωδη еж йод ガ ス 책 을 น้ อ ง हिंदी";
        assert_eq!(terms("", text), (2, expected.into()));
        assert_eq!(terms("french", "université aimee"), (2, "univers/universit aime/aim".into()));
    }
}
