//! From text to statements.
//!
//! Each statement of a script is parsed when its turn comes, in these steps:
//!
//! 1. [`long`] cuts the rows of a very long `INSERT` into pieces, which are parsed later.
//! 2. [`tokens`] turns the lexer's tokens into sqlparser's.
//! 3. [`rewrite`], [`respell`], [`carried`], [`sqlite`] and [`printable`] respell what sqlparser
//!    would get wrong, and [`parameters`] numbers the parameters.
//! 4. [`left_out`] refuses what Silt lacks on purpose, and [`tuning`] drops what only tunes a server.
//! 5. [`grammar`] parses the statements that are Silt's own, and leaves the rest to sqlparser.
//!
//! A tree can be as high as its text is long, and all that walks one recurses. So the tokens are
//! measured first, and a [`Parsed`] statement knows how much stack it needs.

mod alter;
mod copy;
mod foreign;
mod grammar;
mod literals;
mod long;
mod own;
mod parameters;
mod printable;
mod respell;
mod rewrite;
mod sequence;
mod terms;
mod tokens;

use std::sync::Arc;

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub(crate) use self::alter::{AlterAction, AlterTable, ColumnChange};
pub(crate) use self::copy::{Copy, CopySource};
pub(crate) use self::foreign::sqlite::{OpenType, literal as sqlite_literal};
pub(crate) use self::grammar::MaintenanceCommand;
pub(crate) use self::long::Piece;
pub(crate) use self::own::comment::{Comment, CommentOn};
pub(crate) use self::own::connection::ConnectionStatement;
pub(crate) use self::own::function::{FunctionName, FunctionStatement};
pub(crate) use self::own::materialized::{Contents, MaterializedStatement};
pub(crate) use self::own::schema::SchemaStatement;
pub(crate) use self::own::trigger::{CreateTrigger, TriggerStatement};
pub(crate) use self::own::user_types::{
    DomainChange, LabelPlace, TypeChange, TypeKind, TypeStatement,
};
pub(crate) use self::respell::frames::{Exclusion, exclusion};
pub(crate) use self::respell::reports::{ASOF, SUMMARIZE};
pub(crate) use self::respell::writes::{Overriding, does_nothing, overriding};
pub(crate) use self::sequence::SequenceOption;

use self::foreign::{left_out, postgres, refused, sqlite, tuning};
use self::tokens::Source;
use super::dialect::{NULL_SAFE_EQUALS, SiltDialect};
use super::sqlite_grammar::SqliteGrammar;
use super::{carried, splitter};
use crate::catalog::Edition;
use crate::error::{Error, Result};
use crate::syntax::Dialect;

const MAX_NESTING: usize = 1000;
/// The most tokens that may chain into one expression. Its tree is about as high as it is long.
const MAX_CHAIN: usize = 200_000;
const STACK_PER_TOKEN: usize = if cfg!(debug_assertions) { 12 << 10 } else { 2 << 10 };
const STACK_BASE: usize = if cfg!(debug_assertions) { 1 << 20 } else { 256 << 10 };

pub(crate) enum Statement {
    /// Nothing but comments, or a line of a dump that means nothing here.
    Empty,
    Standard(Box<ast::Statement>),
    Maintenance(MaintenanceCommand),
    /// `SET`, or with `stored`, `ALTER DATABASE SET`. No value means the default.
    Set {
        name: String,
        value: Option<String>,
        stored: bool,
    },
    Connection(ConnectionStatement),
    Schema(SchemaStatement),
    Trigger(TriggerStatement),
    Function(FunctionStatement),
    Materialized(MaterializedStatement),
    Comment(Box<Comment>),
    Show(String),
    ShowTables,
    ShowCreate(ObjectName),
    Describe(ObjectName),
    AlterTable(AlterTable),
    UserType(Box<TypeStatement>),
    /// `SET CONSTRAINTS`. No names means `ALL`.
    SetConstraints {
        names: Vec<ObjectName>,
        deferred: bool,
    },
    CreateSequence {
        name: ObjectName,
        if_not_exists: bool,
        options: Vec<SequenceOption>,
    },
    AlterSequence {
        name: ObjectName,
        if_exists: bool,
        options: Vec<SequenceOption>,
    },
    Copy(Copy),
    /// `PRAGMA foreign_keys`. While they are off they take no actions, and the commit checks them.
    ForeignKeys {
        on: bool,
    },
    /// `ALTER TABLE … AUTO_INCREMENT`, or a row of `sqlite_sequence`: new keys come after `last`.
    RaiseKeys {
        table: ObjectName,
        last: i64,
    },
}

