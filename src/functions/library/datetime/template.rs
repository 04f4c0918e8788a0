//! The templates of `to_char`, `to_date` and `to_timestamp`, such as `YYYY-MM-DD HH24:MI`.

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::functions::batch::Batch;
use crate::value::Value;

/// Each pattern comes before those that it starts with.
const PATTERNS: [&str; 54] = [
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY",
    "IY", "I", "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS",
    "SSSS", "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY", "Y",
];

pub(super) const ROMAN_MONTHS: [&str; 12] =
    ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Case {
    Upper,
    Capitalized,
    Lower,
}

impl Case {
    pub fn apply(self, capitalized: &str) -> String {
        match self {
            Self::Upper => capitalized.to_uppercase(),
            Self::Capitalized => capitalized.into(),
            Self::Lower => capitalized.to_lowercase(),
        }
    }
}

pub(super) enum Piece {
    /// A space or ASCII punctuation, outside quotes.
    Separator(char),
    Literal(char),
    Field(Field),
}

pub(super) struct Field {
    /// One of `PATTERNS`.
    pub pattern: &'static str,
    pub case: Case,
    /// False after `FM`.
    pub padded: bool,
    /// The case of a `TH` that follows.
    pub ordinal: Option<Case>,
}

/// Runs `body` with each row's first argument and its template, which is the second.
pub(super) fn with_template(
    batch: &Batch,
    body: impl Fn(&Value, &[Piece]) -> Result<Value>,
) -> Result<ArrayRef> {
    let shared = batch.constant(1).map(|template| parse(&template.to_string()));
    batch.map_rows(|args| match &shared {
        Some(pieces) => body(&args[0], pieces),
        None => body(&args[0], &parse(&args[1].to_string())),
    })
}

fn parse(mut template: &str) -> Vec<Piece> {
    let (mut pieces, mut quoted) = (Vec::new(), false);
    loop {
        if !quoted && let Some(field) = take_field(&mut template) {
            pieces.push(Piece::Field(field));
            continue;
        }
        let mut chars = template.chars();
        match chars.next() {
            None => return pieces,
            Some('"') => quoted = !quoted,
            Some('\\') if quoted || chars.as_str().starts_with('"') => {
                pieces.extend(chars.next().map(Piece::Literal))
            }
            Some(c) if !quoted && c.is_ascii() && !c.is_ascii_alphanumeric() => {
                pieces.push(Piece::Separator(c))
            }
            Some(c) => pieces.push(Piece::Literal(c)),
        }
        template = chars.as_str();
    }
}

fn take_field(template: &mut &str) -> Option<Field> {
    let mut rest = *template;
    let padded = take_word(&mut rest, "FM").or_else(|| take_word(&mut rest, "TM")).is_none();
    let (pattern, case) =
        PATTERNS.iter().find_map(|word| Some((*word, take_word(&mut rest, word)?)))?;
    let ordinal = take_word(&mut rest, "TH");
    // PostgreSQL takes the suffix for spelling a number out, and writes digits all the same.
    take_word(&mut rest, "SP");
    *template = rest;
    Some(Field { pattern, case, padded, ordinal })
}

/// Takes `word` in capitals or small letters. The name of a month or day may also be capitalized.
fn take_word(text: &mut &str, word: &str) -> Option<Case> {
    let (written, rest) =
        text.split_at_checked(word.len()).filter(|(w, _)| w.eq_ignore_ascii_case(word))?;
    let case = match written {
        "Month" | "Mon" | "Day" | "Dy" => Case::Capitalized,
        _ if written == word => Case::Upper,
        _ if written == word.to_ascii_lowercase() => Case::Lower,
        _ => return None,
    };
    *text = rest;
    Some(case)
}
