//! Statements about schemas.

use sqlparser::ast::{Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;

use crate::syntax::parse::terms::{Parsing, cascade, take_word};

pub(crate) enum SchemaStatement {
    Create {
        name: Ident,
        if_not_exists: bool,
    },
    Rename {
        name: Ident,
        to: Ident,
    },
    Drop {
        names: Vec<Ident>,
        if_exists: bool,
        cascade: bool,
    },
    /// `ALTER TABLE … SET SCHEMA`, and the same for a view, a sequence or a type.
    Move {
        object: ObjectName,
        if_exists: bool,
        to: Ident,
    },
}

/// Takes the whole statement if it is one of these.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Option<SchemaStatement>> {
    Ok(Some(if p.parse_keywords(&[K::CREATE, K::SCHEMA]) {
        let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
        // Like `OWNER TO`, an owner means nothing here.
        take_word(p, "AUTHORIZATION");
        let name = p.parse_identifier()?;
        if p.parse_keyword(K::AUTHORIZATION) {
            p.parse_identifier()?;
        }
        SchemaStatement::Create { name, if_not_exists }
    } else if p.parse_keywords(&[K::ALTER, K::SCHEMA]) {
        let name = p.parse_identifier()?;
        p.expect_keywords(&[K::RENAME, K::TO])?;
        SchemaStatement::Rename { name, to: p.parse_identifier()? }
    } else if p.parse_keywords(&[K::DROP, K::SCHEMA]) {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        let names = p.parse_comma_separated(Parser::parse_identifier)?;
        SchemaStatement::Drop { names, if_exists, cascade: cascade(p) }
    } else if p.peek_keyword(K::ALTER) {
        return p.maybe_parse(set_schema);
    } else {
        return Ok(None);
    }))
}

fn set_schema(p: &mut Parser<'_>) -> Parsing<SchemaStatement> {
    p.advance_token();
    take_word(p, "MATERIALIZED");
    p.expect_one_of_keywords(&[K::TABLE, K::VIEW, K::SEQUENCE, K::TYPE, K::DOMAIN])?;
    let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
    take_word(p, "ONLY");
    let object = p.parse_object_name(false)?;
    p.expect_keywords(&[K::SET, K::SCHEMA])?;
    Ok(SchemaStatement::Move { object, if_exists, to: p.parse_identifier()? })
}
