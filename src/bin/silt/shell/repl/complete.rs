//! What Tab offers: dot commands, paths, tables, columns and keywords.

use clap::ValueEnum;
use rustyline::completion::{FilenameCompleter, Pair};
use siltdb::script::{Dialect, TokenKind, tokens};

use super::keywords;
use crate::shell::commands::COMMANDS;
use crate::shell::output::Format;
use crate::shell::session::Session;
use crate::shell::sql::{is_any, quote_name, significant_tokens};
use crate::shell::style::printable;

const COLUMNS: &str = "SELECT table_name, column_name FROM information_schema.columns
                       WHERE table_schema NOT IN ('information_schema', 'silt')";
const BEFORE_TABLES: [&str; 10] =
    ["from", "join", "into", "update", "table", "copy", "truncate", "describe", "flush", "compact"];

/// Where the word at the cursor starts, and what could replace it.
pub fn at(
    line: &str,
    cursor: usize,
    session: &mut Session,
) -> rustyline::Result<(usize, Vec<Pair>)> {
    let typed = &line[..cursor];
    let paths = || {
        let (start, mut paths) = FilenameCompleter::new().complete_path(line, cursor)?;
        paths.retain(|path| printable(&path.replacement) == path.replacement);
        Ok((start, paths))
    };
    if typed.trim_start().starts_with('.') {
        let start = typed.rfind(' ').map_or(0, |space| space + 1);
        let words: Vec<String> = match typed[..start].split_whitespace().collect::<Vec<_>>()[..] {
            [] => COMMANDS.iter().map(|command| command.0.to_owned()).collect(),
            [".import" | ".open" | ".output" | ".read"] => return paths(),
            [".bail" | ".headers" | ".timer"] => vec!["on".into(), "off".into()],
            [".mode"] => {
                Format::value_variants().iter().map(|f| format!("{f:?}").to_lowercase()).collect()
            }
            _ => columns(session).into_iter().map(|(table, _)| table).collect(),
        };
        return Ok((start, offer(&typed[start..], words, str::to_owned)));
    }

    let mut before: Vec<_> = tokens(typed, Dialect::Silt).collect();
    let start = match before.last().map(|last| last.kind) {
        Some(TokenKind::String) => return paths(),
        Some(TokenKind::Word | TokenKind::QuotedName) => {
            before.pop().map_or(cursor, |last| last.start)
        }
        _ => cursor,
    };
    let prefix = &typed[start..];
    let previous = before.iter().rfind(|token| !token.is_blank()).map_or(";", |token| token.text);
    let wants_table = is_any(previous, &BEFORE_TABLES);

    let spell = |name: &str| match prefix.starts_with('"') || !is_plain(name) {
        true => quote_name(name),
        false => name.to_owned(),
    };
    let names = if previous == ";" { Vec::new() } else { names(line, wants_table, session) };
    let mut offers = offer(prefix.trim_start_matches('"'), names, spell);
    if previous != "." && (offers.is_empty() || !wants_table) && !prefix.is_empty() {
        let is_lower = prefix.chars().any(char::is_lowercase);
        let in_case = |word: &str| if is_lower { word.to_lowercase() } else { word.to_owned() };
        offers.extend(offer(prefix, keywords::all().map(in_case).collect(), str::to_owned));
    }
    Ok((start, offers))
}

/// Tables, and unless only those will do, the columns of the tables that `line` mentions.
fn names(line: &str, only_tables: bool, session: &mut Session) -> Vec<String> {
    let columns = columns(session);
    let words: Vec<_> =
        significant_tokens(line).map(|token| token.text.trim_matches('"')).collect();
    let mentions_any = columns.iter().any(|(table, _)| is_any(table, &words));
    let names = columns.into_iter().flat_map(|(table, column)| {
        let is_relevant = !only_tables && (!mentions_any || is_any(&table, &words));
        [Some(table), is_relevant.then_some(column)]
    });
    names.flatten().collect()
}

/// Every table with each of its columns. If they cannot be read, Tab just has less to offer.
fn columns(session: &mut Session) -> Vec<(String, String)> {
    let rows = session.fetch(COLUMNS).unwrap_or_default().into_iter();
    rows.filter_map(|row| Some(<[String; 2]>::try_from(row).ok()?.into())).collect()
}

fn offer(prefix: &str, mut words: Vec<String>, spell: impl Fn(&str) -> String) -> Vec<Pair> {
    let prefix = prefix.to_lowercase();
    // The editor prints what it inserts, so a name with control characters is not offered.
    words.retain(|word| word.to_lowercase().starts_with(&prefix) && printable(word) == *word);
    words.sort();
    words.dedup();
    words.into_iter().map(|word| Pair { replacement: spell(&word), display: word }).collect()
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !keywords::contains(name)
}
