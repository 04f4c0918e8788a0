//! Long SQL, cut up before it is tokenized.
//!
//! Tokens and trees take a hundred times the memory of their text. So a long script is cut into
//! statements, and a long `INSERT` into pieces that are parsed one by one while it runs:
//!
//! ```text
//! INSERT INTO t VALUES (1), (2),  (3), (4),  (5), (6)  ON CONFLICT DO NOTHING
//! \_________ head ____________/   \piece/    \piece/   \_______ tail _______/
//! ```
//!
//! What cannot be cut has a limit on its tokens.

use sqlparser::ast::{self, SetExpr};
use sqlparser::tokenizer::{Location, TokenWithSpan};

use super::lexemes::{is, is_blank, lexemes, words};
use super::{Statement, Unparsed, from_tokens, literals, respell, split};
use crate::error::{Error, Result};
use crate::syntax::Dialect;
use crate::value::Value;

const MAX_STATEMENT_BYTES: usize = 256 << 20;
const MAX_TOKENS: usize = 2_000_000;
/// What a number or a sign weighs. The weights follow the memory that each takes once parsed.
const TOKEN_WEIGHT: usize = 4;
const QUERY_WEIGHT: usize = 32 * TOKEN_WEIGHT;
/// Text up to this long is parsed whole.
const SHORT_BYTES: usize = 1 << 20;
/// Too short, with one more row of any usual size, to need its tokens counted.
const PIECE_BYTES: usize = 56 << 10;

/// A part of what the user wrote, and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub sql: &'a str,
    start: Location,
}

impl<'a> Text<'a> {
    pub fn whole(sql: &'a str) -> Self {
        Self { sql, start: Location::new(1, 1) }
    }

    /// Where in the whole a place in this part is.
    pub fn locate(&self, place: Location) -> Location {
        let indent = if place.line == 1 { self.start.column - 1 } else { 0 };
        Location::new(self.start.line - 1 + place.line, indent + place.column)
    }

    /// Takes off the first `bytes`.
    fn take(&mut self, bytes: usize) -> Self {
        let (sql, rest) = self.sql.split_at(bytes);
        let last_line = memchr::memrchr(b'\n', sql.as_bytes()).map_or(sql, |at| &sql[at + 1..]);
        let lines = memchr::memchr_iter(b'\n', sql.as_bytes()).count();
        let end = Location::new(lines as u64 + 1, last_line.chars().count() as u64 + 1);
        let taken = Self { sql, start: self.start };
        *self = Self { sql: rest, start: self.locate(end) };
        taken
    }
}

/// Some of the rows of an `INSERT` that come after those in its tree.
pub(crate) struct Piece {
    sql: String,
    start: Location,
    dialect: Dialect,
}

impl Piece {
    /// Its cells, row after row, if each row is `width` plain literals.
    pub fn literals(&self, width: usize) -> Option<Vec<Value>> {
        (self.dialect == Dialect::Silt).then(|| literals::cells(&self.sql, width))?
    }

    /// Parses it, and calls `visit` with enough stack for it.
    pub fn parse(&self, visit: impl FnOnce(&ast::Values) -> Result<()>) -> Result<()> {
        let parts =
            [Text::whole("INSERT INTO t VALUES"), Text { sql: &self.sql, start: self.start }];
        let tokens = joined(parts, self.dialect)?;
        let parsed = from_tokens(Unparsed { tokens, more_rows: None }, self.dialect)?;
        let values = values_of(&parsed.statement);
        parsed.with_stack(|| visit(values.ok_or_else(|| Error::internal("rows were miscut"))?))
    }
}

fn values_of(statement: &Statement) -> Option<&ast::Values> {
    let Statement::Standard(statement) = statement else { return None };
    let ast::Statement::Insert(insert) = &**statement else { return None };
    if let SetExpr::Values(values) = &*insert.source.as_ref()?.body { Some(values) } else { None }
}

/// `sql` in parts that are short or else one statement.
pub(super) fn parts(sql: &str, dialect: Dialect) -> impl Iterator<Item = Text<'_>> {
    let mut rest = Text::whole(sql);
    std::iter::from_fn(move || {
        let is_last = || rest.sql.find(';').is_none_or(|at| at + 1 == rest.sql.len());
        if rest.sql.len() <= SHORT_BYTES || is_last() {
            let last = Text { sql: std::mem::take(&mut rest.sql), ..rest };
            return Some(last).filter(|last| !last.sql.is_empty());
        }
        let end = lexemes(rest.sql, dialect).find(|(_, lexeme)| *lexeme == b";");
        Some(rest.take(end.map_or(rest.sql.len(), |(at, _)| at + 1)))
    })
}

