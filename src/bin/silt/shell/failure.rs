//! What can go wrong in the shell, and how it is shown.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write as _};

use siltdb::script::Part;
use unicode_width::UnicodeWidthStr;

use crate::shell::style::{Style, has_color, printable};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Characters of a statement that are shown on each side of an error.
const CONTEXT: usize = 50;

#[derive(Debug)]
pub enum Failure {
    /// A message, and the line and column of the statement that it is about.
    Error(String, Option<(u64, u64)>),
    /// The session is over and nothing is left to say: `.quit`, `--bail`, or a closed pipe.
    Stop,
}

/// Where a failed statement or command stood.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The script's name. What was typed has none.
    pub script: Option<&'a str>,
    pub statement: &'a Part,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::Error(message.into(), None)
    }

    pub fn io(action: &str, file: impl fmt::Display, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Stop,
            _ => Self::new(format!("cannot {action} {file}: {error}")),
        }
    }

    pub fn report(&self, origin: Option<Origin>) {
        let Self::Error(message, position) = self else { return };
        let color = has_color(io::stderr().is_terminal());
        let lines: Vec<_> = message.lines().map(printable).collect();
        let mut text = format!("{} {}\n", Style::Error.paint("error:", color), lines.join("\n  "));
        if let Some(Origin { script, statement }) = origin {
            if let Some(script) = script {
                let line = statement.line + position.map_or(0, |(line, _)| line.saturating_sub(1));
                let _ = writeln!(text, "  at {}, line {line}", printable(script));
            }
            if let Some((excerpt, indent)) = position.and_then(|at| excerpt(&statement.text, at)) {
                let caret = Style::Error.paint("^", color);
                let _ = writeln!(text, "  {excerpt}\n  {}{caret}", " ".repeat(indent));
            }
        }
        // If standard error is closed too, only the exit status is left to tell.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

/// The text around a position, and the width of what comes before it.
fn excerpt(sql: &str, (line, column): (u64, u64)) -> Option<(String, usize)> {
    let line = sql.lines().nth((line as usize).checked_sub(1)?)?;
    let column = (column as usize).saturating_sub(1);
    let width = terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| width.0);
    let room = width.map_or(2 * CONTEXT, |width| usize::from(width).saturating_sub(5).max(10));
    let skipped = if line.chars().count() <= room { 0 } else { column.saturating_sub(room / 2) };
    let mut chars = line.chars().skip(skipped).map(|c| if c == '\t' { ' ' } else { c });
    let before: String = chars.by_ref().take(column - skipped).collect();
    let after: String = chars.by_ref().take(room.saturating_sub(column - skipped)).collect();
    let before = format!("{}{}", if skipped > 0 { "…" } else { "" }, printable(&before));
    let end = if chars.next().is_some() { "…" } else { "" };
    Some((format!("{before}{}{end}", printable(&after)), before.width()))
}

impl From<siltdb::Error> for Failure {
    fn from(error: siltdb::Error) -> Self {
        Self::Error(error.to_string(), error.position())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(message, _) => f.write_str(message),
            Self::Stop => f.write_str("stopped"),
        }
    }
}

impl std::error::Error for Failure {}
