//! `ALTER TABLE`, in which a column may be a path to a nested field, such as `items.element.qty`.

use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::foreign::tuning;
use super::sequence::{SequenceOption, sequence_options};
use super::terms::{Parsing, cascade, path, take_word, take_words};

pub(crate) struct AlterTable {
    pub name: ObjectName,
    pub if_exists: bool,
    /// Whether it was written `ALTER VIEW`.
    pub of_view: bool,
    pub actions: Vec<AlterAction>,
}

pub(crate) enum AlterAction {
    /// `parent` is the path of the struct that gains the field, or empty.
    AddColumn {
        parent: Vec<Ident>,
        column: Box<ast::ColumnDef>,
        if_not_exists: bool,
    },
    DropColumn {
        path: Vec<Ident>,
        if_exists: bool,
        cascade: bool,
    },
    RenameColumn {
        path: Vec<Ident>,
        to: Ident,
    },
    ChangeColumn {
        path: Vec<Ident>,
        change: Box<ColumnChange>,
    },
    AddConstraint(Box<ast::TableConstraint>),
    /// `ADD … NOT VALID`.
    AddUnchecked(Box<ast::TableConstraint>),
    ValidateConstraint(Ident),
    DropConstraint {
        name: Ident,
        if_exists: bool,
        cascade: bool,
    },
    RenameConstraint {
        name: Ident,
        to: Ident,
    },
    RenameTable(ObjectName),
    /// `SET (on_conflict = …)`. `RESET` has no value.
    SetOption {
        name: Ident,
        value: Option<String>,
    },
}

pub(crate) enum ColumnChange {
    Type {
        to: ast::DataType,
        using: Option<ast::Expr>,
    },
    Default(Option<ast::Expr>),
    NotNull(bool),
    DropExpression {
        if_exists: bool,
    },
    AddIdentity {
        always: bool,
        options: Vec<SequenceOption>,
    },
    /// `SET GENERATED`, `RESTART`, `SET INCREMENT` and so on.
    AlterIdentity {
        always: Option<bool>,
        options: Vec<SequenceOption>,
    },
    DropIdentity {
        if_exists: bool,
    },
}

/// What follows `ALTER VIEW`.
pub(super) fn view(p: &mut Parser<'_>) -> Parsing<AlterTable> {
    Ok(AlterTable { of_view: true, ..table(p)? })
}

/// What follows `ALTER TABLE`.
pub(super) fn table(p: &mut Parser<'_>) -> Parsing<AlterTable> {
    let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
    take_word(p, "ONLY");
    Ok(AlterTable {
        of_view: false,
        if_exists,
        name: p.parse_object_name(false)?,
        actions: actions(p)?,
    })
}

/// The actions of an `ALTER TABLE`, without those that only tune a server.
fn actions(p: &mut Parser<'_>) -> Parsing<Vec<AlterAction>> {
    let all =
        p.parse_comma_separated(|p| (!tuning::take_action(p)?).then(|| action(p)).transpose());
    Ok(all?.into_iter().flatten().collect())
}

fn action(p: &mut Parser<'_>) -> Parsing<AlterAction> {
    if p.parse_keywords(&[K::VALIDATE, K::CONSTRAINT]) {
        return p.parse_identifier().map(AlterAction::ValidateConstraint);
    }
    match p.expect_one_of_keywords(&[K::ADD, K::DROP, K::RENAME, K::ALTER, K::SET, K::RESET])? {
        K::ADD => add(p),
        K::DROP => {
            let constraint =
                p.parse_one_of_keywords(&[K::CONSTRAINT, K::COLUMN]) == Some(K::CONSTRAINT);
            let if_exists = p.parse_keywords(&[K::IF, K::EXISTS]);
            Ok(match constraint {
                true => AlterAction::DropConstraint {
                    if_exists,
                    name: p.parse_identifier()?,
                    cascade: cascade(p),
                },
                false => AlterAction::DropColumn { if_exists, path: path(p)?, cascade: cascade(p) },
            })
        }
        K::RENAME => {
            let to =
                |p: &mut Parser<'_>| p.expect_keyword_is(K::TO).and_then(|()| p.parse_identifier());
            Ok(match p.parse_one_of_keywords(&[K::TO, K::CONSTRAINT, K::COLUMN]) {
                Some(K::TO) => AlterAction::RenameTable(p.parse_object_name(false)?),
                Some(K::CONSTRAINT) => {
                    AlterAction::RenameConstraint { name: p.parse_identifier()?, to: to(p)? }
                }
                _ => AlterAction::RenameColumn { path: path(p)?, to: to(p)? },
            })
        }
        K::ALTER => {
            take_word(p, "COLUMN");
            Ok(AlterAction::ChangeColumn { path: path(p)?, change: Box::new(change(p)?) })
        }
        verb => {
            p.expect_token(&Token::LParen)?;
            let name = p.parse_identifier()?;
            let value = (verb == K::SET)
                .then(|| p.expect_token(&Token::Eq).and_then(|_| p.parse_literal_string()));
            let action = AlterAction::SetOption { name, value: value.transpose()? };
            p.expect_token(&Token::RParen).map(|_| action)
        }
    }
}

