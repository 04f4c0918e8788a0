//! The splitter: the only code that knows where a statement ends.
//!
//! A semicolon ends a statement, unless it is in a string, a name or a comment, or in the body of a
//! trigger or a function. One that Silt cannot create must be refused whole, and its body not run.
//!
//! [`statements`] cuts text that is all there, and [`Splitter`] text that is still arriving.

use std::ops::Range;

use super::lexer::{Dialect, Lexer, Token};

/// The statements of `script`, without their semicolons and without the comments before them.
///
/// Nothing is parsed, so this cannot fail: what is no statement fails when it is run.
///
/// ```
/// let statements: Vec<_> = siltdb::split("SELECT ';'; -- one\n SELECT 2").collect();
/// assert_eq!(statements, ["SELECT ';'", "SELECT 2"]);
/// ```
pub fn split(script: &str) -> impl Iterator<Item = &str> {
    statements(script, Dialect::Silt).map(|range| script[range].trim_ascii_end())
}

/// Where in `script` each of its statements is.
pub(super) fn statements(script: &str, dialect: Dialect) -> impl Iterator<Item = Range<usize>> {
    let mut scanner = Scanner::default();
    std::iter::from_fn(move || {
        scanner.next(script, &mut || dialect).or_else(|| scanner.unfinished(script))
    })
}

/// How far a statement has come towards a body of statements, whose semicolons do not end it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    NotBegun,
    /// It cannot have a body, or its body has ended.
    Plain,
    AfterCreate,
    RoutineHead,
    InBody,
    BetweenBodyStatements,
}

impl Progress {
    fn after(self, token: Token<'_>) -> Self {
        let is = |words: &[&str]| token.is_any(words);
        match self {
            Self::NotBegun if is(&["create"]) => Self::AfterCreate,
            Self::AfterCreate if is(&["or", "replace", "temp", "temporary"]) => self,
            Self::AfterCreate if is(&["trigger", "function", "procedure"]) => Self::RoutineHead,
            Self::NotBegun | Self::AfterCreate | Self::Plain => Self::Plain,
            Self::RoutineHead if is(&["begin"]) => Self::InBody,
            Self::RoutineHead => self,
            Self::BetweenBodyStatements if is(&["end"]) => Self::Plain,
            _ if is(&[";", "atomic"]) => Self::BetweenBodyStatements,
            _ => Self::InBody,
        }
    }
}

/// Finds statements in text that may grow by whole lines. It reads each byte once.
#[derive(Default)]
struct Scanner {
    lexer: Lexer,
    /// The offset of the unfinished statement, or of an unclosed comment between statements.
    start: Option<usize>,
    progress: Progress,
}

impl Scanner {
    /// The next statement or command that ends within `text`.
    fn next(&mut self, text: &str, dialect: &mut dyn FnMut() -> Dialect) -> Option<Range<usize>> {
        use Progress::{AfterCreate, NotBegun, Plain, RoutineHead};
        loop {
            // The rest of a token that began on an earlier line must not be taken for a word.
            let is_continued = self.lexer.is_open();
            let token = self.lexer.next(text, dialect)?;
            match self.progress {
                Plain | AfterCreate | RoutineHead if token.text == ";" && !is_continued => {
                    self.progress = NotBegun;
                    return self.start.take().map(|start| start..token.start);
                }
                Plain => {}
                NotBegun if token.is_blank() || token.text == ";" => {
                    self.start = self.lexer.is_open().then(|| self.start.unwrap_or(token.start));
                }
                NotBegun if is_command(token.text) => {
                    let line = text[token.start..].lines().next().unwrap_or_default();
                    self.lexer.at = token.start + line.len();
                    return Some(token.start..self.lexer.at);
                }
                _ if token.is_blank() || is_continued => {}
                _ => {
                    self.start.get_or_insert(token.start);
                    self.progress = self.progress.after(token);
                }
            }
        }
    }

    /// What is left at the end of the text: a statement with no semicolon, or an unclosed comment,
    /// which the parser will refuse.
    fn unfinished(&mut self, text: &str) -> Option<Range<usize>> {
        self.start.take().map(|start| start..text.len())
    }

