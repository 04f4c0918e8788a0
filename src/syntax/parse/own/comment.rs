//! `COMMENT ON`.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::function::{FunctionName, function_name};
use crate::syntax::parse::Statement;
use crate::syntax::parse::terms::{Parsing, path, skip_rest, take_word, take_words};

pub(crate) struct Comment {
    pub on: CommentOn,
    /// Empty removes the comment.
    pub text: String,
}

pub(crate) enum CommentOn {
    Schema(Ident),
    Function(FunctionName),
    /// A table, a view or a sequence, after the words for its kind.
    Relation(&'static str, ObjectName),
    Type(ObjectName),
    Index(ObjectName),
    Column {
        table: ObjectName,
        name: Ident,
    },
    Constraint {
        table: ObjectName,
        name: Ident,
    },
    DomainConstraint {
        domain: ObjectName,
        name: Ident,
    },
    Trigger {
        table: ObjectName,
        name: Ident,
    },
}

/// The first words of the kinds of object that only a server has. Dumps have comments on them.
const SERVER_KINDS: &str = "access aggregate cast collation conversion database event extension \
    foreign language large operator policy procedural procedure publication role routine rule server \
    statistics subscription tablespace text transform";

/// The rest of the statement, after `COMMENT ON`.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Statement> {
    let mut kinds = ["table", "view", "materialized view", "sequence"].into_iter();
    let on = if let Some(kind) = kinds.find(|k| take_words(p, &Vec::from_iter(k.split(' ')))) {
        CommentOn::Relation(kind, p.parse_object_name(false)?)
    } else if take_word(p, "TYPE") || take_word(p, "DOMAIN") {
        CommentOn::Type(p.parse_object_name(false)?)
    } else if take_word(p, "INDEX") {
        CommentOn::Index(p.parse_object_name(false)?)
    } else if take_word(p, "SCHEMA") {
        CommentOn::Schema(p.parse_identifier()?)
    } else if take_word(p, "FUNCTION") {
        CommentOn::Function(function_name(p)?)
    } else if take_word(p, "COLUMN") {
        let mut table = path(p)?;
        match table.pop().filter(|_| !table.is_empty()) {
            Some(name) => CommentOn::Column { table: table.into(), name },
            None => return p.expected("table.column", p.peek_token()),
        }
    } else if take_word(p, "CONSTRAINT") {
        let name = name_on(p)?;
        match take_word(p, "DOMAIN") {
            true => CommentOn::DomainConstraint { domain: p.parse_object_name(false)?, name },
            false => CommentOn::Constraint { table: p.parse_object_name(false)?, name },
        }
    } else if take_word(p, "TRIGGER") {
        let name = name_on(p)?;
        CommentOn::Trigger { table: p.parse_object_name(false)?, name }
    } else if SERVER_KINDS.split(' ').any(|kind| take_word(p, kind)) {
        skip_rest(p);
        return Ok(Statement::Empty);
    } else {
        return p.expected("a kind of object, such as TABLE or COLUMN", p.peek_token());
    };
    p.expect_keyword_is(K::IS)?;
    let token = p.next_token();
    let text = match token.token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text,
        Token::DollarQuotedString(quoted) => quoted.value,
        Token::Word(ref word) if word.keyword == K::NULL => String::new(),
        _ => return p.expected("a string or NULL", token),
    };
    Ok(Statement::Comment(Box::new(Comment { on, text })))
}

fn name_on(p: &mut Parser<'_>) -> Parsing<Ident> {
    let name = p.parse_identifier()?;
    p.expect_keyword_is(K::ON).map(|()| name)
}
