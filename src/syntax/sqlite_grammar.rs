//! SQLite's grammar of expressions, by which its definitions are parsed.
//!
//! Its operators bind differently from PostgreSQL's. From the tightest:
//!
//! ```text
//! signs and ~     || -> ->>     * / %     + -     & | << >>     < <= > >=
//! = <> IS IN LIKE GLOB BETWEEN     NOT     AND     OR
//! ```

use std::any::TypeId;

use sqlparser::ast::{
    self, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Ident, Statement,
    UnaryOperator,
};
use sqlparser::dialect::{Dialect, Precedence, SQLiteDialect};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::dialect::{SiltDialect, is_word, keyword};

const SIGN: u8 = 110;
const CONCAT: u8 = 100;
const BITS: u8 = 70;
const ORDERING: u8 = 65;
const EQUALITY: u8 = 60;

/// Operators that are words, and that sqlparser lacks or reads otherwise.
const WORD_OPERATORS: [&str; 3] = ["GLOB", "REGEXP", "MATCH"];
/// The words that begin an expression of their own. Any other is a column or a function.
const RESERVED: [K; 11] = [
    K::CASE,
    K::CURRENT_DATE,
    K::CURRENT_TIME,
    K::CURRENT_TIMESTAMP,
    K::EXISTS,
    K::FALSE,
    K::FROM,
    K::NOT,
    K::NULL,
    K::SELECT,
    K::TRUE,
];

/// The type that has the affinity of one called `name`, by SQLite's rule. `None` is `NUMERIC`.
pub(super) fn affinity(name: &str) -> Option<DataType> {
    let name = name.to_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    Some(match () {
        () if has(&["INT"]) => DataType::BigInt(None),
        () if has(&["CHAR", "CLOB", "TEXT"]) => DataType::Text,
        () if has(&["BLOB"]) => DataType::Bytea,
        () if has(&["REAL", "FLOA", "DOUB"]) => DataType::Double(ExactNumberInfo::None),
        () => return None,
    })
}

#[derive(Debug)]
pub(super) struct SqliteGrammar;

impl Dialect for SqliteGrammar {
    fn dialect(&self) -> TypeId {
        TypeId::of::<SQLiteDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        SiltDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        SiltDialect.is_identifier_part(c)
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    fn supports_create_index_with_clause(&self) -> bool {
        true
    }

    fn supports_filter_during_aggregation(&self) -> bool {
        true
    }

    fn supports_in_empty_list(&self) -> bool {
        true
    }

    fn supports_limit_comma(&self) -> bool {
        true
    }

    fn supports_notnull_operator(&self) -> bool {
        true
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq | Precedence::Is => EQUALITY,
            other => SiltDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, p: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match &p.peek_token_ref().token {
            Token::StringConcat | Token::Arrow | Token::LongArrow => CONCAT,
            Token::Ampersand | Token::Pipe | Token::ShiftLeft | Token::ShiftRight => BITS,
            Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => ORDERING,
            token if is_word(token, "ISNULL") || word_operator(p).is_some() => EQUALITY,
            _ => return None,
        }))
    }

    fn parse_prefix(&self, p: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let is_call = p.peek_nth_token_ref(1).token == Token::LParen;
        let op = match &p.peek_token_ref().token {
            Token::Minus => UnaryOperator::Minus,
            Token::Plus => UnaryOperator::Plus,
            Token::Tilde => UnaryOperator::BitwiseNot,
            Token::Word(word) if word.keyword == K::CAST && is_call => return Some(cast(p)),
            Token::Word(word) if !RESERVED.contains(&word.keyword) => {
                return Some(p.parse_identifier().and_then(|name| named(p, name)));
            }
            _ => return None,
        };
        p.advance_token();
        Some(p.parse_subexpr(SIGN).map(|operand| Expr::UnaryOp { op, expr: Box::new(operand) }))
    }

    fn parse_infix(&self, p: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        let left = || Box::new(left.clone());
        if let Some((name, is_negated)) = word_operator(p) {
            (0..=usize::from(is_negated)).for_each(|_| p.advance_token());
            return Some(p.parse_subexpr(EQUALITY).map(|right| {
                let op = BinaryOperator::Custom(name.into());
                let test = Expr::BinaryOp { left: left(), op, right: Box::new(right) };
                match is_negated {
                    true => Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) },
                    false => test,
                }
            }));
        }
        if is_word(&p.peek_token_ref().token, "ISNULL") {
            p.advance_token();
            return Some(Ok(Expr::IsNull(left())));
        }
        // `IS` takes any expression, and is the opposite of `IS DISTINCT FROM`.
        p.parse_keyword(K::IS).then(|| {
            let differs = p.parse_keyword(K::NOT) != p.parse_keywords(&[K::DISTINCT, K::FROM]);
            let build = if differs { Expr::IsDistinctFrom } else { Expr::IsNotDistinctFrom };
            p.parse_subexpr(EQUALITY).map(|right| build(left(), Box::new(right)))
        })
    }

    fn parse_statement(&self, p: &mut Parser) -> Option<Result<Statement, ParserError>> {
        SiltDialect.parse_statement(p)
    }

    fn parse_column_option(
        &self,
        p: &mut Parser,
    ) -> Result<Option<Result<Option<ast::ColumnOption>, ParserError>>, ParserError> {
        SiltDialect.parse_column_option(p)
    }
}

/// The operator that comes next, if it is a word, and whether it has `NOT` before it.
fn word_operator(p: &Parser) -> Option<(&'static str, bool)> {
    let is_negated = keyword(&p.peek_token_ref().token) == K::NOT;
    let token = &p.peek_nth_token_ref(usize::from(is_negated)).token;
    WORD_OPERATORS.into_iter().find(|name| is_word(token, name)).map(|name| (name, is_negated))
}

/// The call or the column that begins with `name`. Words such as `trim` have no syntax of their own.
fn named(p: &mut Parser, name: Ident) -> Result<Expr, ParserError> {
    if p.peek_token_ref().token == Token::LParen {
        return p.parse_function(name.into());
    }
    let mut parts = vec![name];
    while p.peek_token_ref().token == Token::Period && p.peek_nth_token_ref(1).token != Token::Mul {
        p.advance_token();
        parts.push(p.parse_identifier()?);
    }
    Ok(if parts.len() == 1 {
        Expr::Identifier(parts.remove(0))
    } else {
        Expr::CompoundIdentifier(parts)
    })
}

/// A `CAST` may name any type, of which only the affinity counts.
fn cast(p: &mut Parser) -> Result<Expr, ParserError> {
    p.expect_keyword_is(K::CAST)?;
    p.expect_token(&Token::LParen)?;
    let expr = Box::new(p.parse_expr()?);
    p.expect_keyword_is(K::AS)?;
    let mut name = String::new();
    while let Token::Word(word) = p.peek_token().token {
        name += &format!("{} ", word.value);
        p.advance_token();
    }
    if p.consume_token(&Token::LParen) {
        p.parse_comma_separated(Parser::parse_literal_uint)?;
        p.expect_token(&Token::RParen)?;
    }
    p.expect_token(&Token::RParen)?;
    let data_type = affinity(&name).unwrap_or(DataType::Numeric(ExactNumberInfo::None));
    Ok(Expr::Cast { kind: CastKind::Cast, expr, data_type, array: false, format: None })
}
