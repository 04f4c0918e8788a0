//! The lexer: the only code that knows where a string, a name, a comment or a number ends.
//!
//! ```text
//! SELECT  'a;b'   ||             "c d"        -- e
//! Word    String  Symbol Symbol  QuotedName   Comment
//! ```
//!
//! A token is a slice of the text, so lexing copies nothing and never fails. The lexer can stop
//! inside a string or a comment, and go on when more lines have arrived.

/// The rules by which SQL text is read. The setting `dialect` chooses them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Silt's own, which follows PostgreSQL.
    #[default]
    Silt,
    /// SQLite's: `[name]` is a quoted name, and comments do not nest.
    Sqlite,
}

/// What a [`Token`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenKind {
    /// Spaces, tabs and line ends.
    Space,
    /// `-- …` without its line end, or `/* … */`.
    Comment,
    /// A keyword, or a name without quotes.
    Word,
    /// A name in quotes.
    QuotedName,
    /// A number without its sign.
    Number,
    /// Text in quotes, with any prefix such as `E` or `X`, or between dollar tags.
    String,
    /// `$1`, `?` or `?1`. A parameter that is written `:name` is a symbol and a word.
    Parameter,
    /// `::`, or any other single character. An operator such as `<=` is several symbols.
    Symbol,
}

/// A piece of SQL text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token<'a> {
    /// What it is.
    pub kind: TokenKind,
    /// The token as it was written, with its quotes.
    pub text: &'a str,
    /// The offset of its first byte in the whole text.
    pub start: usize,
}

impl Token<'_> {
    /// The offset of the first byte after it.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is space or a comment.
    pub fn is_blank(&self) -> bool {
        matches!(self.kind, TokenKind::Space | TokenKind::Comment)
    }

    /// Whether it is one of `words`, in any letter case.
    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }
}

/// The tokens of `sql`, which together are all of it. A string or a comment that is never closed
/// reaches to the end.
pub fn tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    Tokens { sql, dialect, lexer: Lexer::default() }
}

/// The [`tokens`] that are neither space nor comment.
pub(super) fn significant_tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    tokens(sql, dialect).filter(|token| !token.is_blank())
}

struct Tokens<'a> {
    sql: &'a str,
    dialect: Dialect,
    lexer: Lexer,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let dialect = self.dialect;
        self.lexer.next(self.sql, &mut || dialect)
    }
}

/// A token that can span lines, and what will close it.
enum Open {
    Quotes { kind: TokenKind, quote: u8, escape: u8 },
    Brackets,
    Comment { depth: usize },
    DollarQuotes { tag: String },
}

#[derive(Default)]
pub(super) struct Lexer {
    /// The offset of the next token.
    pub at: usize,
    open: Option<Open>,
}

