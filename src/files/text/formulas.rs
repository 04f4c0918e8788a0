//! Text that a spreadsheet would run when it opens a CSV file.
//!
//! An export puts `'` before such text, and an import takes it off. Text that has apostrophes before
//! a formula already gets one more, so that every text comes back as it was:
//!
//! ```text
//! value    =A1    '=A1    -SUM(A1)    -5    +49 (30) 123    @ada    'tis
//! cell    '=A1   ''=A1   '-SUM(A1)    -5    +49 (30) 123    @ada    'tis
//! ```

use crate::value::Value;

impl Value {
    /// Whether this is text that gets `'` before it in CSV, so that a spreadsheet does not run it.
    ///
    /// After any apostrophes, such text starts with `=`, or starts with `+`, `-`, `@`, a tab or a CR
    /// and goes on to a call or a link.
    pub fn is_formula(&self) -> bool {
        matches!(self, Self::Text(text) if is_formula(text))
    }
}

pub(crate) fn is_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with('=')
        || (text.starts_with(['+', '-', '@', '\t', '\r']) && (has_call(text) || has_link(text)))
}

/// Whether `cell` is a formula with the `'` that an export puts before it.
pub(crate) fn is_escaped(cell: &str) -> bool {
    cell.starts_with('\'') && is_formula(cell)
}

/// Whether a name comes before a bracket, as in `LOG10(`. The digits of a phone number are no name.
fn has_call(text: &str) -> bool {
    let ends_with_name = |before: &str| {
        let word = before.trim_end().chars().rev();
        word.take_while(|c| c.is_alphanumeric() || matches!(c, '.' | '_')).any(char::is_alphabetic)
    };
    text.split_inclusive('(').filter_map(|part| part.strip_suffix('(')).any(ends_with_name)
}

/// Whether it refers to a program (`cmd|'…'!A1`), to a sheet (`[book]May!A1`) or to an address.
fn has_link(text: &str) -> bool {
    let starts_reference = |c: char| c.is_alphanumeric() || matches!(c, '$' | '\'' | '_');
    text.contains("://")
        || text.split_once('|').is_some_and(|(_, after)| after.contains('!'))
        || text.split('!').skip(1).any(|after| after.starts_with(starts_reference))
}

/// The warning for `count` cells of `file` that were `changed` in one way or the other.
pub(crate) fn warning(file: &str, count: u64, changed: &str) -> String {
    let cells = if count == 1 { "cell" } else { "cells" };
    format!(
        "{file}: {count} {cells} that a spreadsheet would run {changed}; \
         ESCAPE_FORMULAS false leaves text as it is"
    )
}