pub(crate) struct Parsed {
    pub statement: Statement,
    /// For each parameter, its name if it was written `:name`. All are now `$1`, `$2` and so on.
    pub parameters: Vec<Option<String>>,
    /// For a long `INSERT`, the rows that are not in `statement`.
    pub more_rows: Option<Arc<[Piece]>>,
    stack: usize,
}

#[derive(Default)]
struct Unparsed {
    tokens: Vec<TokenWithSpan>,
    more_rows: Option<Arc<[Piece]>>,
}

impl Parsed {
    /// Runs `work` with enough stack to walk, copy or drop the syntax tree, on any thread.
    pub fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        stacker::maybe_grow(self.stack, 2 * self.stack, work)
    }

    pub fn is_insert(&self) -> bool {
        matches!(&self.statement, Statement::Standard(s) if matches!(**s, ast::Statement::Insert(_)))
    }

    /// The statement, for a place that takes only queries and writes.
    pub fn standard(&self) -> Result<&ast::Statement> {
        match &self.statement {
            Statement::Standard(statement) => Ok(statement),
            _ => Err(Error::unsupported("only a query or a write of rows can stand here")),
        }
    }

    /// A copy that holds `statement` instead, whose tree must be no higher.
    pub fn with(&self, statement: ast::Statement) -> Self {
        self.with_any(Statement::Standard(Box::new(statement)))
    }

    /// As [`with`](Self::with), for a statement that may be one of Silt's own.
    pub fn with_any(&self, statement: Statement) -> Self {
        let (parameters, more_rows) = (self.parameters.clone(), self.more_rows.clone());
        Self { statement, parameters, more_rows, ..*self }
    }
}

impl Drop for Parsed {
    fn drop(&mut self) {
        let statement = std::mem::replace(&mut self.statement, Statement::Empty);
        self.with_stack(|| drop(statement));
    }
}

/// The one statement in `sql`, in Silt's own dialect.
#[cfg(test)]
pub(crate) fn statement(sql: &str) -> Result<Parsed> {
    single(sql, Dialect::Silt)
}

/// The one statement in `sql`.
pub(crate) fn single(sql: &str, dialect: Dialect) -> Result<Parsed> {
    let mut statements = unparsed(sql, dialect);
    let first = from_tokens(statements.next().transpose()?.unwrap_or_default(), dialect)?;
    if let Some(second) = statements.next().transpose()?.as_ref().and_then(|s| s.tokens.first()) {
        let error =
            Error::syntax("expected one statement, but found more; run several as a script");
        return Err(error.at(second.span.start.line, second.span.start.column));
    }
    Ok(first)
}

/// The statements in `sql`, each parsed when its turn comes.
pub(crate) fn script(sql: &str, dialect: Dialect) -> impl Iterator<Item = Result<Parsed>> {
    unparsed(sql, dialect).map(move |statement| from_tokens(statement?, dialect))
}

/// Runs `work` with enough stack for the tree of any SQL as long as `sql`.
pub(crate) fn with_stack_for<T>(sql: &str, work: impl FnOnce() -> T) -> T {
    let stack = STACK_BASE + STACK_PER_TOKEN * (sql.len() / 2).min(MAX_CHAIN);
    stacker::maybe_grow(stack, 2 * stack, work)
}

/// An expression that Silt itself wrote as text.
pub(crate) fn expression(sql: &str) -> Result<ast::Expr> {
    parser_of(sql)?.parse_expr().map_err(syntax_error)
}

/// An expression that the catalog stores as text, by the grammar of its edition.
pub(crate) fn stored_expression(sql: &str, edition: Edition) -> Result<ast::Expr> {
    parser_of_edition(sql, edition)?.parse_expr().map_err(syntax_error)
}

/// A query that the catalog stores as text, by the grammar of its edition.
pub(crate) fn stored_query(sql: &str, edition: Edition) -> Result<ast::Query> {
    parser_of_edition(sql, edition)?.parse_query().map(|query| *query).map_err(syntax_error)
}