fn add(p: &mut Parser<'_>) -> Parsing<AlterAction> {
    if !p.parse_keyword(K::COLUMN)
        && let Some(constraint) = p.parse_optional_table_constraint()?
    {
        return Ok(match p.parse_keywords(&[K::NOT, K::VALID]) {
            true => AlterAction::AddUnchecked(Box::new(constraint)),
            false => AlterAction::AddConstraint(Box::new(constraint)),
        });
    }
    let if_not_exists = p.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
    let mut parent = Vec::new();
    while p.peek_nth_token_ref(1).token == Token::Period {
        parent.push(p.parse_identifier()?);
        p.advance_token();
    }
    Ok(AlterAction::AddColumn { parent, column: Box::new(p.parse_column_def()?), if_not_exists })
}

fn change(p: &mut Parser<'_>) -> Parsing<ColumnChange> {
    Ok(if p.parse_keyword(K::TYPE) || p.parse_keywords(&[K::SET, K::DATA, K::TYPE]) {
        let to = p.parse_data_type()?;
        ColumnChange::Type {
            to,
            using: p.parse_keyword(K::USING).then(|| p.parse_expr()).transpose()?,
        }
    } else if p.parse_keywords(&[K::SET, K::DEFAULT]) {
        ColumnChange::Default(Some(p.parse_expr()?))
    } else if p.parse_keywords(&[K::DROP, K::DEFAULT]) {
        ColumnChange::Default(None)
    } else if p.parse_keywords(&[K::SET, K::NOT, K::NULL]) {
        ColumnChange::NotNull(true)
    } else if p.parse_keywords(&[K::DROP, K::NOT, K::NULL]) {
        ColumnChange::NotNull(false)
    } else if take_words(p, &["DROP", "EXPRESSION"]) {
        ColumnChange::DropExpression { if_exists: p.parse_keywords(&[K::IF, K::EXISTS]) }
    } else if p.parse_keywords(&[K::ADD, K::GENERATED]) {
        let always = p.parse_keyword(K::ALWAYS);
        p.expect_keywords(if always {
            &[K::AS, K::IDENTITY]
        } else {
            &[K::BY, K::DEFAULT, K::AS, K::IDENTITY]
        })?;
        let mut options = Vec::new();
        if p.consume_token(&Token::LParen) {
            options = sequence_options(p)?;
            p.expect_token(&Token::RParen)?;
        }
        ColumnChange::AddIdentity { always, options }
    } else if p.parse_keywords(&[K::DROP, K::IDENTITY]) {
        ColumnChange::DropIdentity { if_exists: p.parse_keywords(&[K::IF, K::EXISTS]) }
    } else if let Some(change) = p.maybe_parse(identity_change)? {
        change
    } else {
        return p.expected(
            "TYPE, SET or DROP DEFAULT, SET or DROP NOT NULL, or ADD GENERATED",
            p.peek_token(),
        );
    })
}

fn identity_change(p: &mut Parser<'_>) -> Parsing<ColumnChange> {
    let (mut always, mut options) = (None, Vec::new());
    while p.parse_keyword(K::SET) || p.peek_keyword(K::RESTART) {
        if p.parse_keywords(&[K::GENERATED, K::ALWAYS]) {
            always = Some(true);
        } else if p.parse_keywords(&[K::GENERATED, K::BY, K::DEFAULT]) {
            always = Some(false);
        } else {
            options.extend(sequence_options(p)?);
        }
    }
    if always.is_none() && options.is_empty() {
        return p.expected("an option of an identity column", p.peek_token());
    }
    Ok(ColumnChange::AlterIdentity { always, options })
}
