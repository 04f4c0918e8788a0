//! Statements about functions in `LANGUAGE sql`.

use sqlparser::ast::{self, DataType, ExactNumberInfo, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::trigger;
use crate::catalog::{DeclaredVolatility, Function, Parameter};
use crate::syntax::parse::terms::{Parsing, at_end, cascade, plain_value, take_word, take_words};

pub(crate) enum FunctionStatement {
    /// `function` lacks its name and its schema.
    Create {
        name: ObjectName,
        or_replace: bool,
        function: Box<Function>,
    },
    Rename {
        function: FunctionName,
        to: Ident,
    },
    Move {
        function: FunctionName,
        to: Ident,
    },
    Drop {
        functions: Vec<FunctionName>,
        if_exists: bool,
        cascade: bool,
    },
}

pub(crate) struct FunctionName {
    pub name: ObjectName,
    /// The parameters may be left out if no other function has the name.
    pub parameters: Option<Vec<Parameter>>,
}

/// Takes the whole statement if it is about a function.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Option<FunctionStatement>> {
    let or_replace = p.parse_keywords(&[K::CREATE, K::OR, K::REPLACE, K::FUNCTION]);
    Ok(Some(if or_replace || p.parse_keywords(&[K::CREATE, K::FUNCTION]) {
        let name = p.parse_object_name(false)?;
        FunctionStatement::Create { name, or_replace, function: Box::new(definition(p)?) }
    } else if p.parse_keywords(&[K::DROP, K::FUNCTION]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        let functions = p.parse_comma_separated(function_name)?;
        FunctionStatement::Drop { functions, if_exists, cascade: cascade(p) }
    } else if p.parse_keywords(&[K::ALTER, K::FUNCTION]) {
        let function = function_name(p)?;
        if p.parse_keywords(&[K::RENAME, K::TO]) {
            FunctionStatement::Rename { function, to: p.parse_identifier()? }
        } else if p.parse_keywords(&[K::SET, K::SCHEMA]) {
            FunctionStatement::Move { function, to: p.parse_identifier()? }
        } else {
            return p.expected("RENAME TO or SET SCHEMA", p.peek_token());
        }
    } else {
        return Ok(None);
    }))
}

pub(super) fn function_name(p: &mut Parser<'_>) -> Parsing<FunctionName> {
    let name = p.parse_object_name(false)?;
    let has_list = p.peek_token_ref().token == Token::LParen;
    let function = has_list.then(|| signature(p)).transpose()?;
    Ok(FunctionName { name, parameters: function.map(|function| function.parameters) })
}

/// A function with the parameters in the brackets that come next. Those marked `OUT` are its columns.
fn signature(p: &mut Parser<'_>) -> Parsing<Function> {
    let mut function = Function::default();
    p.expect_token(&Token::LParen)?;
    let with_mode = |p: &mut Parser<'_>| {
        if take_word(p, "VARIADIC") {
            return Err(ParserError::ParserError("VARIADIC is not supported; take a list".into()));
        }
        Ok((p.parse_one_of_keywords(&[K::IN, K::OUT, K::INOUT]), parameter(p)?))
    };
    for (mode, parameter) in p.parse_comma_separated0(with_mode, Token::RParen)? {
        if matches!(mode, Some(K::OUT | K::INOUT)) {
            function.columns.push(Parameter { default: None, ..parameter.clone() });
        }
        if mode != Some(K::OUT) {
            function.parameters.push(parameter);
        }
    }
    p.expect_token(&Token::RParen).map(|_| function)
}