fn parser_of_edition(sql: &str, edition: Edition) -> Result<Parser<'static>> {
    let mut tokens = parser_of(sql)?.into_tokens();
    for TokenWithSpan { token, .. } in &mut tokens {
        if *token == Token::Spaceship && edition == Edition::First {
            *token = Token::CustomBinaryOperator(NULL_SAFE_EQUALS.into());
        }
    }
    Ok(parser(tokens))
}

/// An expression in a string that a user wrote, with nothing after it.
pub(crate) fn whole_expression(sql: &str) -> Result<ast::Expr> {
    let tokens = tokens_of(&[Source::whole(sql)], Dialect::Silt)?;
    if tokens.is_empty() || tokens.iter().any(|token| token.token == Token::SemiColon) {
        return Err(Error::syntax("expected one expression"));
    }
    if tokens.len() > MAX_NESTING / 4 {
        return Err(too_deep());
    }
    let mut parser = parser(tokens);
    let expr = parser.parse_expr().and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr));
    expr.map_err(syntax_error)
}

/// A query that Silt itself wrote as text.
pub(crate) fn query(sql: &str) -> Result<ast::Query> {
    parser_of(sql)?.parse_query().map(|query| *query).map_err(syntax_error)
}

/// A type that Silt itself wrote as text.
pub(crate) fn data_type(sql: &str) -> Result<ast::DataType> {
    parser_of(sql)?.parse_data_type().map_err(syntax_error)
}

/// The one query that is the body of a function.
pub(crate) fn function_body(sql: &str) -> Result<ast::Query> {
    let statements = script(sql, Dialect::Silt).collect::<Result<Vec<_>>>()?;
    match &statements[..] {
        [only] if let Ok(ast::Statement::Query(query)) = only.standard() => {
            Ok(ast::Query::clone(query))
        }
        _ => Err(Error::unsupported("the body of a function must be one query")),
    }
}

/// A possibly qualified name, given as a string.
pub(crate) fn name(text: &str) -> Result<ObjectName> {
    let mut parser = parser_of(text)?;
    let name = parser
        .parse_object_name(false)
        .and_then(|name| parser.expect_token(&Token::EOF).map(|_| name));
    name.map_err(|_| Error::invalid(format!("'{text}' is not a valid name")))
}

fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    parser_by(&SiltDialect, tokens)
}

fn parser_by(
    grammar: &'static dyn sqlparser::dialect::Dialect,
    tokens: Vec<TokenWithSpan>,
) -> Parser<'static> {
    // A level of nesting takes the parser up to three levels of its own.
    Parser::new(grammar)
        .with_recursion_limit(3 * MAX_NESTING + 50)
        .with_tokens_with_locations(tokens)
}

fn parser_of(sql: &str) -> Result<Parser<'static>> {
    Ok(parser(tokens_of(&[Source::whole(sql)], Dialect::Silt)?))
}

/// The tokens of each statement in `sql`.
fn unparsed(sql: &str, dialect: Dialect) -> impl Iterator<Item = Result<Unparsed>> {
    // Text with no semicolon before its end is one statement, which spares a long one a pass.
    let is_single = !sql.trim_ascii_end().trim_end_matches(';').contains(';');
    let several = (!is_single).then(|| splitter::statements(sql, dialect));
    let ranges = is_single.then_some(0..sql.len()).into_iter().chain(several.into_iter().flatten());
    let mut rest = Source::whole(sql);
    let statements = ranges.map(move |range| {
        let _between = rest.take(range.start - (sql.len() - rest.sql.len()));
        long::statement(rest.take(range.len()), dialect)
    });
    statements.filter(|statement| !statement.as_ref().is_ok_and(|found| found.tokens.is_empty()))
}

