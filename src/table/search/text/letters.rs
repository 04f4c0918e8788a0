//! What Unicode says about text: where its words are, and which spellings are one.
//!
//! ```text
//! "Crème ｶﾒﾗ"   normalize   "crème カメラ"   words   crème カ メ ラ   without_accents   creme カ メ ラ
//! ```

use std::borrow::Cow;

use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use icu_properties::props::{
    Alphabetic, DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, LineBreak, Script,
};
use icu_properties::{CodePointMapData, CodePointSetData};

const ZERO_WIDTH_SPACE: char = '\u{200B}';
const ZERO_WIDTH_NON_JOINER: char = '\u{200C}';
/// Stretches an Arabic word, and means nothing.
const TATWEEL: char = '\u{640}';
const GRAVE: char = '\u{300}';
const ACUTE: char = '\u{301}';
const DIAERESIS: char = '\u{308}';
const HAMZA_ABOVE: char = '\u{654}';
/// Case folding would turn this Greek accent into a letter.
const IOTA_SUBSCRIPT: char = '\u{345}';
const ALEF: char = '\u{627}';
const ALEF_WASLA: char = '\u{671}';

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// A letter or a digit.
    Letter,
    /// A combining mark, which belongs to the letter before it.
    Mark,
    Other,
}

fn class(c: char) -> Class {
    if c.is_ascii() {
        return if c.is_ascii_alphanumeric() { Class::Letter } else { Class::Other };
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    if GeneralCategoryGroup::Mark.contains(category) {
        Class::Mark
    } else if GeneralCategoryGroup::Number.contains(category)
        || CodePointSetData::new::<Alphabetic>().contains(c)
    {
        Class::Letter
    } else {
        Class::Other
    }
}

fn script(c: char) -> Script {
    CodePointMapData::<Script>::new().get(c)
}

/// Whether no space need stand between words that have this letter: those of Chinese, Japanese,
/// Thai, Lao, Khmer and Burmese, and of Korean, which joins particles to its words.
fn stands_alone(letter: char) -> bool {
    !letter.is_ascii()
        && matches!(
            CodePointMapData::<LineBreak>::new().get(letter),
            LineBreak::Ideographic
                | LineBreak::ConditionalJapaneseStarter
                | LineBreak::Nonstarter
                | LineBreak::ComplexContext
                | LineBreak::H2
                | LineBreak::H3
                | LineBreak::JL
        )
}

/// `text` in one case and in Unicode's form NFKC, with no invisible characters.
pub(super) fn normalize(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let ignorable = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let (mut visible, mut previous) = (String::with_capacity(text.len()), ' ');
    for c in text.chars() {
        match c {
            _ if c.is_ascii() => visible.push(c),
            ZERO_WIDTH_SPACE => visible.push(' '),
            // Persian has it where others write a space.
            ZERO_WIDTH_NON_JOINER if script(previous) == Script::Arabic => visible.push(' '),
            _ if c == TATWEEL || ignorable.contains(c) => {}
            // NFKC would make `Silt™` the word `silttm`, and `5½` the numbers 51 and 2.
            _ if class(c) == Class::Other => visible.push(' '),
            '¼'..='¾' | '⅐'..='⅟' => visible.extend([' ', c, ' ']),
            _ => visible.push(c),
        }
        previous = c;
    }
    let apart = DecomposingNormalizerBorrowed::new_nfkd().normalize(&visible);
    // Without its dot, the Turkish `İ` folds to a plain `i`.
    let apart = apart.replace(IOTA_SUBSCRIPT, "").replace("I\u{307}", "I");
    let folded = CaseMapper::new().fold_string(&apart);
    ComposingNormalizerBorrowed::new_nfkc().normalize(&folded).into_owned()
}

/// Calls `visit` with each run of letters and digits, marks included. A letter that
/// [stands alone](stands_alone) is a word of its own, so a run of those in a query is a phrase.
pub(super) fn words(text: &str, mut visit: impl FnMut(&str)) {
    let (mut start, mut is_full) = (None, false);
    for (at, c) in text.char_indices() {
        let class = class(c);
        if class == Class::Mark {
            continue;
        }
        let is_alone = class == Class::Letter && stands_alone(c);
        if let Some(start) = start.take_if(|_| class == Class::Other || is_alone || is_full) {
            visit(&text[start..at]);
        }
        if class == Class::Letter {
            start.get_or_insert(at);
            is_full = is_alone;
        }
    }
    if let Some(start) = start {
        visit(&text[start..]);
    }
}

/// Whether writers often leave `mark` off `letter`. Elsewhere a mark makes another word, as a
/// vowel sign does in Hindi, a tone mark in Thai, or the breve of the Russian `й`.
fn is_optional(mark: char, letter: char) -> bool {
    match script(letter) {
        Script::Latin | Script::Greek | Script::Hebrew | Script::Syriac => true,
        Script::Arabic => mark != HAMZA_ABOVE || letter == ALEF,
        Script::Cyrillic => match mark {
            // These show the stress, except in the Macedonian letters `ѓ` and `ќ`.
            GRAVE | ACUTE => !matches!(letter, 'г' | 'к'),
            DIAERESIS => letter == 'е',
            _ => false,
        },
        _ => letter.is_ascii_digit(),
    }
}

/// A normalized word without its [optional](is_optional) marks.
pub(super) fn without_accents(word: &str) -> Cow<'_, str> {
    if word.is_ascii() {
        return word.into();
    }
    let mut letter = ' ';
    let apart = DecomposingNormalizerBorrowed::new_nfd().normalize_iter(word.chars());
    let kept = apart.map(|c| if c == ALEF_WASLA { ALEF } else { c }).filter(|&c| {
        let is_mark = class(c) == Class::Mark;
        if !is_mark {
            letter = c;
        }
        !(is_mark && is_optional(c, letter))
    });
    ComposingNormalizerBorrowed::new_nfc().normalize_iter(kept).collect::<String>().into()
}

/// Tells the versions of Unicode apart, since each adds letters. ICU has no number for its data.
pub(super) fn unicode_fingerprint() -> impl Iterator<Item = u8> {
    let letters = CodePointSetData::new::<Alphabetic>().iter_ranges();
    letters.flat_map(|range| [*range.start(), *range.end()]).flat_map(u32::to_le_bytes)
}