    /// Takes note that the text has lost its first `bytes`.
    fn forget(&mut self, bytes: usize) {
        self.lexer.at -= bytes;
        self.start = self.start.map(|start| start - bytes);
    }
}

/// No SQL starts with a dot or a backslash. A shell's commands do, and end with their line.
fn is_command(text: &str) -> bool {
    text.starts_with(['.', '\\'])
}

/// A statement of a script, or a line that is meant for a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// SQL without its semicolon, or the whole of a command.
    pub text: String,
    /// The line of the script on which it starts, counted from 1.
    pub line: u64,
}

impl Part {
    /// Whether it starts with a dot or a backslash, as `.tables` and `\restrict` do.
    pub fn is_command(&self) -> bool {
        is_command(&self.text)
    }
}

/// Cuts a script into statements as it arrives. It holds only the text that it has not handed out.
///
/// ```
/// use siltdb::script::{Dialect, Splitter};
///
/// let mut splitter = Splitter::default();
/// splitter.push("SELECT 1; SELECT\n");
/// assert_eq!(splitter.next_part(|| Dialect::Silt).unwrap().text, "SELECT 1");
/// assert_eq!(splitter.next_part(|| Dialect::Silt), None);
/// splitter.push("2");
/// splitter.finish();
/// assert_eq!(splitter.next_part(|| Dialect::Silt).unwrap().text, "SELECT\n2");
/// ```
#[derive(Default)]
pub struct Splitter {
    text: String,
    /// The length of the whole lines in `text`. A token in the rest may still grow.
    whole_lines: usize,
    is_finished: bool,
    scanner: Scanner,
    /// How many lines of the script end before the offset `counted` in `text`.
    lines_ended: u64,
    counted: usize,
}

impl Splitter {
    /// Adds more of the script. A line is read once its line end has come.
    pub fn push(&mut self, more: impl Into<String>) {
        let more = more.into();
        let done = self.scanner.start.unwrap_or(self.scanner.lexer.at);
        self.count_lines_to(done);
        self.text.drain(..done);
        self.forget(done);
        if let Some(last) = memchr::memrchr(b'\n', more.as_bytes()) {
            self.whole_lines = self.text.len() + last + 1;
        }
        if self.text.is_empty() { self.text = more } else { self.text.push_str(&more) }
    }

    /// Says that the script has ended, so its last statement needs no semicolon.
    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    /// The next part that has arrived whole.
    ///
    /// A statement can change the dialect of those after it. `dialect` is asked for the present
    /// one only where the dialects differ, which is seldom.
    pub fn next_part(&mut self, mut dialect: impl FnMut() -> Dialect) -> Option<Part> {
        if self.is_finished {
            self.whole_lines = self.text.len();
        }
        let range = match self.scanner.next(&self.text[..self.whole_lines], &mut dialect) {
            None if self.is_finished => self.scanner.unfinished(&self.text),
            found => found,
        }?;
        self.count_lines_to(range.start);
        let line = self.lines_ended + 1;
        self.count_lines_to(range.end);
        Some(Part { text: self.take(range), line })
    }

    /// Whether the lines that [`next_part`](Self::next_part) has read end inside a statement or a
    /// comment.
    pub fn is_pending(&self) -> bool {
        self.scanner.start.is_some()
    }

    /// A statement may be 256 MB, so the shorter of it and the rest is what gets copied.
    fn take(&mut self, range: Range<usize>) -> String {
        if range.len() <= self.text.len() - range.end {
            return self.text[range].to_owned();
        }
        let rest = self.text.split_off(range.end);
        let mut taken = std::mem::replace(&mut self.text, rest);
        taken.drain(..range.start);
        self.forget(range.end);
        taken
    }

    fn count_lines_to(&mut self, offset: usize) {
        let uncounted = &self.text.as_bytes()[self.counted..offset];
        self.lines_ended += memchr::memchr_iter(b'\n', uncounted).count() as u64;
        self.counted = offset;
    }

    /// Takes note that `text` has lost its first `bytes`.
    fn forget(&mut self, bytes: usize) {
        self.scanner.forget(bytes);
        self.whole_lines -= bytes;
        self.counted -= bytes;
    }
}

impl std::fmt::Debug for Splitter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Splitter").field("is_pending", &self.is_pending()).finish_non_exhaustive()
    }
}
