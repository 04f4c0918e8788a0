//! What definitions need for temporary objects: which database they are for, and `ON COMMIT`.

use sqlparser::ast::{ObjectName, OnCommit, Statement as S};

use super::{DropBehavior, edit_table};
use crate::catalog::{ObjectId, QualifiedName, StorageId};
use crate::error::Result;
use crate::syntax::names::qualify;
use crate::syntax::parse::{CommentOn, Statement, TriggerStatement};
use crate::txn::Txn;

/// The object that a statement defines. It decides whether the statement is a temporary one.
pub(crate) enum Subject<'a> {
    New(QualifiedName<'a>, Option<OnCommit>),
    Existing(QualifiedName<'a>),
    Trigger(QualifiedName<'a>),
}

/// The first subject of `statement`, if that can be temporary.
pub(crate) fn subject<'a>(statement: &'a Statement) -> Option<Subject<'a>> {
    let new = |name: &'a ObjectName, on_commit| Some(Subject::New(qualify(name).ok()?, on_commit));
    let existing = match statement {
        Statement::CreateSequence { name, .. } => return new(name, None),
        Statement::Trigger(TriggerStatement::Create(trigger)) => &trigger.table,
        Statement::Trigger(TriggerStatement::Drop { table: Some(table), .. }) => table,
        Statement::Trigger(TriggerStatement::Drop { name, .. }) => {
            return qualify(name).ok().map(Subject::Trigger);
        }
        Statement::AlterTable(alter) => &alter.name,
        Statement::Comment(comment) => match &comment.on {
            CommentOn::Relation(_, name) | CommentOn::Index(name) => name,
            CommentOn::Column { table, .. }
            | CommentOn::Constraint { table, .. }
            | CommentOn::Trigger { table, .. } => table,
            _ => return None,
        },
        Statement::AlterSequence { name, .. } | Statement::RaiseKeys { table: name, .. } => name,
        Statement::Standard(statement) => match &**statement {
            S::CreateTable(create) => return new(&create.name, create.on_commit),
            S::CreateView(create) => return new(&create.name, None),
            S::CreateIndex(create) => &create.table_name,
            S::Truncate(truncate) => &truncate.table_names.first()?.name,
            S::Drop { names, .. } => names.first()?,
            _ => return None,
        },
        _ => return None,
    };
    qualify(existing).ok().map(Subject::Existing)
}

/// Does what `ON COMMIT` said about the table with this id, if it still exists.
pub(crate) fn at_commit(txn: &mut Txn, table: ObjectId, action: OnCommit) -> Result<()> {
    let Some(object) = txn.catalog().get(table).cloned() else { return Ok(()) };
    match action {
        OnCommit::PreserveRows => Ok(()),
        OnCommit::Drop => super::drop::remove(txn, &[object], DropBehavior::Cascade),
        OnCommit::DeleteRows => {
            let storage = StorageId(txn.allocate_id()?);
            edit_table(txn, table, |table| table.storage = storage).map(drop)
        }
    }
}