/// The tokens of one statement, whose text may be in several parts, as the parser needs them.
fn tokens_of(parts: &[Source<'_>], dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    let mut all = Vec::new();
    for part in parts {
        let mut more = tokens::tokenize(*part, dialect)?;
        if all.is_empty() { all = more } else { all.append(&mut more) }
    }
    rewrite::apply(&mut all);
    respell::apply(&mut all);
    carried::respell(&mut all);
    Ok(if dialect == Dialect::Sqlite { sqlite::respell(all) } else { all })
}

fn from_tokens(unparsed: Unparsed, dialect: Dialect) -> Result<Parsed> {
    let Unparsed { mut tokens, more_rows } = unparsed;
    let stack = STACK_BASE + STACK_PER_TOKEN * measure(&tokens)?;
    let mut parsed = Parsed {
        statement: Statement::Empty,
        parameters: vec![None; parameters::number(&mut tokens)?],
        more_rows,
        stack,
    };
    if tokens.is_empty() {
        return Ok(parsed);
    }
    left_out::refuse(&tokens)?;
    tuning::strip(&mut tokens);
    printable::respell(&mut tokens)?;
    let has_colon = tokens.iter().any(|token| token.token == Token::Colon);
    stacker::maybe_grow(stack, 2 * stack, || {
        let mut parser = match dialect == Dialect::Sqlite && sqlite::is_definition(&tokens) {
            true => parser_by(&SqliteGrammar, tokens),
            false => parser(tokens),
        };
        parsed.statement = grammar::statement(&mut parser, dialect)
            .map_err(|error| refused::find(&parser).unwrap_or_else(|| syntax_error(error)))?;
        if parser.peek_token_ref().token != Token::EOF {
            return parser.expected("end of statement", parser.peek_token()).map_err(syntax_error);
        }
        postgres::refuse_setting(&parsed.statement)?;
        if let Statement::Connection(ConnectionStatement::Prepare { .. })
        | Statement::Function(_)
        | Statement::Trigger(_) = parsed.statement
        {
            // The parameters belong to the statements inside this one.
            parsed.parameters.clear();
        }
        if has_colon { parameters::number_named(&mut parsed) } else { Ok(()) }
    })?;
    Ok(parsed)
}

/// A bound on the height of the statement's tree. Fails past the limits on it.
fn measure(tokens: &[TokenWithSpan]) -> Result<usize> {
    /// Inside one pair of brackets: the tokens since the last comma, the height of the highest
    /// brackets among those, and the height of the highest item before that comma.
    #[derive(Default)]
    struct Level {
        chain: usize,
        inner: usize,
        before: usize,
    }
    let height = |level: &Level| level.before.max(level.chain + level.inner) + 8;
    let (mut open, mut level) = (Vec::new(), Level::default());
    let (mut set_operations, mut signs) = (0, 0);
    for token in tokens {
        match &token.token {
            Token::Whitespace(_) => continue,
            Token::LParen | Token::LBracket => open.push(std::mem::take(&mut level)),
            Token::RParen | Token::RBracket => {
                let outer = open.pop().unwrap_or_default();
                level = Level {
                    chain: outer.chain + 1,
                    inner: outer.inner.max(height(&level)),
                    ..outer
                };
            }
            Token::Comma => {
                level = Level {
                    before: level.before.max(level.chain + level.inner),
                    ..Level::default()
                }
            }
            Token::Word(w)
                if matches!(w.keyword, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) =>
            {
                set_operations += 1
            }
            _ => level.chain += 1,
        }
        let is_sign = matches!(&token.token, Token::Minus | Token::Plus | Token::Tilde)
            || matches!(&token.token, Token::Word(word) if word.keyword == Keyword::NOT);
        signs = if is_sign { signs + 1 } else { 0 };
        if open.len() + signs > MAX_NESTING + 1 {
            return Err(too_deep().at(token.span.start.line, token.span.start.column));
        }
    }
    let highest = open.iter().chain([&level]).map(height).sum::<usize>() + set_operations;
    if highest > MAX_CHAIN {
        return Err(Error::limit(format!(
            "an expression may have at most {MAX_CHAIN} tokens in a row"
        )));
    }
    Ok(highest)
}

fn too_deep() -> Error {
    Error::limit(format!("a statement may be nested at most {MAX_NESTING} deep"))
}

fn syntax_error(error: ParserError) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep();
    };
    let place = message.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((text, line.parse().ok()?, column.parse().ok()?))
    });
    let (text, line, column) = place.unwrap_or((&message, 0, 0));
    let text = text.replacen("Expected: ", "expected ", 1).replacen(
        ", found: EOF",
        ", but the statement ends",
        1,
    );
    Error::syntax(format!("syntax error: {}", text.replacen(", found: ", ", found ", 1)))
        .at(line, column)
}

/// Places `error` at a name in the statement.
pub(crate) fn at(ident: &Ident) -> impl Fn(Error) -> Error + use<> {
    let start = ident.span.start;
    move |error| error.at(start.line, start.column)
}

/// Fails with the name of the first clause that is present.
pub(crate) fn refuse(statement: &str, clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => {
            Err(Error::unsupported(format!("{statement} does not support {clause}")))
        }
        None => Ok(()),
    }
}
