//! Dot commands.

mod dump;
mod layers;
mod schema;

use std::path::Path;

use clap::ValueEnum;

use crate::shell::failure::{Failure, Result};
use crate::shell::output::{Format, count, wrap};
use crate::shell::script::Script;
use crate::shell::session::{Bail, Session};
use crate::shell::sql::{is_any, quote_name, quote_text};
use crate::shell::style::Style;

/// Each command's name, arguments and purpose.
pub const COMMANDS: [(&str, &str, &str); 20] = [
    (".bail", "on|off", "Stop a script at any error, or at none"),
    (".describe", "TABLE", "List the columns of a table or a view"),
    (".dump", "[PATTERN]...", "Write the database, or some tables, as SQL"),
    (".headers", "on|off", "Show or hide the names of columns"),
    (".help", "", "Show this list"),
    (".import", "FILE TABLE", "Load a file, after any --skip N, --encoding NAME"),
    (".indexes", "[PATTERN]", "List the indexes of tables"),
    (".layers", "[PATTERN]", "Draw memtables, generations and base"),
    (".maxrows", "N", "Show at most N rows on a terminal; 0 shows all"),
    (".mode", "[FORMAT]", "table, csv, tsv, json, jsonl, markdown or line"),
    (".nullvalue", "TEXT", "Print this for null"),
    (".open", "[DB]", "Move to another database"),
    (".output", "[FILE]", "Send results to a file, or back"),
    (".pager", "on|off", "Show whole results in $PAGER, or in less"),
    (".print", "[TEXT]...", "Print a line"),
    (".quit", "", "Leave the shell"),
    (".read", "FILE", "Run a script"),
    (".schema", "[PATTERN]", "Show CREATE statements"),
    (".tables", "[PATTERN]", "List tables and views"),
    (".timer", "on|off", "Show how long each statement takes"),
];

/// What the shell does after a command.
pub enum Next {
    Continue,
    /// Runs this script, and then continues.
    Read(Script),
}

/// The command that `text` means, if it is one of the words that people type without a dot.
pub fn for_bare_word(text: &str) -> Option<&'static str> {
    let word = text.trim().trim_end_matches(';');
    let commands = [".exit", ".quit", ".help"];
    commands.into_iter().find(|command| command[1..].eq_ignore_ascii_case(word))
}

pub fn run(session: &mut Session, line: &str) -> Result<Next> {
    let words = words(line)?;
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let Some((name, arguments)) = words.split_first() else { return Ok(Next::Continue) };
    let name = match name.trim_end_matches(';') {
        ".exit" | ".q" | "\\q" => ".quit",
        ".header" => ".headers",
        ".indices" | "\\di" => ".indexes",
        "\\d" if !arguments.is_empty() => ".describe",
        ".table" | "\\d" | "\\dt" => ".tables",
        "\\?" => ".help",
        name => name,
    };
    if !matches!(name, ".dump" | ".import" | ".read")
        || session.output.is_terminal() && name == ".dump"
    {
        session.watch.stop();
    }
    match (name, arguments) {
        (".bail", [value]) => {
            session.bail = if switch(value)? { Bail::Always } else { Bail::Never }
        }
        (".headers", [value]) => session.output.headers = switch(value)?,
        (".timer", [value]) => session.timer = switch(value)?,
        (".pager", [value]) => session.output.pages = switch(value)?,
        (".maxrows", [rows]) if let Ok(rows) = rows.trim_end_matches(';').parse::<usize>() => {
            session.output.max_rows = (rows > 0).then_some(rows)
        }
        (".describe", [table]) => schema::describe(session, table)?,
        (".nullvalue", [text]) => session.output.null = Some((*text).to_owned()),
        (".mode", [name]) => session.output.format = format(name)?,
        (".mode", []) => {
            session.output.line(&format!("{:?}", session.output.format).to_lowercase())?
        }
        (".print", words) => session.output.line(&words.join(" "))?,
        (".output", [] | ["stdout"]) => session.output.redirect(None)?,
        (".output", [path]) => session.output.redirect(Some(path))?,
        (".open", []) => session.switch_to(":memory:")?,
        (".open", [location]) => session.switch_to(location)?,
        (".read", [path]) => return Script::file(Path::new(path)).map(Next::Read),
        (".import", [flags @ .., path, table]) => import(session, flags, path, table)?,
        (".tables", [] | [_]) => schema::tables(session, arguments)?,
        (".indexes", [] | [_]) => schema::indexes(session, arguments)?,
        (".schema", [] | [_]) => schema::definitions(session, arguments)?,
        (".layers", [] | [_]) => layers::draw(session, arguments)?,
        (".dump", patterns) => dump::write(session, patterns)?,
        (".help", _) => help(session)?,
        (".quit", []) => return Err(Failure::Stop),
        // These guard psql against a hostile dump by turning its other commands off. We have none.
        ("\\restrict" | "\\unrestrict", _) => {}
        _ => return Err(misuse(name)),
    }
    Ok(Next::Continue)
}

