//! The text of a `TSVECTOR`: words in order, each with its positions and their weights.
//!
//! ```text
//! rat:3 fat:2A,1 rat    ->    'fat':1,2A 'rat':3
//! ```

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

const MAX_POSITION: u32 = 16_383;
const MAX_POSITIONS_OF_WORD: usize = 256;
/// The lowest weight, which is not printed.
const DEFAULT_WEIGHT: char = 'D';

type Input<'a> = Peekable<Chars<'a>>;
/// The weight at each position.
type Positions = BTreeMap<u32, char>;

/// `text` as PostgreSQL prints it, or `None` if it is no `TSVECTOR`.
pub(crate) fn normalize(text: &str) -> Option<String> {
    let (mut input, mut words) = (text.chars().peekable(), BTreeMap::<String, Positions>::new());
    loop {
        while input.next_if(char::is_ascii_whitespace).is_some() {}
        if input.peek().is_none() {
            return Some(words.iter().map(print).collect::<Vec<_>>().join(" "));
        }
        let positions = words.entry(word(&mut input)?).or_default();
        if input.next_if_eq(&':').is_some() {
            read_positions(&mut input, positions)?;
        }
    }
}

fn word(input: &mut Input<'_>) -> Option<String> {
    let (is_quoted, mut word) = (input.next_if_eq(&'\'').is_some(), String::new());
    loop {
        let ends = |next: &char| next.is_ascii_whitespace() || *next == ':' && !word.is_empty();
        if !is_quoted && input.peek().is_none_or(ends) {
            return Some(word);
        }
        match input.next()? {
            '\\' => word.push(input.next()?),
            '\'' if is_quoted && input.next_if_eq(&'\'').is_none() => {
                return (!word.is_empty()).then_some(word);
            }
            other => word.push(other),
        }
    }
}

fn read_positions(input: &mut Input<'_>, positions: &mut Positions) -> Option<()> {
    loop {
        let digits: String = std::iter::from_fn(|| input.next_if(char::is_ascii_digit)).collect();
        let position = digits.parse::<u32>().ok().filter(|position| *position > 0)?;
        let weight = input.next_if(|next| matches!(next, 'A'..='D' | 'a'..='d'));
        let weight = weight.map_or(DEFAULT_WEIGHT, |weight| weight.to_ascii_uppercase());
        let kept = positions.entry(position.min(MAX_POSITION)).or_insert(weight);
        *kept = weight.min(*kept);
        match input.next() {
            Some(',') => {}
            end => return end.is_none_or(|end| end.is_ascii_whitespace()).then_some(()),
        }
    }
}

fn print((word, positions): (&String, &Positions)) -> String {
    let mut text = format!("'{}'", word.replace('\\', "\\\\").replace('\'', "''"));
    for (number, (position, weight)) in positions.iter().take(MAX_POSITIONS_OF_WORD).enumerate() {
        text.push(if number == 0 { ':' } else { ',' });
        text += &position.to_string();
        text.extend((*weight != DEFAULT_WEIGHT).then_some(weight));
    }
    text
}