impl Lexer {
    /// Whether the text so far ends inside a string, a quoted name or a comment.
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The next token of `sql`, or the rest of one that was left open. Between calls, `sql` may
    /// grow by whole lines. `dialect` is asked only where the dialects differ.
    ///
    /// Most tokens of a long `INSERT` are one byte long, and a call would cost more than they do.
    #[inline(always)]
    pub fn next<'a>(
        &mut self,
        sql: &'a str,
        dialect: &mut dyn FnMut() -> Dialect,
    ) -> Option<Token<'a>> {
        let start = self.at;
        let rest = &sql.as_bytes()[start..];
        let (kind, length) = match rest.first()? {
            _ if self.is_open() => self.close(rest, 0, dialect),
            b'(' | b')' | b',' => (TokenKind::Symbol, 1),
            b' ' => (TokenKind::Space, run(rest, 1, is_space)),
            b'0'..=b'9' => (TokenKind::Number, number_length(rest)),
            _ => self.read(rest, dialect),
        };
        self.at += length;
        Some(Token { kind, text: &sql[start..self.at], start })
    }

    /// The kind and the length of the token with which `text` starts, which is not a digit.
    #[inline(always)]
    fn read(&mut self, text: &[u8], dialect: &mut dyn FnMut() -> Dialect) -> (TokenKind, usize) {
        use TokenKind::{Comment, Number, Parameter, QuotedName, Space, Symbol, Word};
        let string = |escape| Open::Quotes { kind: TokenKind::String, quote: b'\'', escape };
        let (open, opening_length) = match *text {
            [b'.', b'0'..=b'9', ..] => return (Number, number_length(text)),
            [b'\'', ..] => (string(b'\''), 1),
            [b'e' | b'E', b'\'', ..] => (string(b'\\'), 2),
            [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => (string(b'\''), 2),
            [b'u' | b'U', b'&', b'\'', ..] => (string(b'\''), 3),
            [quote @ (b'"' | b'`'), ..] => {
                (Open::Quotes { kind: QuotedName, quote, escape: quote }, 1)
            }
            [b'[', ..] if dialect() == Dialect::Sqlite => (Open::Brackets, 1),
            [b'/', b'*', ..] => (Open::Comment { depth: 1 }, 2),
            [b'-', b'-', ..] => {
                return (Comment, memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
            }
            [b'$', ..] => {
                let end = run(text, 1, is_name_byte);
                if text.get(end) != Some(&b'$') || text[1].is_ascii_digit() {
                    return (Parameter, end);
                }
                let tag = String::from_utf8_lossy(&text[..=end]).into_owned();
                (Open::DollarQuotes { tag }, end + 1)
            }
            [b'?', ..] => return (Parameter, run(text, 1, |byte| byte.is_ascii_digit())),
            [b':', b':', ..] => return (Symbol, 2),
            [first, ..] if is_name_byte(first) => {
                return (Word, run(text, 1, |byte| is_name_byte(byte) || byte == b'$'));
            }
            [first, ..] if is_space(first) => return (Space, run(text, 1, is_space)),
            _ => return (Symbol, 1),
        };
        self.open = Some(open);
        self.close(text, opening_length, dialect)
    }

    /// Looks for the end of the open token, from `from` on. If `text` has none, it stays open.
    fn close(
        &mut self,
        text: &[u8],
        from: usize,
        dialect: &mut dyn FnMut() -> Dialect,
    ) -> (TokenKind, usize) {
        let after = |closing: &[u8]| {
            memchr::memmem::find(&text[from..], closing).map(|at| from + at + closing.len())
        };
        let (kind, end) = match &mut self.open {
            None => (TokenKind::Space, Some(from)),
            Some(Open::Quotes { kind, quote, escape }) => {
                (*kind, quotes_end(text, from, *quote, *escape))
            }
            Some(Open::Brackets) => (TokenKind::QuotedName, after(b"]")),
            Some(Open::DollarQuotes { tag }) => (TokenKind::String, after(tag.as_bytes())),
            Some(Open::Comment { depth }) => {
                (TokenKind::Comment, comment_end(text, from, depth, dialect))
            }
        };
        if end.is_some() {
            self.open = None;
        }
        (kind, end.unwrap_or(text.len()))
    }
}

/// Every character outside ASCII may be in a name, as in PostgreSQL.
fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | 0x80..)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | b' ')
}

/// The offset of the first byte, from `from` on, that `accepts` refuses.
#[inline]
fn run(text: &[u8], from: usize, accepts: impl Fn(u8) -> bool) -> usize {
    text[from..].iter().position(|byte| !accepts(*byte)).map_or(text.len(), |length| from + length)
}

/// The length of a number such as `1_000`, `.5`, `1.e-3`, `7L` or `0x1f`.
#[inline]
fn number_length(text: &[u8]) -> usize {
    let digits = run(text, 0, |byte| byte.is_ascii_digit());
    match text.get(digits) {
        Some(b'.' | b'_' | b'e' | b'E' | b'x' | b'L') => general_number_length(text),
        _ => digits,
    }
}

/// The same for a number that is more than plain digits.
fn general_number_length(text: &[u8]) -> usize {
    if text.starts_with(b"0x") {
        return digits_end(text, 2, |byte| byte.is_ascii_hexdigit());
    }
    let is_digit = |byte: u8| byte.is_ascii_digit();
    let mut end = digits_end(text, 0, is_digit);
    if text.get(end) == Some(&b'.') {
        end = digits_end(text, end + 1, is_digit);
    }
    if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
        text[end..]
    {
        end = run(text, end + 2, is_digit);
    }
    end + usize::from(text.get(end) == Some(&b'L'))
}

/// The end of digits that may have underscores between them.
fn digits_end(text: &[u8], mut at: usize, is_digit: impl Fn(u8) -> bool + Copy) -> usize {
    loop {
        at = run(text, at, is_digit);
        match text[at..] {
            [b'_', next, ..] if is_digit(next) => at += 1,
            _ => return at,
        }
    }
}

/// The offset after the closing `quote`. A doubled quote does not close, nor does one after `escape`.
fn quotes_end(text: &[u8], mut at: usize, quote: u8, escape: u8) -> Option<usize> {
    loop {
        at += memchr::memchr2(quote, escape, text.get(at..)?)? + 1;
        if text[at - 1] == quote && text.get(at) != Some(&quote) {
            return Some(at);
        }
        at += 1;
    }
}

/// The offset at which `depth` open comments have all been closed.
fn comment_end(
    text: &[u8],
    mut at: usize,
    depth: &mut usize,
    dialect: &mut dyn FnMut() -> Dialect,
) -> Option<usize> {
    while *depth > 0 {
        match text.get(at..at + 2)? {
            b"*/" => (*depth, at) = (*depth - 1, at + 2),
            b"/*" if dialect() != Dialect::Sqlite => (*depth, at) = (*depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
