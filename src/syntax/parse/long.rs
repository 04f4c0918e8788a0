//! Long statements, cut up before they are tokenized.
//!
//! Tokens and trees take a hundred times the memory of their text. So a long `INSERT` is cut into
//! pieces that are parsed one by one while it runs:
//!
//! ```text
//! INSERT INTO t VALUES (1), (2),  (3), (4),  (5), (6)  ON CONFLICT DO NOTHING
//! \_________ head ____________/   \piece/    \piece/   \_______ tail _______/
//! ```
//!
//! What cannot be cut has a limit on its tokens.

use sqlparser::ast::{self, SetExpr};
use sqlparser::tokenizer::Location;

use super::tokens::Source;
use super::{Statement, Unparsed, from_tokens, literals, tokens_of};
use crate::error::{Error, Result};
use crate::syntax::lexer::{Dialect, Token, TokenKind, significant_tokens, tokens};
use crate::value::Value;

const MAX_STATEMENT_BYTES: usize = 256 << 20;
const MAX_TOKENS: usize = 2_000_000;
/// What a number or a sign weighs. The weights follow the memory that each takes once parsed.
const TOKEN_WEIGHT: usize = 4;
const QUERY_WEIGHT: usize = 32 * TOKEN_WEIGHT;
/// Text up to this long is parsed whole.
const SHORT_BYTES: usize = 1 << 20;
/// A piece this long, plus one row of any usual size, is still too short to need its tokens counted.
const PIECE_BYTES: usize = 56 << 10;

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
            [Source::whole("INSERT INTO t VALUES"), Source { sql: &self.sql, start: self.start }];
        let tokens = tokens_of(&parts, self.dialect)?;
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

/// The tokens of the one statement in `source`. Of a long `INSERT` they have only the first rows.
pub(super) fn statement(mut source: Source<'_>, dialect: Dialect) -> Result<Unparsed> {
    if source.sql.len() > MAX_STATEMENT_BYTES {
        return Err(Error::limit("a statement may be at most 256 MB"));
    }
    let cuts = (source.sql.len() > SHORT_BYTES).then(|| cuts(source.sql, dialect)).flatten();
    let Some([first, others @ ..]) = cuts.as_deref() else {
        check_tokens(source, dialect)?;
        return Ok(Unparsed { tokens: tokens_of(&[source], dialect)?, more_rows: None });
    };
    let (length, head) = (source.sql.len(), source.take(*first));
    let mut pieces = Vec::with_capacity(others.len());
    for end in others {
        let _comma = source.take(1);
        let piece = source.take(end - (length - source.sql.len()));
        check_tokens(piece, dialect)?;
        pieces.push(Piece { sql: piece.sql.to_owned(), start: piece.start, dialect });
    }
    let tail = source;
    check_tokens(head, dialect)?;
    check_tokens(tail, dialect)?;
    Ok(Unparsed { tokens: tokens_of(&[head, tail], dialect)?, more_rows: Some(pieces.into()) })
}

fn check_tokens(source: Source<'_>, dialect: Dialect) -> Result<()> {
    const MAX_WEIGHT: usize = MAX_TOKENS * TOKEN_WEIGHT;
    if source.sql.len() <= MAX_WEIGHT / QUERY_WEIGHT {
        return Ok(());
    }
    let mut weight = 0;
    for token in tokens(source.sql, dialect) {
        weight += weight_of(token);
        if weight > MAX_WEIGHT {
            return Err(Error::limit(format!(
                "a statement may have at most {MAX_TOKENS} tokens, unless it is an INSERT of VALUES without parameters; load the values into a table first"
            )));
        }
    }
    Ok(())
}

fn weight_of(token: Token<'_>) -> usize {
    match token.kind {
        TokenKind::Space => token.text.len(),
        TokenKind::Comment => 1,
        TokenKind::Word if token.is_any(&["select", "values", "table"]) => QUERY_WEIGHT,
        TokenKind::Word | TokenKind::QuotedName => 2 * TOKEN_WEIGHT,
        _ => TOKEN_WEIGHT,
    }
}

/// For an `INSERT` whose source is just `VALUES`: the commas at which to cut its rows, and then the
/// end of its last row. `None` for any other statement, and for one that may have parameters,
/// since those are numbered throughout.
fn cuts(sql: &str, dialect: Dialect) -> Option<Vec<usize>> {
    let mut tokens = significant_tokens(sql, dialect);
    tokens.next().filter(|first| first.is_any(&["insert", "replace"]))?;
    let (mut depth, mut has_parameters) = (0_isize, false);
    // The tokens outside brackets. Of each outermost pair, only the closing bracket is left.
    let mut outer = tokens.filter(|token| {
        has_parameters |= token.kind == TokenKind::Parameter || token.text == ":";
        depth += isize::from(token.text == "(") - isize::from(token.text == ")");
        depth == 0
    });
    let starts_rows = ["values", "with", "union", "except", "intersect"];
    outer.find(|token| token.is_any(&starts_rows)).filter(|token| token.is_any(&["values"]))?;
    let mut cuts = Vec::new();
    loop {
        let row_end = outer.next().filter(|token| token.text == ")")?;
        match outer.next() {
            Some(comma) if comma.text == "," => {
                if comma.start >= cuts.last().unwrap_or(&0) + PIECE_BYTES {
                    cuts.push(comma.start);
                }
            }
            Some(next) if !next.is_any(&[";", "on", "returning"]) => return None,
            _ => break cuts.push(row_end.end()),
        }
    }
    // The tail may have parameters too.
    outer.for_each(drop);
    (!has_parameters).then_some(cuts)
}
