//! Silt's SQL dialect: PostgreSQL's, with a few spellings from SQLite and DuckDB.
//!
//! These are the hooks that sqlparser offers. What it has no hook for is changed among the
//! tokens, by `parse/rewrite.rs` and `parse/respell/`.

use std::any::TypeId;

use sqlparser::ast::{self, BinaryOperator, ColumnOption, Expr, Statement, UnaryOperator};
use sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Word};

const POSTGRES: PostgreSqlDialect = PostgreSqlDialect {};

/// The operator that stands for `<=>` in stored SQL of the first edition. There it is a comparison,
/// and binds as one.
pub(crate) const NULL_SAFE_EQUALS: &str = "<=>";

/// The call that `SET tags[2] = 9` is parsed as: its subscripts, and then the value. As a word it
/// cannot be typed, since it has a dot.
pub(crate) const ASSIGN_ELEMENT: &str = "silt_internal.assign_element";

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SiltDialect;

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for SiltDialect {
    /// sqlparser keeps some of PostgreSQL's syntax for the dialect of that type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    enable! {
        allow_extract_custom, allow_extract_single_quotes, support_map_literal_syntax,
        supports_alter_column_type_using, supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators, supports_comma_separated_trim, supports_comment_on,
        supports_create_index_with_clause, supports_create_table_like_parenthesized,
        supports_dictionary_syntax, supports_explain_with_utility_options,
        supports_filter_during_aggregation, supports_group_by_expr, supports_in_empty_list,
        supports_insert_table_alias, supports_interval_options, supports_limit_comma,
        supports_map_literal_with_angle_brackets, supports_named_fn_args_with_assignment_operator,
        supports_nested_comments, supports_notnull_operator, supports_numeric_literal_underscores,
        supports_order_by_all, supports_parens_around_table_factor,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude, supports_select_wildcard_replace,
        supports_start_transaction_modifier, supports_string_escape_constant,
        supports_struct_literal, supports_table_versioning, supports_unicode_string_literal,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    }

    /// `a JOIN b JOIN c ON p ON q` nests to the right.
    fn supports_left_associative_joins_without_parens(&self) -> bool {
        false
    }

    fn identifier_quote_style(&self, _: &str) -> Option<char> {
        Some('"')
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        matches!(c, '"' | '`')
    }

    fn is_identifier_start(&self, c: char) -> bool {
        POSTGRES.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        POSTGRES.is_identifier_part(c)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword != Keyword::STRUCT && POSTGRES.is_reserved_for_identifier(keyword)
    }

    /// The parser would take the `ON` of `SELECT 1 ON CONFLICT` for an alias.
    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        let starts_clause = *keyword == Keyword::ON && parser.peek_keyword(Keyword::CONFLICT);
        !starts_clause && POSTGRES.is_column_alias(keyword, parser)
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        POSTGRES.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk
            | Token::DoubleTilde
            | Token::DoubleTildeAsterisk
            | Token::ExclamationMarkDoubleTilde
            | Token::ExclamationMarkDoubleTildeAsterisk
            | Token::Spaceship => Some(Ok(self.prec_value(Precedence::PgOther))),
            Token::CustomBinaryOperator(op) if op == NULL_SAFE_EQUALS => {
                Some(Ok(self.prec_value(Precedence::Eq)))
            }
            _ if distance_operator(parser).is_some() => {
                Some(Ok(self.prec_value(Precedence::PgOther)))
            }
            _ if is_isnull(parser) => Some(Ok(self.prec_value(Precedence::Is))),
            _ => POSTGRES.get_next_precedence(parser),
        }
    }

    /// A sign binds tighter than `^` and `AT TIME ZONE`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let op = match parser.peek_token_ref().token {
            Token::Minus => UnaryOperator::Minus,
            Token::Plus => UnaryOperator::Plus,
            Token::LParen if starts_values(parser) || starts_set_operation(parser) => {
                return Some(bracketed_query(parser));
            }
            Token::Word(Word { ref value, quote_style: None, .. }) if value == ASSIGN_ELEMENT => {
                return Some(assigned_element(parser));
            }
            Token::Word(Word { keyword: Keyword::INTERVAL, .. }) => {
                return rounded_interval(parser).map(Ok);
            }
            _ => return None,
        };
        parser.advance_token();
        let operand = parser.parse_subexpr(self.prec_value(Precedence::AtTz));
        // Views and defaults are stored as text, where `- -1` would become the comment `--1`.
        let apart = |operand| match operand {
            Expr::UnaryOp { op: UnaryOperator::Minus, .. } if op == UnaryOperator::Minus => {
                Expr::Nested(Box::new(operand))
            }
            other => other,
        };
        Some(operand.map(|operand| Expr::UnaryOp { op, expr: Box::new(apart(operand)) }))
    }

    /// The operators that sqlparser lacks, and `IS DISTINCT FROM`, whose right side it would let
    /// swallow `AND` and `OR`.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{BETWEEN, DISTINCT, FROM, IS, NOT, SYMMETRIC};
        if parser.parse_keywords(&[BETWEEN, SYMMETRIC]) {
            return Some(between_symmetric(parser, left));
        }
        if parser.parse_keywords(&[NOT, BETWEEN, SYMMETRIC]) {
            let negate = |test| Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(test) };
            return Some(between_symmetric(parser, left).map(negate));
        }
        if let Some(symbol) = distance_operator(parser) {
            parser.advance_token();
            parser.advance_token();
            let (left, op) = (Box::new(left.clone()), BinaryOperator::Custom(symbol.into()));
            let right = parser.parse_subexpr(precedence).map(Box::new);
            return Some(right.map(|right| Expr::BinaryOp { left, op, right }));
        }
        if is_isnull(parser) {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(Box::new(left.clone()))));
        }
        let build = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| build(Box::new(left.clone()), Box::new(right))))
    }

    /// `REPLACE INTO` is parsed as `INSERT OR REPLACE INTO`.
    fn parse_statement(&self, parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
        parser.peek_keyword(Keyword::REPLACE).then(|| parser.parse_insert(parser.peek_token()))
    }

    fn parse_column_option(
        &self,
        parser: &mut Parser,
    ) -> Result<Option<Result<Option<ColumnOption>, ParserError>>, ParserError> {
        if let Some(option) = generated_column(parser)?.or_else(|| unique_with_nulls(parser)) {
            return Ok(Some(Ok(Some(option))));
        }
        let found =
            parser.parse_one_of_keywords(&[Keyword::AUTOINCREMENT, Keyword::AUTO_INCREMENT]);
        let option = || ColumnOption::DialectSpecific(vec![Token::make_keyword("AUTOINCREMENT")]);
        Ok(found.map(|_| Ok(Some(option()))))
    }
}

