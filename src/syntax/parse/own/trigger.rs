//! `CREATE TRIGGER`, in SQLite's form, and `DROP TRIGGER`.

use std::fmt;

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::create;
use crate::catalog::{Event, Timing};
use crate::syntax::parse::terms::{Parsing, cascade, take_word, take_words};

pub(crate) enum TriggerStatement {
    Create(Box<CreateTrigger>),
    Drop { name: ObjectName, table: Option<ObjectName>, if_exists: bool, cascade: bool },
}

#[derive(Clone)]
pub(crate) struct CreateTrigger {
    pub name: ObjectName,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub timing: Timing,
    pub event: Event,
    /// The columns after `UPDATE OF`.
    pub columns: Vec<Ident>,
    pub table: ObjectName,
    pub condition: Option<ast::Expr>,
    pub body: Vec<ast::Statement>,
}

/// Takes the whole statement if it is about a trigger.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Option<TriggerStatement>> {
    if p.parse_keywords(&[K::DROP, K::TRIGGER]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        let name = p.parse_object_name(false)?;
        let table = p.parse_keyword(K::ON).then(|| p.parse_object_name(false)).transpose()?;
        return Ok(Some(TriggerStatement::Drop { name, table, if_exists, cascade: cascade(p) }));
    }
    let is_temporary = p.parse_keywords(&[K::CREATE, K::TEMP, K::TRIGGER])
        || p.parse_keywords(&[K::CREATE, K::TEMPORARY, K::TRIGGER]);
    let or_replace = p.parse_keywords(&[K::CREATE, K::OR, K::REPLACE, K::TRIGGER]);
    if !(is_temporary || or_replace || p.parse_keywords(&[K::CREATE, K::TRIGGER])) {
        return Ok(None);
    }
    let mut trigger = CreateTrigger { or_replace, ..definition(p)? };
    if is_temporary {
        trigger.name = create::temporary(&trigger.name)?;
    }
    Ok(Some(TriggerStatement::Create(Box::new(trigger))))
}

fn definition(p: &mut Parser<'_>) -> Parsing<CreateTrigger> {
    let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
    let name = p.parse_object_name(false)?;
    let timing = if take_word(p, "AFTER") {
        Timing::After
    } else if take_words(p, &["INSTEAD", "OF"]) {
        Timing::InsteadOf
    } else {
        take_word(p, "BEFORE");
        Timing::Before
    };
    let event = match p.expect_one_of_keywords(&[K::INSERT, K::UPDATE, K::DELETE])? {
        K::INSERT => Event::Insert,
        K::UPDATE => Event::Update,
        _ => Event::Delete,
    };
    let mut columns = Vec::new();
    if event == Event::Update && p.parse_keyword(K::OF) {
        columns = p.parse_comma_separated(Parser::parse_identifier)?;
    }
    p.expect_keyword_is(K::ON)?;
    let table = p.parse_object_name(false)?;
    if p.parse_keyword(K::FOR) {
        p.expect_keywords(&[K::EACH, K::ROW])?;
    }
    let condition = p.parse_keyword(K::WHEN).then(|| p.parse_expr()).transpose()?;
    p.expect_keyword_is(K::BEGIN)?;
    Ok(CreateTrigger {
        name,
        or_replace: false,
        if_not_exists,
        timing,
        event,
        columns,
        table,
        condition,
        body: body(p)?,
    })
}

/// One statement or more, each with its semicolon, and then `END`.
pub(super) fn body(p: &mut Parser<'_>) -> Parsing<Vec<ast::Statement>> {
    let mut statements = Vec::new();
    while statements.is_empty() || !p.parse_keyword(K::END) {
        if p.peek_keyword(K::END) {
            return p.expected("a statement", p.peek_token());
        }
        statements.push(p.parse_statement()?);
        p.expect_token(&Token::SemiColon)?;
    }
    Ok(statements)
}

impl fmt::Display for CreateTrigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_replace = if self.or_replace { "OR REPLACE " } else { "" };
        let if_not_exists = if self.if_not_exists { "IF NOT EXISTS " } else { "" };
        let (timing, event) = (self.timing.as_str_name(), self.event.as_str_name());
        write!(f, "CREATE {or_replace}TRIGGER {if_not_exists}{} ", self.name)?;
        write!(f, "{} {event}", timing.replace('_', " "))?;
        if !self.columns.is_empty() {
            let columns: Vec<_> = self.columns.iter().map(Ident::to_string).collect();
            write!(f, " OF {}", columns.join(", "))?;
        }
        write!(f, " ON {}", self.table)?;
        if let Some(condition) = &self.condition {
            write!(f, " WHEN {condition}")?;
        }
        f.write_str(" BEGIN\n")?;
        self.body.iter().try_for_each(|statement| writeln!(f, "  {statement};"))?;
        f.write_str("END")
    }
}