fn misuse(name: &str) -> Failure {
    if let Some((_, arguments, _)) = COMMANDS.iter().find(|command| command.0 == name) {
        return Failure::new(format!("usage: {name} {arguments}"));
    }
    let distances = COMMANDS.iter().map(|(other, ..)| (strsim::osa_distance(name, other), other));
    Failure::new(match distances.min().filter(|(edits, _)| *edits <= 2) {
        Some((_, nearest)) => format!("unknown command {name}; did you mean {nearest}?"),
        None => format!("unknown command {name}; .help lists the commands"),
    })
}

/// Splits at spaces, except within quotes. Double quotes take `\n`, `\t`, `\"` and `\\`.
fn words(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut chars = line.chars().peekable();
    while let Some(first) = chars.find(|c| !c.is_whitespace()) {
        if !matches!(first, '"' | '\'') {
            let rest = std::iter::from_fn(|| chars.next_if(|c| !c.is_whitespace()));
            words.push(std::iter::once(first).chain(rest).collect());
            continue;
        }
        let mut word = String::new();
        loop {
            match chars.next().ok_or_else(|| Failure::new("a quote is never closed"))? {
                c if c == first && chars.next_if_eq(&first).is_none() => break,
                '\\' if first == '"' => word.push(match chars.next_if(|c| "nt\"\\".contains(*c)) {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    other => other.unwrap_or('\\'),
                }),
                c => word.push(c),
            }
        }
        words.push(word);
    }
    Ok(words)
}

fn switch(word: &str) -> Result<bool> {
    match word.trim_end_matches(';') {
        word if is_any(word, &["on", "yes", "true", "1"]) => Ok(true),
        word if is_any(word, &["off", "no", "false", "0"]) => Ok(false),
        _ => Err(Failure::new(format!("expected on or off, found \"{word}\""))),
    }
}

fn format(name: &str) -> Result<Format> {
    Format::from_str(name.trim_end_matches(';'), true).map_err(|_| {
        let known = "table, csv, tsv, json, jsonl, markdown and line";
        Failure::new(format!("unknown format \"{name}\"; there are {known}"))
    })
}

fn help(session: &mut Session) -> Result<()> {
    let width = session.output.width().unwrap_or(usize::MAX).max(10);
    for (name, arguments, purpose) in COMMANDS {
        session.output.styled(name, Style::Bold)?;
        let (gap, purpose) = match width {
            ..70 => ("\n   ".into(), wrap(purpose, width - 3).join("\n   ")),
            _ => (" ".repeat(20 - name.len() - arguments.len()), purpose.to_owned()),
        };
        session.output.line(&format!(" {arguments}{gap}{purpose}"))?;
    }
    let notes = [
        "",
        "A PATTERN is a name, in which % and * stand for anything.",
        "End SQL with a semicolon. Tab completes; Ctrl-R searches the history.",
    ];
    notes.iter().try_for_each(|note| session.output.line(&wrap(note, width).join("\n")))
}

/// `flags` are `--encoding NAME`, and as in `sqlite3` `--csv` and `--skip N`.
fn import(session: &mut Session, flags: &[&str], path: &str, table: &str) -> Result<()> {
    // Any flag says that the file is CSV, unless it is a workbook.
    let format = if path.to_lowercase().ends_with(".xlsx") { "xlsx" } else { "csv" };
    let (mut flags, mut options) = (flags.iter(), Vec::new());
    let has_flags = flags.len() > 0;
    while let Some(&flag) = flags.next() {
        match flag {
            "--csv" => {}
            "--skip" if let Some(Ok(lines)) = flags.next().map(|n| n.parse::<u64>()) => {
                options.push(("skip", lines.to_string()))
            }
            "--encoding" if let Some(name) = flags.next() => {
                options.push(("encoding", quote_text(name)))
            }
            _ => {
                return Err(Failure::new(
                    "usage: .import [--csv] [--skip N] [--encoding NAME] FILE TABLE",
                ));
            }
        }
    }
    let spelled = |between: &str| -> String {
        options.iter().map(|(name, value)| format!(", {name}{between}{value}")).collect()
    };
    let is_target = |object: &schema::Object| {
        object.is_relation() && schema::same_name(&object.full_name(str::to_owned), table)
    };
    let existing = schema::objects(session, &[])?.into_iter().find(is_target);
    // In FROM, a name with no dot or slash would be a table's.
    let folder = if path.contains(['.', '/']) { "" } else { "./" };
    let path = quote_text(&format!("{folder}{path}"));
    let table =
        existing.as_ref().map_or_else(|| quote_name(table), |own| own.full_name(quote_name));
    let sql = match (existing.is_some(), has_flags) {
        (true, false) => format!("COPY {table} FROM {path}"),
        (true, true) => format!("COPY {table} FROM {path} (FORMAT {format}{})", spelled(" ")),
        (false, false) => format!("CREATE TABLE {table} AS SELECT * FROM {path}"),
        (false, true) => {
            format!(
                "CREATE TABLE {table} AS SELECT * FROM read_{format}({path}{})",
                spelled(" => ")
            )
        }
    };
    let result = session.connection().query(&sql, &[])?;
    session.warn(result.warnings())?;
    let rows = result.changed().unwrap_or(0);
    if session.interactive && session.output.is_terminal() {
        session.watch.stop();
        session.output.styled(&format!("{}\n", count(rows, "row")), Style::Faint)?;
    }
    Ok(())
}