/// `GENERATED ALWAYS AS (…) STORED`, of which SQLite needs only `AS (…)`.
fn generated_column(parser: &mut Parser) -> Result<Option<ColumnOption>, ParserError> {
    let words = if parser.peek_keyword(Keyword::GENERATED) { 3 } else { 1 };
    if keyword(&parser.peek_nth_token_ref(words - 1).token) != Keyword::AS
        || parser.peek_nth_token_ref(words).token != Token::LParen
    {
        return Ok(None);
    }
    let _ = parser.parse_keywords(&[Keyword::GENERATED, Keyword::ALWAYS]);
    parser.expect_keyword_is(Keyword::AS)?;
    parser.expect_token(&Token::LParen)?;
    let expr = parser.parse_expr()?;
    parser.expect_token(&Token::RParen)?;
    // A virtual column has the same values as a stored one.
    let _ = parser.parse_one_of_keywords(&[Keyword::STORED, Keyword::VIRTUAL]);
    Ok(Some(ColumnOption::Generated {
        generated_as: ast::GeneratedAs::ExpStored,
        sequence_options: None,
        generation_expr: Some(expr),
        generation_expr_mode: Some(ast::GeneratedExpressionMode::Stored),
        generated_keyword: true,
    }))
}

/// `UNIQUE NULLS [NOT] DISTINCT` on a column.
fn unique_with_nulls(parser: &mut Parser) -> Option<ColumnOption> {
    use Keyword::{DISTINCT, NOT, NULLS, UNIQUE};
    let nulls_distinct = if parser.parse_keywords(&[UNIQUE, NULLS, NOT, DISTINCT]) {
        ast::NullsDistinctOption::NotDistinct
    } else {
        parser
            .parse_keywords(&[UNIQUE, NULLS, DISTINCT])
            .then_some(ast::NullsDistinctOption::Distinct)?
    };
    Some(ColumnOption::Unique(ast::UniqueConstraint {
        name: None,
        index_name: None,
        index_type_display: ast::KeyOrIndexDisplay::None,
        index_type: None,
        columns: Vec::new(),
        index_options: Vec::new(),
        characteristics: None,
        nulls_distinct,
    }))
}

