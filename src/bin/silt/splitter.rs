//! From lines of input to statements and dot commands. It does no I/O and reads each byte once.

use super::lexer::{Lexer, Token, is_any};

#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    /// SQL without its semicolon, or a whole command line.
    pub text: String,
    /// The line of the input on which it starts.
    pub line: u64,
    /// Whether it is a line that starts with a dot or a backslash.
    pub is_command: bool,
}

/// How far a statement has come towards a body of statements, whose semicolons do not end it.
/// Silt has no triggers, but must refuse one whole, and not run its body.
#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    #[default]
    Empty,
    Plain,
    Create,
    Routine,
    Body,
    BodyBetweenStatements,
}

impl Shape {
    fn after(self, token: &str) -> Self {
        let is = |words: &[&str]| is_any(token, words);
        match self {
            Self::Empty if is(&["create"]) => Self::Create,
            Self::Create if is(&["or", "replace", "temp", "temporary"]) => self,
            Self::Create if is(&["trigger", "function", "procedure"]) => Self::Routine,
            Self::Empty | Self::Create | Self::Plain => Self::Plain,
            Self::Routine if is(&["begin"]) => Self::Body,
            Self::Routine => self,
            Self::BodyBetweenStatements if is(&["end"]) => Self::Plain,
            _ if is(&[";", "atomic"]) => Self::BodyBetweenStatements,
            _ => Self::Body,
        }
    }
}

#[derive(Default)]
pub struct Splitter {
    text: String,
    /// How much of `text` has been read, and how many lines ended in all that has.
    at: usize,
    lines_read: u64,
    /// Where in `text`, and on which line, the unfinished statement starts.
    start: Option<(usize, u64)>,
    shape: Shape,
    lexer: Lexer,
}

impl Splitter {
    /// Adds whole lines. Only the last line of the input may lack its line end.
    pub fn push(&mut self, lines: String) {
        let done = self.start.map_or(self.at, |(start, _)| start);
        self.text.drain(..done);
        self.at -= done;
        self.start = self.start.map(|(_, line)| (0, line));
        if self.text.is_empty() { self.text = lines } else { self.text.push_str(&lines) }
    }

    /// Counts lines that were taken from the input for something else.
    pub fn pass_over(&mut self, lines: u64) {
        self.lines_read += lines;
    }

    /// Whether a statement or a comment has begun and not ended.
    pub fn is_pending(&self) -> bool {
        self.start.is_some() || self.lexer.is_open()
    }

    /// The next whole statement among the lines pushed so far.
    pub fn next(&mut self, mut is_sqlite: impl FnMut() -> bool) -> Option<Statement> {
        while self.at < self.text.len() {
            let (from, line) = (self.at, self.lines_read + 1);
            let token;
            (token, self.at) = self.lexer.next(&self.text, from, &mut is_sqlite);
            let text = &self.text[from..self.at];
            self.lines_read += text.bytes().filter(|byte| *byte == b'\n').count() as u64;
            match (token, self.shape) {
                (Token::Space | Token::Comment, _) | (Token::Symbol(b';'), Shape::Empty) => {}
                (Token::Symbol(b'.' | b'\\'), Shape::Empty) => {
                    let command = self.text[from..].lines().next().unwrap_or_default();
                    self.at = from + command.len();
                    return Some(Statement { text: command.to_owned(), line, is_command: true });
                }
                (Token::Symbol(b';'), Shape::Plain | Shape::Create | Shape::Routine) => {
                    return self.take(from);
                }
                (_, Shape::Plain) => {}
                _ => {
                    self.start.get_or_insert((from, line));
                    self.shape = self.shape.after(text);
                }
            }
        }
        None
    }

    /// What is left at the end of the input: a statement with no semicolon, or an open comment,
    /// which the parser will refuse.
    pub fn finish(&mut self) -> Option<Statement> {
        let open = std::mem::take(&mut self.lexer).is_open();
        let comment = || Statement { text: "/*".into(), line: self.lines_read, is_command: false };
        let comment = open.then(comment);
        self.take(self.text.len()).or(comment)
    }

    fn take(&mut self, end: usize) -> Option<Statement> {
        let (start, line) = self.start.take()?;
        self.shape = Shape::Empty;
        // A statement may be 256 MB, so the shorter of it and the rest is what gets copied.
        let text = if end - start > self.text.len() - end {
            let rest = self.text.split_off(end);
            let mut text = std::mem::replace(&mut self.text, rest);
            text.drain(..start);
            self.at -= end;
            text
        } else {
            self.text[start..end].to_owned()
        };
        Some(Statement { text, line, is_command: false })
    }
}
