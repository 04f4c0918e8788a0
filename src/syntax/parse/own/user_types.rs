//! `CREATE`, `ALTER` and `DROP` of enums and domains.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::syntax::parse::terms::{Parsing, at_end, cascade, take_word};

/// The word that a statement has. `TYPE` also serves for a domain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TypeKind {
    Type,
    Domain,
}

pub(crate) enum TypeStatement {
    CreateEnum { name: ObjectName, labels: Vec<String> },
    CreateDomain { name: ObjectName, base: ast::DataType, options: Vec<ast::ColumnOptionDef> },
    Alter { kind: TypeKind, name: ObjectName, change: TypeChange },
    Drop { kind: TypeKind, names: Vec<ObjectName>, if_exists: bool, cascade: bool },
}

pub(crate) enum TypeChange {
    Rename(Ident),
    AddValue { label: String, if_not_exists: bool, place: LabelPlace },
    RenameValue { old: String, new: String },
    Domain(Box<DomainChange>),
}

pub(crate) enum LabelPlace {
    Last,
    Before(String),
    After(String),
}

pub(crate) enum DomainChange {
    Default(Option<ast::Expr>),
    NotNull(bool),
    AddCheck { name: Option<Ident>, expr: ast::Expr, not_valid: bool },
    DropCheck { name: Ident, if_exists: bool },
    RenameCheck { name: Ident, to: Ident },
    ValidateCheck(Ident),
}

/// The statement, if it is about a type.
pub(crate) fn statement(p: &mut Parser<'_>) -> Parsing<Option<TypeStatement>> {
    for verb in [K::CREATE, K::ALTER, K::DROP] {
        for (word, kind) in [(K::TYPE, TypeKind::Type), (K::DOMAIN, TypeKind::Domain)] {
            if p.parse_keywords(&[verb, word]) {
                return rest(p, verb, kind).map(Some);
            }
        }
    }
    Ok(None)
}

fn rest(p: &mut Parser<'_>, verb: K, kind: TypeKind) -> Parsing<TypeStatement> {
    if verb == K::DROP {
        let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
        let names = p.parse_comma_separated(|p| p.parse_object_name(false))?;
        return Ok(TypeStatement::Drop { kind, names, if_exists, cascade: cascade(p) });
    }
    let name = p.parse_object_name(false)?;
    Ok(match (verb, kind) {
        (K::ALTER, _) => TypeStatement::Alter { kind, name, change: change(p, kind)? },
        (_, TypeKind::Type) => TypeStatement::CreateEnum { name, labels: labels(p)? },
        (_, TypeKind::Domain) => {
            take_word(p, "AS");
            TypeStatement::CreateDomain { name, base: p.parse_data_type()?, options: options(p)? }
        }
    })
}

fn labels(p: &mut Parser<'_>) -> Parsing<Vec<String>> {
    if !p.parse_keywords(&[K::AS, K::ENUM]) {
        let wanted =
            "AS ENUM, since Silt has no composite, range or base types (STRUCT has fields)";
        return p.expected(wanted, p.peek_token());
    }
    p.expect_token(&Token::LParen)?;
    let labels = p.parse_comma_separated0(label, Token::RParen)?;
    p.expect_token(&Token::RParen).map(|_| labels)
}

fn label(p: &mut Parser<'_>) -> Parsing<String> {
    let token = p.next_token();
    match token.token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Ok(text),
        Token::DollarQuotedString(quoted) => Ok(quoted.value),
        _ => p.expected("a label in single quotes", token),
    }
}

fn options(p: &mut Parser<'_>) -> Parsing<Vec<ast::ColumnOptionDef>> {
    let mut options = Vec::new();
    while !at_end(p) {
        let name = constraint_name(p)?;
        let Some(option) = p.parse_optional_column_option()? else {
            return p.expected("DEFAULT, NOT NULL or CHECK", p.peek_token());
        };
        options.push(ast::ColumnOptionDef { name, option });
    }
    Ok(options)
}

fn constraint_name(p: &mut Parser<'_>) -> Parsing<Option<Ident>> {
    p.parse_keyword(K::CONSTRAINT).then(|| p.parse_identifier()).transpose()
}

fn change(p: &mut Parser<'_>, kind: TypeKind) -> Parsing<TypeChange> {
    Ok(if p.parse_keywords(&[K::RENAME, K::TO]) {
        TypeChange::Rename(p.parse_identifier()?)
    } else if kind == TypeKind::Domain {
        TypeChange::Domain(Box::new(domain_change(p)?))
    } else if p.parse_keywords(&[K::ADD, K::VALUE]) {
        let (if_not_exists, added) = (p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]), label(p)?);
        let place = match p.parse_one_of_keywords(&[K::BEFORE, K::AFTER]) {
            Some(K::BEFORE) => LabelPlace::Before(label(p)?),
            Some(_) => LabelPlace::After(label(p)?),
            None => LabelPlace::Last,
        };
        TypeChange::AddValue { label: added, if_not_exists, place }
    } else if p.parse_keywords(&[K::RENAME, K::VALUE]) {
        let old = label(p)?;
        p.expect_keyword_is(K::TO)?;
        TypeChange::RenameValue { old, new: label(p)? }
    } else {
        return p.expected("ADD VALUE, RENAME VALUE or RENAME TO", p.peek_token());
    })
}

fn domain_change(p: &mut Parser<'_>) -> Parsing<DomainChange> {
    Ok(if p.parse_keywords(&[K::SET, K::DEFAULT]) {
        DomainChange::Default(Some(p.parse_expr()?))
    } else if p.parse_keywords(&[K::DROP, K::DEFAULT]) {
        DomainChange::Default(None)
    } else if p.parse_keywords(&[K::SET, K::NOT, K::NULL]) {
        DomainChange::NotNull(true)
    } else if p.parse_keywords(&[K::DROP, K::NOT, K::NULL]) {
        DomainChange::NotNull(false)
    } else if p.parse_keyword(K::ADD) {
        let name = constraint_name(p)?;
        p.expect_keyword_is(K::CHECK)?;
        p.expect_token(&Token::LParen)?;
        let expr = p.parse_expr()?;
        p.expect_token(&Token::RParen)?;
        DomainChange::AddCheck { name, expr, not_valid: p.parse_keywords(&[K::NOT, K::VALID]) }
    } else if p.parse_keywords(&[K::DROP, K::CONSTRAINT]) {
        let (if_exists, name) = (p.parse_keywords(&[K::IF, K::EXISTS]), p.parse_identifier()?);
        // Nothing can depend on a check.
        cascade(p);
        DomainChange::DropCheck { name, if_exists }
    } else if p.parse_keywords(&[K::RENAME, K::CONSTRAINT]) {
        let name = p.parse_identifier()?;
        p.expect_keyword_is(K::TO)?;
        DomainChange::RenameCheck { name, to: p.parse_identifier()? }
    } else if p.parse_keywords(&[K::VALIDATE, K::CONSTRAINT]) {
        DomainChange::ValidateCheck(p.parse_identifier()?)
    } else {
        return p.expected("SET, DROP, ADD, RENAME or VALIDATE", p.peek_token());
    })
}
