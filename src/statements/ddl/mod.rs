//! Statements that change definitions.
//!
//! Each edits the transaction's own copy of the catalog, and checks existing rows where it must.
//! A failure rolls that copy back, and a crash never sees it: the commit is one log record.
//!
//! `CREATE TABLE` and `ALTER TABLE` are series of the same steps, such as adding a column or a
//! constraint. Each step is a method of [`TableEditor`], in the file named for what it changes.

mod checks;
mod columns;
mod comments;
mod constraints;
mod drop;
mod indexes;
mod like;
mod materialized;
mod routines;
mod schemas;
mod search;
mod sequences;
mod sharding;
mod tables;
mod temporary;
mod types;

use std::sync::Arc;

use sqlparser::ast::{ObjectName, Statement as S};

pub(crate) use self::temporary::{Subject, at_commit, subject};
use super::context::Context;
use super::output::Output;
use super::views::{self, BrokenViews};
use crate::catalog::{ObjectId, QualifiedName, Schema, Table};
use crate::error::{Error, Result};
use crate::syntax::names::qualify;
use crate::syntax::parse::Statement;
use crate::txn::Txn;
use crate::value::FieldId;

/// Fails, naming the statement, unless [`run`] takes it.
pub(crate) fn require_known(statement: &S) -> Result<()> {
    if matches!(
        statement,
        S::CreateTable(_) | S::CreateIndex(_) | S::CreateView(_) | S::Drop { .. } | S::Truncate(_)
    ) {
        return Ok(());
    }
    let text = statement.to_string();
    let keywords =
        text.split(' ').take_while(|word| word.chars().all(|c| c.is_ascii_uppercase())).take(4);
    Err(Error::unsupported(format!("{} is not supported", keywords.collect::<Vec<_>>().join(" "))))
}

pub(crate) fn run(cx: &Context<'_>, txn: &mut Txn, statement: &Statement) -> Result<Output> {
    let before = txn.catalog().clone();
    let output = define(cx, txn, statement)?;
    types::qualify_casts(txn, &before)?;
    routines::follow(cx, txn, statement)?;
    comments::drop_orphans(txn);
    Ok(output)
}

fn define(cx: &Context<'_>, txn: &mut Txn, statement: &Statement) -> Result<Output> {
    match statement {
        Statement::AlterTable(alter) => tables::alter(cx, txn, alter),
        Statement::Comment(comment) => comments::set(txn, comment),
        Statement::Schema(statement) => schemas::run(cx, txn, statement),
        Statement::CreateSequence { name, if_not_exists: true, .. } if is_taken(txn, name)? => {
            Ok(())
        }
        Statement::CreateSequence { name, options, .. } => sequences::create(txn, name, options),
        Statement::AlterSequence { name, if_exists: true, .. } if !exists(txn, name)? => Ok(()),
        Statement::AlterSequence { name, options, .. } => sequences::alter(txn, name, options),
        Statement::RaiseKeys { table, last } => sequences::raise_keys(cx, txn, table, *last),
        Statement::UserType(statement) => types::run(cx, txn, statement),
        Statement::Trigger(statement) => return routines::triggers::run(cx, txn, statement),
        Statement::Function(statement) => routines::functions::run(cx, txn, statement),
        Statement::Materialized(statement) => return materialized::run(cx, txn, statement),
        Statement::SetConstraints { names, deferred } => {
            constraints::set_deferred(cx, txn, names, *deferred)
        }
        Statement::Standard(statement) => match &**statement {
            S::CreateTable(create) => return tables::create(cx, txn, create),
            S::CreateIndex(create) => indexes::create(cx, txn, create),
            S::CreateView(create) => views::create(cx, txn, create),
            S::Truncate(truncate) => drop::truncate(cx, txn, truncate),
            other => drop::objects(cx, txn, other),
        },
        _ => Err(Error::internal("not a change of definition")),
    }
    .map(|()| Output::default())
}

/// What dropping something does to the objects that need it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DropBehavior {
    /// They make the statement fail.
    Restrict,
    /// They are dropped too.
    Cascade,
}

impl DropBehavior {
    /// From the parser's flag for `CASCADE`.
    fn written(cascade: bool) -> Self {
        if cascade { Self::Cascade } else { Self::Restrict }
    }

    fn for_views(self) -> BrokenViews {
        match self {
            Self::Restrict => BrokenViews::SuggestCascade,
            Self::Cascade => BrokenViews::Drop,
        }
    }
}

/// Whether a new constraint must hold for the rows that exist.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldRows {
    Checked,
    /// `NOT VALID`.
    Unchecked,
}

/// One table while a statement changes it.
struct TableEditor<'a> {
    cx: &'a Context<'a>,
    txn: &'a mut Txn,
    /// Its definition so far, which is also in the transaction's catalog.
    table: Arc<Table>,
    /// Whether the statement is creating it, so that it has no rows.
    is_new: bool,
    /// The columns whose values the statement has changed.
    converted: Vec<FieldId>,
}

impl<'a> TableEditor<'a> {
    fn new(cx: &'a Context<'a>, txn: &'a mut Txn, id: ObjectId) -> Result<Self> {
        let table = txn.catalog().table_by_id(id)?.clone();
        Ok(Self { cx, table, txn, is_new: false, converted: Vec::new() })
    }

    fn edit(&mut self, change: impl FnOnce(&mut Table)) -> Result<()> {
        self.table = edit_table(self.txn, self.table.id, change)?;
        Ok(())
    }

    /// Makes `schema` the table's next one.
    fn set_schema(&mut self, schema: Schema) -> Result<()> {
        self.edit(|table| {
            table.schema = Arc::new(Schema { version: table.schema.version + 1, ..schema })
        })
    }

    /// The statement, seeing what it has changed so far.
    fn now(&self) -> Context<'a> {
        self.cx.at(self.txn.reader())
    }
}

fn exists(txn: &Txn, name: &ObjectName) -> Result<bool> {
    Ok(txn.catalog().find(qualify(name)?).is_some())
}

/// Whether the schema that a new object called `name` would go to has such an object already.
fn is_taken(txn: &Txn, name: &ObjectName) -> Result<bool> {
    let name = qualify(name)?;
    let schema = txn.catalog().schema_for(name)?;
    Ok(txn.catalog().find(QualifiedName::new(&schema, name.name)).is_some())
}

/// Replaces the table's definition in the transaction's catalog by a changed copy, and gives that.
fn edit_table(txn: &mut Txn, id: ObjectId, change: impl FnOnce(&mut Table)) -> Result<Arc<Table>> {
    let mut table = Table::clone(txn.catalog().table_by_id(id)?);
    change(&mut table);
    txn.catalog_mut().put_table(table)
}

/// `base`, or the first of `base1`, `base2` and so on that is not `taken`.
fn unused_name(base: String, taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|number| format!("{base}{number}"));
    std::iter::once(base.clone()).chain(numbered).find(|name| !taken(name)).unwrap_or(base)
}
