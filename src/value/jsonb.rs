//! A whole JSON document as `JSONB` sees it: its normal form, and its order.
//!
//! ```text
//! {"bb":1e2,"c":[1.50],"bb":-0}     is     {"c": [1.50], "bb": 0}
//! ```
//!
//! Names are unique, and sorted by length and then by bytes. Numbers have no exponent, and keep
//! their places. One space follows each `:` and `,`.

use std::collections::BTreeMap;

use super::Value;
use super::text::json::{Json, quote};
use super::text::{Written, excerpt};
use crate::error::{Error, Result};

/// Bounds the recursion of everything that walks a tree.
const MAX_DEPTH: usize = 128;
/// PostgreSQL's limits on the digits of a number.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_PLACES: i64 = 16_383;
/// The most zeros that the exponents of one document may stand for.
const MAX_GROWTH: usize = 64 << 20;

/// `json` in the normal form.
pub(crate) fn normalize(json: &str) -> Result<String> {
    Ok(Tree::parse(json)?.text(None))
}

pub(crate) enum Tree {
    Null,
    Boolean(bool),
    /// In the normal form.
    Number(String),
    String(String),
    Array(Vec<Tree>),
    /// Shorter names come first, so each name is kept with its length.
    Object(BTreeMap<(usize, String), Tree>),
}

impl Tree {
    pub fn parse(json: &str) -> Result<Self> {
        Self::parse_at(json, 0, &mut 0)
    }

    /// `growth` counts the bytes that writing numbers out has added so far.
    fn parse_at(json: &str, depth: usize, growth: &mut usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("JSON is nested more than {MAX_DEPTH} deep")));
        }
        Ok(match Json::parse(json)? {
            Json::Null => Self::Null,
            Json::Boolean(boolean) => Self::Boolean(boolean),
            Json::Number(written) => {
                let number = written_out(written).filter(|_| *growth <= MAX_GROWTH);
                let number = number.ok_or_else(|| {
                    Error::limit(format!("{} has too many digits for JSONB", excerpt(written)))
                })?;
                *growth += number.len().saturating_sub(written.len());
                Self::Number(number)
            }
            Json::String(string) => Self::String(string),
            Json::Array(items) => {
                let item = |json| Self::parse_at(json, depth + 1, growth);
                Self::Array(items.into_iter().map(item).collect::<Result<_>>()?)
            }
            Json::Object(members) => {
                let member = |(name, json): (String, _)| {
                    Ok(((name.len(), name), Self::parse_at(json, depth + 1, growth)?))
                };
                Self::Object(members.into_iter().map(member).collect::<Result<_>>()?)
            }
        })
    }

    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Object(_))
    }

    /// The normal form. With a `level`, each element goes on a line of its own.
    pub fn text(&self, level: Option<usize>) -> String {
        let mut out = String::new();
        self.write(&mut out, level);
        out
    }

    fn write(&self, out: &mut String, level: Option<usize>) {
        let (brackets, children): (_, Vec<_>) = match self {
            Self::Null => return out.push_str("null"),
            Self::Boolean(boolean) => return out.push_str(if *boolean { "true" } else { "false" }),
            Self::Number(number) => return out.push_str(number),
            Self::String(string) => return out.push_str(&quote(string)),
            Self::Array(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
            Self::Object(members) => {
                (['{', '}'], members.iter().map(|(n, v)| (Some(&n.1), v)).collect())
            }
        };
        let line = |level: Option<usize>| level.map(|level| format!("\n{}", "    ".repeat(level)));
        let inner = level.map(|level| level + 1);
        out.push(brackets[0]);
        for (i, (name, child)) in children.into_iter().enumerate() {
            if i > 0 {
                out.push_str(if level.is_some() { "," } else { ", " });
            }
            out.extend(line(inner));
            out.extend(name.map(|name| quote(name) + ": "));
            child.write(out, inner);
        }
        out.extend(line(level));
        out.push(brackets[1]);
    }

    /// Text whose bytes sort as PostgreSQL sorts `jsonb`, and are equal for equal documents. No key
    /// is a prefix of another.
    ///
    /// Nulls come first, then strings, numbers, booleans, arrays and objects. Those last two sort by
    /// their size and then part by part. A document that is an empty array comes before all others.
    pub fn sort_key(&self) -> String {
        let mut key = String::new();
        match self {
            Self::Array(items) if items.is_empty() => key.push('0'),
            _ => self.push_key(&mut key),
        }
        key
    }

    fn push_key(&self, key: &mut String) {
        match self {
            Self::Null => key.push('1'),
            Self::String(string) => {
                key.push('2');
                push_string(string, key);
            }
            Self::Number(number) => {
                key.push('3');
                push_number(number, key);
            }
            Self::Boolean(boolean) => key.push_str(if *boolean { "41" } else { "40" }),
            Self::Array(items) => {
                key.push_str(&format!("5{:08x}", items.len()));
                items.iter().for_each(|item| item.push_key(key));
            }
            Self::Object(members) => {
                key.push_str(&format!("6{:08x}", members.len()));
                for ((_, name), value) in members {
                    push_string(name, key);
                    value.push_key(key);
                }
            }
        }
    }
}

impl From<Tree> for Value {
    fn from(tree: Tree) -> Self {
        Self::Json(tree.text(None))
    }
}

/// A JSON number without an exponent, unless that takes too many digits.
fn written_out(number: &str) -> Option<String> {
    let written = Written::parse(number)?;
    let significant = written.digits().skip_while(|digit| *digit == 0);
    let digits: String = significant.map(|digit| char::from(b'0' + digit)).collect();
    let scale = written.scale();
    if scale > MAX_PLACES || !digits.is_empty() && digits.len() as i64 - scale > MAX_WHOLE_DIGITS {
        return None;
    }
    let sign = if written.negative && !digits.is_empty() { "-" } else { "" };
    Some(match usize::try_from(scale) {
        Ok(places @ 1..) => {
            let padded = "0".repeat((places + 1).saturating_sub(digits.len())) + &digits;
            let (whole, fraction) = padded.split_at(padded.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
        _ if digits.is_empty() => "0".into(),
        _ => format!("{sign}{digits}{}", "0".repeat(scale.unsigned_abs() as usize)),
    })
}

fn push_string(string: &str, key: &mut String) {
    key.push_str(&string.replace('\0', "\0\u{1}"));
    key.push_str("\0\0");
}

/// A number in the normal form sorts by its sign, the length of its whole part, and its digits.
/// For a negative number those two are turned round, and so is the mark that ends the digits.
fn push_number(number: &str, key: &mut String) {
    let unsigned = number.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{:06}{whole}{}", whole.len(), fraction.trim_end_matches('0'));
    if number.starts_with('-') {
        key.push('n');
        key.extend(digits.bytes().map(|digit| char::from(b'9' - digit + b'0')));
        key.push('~');
    } else {
        key.push('p');
        key.push_str(&digits);
        key.push('!');
    }
}