/// The tokens of each statement in one of the [`parts`].
pub(super) fn statements(mut text: Text<'_>, dialect: Dialect) -> Result<Vec<Unparsed>> {
    if text.sql.len() > MAX_STATEMENT_BYTES {
        return Err(Error::limit("a statement may be at most 256 MB"));
    }
    let cuts = (text.sql.len() > SHORT_BYTES).then(|| cuts(text.sql, dialect)).flatten();
    let Some([first, others @ ..]) = cuts.as_deref() else {
        check_tokens(text, dialect)?;
        let statements = split(text, dialect)?.into_iter().map(|tokens| respell(tokens, dialect));
        return Ok(statements.map(|tokens| Unparsed { tokens, more_rows: None }).collect());
    };
    let (length, head) = (text.sql.len(), text.take(*first));
    let mut piece = |end: &usize| {
        let _comma = text.take(1);
        let piece = text.take(end - (length - text.sql.len()));
        check_tokens(piece, dialect).map(|()| Piece {
            sql: piece.sql.to_owned(),
            start: piece.start,
            dialect,
        })
    };
    let more_rows = Some(others.iter().map(&mut piece).collect::<Result<_>>()?);
    [head, text].into_iter().try_for_each(|part| check_tokens(part, dialect))?;
    Ok(vec![Unparsed { tokens: joined([head, text], dialect)?, more_rows }])
}

/// The tokens of one statement that is in two parts.
fn joined(parts: [Text<'_>; 2], dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = Vec::new();
    for part in parts {
        tokens.extend(split(part, dialect)?.into_iter().flatten());
    }
    Ok(respell(tokens, dialect))
}

fn check_tokens(text: Text<'_>, dialect: Dialect) -> Result<()> {
    const MAX_WEIGHT: usize = MAX_TOKENS * TOKEN_WEIGHT;
    if text.sql.len() <= MAX_WEIGHT / QUERY_WEIGHT {
        return Ok(());
    }
    let mut weight = 0;
    for (_, lexeme) in lexemes(text.sql, dialect) {
        weight = if lexeme == b";" { 0 } else { weight + weight_of(lexeme) };
        if weight > MAX_WEIGHT {
            return Err(Error::limit(format!(
                "a statement may have at most {MAX_TOKENS} tokens, unless it is an INSERT of VALUES without parameters; load the values into a table first"
            )));
        }
    }
    Ok(())
}

fn weight_of(lexeme: &[u8]) -> usize {
    match lexeme {
        _ if is_blank(lexeme) => 1,
        [b'A'..=b'Z' | b'a'..=b'z', ..] if is(lexeme, &["select", "values", "table"]) => {
            QUERY_WEIGHT
        }
        [b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'"' | b'`' | 0x80.., ..] => 2 * TOKEN_WEIGHT,
        _ => TOKEN_WEIGHT,
    }
}

/// For an `INSERT` whose source is just `VALUES`: the commas at which to cut its rows, and then the
/// end of its last row. `None` for any other statement, and for one that may have parameters,
/// since those are numbered throughout.
fn cuts(sql: &str, dialect: Dialect) -> Option<Vec<usize>> {
    let is_parameter = |lexeme: &[u8]| matches!(lexeme, b"?" | b":" | b"$");
    let mut words = words(sql, dialect);
    words.next().filter(|(_, first)| is(first, &["insert", "replace"]))?;
    let (mut depth, mut has_parameters) = (0_isize, false);
    // Of what is in brackets, only the closing one is left.
    let mut outer = words.filter(|(_, lexeme)| {
        has_parameters |= is_parameter(lexeme);
        depth += isize::from(*lexeme == b"(") - isize::from(*lexeme == b")");
        depth == 0
    });
    let starts_rows = ["values", "with", "union", "except", "intersect"];
    outer.find(|(_, word)| is(word, &starts_rows)).filter(|(_, word)| is(word, &["values"]))?;
    let mut cuts = Vec::new();
    loop {
        let (last, _) = outer.next().filter(|(_, lexeme)| *lexeme == b")")?;
        match outer.next() {
            Some((at, b",")) if at >= cuts.last().unwrap_or(&0) + PIECE_BYTES => cuts.push(at),
            Some((_, b",")) => {}
            Some((_, next)) if !is(next, &[";", "on", "returning"]) => return None,
            _ => break cuts.push(last + 1),
        }
    }
    outer.for_each(drop);
    (!has_parameters).then_some(cuts)
}