fn parameter(p: &mut Parser<'_>) -> Parsing<Parameter> {
    let lone_type = |p: &mut Parser<'_>| {
        let ty = unsized_type(p)?;
        let ends = matches!(p.peek_token_ref().token, Token::Comma | Token::RParen | Token::Eq);
        if ends || p.peek_keyword(K::DEFAULT) {
            Ok(ty)
        } else {
            p.expected("a type", p.peek_token())
        }
    };
    let (name, r#type) = match p.maybe_parse(lone_type)? {
        Some(ty) => (String::new(), ty),
        None => (p.parse_identifier()?.value, unsized_type(p)?),
    };
    let has_default = p.parse_keyword(K::DEFAULT) || p.consume_token(&Token::Eq);
    let default = has_default.then(|| p.parse_expr()).transpose()?;
    Ok(Parameter { name, r#type, default: default.map(|expr| expr.to_string()) })
}

/// A type as SQL. As in PostgreSQL, a function takes and gives values of any length or precision.
fn unsized_type(p: &mut Parser<'_>) -> Parsing<String> {
    use DataType as D;
    let ty = match p.parse_data_type()? {
        D::Varchar(_) | D::CharacterVarying(_) | D::CharVarying(_) => D::Text,
        D::Char(_) | D::Character(_) => D::Custom(Ident::new("bpchar").into(), Vec::new()),
        D::Numeric(_) | D::Decimal(_) | D::Dec(_) => D::Numeric(ExactNumberInfo::None),
        D::Timestamp(_, zone) => D::Timestamp(None, zone),
        D::Time(_, zone) => D::Time(None, zone),
        other => other,
    };
    Ok(ty.to_string())
}

fn definition(p: &mut Parser<'_>) -> Parsing<Function> {
    let mut function = signature(p)?;
    if p.parse_keywords(&[K::RETURNS, K::TABLE]) {
        (function.columns, function.returns_set) = (signature(p)?.parameters, true);
    } else if p.parse_keyword(K::RETURNS) {
        function.returns_set = take_word(p, "SETOF");
        let r#type = unsized_type(p)?;
        if function.columns.is_empty() {
            function.columns.push(Parameter { name: String::new(), r#type, default: None });
        }
    }
    while !at_end(p) {
        option(p, &mut function)?;
    }
    match &function {
        Function { columns, .. } if columns.is_empty() => p.expected("RETURNS", p.peek_token()),
        Function { body, .. } if body.is_empty() => p.expected("AS or RETURN", p.peek_token()),
        _ => Ok(function),
    }
}

fn option(p: &mut Parser<'_>, function: &mut Function) -> Parsing<()> {
    use DeclaredVolatility::{Immutable, Stable, Volatile};
    let mut volatilities = [Immutable, Stable, Volatile].into_iter();
    if let Some(volatility) = volatilities.find(|known| take_word(p, known.as_str_name())) {
        function.set_volatility(volatility);
    } else if take_word(p, "STRICT") || take_words(p, &["RETURNS", "NULL", "ON", "NULL", "INPUT"]) {
        function.strict = true;
    } else if p.parse_keyword(K::LANGUAGE) {
        let place = p.peek_token();
        if !plain_value(p)?.eq_ignore_ascii_case("sql") {
            return p.expected("sql, since Silt has no procedural languages", place);
        }
    } else if p.parse_keyword(K::AS) {
        let token = p.next_token();
        function.body = match token.token {
            Token::DollarQuotedString(ast::DollarQuotedString { value: text, .. })
            | Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text) => text,
            _ => return p.expected("the function's body as a string", token),
        };
    } else if p.parse_keyword(K::RETURN) {
        function.body = format!("SELECT {}", p.parse_expr()?);
    } else if take_words(p, &["BEGIN", "ATOMIC"]) {
        let text = |statement: ast::Statement| match statement {
            ast::Statement::Return(ast::ReturnStatement {
                value: Some(ast::ReturnStatementValue::Expr(value)),
            }) => format!("SELECT {value}"),
            other => other.to_string(),
        };
        function.body = trigger::body(p)?.into_iter().map(text).collect::<Vec<_>>().join("; ");
    } else if ["COST", "ROWS", "PARALLEL", "SECURITY"].iter().any(|word| take_word(p, word)) {
        // These guide a server's planner, or choose among its users.
        plain_value(p)?;
    } else if !(take_words(p, &["CALLED", "ON", "NULL", "INPUT"])
        || take_words(p, &["NOT", "LEAKPROOF"])
        || take_word(p, "LEAKPROOF"))
    {
        return p.expected("an option of a function other than SET", p.peek_token());
    }
    Ok(())
}
