//! Colours, and text that is safe to send to a terminal.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Faint,
    Error,
    Keyword,
    String,
    Number,
}

impl Style {
    pub fn paint(self, text: &str, color: bool) -> Cow<'_, str> {
        let code = match self {
            _ if !color => return text.into(),
            Self::Plain => return text.into(),
            Self::Bold => "1",
            Self::Faint => "2",
            Self::Error => "1;31",
            Self::Keyword => "1;34",
            Self::String => "32",
            Self::Number => "33",
        };
        format!("\x1b[{code}m{text}\x1b[0m").into()
    }
}

pub fn has_color(is_terminal: bool) -> bool {
    is_terminal
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// `text` with visible escapes for control characters, and for those that reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_controls(text, &[])
}

/// Like [`printable`], but the characters in `kept` stay as they are.
pub fn escape_controls<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| (c.is_control() || reorders(c)) && !kept.contains(&c);
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !is_unsafe(c) => safe.push(c),
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            // This spelling is JSON's too, so JSON stays valid.
            _ => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    safe.into()
}