fn starts_values(parser: &Parser) -> bool {
    keyword(&parser.peek_nth_token_ref(1).token) == Keyword::VALUES
        && parser.peek_nth_token_ref(2).token == Token::LParen
}

/// Whether `((SELECT …) UNION` or the like comes next.
fn starts_set_operation(parser: &Parser) -> bool {
    use Keyword::{EXCEPT, INTERSECT, LIMIT, ORDER, SELECT, UNION, VALUES, WITH};
    let tokens = (parser.index()..).map(|at| &parser.token_at(at).token);
    let mut tokens = tokens
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .take_while(|token| **token != Token::EOF)
        .skip(1);
    let first = tokens.clone().find(|token| **token != Token::LParen);
    if tokens.next() != Some(&Token::LParen)
        || !matches!(first.map(keyword), Some(SELECT | VALUES | WITH))
    {
        return false;
    }
    let mut depth = 1;
    tokens.find(|token| {
        depth += nesting(token);
        depth == 0
    });
    matches!(tokens.next().map(keyword), Some(EXCEPT | INTERSECT | LIMIT | ORDER | UNION))
}

/// `[2] = 9`, after the word [`ASSIGN_ELEMENT`].
fn assigned_element(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.advance_token();
    let mut args = Vec::new();
    while parser.consume_token(&Token::LBracket) {
        args.push(parser.parse_expr()?);
        parser.expect_token(&Token::RBracket)?;
    }
    parser.expect_token(&Token::Eq)?;
    args.push(parser.parse_expr()?);
    Ok(call(ASSIGN_ELEMENT.split('.').map(ast::Ident::new).collect::<Vec<_>>().into(), args))
}

/// A plain call of the function `name`.
pub(crate) fn call(name: ast::ObjectName, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| ast::FunctionArg::Unnamed(arg.into())).collect();
    let list = ast::FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Expr::Function(ast::Function {
        name,
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// A query in brackets as a value, where the parser would expect an expression.
fn bracketed_query(parser: &mut Parser) -> Result<Expr, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::RParen).map(|_| Expr::Subquery(query))
}

/// The operator between vectors that comes next, if one does. Each is read as two tokens.
fn distance_operator(parser: &Parser) -> Option<&'static str> {
    let first = parser.peek_token_ref();
    if first.token != Token::Lt {
        return None;
    }
    let second = parser.peek_nth_token_ref(1);
    match second.token {
        _ if first.span.end != second.span.start => None,
        Token::Arrow => Some("<->"),
        Token::HashArrow => Some("<#>"),
        _ => None,
    }
}

/// `INTERVAL(2) '1.234'`, which means `INTERVAL '1.234' SECOND(2)`. sqlparser would read the
/// precision as the value, and the text as its alias.
fn rounded_interval(parser: &mut Parser) -> Option<Expr> {
    let [
        _,
        Token::LParen,
        Token::Number(places, _),
        Token::RParen,
        Token::SingleQuotedString(text),
    ] = parser.peek_tokens()
    else {
        return None;
    };
    let interval = ast::Interval {
        value: Box::new(Expr::value(ast::Value::SingleQuotedString(text))),
        leading_field: Some(ast::DateTimeField::Second),
        leading_precision: Some(places.parse().ok()?),
        last_field: None,
        fractional_seconds_precision: None,
    };
    (0..5).for_each(|_| parser.advance_token());
    Some(Expr::Interval(interval))
}

fn is_isnull(parser: &Parser) -> bool {
    is_word(&parser.peek_token_ref().token, "ISNULL")
}

/// What follows `value BETWEEN SYMMETRIC`, as a test of the bounds in either order.
fn between_symmetric(parser: &mut Parser, value: &Expr) -> Result<Expr, ParserError> {
    let between = parser.parse_between(value.clone(), false)?;
    let mut swapped = between.clone();
    if let Expr::Between { low, high, .. } = &mut swapped {
        std::mem::swap(low, high);
    }
    let (left, right) = (Box::new(between), Box::new(swapped));
    Ok(Expr::Nested(Box::new(Expr::BinaryOp { left, op: BinaryOperator::Or, right })))
}

/// Whether `token` is `wanted` without quotes. That need not be one of sqlparser's keywords.
pub(super) fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// By how much `token` changes the depth of round brackets.
pub(super) fn nesting(token: &Token) -> i32 {
    i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen)
}

/// The keyword that `token` is, or `NoKeyword`.
pub(super) fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}
